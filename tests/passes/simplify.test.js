import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, run } from '../support/differential.js';
import { assertClose, createRandom, node, scalar, tensor, vector } from '../support/onnx.js';
import { nodesOf, operatorsRun, overriding } from './rewrites.js';

const x = createRandom(1).tensor('float32', [2, 3]);
const w = vector('float32', [1, 2, 3]);

async function checkRuns(testCase, operators) {
  await check(testCase);
  assert.deepEqual(await operatorsRun(testCase), operators);
}

const branch = (lines, output) => ({ nodes: nodesOf(lines), outputs: [output] });

test('identities go, even between an input and an output', () =>
  checkRuns(
    { nodes: nodesOf(['Identity x: a', 'Dropout a: y']), feeds: { x }, outputs: ['y'] },
    [],
  ));

test('a Dropout whose mask is read stays', () =>
  checkRuns({ nodes: nodesOf(['Dropout x: y mask']), feeds: { x }, outputs: ['y', 'mask'] }, [
    'Dropout',
  ]));

const folded = { nodes: nodesOf(['Cos w: c', 'Sin c: s', 'Max x s: y']), outputs: ['y', 'c'] };

test('nodes on constants are folded', () =>
  checkRuns({ ...folded, feeds: { x }, initializers: { w } }, ['Max']));

test('a large weight that is normalised in the graph is folded', () => {
  const lines = ['ReduceL2 v: norm', 'Div v norm: unit', 'MatMul x unit: y'];
  const initializers = { v: createRandom(2).tensor('float32', [3, 4000]) };
  return checkRuns({ nodes: nodesOf(lines), feeds: { x }, initializers, outputs: ['y'] }, [
    'MatMul',
  ]);
});

test('a weight is held once in each form, however many nodes read it so', async () => {
  const random = createRandom(3);
  const steps = Array.from({ length: 30 }, (_, i) => [
    `Transpose w: t${i}`,
    `MatMul v${i} t${i}: a${i}`,
    `MatMul a${i} w: b${i}`,
    `Gemm b${i} w: v${i + 1}`,
  ]);
  const testCase = {
    nodes: nodesOf(steps.flat(), { Gemm: { transB: 1 } }),
    feeds: { v0: random.tensor('float32', [1, 512]) },
    initializers: { w: tensor('float32', [512, 512], () => 1 / 512) },
    outputs: ['v30'],
  };
  const lean = await run(testCase, { threads: 1, maxMemory: 8 * 2 ** 20 });
  assertClose(lean, await run(testCase, { threads: 1, optimize: false }));
});

test('an initializer that a feed may override is not folded', async () => {
  const testCase = { ...folded, feeds: { x }, initializers: { w } };
  await checkRuns(await overriding(testCase, 'w', vector('float32', [4, 5, 6])), [
    'Cos',
    'Sin',
    'Max',
  ]);
});

test('random numbers are neither folded nor merged', async () => {
  const nodes = nodesOf(['RandomUniformLike w: a', 'RandomUniformLike w: b']);
  const { a, b } = await run({ nodes, initializers: { w }, outputs: ['a', 'b'] });
  assert.notDeepEqual(a.data, b.data);
});

test('a constant that would be much larger than the model is made in the run', async () => {
  const testCase = {
    nodes: nodesOf(['ConstantOfShape shape: big', 'Size big: y']),
    initializers: { shape: vector('int64', [1000, 1000]) },
    outputs: ['y'],
  };
  await checkRuns(testCase, ['ConstantOfShape', 'Size']);
});

test('a node that fails to fold fails only a run that reaches it', async () => {
  const branches = {
    then_branch: branch(['Gather w index: bad'], 'bad'),
    else_branch: branch(['Neg w: good'], 'good'),
  };
  const taking = (choice) =>
    run({
      nodes: [node('If', 'choice', 'y', branches)],
      feeds: { choice: scalar('bool', choice) },
      initializers: { w, index: vector('int64', [7]) },
      outputs: ['y'],
    });
  assert.deepEqual([...(await taking(0)).y.data], [-1, -2, -3]);
  await assert.rejects(taking(1), { code: 'RUN_FAILED', message: /Gather/ });
});

test('an If on a constant becomes its branch, which is folded in turn', async () => {
  const branches = {
    then_branch: branch(['Cos w: c', 'Max x c: t'], 't'),
    else_branch: branch(['Sin x: e'], 'e'),
  };
  for (const choice of [0, 1]) {
    const nodes = [node('Not', 'choice', 'inverse'), node('If', 'inverse', 'y', branches)];
    const initializers = { w, choice: scalar('bool', choice) };
    await checkRuns({ nodes, feeds: { x }, initializers, outputs: ['y'] }, [
      choice ? 'Sin' : 'Max',
    ]);
  }
});

test('a node that only the branch not taken read stands in the way of no fusion', () => {
  const branches = {
    then_branch: branch(['Relu a: t'], 't'),
    else_branch: branch(['Sin c: e'], 'e'),
  };
  const nodes = [...nodesOf(['MatMul x w: a', 'Cos a: c']), node('If', 'yes', 'y', branches)];
  const initializers = { w, yes: scalar('bool', 1) };
  return checkRuns({ nodes, feeds: { x }, initializers, outputs: ['y'] }, ['MatMul']);
});

test('equal nodes are merged, and those that differ in anything are not', async () => {
  const pair = (first, second, initializers = {}) => ({
    nodes: [first, second],
    feeds: { x },
    initializers,
    outputs: ['a', 'b'],
  });
  const elu = (output, alpha) => node('Elu', 'x', output, { alpha });
  await checkRuns(pair(elu('a', 2), elu('b', 2)), ['Elu']);
  await checkRuns(pair(elu('a', 2), elu('b', 3)), ['Elu', 'Elu']);
  const maxima = nodesOf(['Max x u: a', 'Max x v: b']);
  const u = scalar('float32', 0.5);
  await checkRuns(pair(...maxima, { u, v: u }), ['Max']);
  await checkRuns(pair(...maxima, { u, v: scalar('float32', 0.25) }), ['Max', 'Max']);
  const deeper = { ...u, dims: [1, 1, 1] };
  await checkRuns(pair(...maxima, { u, v: deeper }), ['Max', 'Max']);
});

test('a node that one branch reads runs only with that branch', async () => {
  const reading = (otherwise, outputs = ['y']) => ({
    nodes: [
      node('Cos', 'x', 'c'),
      node('If', 'choice', 'y', {
        then_branch: branch(['Sin c: t'], 't'),
        else_branch: branch([`Floor ${otherwise}: e`], 'e'),
      }),
    ],
    feeds: { x, choice: scalar('bool', 0) },
    outputs,
  });
  await checkRuns(reading('x'), ['If', 'Floor']);
  await checkRuns(reading('c'), ['Cos', 'If', 'Floor']);
  await checkRuns(reading('x', ['y', 'c']), ['Cos', 'If', 'Floor']);
});
