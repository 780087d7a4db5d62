import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { node, scalar, tensor, vector } from '../support/onnx.js';

const [FLOATS, COUNT, FLAG] = [{ type: 'float32' }, scalar('int64', 0), scalar('bool', 0)];
const one = (value) => vector('float32', [value]);
const list = (values) => vector('int64', values);

/** Adds `x` to a total, and gives the total too. */
const summing = {
  inputs: { total: FLOATS, x: FLOATS },
  nodes: [node('Add', 'total x', 'sum'), node('Neg', 'sum', 'negated')],
  outputs: { sum: FLOATS, negated: FLOATS },
};

/** Doubles a value while the iteration is below `last`. */
const doubling = (last) => ({
  inputs: { i: COUNT, going: FLAG, x: one(0) },
  initializers: { last: scalar('int64', last) },
  nodes: [node('Less', 'i last', 'more'), node('Add', 'x x', 'y'), node('Neg', 'y', 'z')],
  outputs: { more: FLAG, y: one(0), z: one(0) },
});

differential('a value that branches may take stays whole for its other readers', 40, (random) => {
  let names = 0;
  const initializers = { two: scalar('int64', 2) };
  const feeds = {
    x: random.tensor('float32', [3]),
    p: scalar('bool', random.int(0, 1)),
    q: scalar('bool', random.int(0, 1)),
  };
  // Neg writes over a value that it has taken.
  function reader(depth) {
    const name = `v${names++}`;
    const kind = random.pick(depth ? ['If', 'If', 'Loop', 'Neg'] : ['Neg', 'Neg', 'Abs']);
    if (kind === 'If') {
      const branches = { then_branch: graph(depth - 1), else_branch: graph(depth - 1) };
      return node('If', random.pick(['p', 'q']), name, branches);
    }
    if (kind !== 'Loop') return node(kind, kind === 'Neg' ? 'shared' : 'x', name);
    const { nodes, outputs } = graph(depth - 1);
    const [i, go, old] = ['i', 'go', 'old'].map((input) => name + input);
    const inputs = { [i]: COUNT, [go]: FLAG, [old]: FLOATS };
    return node('Loop', 'two _ shared', name, {
      body: { inputs, nodes, outputs: { [go]: FLAG, ...outputs } },
    });
  }
  function graph(depth) {
    const nodes = Array.from({ length: random.int(1, 2) }, () => reader(depth));
    const name = `v${names++}`;
    const sum = node(
      'Sum',
      nodes.flatMap(({ outputs }) => outputs),
      name,
    );
    return { nodes: [...nodes, sum], outputs: { [name]: FLOATS } };
  }
  const { nodes, outputs } = graph(3);
  return { nodes: [node('Exp', 'x', 'shared'), ...nodes], outputs, feeds, initializers };
});

differential('Loop', 30, (random) => {
  const count = random.pick([null, scalar('int64', random.int(1, 20))]);
  const inputs = [count, scalar('bool', 1), random.tensor('float32', [1])];
  return oneNode('Loop', inputs, { body: doubling(random.int(0, 20)) }, { outputs: 2 });
});

test('a Loop that never runs takes the shape of its scan outputs from the body', async () => {
  const expected = [one(3), tensor('float32', [0, 1], [])];
  for (const [count, going] of [
    [-1, 1],
    [5, 0],
  ]) {
    const inputs = [scalar('int64', count), scalar('bool', going), one(3)];
    await check(oneNode('Loop', inputs, { body: doubling(9) }, { expected }));
  }
});

test("a Loop with a count and no condition ignores its body's", () => {
  const inputs = [scalar('int64', 3), null, one(1)];
  return check(oneNode('Loop', inputs, { body: doubling(0) }, { expected: [one(8)] }));
});

test("a Loop's counter has the rank that its body declares", async () => {
  for (const dims of [[], [1]]) {
    const counter = tensor('int64', dims, [0]);
    const body = {
      inputs: { i: counter, going: FLAG },
      nodes: [node('Identity', 'going', 'more'), node('Identity', 'i', 'seen')],
      outputs: { more: FLAG, seen: counter },
    };
    await check(oneNode('Loop', [scalar('int64', 3), scalar('bool', 1)], { body }));
  }
});

test('a Loop appends to a sequence without touching its other holders', async () => {
  const count = 50000;
  const body = {
    inputs: 'i going items',
    nodes: [node('SequenceInsert', 'items i', 'longer'), node('Identity', 'going', 'more')],
    outputs: 'more longer',
  };
  const { first, all } = await run({
    feeds: { count: scalar('int64', count), start: scalar('int64', -1) },
    nodes: [
      node('SequenceEmpty', '', 'none', { dtype: 7 }),
      node('SequenceInsert', 'none start', 'first'),
      node('Loop', 'count _ first', 'items', { body }),
      node('ConcatFromSequence', 'items', 'all', { axis: 0, new_axis: 1 }),
    ],
    outputs: 'first all',
  });
  assert.deepEqual(first, [scalar('int64', -1)]);
  assert.deepEqual(all.data, tensor('int64', [count + 1], (index) => index - 1).data);
});

