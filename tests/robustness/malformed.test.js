import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { constant, modelOf, oneNode } from '../support/differential.js';
import { encode, float, modelMessage, node, scalar, tensor, vector } from '../support/onnx.js';
import { refusals } from './refusals.js';

const x = vector('float32', [1, 2]);
const graph = (nodes, rest) => ({ feeds: { x }, nodes, outputs: 'y', ...rest });
const weight = (w) => graph([node('Identity', 'w', 'y')], { initializers: { w } });
const calling = (name, callee) => ({
  name,
  inputs: 'a',
  outputs: 'b',
  nodes: [node(callee, 'a', 'b')],
});
const invalid = (message, model) => ['INVALID_MODEL', message, model];

const edited = (description, edit) => () => {
  const message = modelMessage({ inputs: { x }, ...description });
  edit(message);
  return encode('ModelProto', message);
};

const branch = { nodes: [node('Neg', 'y', 'inner')], outputs: 'inner' };

refusals({
  'a cycle': invalid(
    /first.*cycle/,
    graph([node('Add', 'x t', 'y', {}, 'first'), node('Neg', 'y', 't')]),
  ),
  'a node that reads itself': invalid(/cycle/, graph([node('Add', 'x y', 'y')])),
  'a cycle through a subgraph': invalid(
    /cycle/,
    graph([node('If', 'c', 'y', { then_branch: branch, else_branch: branch })], {
      initializers: { c: scalar('bool', 1) },
    }),
  ),
  'an undefined input': invalid(/'ghost' is never defined/, graph([node('Neg', 'ghost', 'y')])),
  'an undefined output': invalid(/'y' is never defined/, graph([node('Neg', 'x', 't')])),
  'a value with two producers': invalid(
    /'y' is defined twice/,
    graph([node('Neg', 'x', 'y'), node('Abs', 'x', 'y')]),
  ),
  'a node that overwrites an input': invalid(
    /'x' is defined twice/,
    graph([node('Neg', 'x', 'x'), node('Abs', 'x', 'y')]),
  ),
  'a recursive function': invalid(
    /'F' is recursive/,
    graph([node('local.F', 'x', 'y')], { functions: [calling('local.F', 'local.F')] }),
  ),
  'functions that call each other': invalid(
    /is recursive/,
    graph([node('local.F', 'x', 'y')], {
      functions: [calling('local.F', 'local.G'), calling('local.G', 'local.F')],
    }),
  ),
  'a call with too many inputs': invalid(
    /function 'F'/,
    graph([node('local.F', 'x x', 'y')], { functions: [calling('local.F', 'Neg')] }),
  ),
  'a float for an integer attribute': invalid(
    /Softmax.*'axis'/,
    oneNode('Softmax', [x], { axis: float(0.5) }),
  ),
  'a string for a list attribute': invalid(
    /Transpose.*'perm'/,
    oneNode('Transpose', [x], { perm: 'back' }),
  ),
  'a number for a subgraph': invalid(
    /If.*'then_branch'/,
    oneNode('If', [scalar('bool', 1)], { then_branch: 1, else_branch: 1 }),
  ),
  'a missing attribute': invalid(/Cast.*'to'/, oneNode('Cast', [x])),
  'an unknown mode': invalid(
    /Pad.*'mirror'/,
    oneNode('Pad', [x, constant(vector('int64', [1, 1]))], { mode: 'mirror' }),
  ),
  'too few inputs': invalid(/Add/, oneNode('Add', [x])),
  'too many outputs': invalid(/Neg/, oneNode('Neg', [x], {}, { outputs: 2 })),
  'raw data shorter than its dims': invalid(/'w'.*8 bytes.*12/, weight({ ...x, dims: [3] })),
  'typed data longer than its dims': invalid(
    /'w'.*2 values.*1/,
    weight({ ...vector('int64', [1, 2]), dims: [1], typed: true }),
  ),
  'fewer strings than dims say': invalid(/'w'/, weight({ ...vector('string', ['a']), dims: [2] })),
  'a negative dimension': invalid(/'w'.*-2 is negative/, weight({ ...x, dims: [-2] })),
  'dims whose product wraps to the size of the data': invalid(
    /'w'/,
    weight({ ...x, dims: [2 ** 30 + 1, 2] }),
  ),
  'dims whose product wraps to zero': invalid(
    /'w'/,
    weight({ ...vector('float32', []), dims: [65536, 65536, 65536, 65536] }),
  ),
  'a sparse index out of range': invalid(
    /index 4 is outside/,
    weight({ values: x, indices: vector('int64', [0, 4]), dims: [4] }),
  ),
  'an element type of zero': invalid(
    /'w'.*type 0/,
    edited(weight(x), (model) => {
      model.graph.initializer[0].dataType = 0;
    }),
  ),
  'a domain that is not imported': invalid(
    /does not import/,
    edited(graph([node('Neg', 'x', 'y')]), (model) => {
      model.opsetImport = [];
    }),
  ),
  'a tree that loops': invalid(
    /TreeEnsembleRegressor/,
    oneNode('ai.onnx.ml.TreeEnsembleRegressor', [tensor('float32', [1, 1], [0])], {
      n_targets: 1,
      nodes_treeids: [0, 0, 0],
      nodes_nodeids: [0, 1, 2],
      nodes_modes: ['BRANCH_LEQ', 'BRANCH_LEQ', 'LEAF'],
      nodes_featureids: [0, 0, 0],
      nodes_values: [0.5, 0.5, 0],
      nodes_truenodeids: [1, 1, 0],
      nodes_falsenodeids: [2, 2, 0],
      target_treeids: [0],
      target_nodeids: [2],
      target_ids: [0],
      target_weights: [0.5],
    }),
  ),
});

test('a file cut off at any byte is refused', async () => {
  const bytes = modelOf(graph([node('Add', 'x w', 'y')], { initializers: { w: x } }));
  for (let size = 0; size < bytes.length; size++) {
    await assert.rejects(load(bytes.subarray(0, size)), { code: 'INVALID_MODEL' }, `${size} bytes`);
  }
});
