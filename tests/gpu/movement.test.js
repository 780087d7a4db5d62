// Casts, gathers, scatters, joins and padding on the GPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { constant, oneNode, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { agreesOnGpu, openOnGpu, withFeedsOnGpu } from '../support/gpu-cases.js';
import { createRandom, node, tensor, vector } from '../support/onnx.js';

const random = createRandom(1);
const of = (type, ...dims) => random.tensor(type, dims);
const floats = (...dims) => of('float32', ...dims);
const list = (...values) => constant(vector('int64', values));
const indices = (type, dims, size) => {
  const length = dims.reduce((a, b) => a * b, 1);
  return tensor(
    type,
    dims,
    Array.from({ length }, () => random.int(-size, size - 1)),
  );
};
const of24 = (operator, inputs, attributes, rest) =>
  oneNode(operator, inputs, attributes, { opset: 24, ...rest });

async function inOneDispatch(...parts) {
  assert.equal((await agreesOnGpu(of24(...parts))).dispatches, 1);
}

test('Cast converts in one dispatch', async () => {
  const CODES = {
    float32: 1,
    uint8: 2,
    int8: 3,
    int32: 6,
    int64: 7,
    bool: 9,
    float16: 10,
    uint32: 12,
    uint64: 13,
    bfloat16: 16,
  };
  const sources = [
    vector('float32', [
      0,
      -0,
      0.5,
      -1.5,
      255.9,
      -129,
      65520,
      3e9,
      -3e9,
      1e19,
      -1e30,
      NaN,
      Infinity,
    ]),
    vector('int64', [0n, 1n, -1n, 300n, 2n ** 24n + 1n, 2n ** 32n, 2n ** 63n - 1n, -(2n ** 63n)]),
    of('uint8', 3, 7),
  ];
  for (const x of sources) {
    for (const [type, to] of Object.entries(CODES)) {
      if (type !== x.type) await inOneDispatch('Cast', [x], { to });
    }
  }
});

test('views and constants cost no dispatch of their own', async () => {
  const { dispatches, readbacks } = await agreesOnGpu({
    nodes: [
      node('Slice', ['x', 'starts', 'ends', 'axes', 'steps'], ['sliced']),
      node('Split', ['sliced'], ['top', 'bottom'], { num_outputs: 2 }),
      node('Gather', ['top', 'one'], ['row']),
      node('Expand', ['row', 'shape'], ['rows']),
      node('ConstantOfShape', ['shape'], ['twos'], { value: vector('float32', [2]) }),
      node('Max', ['rows', 'twos', 'bottom'], ['y']),
    ],
    feeds: { x: floats(6, 40), shape: vector('int64', [3, 20]) },
    initializers: {
      starts: vector('int64', [-1]),
      ends: vector('int64', [0]),
      axes: vector('int64', [1]),
      steps: vector('int64', [-2]),
      one: tensor('int64', [], [1]),
    },
    outputs: ['y'],
    opset: 21,
  });
  assert.deepEqual([dispatches, readbacks], [2, 1]);
});

test('a large constant is spread out on the GPU, and not uploaded', async () => {
  const { dispatches } = await agreesOnGpu({
    nodes: [
      node('ConstantOfShape', ['shape'], ['twos'], { value: vector('float32', [2]) }),
      node('ScatterND', ['twos', 'at', 'x'], ['y']),
    ],
    feeds: { x: floats(1, 200), shape: vector('int64', [100, 200]) },
    initializers: { at: tensor('int64', [1, 1], [7]) },
    outputs: ['y'],
  });
  assert.equal(dispatches, 3);
});

test('Concat takes a dispatch for every seven parts', async () => {
  const cases = [
    [
      'float32',
      [
        [2, 3, 40],
        [2, 5, 40],
      ],
      1,
    ],
    [
      'float32',
      [
        [30, 8],
        [30, 4],
        [30, 0],
        [30, 7],
      ],
      1,
    ],
    ['float32', [1, 2, 3, 4, 5, 6, 7].map((length) => [19, length]), 1],
    [
      'float16',
      [
        [3, 50],
        [1, 50],
        [2, 50],
      ],
      0,
    ],
    [
      'int64',
      [
        [5, 33],
        [5, 1],
      ],
      -1,
    ],
    ['bool', Array.from({ length: 16 }, (_, at) => [9, 1 + (at % 3)]), 1],
  ];
  for (const [type, shapes, axis] of cases) {
    const { dispatches } = await agreesOnGpu(
      of24(
        'Concat',
        shapes.map((dims) => of(type, ...dims)),
        { axis },
      ),
    );
    assert.equal(dispatches, Math.ceil(shapes.length / 7));
  }
});

test('Pad and Tile take one dispatch', async () => {
  for (const mode of ['constant', 'reflect', 'edge', 'wrap']) {
    await inOneDispatch(
      'Pad',
      [floats(3, 9, 13), list(1, -2, 30, 7, 4, -1), constant(tensor('float32', [], [7]))],
      { mode },
    );
    await inOneDispatch('Pad', [floats(5, 6, 16), list(2, 1, 0, 1, 9, 0)], { mode });
  }
  await inOneDispatch('Pad', [
    of('int64', 2, 0),
    list(0, 1, 1, 2),
    constant(tensor('int64', [], [-(2n ** 40n)])),
  ]);
  await inOneDispatch('Pad', [
    of('uint8', 7, 5),
    list(0, 1, 1, 1),
    constant(tensor('uint8', [], [200])),
  ]);
  await inOneDispatch('Tile', [of('float16', 3, 1, 7), list(2, 5, 3)]);
});

