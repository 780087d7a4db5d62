import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { float, ints, scalar, TYPE_NAMES, tensor, vector } from '../support/onnx.js';
import { range } from '../support/shapes.js';
import { withStridedFeeds } from '../support/strided.js';

const list = (values) => vector('int64', values);
const someType = (random) => random.pick(['float32', 'float32', 'int64', 'uint8', 'float64']);
const someData = (random, rank, min = 1) =>
  random.tensor(someType(random), random.dims(rank, min, 5));
const signed = (random, index, size) => (random.bool() ? index : index - size);
const someAxes = (random, rank) => random.shuffle(range(rank)).slice(0, random.int(1, rank));

/** `make` returns the arguments of `oneNode` after the operator. */
function compare(operator, count, make) {
  differential(operator, count, (random) => {
    const [inputs, attributes, rest] = make(random);
    const options = { tolerance: { rtol: 1e-6, atol: 1e-6 }, peerMayLack: true, ...rest };
    return withStridedFeeds(random, oneNode(operator, inputs, attributes, options));
  });
}

const expect = (operator, inputs, attributes, expected, opset = 25) =>
  check(oneNode(operator, inputs, attributes, { opset, expected: [expected].flat() }));

compare('Shape', 20, (random) => [
  [someData(random, random.int(0, 4), 0)],
  { start: random.int(-5, 5), end: random.pick([undefined, random.int(-5, 5)]) },
]);

compare('Slice', 120, (random) => {
  const data = someData(random, random.int(1, 4));
  const axes = someAxes(random, data.dims.length);
  const edge = () =>
    random.bool(0.2) ? random.pick([2n ** 62n, -(2n ** 63n)]) : random.int(-6, 6);
  const [starts, ends] = [axes.map(edge), axes.map(edge)];
  if (random.bool(0.2)) return [[data], { starts, ends, axes }, { opset: 9 }];
  const steps = axes.map(() => random.pick([1, 1, 2, 3, -1, -2, 100]));
  const named = axes.map((axis) => signed(random, axis, data.dims.length));
  return [[data, ...[starts, ends, named, steps].map(list)]];
});

test('Slice takes every other word, to the very end of a row', async () => {
  for (const length of range(20).slice(5)) {
    const kept = range(length).filter((at) => (length - at) % 2);
    const inputs = [
      vector('int32', range(length)),
      ...[kept[0], length, 0, 2].map((n) => list([n])),
    ];
    await expect('Slice', inputs, {}, vector('int32', kept));
  }
});

compare('Split', 40, (random) => {
  const lengths = random.dims(random.int(1, 4), 0, 3);
  const dims = random.dims(random.int(1, 3));
  const axis = random.int(0, dims.length - 1);
  const [outputs, form] = [lengths.length, random.int(0, 2)];
  dims[axis] = form === 2 ? 3 * outputs - random.int(0, 1) : lengths.reduce((a, b) => a + b);
  const data = random.tensor(someType(random), dims);
  if (form === 0) return [[data], { axis, split: lengths }, { opset: 11, outputs }];
  if (form === 1) return [[data, list(lengths)], { axis: axis - dims.length }, { outputs }];
  return [[data], { axis, num_outputs: outputs }, { outputs }];
});

compare('Concat', 80, (random) => {
  const [type, dims] = [someType(random), random.dims(random.int(1, 4))];
  const axis = random.int(0, dims.length - 1);
  const parts = random.dims(random.int(1, 4), 0, 4).map((length) => dims.with(axis, length));
  const inputs = parts.map((shape) => random.tensor(type, shape));
  return [inputs, { axis: signed(random, axis, dims.length) }];
});

compare('Expand', 40, (random) => {
  const dims = random.dims(random.int(0, 4), 1, 4);
  const part = () => dims.slice(random.int(0, 2)).map((dim) => (random.bool() ? dim : 1));
  return [[random.tensor(someType(random), part()), list(part())]];
});

compare('Tile', 50, (random) => {
  const data = someData(random, random.int(1, 4));
  return [[data, list(data.dims.map(() => random.pick([0, 1, 1, 1, 2, 2, 3, 5])))]];
});

