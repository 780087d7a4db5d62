// MoE and QMoE, against the peer, and against plain arithmetic for what it has on GPUs only.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { float, tensor, valuesOf } from '../support/onnx.js';

function sum(count, term) {
  let total = 0;
  for (let i = 0; i < count; i++) total += term(i);
  return total;
}

/** Field `index` of the bits that start at byte `start`. */
function field({ data }, start, index, bits) {
  const at = start + Math.floor((index * bits) / 8);
  return ((data[at] | (data[at + 1] << 8)) >> ((index * bits) % 8)) & (2 ** bits - 1);
}

/** A layer's inputs, and `apply(expert, row)`, which computes it. */
function layer(random, { type, experts, block, hasZeros }, bits, k, n) {
  const bias = random.bool() ? random.tensor(type, [experts, n]) : null;
  const bytes = (count) => Math.ceil((count * bits) / 8);
  const blocks = block ? k / block : 1;
  const weights = bits
    ? random.tensor('uint8', [experts, n, bytes(k)])
    : random.tensor(type, [experts, n, k], { min: -0.3, max: 0.3 });
  const range = { min: 0.1 / 2 ** bits, max: 0.4 / 2 ** bits };
  const scales = random.tensor(type, block ? [experts, n, blocks] : [experts, n], range);
  const zeroDims = block ? [experts, n, bytes(blocks)] : [experts, bytes(n)];
  const zeros = bits && hasZeros ? random.tensor('uint8', zeroDims) : null;
  const [numbers, factors, offsets] = [weights, scales, bias].map((t) => t && valuesOf(t));
  const weight = (expert, column, i) => {
    const [at, index] = [expert * n + column, block ? Math.floor(i / block) : 0];
    if (!bits) return numbers[at * k + i];
    const place = block ? [at * bytes(blocks), index] : [expert * bytes(n), column];
    const zero = zeros ? field(zeros, ...place, bits) : 2 ** (bits - 1);
    return (field(weights, at * bytes(k), i, bits) - zero) * factors[at * blocks + index];
  };
  const apply = (expert, row) =>
    Array.from(
      { length: n },
      (_, j) => sum(k, (i) => row[i] * weight(expert, j, i)) + (offsets?.[expert * n + j] ?? 0),
    );
  const stored = (value) => value && (random.bool(0.8) ? constant(value) : value);
  const inputs = (bits ? [weights, scales, bias] : [weights, bias]).map(stored);
  return { inputs, zeros: stored(zeros), apply };
}

/** `bits` has the width of each layer's weights, or 0 for floats. */
function mixture(random, { bits, tokens = random.pick([1, 3, 20]), attributes, ...options }) {
  const { type = 'float32', fused, hasFc3, block, hasRouterWeights } = options;
  const experts = options.experts ?? random.int(2, 5);
  const unit = block || (bits[0] ? 4 : 1);
  const [size, inner] = random
    .dims(2, 1, block || tokens > 20 ? 2 : 36)
    .map((count) => count * unit);
  const make = (...rest) => layer(random, { ...options, type, experts }, ...rest);
  const layers = [make(bits[0], size, fused ? 2 * inner : inner), make(bits[1], inner, size)];
  if (hasFc3) layers.push(make(bits[2], size, inner));
  const x = random.tensor(type, random.bool() ? [tokens, size] : [1, tokens, size]);
  const scores = random.tensor(type, [tokens, experts]);
  const inputs = [x, scores, ...layers.flatMap(({ inputs }) => inputs)];
  if (bits[0]) {
    for (const [index, { zeros }] of layers.entries()) inputs[11 + index] = zeros;
    if (hasRouterWeights) inputs[14] = random.tensor(type, [tokens, experts], { min: 0.1 });
  }
  const all = {
    k: random.int(1, experts),
    normalize_routing_weights: random.int(0, 1),
    ...attributes,
  };
  const name = `com.microsoft.${bits[0] ? 'QMoE' : 'MoE'}`;
  return { testCase: oneNode(name, Array.from(inputs), all), layers, x, scores, k: all.k };
}

const swiglu = { activation_alpha: 1.702, activation_beta: float(1), swiglu_limit: 0.5 };

function peerActivation(random) {
  const kind = random.pick(['relu', 'gelu', 'silu', 'identity', 'swiglu', 'swiglu']);
  const fused = kind === 'swiglu';
  const rest = fused && { swiglu_fusion: 1, ...(random.bool() && swiglu) };
  return { fused, attributes: { activation_type: kind, ...rest } };
}

differential(
  'MoE',
  25,
  (random) => mixture(random, { bits: [0, 0], ...peerActivation(random) }).testCase,
);

differential('MoE and QMoE with the shapes that older models state', 12, (random) => {
  const bits = random.pick([0, 0, 8]);
  const { fused, attributes } = peerActivation(random);
  if (bits) attributes.expert_weight_bits = bits;
  const { testCase } = mixture(random, { bits: [bits, bits], fused, attributes });
  for (const name of ['x2', bits ? 'x5' : 'x4']) {
    const weights = testCase.feeds[name] ?? testCase.initializers[name];
    weights.dims = [0, 2, 1].map((axis) => weights.dims[axis]);
  }
  return testCase;
});

differential('QMoE', 40, (random) => {
  const bits = random.pick([2, 4, 8]);
  const block = random.pick([0, 16, 32]);
  const { fused, attributes } = peerActivation(random);
  Object.assign(attributes, { expert_weight_bits: bits, block_size: block || undefined });
  const options = {
    fused,
    attributes,
    block,
    hasZeros: random.bool(),
    hasRouterWeights: random.bool(),
  };
  return mixture(random, { bits: [bits, bits], ...options }).testCase;
});

