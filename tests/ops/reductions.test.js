import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { scalar, tensor, vector } from '../support/onnx.js';
import { raggedDims, someAxes } from '../support/shapes.js';
import { withStridedFeeds } from '../support/strided.js';

const FLOATS = ['float32', 'float32', 'float32', 'float64', 'float16'];
const NUMBERS = [...FLOATS, 'int32', 'int64'];
const POSITIVE = { min: 0.9, max: 1.1 };

const REDUCTIONS = {
  ReduceSum: [NUMBERS],
  ReduceMean: [NUMBERS],
  ReduceMax: [[...NUMBERS, 'int8', 'uint8']],
  ReduceMin: [[...NUMBERS, 'int8', 'uint8']],
  ReduceL1: [NUMBERS],
  ReduceL2: [FLOATS],
  ReduceSumSquare: [NUMBERS],
  ReduceProd: [FLOATS, POSITIVE],
  ReduceLogSum: [FLOATS, POSITIVE],
  ReduceLogSumExp: [FLOATS, { min: -200, max: 200 }],
};

for (const [operator, [types, range]] of Object.entries(REDUCTIONS)) {
  differential(operator, 30, (random) => {
    const x = random.tensor(random.pick(types), raggedDims(random, random.int(1, 5)), range);
    const [axes, opset] = [someAxes(random, x.dims.length), random.pick([12, 18])];
    const attributes = { keepdims: random.pick([0, 1, undefined]) };
    const inputs = [x];
    if (opset > 12) {
      inputs.push(constant(vector('int64', axes)));
      attributes.noop_with_empty_axes = random.bool();
    } else if (axes.length) {
      attributes.axes = axes;
    }
    const rest = { opset, peerMayLack: true };
    return withStridedFeeds(random, oneNode(operator, inputs, attributes, rest));
  });
}

/** Few distinct values, so that there are ties. */
const tied = (random, type) =>
  tensor(type, raggedDims(random, random.int(1, 4)), () => random.int(-4, 4));
const anyAxis = (random, { dims }) => someAxes(random, dims.length, 1)[0];

for (const operator of ['ArgMax', 'ArgMin']) {
  differential(operator, 40, (random) => {
    const x = tied(random, random.pick(NUMBERS));
    const attributes = {
      axis: anyAxis(random, x),
      keepdims: random.bool(),
      select_last_index: random.bool(),
    };
    return withStridedFeeds(random, oneNode(operator, [x], attributes, { peerMayLack: true }));
  });
}

differential('Hardmax', 20, (random) => {
  const x = tied(random, 'float32');
  return oneNode('Hardmax', [x], { axis: anyAxis(random, x) }, { opset: random.pick([11, 13]) });
});

differential('CumSum', 30, (random) => {
  const x = tied(random, random.pick(NUMBERS));
  const axis = scalar(random.pick(['int32', 'int64']), anyAxis(random, x));
  const attributes = { exclusive: random.bool(), reverse: random.bool() };
  return withStridedFeeds(random, oneNode('CumSum', [x, axis], attributes, { peerMayLack: true }));
});

differential('TopK', 50, (random) => {
  const x = tied(random, random.pick(NUMBERS));
  const axis = anyAxis(random, x);
  const k = vector('int64', [random.int(1, x.dims.at(axis))]);
  const rest = { outputs: 2, peerMayLack: true };
  return withStridedFeeds(random, oneNode('TopK', [x, k], { axis, largest: random.bool() }, rest));
});

differential('TopK with a large k', 12, (random) => {
  const type = random.pick(['float32', 'float32', 'float64', 'int64']);
  const x = random.tensor(type, [random.int(1, 2), random.int(300, 3000), random.int(1, 2)]);
  const hard = type === 'int64' ? [-(2n ** 62n), 2n ** 62n] : [0, -0, 1e-42, 3e38, -Infinity];
  for (let i = 0; i < x.data.length; i += 7) x.data[i] = random.pick(hard);
  const k = vector('int64', [random.pick([127, 128, random.int(128, x.dims[1]), x.dims[1]])]);
  return oneNode('TopK', [x, k], { axis: 1, largest: random.bool() }, { outputs: 2 });
});

