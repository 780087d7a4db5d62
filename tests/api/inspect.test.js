// `inspect` may not promise what `load` refuses.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as main from 'linnet-onnx';
import { buildModel, float, node, reference, tensor, vector } from '../support/onnx.js';
import { describeEachEntry } from './entries.js';

const pair = vector('float32', [1, 2]);
const model = (nodes, rest) => buildModel({ inputs: 'x', nodes, outputs: 'y', ...rest });
const activated = (activation) =>
  node('com.microsoft.FusedGemm', 'x x', 'y', { activation }, 'odd');
const branch = { nodes: [activated('Unheard')], outputs: 'y' };
const passesOn = {
  name: 'my.F',
  inputs: 'x',
  outputs: 'y',
  attributes: 'kind',
  nodes: [activated(reference('kind', 'STRING'))],
};

describeEachEntry(({ load, inspect }) => {
  test('a node that load refuses is listed, with the same reason', async () => {
    for (const [name, bytes] of [
      ['FusedGemm', model([activated('Unheard')])],
      [
        'FusedGemm',
        model([node('If', 'x', 'z', { then_branch: branch, else_branch: branch })], {
          outputs: 'z',
        }),
      ],
      [
        'FusedGemm',
        model([node('my.F', 'x', 'y', { kind: 'Unheard' })], { functions: [passesOn] }),
      ],
      ['QMoE', model([node('com.microsoft.QMoE', Array(16).fill('x'), 'y')])],
      ['Neg', model([node('Neg', 'x x', 'y')])],
      ['Neg', model([node('Neg', 'x', 'y z')])],
      ['Softmax', model([node('Softmax', 'x', 'y', { axis: float(0.5) })])],
      ['ConstantOfShape', model([node('ConstantOfShape', 'x', 'y', { value: pair })])],
    ]) {
      const { message } = await load(bytes).then(assert.fail, (error) => error);
      const { unsupported, refusal } = await inspect(bytes);
      const listed = unsupported.map((use) => [use.name, use.supported, use.reason]);
      assert.deepEqual([listed, refusal], [[[name, false, message]], message]);
    }
  });

  test('a fault outside the operators is reported too', async () => {
    for (const bytes of [
      model([node('Add', 'x y', 'y')]),
      model([node('Neg', 'ghost', 'y')]),
      model([node('Neg', 'w', 'y')], { initializers: { w: { ...pair, dims: [3] } } }),
    ]) {
      const { message } = await load(bytes).then(assert.fail, (error) => error);
      const { unsupported, refusal } = await inspect(bytes);
      assert.deepEqual([unsupported, refusal], [[], message]);
    }
  });
});

test('one refusal does not hide the next', async () => {
  const nodes = [node('my.Op', 'x', 'a'), node('Neg', 'a a', 'b'), node('Abs', 'b', 'c')];
  const { unsupported, refusal } = await main.inspect(model([...nodes, activated('Unheard')]));
  assert.deepEqual(
    unsupported.map(({ name }) => name),
    ['Op', 'Neg', 'FusedGemm'],
  );
  assert.match(refusal, /unsupported operators: Op/);
});

test('no kind of weight is kept for it', async () => {
  const dims = [2 ** 20];
  const large = { ...tensor('float32', [1], [0]), dims, data: new Float32Array(dims[0]) };
  const bytes = model(
    [node('Constant', '', 'c', { value: large }), node('Sum', 'c raw typed far sparse', 'y')],
    {
      initializers: {
        raw: large,
        typed: { ...large, typed: true },
        far: { ...large, external: { location: 'w.bin' } },
        sparse: { values: pair, indices: vector('int64', [0, 1]), dims },
      },
    },
  );
  assert.equal((await main.inspect(bytes, { maxMemory: 2 ** 20 })).refusal, null);
});