compare('Pad', 150, (random) => {
  const mode = random.pick(['constant', 'reflect', 'edge', 'wrap']);
  const data = random.tensor(someType(random), random.dims(random.int(1, 4), 4, 6));
  const axes = random.bool() ? someAxes(random, data.dims.length) : null;
  const pads = random.dims(2 * (axes ?? data.dims).length, mode === 'wrap' ? 0 : -1, 1);
  const wide = pads.map((pad) => (mode === 'reflect' || pad < 0 ? pad : pad * random.int(1, 3)));
  if (!axes && mode !== 'wrap' && data.type === 'float32' && random.bool()) {
    return [[data], { mode, pads: wide, value: float(2.5) }, { opset: 10 }];
  }
  const value = random.bool() ? random.tensor(data.type, []) : null;
  return [[data, list(wide), value, axes && list(axes)], { mode }];
});

test('Pad goes on beyond the length of its axis', async () => {
  const pad = (values, pads, mode, padded) =>
    expect('Pad', [vector('int8', values), list(pads)], { mode }, vector('int8', padded));
  await pad([1, 2, 3], [6, 7], 'reflect', [3, 2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2]);
  await pad([1, 2, 3], [7, 4], 'wrap', [3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1]);
  await pad([7], [2, 1], 'reflect', [7, 7, 7, 7]);
  await pad([1, 2, 3], [-1, 3], 'wrap', [2, 3, 2, 3, 2]);
  await pad([1, 2, 3], [-5, 4], 'constant', [0, 0]);
  await pad([1, 2, 3], [4, -5], 'constant', [0, 0]);
  await pad([], [1, 1], 'constant', [0, 0]);
});

test('every element type moves', async () => {
  for (const type of TYPE_NAMES) {
    const [a, b] = type === 'string' ? ['a', 'größe'] : [1, type === 'float8e8m0' ? 2 : 0];
    const parts = type.startsWith('complex') ? 2 : 1;
    const of = (dims, values) => tensor(type, dims, (index) => values[Math.floor(index / parts)]);
    const [pair, first] = [of([2], [a, b]), of([1], [a])];
    await expect('Tile', [pair, list([2])], {}, of([4], [a, b, a, b]));
    await expect('Expand', [pair, list([2, 1])], {}, of([2, 2], [a, b, a, b]));
    await expect('Pad', [pair, list([0, 1]), of([], [a])], {}, of([3], [a, b, a]));
    await expect('Gather', [pair, list([1, 1, 0])], {}, of([3], [b, b, a]));
    await expect('ConstantOfShape', [list([3])], { value: first }, of([3], [a, a, a]));
    await expect('SplitToSequence', [pair], {}, [[first, of([1], [b])]]);
  }
});

test('forms that the peer lacks', async () => {
  const row = tensor('float32', [1, 2], [1, 2]);
  const tiling = [row, scalar('float32', 2), scalar('float32', 1)];
  await expect('Tile', tiling, {}, tensor('float32', [1, 4], [1, 2, 1, 2]), 1);
  const padded = tensor('float32', [1, 3], [0, 1, 2]);
  await expect('Pad', [row], { paddings: [0, 1, 0, 0] }, padded, 1);
  await expect('Tile', [scalar('int8', 4), list([])], {}, scalar('int8', 4));
  await expect('Pad', [scalar('int8', 4), list([])], {}, scalar('int8', 4));
  await expect('ConstantOfShape', [list([])], {}, scalar('float32', 0));
  await expect('Concat', [vector('float32', []), row], { axis: -1 }, row);
  await expect('NonZero', [scalar('float32', 3)], {}, tensor('int64', [0, 1], []));
  await expect('NonZero', [vector('string', ['', 'a'])], {}, tensor('int64', [1, 1], [1]));
  const backwards = [list([1, 2, 3]), list([-1]), list([-(2n ** 63n)]), null];
  await expect('Slice', [...backwards, list([-(2n ** 63n)])], {}, list([3]));
  const extremes = [-(2n ** 63n), 2n ** 63n - 1n, 2n ** 63n - 1n].map((n) => scalar('int64', n));
  await expect('Range', extremes, {}, list([-(2n ** 63n), -1, 2n ** 63n - 2n]));
});

test('Concat takes an empty cache of another batch size', () => {
  const parts = [tensor('float32', [1, 0, 2], []), tensor('float32', [2, 1, 2], [1, 2, 3, 4])];
  const open = { type: 'float32', dims: [null, null, 2] };
  return check(oneNode('Concat', parts, { axis: 1 }, { inputs: { x0: open, x1: open } }));
});

