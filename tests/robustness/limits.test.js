// The limits of docs/limits.md, and faults in a run.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { check, constant, modelOf, oneNode } from '../support/differential.js';
import { assertClose, node, scalar, tensor, vector } from '../support/onnx.js';
import { range } from '../support/shapes.js';
import { refusals } from './refusals.js';

const x = vector('float32', [1, 2]);
const ones = (rank) =>
  vector(
    'int64',
    range(rank, () => 1),
  );

function nestedBranches(depth) {
  const leaf = { nodes: [node('Neg', 'x', 'leaf')], outputs: 'leaf' };
  let graph = leaf;
  for (let level = 0; level < depth; level++) {
    const name = `y${depth - 1 - level}`;
    graph = {
      nodes: [node('If', 'yes', name, { then_branch: graph, else_branch: leaf })],
      outputs: name,
    };
  }
  return { ...graph, feeds: { x, yes: scalar('bool', 1) } };
}

/** F0 calls F1 `fanOut` times, and so on down to `leaf`. */
function nestedCalls(
  depth,
  fanOut,
  leaf = { inputs: 'v0', outputs: 'v1', nodes: [node('Neg', 'v0', 'v1')] },
) {
  const functions = range(depth, (level) => ({
    name: `local.F${level}`,
    inputs: 'v0',
    outputs: `v${fanOut}`,
    nodes: range(fanOut, (index) => node(`local.F${level + 1}`, `v${index}`, `v${index + 1}`)),
  }));
  functions.push({ name: `local.F${depth}`, ...leaf });
  return { feeds: { x }, nodes: [node('local.F0', 'x', 'y0')], outputs: 'y0', functions };
}

const wide = (leafNode, inputs = 'v0') =>
  nestedCalls(5, 10, { inputs, outputs: 'v1', nodes: [leafNode] });

const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const field = (id, size) => Buffer.from([8 * id + 2, ...varint(size)]);
const [GRAPH, NODE, GRAPH_NAME, INITIALIZER] = [7, 1, 2, 5];

/** A graph that is `count` empty messages. */
const repeated = (id, count) => () =>
  Buffer.concat([field(GRAPH, 2 * count), Buffer.alloc(2 * count, field(id, 0))]);

refusals({
  'a file of too many nodes': ['LIMIT', /nodes than the limit of 1000000/, repeated(NODE, 1e6 + 1)],
  'a file of too many messages': [
    'LIMIT',
    /messages than the limit of 8388608/,
    repeated(INITIALIZER, 2 ** 23),
  ],
  'a name of 512 MB': [
    'LIMIT',
    /limit of 512 MB/,
    () => Buffer.concat([field(GRAPH, 2 ** 30), field(GRAPH_NAME, 2 ** 29)]),
  ],
  'calls that nest too deep': ['LIMIT', /nest deeper than the limit of 64/, nestedCalls(64, 1)],
  'subgraphs that nest too deep': ['LIMIT', /nest deeper than the limit/, nestedBranches(42)],
  'functions that expand to a trillion nodes': [
    'LIMIT',
    /more nodes than the limit/,
    nestedCalls(12, 10),
  ],
  'functions that expand to a billion inputs': [
    'LIMIT',
    /limit/,
    wide(
      node(
        'Sum',
        range(10000, () => 'v0'),
        'v1',
      ),
    ),
  ],
  'functions that expand to a billion formal inputs': [
    'LIMIT',
    /limit/,
    wide(node('Neg', 'v0', 'v1'), ['v0', ...range(10000, (i) => `unused${i}`)]),
  ],
  'functions that expand to gigabytes of names': [
    'LIMIT',
    /limit/,
    wide(node('Neg', 'v0', 'v1', {}, 'n'.repeat(100000))),
  ],
  'a node with 257 attributes': [
    'LIMIT',
    /257 attributes/,
    oneNode('Neg', [x], Object.fromEntries(range(257, (i) => [`a${i}`, 0]))),
  ],
  'a model with 257 imports': [
    'LIMIT',
    /257 imports/,
    oneNode('Neg', [x], {}, { opset: Object.fromEntries(range(256, (i) => [`d${i}`, 1])) }),
  ],
  'a rank of 17': ['LIMIT', /Expand.*limit of 16/, oneNode('Expand', [x, ones(17)])],
  'a tensor of a trillion elements': [
    'LIMIT',
    /ConstantOfShape.*limit/,
    oneNode('ConstantOfShape', [constant(vector('int64', [1e6, 1e6]))]),
  ],
  'a tensor of more than 4 GB': [
    'OUT_OF_MEMORY',
    /ConstantOfShape.*out of memory/,
    oneNode('ConstantOfShape', [constant(vector('int64', [2 ** 30 + 4]))]),
  ],
});

