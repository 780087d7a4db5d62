// The standard's Attention, FlexAttention and RotaryEmbedding.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { node, tensor, valuesOf, vector } from '../support/onnx.js';
import { range } from '../support/shapes.js';
import { transposed, withStridedFeeds } from '../support/strided.js';

/** Reads a tensor by four indices, broadcasting it. */
function reader(source) {
  const [values, dims] = [valuesOf(source), [1, 1, 1, 1, ...source.dims].slice(-4)];
  return (...at) => values[dims.reduce((sum, dim, axis) => sum * dim + (at[axis] % dim), 0)];
}

const sum = (values) => values.reduce((a, b) => a + b, 0);

/** The definition, on inputs of rank 4 with the past already joined. */
function plainAttention({ q, k, v, mask, past = 0, keyCounts, attributes }) {
  const [[batch, heads, queries, depth], [, keyHeads, keys, width]] = [q.dims, v.dims];
  const { scale = depth ** -0.5, softcap, is_causal: causal } = attributes;
  const { left_window_size: left = Infinity, right_window_size: right = Infinity } = attributes;
  const [qAt, kAt, vAt, maskAt] = [q, k, v, mask ?? vector('float32', [0])].map(reader);
  const [y, scores] = [[], []];
  for (const row of range(batch * heads * queries)) {
    const [b, h, i] = [row / queries / heads, (row / queries) % heads, row % queries].map(
      Math.floor,
    );
    const keyHead = Math.floor(h / (heads / keyHeads));
    const own = i + (keyCounts ? keyCounts[b] - queries : past);
    const end = Math.min(
      keyCounts?.[b] ?? keys,
      mask?.dims.at(-1) ?? keys,
      own + (causal ? 0 : right) + 1,
    );
    const scaled = range(keys).map(
      (j) => scale * sum(range(depth).map((d) => qAt(b, h, i, d) * kAt(b, keyHead, j, d))),
    );
    const capped = scaled.map((score) => (softcap ? softcap * Math.tanh(score / softcap) : score));
    const masked = capped.map((score, j) => {
      if (j < own - left || j >= end) return -Infinity;
      return score + (mask?.type === 'bool' ? Math.log(maskAt(b, h, i, j)) : maskAt(b, h, i, j));
    });
    const total = sum(masked.map(Math.exp)) || 1;
    const weights = masked.map((score) => Math.exp(score) / total);
    scores.push(...[scaled, capped, masked, weights][attributes.qk_matmul_output_mode ?? 0]);
    y.push(...range(width).map((d) => sum(weights.map((w, j) => w * vAt(b, keyHead, j, d)))));
  }
  return {
    y: tensor(q.type, [batch, heads, queries, width], y),
    scores: tensor(q.type, [batch, heads, queries, keys], scores),
  };
}

function mergeHeads(split) {
  const [batch, heads, length, size] = split.dims;
  return { ...transposed(split, [0, 2, 1, 3]), dims: [batch, length, heads * size] };
}

function sliceKeys(source, first, end) {
  const [values, [, , length, size]] = [valuesOf(source), source.dims];
  const keyOf = (index) => Math.floor(index / size) % length;
  const kept = values.filter((_, index) => keyOf(index) >= first && keyOf(index) < end);
  return tensor(source.type, source.dims.with(2, end - first), kept);
}

/** Few queries take one path and many another, in several blocks. */
function randomHeads(random, type, least = 1) {
  const [batch, keyHeads, group] = random.dims(3, 1, 2);
  const queries = random.pick([1, random.int(least, 8), random.int(9, 70)]);
  const [keys, depth, width] = [random.int(least, 50), random.int(1, 20), random.int(least, 20)];
  return {
    q: random.tensor(type, [batch, keyHeads * group, queries, depth]),
    k: random.tensor(type, [batch, keyHeads, keys, depth]),
    v: random.tensor(type, [batch, keyHeads, keys, width]),
  };
}

differential('Attention follows its definition', 150, (random) => {
  const type = random.pick(['float32', 'float32', 'float32', 'float64', 'float16', 'bfloat16']);
  const { q, k, v } = randomHeads(random, type, 0);
  const [[batch, heads, queries], [, keyHeads, keys]] = [q.dims, k.dims];
  const sometimes = (value) => (random.bool(0.3) ? value : undefined);
  const maskDims = [batch, heads, queries].map((dim) => random.pick([dim, 1]));
  maskDims.push(sometimes(random.int(0, keys)) ?? keys);
  const maskType = random.pick([undefined, 'bool', type]);
  const mask = maskType && random.tensor(maskType, maskDims.slice(random.int(0, 3)));
  const past = sometimes(random.int(0, keys));
  const keyCounts = past === undefined ? sometimes(random.dims(batch, 0, keys)) : undefined;
  const attributes = {
    scale: sometimes(random.pick([0, 0.75])),
    softcap: sometimes(0.5),
    is_causal: sometimes(1),
    left_window_size: sometimes(random.int(0, 12)),
    right_window_size: sometimes(random.int(0, 12)),
    qk_matmul_output_mode: random.int(0, 3),
  };
  const { y, scores } = plainAttention({ q, k, v, mask, past, keyCounts, attributes });

  const layOut = random.bool() ? mergeHeads : (value) => value;
  const inputs = [q, sliceKeys(k, past ?? 0, keys), sliceKeys(v, past ?? 0, keys)].map(layOut);
  inputs.push(mask, ...[k, v].map((all) => past !== undefined && sliceKeys(all, 0, past)));
  inputs.push(keyCounts && vector('int64', keyCounts));
  const expected = [layOut(y), k, v, scores].slice(0, random.pick([1, 3, 4]));
  Object.assign(attributes, { q_num_heads: heads, kv_num_heads: keyHeads });
  const given = inputs.map((input) => input || null);
  return withStridedFeeds(random, oneNode('Attention', given, attributes, { opset: 24, expected }));
});

