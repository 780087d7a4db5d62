// com.microsoft's attention operators.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, modelOf, oneNode, run } from '../support/differential.js';
import { float, scalar, tensor, vector } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';
import { transposed, withStridedFeeds } from '../support/strided.js';

/** What the operators' random cases share. */
function scene(random, type = 'float32') {
  const [batch, heads] = random.dims(2, 1, 3);
  const queries = random.pick([1, random.int(2, 30)]);
  const floats = (...dims) => random.tensor(type, dims);
  const sometimes = (value) => (random.bool(0.4) ? value : undefined);
  const bias = (keys) =>
    sometimes(floats(random.pick([1, batch]), random.pick([1, heads]), queries, keys));
  // The first key is always kept: where none is, the result rests on rounding near -10000.
  const flags = (...dims) =>
    tensor('int32', dims, (at) => Number(at % dims.at(-1) === 0 || random.bool()));
  const padding = (keys) =>
    random.pick([
      undefined,
      vector('int32', random.dims(batch, 1, keys)),
      flags(batch, keys),
      flags(batch, queries, keys),
    ]);
  return { batch, heads, queries, floats, sometimes, bias, padding };
}

differential('Attention', 60, (random) => {
  const { batch, heads, queries, floats, sometimes, bias, padding } = scene(random);
  const [inputSize, depth, past] = [
    random.int(1, 12),
    random.int(1, 12),
    sometimes(random.int(1, 5)),
  ];
  const width = past ? depth : random.pick([depth, depth + 3]);
  const sizes = [depth, depth, width].map((size) => size * heads);
  const [columns, keys] = [sizes[0] * 2 + sizes[2], queries + (past ?? 0)];
  const weights = floats(inputSize, columns);
  const inputs = [
    floats(batch, queries, inputSize),
    random.bool() ? constant(weights) : weights,
    floats(columns),
    random.bool(0.1) ? tensor('int32', [random.pick([1, batch]), 1], () => 1) : padding(keys),
    past && floats(2, batch, heads, past, depth),
    past ? undefined : bias(keys),
  ];
  const attributes = {
    num_heads: heads,
    unidirectional: random.int(0, 1),
    scale: sometimes(0.3),
    mask_filter_value: sometimes(float(-2)),
    qkv_hidden_sizes: width === depth ? undefined : sizes,
  };
  return oneNode('com.microsoft.Attention', inputs, attributes, { outputs: past ? 2 : 1 });
});

differential('QAttention', 30, (random) => {
  const { batch, heads, queries, floats, sometimes, padding } = scene(random);
  const [depth, past] = [random.int(1, 12), sometimes(random.int(1, 5))];
  const [hidden, type] = [heads * depth, random.pick(['int8', 'uint8'])];
  const perColumn = random.pick([[], [3 * hidden]]);
  const scale = (dims) => random.tensor('float32', dims, { min: 0.002, max: 0.005 });
  const weights = random.tensor(type, [hidden, 3 * hidden]);
  const inputs = [
    random.tensor('uint8', [batch, queries, hidden]),
    random.bool() ? constant(weights) : weights,
    ...[floats(3 * hidden), scale([]), scale(perColumn), padding(queries + (past ?? 0))],
    ...[random.tensor('uint8', []), random.tensor(type, perColumn)],
    past && floats(2, batch, heads, past, depth),
  ];
  const attributes = { num_heads: heads, unidirectional: random.int(0, 1) };
  return oneNode('com.microsoft.QAttention', inputs, attributes, { outputs: past ? 2 : 1 });
});

differential('MultiHeadAttention', 80, (random) => {
  const { batch, heads, queries, floats, sometimes, bias, padding } = scene(random);
  const [depth, causal] = [random.int(1, 12), random.bool(0.3)];
  const form = random.pick(['plain', 'past', 'split']);
  const [added, past] = [
    causal || form === 'past' ? queries : random.int(1, 20),
    form === 'past' ? random.int(1, 5) : 0,
  ];
  const width = form === 'plain' ? random.int(1, 12) : depth;
  const keyed = (size) =>
    form === 'split' ? floats(batch, heads, added, size) : floats(batch, added, heads * size);
  const inputs = [
    ...[floats(batch, queries, heads * depth), keyed(depth), keyed(width)],
    sometimes(floats(heads * (2 * depth + width))),
    ...[padding(added + past), bias(added + past)],
    ...(past ? [floats(batch, heads, past, depth), floats(batch, heads, past, depth)] : []),
  ];
  const attributes = { num_heads: heads, unidirectional: Number(causal), scale: sometimes(0.3) };
  const rest = { outputs: past ? 3 : 1 };
  return withStridedFeeds(
    random,
    oneNode('com.microsoft.MultiHeadAttention', inputs, attributes, rest),
  );
});