test('models just within the limits run', async () => {
  const expected = { y0: vector('float32', [-1, -2]) };
  await check({ ...nestedBranches(39), expected });
  await check({ ...nestedCalls(62, 1), expected });
  await check(
    oneNode(
      'Expand',
      [scalar('bool', 1), ones(16)],
      {},
      {
        expected: [
          tensor(
            'bool',
            range(16, () => 1),
            [1],
          ),
        ],
      },
    ),
  );
});

test('a large constant is not folded, so a model that never needs it loads', async () => {
  const bytes = modelOf({
    feeds: { x },
    initializers: { shape: vector('int64', [2 ** 28]) },
    nodes: [node('ConstantOfShape', 'shape', 'large'), node('Neg', 'x', 'y')],
    outputs: 'large y',
  });
  const before = process.memoryUsage.rss();
  const model = await load(bytes);
  assertClose(await model.run({ x }, { outputs: ['y'] }), { y: vector('float32', [-1, -2]) });
  assert.ok(process.memoryUsage.rss() - before < 2 ** 28);
  model.dispose();
});

test('a long computation on constants does not hold up the load', async () => {
  const inputs = [
    tensor('float32', [1, 1, 4, 4], () => 1),
    tensor('float32', [1, 4], [0, 0, 3, 3]),
    vector('int64', [0]),
  ];
  // Ten billion samples.
  const attributes = { output_height: 100, output_width: 100, sampling_ratio: 1024 };
  const bytes = modelOf(oneNode('RoiAlign', inputs.map(constant), attributes));
  const start = performance.now();
  (await load(bytes)).dispose();
  assert.ok(performance.now() - start < 5000);
});

const misfit = [node('Add', 'a b', 'c', {}, 'culprit'), node('Relu', 'c', 'y', {}, 'after')];
const withMisfit = (first) => [
  'RUN_FAILED',
  /node 'culprit' \(Add\).*do not broadcast/,
  {
    nodes: [first, ...misfit],
    feeds: { x, b: vector('float32', [1, 2, 3]) },
    initializers: { w: tensor('float32', [2, 2], () => 1) },
    outputs: 'y',
  },
];

refusals({
  'a fault in a node that is fused onto a product names it': withMisfit(node('MatMul', 'x w', 'a')),
  'a fault in a fused chain names its node': withMisfit(node('Tanh', 'x', 'a')),
});

const integers = (...values) => vector('int32', values);

for (const [operator, message, first, bad, good, expected] of [
  ['Gather', /index 2/, integers(5, 6), integers(2), integers(-1), integers(6)],
  ['Div', /zero/, integers(5, 6), integers(0), integers(2), integers(2, 3)],
  ['Mod', /zero/, integers(5, 6), integers(0), integers(2), integers(1, 0)],
  ['Add', /\[2\] and \[3\]/, integers(5, 6), integers(1, 2, 3), integers(1), integers(6, 7)],
  ['MatMul', /\[3\]|3/, integers(5, 6), integers(1, 2, 3), integers(1, 1), scalar('int32', 11)],
]) {
  test(`a fault in ${operator} names the node, and the next run works`, async () => {
    const nodes = [node('Identity', 'a', 't'), node(operator, 't b', 'y', {}, 'culprit')];
    const model = await load(modelOf({ inputs: { a: 'int32', b: 'int32' }, nodes, outputs: 'y' }));
    await assert.rejects(model.run({ a: first, b: bad }), (error) => {
      assert.equal(error.code, 'RUN_FAILED');
      for (const part of [/culprit/, new RegExp(operator), message])
        assert.match(error.message, part);
      return true;
    });
    assertClose(await model.run({ a: first, b: good }), { y: expected });
    model.dispose();
  });
}
