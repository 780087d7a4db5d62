// float16 and bfloat16 values stay in float32 between nodes. Most cases square numbers whose
// squares are past 65,504, send the squares somewhere, and take the root.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { nodesOf, operatorsRun } from '../passes/rewrites.js';
import { check, differential, run } from '../support/differential.js';
import { node, scalar, tensor, typeCode, valuesOf, vector } from '../support/onnx.js';

const EXACT = { rtol: 0, atol: 0 };
const half = (dims, values) => tensor('float16', dims, values);
const list = (...values) => vector('int64', values);
const to = (type) => ({ to: typeCode(type) });

const x = half([2, 2], [300, 400, 500, 600]);
const constants = {
  nines: half([2, 2], () => 9),
  nine: scalar('float16', 9),
  unit: scalar('float16', 1),
  flat: list(4),
  zero: list(0),
  one: list(1),
  two: scalar('int64', 2),
  swap: list(1, 0),
  twice: list(2, 1),
  pads: list(0, 1, 0, 0),
  deeper: list(1, 2, 2),
  picks: tensor('int64', [2, 2], [1, 0, 0, 1]),
  row: tensor('int64', [1, 1], [1]),
  nines_row: half([1, 2], () => 9),
  diagonal: tensor('bool', [2, 2], [1, 0, 0, 1]),
  first: vector('bool', [1, 0]),
  yes: scalar('bool', 1),
  scales: vector('float32', [1, 2]),
};

/** `nodes` lead from `squares` to `moved`, whose roots must be `roots`. x is fed, then constant. */
async function checkSquares(nodes, dims, roots) {
  const squares = {
    nodes: [node('Mul', 'x x', 'squares'), ...nodes, node('Sqrt', 'moved', 'y')],
    outputs: ['y'],
    opset: 18,
    expected: { y: half(dims, roots) },
    tolerance: EXACT,
  };
  await check({ ...squares, feeds: { x }, initializers: constants });
  await check({ ...squares, initializers: { ...constants, x } });
}

const SAME = [
  [2, 2],
  [300, 400, 500, 600],
];
const MOVES = [
  [['Identity squares: moved'], ...SAME],
  [['Dropout squares: moved'], ...SAME],
  [['Pow x two: moved'], ...SAME],
  [['Reshape squares flat: moved'], [4], [300, 400, 500, 600]],
  [
    ['Transpose squares: t', 'Flatten t: moved'],
    [2, 2],
    [300, 500, 400, 600],
  ],
  [['Unsqueeze squares zero: u', 'Squeeze u zero: moved'], ...SAME],
  [['Expand squares deeper: moved'], [1, 2, 2], [300, 400, 500, 600]],
  [['Slice squares zero one one: moved'], [2, 1], [300, 500]],
  [['Split squares: top moved'], [1, 2], [500, 600]],
  [['Concat nines nines_row squares: moved'], [5, 2], [3, 3, 3, 3, 3, 3, 300, 400, 500, 600]],
  [['Where diagonal squares nine: moved'], [2, 2], [300, 3, 3, 600]],
  [['Where diagonal nines squares: moved'], [2, 2], [3, 400, 500, 3]],
  [['Gather squares swap: moved'], [2, 2], [500, 600, 300, 400]],
  [['GatherElements squares picks: moved'], [2, 2], [500, 400, 300, 600]],
  [['GatherND squares row: moved'], [1, 2], [500, 600]],
  [['Compress squares first: moved'], [1, 2], [300, 400]],
  [['Pad squares pads nine: moved'], [2, 3], [3, 300, 400, 3, 500, 600]],
  [['Tile squares twice: moved'], [4, 2], [300, 400, 500, 600, 300, 400, 500, 600]],
  [['Trilu squares: moved'], [2, 2], [300, 400, 0, 600]],
  [['ScatterND squares row nines_row: moved'], [2, 2], [300, 400, 3, 3]],
  [['ScatterElements nines picks squares: moved'], [2, 2], [500, 400, 300, 600]],
  [['TopK squares one: moved places'], [2, 1], [400, 600]],
  [['Resize squares _ scales: moved'], [2, 4], [300, 300, 400, 400, 500, 500, 600, 600]],
  [['Optional squares: o', 'OptionalGetElement o: moved'], ...SAME],
  [['SplitToSequence squares: s', 'ConcatFromSequence s: moved'], ...SAME],
  [
    ['SequenceConstruct nines: s', 'SequenceInsert s squares: t', 'ConcatFromSequence t: moved'],
    [4, 2],
    [3, 3, 3, 3, 300, 400, 500, 600],
  ],
];
const ALONG_ROWS = { axis: 0 };
const ATTRIBUTES = {
  Concat: ALONG_ROWS,
  Compress: ALONG_ROWS,
  ConcatFromSequence: ALONG_ROWS,
  Split: { num_outputs: 2 },
};

