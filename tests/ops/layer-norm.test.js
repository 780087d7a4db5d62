import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { tensor, vector } from '../support/onnx.js';
import { withStridedFeeds } from '../support/strided.js';

const NORMS = [
  { operator: 'LayerNormalization', opset: 17, operands: [1, 2], outputs: [1, 3] },
  { operator: 'RMSNormalization', opset: 23, operands: [1], outputs: [1] },
  { operator: 'SimplifiedLayerNormalization', opset: 14, operands: [1], outputs: [1, 2] },
];

for (const { operator, opset, operands, outputs } of NORMS) {
  differential(operator, 50, (random) => {
    const dims = [...random.dims(random.int(0, 3)), random.int(4, 70)];
    const axis = random.int(-dims.length, dims.length - 1);
    const type = random.pick(['float32', 'float32', 'float16', 'float64']);
    const operandDims = random.bool(0.7)
      ? dims.slice(axis)
      : dims.slice(random.int(0, dims.length - 1)).map((dim) => random.pick([dim, 1]));
    const inputs = [dims, ...Array(random.pick(operands)).fill(operandDims)].map((shape) =>
      random.tensor(type, shape),
    );
    const attributes = { axis, epsilon: random.pick([undefined, 0.1]) };
    const rest = {
      opset,
      outputs: type === 'float32' ? random.pick(outputs) : 1,
      peerMayLack: true,
    };
    return withStridedFeeds(random, oneNode(operator, inputs, attributes, rest));
  });
}

for (const operator of ['SkipLayerNormalization', 'SkipSimplifiedLayerNormalization']) {
  differential(operator, 30, (random) => {
    const type = random.pick(['float32', 'float16']);
    const dims = [...random.dims(2), random.int(4, 70)];
    const row = () => random.tensor(type, dims.slice(2));
    const skip = random.tensor(type, random.pick([dims, dims.with(0, 1), dims.slice(1)]));
    const inputs = [random.tensor(type, dims), skip, row(), random.bool() ? row() : null];
    if (operator === 'SkipLayerNormalization' && random.bool()) inputs.push(row());
    const testCase = oneNode(`com.microsoft.${operator}`, inputs, { epsilon: 1e-5 });
    if (random.bool()) {
      testCase.nodes[0].outputs = ['y0', '', '', 'sum'];
      testCase.outputs = ['y0', 'sum'];
    }
    return testCase;
  });
}

differential('EmbedLayerNormalization', 30, (random) => {
  const [batch, length, hidden] = [random.int(1, 3), random.int(1, 6), random.int(4, 20)];
  const ids = (max, rows = batch) => random.tensor('int32', [rows, length], { min: 0, max });
  const floats = (...dims) => random.tensor('float32', dims);
  const segments = random.bool();
  const mask = tensor('int32', [batch, length], (at) => Number(at % length <= at / length));
  const inputs = [
    ...[ids(9), segments ? ids(1) : null],
    ...[floats(10, hidden), floats(8, hidden), segments ? floats(2, hidden) : null],
    ...[floats(hidden), floats(hidden), random.bool() ? mask : null],
    random.bool() ? ids(7, random.pick([1, batch])) : null,
  ];
  const rest = { outputs: random.int(2, 3) };
  return oneNode('com.microsoft.EmbedLayerNormalization', inputs, { epsilon: 1e-5 }, rest);
});

differential('QEmbedLayerNormalization', 20, (random) => {
  const [batch, length, hidden] = [random.int(1, 3), random.int(1, 6), random.int(4, 20)];
  const ids = (max) => random.tensor('int32', [batch, length], { min: 0, max });
  const [type, segments] = [random.pick(['int8', 'uint8']), random.bool()];
  const shapes = [[10, hidden], [8, hidden], segments ? [2, hidden] : null, [hidden], [hidden]];
  const each = (make) => shapes.map((dims) => dims && make(dims));
  const mask = tensor('int32', [batch, length], (at) => Number(at % length <= at / length));
  const inputs = [
    ...[ids(9), segments ? ids(1) : null],
    ...each((dims) => random.tensor(type, dims)),
    random.bool() ? mask : null,
    ...each(() => random.tensor('float32', [], { min: 0.005, max: 0.01 })),
    ...each(() => random.tensor(type, [])),
  ];
  return oneNode(
    'com.microsoft.QEmbedLayerNormalization',
    inputs,
    { epsilon: 1e-5 },
    { outputs: 2 },
  );
});

test('LayerNormalization keeps a small spread around a large mean, in a long row', () => {
  const alternating = (mean) => tensor('float32', [100_002], (at) => mean + (at % 2 ? 1 : -1));
  const inputs = [alternating(4096), vector('float32', [1])];
  return check(oneNode('LayerNormalization', inputs, {}, { expected: [alternating(0)] }));
});

test('the statistics take stash_type, and RMSNormalization the type of its scale', async () => {
  const x = vector('float16', [1, 5]);
  const expected = [vector('float16', [-1, 5]), vector('bfloat16', [3]), vector('bfloat16', [0.5])];
  await check(oneNode('LayerNormalization', [x, x], { stash_type: 16 }, { expected }));
  const inputs = [vector('float16', [2, -2]), vector('float32', [3, 4])];
  const rest = { opset: 23, expected: [vector('float32', [3, -4])] };
  await check(oneNode('RMSNormalization', inputs, {}, rest));
});

test('LayerNormalization of no rows', () => {
  const x = tensor('float32', [0, 2], []);
  return check(
    oneNode('LayerNormalization', [x, vector('float32', [1, 2])], {}, { expected: [x] }),
  );
});

test('operands that do not fit and ids outside the embedding are refused', async () => {
  const [row, table] = [vector('float32', [1, 2]), tensor('float32', [2, 2], [1, 2, 3, 4])];
  await assert.rejects(
    run(oneNode('LayerNormalization', [table, vector('float32', [1, 2, 3])])),
    /scale has shape \[3\], which does not broadcast to \[2, 2\]/,
  );
  const inputs = [tensor('int32', [1, 1], [2]), null, table, table, null, row, row];
  await assert.rejects(
    run(oneNode('com.microsoft.EmbedLayerNormalization', inputs)),
    /input_ids holds 2, outside an embedding of 2 rows/,
  );
});