const gelu = (x) => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));
const swish = (x, alpha) => x / (1 + Math.exp(-alpha * x));
const limited = (up) => Math.max(-0.5, Math.min(up, 0.5)) + 1;
const FORMS = [
  [{ activation_type: 'relu2' }, (gate, up = 1) => Math.max(gate, 0) ** 2 * up],
  [{ activation_type: 'silu' }, (gate, up = 1) => swish(gate, 1) * up],
  [{ activation_type: 'geglu' }, (gate, up) => gelu(gate) * up],
  [
    { activation_type: 'swiglu', ...swiglu },
    (gate, up) => swish(Math.min(gate, 0.5), 1.702) * limited(up),
  ],
  [
    { activation_type: 'swiglu', ...swiglu, swiglu_limit_after_activation: 1 },
    (gate, up) => Math.min(swish(gate, 1.702), 0.5) * limited(up),
  ],
];

differential('MoE and QMoE of every form', 50, (random, seed) => {
  const [activation, activate] = random.pick(FORMS);
  const isGated = activation.activation_type.endsWith('glu');
  const fusion = isGated ? random.int(0, 2) : 0;
  const bits = random.bool(0.3) ? [0, 0, 0] : [0, 1, 2].map(() => random.pick([2, 3, 4, 8]));
  const type = random.pick(['float32', 'float16']);
  const block = bits.includes(3) ? 32 : bits[0] && random.pick([0, 16]);
  const attributes = { ...activation, swiglu_fusion: fusion, normalize_routing_weights: 1 };
  for (const [index, width] of bits[0] ? bits.entries() : []) {
    attributes[`fc${index + 1}_expert_weight_bits`] = width;
  }
  if (block) attributes.block_size = block;
  const { testCase, layers, x, scores, k } = mixture(random, {
    ...{ bits, type, block, attributes, fused: fusion > 0, hasZeros: random.bool() },
    hasFc3: !fusion && (isGated || random.bool()),
    // More than an expert takes at a time.
    ...(seed === 1 && { tokens: 300, attributes: { ...attributes, k: 2 }, experts: 2 }),
  });
  const [[tokens, experts], size] = [scores.dims, x.dims.at(-1)];
  const [rows, logits] = [valuesOf(x), valuesOf(scores)];
  const results = Array.from({ length: tokens }, (_, token) => {
    const row = rows.slice(token * size, (token + 1) * size);
    const share = (expert) => Math.exp(logits[token * experts + expert]);
    const chosen = [...Array(experts).keys()]
      .sort((a, b) => share(b) - share(a) || b - a)
      .slice(0, k);
    const answers = chosen.map((expert) => {
      const first = layers[0].apply(expert, row);
      const [gates, ups] = [
        [first, layers[2]?.apply(expert, row) ?? []],
        [0, 1].map((odd) => first.filter((_, at) => at % 2 === odd)),
        [first.slice(0, first.length / 2), first.slice(first.length / 2)],
      ][fusion];
      return layers[1].apply(
        expert,
        gates.map((gate, at) => activate(gate, ups[at])),
      );
    });
    const total = sum(k, (i) => share(chosen[i]));
    return answers[0].map((_, at) => sum(k, (i) => share(chosen[i]) * answers[i][at]) / total);
  });
  return { ...testCase, expected: { y0: tensor(type, x.dims, results.flat()) } };
});

/** Expert i answers with unit vector i, so the result lists the routing weights. */
function routed(scores, attributes, weights, { first = [4, 1, 4], poisoned } = {}) {
  const zeros = (...dims) => tensor('float32', dims, (at) => (at >> 2 === poisoned ? NaN : 0));
  const row = (values) => tensor('float32', [1, 4], values);
  const units = tensor('float32', [4, 4], (at) => Number(at % 5 === 0));
  const inputs = [row([1, 1, 1, 1]), row(scores), zeros(...first), null, zeros(4, 4, 1), units];
  return oneNode('com.microsoft.MoE', inputs, attributes, { expected: weights && [row(weights)] });
}

test('MoE takes the last of equal experts, and reads no other', () =>
  check(routed([0, 0, 0, 0], { k: 2 }, [0, 0, 0.25, 0.25], { poisoned: 1 })));

test('the sparse mixer shares a weight only between close scores', () => {
  const weights = [0, 1 / (1 + Math.exp(-0.01)), 0, 1];
  return check(routed([1, 2, -3, 1.99], { k: 2, use_sparse_mixer: 1 }, weights));
});

test('MoE and QMoE name what they cannot take', async () => {
  const scores = [1, 2, 3, 4];
  await assert.rejects(run(routed(scores, { k: 5 })), /k is 5, but there are 4 experts/);
  await assert.rejects(
    run(routed(scores, {}, null, { first: [4, 2, 4] })),
    /fc1: it maps 4 numbers to 2/,
  );
  await assert.rejects(
    run(routed(scores, {}, null, { first: [3, 1, 4] })),
    /fc1: there are 3 experts/,
  );
  await assert.rejects(
    run(routed(scores, { activation_type: 'swiglu' })),
    /fc3: the weights are missing/,
  );
  const x = tensor('float32', [1, 1], [1]);
  for (const attributes of [{ quant_type: 'fp4' }, { weights_prepacked: 1 }]) {
    const testCase = oneNode('com.microsoft.QMoE', [x, x, tensor('uint8', [1], [0])], attributes);
    const message = new RegExp(Object.keys(attributes)[0]);
    await assert.rejects(run(testCase), { code: 'UNSUPPORTED', message });
  }
});
