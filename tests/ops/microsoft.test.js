// The small operators of com.microsoft.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { scalar, tensor, vector } from '../support/onnx.js';

const caseOf = (name, ...rest) => oneNode(`com.microsoft.${name}`, ...rest);

/** `make` gives the arguments of `oneNode` that follow the name. */
const microsoft = (name, make) => differential(name, 16, (random) => caseOf(name, ...make(random)));

microsoft('Trilu', (random) => {
  const x = random.tensor(random.pick(['float32', 'int64']), random.dims(random.int(2, 4)));
  const k = random.bool() ? [scalar('int64', random.int(-3, 3))] : [];
  return [[x, ...k], { upper: random.pick([undefined, 0, 1]) }];
});

microsoft('Range', (random) => {
  const type = random.pick(['float32', 'int32', 'int64']);
  const numbers = [random.int(-9, 3), random.int(-3, 9), random.pick([-2, 3])];
  return [numbers.slice(0, random.int(2, 3)).map((number) => scalar(type, number))];
});

microsoft('GatherND', (random) => {
  const dims = [...random.dims(random.int(1, 2)), random.int(1, 3)];
  const indices = random.tensor(random.pick(['int32', 'int64']), dims, { min: -3, max: 2 });
  return [[random.tensor('float32', random.dims(3, 3, 5)), indices]];
});

microsoft('Unique', (random) => [
  [tensor('float32', [random.int(1, 30)], () => random.int(-4, 4) / 2)],
  {},
  { outputs: 3 },
]);

microsoft('TransposeMatMul', (random) => {
  const [m, k, n] = random.dims(3, 1, 9);
  const [transA, transB] = [random.int(0, 1), random.int(0, 1)];
  const a = random.tensor('float32', [2, ...(transA ? [k, m] : [m, k])]);
  const b = random.tensor('float32', transB ? [n, k] : [k, n]);
  return [[a, random.bool() ? constant(b) : b], { transA, transB, alpha: 0.5 }];
});

microsoft('ConvTransposeWithDynamicPads', (random) => {
  const [rank, group] = [random.int(1, 2), random.int(1, 2)];
  const x = random.tensor('float32', [2, 2 * group, ...random.dims(rank, 4, 6)]);
  const weights = random.tensor('float32', [2 * group, 3, ...random.dims(rank, 2, 3)]);
  const pads = vector('int64', random.dims(2 * rank, 0, 2));
  const bias = random.bool() ? [random.tensor('float32', [3 * group])] : [];
  const inputs = [x, random.bool() ? constant(weights) : weights, pads, ...bias];
  return [inputs, { group, strides: random.dims(rank, 1, 3) }];
});

microsoft('NhwcMaxPool', (random) => {
  const rank = random.int(1, 3);
  const x = random.tensor(random.pick(['int8', 'uint8']), [
    2,
    ...random.dims(rank, 4, 7),
    random.pick([1, 3, 20]),
  ]);
  const window = { kernel_shape: random.dims(rank, 2, 3), strides: random.dims(rank, 1, 2) };
  return [[x], { ...window, pads: random.dims(2 * rank, 0, 1), ceil_mode: random.int(0, 1) }];
});

microsoft('CDist', (random) => {
  const [type, columns] = [random.pick(['float32', 'float64']), random.int(1, 20)];
  const inputs = random.dims(2, 1, 9).map((rows) => random.tensor(type, [rows, columns]));
  const metric = random.pick([undefined, 'euclidean', 'sqeuclidean']);
  return [inputs, { metric }, { tolerance: { atol: 1e-4 } }];
});

test('CDist tells close rows apart far from the origin', () => {
  const a = tensor('float32', [1, 2], [1e6, -1e6]);
  const b = tensor('float32', [2, 2], [1e6, -1e6, 1e6 + 3, -1e6 + 4]);
  const expected = [tensor('float32', [1, 2], [0, 5])];
  return check(caseOf('CDist', [a, b], { metric: 'euclidean' }, { expected }));
});

microsoft('Inverse', (random) => {
  const n = random.int(1, 6);
  // Each row's one large number keeps the matrix far from singular, and needs a pivot.
  const large = random.shuffle(Array.from({ length: n }, (_, column) => column));
  const element = (i) =>
    i % n === large[Math.floor(i / n) % n] ? 7 : random.pick([0, random.float(-1, 1)]);
  const dims = [...random.dims(random.int(0, 2), 1, 3), n, n];
  return [[tensor(random.pick(['float32', 'float64']), dims, element)]];
});

test('the Inverse of a singular matrix holds no finite number', async () => {
  const { y0 } = await run(caseOf('Inverse', [tensor('float32', [2, 2], [1, 2, 2, 4])]));
  assert.deepEqual([...y0.data].map(Number.isFinite), [false, false, false, false]);
});

differential('MurmurHash3', 30, (random) => {
  const type = random.pick(['int32', 'uint32', 'int64', 'uint64', 'float32', 'float64', 'string']);
  const attributes = {
    seed: random.pick([undefined, 42n, -1n]),
    positive: random.pick([undefined, 0, 1]),
  };
  return caseOf('MurmurHash3', [random.tensor(type, random.dims(2, 2, 5))], attributes);
});

differential('CropAndResize', 30, (random) => {
  const count = random.int(1, 4);
  const inputs = [
    random.tensor('float32', [2, ...random.dims(3, 1, 7)]),
    tensor('float32', [count, 4], () => random.pick([0, 0.5, 1, random.float(-0.3, 1.3)])),
    random.tensor('int32', [count], { min: 0, max: 1 }),
    vector('int32', random.dims(2, 1, 6)),
  ];
  const mode = random.pick([undefined, 'bilinear', 'nearest']);
  return caseOf('CropAndResize', inputs, {
    mode,
    extrapolation_value: random.pick([undefined, 2.5]),
  });
});

test('faults are named', async () => {
  const ones = (...dims) => tensor('float32', dims, () => 1);
  const ints = (...values) => vector('int32', values);
  for (const [name, inputs, attributes, message] of [
    ['Inverse', [ones(2, 3)], {}, /expected square matrices/],
    ['CDist', [ones(2, 3), ones(2, 4)], {}, /B has shape \[2, 4\]/],
    ['CDist', [ones(2, 3), ones(2, 3)], { metric: 'cosine' }, /'metric'.*cosine/],
    ['CropAndResize', [ones(1, 1, 2, 2), ones(1, 4), ints(1), ints(2, 2)], {}, /region 0 names/],
    ['CropAndResize', [ones(1, 1, 2, 2), ones(1, 4), ints(0), ints(2)], {}, /crop_size/],
    ['CropAndResize', [ones(1, 1, 2, 2), ones(1, 4), ints(0, 0), ints(2, 2)], {}, /rois/],
    [
      'ConvTransposeWithDynamicPads',
      [ones(1, 1, 2), ones(1, 1, 2), vector('int64', [0, -1])],
      {},
      /Pads holds -1/,
    ],
  ]) {
    await assert.rejects(run(caseOf(name, inputs, attributes)), message);
  }
});