// The peer takes packed inputs on GPUs only, so it gets them apart.
differential('MultiHeadAttention of packed inputs', 10, async (random) => {
  const { batch, heads, queries, floats } = scene(random);
  const apart = [0, 1, 2].map(() => floats(batch, queries, heads * 4));
  const parts = apart.slice(random.int(0, 1));
  const stacked = tensor(
    'float32',
    [parts.length, batch, queries, heads, 4],
    parts.flatMap(({ data }) => [...data]),
  );
  const packed = transposed(stacked, [1, 2, 3, 0, 4]);
  const caseOf = (inputs) =>
    oneNode('com.microsoft.MultiHeadAttention', inputs, { num_heads: heads });
  const expected = await runPeer(modelOf(caseOf(apart)), caseOf(apart).feeds);
  return { ...caseOf(parts.length === 3 ? [packed] : [apart[0], packed]), expected };
});

/** One token more for caches of a fixed size, in beams. */
function bufferedStep(random) {
  const [groups, beams, heads, depth] = random.dims(4, 1, 3);
  const [batch, past] = [groups * beams, random.int(1, 5)];
  const room = past + random.int(1, 3);
  const floats = (...dims) => random.tensor('float32', dims);
  const sometimes = (value) => (random.bool() ? value : null);
  return {
    ...{ batch, heads, depth, beams, floats },
    qkv: [0, 1, 2].map(() => floats(batch, 1, heads * depth)),
    bias: sometimes(floats(3 * heads * depth)),
    // The peer misplaces the rows of a bias among beams.
    scoreBias: beams > 1 ? null : sometimes(floats(batch, heads, 1, past + 1)),
    mask: tensor('int32', [batch, past + 1], (at) => Number(at % (past + 1) > 0 || random.bool())),
    cache: [...[0, 1].map(() => floats(batch, heads, room, depth)), vector('int32', [past])],
    sources: random.tensor('int32', [groups, beams, room], { min: 0, max: beams - 1 }),
  };
}

differential('MultiHeadAttention with a shared buffer and beams', 20, (random) => {
  const { heads, qkv, bias, scoreBias, mask, cache, sources } = bufferedStep(random);
  const inputs = [...qkv, bias, mask, scoreBias, ...cache, sources];
  return oneNode('com.microsoft.MultiHeadAttention', inputs, { num_heads: heads }, { outputs: 3 });
});

const DECODER = 'com.microsoft.DecoderMaskedMultiHeadAttention';

differential('DecoderMaskedMultiHeadAttention', 30, (random) => {
  const { heads, beams, qkv, bias, scoreBias, mask, cache, sources } = bufferedStep(random);
  const rest = beams > 1 ? [vector('int32', [beams]), sources] : [null, null];
  const inputs = [...qkv, mask, scoreBias, ...cache, ...rest, bias];
  const attributes = { num_heads: heads, past_present_share_buffer: 1, output_qk: 1 };
  const outputs = { y0: 'float32', y1: 'float32', y2: 'float32', y3: 'float32' };
  return { ...oneNode(DECODER, inputs, attributes, { outputs: 4 }), outputs };
});

differential('DecoderMaskedMultiHeadAttention across to an encoder', 8, (random) => {
  const { batch, heads, depth, floats, qkv, bias, mask } = bufferedStep(random);
  const states = [0, 1].map(() => floats(batch, heads, mask.dims[1], depth));
  const inputs = [qkv[0], ...states, mask, ...Array(6).fill(null), bias];
  return oneNode(DECODER, inputs, { num_heads: heads });
});

