// Ten times the model takes about ten times the memory and the work, counted in basic blocks.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { nodesOf } from '../passes/rewrites.js';
import { buildModel, node, scalar, tensor, vector } from '../support/onnx.js';
import { range } from '../support/shapes.js';
import { loadNatively } from './engine.js';

const x = tensor('float32', [1, 4], [1, 2, 3, 4]);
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

/** The condition is a constant unless it is among the `inputs`. */
function branches(count, inputs) {
  const branch = (i) => ({ nodes: [node('Neg', `v${i}`, `inner${i}`)], outputs: `inner${i}` });
  const choose = (i) =>
    node('If', 'yes', `v${i + 1}`, { then_branch: branch(i), else_branch: branch(i) });
  return chain(range(count, choose), {
    inputs: { v0: x, ...inputs },
    initializers: { yes: scalar('bool', 1) },
  });
}

/** A chain of `count` blocks. In `lines`, `x` and `y` are a block's input and output. */
function blocks(count, lines, { input, initializers, attributes }) {
  const block = (index) => {
    const ends = { x: `v${index}`, y: `v${index + 1}` };
    const rename = (name) => ends[name] ?? (initializers[name] ? name : `${name}${index}`);
    return nodesOf(lines, attributes).map((each) => ({
      ...each,
      inputs: each.inputs.map(rename),
      outputs: each.outputs.map(rename),
    }));
  };
  return { nodes: range(count, block).flat(), outputs: [`v${count}`], initializers, input };
}

/** The node makes `item`: a scan output, or the next `list` if the loop carries one. */
function loop(trips, inner, carriesList) {
  const body = {
    inputs: carriesList ? 'i go list' : 'i go',
    nodes: [node('Identity', 'go', 'again'), inner],
    outputs: 'again item',
  };
  const inputs = carriesList ? 'n _ empty' : 'n _';
  return {
    nodes: [node('SequenceEmpty', [], 'empty'), node('Loop', inputs, 'y', { body })],
    initializers: { n: vector('int64', [trips]) },
    outputs: 'y',
  };
}

const append = (list, longer) => node('SequenceInsert', [list, 'v0'], [longer]);

/** An If that makes `result` of the loop's list, by the node that each branch gives for a name. */
function choose(result, ...makers) {
  const [then_branch, else_branch] = makers.map((make, index) => ({
    nodes: [make(`${result}${index}`)],
    outputs: `${result}${index}`,
  }));
  return node('If', 'go', result, { then_branch, else_branch });
}
const appends = (name) => append('list', name);
const keeps = (name) => node('Identity', 'list', name);

/** One node, whose first input is fed. */
const alone = (operator, input, constants, attributes, outputs = 'y') => ({
  nodes: [node(operator, ['v0', ...Object.keys(constants)], outputs, attributes)],
  input,
  initializers: constants,
  outputs,
});
const scattered = (...dims) => tensor('float32', dims, (index) => Math.sin(index * index));

function disjointBoxes(count, cornerOf, sides = [0.75, 0.75]) {
  const boxes = range(count, cornerOf).map(([y, x]) => [y, x, y + sides[0], x + sides[1]]);
  return alone('NonMaxSuppression', tensor('float32', [1, count, 4], boxes.flat()), {
    scores: scattered(1, 1, count),
    limit: vector('int64', [count]),
  });
}