for (const [lines, dims, roots] of MOVES) {
  test(`a large float16 survives ${lines.map((line) => line.split(' ')[0]).join(', ')}`, () =>
    checkSquares(nodesOf(lines, ATTRIBUTES), dims, roots));
}

test('a large float16 enters and leaves the branch of an If', () => {
  const branch = (line) => ({ nodes: nodesOf([line]), outputs: [line.split(': ')[1]] });
  const branches = {
    then_branch: branch('Transpose squares: turned'),
    else_branch: branch('Identity nines: other'),
  };
  return checkSquares([node('If', 'yes', 'moved', branches)], [2, 2], [300, 500, 400, 600]);
});

test('a Loop carries and stacks a float16 that starts small and grows large', () => {
  const body = {
    inputs: ['turn', 'going', 'last'],
    nodes: nodesOf(['Identity going: on', 'Max last squares: next', 'Identity last: seen']),
    outputs: ['on', 'next', 'seen'],
  };
  const loop = node('Loop', 'two _ nines', 'final moved', { body });
  return checkSquares([loop], [2, 2, 2], [3, 3, 3, 3, 300, 400, 500, 600]);
});

test('a large float16 is scanned, carried and stacked by Scan', () => {
  const body = {
    inputs: ['sum', 'item'],
    nodes: nodesOf(['Add sum item: next', 'Identity item: seen']),
    outputs: ['next', 'seen'],
  };
  const scan = (outputs) => [
    node('Sub', 'unit unit', 'none'),
    node('Expand', 'none one', 'start'),
    node('Scan', 'start squares', outputs, { body, num_scan_inputs: 1 }),
  ];
  return Promise.all([
    checkSquares(scan('total moved'), ...SAME),
    checkSquares(scan('moved all'), [2], [Math.hypot(300, 500), Math.hypot(400, 600)]),
  ]);
});

test('running sums and scattered sums of float16 pass 65,504', () =>
  check({
    nodes: nodesOf(
      [
        'CumSum x axis: sums',
        'Div sums four: y',
        'ScatterElements x places x: gathered',
        'Div gathered four: z',
      ],
      { ScatterElements: { reduction: 'add' } },
    ),
    feeds: { x: half([2], [40000, 48000]) },
    initializers: { axis: scalar('int64', 0), four: scalar('float16', 4), places: list(0, 0) },
    outputs: ['y', 'z'],
    opset: 18,
    expected: { y: half([2], [10000, 22000]), z: half([2], [32000, 12000]) },
    tolerance: EXACT,
  }));

const SPELLED_OUT = {
  softplus: [['Exp x: e', 'Add e one: s', 'Log s: y'], 20, (v) => Math.log1p(Math.exp(v))],
  'a mean': [
    ['Abs x: a', 'ReduceSum a last: sum', 'Div sum count: mean', 'Add mean x: y'],
    8000,
    (v, row) => v + row.reduce((sum, w) => sum + Math.abs(w), 0) / row.length,
  ],
  'a norm': [
    ['Pow x two: p', 'ReduceMean p last: m', 'Add m one: s', 'Sqrt s: r', 'Div x r: y'],
    900,
    (v, row) => v / Math.sqrt(1 + Math.hypot(...row) ** 2 / row.length),
  ],
};

for (const [name, [lines, reach, exact]] of Object.entries(SPELLED_OUT)) {
  const spelled = (type, random) => ({
    nodes: nodesOf(lines),
    feeds: { x: tensor(type, [3, 32], () => random.int(-1000, 1000) * (reach / 1000)) },
    initializers: {
      one: scalar(type, 1),
      two: scalar(type, 2),
      count: scalar(type, 32),
      last: list(-1),
    },
    outputs: ['y'],
    opset: 18,
  });
  differential(`${name} spelled out in float16, as on onnxruntime`, 2, (random) =>
    spelled('float16', random),
  );
  for (const [type, step] of Object.entries({ float16: 2 ** -10, bfloat16: 2 ** -7 })) {
    differential(`${name} spelled out in ${type} is within one step of float64`, 2, (random) => {
      const testCase = spelled(type, random);
      const all = Array.from(valuesOf(testCase.feeds.x));
      const rowOf = (at) => all.slice(at - (at % 32), at - (at % 32) + 32);
      const y = tensor(type, [3, 32], (at) => exact(all[at], rowOf(at)));
      return { ...testCase, expected: { y }, tolerance: { rtol: step, atol: 2e-7 } };
    });
  }
}