test('TopK puts NaN above every number, wherever it lies', async () => {
  const x = vector('float32', [NaN, 2, -Infinity, Infinity, NaN, 2, -1]);
  for (const [largest, indices] of [
    [1, [0, 4, 3]],
    [0, [2, 6, 1]],
  ]) {
    const values = indices.map((index) => x.data[index]);
    const expected = [vector('float32', values), vector('int64', indices)];
    await check(oneNode('TopK', [x, vector('int64', [3])], { largest }, { expected }));
  }
});

differential('Unique', 40, (random) => {
  const type = random.pick(['float32', 'int64', 'int8', 'string']);
  const dims = random.dims(random.int(1, 3));
  const x = random.tensor(type, dims, type === 'float32' ? undefined : { min: -1, max: 1 });
  const attributes = { axis: random.pick([undefined, anyAxis(random, x)]), sorted: random.bool() };
  return oneNode('Unique', [x], attributes, { outputs: 4 });
});

test('a reduction of no elements gives its identity', async () => {
  for (const [operator, type, identity] of [
    ['ReduceSum', 'float32', 0],
    ['ReduceProd', 'int32', 1],
    ['ReduceMax', 'float32', -Infinity],
    ['ReduceMax', 'int8', -128],
    ['ReduceMin', 'uint8', 255],
    ['ReduceLogSumExp', 'float64', -Infinity],
  ]) {
    const inputs = [tensor(type, [2, 0], []), vector('int64', [1])];
    const expected = [vector(type, [identity, identity])];
    await check(oneNode(operator, inputs, { keepdims: 0 }, { expected }));
  }
});

test('integers reduce exactly at the ends of their range', async () => {
  const [top, low] = [2n ** 63n, -(2 ** 31)];
  for (const [operator, type, given, wanted] of [
    ['ReduceMax', 'uint64', [1n, top + 1n, top - 1n], top + 1n],
    ['ReduceMin', 'uint64', [top, 5n, top + 9n], 5n],
    ['ReduceMean', 'uint64', [top, 2n], top / 2n + 1n],
    ['ReduceL1', 'uint64', [top + 1n, 1n], top + 2n],
    ['ReduceMax', 'uint32', [7, 2 ** 32 - 1], 2 ** 32 - 1],
    ['ReduceMean', 'int32', [low, low, low + 4], low + 2],
    ['ReduceProd', 'int64', [-(2n ** 31n), 3n, 2n ** 30n], -3n * 2n ** 61n],
    ['ReduceSum', 'uint8', [200, 100], 44],
  ]) {
    await check(
      oneNode(operator, [vector(type, given)], {}, { expected: [vector(type, [wanted])] }),
    );
  }
});

test('integer reductions and running sums of more columns than one strip', async () => {
  const x = tensor('int32', [3, 1100], (at) => (at * 7919) % 1009);
  await check(oneNode('ReduceSum', [x, vector('int64', [0])]));
  await check(oneNode('ArgMin', [x], { axis: 0 }));
  await check(oneNode('CumSum', [x, scalar('int64', 0)], { exclusive: 1, reverse: 1 }));
});

test('the extremes find a NaN wherever it lies', async () => {
  for (const at of [0, 5, 18, 36]) {
    const x = tensor('float32', [37], (index) => (index === at ? NaN : index % 7));
    for (const end of ['Max', 'Min']) {
      await check(oneNode(`Reduce${end}`, [x], {}, { expected: [vector('float32', [NaN])] }));
      await check(oneNode(`Arg${end}`, [x], {}, { expected: [vector('int64', [at])] }));
    }
  }
});

test('a sum of a million numbers keeps its precision, along rows and along columns', async () => {
  const count = 2 ** 19;
  for (const axis of [0, 1]) {
    const x = tensor('float32', [2, 2].with(axis, count), () => 0.1);
    const expected = [vector('float32', [0.1, 0.1])];
    await check(oneNode('ReduceMean', [x, vector('int64', [axis])], { keepdims: 0 }, { expected }));
  }
});

test('faults are named', async () => {
  const x = vector('float32', [1, 2]);
  for (const [testCase, message] of [
    [oneNode('ReduceSum', [x, vector('int64', [1])]), /axis 1 is out of range/],
    [oneNode('ArgMax', [vector('float32', [])]), /axis 0 .* is empty/],
    [oneNode('TopK', [x, vector('int64', [3])], {}, { outputs: 2 }), /K is 3, expected 0 to 2/],
  ]) {
    await assert.rejects(run(testCase), message);
  }
});