differential('Attention agrees with the peer', 30, (random) => {
  const { q, k, v } = randomHeads(random, 'float32');
  const mask = random.bool() ? random.tensor('float32', [q.dims[2], k.dims[2]]) : null;
  const attributes = { is_causal: random.int(0, 1) };
  return oneNode('Attention', [q, k, v, mask], attributes, { opset: random.pick([23, 24]) });
});

test('Attention passes on NaN, but not from the padding of a cache', async () => {
  const column = (...values) => tensor('float32', [1, 1, values.length, 1], values);
  for (const queries of [1, 30]) {
    const filled = (value) => column(...Array(queries).fill(value));
    const cache = [column(1, NaN), column(5, NaN), null, null, null, vector('int64', [1])];
    for (const [q, y] of [
      [1, 5],
      [NaN, NaN],
    ]) {
      await check(
        oneNode('Attention', [filled(q), ...cache], {}, { opset: 24, expected: [filled(y)] }),
      );
    }
  }
});

test('Attention names what does not fit', async () => {
  const ones = (...dims) => tensor('float32', dims, () => 1);
  const x = ones(1, 2, 3, 4);
  for (const [inputs, message] of [
    [[ones(1, 3, 8), x, x], /Q has shape \[1, 3, 8\], which does not split into 0 heads/],
    [[ones(1, 3, 3, 4), x, x], /3 query heads cannot share 2 key heads/],
    [[x, x, ones(1, 2, 2, 4)], /the value has shape \[1, 2, 2, 4\], expected \[1, 2, 3, 4\]/],
    [[x, x, x, ones(2, 3)], /attn_mask has shape \[2, 3\], which does not broadcast/],
    [[x, x, x, null, x], /past_key and past_value must come together/],
    [
      [x, x, x, null, null, null, vector('int64', [4])],
      /nonpad_kv_seqlen holds 4, expected 0 to 3/,
    ],
  ]) {
    await assert.rejects(run(oneNode('Attention', inputs, {}, { opset: 24 })), message);
  }
});

const modifier = (operator, operand) => ({
  inputs: ['given'],
  nodes: [node(operator, `given ${operand}`, 'changed')],
  outputs: ['changed'],
});

differential('FlexAttention', 30, (random) => {
  const type = random.pick(['float32', 'float64', 'float16']);
  const { q, k, v } = randomHeads(random, type);
  const inner = type === 'float64' ? type : 'float32';
  const [biased, halved] = [random.bool(), random.bool()];
  const [bias, half] = [random.tensor(inner, [q.dims[2], k.dims[2]]), vector(inner, [0.5])];
  const { y } = plainAttention({ q, k, v, mask: biased ? bias : undefined, attributes: {} });
  const expected = [
    tensor(
      type,
      y.dims,
      valuesOf(y).map((value) => (halved ? value / 2 : value)),
    ),
  ];
  const attributes = {
    score_mod: biased ? modifier('Add', 'bias') : undefined,
    prob_mod: halved ? modifier('Mul', 'half') : undefined,
  };
  const rest = { expected, initializers: { bias, half } };
  return oneNode('ai.onnx.preview.FlexAttention', [q, k, v], attributes, rest);
});

differential('RotaryEmbedding', 60, (random) => {
  const type = random.pick(['float32', 'float32', 'float16']);
  const [batch, heads, length] = random.dims(3, 1, 3);
  const pairs = random.int(1, 11);
  const size = 2 * (pairs + random.pick([0, 0, 3]));
  const split = random.tensor(type, [batch, heads, length, size]);
  const x = random.bool() ? mergeHeads(split) : split;
  const attributes = { interleaved: random.int(0, 1), num_heads: heads };
  if (size > 2 * pairs) attributes.rotary_embedding_dim = 2 * pairs;
  const ids = random.tensor('int64', [batch, length], { min: 0, max: 9 });
  const caches = (...dims) => [random.tensor(type, dims), random.tensor(type, dims)];
  const [operator, inputs] = random.pick([
    ['RotaryEmbedding', [x, ...caches(10, pairs), ids]],
    ['RotaryEmbedding', [x, ...caches(batch, length, pairs)]],
    ['com.microsoft.RotaryEmbedding', [x, ids, ...caches(10, pairs)]],
    ['com.microsoft.RotaryEmbedding', [x, vector('int64', [4]), ...caches(10, pairs)]],
  ]);
  return withStridedFeeds(random, oneNode(operator, inputs, attributes, { opset: 23 }));
});

test('RotaryEmbedding refuses a position outside its caches', () => {
  const cache = tensor('float32', [2, 1], [1, 0]);
  const inputs = [
    tensor('float32', [1, 1, 1, 2], [1, 2]),
    cache,
    cache,
    tensor('int64', [1, 1], [2]),
  ];
  return assert.rejects(
    run(oneNode('RotaryEmbedding', inputs, {}, { opset: 23 })),
    /position 2 is outside cos_cache \[2, 1\]/,
  );
});
