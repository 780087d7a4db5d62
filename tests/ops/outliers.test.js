// No kernel lets a large activation round its neighbours away. Most cases give the large ones
// weights of zero, so that the small ones make the whole result.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { nodesOf } from '../passes/rewrites.js';
import { onGpu } from '../support/binaries.js';
import { assertClose, distance } from '../support/compare.js';
import { check, configurations, constant, modelOf, oneNode, run } from '../support/differential.js';
import { createRandom, scalar, tensor, valuesOf, vector } from '../support/onnx.js';

const SIZES = [30, 1e3, 6e4, 1e9, 1e30];
const range = (count) => [...Array(count).keys()];

// ---- Products with quantised weights

/** The weights of these inputs are zero in every column. */
const isIgnored = (i) => i % 2 === 1;

/** Activations by their index, around `usual()`. */
const ROWS = {
  ordinary: (_, usual) => usual(),
  ...Object.fromEntries(
    SIZES.flatMap((size) => [
      [`one of ${size}`, (i, usual) => (i === 5 ? size : usual())],
      [`one of ${size} in each 32`, (i, usual) => (i % 32 === 7 ? -size : usual())],
      [`one of ${size} that counts`, (i, usual) => (i === 6 ? size : usual())],
    ]),
  ),
  'half of them huge': (i, usual) => usual() * (isIgnored(i) ? 1e9 : 1),
  'all huge but one': (i, usual) => (i === 6 ? usual() : isIgnored(i) * 1e9 * usual()),
  'of every size': (i, usual) => usual() * 10 ** (isIgnored(i) ? (i * 7) % 20 : -(i % 5)),
  'near the largest float32': (i, usual) => (i === 5 || i === 6 ? 3e38 : usual()),
  tiny: (i, usual) => usual() * (i === 5 ? 1 : 1e-30),
  infinite: (i, usual) => (i === 6 ? -Infinity : usual()),
  'not a number': (i, usual) => (i === 5 ? NaN : usual()),
  // A GPU may flush these to zero.
  ...(!onGpu && { subnormal: (i, usual) => usual() * (i === 5 ? 1 : 1e-39) }),
};

/** Each result must be as near as a sum of its k terms in float32 is, which rounds k times. */
function assertProduct(y, x, weights, label) {
  const k = x.dims[1];
  for (const [at, found] of y.data.entries()) {
    const [first, column] = [Math.floor(at / weights.length) * k, weights[at % weights.length]];
    let [sum, size] = [0, 0];
    for (let i = 0; i < k; i++) {
      const term = x.data[first + i] * column[i];
      sum += term;
      size += Math.abs(term);
    }
    const isRight = Number.isFinite(sum)
      ? Math.abs(found - sum) <= Math.sqrt(k) * 2 ** -23 * size + k * 2 ** -149
      : Object.is(found, sum);
    assert.ok(isRight, `${label}: y[${at}] is ${found}, expected ${sum}`);
  }
}

/** `graph` multiplies `x` by `weights[column][i]`, and gives `y`. */
async function checkProducts(graph, weights, rowCounts) {
  const random = createRandom(1);
  const k = weights[0].length;
  const bytes = modelOf({ ...graph, inputs: { x: 'float32' }, outputs: ['y'] });
  for (const { name, options } of configurations) {
    const model = await load(bytes, options);
    for (const [kind, valueAt] of Object.entries(ROWS)) {
      for (const rows of rowCounts) {
        const x = tensor('float32', [rows, k], (at) => valueAt(at % k, () => random.float(-1, 1)));
        assertProduct((await model.run({ x })).y, x, weights, `${name}, ${rows} rows, ${kind}`);
      }
    }
    await model.dispose();
  }
}

/** Unsigned integers of `bits` bits, packed from the low bits of each byte. */
const packed = (values, bits, dims) =>
  tensor('uint8', dims, (at) =>
    range(8 / bits).reduce((byte, i) => byte | (values[(at * 8) / bits + i] << (i * bits)), 0),
  );

/** Random quantised columns [n, k], in which the ignored inputs meet the zero point. */
function quantized({ bits, block, k, n, hasZeros }) {
  const random = createRandom(2);
  const draw = () => random.int(0, 2 ** bits - 1);
  const zeros = range((n * k) / block).map(() => (hasZeros ? draw() : 2 ** (bits - 1)));
  const scales = zeros.map(() => random.int(64, 127) * 2 ** -(8 + bits));
  const blockOf = (at) => Math.floor(at / block);
  const values = range(n * k).map((at) => (isIgnored(at) ? zeros[blockOf(at)] : draw()));
  const weightAt = (at) => (values[at] - zeros[blockOf(at)]) * scales[blockOf(at)];
  const weights = range(n).map((column) => range(k).map((i) => weightAt(column * k + i)));
  return { values, zeros, scales, weights };
}