compare('Range', 30, (random) => {
  const type = random.pick(['float32', 'float64', 'int16', 'int32', 'int64']);
  const delta = random.pick([1, 3, -2]) * (type.startsWith('float') ? 0.25 : 1);
  return [[random.int(-9, 9), random.int(-9, 9), delta].map((value) => scalar(type, value))];
});

compare('Gather', 80, (random) => {
  const data = someData(random, random.int(1, 4));
  const axis = random.int(0, data.dims.length - 1);
  const within = { min: -data.dims[axis], max: data.dims[axis] - 1 };
  const dims = random.dims(random.int(0, 2), 0, 7);
  return [[data, random.tensor(random.pick(['int32', 'int64']), dims, within)], { axis }];
});

function elementIndices(random) {
  const data = someData(random, random.int(1, 4));
  const axis = random.int(0, data.dims.length - 1);
  const dims = data.dims.map((dim) => random.int(1, dim));
  const within = { min: -data.dims[axis], max: data.dims[axis] - 1 };
  return { data, axis, indices: random.tensor('int64', dims, within) };
}

compare('GatherElements', 40, (random) => {
  const { data, axis, indices } = elementIndices(random);
  return [[data, indices], { axis }];
});

const REDUCTIONS = ['none', 'add', 'mul', 'max', 'min'];

compare('ScatterElements', 60, (random) => {
  const { data, axis, indices } = elementIndices(random);
  const updates = random.tensor(data.type, indices.dims);
  return [[data, indices, updates], { axis, reduction: random.pick(REDUCTIONS) }];
});

function sliceIndices(random, batch) {
  const data = someData(random, batch + random.int(1, 3));
  const indexed = data.dims.slice(batch, random.int(batch + 1, data.dims.length));
  const outer = [...data.dims.slice(0, batch), ...random.dims(random.int(0, 2), 1, 3)];
  const sizeAt = (index) => indexed[index % indexed.length];
  const indices = tensor('int64', [...outer, indexed.length], (index) =>
    random.int(-sizeAt(index), sizeAt(index) - 1),
  );
  return { data, indices, selected: [...outer, ...data.dims.slice(batch + indexed.length)] };
}

compare('GatherND', 40, (random) => {
  const batch = random.int(0, 2);
  const { data, indices } = sliceIndices(random, batch);
  return [[data, indices], { batch_dims: batch }];
});

compare('ScatterND', 60, (random) => {
  const { data, indices, selected } = sliceIndices(random, 0);
  const updates = random.tensor(data.type, selected);
  return [[data, indices, updates], { reduction: random.pick(REDUCTIONS) }];
});

test('scatters reduce the rarer types', async () => {
  const reduce = (type, reduction, old, update, result) => {
    const of = (values) => tensor(type, [1], [values].flat());
    return expect('ScatterElements', [of(old), list([0]), of(update)], { reduction }, of(result));
  };
  await reduce('uint64', 'max', 1n, 2n ** 63n, 2n ** 63n);
  await reduce('int64', 'add', 2n ** 53n, 1n, 2n ** 53n + 1n);
  await reduce('bool', 'add', 1, 1, 1);
  await reduce('bfloat16', 'mul', 1.5, 2, 3);
  await reduce('float32', 'min', 1, NaN, NaN);
  await reduce('complex64', 'mul', [1, 2], [3, 4], [-5, 10]);
});

test('TensorScatter wraps around in circular mode', () => {
  const [cache, update] = [tensor('int8', [2, 3], () => 0), tensor('int8', [2, 2], [1, 2, 3, 4])];
  const present = tensor('int8', [2, 3], [2, 0, 1, 0, 3, 4]);
  const attributes = { axis: 1, mode: 'circular' };
  return expect('TensorScatter', [cache, update, list([2, 7])], attributes, present);
});

compare('Compress', 30, (random) => {
  const data = someData(random, random.int(1, 3));
  const axis = random.pick([undefined, random.int(-1, data.dims.length - 1)]);
  return [[data, random.tensor('bool', [random.int(1, data.dims.at(axis ?? 0))])], { axis }];
});

