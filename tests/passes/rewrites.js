// What the tests of graph rewrites share.
import assert from 'node:assert/strict';
import { load } from 'linnet-onnx';
import { onGpu } from '../support/binaries.js';
import { modelOf } from '../support/differential.js';
import { node, scalar } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';

/** `'Sub x mean: d'` as a node; attributes come from `attributes`, by output or else by operator. */
export const nodesOf = (lines, attributes = {}) =>
  lines.filter(Boolean).map((line) => {
    const [, operator, inputs, outputs] = line.match(/(\S+) (.*): (.*)/);
    return node(operator, inputs, outputs, attributes[outputs] ?? attributes[operator]);
  });

/** The operators that an optimised run executes, on the device under test. */
export async function operatorsRun(testCase) {
  const model = await load(modelOf(testCase), { threads: 1, device: onGpu ? 'gpu' : 'cpu' });
  try {
    return (await model.profile(testCase.feeds)).map(({ operator }) => operator);
  } finally {
    model.dispose();
  }
}

export async function assertRuns(testCase, operator, expected) {
  const operators = await operatorsRun(testCase);
  assert.equal(operators.includes(operator), expected, `${operator} in ${operators}`);
}

/** The same case, once for each way in which something else can read the value `name`. */
export function withOtherReaders(testCase, name) {
  const adding = (extra, feeds) => ({
    ...testCase,
    nodes: [...testCase.nodes, extra],
    feeds: { ...testCase.feeds, ...feeds },
    outputs: [...testCase.outputs, 'extra'],
  });
  const branch = (output) => ({ nodes: [node('Neg', name, output)], outputs: [output] });
  const branches = { then_branch: branch('if_true'), else_branch: branch('if_false') };
  return [
    { ...testCase, outputs: [...testCase.outputs, name] },
    adding(node('Neg', name, 'extra')),
    adding(node('If', 'choice', 'extra', branches), { choice: scalar('bool', 1) }),
  ];
}

/** The case with an initializer overridden by a feed, which the peer takes only as an initializer. */
export async function overriding(testCase, name, value) {
  const replaced = { ...testCase, initializers: { ...testCase.initializers, [name]: value } };
  const expected = await runPeer(modelOf(replaced), testCase.feeds);
  return { ...testCase, feeds: { ...testCase.feeds, [name]: value }, expected };
}
