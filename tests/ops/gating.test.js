// com.microsoft's fused gates, norms and rotary embedding, of language and diffusion models. Where
// the peer has no kernel, it runs the same formula spelled out in standard operators.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { constant, differential, modelOf, oneNode, run } from '../support/differential.js';
import { float, ints, node, tensor, valuesOf } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';
import { withStridedFeeds } from '../support/strided.js';

const fused = (name, ...rest) => oneNode(`com.microsoft.${name}`, ...rest);
const list = (...values) => tensor('int64', [values.length], values);
const convert = (value, type) => tensor(type, value.dims, [...valuesOf(value)]);
const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));

/**
 * Declares a test whose cases are made for float32 and float16. The peer computes them in float32,
 * through the `formula` of the case if it has one.
 */
function inBothTypes(name, count, makeCase) {
  differential(name, count, async (random, seed) => {
    const type = seed % 2 ? 'float32' : 'float16';
    const floats = (dims, range) => random.tensor(type, dims, range);
    const { formula, ...testCase } = makeCase(random, floats);
    const widen = (value) => (value.type === 'float16' ? convert(value, 'float32') : value);
    const plain = { ...testCase, feeds: mapValues(testCase.feeds, widen), ...formula };
    plain.initializers = mapValues({ ...testCase.initializers, ...plain.initializers }, widen);
    const expected = mapValues(await runPeer(modelOf(plain), plain.feeds), (y) => convert(y, type));
    return withStridedFeeds(random, { ...testCase, expected });
  });
}

inBothTypes('LinearAttentionGate', 12, (random, floats) => {
  const dims = random.dims(3, 1, 9);
  const byHead = () => constant(random.tensor('float32', [dims[2]]));
  const b = random.bool(0.7) ? floats(dims, { min: -30, max: 30 }) : null;
  const inputs = [floats(dims, { min: -120, max: 120 }), byHead(), byHead(), b];
  return fused('LinearAttentionGate', inputs, {}, { outputs: b ? 2 : 1 });
});

inBothTypes('GatedRMSNorm', 16, (random, floats) => {
  const size = random.int(1, 20);
  const dims = [...random.dims(random.int(0, 2)), size * random.int(1, 3)];
  const inputs = [floats(dims), constant(floats([size])), floats(dims, { min: -9, max: 9 })];
  return fused('GatedRMSNorm', inputs, {
    activation: random.pick([undefined, 'swish', 'sigmoid']),
    epsilon: random.pick([undefined, float(0.25)]),
  });
});

inBothTypes('GatedAdd', 8, (random, floats) => {
  const rows = random.dims(random.int(0, 2));
  const dims = [...rows, random.int(1, 9)];
  return fused('GatedAdd', [floats(dims), floats(dims), floats([...rows, 1])]);
});

inBothTypes('GatedAdd with a projected gate', 8, (random, floats) => {
  const [rows, [size, depth]] = [random.dims(random.int(0, 2)), random.dims(2, 1, 9)];
  const inputs = [
    [...rows, size],
    [...rows, size],
    [...rows, depth],
    [depth, 1],
  ];
  const nodes = [
    node('MatMul', ['x2', 'x3'], 'projected'),
    node('Sigmoid', 'projected', 'gate'),
    node('Mul', ['x1', 'gate'], 'gated'),
    node('Add', ['x0', 'gated'], 'y0'),
  ];
  return {
    ...fused(
      'GatedAdd',
      inputs.map((dims) => floats(dims)),
    ),
    formula: { nodes },
  };
});

inBothTypes('MRotaryEmbedding', 40, (random, floats) => {
  const [batch, heads, length] = random.dims(3, 1, 3);
  const sections = [random.int(1, 4), random.int(0, 4), random.int(0, 4)];
  const pairs = sections[0] + sections[1] + sections[2];
  const size = 2 * (pairs + random.pick([0, 0, 3]));
  const positions = random.tensor('int64', [3, batch, length], { min: 0, max: 10 });
  const isText = random.bool(0.3);
  if (isText) positions.data.set(positions.data.map((_, at, all) => all[at % (batch * length)]));
  const x = floats(random.bool() ? [batch, heads, length, size] : [batch, length, heads * size]);
  const caches = [0, 1].map(() => constant(floats([11, pairs])));
  return fused('MRotaryEmbedding', [x, positions, ...caches], {
    mrope_section: ints(sections),
    mrope_layout: random.int(0, 1),
    interleaved: random.int(0, 1),
    num_heads: heads,
    rotary_embedding_dim: size > 2 * pairs ? 2 * pairs : undefined,
    scale: random.pick([undefined, undefined, float(1.5)]),
  });
});

