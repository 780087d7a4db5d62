// Ten times the model takes about ten times the memory and the work, counted in basic blocks.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { buildModel, node, scalar, tensor, vector } from '../support/onnx.js';
import { loadNatively } from './engine.js';

const x = tensor('float32', [1, 4], [1, 2, 3, 4]);
const range = (length, make) => Array.from({ length }, (_, index) => make(index));
const step = (operator, index, ...others) =>
  node(operator, [`v${index}`, ...others], [`v${index + 1}`]);
const chain = (nodes, rest) => ({ nodes, outputs: [`v${nodes.length}`], ...rest });
const weights = (count) =>
  Object.fromEntries(range(count, (index) => [`w${index}`, scalar('float32', index)]));

function forest(trees) {
  const perNode = (values) => range(3 * trees, (index) => values[index % 3]);
  const attributes = {
    n_targets: 1,
    nodes_treeids: range(3 * trees, (index) => Math.floor(index / 3)),
    nodes_nodeids: perNode([0, 1, 2]),
    nodes_modes: perNode(['BRANCH_LEQ', 'LEAF', 'LEAF']),
    nodes_featureids: perNode([1, 0, 0]),
    nodes_values: perNode([0.5, 0, 0]),
    nodes_truenodeids: perNode([1, 0, 0]),
    nodes_falsenodeids: perNode([2, 0, 0]),
    target_treeids: range(2 * trees, (index) => index >> 1),
    target_nodeids: range(2 * trees, (index) => 1 + (index % 2)),
    target_ids: range(2 * trees, () => 0),
    target_weights: range(2 * trees, () => 0.5),
  };
  return chain([node('ai.onnx.ml.TreeEnsembleRegressor', 'v0', 'v1', attributes)]);
}

function calls(count, nameOf) {
  const body = { inputs: 'v0', outputs: 'v1', nodes: [step('Neg', 0)] };
  const functions = range(count, (index) => ({ name: nameOf(index), ...body }));
  return chain(
    range(count, (index) => step(nameOf(index), index)),
    { functions },
  );
}

// The smaller size, and the model of a size.
const SHAPES = {
  'a chain of nodes': [
    10000,
    (n) =>
      chain(
        range(n, (i) => (i % 2 ? step('Relu', i) : step('Add', i, `w${i}`))),
        { initializers: weights(n) },
      ),
  ],
  'an ensemble of trees': [1000, forest],
  'nodes in reverse order': [2000, (n) => chain(range(n, (i) => step('Neg', i)).reverse())],
  'a chain of identities': [2000, (n) => chain(range(n, (i) => step('Identity', i)))],
  'a chain of transposes': [2000, (n) => chain(range(n, (i) => step('Transpose', i)))],
  'a chain of constants': [
    2000,
    (n) =>
      chain(
        range(n, (i) => step('Neg', i)),
        { inputs: {}, initializers: { v0: x } },
      ),
  ],
  'products that share a weight': [
    2000,
    (n) =>
      chain(
        range(n, (i) => step('MatMul', i, 'w')),
        { initializers: { w: tensor('float32', [4, 4], () => 0.25) } },
      ),
  ],
  'many readers of one value': [
    2000,
    (n) => ({
      nodes: [
        ...range(n, (i) => node('Mul', ['v0', `w${i}`], [`p${i}`])),
        node(
          'Concat',
          range(n, (i) => `p${i}`),
          'y',
          { axis: 0 },
        ),
      ],
      initializers: weights(n),
      outputs: 'y',
    }),
  ],
  'many equal nodes that are outputs': [
    2000,
    (n) => ({
      nodes: range(n, (i) => node('Neg', 'v0', `y${i}`)),
      outputs: range(n, (i) => `y${i}`),
    }),
  ],
  'a chain of branches': [
    1000,
    (n) => {
      const branch = (i) => ({ nodes: [node('Neg', `v${i}`, `inner${i}`)], outputs: `inner${i}` });
      const choose = (i) =>
        node('If', 'yes', `v${i + 1}`, { then_branch: branch(i), else_branch: branch(i) });
      return chain(range(n, choose), { initializers: { yes: scalar('bool', 1) } });
    },
  ],
  'the trips of a loop': [
    2000,
    (n) => {
      const nodes = [node('Identity', 'go', 'again'), node('Neg', 'v0', 'item')];
      const body = { inputs: 'i go', nodes, outputs: 'again item' };
      return chain([node('Loop', 'n _', 'v1', { body })], {
        initializers: { n: vector('int64', [n]) },
      });
    },
  ],
  'many functions': [1000, (n) => calls(n, (i) => `local.F${i}`)],
  'overloads of one function': [1000, (n) => calls(n, (i) => `local.F:${i}`)],
};

async function usageOf(graph) {
  const model = await loadNatively(buildModel({ inputs: { v0: x }, ...graph }), { threads: 1 });
  await model.run({ v0: x });
  const usage = await model.usage();
  await model.dispose();
  return usage;
}

for (const [name, [size, make]] of Object.entries(SHAPES)) {
  test(`load and run grow linearly with ${name}`, async () => {
    // The first is only to clear the counts.
    await usageOf(make(2));
    const [small, large] = [await usageOf(make(size)), await usageOf(make(10 * size))];
    for (const measure of ['work', 'peakBytes']) {
      const factor = large[measure] / small[measure];
      assert.ok(factor < 14, `${measure} grows ${factor} times, to ${large[measure]}`);
    }
  });
}