test('bfloat16 keeps a small addend until it is taken out again', () =>
  check({
    nodes: nodesOf(['Add x big: sum', 'Transpose sum: t', 'Sub t big: y']),
    feeds: { x: vector('bfloat16', [1, 3]) },
    initializers: { big: scalar('bfloat16', 4096) },
    outputs: ['y'],
    expected: { y: vector('bfloat16', [1, 3]) },
    tolerance: EXACT,
  }));

test('bits, integers, quantisation and outputs of float16 are rounded', async () => {
  const lines = [
    'Add x step: sum', // 2048.75, which rounds to 2048, and 65536, which overflows
    ...['Cast sum: same', 'Sub same x: uncast'], // a Cast to its own type does nothing
    ...['Sub sum x: kept', 'Cast sum: wide', 'BitCast sum: bits', 'IsInf sum: infinite'],
    ...['Sub x small: near', 'Cast near: whole', 'QuantizeLinear sum scale zero: level'],
    'SequenceConstruct sum: items',
  ];
  const attributes = {
    same: to('float16'),
    wide: to('float32'),
    whole: to('int32'),
    bits: to('uint16'),
  };
  const expected = {
    sum: half([2], [2048, Infinity]),
    uncast: half([2], [0.75, 32]),
    kept: half([2], [0.75, 32]),
    wide: vector('float32', [2048.75, 65536]),
    bits: vector('uint16', [0x6800, 0x7c00]),
    infinite: vector('bool', [0, 1]),
    whole: vector('int32', [2048, 65504]),
    level: vector('uint16', [2048, 65535]),
    items: [half([2], [2048, Infinity])],
  };
  const initializers = {
    step: half([2], [0.75, 32]),
    small: scalar('float16', 0.25),
    scale: scalar('float16', 1),
    zero: scalar('uint16', 0),
  };
  const feeds = { x: half([2], [2048, 65504]) };
  const nodes = nodesOf(lines, attributes);
  const rounding = { nodes, outputs: Object.keys(expected), opset: 26, expected, tolerance: EXACT };
  await check({ ...rounding, feeds, initializers });
  await check({ ...rounding, initializers: { ...initializers, ...feeds } });
});

test('a result has the type of the input that sets it, where float types may differ', () =>
  check({
    nodes: nodesOf([
      'Neg x: h',
      'Neg f: g',
      'Pow g h: single',
      'Pow h g: narrow',
      'LayerNormalization h h: normal mean',
    ]),
    feeds: { x: half([2], [-1, -3]), f: vector('float32', [-2, -2]) },
    outputs: ['single', 'narrow', 'normal', 'mean'],
    opset: 17,
    expected: {
      single: vector('float32', [2, 8]),
      narrow: half([2], [1, 9]),
      normal: half([2], [-1, 3]),
      mean: vector('float32', [2]),
    },
  }));

test('mixing float16 with float32 is an error that names both', async () => {
  const feeds = { x, f: tensor('float32', [2, 2], () => 1) };
  const initializers = { ...constants, single: scalar('float32', 2) };
  for (const lines of [
    ['Neg x: h', 'Add f h: y'],
    ['Neg x: h', 'Concat h f: y'],
    ['Neg x: h', 'Mul h single: y'],
    ['Neg f: g', 'Mul g nine: y'],
    ['MatMul x nines: p', 'Add p f: y'],
    ['MatMul f f: p', 'Mul p nine: y'],
    ['Neg x: h', 'SequenceConstruct f: s', 'SequenceInsert s h: y'],
  ]) {
    const mixed = { nodes: nodesOf(lines, ATTRIBUTES), feeds, initializers, outputs: ['y'] };
    for (const optimize of [true, false]) {
      await assert.rejects(
        run(mixed, { optimize }),
        /float16.*float32|float32.*float16/,
        `${lines}`,
      );
    }
  }
});

