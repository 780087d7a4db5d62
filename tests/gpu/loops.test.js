// Scan and Loop keep their state and their scan outputs on the GPU, so a run waits only once.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { modelOf, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { assertClose, createRandom, node, scalar, tensor, vector } from '../support/onnx.js';

const [STEPS, HEADS, DEPTH, WIDTH] = [40, 2, 8, 12];
const TOKEN = ['q', 'k', 'v', 'g', 'beta'];

/** One token of the gated delta rule, as the first Qwen3.5 exports spell it out. */
const deltaRule = [
  node('Exp', 'g', 'decay'),
  node('Mul', 'state decay', 'decayed'),
  node('MatMul', 'k decayed', 'recalled'),
  node('Sub', 'v recalled', 'error'),
  node('Mul', 'error beta', 'delta'),
  node('Transpose', 'k', 'column', { perm: [0, 2, 1] }),
  node('MatMul', 'column delta', 'update'),
  node('Add', 'decayed update', 'next'),
  node('MatMul', 'q next', 'result'),
];

function feedsOf(type) {
  const random = createRandom(1);
  const tokens = (size, min, max) => random.tensor(type, [STEPS, HEADS, 1, size], { min, max });
  return {
    past: random.tensor(type, [HEADS, DEPTH, WIDTH]),
    all_q: tokens(DEPTH),
    all_k: tokens(DEPTH, -0.3, 0.3),
    all_v: tokens(WIDTH),
    all_g: tokens(1, -1, 0),
    all_beta: tokens(1, 0, 1),
  };
}

const declare = (type, names) => Object.fromEntries(names.map((name) => [name, { type }]));

function scan(type, attributes) {
  const body = {
    inputs: declare(type, ['state', ...TOKEN]),
    nodes: deltaRule,
    outputs: declare(type, ['next', 'result']),
  };
  const inputs = ['past', ...TOKEN.map((name) => `all_${name}`)];
  return node('Scan', inputs, 'present y', { body, num_scan_inputs: TOKEN.length, ...attributes });
}

function loop(type, condition) {
  const body = {
    inputs: { i: scalar('int64', 0), going: scalar('bool', 1), state: { type } },
    nodes: [
      ...TOKEN.map((name) => node('Gather', [`all_${name}`, 'i'], name)),
      ...deltaRule,
      node('Identity', 'going', 'more'),
    ],
    outputs: { more: scalar('bool', 1), ...declare(type, ['next', 'result']) },
  };
  return node('Loop', ['count', condition, 'past'], 'present y', { body });
}

async function readbacksOf(testCase) {
  using model = await load(modelOf(testCase), { device: 'gpu' });
  let outputs;
  const { readbacks } = await counted(async () => {
    outputs = await model.run(testCase.feeds);
  });
  assertClose({ ...outputs }, { ...(await run(testCase)) });
  return readbacks;
}

const LOOPS = {
  Scan: scan,
  'a backward Scan that stacks along an inner axis': (type) =>
    scan(type, { scan_input_directions: [1, 1, 1, 1, 1], scan_output_axes: [2] }),
  'a Loop with a count': (type) => loop(type, ''),
  'a Loop with a count and a constant condition': (type) => loop(type, 'yes'),
};

for (const [name, make] of Object.entries(LOOPS)) {
  test(`${name} has one readback`, async () => {
    const initializers = { count: scalar('int64', STEPS), yes: scalar('bool', 1) };
    for (const type of ['float32', 'float16']) {
      const testCase = { feeds: feedsOf(type), initializers, nodes: [make(type)] };
      assert.equal(await readbacksOf({ ...testCase, outputs: ['present', 'y'] }), 1);
    }
  });
}

test('a scan output may come from the host in one iteration and from the GPU in the next', async () => {
  const branch = (operator) => ({ nodes: [node(operator, 'x', operator)], outputs: [operator] });
  const body = {
    inputs: { flag: scalar('bool', 0) },
    nodes: [
      node('If', 'flag', 'mixed', { then_branch: branch('Neg'), else_branch: branch('Identity') }),
      node('Exp', 'x', 'computed'),
    ],
    outputs: ['computed', 'mixed'],
  };
  await readbacksOf({
    feeds: { x: tensor('float32', [3], [1, 2, 3]), flags: vector('bool', [0, 0, 1, 0, 1]) },
    nodes: [node('Scan', 'flags', 'y z', { body, num_scan_inputs: 1 })],
    outputs: ['y', 'z'],
  });
});
