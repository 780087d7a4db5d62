import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load as loadHere } from 'linnet-onnx';
import { buildModel, node, tensor } from '../support/onnx.js';
import { describeEachEntry } from './entries.js';
import { between, floats, testOperators, twice } from './operators-suite.js';

describeEachEntry(({ load, inspect }) => {
  testOperators(load);

  test('inspect counts the functions as supported', async () => {
    const lacking = async (operators) =>
      (await inspect(between, { operators })).unsupported.map(({ name }) => name);
    assert.deepEqual(await lacking({ 'my:Op': twice }), []);
    assert.deepEqual(await lacking({ 'other:Op': twice }), ['Op']);
  });

  test('what cannot be a function, or be given to one, is refused', async () => {
    await assert.rejects(load(between, { operators: { 'my:Op': 1 } }), { code: 'INVALID_INPUT' });
    const nodes = [node('my.Op', 'x', 'y', { body: { nodes: [], outputs: 'x' } })];
    const bytes = buildModel({ nodes, inputs: 'x', outputs: 'y' });
    await assert.rejects(load(bytes, { operators: { 'my:Op': twice } }), /'body' is a graph/);
  });

  test('ImageDecoder gives an empty picture for a file that is damaged or of no known format', async () => {
    const nodes = [node('ImageDecoder', 'file', 'y', { pixel_format: 'BGR' })];
    using model = await load(buildModel({ nodes, inputs: { file: 'uint8' }, outputs: 'y' }));
    const decode = async (text) => (await model.run({ file: Buffer.from(text, 'latin1') })).y;
    assert.deepEqual(
      await decode('P6 1 1 255\n\x01\x02\x03'),
      tensor('uint8', [1, 1, 3], [3, 2, 1]),
    );
    assert.deepEqual(await decode('P5 1 1 255\n\x07'), tensor('uint8', [1, 1, 3], [7, 7, 7]));
    for (const text of ['', '\x89PNG cut off', '<svg/>']) {
      assert.deepEqual((await decode(text)).dims, [0, 0, 3]);
    }
  });
});

test('runSync takes plain functions, which cannot start another runSync', async () => {
  let operator = twice;
  using model = await loadHere(between, { operators: { 'my:Op': (inputs) => operator(inputs) } });
  assert.deepEqual(model.runSync({ x: [1] }), { y: floats(2) });
  operator = async () => assert.fail('unheard');
  assert.throws(() => model.runSync({ x: [1] }), /node 'mine'.*runSync cannot wait for/);
  operator = () => model.runSync({ x: [1] });
  assert.throws(() => model.runSync({ x: [1] }), /node 'mine'.*under way/);
  operator = twice;
  assert.deepEqual(model.runSync({ x: [2] }), { y: floats(4) });
});