for (const [bits, block] of [
  [4, 32],
  [4, 64],
  [4, 16],
  [2, 32],
  [8, 32],
]) {
  for (const zeroType of ['no', 'uint8', 'float32']) {
    test(`MatMulNBits of ${bits} bits in blocks of ${block}, with ${zeroType} zero points`, () => {
      const [k, n] = [256, 19];
      const w = quantized({ bits, block, k, n, hasZeros: zeroType !== 'no' });
      const zeros = {
        uint8: packed(w.zeros, bits, [(w.zeros.length * bits) / 8]),
        float32: vector('float32', w.zeros),
      }[zeroType];
      const graph = {
        nodes: nodesOf([`com.microsoft.MatMulNBits x w scales${zeros ? ' zeros' : ''}: y`], {
          y: { K: k, N: n, bits, block_size: block },
        }),
        initializers: {
          w: packed(w.values, bits, [n, k / block, (block * bits) / 8]),
          scales: vector('float32', w.scales),
          ...(zeros && { zeros }),
        },
      };
      return checkProducts(graph, w.weights, [1, 3, 9]);
    });
  }
}

for (const [type, k, n, block] of [
  ['uint4', 128, 8, 32],
  ['uint8', 2064, 128, 2064],
  ['int8', 520, 512, 520],
]) {
  test(`MatMul by ${type} weights that stay quantised`, () => {
    const w = quantized({ bits: type === 'uint4' ? 4 : 8, block, k, n, hasZeros: true });
    const stored = (values) => values.map((value) => value - (type === 'int8' ? 128 : 0));
    const dims = block < k ? [n, k / block] : [n];
    const graph = {
      nodes: nodesOf(['DequantizeLinear w scales zeros: t', 'Transpose t: b', 'MatMul x b: y'], {
        t: block < k ? { axis: 1, block_size: block } : { axis: 0 },
      }),
      initializers: {
        w: tensor(type, [n, k], stored(w.values)),
        scales: tensor('float32', dims, w.scales),
        zeros: tensor(type, dims, stored(w.zeros)),
      },
      opset: 21,
    };
    return checkProducts(graph, w.weights, [1]);
  });
}

test('a lone 4-bit weight passes on its activation, however small that is among the others', () => {
  const random = createRandom(3);
  const k = 256;
  const x = tensor('float32', [1, k], (i) => random.float(1, 2) * (i % 29 ? 1 : 2 ** -(i / 9)));
  const identity = range(k * k).map((at) => (at % (k + 1) ? 8 : 9));
  const inputs = [x, packed(identity, 4, [k, 8, 16]), tensor('float32', [k * 8], () => 1)];
  const rest = { expected: [x], tolerance: { rtol: 2 ** -14, atol: 0 } };
  return check(oneNode('com.microsoft.MatMulNBits', inputs, { K: k, N: k, block_size: 32 }, rest));
});

