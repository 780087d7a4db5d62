// GroupQueryAttention's caches: quantised, sliding, and filled by padded chunks.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, modelOf, oneNode, run, threaded } from '../support/differential.js';
import { createRandom, float, node, scalar, tensor, valuesOf, vector } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';

const SIZE = 16;
const INPUTS = `query key value pastKey pastValue lastKeys total cosines sines positions bias sinks
  keyScale valueScale queryNorm keyNorm queryLengths`.split(/\s+/);

function attention(given, attributes, rest = { outputs: 3 }) {
  const inputs = INPUTS.map((name) => given[name]);
  inputs.length = inputs.findLastIndex(Boolean) + 1;
  const all = { num_heads: 4, kv_num_heads: 2, ...attributes };
  return oneNode('com.microsoft.GroupQueryAttention', inputs, all, rest);
}

/** `queries` tokens for samples that then have `lengths`, after a past with `room` rows. */
function step(random, queries, lengths, room) {
  const floats = (...dims) => random.tensor('float32', dims);
  const tokens = (heads) => floats(lengths.length, queries, heads * SIZE);
  const past = () => floats(lengths.length, 2, room, SIZE);
  return {
    ...{ query: tokens(4), key: tokens(2), value: tokens(2), pastKey: past(), pastValue: past() },
    ...{ cosines: floats(64, SIZE / 2), sines: floats(64, SIZE / 2) },
    lastKeys: tensor('int32', [lengths.length], (at) => lengths[at] - 1),
    total: scalar('int32', Math.max(...lengths)),
  };
}

/** Zeroes the rows that are unspecified: for each output, those from each sample's count on. */
function specified(testCase, ...counts) {
  const outputs = counts.map(([rows, kept], index) => {
    const dims = index ? [kept.length, 1, rows, 1] : [kept.length, rows, 1];
    const isKept = (at) => Number(at % rows < kept[Math.floor(at / rows)]);
    testCase.initializers[`kept${index}`] = tensor('bool', dims, isKept);
    testCase.nodes.push(node('Where', `kept${index} y${index} zero`, `z${index}`));
    return `z${index}`;
  });
  testCase.initializers.zero = scalar('float32', 0);
  return { ...testCase, outputs };
}

differential('GroupQueryAttention with a quantised cache', 30, (random) => {
  const [bits, queries, past] = [random.pick([4, 8]), random.pick([1, 5]), random.pick([0, 7])];
  const batch = queries > 1 && past ? 1 : 2;
  const scaling = random.pick(['PER_TENSOR', 'PER_CHANNEL']);
  const codes = () =>
    random.tensor(bits === 4 ? 'uint8' : 'int8', [batch, 2, past, (SIZE * bits) / 8]);
  // Powers of two, so that dividing and multiplying by the inverse round alike.
  const scale = () =>
    tensor(
      'float32',
      scaling === 'PER_TENSOR' ? [1] : [1, 2, 1, SIZE],
      () => 2 ** (random.int(0, 2) - bits),
    );
  const inputs = {
    ...step(random, queries, Array(batch).fill(past + queries), past),
    ...{ pastKey: codes(), pastValue: codes(), keyScale: scale(), valueScale: scale() },
  };
  const attributes = { k_quant_type: scaling, v_quant_type: scaling, kv_cache_bit_width: bits };
  return attention(inputs, { ...attributes, do_rotary: random.int(0, 1) });
});

/** A step's results in float64. Each of the two caches is `[head of the batch][key][channel]`. */
function plainStep({ query, lastKeys }, caches, window) {
  const [batch, queries] = query.dims;
  const numbers = valuesOf(query);
  const results = [];
  for (let row = 0; row < batch * queries * 4; row++) {
    const [sample, token] = [Math.floor(row / 4 / queries), Math.floor(row / 4) % queries];
    const end = lastKeys.data[sample] + 2 - queries + token;
    const [keys, values] = caches.map((heads) =>
      heads[sample * 2 + ((row % 4) >> 1)].slice(Math.max(0, end - window), end),
    );
    const score = (key) => key.reduce((sum, x, i) => sum + x * numbers[row * SIZE + i], 0);
    const weights = keys.map((key) => Math.exp(score(key) / Math.sqrt(SIZE)));
    const total = weights.reduce((sum, weight) => sum + weight);
    for (let i = 0; i < SIZE; i++) {
      results.push(values.reduce((sum, value, key) => sum + value[i] * weights[key], 0) / total);
    }
  }
  return tensor(query.type, query.dims, results);
}

for (const form of ['float32', 'float16', 'int8', 'uint8']) {
  test(`a step reads a long ${form} cache in pieces, the same on any number of threads`, async () => {
    const random = createRandom(1);
    const bits = { int8: 8, uint8: 4 }[form];
    const type = bits ? 'float32' : form;
    for (const [queries, lengths, window] of [
      [1, [1500, 257], Infinity],
      [3, [700], 300],
    ]) {
      const [batch, total] = [lengths.length, lengths[0]];
      const token = (heads) => random.tensor(type, [batch, queries, heads * SIZE]);
      const past = () => random.tensor(form, [batch, 2, total - queries, SIZE >> (bits === 4)]);
      const scale = () => bits && random.tensor(type, [2, SIZE], { min: 0, max: 2 ** (1 - bits) });
      const inputs = {
        ...{ query: token(4), key: token(2), value: token(2), pastKey: past(), pastValue: past() },
        ...{
          lastKeys: vector(
            'int32',
            lengths.map((length) => length - 1),
          ),
        },
        ...{ total: scalar('int32', total), keyScale: scale(), valueScale: scale() },
      };
      const attributes = {
        local_window_size: window < total ? window : -1,
        ...(bits && {
          k_quant_type: 'PER_CHANNEL',
          v_quant_type: 'PER_CHANNEL',
          kv_cache_bit_width: bits,
        }),
      };
      const testCase = attention(inputs, attributes);
      const { y0, y1, y2 } = await run(testCase);
      const caches = [
        [y1, inputs.keyScale],
        [y2, inputs.valueScale],
      ].map(([present, scales]) => {
        let numbers = Array.from(valuesOf(present));
        if (bits === 4) numbers = numbers.flatMap((pair) => [(pair & 15) - 8, (pair >> 4) - 8]);
        return Array.from({ length: batch * 2 }, (_, head) =>
          Array.from({ length: total }, (_, key) =>
            numbers
              .slice((head * total + key) * SIZE, (head * total + key + 1) * SIZE)
              .map((x, i) => x * (scales?.data[(head % 2) * SIZE + i] ?? 1)),
          ),
        );
      });
      await check(attention(inputs, attributes, { expected: [plainStep(inputs, caches, window)] }));
      assert.deepEqual((await run(testCase, threaded.options)).y0, y0);
    }
  });
}