compare('OneHot', 30, (random) => {
  const indices = random.tensor('int64', random.dims(random.int(1, 3)), { min: -7, max: 7 });
  const inputs = [indices, scalar('int64', random.int(1, 6)), random.tensor('float32', [2])];
  return [inputs, { axis: random.int(-2, indices.dims.length) }];
});

compare('NonZero', 20, (random) => {
  const dims = random.dims(random.int(1, 4));
  return [[tensor(random.pick(['float32', 'bool', 'int64']), dims, () => random.int(0, 1))]];
});

compare('EyeLike', 20, (random) => [[someData(random, 2)], { k: random.int(-5, 5), dtype: 1 }]);

compare('Trilu', 30, (random) => [
  [someData(random, random.int(2, 4)), random.pick([null, scalar('int64', random.int(-6, 6))])],
  { upper: random.int(0, 1) },
]);

compare('ReverseSequence', 30, (random) => {
  const [data, time] = [someData(random, random.int(2, 4)), random.int(0, 1)];
  const lengths = random.tensor('int64', [data.dims[1 - time]], { min: 0, max: data.dims[time] });
  return [[data, lengths], { time_axis: time, batch_axis: 1 - time }];
});

compare('DepthToSpace', 30, (random) => {
  const [blocksize, dims] = [random.int(1, 3), random.dims(4, 1, 3)];
  const data = random.tensor('float32', dims.with(1, dims[1] * blocksize ** 2));
  return [[data], { blocksize, mode: random.pick(['DCR', 'CRD']) }];
});

compare('SpaceToDepth', 20, (random) => {
  const blocksize = random.int(1, 3);
  const dims = random.dims(4, 1, 3).map((dim, axis) => (axis < 2 ? dim : dim * blocksize));
  return [[random.tensor('float32', dims)], { blocksize }];
});

compare('CenterCropPad', 20, (random) => {
  const data = random.tensor('float32', random.dims(random.int(1, 3)));
  const axes = someAxes(random, data.dims.length);
  return [[data, list(random.dims(axes.length, 1, 8))], { axes: ints(axes) }];
});

test('bad arguments are refused by name', async () => {
  const x = tensor('float32', [2, 3], () => 1);
  for (const [operator, inputs, attributes, message, outputs] of [
    ['Gather', [x, list([2])], {}, /index 2 is out of range for a length of 2/],
    ['GatherElements', [x, tensor('int64', [1, 4], () => 0)], {}, /exceeds the data's \[2, 3\]/],
    ['GatherND', [x, list([0, 0, 0])], {}, /does not fit the data's/],
    ['ScatterND', [x, list([0]), x], {}, /updates has shape \[2, 3\], expected \[3\]/],
    ['Slice', [x, list([0]), list([1]), null, list([0])], {}, /step for axis 0 is 0/],
    ['Split', [x, list([1, 1])], { axis: 1 }, /adds up to 2, expected .* 3/, 2],
    ['SplitToSequence', [x, scalar('int64', 0)], {}, /split is 0/],
    ['Concat', [x, vector('float32', [1])], { axis: 0 }, /cannot join shapes \[2, 3\] and \[1\]/],
    ['Expand', [x, list([2])], {}, /do not broadcast/],
    ['ConstantOfShape', [list([-1])], {}, /dimension -1 is negative/],
    ['Tile', [x, list([1, -1])], {}, /negative number -1/],
    ['Tile', [x, list([2 ** 20, 2 ** 20])], {}, /over the limit/],
    ['Pad', [x, list([1, 1])], {}, /pads has shape \[2\], expected 4 elements/],
    ['Pad', [x, list([-2, 0, 1, 0])], { mode: 'edge' }, /only constant mode/],
    ['Pad', [x, list([2n ** 62n, 0, 2n ** 62n, 0])], {}, /over the limit/],
    ['Range', [0, 1, 0].map((value) => scalar('int32', value)), {}, /delta is 0/],
    ['TensorScatter', [x, x, list([0, 1])], { axis: 1 }, /cannot write 3 positions from 1/],
    ['ReverseSequence', [x, list([1, 2, 3])], {}, /sequence_lens holds 3, expected 0 to 2/],
    ['DepthToSpace', [tensor('int8', [1, 3, 1, 1], () => 0)], { blocksize: 2 }, /multiple of 4/],
  ]) {
    await assert.rejects(
      run(oneNode(operator, inputs, attributes, { opset: 25, outputs })),
      message,
    );
  }
});