test('float16 gets the fusions of float32', async () => {
  const lines = [
    ...['Conv image filters: c', 'Mul c gain: scaled', 'Relu scaled: r', 'Reshape r shape: x'],
    ...['ReduceMean x: mean', 'Sub x mean: d', 'Pow d two: p', 'ReduceMean p: variance'],
    ...['Add variance small: padded', 'Sqrt padded: root', 'Div d root: normal'],
    ...['MatMul normal w: m', 'Add m bias: b', 'Sigmoid b: gate', 'Mul b gate: q'],
    ...['Transpose q: k', 'MatMul q k: scores', 'Div scores two: s', 'Softmax s: weights'],
    ...['MatMul weights q: mixed', 'Transpose mixed: t', 'Tanh t: u', 'Mul u two: y'],
  ];
  const inType = (type) => {
    const waves = (...dims) => tensor(type, dims, (at) => Math.sin(at * at + dims.length));
    return {
      nodes: nodesOf(lines, { ReduceMean: { axes: [-1] } }),
      feeds: { image: waves(1, 2, 2, 4) },
      initializers: {
        ...{ filters: waves(4, 2, 1, 1), gain: waves(4, 1, 1), shape: list(4, 8) },
        ...{ w: waves(8, 8), bias: waves(8), two: scalar(type, 2), small: scalar(type, 0.01) },
      },
      outputs: ['y'],
      opset: 17,
    };
  };
  const operators = await operatorsRun(inType('float16'));
  assert.deepEqual(operators, await operatorsRun(inType('float32')));
  for (const fused of ['LayerNormalization', 'Attention', 'Elementwise']) {
    assert.ok(operators.includes(fused), `${fused} in ${operators}`);
  }
  await check(inType('float16'));
});

// 4 MB of float16, with room for less than that much more than the case needs.
const MB = 2 ** 20;
const large = (...dims) => ({
  type: 'float16',
  dims,
  data: new Uint16Array(2 * MB).fill(0x3c00),
});

async function runWithin(megabytes, testCase) {
  const results = [];
  for (const optimize of [true, false]) {
    results.push(await run(testCase, { optimize, maxMemory: megabytes * MB, threads: 1 }));
  }
  return results;
}

test('a float16 embedding table is not widened', async () => {
  const embedding = {
    nodes: nodesOf(['Gather table ids: rows', 'Add rows rows: y']),
    feeds: { ids: list(5) },
    initializers: { table: large(MB, 2) },
    outputs: ['y'],
  };
  for (const { y } of await runWithin(7, embedding)) assert.deepEqual(y, half([1, 2], [2, 2]));
});

test('a float16 cache is not widened as it grows, in a branch or behind a view', async () => {
  const growing = nodesOf(['Add x x: added', 'Concat past added: longer'], ATTRIBUTES);
  const branches = {
    then_branch: { nodes: growing, outputs: ['longer'] },
    else_branch: { nodes: nodesOf(['Identity past: same']), outputs: ['same'] },
  };
  for (const nodes of [
    [...growing, node('Unsqueeze', 'longer zero', 'present')],
    [node('If', 'more', 'present', branches)],
  ]) {
    const feeds = { x: half([1, 2], [1, 2]), past: large(MB, 2), more: scalar('bool', 1) };
    const step = { nodes, feeds, initializers: { zero: list(0) }, outputs: ['present'] };
    for (const { present } of await runWithin(11, step)) {
      assert.deepEqual([...present.data.subarray(-3)], [0x3c00, 0x4000, 0x4400]);
    }
  }
});

test("the room in GroupQueryAttention's float16 cache is not widened", async () => {
  const step = {
    nodes: [
      node('Add', 'x x', 'q'),
      node('com.microsoft.GroupQueryAttention', 'q q q past past last total', 'y keys values', {
        num_heads: 1,
        kv_num_heads: 1,
      }),
    ],
    feeds: { x: half([1, 1, 8], () => 0.5), past: large(1, 1, MB / 4, 8) },
    initializers: { last: vector('int32', [3]), total: scalar('int32', 4) },
    outputs: ['y', 'keys', 'values'],
  };
  for (const { y, keys } of await runWithin(15, step)) {
    assert.deepEqual(
      y,
      half([1, 1, 8], () => 1),
    );
    assert.equal(keys.type, 'float16');
  }
});

test('a prompt widens a float16 cache one head at a time', async () => {
  const [heads, size, length, held] = [32, 8, 9, MB / 64];
  const prompt = {
    nodes: [
      node('Add', 'x x', 'q'),
      node('com.microsoft.GroupQueryAttention', 'q q q past past last total', 'y', {
        num_heads: heads,
        kv_num_heads: heads,
      }),
    ],
    feeds: {
      x: half([1, length, heads * size], () => 0.5),
      past: half([1, heads, held, size], () => 1),
    },
    initializers: {
      last: vector('int32', [held + length - 1]),
      total: scalar('int32', held + length),
    },
    outputs: ['y'],
  };
  // The past and the two presents take 8 MB each, and wide copies of those would take 32 more.
  for (const { y } of await runWithin(44, prompt)) {
    assert.deepEqual(
      y,
      half([1, length, heads * size], () => 1),
    );
  }
});