test('DecoderMaskedMultiHeadAttention takes packed inputs, and checks its cache', async () => {
  const step = (length, source, rest, type = 'float32') => {
    const cache = tensor(type, [1, 1, 2, 1], [2, 9]);
    const inputs = [tensor(type, [1, 1, 3], [0, 5, 4]), null, null, null, null, cache, cache];
    inputs.push(vector('int32', [length]), null, tensor('int32', [1, 1, 2], [source, 0]));
    return oneNode(DECODER, inputs, { num_heads: 1, past_present_share_buffer: 1 }, rest);
  };
  for (const type of ['float32', 'float16']) {
    const presents = [5, 4].map((added) => tensor(type, [1, 1, 2, 1], [2, added]));
    await check(step(1, 0, { expected: [tensor(type, [1, 1, 1], [3]), ...presents] }, type));
  }
  await assert.rejects(run(step(2, 0)), /room for 2 keys, not for 3/);
  await assert.rejects(run(step(1, 1)), /cache_indirection holds 1, expected 0 to 0/);
});

// onnxruntime lets the last query see every key, and gives [1, 2.5].
test('causal MultiHeadAttention hides later keys from its last query too', () => {
  const keys = tensor('float32', [1, 4, 1], [1, 2, 3, 4]);
  const inputs = [tensor('float32', [1, 2, 1], [0, 0]), keys, keys];
  const expected = [tensor('float32', [1, 2, 1], [1, 1.5])];
  const attributes = { num_heads: 1, unidirectional: 1 };
  return check(oneNode('com.microsoft.MultiHeadAttention', inputs, attributes, { expected }));
});

differential('GroupQueryAttention', 120, (random) => {
  const type = random.pick(['float32', 'float32', 'float16']);
  const { batch, heads, queries, floats, sometimes, bias } = scene(random, type);
  const [keyHeads, size] = [random.pick([1, heads]), random.pick([16, 32])];
  // The peer takes several queries after a past only in a batch of one.
  const past = queries === 1 || batch === 1 ? random.pick([0, random.int(1, 20)]) : 0;
  const total = past + queries;
  const lastKeys = random
    .dims(batch, past && queries === 1 ? 1 : total - 1, total - 1)
    .with(0, total - 1);
  const projections = random.bool()
    ? [floats(batch, queries, (heads + 2 * keyHeads) * size), null, null]
    : [heads, keyHeads, keyHeads].map((count) => floats(batch, queries, count * size));
  const [rotates, pairs] = [random.bool(), random.pick([8, size / 2])];
  const positions = sometimes(random.tensor('int64', [batch, queries], { min: 0, max: 29 }));
  const inputs = [
    ...projections,
    ...[floats(batch, keyHeads, past, size), floats(batch, keyHeads, past, size)],
    ...[vector('int32', lastKeys), scalar('int32', total)],
    ...(rotates ? [floats(60, pairs), floats(60, pairs), positions] : [null, null, null]),
    ...[bias(total), sometimes(floats(heads))],
  ];
  const attributes = {
    num_heads: heads,
    kv_num_heads: keyHeads,
    do_rotary: Number(rotates),
    rotary_interleaved: random.int(0, 1),
    local_window_size: sometimes(random.int(1, 10)),
    softcap: sometimes(1.5),
    smooth_softmax: sometimes(1),
    scale: sometimes(0.3),
  };
  return withStridedFeeds(
    random,
    oneNode('com.microsoft.GroupQueryAttention', inputs, attributes, { outputs: 3 }),
  );
});

const column = (...values) => tensor('float32', [1, 1, values.length, 1], values);

function decodingStep(cache, lastKey, attributes = {}, rest = {}) {
  const token = (value) => tensor('float32', [1, 1, 1], [value]);
  const inputs = [token(0), token(4), token(4), cache, cache];
  inputs.push(vector('int32', [lastKey]), scalar('int32', 3));
  const all = { num_heads: 1, kv_num_heads: 1, ...attributes };
  return oneNode('com.microsoft.GroupQueryAttention', inputs, all, rest);
}

test('GroupQueryAttention writes into a cache of fixed size, and ignores its unused rows', () => {
  const expected = [tensor('float32', [1, 1, 1], [3]), column(2, 4, 0, 0), column(2, 4, 0, 0)];
  return check(decodingStep(column(2, NaN, NaN, NaN), 1, {}, { expected }));
});

test('GroupQueryAttention refuses lengths that its cache does not hold', async () => {
  await assert.rejects(run(decodingStep(column(2), 2)), /needs a past of 2, which has only 1/);
  await assert.rejects(run(decodingStep(column(2), 3)), /seqlens_k holds 3, expected -1 to 2/);
  await assert.rejects(run(decodingStep(column(2), 1, { sliding_window_cache: 1 })), {
    code: 'UNSUPPORTED',
    message: /sliding_window_cache = 1/,
  });
});