const quarters = (...dims) => tensor('float32', dims, () => 0.25);
const half = scalar('float32', 0.5);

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
  'a chain of certain branches': [1000, (n) => branches(n, {})],
  'a chain of open branches': [1000, (n) => branches(n, { yes: 'bool' })],
  'the trips of a loop': [2000, (n) => loop(n, node('Neg', 'v0', 'item'))],
  'a sequence that a loop appends to': [
    2000,
    (n) => loop(n, node('SequenceInsert', 'list v0', 'item'), true),
  ],
  'a sequence that one branch in a loop appends to': [
    2000,
    (n) => loop(n, choose('item', appends, keeps), true),
  ],
  'a sequence that all of the nested branches in a loop append to': [
    2000,
    (n) =>
      loop(
        n,
        choose('item', (name) => choose(name, appends, appends), appends),
        true,
      ),
  ],
  'a sequence that a loop in a loop appends to': [
    2000,
    (n) => {
      const body = { inputs: 'j on short', nodes: [append('short', 'long')], outputs: 'on long' };
      const outer = loop(n, node('Loop', 'two _ list', 'item', { body }), true);
      return { ...outer, initializers: { ...outer.initializers, two: scalar('int64', 2) } };
    },
  ],
  ...Object.fromEntries(
    ['ij,kj,kl->il', 'ij,kl,kj->il', 'ij,kl,mn->jln', 'ij,kj,ml,kl,mn->in'].map((equation) => [
      `the rows of Einsum ${equation}`,
      [
        300,
        (n) => {
          const others = equation.match(/,/g).map((_, i) => [`w${i}`, scattered(n, 4)]);
          return alone('Einsum', scattered(n, 4), Object.fromEntries(others), { equation });
        },
      ],
    ]),
  ),
  'disjoint boxes in a grid': [3000, (n) => disjointBoxes(n, (i) => [Math.floor(i / 99), i % 99])],
  'disjoint boxes in a row': [3000, (n) => disjointBoxes(n, (i) => [0, i])],
  'disjoint boxes that are long and thin': [
    3000,
    (n) => disjointBoxes(n, (i) => [i, 1e5 * Math.sin(i * i)], [0.75, 4e5]),
  ],
  'the k of TopK': [
    2000,
    (n) => alone('TopK', scattered(2 * n), { k: vector('int64', [n]) }, {}, 'y at'),
  ],
  'a chain of scalings after a product': [
    1000,
    (n) =>
      chain([step('MatMul', 0, 'w'), ...range(n, (i) => step('Mul', i + 1, 'half'))], {
        initializers: { w: quarters(4, 4), half },
      }),
  ],
  'gates that are scaled much later': [
    500,
    (n) => ({
      nodes: nodesOf([
        ...range(n, (i) => [
          `Cos v${i}: v${i + 1}`,
          `Sigmoid v${i}: s${i}`,
          `Mul s${i} half: g${i}`,
          `Mul v${i} g${i}: p${i}`,
        ]).flat(),
        ...range(n, (i) => `Div p${i} half: y${i}`),
      ]),
      initializers: { half },
      outputs: range(n, (i) => `y${i}`),
    }),
  ],
  'residual convolutions': [
    200,
    (n) =>
      blocks(
        n,
        [
          'Conv x w: a',
          'BatchNormalization a r r r r: b',
          'Sigmoid b: c',
          'Mul b c: d',
          'Add d x: y',
        ],
        { input: quarters(1, 4, 2, 2), initializers: { w: quarters(4, 4, 1, 1), r: quarters(4) } },
      ),
  ],
  'transformer layers': [
    100,
    (n) =>
      blocks(
        n,
        [
          ...['MatMul x w: q', 'Transpose x: k', 'MatMul q k: s', 'Mul s half: t', 'Softmax t: p'],
          ...['MatMul p x: a', 'ReduceMean a last: m', 'Sub a m: d', 'Mul d d: e'],
          ...['ReduceMean e last: f', 'Add f half: g', 'Sqrt g: h', 'Div d h: y'],
        ],
        {
          input: quarters(1, 3, 4),
          initializers: { w: quarters(4, 4), half, last: vector('int64', [-1]) },
          attributes: { Transpose: { perm: [0, 2, 1] } },
        },
      ),
  ],
  'quantised layers': [
    200,
    (n) =>
      blocks(
        n,
        [
          ...['QuantizeLinear x half zero: q', 'DequantizeLinear q half zero: a'],
          ...['DequantizeLinear w half zero: b', 'MatMul a b: y'],
        ],
        { initializers: { w: tensor('int8', [4, 4], () => 1), half, zero: scalar('int8', 0) } },
      ),
  ],
  'many functions': [1000, (n) => calls(n, (i) => `local.F${i}`)],
  'overloads of one function': [1000, (n) => calls(n, (i) => `local.F:${i}`)],
};

async function usageOf({ input = x, ...graph }) {
  const model = await loadNatively(buildModel({ inputs: { v0: input }, ...graph }), { threads: 1 });
  await model.run({ v0: input });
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
