// Softmax, normalisations, reductions and running sums, which share one way of walking lines.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onBothDevices } from '../support/both-devices.js';
import { counted } from '../support/gpu.js';
import { createRandom, scalar, tensor, vector } from '../support/onnx.js';

const random = createRandom(1);
const floats = (...dims) => random.tensor('float32', dims, { min: -3, max: 3 });

/** Lines along axis 1: short and many, longer than a workgroup, and so long that they are split. */
const LAYOUTS = [
  [[700, 3, 1], 'rows'],
  [[3, 1030, 1], 'rows'],
  [[2, 37, 21], 'columns'],
  [[1, 70_001, 1], 'split lines'],
  [[1, 4500, 18], 'split lines'],
];

const axis = vector('int64', [1]);
const ALONG_AN_AXIS = [
  ['Softmax', 'float32', [], { axis: 1 }],
  ['LogSoftmax', 'float32', [], { axis: 1 }],
  ['LpNormalization', 'float32', [], { axis: 1 }],
  ['ReduceMean', 'float32', [axis]],
  ['ReduceMean', 'int64', [axis]],
  ['ReduceSumSquare', 'int64', [axis]],
  ['ReduceLogSumExp', 'float32', [axis]],
  ['ReduceMin', 'int32', [axis]],
  ['ReduceMax', 'bool', [axis]],
  ['ArgMax', 'int8', [], { axis: 1, select_last_index: 1 }],
  ['CumSum', 'int32', [scalar('int64', 1)], { exclusive: 1, reverse: 1 }],
  ['CumSum', 'int64', [scalar('int64', 1)]],
];

for (const [operator, type, constants, attributes] of ALONG_AN_AXIS) {
  test(`${operator} of ${type}, in every layout`, async () => {
    using model = await onBothDevices(operator, type, constants, attributes);
    const range = type === 'int64' ? { min: -(2 ** 40), max: 2 ** 39 } : undefined;
    for (const [dims, kernel] of LAYOUTS) {
      assert.equal(await model.agree(random.tensor(type, dims, range)), kernel);
    }
  });
}

test('TopK keeps ties in order and NaN on top, along rows and columns', async () => {
  for (const largest of [0, 1]) {
    const k = vector('int64', [8]);
    using model = await onBothDevices('TopK', 'float32', [k], { axis: 1, largest }, ['y', 'at']);
    const tied = (...dims) =>
      tensor('float32', dims, () => random.pick([NaN, 0, -0, random.int(-50, 50)]));
    for (const x of [tied(300, 8, 1), tied(2, 37, 21), floats(1, 70_000, 1)])
      await model.agree(x, 0);
  }
});

test('NaN, infinities, and numbers whose squares or products leave float32', async () => {
  const rows = [
    [1, NaN, 2, 3, 4],
    [1, 2, 3, 4, Infinity],
    [-Infinity, 0, -Infinity, 1, 1],
    Array(5).fill(-Infinity),
    [-Infinity, -Infinity, -Infinity, -Infinity, 2],
    Array(5).fill(-3.4028234663852886e38),
    [Infinity, 0, 0, 0, Infinity],
    [0, 0, 0, 0, 0],
    [1e30, 1e30, -1e-30, 1e-30, 3],
    [1e-25, 2e-25, 0, 0, 2e-25],
  ];
  const x = tensor('float32', [rows.length, 5], rows.flat());
  for (const operator of ['Softmax', 'LogSoftmax', 'LpNormalization', 'ArgMin']) {
    using model = await onBothDevices(operator, 'float32', [], { axis: 1 });
    await model.agree(x);
  }
  for (const operator of ['ReduceMax', 'ReduceProd', 'ReduceLogSumExp']) {
    using model = await onBothDevices(operator, 'float32', [axis]);
    await model.agree(x);
  }
});

test('a skip normalisation and its sum are one dispatch, and new sizes compile nothing', async () => {
  const constants = [floats(1, 1, 384), floats(384), floats(384), floats(384)];
  const operator = 'com.microsoft.SkipLayerNormalization';
  using model = await onBothDevices(operator, 'float32', constants, {}, ['y', '', '', 'sum']);
  await model.agree(floats(2, 3, 384));
  const { dispatches, pipelines } = await counted(() => model.gpu.run({ x: floats(1, 77, 384) }));
  assert.deepEqual([dispatches, pipelines], [1, 0]);
});

test('normalisations of images, small and split', async () => {
  const terms = (count) =>
    Array.from({ length: count }, () => random.tensor('float32', [6], { min: 0.5, max: 2 }));
  for (const [operator, constants, attributes] of [
    ['BatchNormalization', terms(4)],
    ['InstanceNormalization', terms(2)],
    ['GroupNormalization', terms(2), { num_groups: 2 }],
  ]) {
    using model = await onBothDevices(operator, 'float32', constants, attributes);
    await model.agree(floats(2, 6, 5, 7));
    await model.agree(floats(1, 6, 160, 160));
  }
});

test('embeddings are summed on the GPU, and each table names its own fault', async () => {
  const segments = tensor('int32', [1, 3], [0, 1, 1]);
  const constants = [segments, floats(9, 8), floats(3, 8), floats(2, 8), floats(8), floats(8)];
  const operator = 'com.microsoft.EmbedLayerNormalization';
  const ids = (...values) => tensor('int32', [1, 3], values);
  {
    using model = await onBothDevices(operator, 'int32', [...constants, segments], {}, [
      'y',
      'lengths',
    ]);
    await model.agree(ids(8, 0, 4));
    await assert.rejects(model.gpu.run({ x: ids(1, -1, 2) }), /input_ids holds -1, .* of 9 rows/);
  }
  using unmasked = await onBothDevices(operator, 'int32', constants, {}, ['y', 'lengths']);
  await unmasked.agree(ids(8, 0, 4));
  using model = await onBothDevices(operator, 'int32', constants.with(2, floats(2, 8)));
  await assert.rejects(model.gpu.run({ x: ids(1, 1, 2) }), /position_ids holds 2, .* of 2 rows/);
});