test('the products are as exact on a CPU without a 32-bit sum of bytes', {
  skip: onGpu || process.arch !== 'x64',
}, () => {
  const pattern = '--test-name-pattern=4 bits in blocks of 32|uint8 weights';
  const flags = ['--no-enable-avx', '--test-reporter=tap', pattern];
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  const report = execFileSync(process.execPath, [...flags, import.meta.filename], { env });
  assert.match(`${report}`, /^# pass 4$/m);
});

// ---- Other operators

/** `caseOf(size)` has outliers of that size which must not show: its result is that of size 0. */
async function checkUnseen(caseOf, tolerance = 1e-6) {
  for (const { name, options } of configurations) {
    const expected = (await run(caseOf(0), options)).y0;
    assert.ok(expected.data.some((value) => value !== 0));
    for (const size of SIZES) {
      const apart = distance((await run(caseOf(size), options)).y0, expected);
      assert.ok(apart <= tolerance, `${name}, beside ${size}: the distance is ${apart}`);
    }
  }
}

/** The same random numbers on each call, but for those that `override` gives. */
function noise(dims, override = () => undefined, type = 'float32') {
  const random = createRandom(dims.join('') % 1000);
  return tensor(type, dims, (at) => {
    const value = random.float(-1, 1);
    return override(at) ?? value;
  });
}
const when = (condition, value) => (condition ? value : undefined);

for (const bits of [2, 4, 8]) {
  test(`QMoE of ${bits} bits`, () => {
    const size = 64;
    const w = quantized({ bits, block: 32, k: size, n: 2 * size });
    const layer = [
      constant(packed(w.values, bits, [2, size, (size * bits) / 8])),
      constant(tensor('float32', [2, size, 2], w.scales)),
      null,
    ];
    const attributes = { k: 1, expert_weight_bits: bits, block_size: 32, activation_type: 'relu' };
    const scores = tensor('float32', [2, 2], [1, 0, 0, 1]);
    return checkUnseen((outlier) => {
      const x = noise([2, size], (at) => when(at % size === 5, outlier));
      return oneNode('com.microsoft.QMoE', [x, scores, ...layer, ...layer], attributes);
    });
  });
}

test('MatMul by float16 weights', () =>
  checkUnseen((size) => {
    const w = noise([128, 128], (at) => when(at >> 7 === 5, 0), 'float16');
    return {
      nodes: nodesOf(['Cast x: h', 'MatMul h w: p', 'Cast p: y0'], {
        h: { to: 10 },
        y0: { to: 1 },
      }),
      feeds: { x: noise([1, 128], (at) => when(at === 5, size)) },
      initializers: { w },
      outputs: ['y0'],
    };
  }));

// Every window has an outlier, so their largest inputs are alike. The filters read that channel
// only through their middle tap, which never meets one.
test("Conv by Winograd's method, beside a channel of outliers", async () => {
  const [channels, side] = [32, 24];
  const isSpike = (at) => at < side * side && at % 2 === 0;
  const w = noise([channels, channels, 3, 3], (at) =>
    when(at % (channels * 9) < 9 && at % 9 !== 4, 0),
  );
  for (const { name, options } of configurations) {
    const results = [];
    for (const size of [0, 6e4, 1e9]) {
      const x = noise([1, channels, side, side], (at) => when(isSpike(at), size));
      const { y0 } = await run(oneNode('Conv', [x, constant(w)], { pads: [1, 1, 1, 1] }), options);
      results.push(vector('float32', [...y0.data.filter((_, at) => at % 2)]));
    }
    for (const result of results) assertClose(result, results[0], { atol: 2e-4 }, name);
  }
});

for (const queries of [1, 12]) {
  for (const cacheType of ['float32', 'int8']) {
    test(`attention of ${queries} queries to a cache of ${cacheType}`, () =>
      checkUnseen((size) => {
        // Channel 3 of the keys is large where the queries are 0, and channel 5 the other way round.
        const [width, past] = [16, 40];
        const channel = (of3, of5) => (at) => ({ 3: of3, 5: of5 })[at % width];
        const isQuantized = cacheType === 'int8';
        const stored = (override) => {
          const cache = noise([1, 1, past, width], override);
          const steps = (at) => Math.round(cache.data[at] * 127);
          return isQuantized ? tensor('int8', cache.dims, steps) : cache;
        };
        const inputs = [
          noise([1, queries, width], channel(0, size)),
          noise([1, queries, width], channel(size, 0)),
          noise([1, queries, width]),
          stored(channel(isQuantized ? 1 : size, 0)),
          stored(),
          vector('int32', [past + queries - 1]),
          scalar('int32', past + queries),
        ];
        const attributes = { num_heads: 1, kv_num_heads: 1 };
        if (isQuantized) {
          const scales = (of3) => tensor('float32', [1, width], (at) => (at === 3 ? of3 : 1) / 127);
          inputs.push(...Array(5).fill(null), scales(size + 1), scales(1));
          const scaling = { k_quant_type: 'PER_CHANNEL', v_quant_type: 'PER_CHANNEL' };
          Object.assign(attributes, scaling, { kv_cache_bit_width: 8 });
        }
        return oneNode('com.microsoft.GroupQueryAttention', inputs, attributes, { outputs: 3 });
      }));
  }
}

test('normalisations keep small values beside an outlier, and around a large mean', async () => {
  const length = 64;
  const each = (count, value) => constant(tensor('float32', [count], () => value));
  for (const x of [
    ...[1e3, 6e4, 1e9].map((size) => noise([1, 2, length], (at) => when(at === 5, size))),
    // The mean of these is exact in float32.
    tensor('float32', [1, 2, length], (at) => 60001 + ((at % 8) - 3.5) / 8),
  ]) {
    const rows = [0, 1].map((row) => valuesOf(x).slice(row * length, (row + 1) * length));
    const average = (values) => values.reduce((sum, value) => sum + value) / length;
    const normalized = (means) =>
      tensor('float32', x.dims, (at) => {
        const [row, mean] = [rows[Math.floor(at / length)], means[Math.floor(at / length)]];
        const variance = average(Array.from(row, (value) => (value - mean) ** 2));
        return (x.data[at] - mean) / Math.sqrt(variance + 1e-5);
      });
    const means = rows.map(average);
    const shifted = tensor('float32', x.dims, (at) => (x.data[at] - 60001) / Math.sqrt(0.1 + 1e-5));
    for (const [operator, inputs, y] of [
      ['LayerNormalization', [each(length, 1)], normalized(means)],
      ['RMSNormalization', [each(length, 1)], normalized([0, 0])],
      ['InstanceNormalization', [each(2, 1), each(2, 0)], normalized(means)],
      ['BatchNormalization', [each(2, 1), each(2, 0), each(2, 60001), each(2, 0.1)], shifted],
    ]) {
      const tolerance = { rtol: 1e-5, atol: operator === 'RMSNormalization' ? 0 : 1e-6 };
      await check(oneNode(operator, [x, ...inputs], {}, { opset: 23, expected: [y], tolerance }));
    }
  }
});