inBothTypes('BiasAdd', 6, (random, floats) => {
  const dims = random.dims(3, 1, 9);
  const nodes = [node('Sum', ['x0', 'x1', 'x2'], 'y0')];
  const inputs = [floats(dims), constant(floats([dims[2]])), floats(dims)];
  return { ...fused('BiasAdd', inputs), formula: { nodes } };
});

inBothTypes('BiasSplitGelu', 8, (random, floats) => {
  const dims = [...random.dims(2), 2 * random.int(1, 12)];
  const nodes = [
    node('Add', ['x0', 'x1'], 'sum'),
    node('Split', 'sum', ['left', 'right'], { axis: -1, num_outputs: 2 }),
    node('Gelu', 'right', 'gate'),
    node('Mul', ['left', 'gate'], 'y0'),
  ];
  const inputs = [floats(dims, { min: -5, max: 5 }), constant(floats([dims[2]]))];
  return { ...fused('BiasSplitGelu', inputs), formula: { nodes } };
});

inBothTypes('GroupNorm and SkipGroupNorm', 40, (random, floats) => {
  const [images, groups, height, width] = [...random.dims(2, 1, 3), ...random.dims(2, 2, 5)];
  const channels = groups * random.int(1, 5);
  const [isLast, activation, skips] = [random.bool(0.7), random.int(0, 1), random.bool(0.7)];
  const shaped = (n, ...image) => (isLast ? [n, ...image, channels] : [n, channels, ...image]);
  const dims = shaped(images, height, width);
  const term = () => constant(random.tensor('float32', [channels]));
  const inputs = [floats(dims), term(), term()];
  if (skips) inputs.push(floats(random.pick([dims, shaped(images, 1, 1), [images, channels]])));
  if (skips && random.bool()) inputs.push(constant(floats([channels])));
  const addends = ['x3', 'x4'].slice(0, inputs.length - 3);
  const epsilon = float(0.01);
  const formula = {
    initializers: {
      x3_shape: list(...(inputs[3]?.dims.length === 4 ? inputs[3].dims : shaped(images, 1, 1))),
      x4_shape: list(...shaped(1, 1, 1)),
    },
    nodes: [
      ...addends.map((name) => node('Reshape', [name, `${name}_shape`], `${name}_fitted`)),
      node('Sum', ['x0', ...addends.map((name) => `${name}_fitted`)], 'y1'),
      node('Transpose', 'y1', 'first', { perm: isLast ? [0, 3, 1, 2] : [0, 1, 2, 3] }),
      node('GroupNormalization', ['first', 'x1', 'x2'], 'normal', { num_groups: groups, epsilon }),
      node('Sigmoid', 'normal', 'gate'),
      activation ? node('Mul', ['normal', 'gate'], 'y') : node('Identity', 'normal', 'y'),
      node('Transpose', 'y', 'y0', { perm: isLast ? [0, 2, 3, 1] : [0, 1, 2, 3] }),
    ],
  };
  const attributes = { groups, activation, epsilon, channels_last: isLast ? undefined : 0 };
  const outputs = skips ? random.int(1, 2) : 1;
  return {
    ...fused(skips ? 'SkipGroupNorm' : 'GroupNorm', inputs, attributes, { outputs }),
    formula,
  };
});

test('inputs that do not fit are named', async () => {
  const zeros = (...dims) => tensor('float32', dims, () => 0);
  const rotary = (positions, sections) => [
    'MRotaryEmbedding',
    [zeros(1, 1, 1, 6), tensor('int64', [3, 1, 1], positions), zeros(4, 3), zeros(4, 3)],
    { mrope_section: ints(sections) },
  ];
  const image = [zeros(1, 2, 2, 4), zeros(4), zeros(4)];
  for (const [message, ...description] of [
    [/position 4 is outside/, ...rotary([0, 4, 1], [1, 1, 1])],
    [/position -1 is outside/, ...rotary([-1, -1, -1], [1, 1, 1])],
    [/mrope_section adds up to 4, expected 3/, ...rotary([0, 0, 0], [2, 1, 1])],
    [/three sizes/, ...rotary([0, 0, 0], [2, 1])],
    [/heads of 3/, 'GatedRMSNorm', [zeros(2, 4), zeros(3), zeros(2, 4)]],
    [/gate has shape/, 'GatedAdd', [zeros(2, 4), zeros(2, 4), zeros(2, 4)]],
    [
      /needs the input b/,
      'LinearAttentionGate',
      [zeros(1, 2), zeros(2), zeros(2)],
      {},
      { outputs: 2 },
    ],
    [/two halves/, 'BiasSplitGelu', [zeros(1, 1, 3), zeros(3)]],
    [/into 3 groups/, 'GroupNorm', image, { groups: 3, activation: 0 }],
    [/skip has shape/, 'SkipGroupNorm', [...image, zeros(4)], { groups: 2, activation: 0 }],
  ]) {
    await assert.rejects(run(fused(...description)), { message });
  }
});