differential('Scan', 40, (random) => {
  const dims = random.dims(random.int(0, 2));
  const [from, to] = [random.int(0, dims.length), random.int(-dims.length - 1, dims.length)];
  const inputs = [dims, dims.toSpliced(from, 0, random.int(1, 4))];
  const attributes = {
    body: summing,
    num_scan_inputs: 1,
    scan_input_axes: [from],
    scan_output_axes: [to],
    scan_input_directions: [random.int(0, 1)],
    scan_output_directions: [random.int(0, 1)],
  };
  const tensors = inputs.map((shape) => random.tensor('float32', shape));
  return oneNode('Scan', tensors, attributes, { outputs: 2 });
});

differential('Scan of opset 8', 20, (random) => {
  const [batch, longest, width] = random.dims(3);
  const lengths = random.tensor('int64', [batch], { min: 1, max: longest });
  const inputs = [
    random.pick([null, lengths]),
    random.tensor('float32', [batch, width]),
    random.tensor('float32', [batch, longest, width]),
  ];
  const attributes = { body: summing, num_scan_inputs: 1, directions: [random.int(0, 1)] };
  return oneNode('Scan', inputs, attributes, { outputs: 2, opset: 8 });
});

test('a Scan of nothing gives its initial state', () => {
  const body = { ...summing, outputs: { sum: one(0), negated: one(0) } };
  const nothing = tensor('float32', [0, 1], []);
  const expected = [one(3), nothing];
  return check(oneNode('Scan', [one(3), nothing], { body, num_scan_inputs: 1 }, { expected }));
});

differential('sequences', 60, (random) => {
  const dims = random.dims(random.int(1, 3), 2, 5);
  const axis = random.int(0, dims.length - 1);
  const position = () => scalar('int64', random.int(-1, 0));
  const split = random.pick([null, scalar('int64', random.int(1, 6)), list([1, dims[axis] - 1])]);
  const keepdims = split ? 1 : random.int(0, 1);
  return {
    feeds: { x: random.tensor('float32', dims), a: position(), b: position(), c: position() },
    initializers: split ? { split } : {},
    nodes: [
      node('SplitToSequence', split ? 'x split' : 'x', 'parts', { axis, keepdims }),
      node('SequenceAt', 'parts a', 'part'),
      node('SequenceInsert', random.pick(['parts part', 'parts part b']), 'more'),
      node('SequenceErase', random.pick(['more', 'more c']), 'fewer'),
      node('SequenceLength', 'more', 'length'),
      node('ConcatFromSequence', 'fewer', 'y', { axis, new_axis: 1 - keepdims }),
    ],
    outputs: 'length y',
  };
});

test('bad sequences and bodies are refused by name', async () => {
  const pair = [one(1), one(2)];
  const growing = {
    inputs: 'i going x',
    nodes: [node('Concat', 'x x', 'y', { axis: 0 })],
    outputs: 'going y y',
  };
  const scan = { body: summing, num_scan_inputs: 2 };
  for (const [operator, inputs, attributes, message, outputs] of [
    ['SequenceAt', [pair, scalar('int64', 2)], {}, /index 2 is out of range/],
    ['SequenceInsert', [pair, list([1])], {}, /tensor is int64, expected float32/],
    ['SequenceErase', [[]], {}, /out of range for a length of 0/],
    ['ConcatFromSequence', [[]], { axis: 0 }, /the sequence is empty/],
    ['SequenceMap', [pair, [one(1)]], { body: summing }, /expected 2 elements/],
    ['Loop', [COUNT, FLAG], { body: growing }, /body has 3 inputs/],
    ['Loop', [scalar('int64', 2), null, one(1)], { body: growing }, /\[4\], expected \[2\]/, 2],
    ['Scan', [one(1), vector('float32', [1, 2])], scan, /scan inputs have lengths 1 and 2/],
    ['If', [vector('bool', [1, 1])], { then_branch: summing }, /then_branch has 2 inputs/],
  ]) {
    await assert.rejects(run(oneNode(operator, inputs, attributes, { outputs })), message);
  }
  const nodes = [node('Optional', '', 'none'), node('OptionalGetElement', 'none', 'y')];
  await assert.rejects(run({ nodes, outputs: 'y' }), /the optional is empty/);
});