differential('GroupQueryAttention with a sliding cache', 60, (random) => {
  const [window, queries] = [random.int(1, 6), random.pick([1, random.int(2, 12)])];
  const room = window + random.int(0, 3);
  const lengths = random.dims(queries > 1 ? 1 : 2, queries, queries + 20);
  const inputs = step(random, queries, lengths, room);
  if (random.bool()) inputs.bias = random.tensor('float32', [1, 4, queries, Math.max(...lengths)]);
  const attributes = { sliding_window_cache: 1, local_window_size: window, do_rotary: 1 };
  const gap = room - window + 1;
  const held = [room, lengths.map((all) => all - gap * Math.max(0, Math.ceil((all - room) / gap)))];
  return specified(attention(inputs, attributes), [queries, lengths], held, held);
});

// The peer is older than query_seqlens. It gets the chunk without its padding.
differential('GroupQueryAttention of a padded chunk', 20, async (random) => {
  const [valid, past, padding] = random.dims(3, 1, 6);
  const sliding = random.bool() && { sliding_window_cache: 1, local_window_size: 4 };
  const [length, queries] = [past + valid, valid + padding];
  const inputs = step(random, queries, [length], sliding ? 4 : past);
  const front = ({ dims, data }) =>
    tensor('float32', [1, valid, dims[2]], data.slice(0, valid * dims[2]));
  const [query, key, value] = [inputs.query, inputs.key, inputs.value].map(front);
  const attributes = { do_rotary: 1, ...sliding };
  const plain = attention({ ...inputs, query, key, value }, attributes);
  const { y0 } = await runPeer(modelOf(plain), plain.feeds);
  const padded = attention({ ...inputs, queryLengths: vector('int32', [valid]) }, attributes);
  const z0 = tensor('float32', [1, queries, 4 * SIZE], (at) => y0.data[at] ?? 0);
  return { ...specified(padded, [queries, [valid]]), expected: { z0 } };
});

// The peer has the norms on GPUs only. It gets inputs that are normalised already.
differential('GroupQueryAttention normalises queries and keys', 4, async (random) => {
  const inputs = step(random, 3, [5], 2);
  const [queryNorm, keyNorm] = [0, 1].map(() => random.tensor('float32', [SIZE]));
  const normalized = ({ dims, data }, weight, epsilon) =>
    tensor('float32', dims, (at) => {
      const head = data.subarray(at - (at % SIZE)).subarray(0, SIZE);
      return (
        (data[at] * weight.data[at % SIZE]) / Math.sqrt(Math.hypot(...head) ** 2 / SIZE + epsilon)
      );
    });
  const query = normalized(inputs.query, queryNorm, 0.5);
  const key = normalized(inputs.key, keyNorm, 0.25);
  const plain = attention({ ...inputs, query, key }, { do_rotary: 1 });
  const attributes = { do_rotary: 1, qk_norm_epsilon: float(0.5), k_norm_epsilon: float(0.25) };
  const expected = await runPeer(modelOf(plain), plain.feeds);
  return { ...attention({ ...inputs, queryNorm, keyNorm }, attributes), expected };
});

function firstToken(type, given, attributes, rest) {
  const token = tensor('float32', [1, 1, 2], [2.2, 2000]);
  const [past, scale] = [tensor(type, [1, 1, 0, 2], []), vector('float32', [2])];
  const inputs = {
    ...{ query: token, key: token, value: token, pastKey: past, pastValue: past },
    ...{ lastKeys: vector('int32', [0]), total: scalar('int32', 1) },
    ...{ keyScale: scale, valueScale: scale, ...given },
  };
  const format = { k_quant_type: 'PER_TENSOR', v_quant_type: 'PER_TENSOR', kv_cache_bit_width: 8 };
  return attention(inputs, { num_heads: 1, kv_num_heads: 1, ...format, ...attributes }, rest);
}

test('a cache of 8-bit floats rounds and saturates', () =>
  check(
    firstToken('float8e4m3fn', {}, {}, { expected: [tensor('float32', [1, 1, 2], [2.25, 896])] }),
  ));

test('a cache that does not fit its attributes is refused', async () => {
  const refuses = (message, ...rest) => assert.rejects(run(firstToken(...rest)), message);
  await refuses(/needs v_scale/, 'int8', { valueScale: undefined });
  await refuses(/the past is float32/, 'float32');
  await refuses(/the past is int8/, 'int8', {}, { k_quant_type: 'NONE' });
  await refuses(/k_scale has shape \[1\], expected 2/, 'int8', {}, { k_quant_type: 'PER_CHANNEL' });
  await refuses(
    /too few for a window of 3/,
    'int8',
    {},
    { sliding_window_cache: 1, local_window_size: 3 },
  );
});
