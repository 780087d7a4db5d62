// Large feeds are copied into the engine only when a node reads them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { buildModel, node, vector } from '../support/onnx.js';

const COUNT = 2 ** 20;
const filled = (value) => new Float32Array(COUNT).fill(value);
const floats = (names) => Object.fromEntries(names.map((name) => [name, 'float32']));

async function loaded(t, graph, options) {
  const model = await load(buildModel(graph), { threads: 1, ...options });
  t.after(() => model.dispose());
  return model;
}

test('feeds take turns with one piece of memory, and one that gives a shape takes none', async (t) => {
  const names = ['a', 'b', 'c', 'd'];
  const nodes = names.map((name) => node('ReduceMax', name, `${name}Most`));
  nodes.push(node('Shape', 'e', 'shape'));
  const outputs = 'aMost bMost cMost dMost shape';
  const graph = { inputs: floats([...names, 'e']), nodes, outputs };
  const model = await loaded(t, graph, { maxMemory: 6 * COUNT });
  const feeds = Object.fromEntries(names.map((name, i) => [name, filled(i)]));
  const results = model.runSync({ ...feeds, e: new Float32Array(4 * COUNT) });
  for (const [i, name] of names.entries()) assert.equal(results[`${name}Most`].data[0], i);
  assert.deepEqual(results.shape, vector('int64', [4 * COUNT]));
});

test('a feed that is also an output comes back whole', async (t) => {
  const nodes = [node('Neg', 'y', 'minus'), node('Neg', 'minus', 'same')];
  const model = await loaded(t, { inputs: floats(['x', 'y']), nodes, outputs: 'x same' });
  const { x, same } = await model.run({ x: filled(1), y: filled(2) });
  assert.deepEqual([x.data, same.data], [filled(1), filled(2)]);
});

for (const method of ['run', 'runSync']) {
  test(`${method} reads a feed as it was, though an operator changes it`, async (t) => {
    const x = filled(1);
    function spoil(inputs) {
      x.fill(Number.NaN);
      return inputs;
    }
    const nodes = [node('test.Spoil', 'y', 'after'), node('Add', 'x after', 'sum')];
    const graph = { inputs: floats(['x', 'y']), nodes, outputs: 'sum' };
    const model = await loaded(t, graph, { operators: { 'test:Spoil': spoil } });
    const { sum } = await model[method]({ x, y: [2] });
    assert.deepEqual(sum.data, filled(3));
  });
}

test('a run that pauses reads a feed as it was at the call', async (t) => {
  const side = Math.sqrt(COUNT);
  const nodes = Array.from({ length: 12 }, (_, i) => node('MatMul', `y${i} y${i}`, `y${i + 1}`));
  nodes.push(node('Add', 'y12 x', 'sum'));
  const model = await loaded(t, { inputs: floats(['x', 'y0']), nodes, outputs: 'sum' });
  const [x, y0] = [filled(1), filled(0)].map((data) => ({ dims: [side, side], data }));
  const running = model.run({ x, y0 });
  x.data.fill(2);
  assert.deepEqual((await running).sum.data, filled(1));
});
