// Large outputs leave the engine as soon as no node needs them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { buildModel, node, scalar, tensor, vector } from '../support/onnx.js';
import { linnetError } from './fixtures.js';

const SIDE = 1024;
const BYTES = 4 * SIDE * SIDE;
const filled = (value) => tensor('float32', [SIDE, SIDE], () => value);
const x = tensor('float32', [SIDE, SIDE], (i) => i % 251);
const mapped = (f) => ({ ...x, data: x.data.map(f) });

async function open(t, description, options) {
  const model = await load(buildModel(description), { threads: 1, ...options });
  t.after(() => model.dispose());
  return model;
}

// Each is the one before, plus 1.
const names = Array.from({ length: 8 }, (_, i) => `y${i}`);
const layers = {
  inputs: { x: 'float32' },
  initializers: { one: scalar('float32', 1) },
  nodes: names.map((name, i) => node('Add', `${names[i - 1] ?? 'x'} one`, name)),
  outputs: names,
};

test('outputs need not fit in the engine together', async (t) => {
  const model = await open(t, layers, { maxMemory: 4 * BYTES });
  for (const outputs of [await model.run({ x }), model.runSync({ x })]) {
    assert.deepEqual(Object.keys(outputs), names);
    for (const [i, name] of names.entries()) {
      assert.deepEqual(
        outputs[name],
        mapped((value) => value + i + 1),
      );
    }
  }
  await assert.rejects(
    model.run({ x }, { keep: names }),
    linnetError('OUT_OF_MEMORY', /out of memory/),
  );
});

test('a kept output stays, beside those that leave', async (t) => {
  const model = await open(t, layers);
  const { y1, y2 } = await model.run({ x }, { keep: ['y1'] });
  assert.deepEqual(
    await y1.read(),
    mapped((value) => value + 2),
  );
  assert.deepEqual(
    y2,
    mapped((value) => value + 3),
  );
});

test('an output stays while a later node or subgraph needs it', async (t) => {
  const branch = (nodes, output) => ({ nodes, outputs: [output] });
  const model = await open(t, {
    inputs: { x: 'float32', flag: 'bool' },
    nodes: [
      node('Neg', 'x', 'read'),
      node('Add', 'x x', 'passed'),
      node('Mul', 'x x', 'square'),
      node('If', 'flag', 'chosen', {
        then_branch: branch([node('Sub', 'square read', 'sum')], 'sum'),
        else_branch: branch([node('Identity', 'passed', 'same')], 'same'),
      }),
      node('Sub', 'chosen x', 'y'),
    ],
    outputs: ['read', 'passed', 'y'],
  });
  for (const flag of [1, 0]) {
    assert.deepEqual(await model.run({ x, flag: scalar('bool', flag) }), {
      read: mapped((value) => -value),
      passed: mapped((value) => 2 * value),
      y: mapped((value) => (flag ? value * value : value)),
    });
  }
});

test('views and halves leave in order and in their own type', async (t) => {
  const description = {
    inputs: { x: 'float32' },
    nodes: [
      node('Transpose', 'x', 'turned'),
      node('Cast', 'x', 'half', { to: 10 }),
      node('Add', 'half half', 'doubled'),
      node('Neg', 'x', 'last'),
    ],
    outputs: ['turned', 'doubled', 'last'],
  };
  const model = await open(t, description);
  const outputs = await model.run({ x });
  for (const name of description.outputs) {
    assert.deepEqual(outputs[name], (await model.run({ x }, { outputs: [name] }))[name]);
  }
});

test('a run that fails after an output has left leaves nothing behind', async (t) => {
  const model = await open(t, {
    inputs: { x: 'float32', shape: 'int64' },
    nodes: [node('Neg', 'x', 'a'), node('Add', 'x x', 'b'), node('Reshape', 'b shape', 'y')],
    outputs: ['a', 'y'],
  });
  await assert.rejects(model.run({ x, shape: vector('int64', [7]) }), /Reshape/);
  const outputs = await model.run({ x: filled(3), shape: vector('int64', [SIDE, SIDE]) });
  assert.deepEqual(outputs, { a: filled(-3), y: filled(6) });
});

test('large logits stay for a token to be drawn from them', async (t) => {
  const model = await open(t, {
    inputs: {
      input_ids: { type: 'int64', dims: ['batch_size', 'sequence_length'] },
      'past_key_values.0.key': { type: 'float32', dims: ['batch_size', 1, 'past', 1] },
    },
    initializers: { row: tensor('float32', [SIDE * SIDE], (i) => (i === 77 ? 1 : 0)) },
    nodes: [
      node('Cast', 'input_ids', 'id', { to: 1 }),
      node('Mul', 'id row', 'logits'),
      node('Neg', 'past_key_values.0.key', 'present.0.key'),
    ],
    outputs: ['logits', 'present.0.key'],
  });
  const tokens = [];
  for await (const token of generate(model, [1], { maxTokens: 1 })) tokens.push(token);
  assert.deepEqual(tokens, [77]);
});