test('blocks, triangles and one-hot rows take one dispatch', async () => {
  await inOneDispatch('DepthToSpace', [floats(2, 8, 5, 7)], { blocksize: 2, mode: 'CRD' });
  await inOneDispatch('SpaceToDepth', [floats(1, 3, 9, 12)], { blocksize: 3 });
  for (const [upper, k] of [
    [1, 1],
    [0, -2],
    [0, 100],
  ]) {
    await inOneDispatch('Trilu', [floats(2, 13, 21), constant(tensor('int64', [], [k]))], {
      upper,
    });
  }
  for (const axis of [0, -1]) {
    await inOneDispatch(
      'OneHot',
      [indices('int64', [5, 9], 12), list(10), vector('float32', [-1, 3])],
      { axis },
    );
  }
});

// Indices are checked on the host if they are there, and by the shader if not.
for (const [where, place] of [
  ['the host', (testCase) => testCase],
  ['the GPU', withFeedsOnGpu],
]) {
  const agrees = (operator, inputs, attributes, tolerance) =>
    agreesOnGpu(place(of24(operator, inputs, attributes)), tolerance);

  test(`gathers follow indices on ${where}`, async () => {
    await agrees('Gather', [floats(50, 24), indices('int64', [2, 31], 50)]);
    await agrees('Gather', [constant(of('float16', 900, 16)), indices('int64', [1, 9], 900)]);
    await agrees('Gather', [of('bool', 3, 11, 5), indices('int32', [23], 11)], { axis: 1 });
    await agrees('Gather', [of('int64', 9, 11), indices('int64', [2, 20], 11)], { axis: -1 });
    await agrees('GatherElements', [floats(5, 7, 12), indices('int64', [4, 9, 10], 7)], {
      axis: 1,
    });
    await agrees('GatherND', [floats(3, 6, 6, 8), indices('int64', [3, 17, 2], 6)], {
      batch_dims: 1,
    });
  });

  test(`scatters follow indices on ${where}, and the last of equal ones holds`, async () => {
    await agrees('ScatterND', [floats(6, 6, 5), indices('int64', [300, 2], 6), floats(300, 5)]);
    await agrees('ScatterND', [
      of('int64', 9, 3),
      tensor('int64', [3, 1], [0, 4, -1]),
      of('int64', 3, 3),
    ]);
    await agrees(
      'ScatterElements',
      [of('uint8', 7, 9), indices('int32', [6, 70], 9), of('uint8', 6, 70)],
      { axis: 1 },
    );
    for (const reduction of ['add', 'mul', 'max', 'min']) {
      for (const type of ['float32', 'int32']) {
        await agrees(
          'ScatterElements',
          [of(type, 30, 5), indices('int64', [90, 5], 30), of(type, 90, 5)],
          { reduction },
          {},
        );
      }
    }
  });

  test(`a bad index on ${where} is the CPU's error`, async () => {
    const cases = [
      [
        'Gather',
        [floats(5, 4), vector('int64', [0, 2n ** 32n])],
        /index 4294967296 is out of range for a length of 5/,
      ],
      [
        'GatherElements',
        [floats(5), vector('int32', [-5, -6])],
        /index -6 is out of range for a length of 5/,
      ],
      [
        'GatherND',
        [floats(3, 9), tensor('int64', [1, 2], [3, 3])],
        /index 3 is out of range for a length of 3/,
      ],
      [
        'ScatterND',
        [floats(9, 3), tensor('int64', [1, 2], [3, 3]), floats(1)],
        /index 3 is out of range for a length of 3/,
      ],
      [
        'Gather',
        [floats(5, 0), vector('int64', [0, 5])],
        /index 5 is out of range for a length of 5/,
      ],
    ];
    for (const [operator, inputs, message] of cases) {
      await assert.rejects(run(place(of24(operator, inputs)), { device: 'gpu' }), {
        code: 'RUN_FAILED',
        message,
      });
    }
  });
}

test('TensorScatter writes each sample at its own position', async () => {
  const inputs = [floats(3, 2, 9, 8), floats(3, 2, 4, 8), vector('int64', [7, 7, -8])];
  await agreesOnGpu(of24('TensorScatter', inputs, { mode: 'circular' }));
});

test('a table that is larger than one binding is gathered by ranges', async () => {
  const [rows, columns] = [33_000, 1028];
  const data = new Float32Array(rows * columns);
  for (let i = 0; i < data.length; i += 97) data[i] = i;
  // One of these rows lies across the end of the first range.
  const picked = [0, -1, ...Array.from({ length: 8 }, (_, at) => 32_636 + at)];
  const table = { type: 'float32', dims: [rows, columns], data };
  assert.equal((await agreesOnGpu(of24('Gather', [table, vector('int64', picked)]))).dispatches, 2);
});

test('new sizes compile nothing', async () => {
  using model = await openOnGpu({
    nodes: [
      node('Gather', ['table', 'ids'], ['rows']),
      node('Pad', ['rows', 'pads'], ['padded']),
      node('Concat', ['padded', 'rows'], ['y'], { axis: 0 }),
    ],
    inputs: { ids: { type: 'int64', dims: ['length'] } },
    initializers: { table: floats(20, 8), pads: vector('int64', [1, 0, 2, 0]) },
    outputs: ['y'],
  });
  const runWith = (length) => model.run({ ids: indices('int64', [length], 20) });
  await runWith(2);
  for (const length of [3, 64, 301])
    assert.equal((await counted(() => runWith(length))).pipelines, 0);
});
