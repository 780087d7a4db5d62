// Files that bend the format, and that onnxruntime loads all the same.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inspect, load } from 'linnet-onnx';
import { assertSurvivesFailures } from '../native/exhaust.js';
import { modelOf, oneNode, runModel } from '../support/differential.js';
import { assertClose, bytesOf, encode, modelMessage, node, vector } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';
import { tensorMessage } from '../support/protobuf.js';

const pair = (value) => vector('float32', [value, value]);
const x = vector('float32', [1, 2]);
const add = node('Add', 'x w', 'y');
const constant = (value) => node('Constant', '', 'w', { value: pair(value) });

function edited(description, edit = () => {}) {
  const message = modelMessage({ inputs: { x }, outputs: 'y', ...description });
  edit(message);
  return encode('ModelProto', message);
}

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >> 7)]);
const field = (id, ...parts) => {
  const bytes = Buffer.concat(parts);
  return Buffer.concat([Uint8Array.of((id << 3) | 2, ...varint(bytes.length)), bytes]);
};
const [GRAPH, INITIALIZER, FLOAT_DATA, RAW_DATA, DOUBLE_DATA] = [7, 5, 4, 9, 10];
const floats = (...values) => bytesOf(Float32Array.from(values));
const oneFloat = (value) => Uint8Array.of((FLOAT_DATA << 3) | 5, ...floats(value));

/** A model whose weight `w` comes in a second graph field, with these fields for its data. */
function withWeight(fields, { dataType = 1, dims = [2], nodes = [add] } = {}) {
  const head = encode('TensorProto', { name: 'w', dataType, dims });
  return Buffer.concat([edited({ nodes }), field(GRAPH, field(INITIALIZER, head, ...fields))]);
}

const onlyImport = (domain) => (model) => {
  model.opsetImport = model.opsetImport.filter((entry) => entry.domain === domain);
};
const again = (model) => model.graph.initializer.push(tensorMessage(pair(20), 'w'));
const sparse = { values: vector('float32', [30]), indices: vector('int64', [0]), dims: [2] };

for (const [title, [bytes, y]] of Object.entries({
  'com.microsoft without its import': [
    edited({ nodes: [node('com.microsoft.QuickGelu', 'x', 'y', { alpha: 0 })] }, onlyImport('')),
    [0.5, 1],
  ],
  // Only later opsets of the domain have these attributes.
  'ai.onnx.ml without its import': [
    edited(
      {
        nodes: [
          node('ai.onnx.ml.LabelEncoder', 'x', 'y', {
            keys_floats: x.data,
            values_floats: [7.5, 8.5],
          }),
        ],
      },
      onlyImport(''),
    ),
    [7.5, 8.5],
  ],
  'ai.onnx without its import': [
    edited(
      { nodes: [node('Neg', 'x', 'y')], opset: { 'ai.onnx.ml': 3 } },
      onlyImport('ai.onnx.ml'),
    ),
    [-1, -2],
  ],
  'an initializer twice': [
    edited({ nodes: [add], initializers: { w: pair(10) } }, again),
    [21, 22],
  ],
  'an initializer twice, which is an input too': [
    edited({ nodes: [add], inputs: { x, w: x }, initializers: { w: pair(10) } }, again),
    [21, 22],
  ],
  'a Constant twice': [edited({ nodes: [constant(10), add, constant(20)] }), [21, 22]],
  'a Constant that is an initializer too': [
    edited({ nodes: [constant(20), add], initializers: { w: pair(10) } }),
    [21, 22],
  ],
  'a Constant that is an input too': [
    edited({ nodes: [constant(20), add], inputs: { w: x, x } }),
    [21, 22],
  ],
  'a Constant that is a sparse initializer too': [
    edited({ nodes: [constant(20), add], initializers: { w: sparse } }),
    [31, 2],
  ],
  'a graph in two fields': [withWeight([field(RAW_DATA, floats(10, 20))]), [11, 22]],
  'float_data in two chunks': [
    withWeight([field(FLOAT_DATA, floats(10)), field(FLOAT_DATA, floats(20))]),
    [11, 22],
  ],
  'float_data that is packed in part': [
    withWeight([oneFloat(10), field(FLOAT_DATA), field(FLOAT_DATA, floats(20))]),
    [11, 22],
  ],
  'float_data that is not packed': [
    withWeight([1, 2, 3, 4, 5].map(oneFloat), { dims: [5], nodes: [node('Neg', 'w', 'y')] }),
    [-1, -2, -3, -4, -5],
  ],
  'double_data in two chunks': [
    withWeight(
      [10, 20].map((value) => field(DOUBLE_DATA, bytesOf(Float64Array.of(value)))),
      { dataType: 11, nodes: [node('Cast', 'w', 'y', { to: 1 })] },
    ),
    [10, 20],
  ],
  'raw_data twice, between float_data': [
    withWeight([
      oneFloat(1),
      field(RAW_DATA, floats(2, 3, 4)),
      field(RAW_DATA, floats(10, 20)),
      oneFloat(5),
    ]),
    [11, 22],
  ],
  'a stash_type of 0': [
    edited({
      nodes: [node('LayerNormalization', 'x w', 'y', { stash_type: 0, epsilon: 0 })],
      initializers: { w: pair(3) },
    }),
    [-3, 3],
  ],
})) {
  test(`${title} loads as in onnxruntime`, async () => {
    const expected = { y: vector('float32', y) };
    assertClose({ ...(await runPeer(bytes, { x })) }, expected);
    assertClose(await runModel(bytes, { x }), expected);
    assertClose(await runModel(bytes, { x }, { native: true }), expected);
    assert.equal((await inspect(bytes)).refusal, null);
    await assertSurvivesFailures(bytes, { x }, title);
  });
}

test('a constant may not take the name of what a node or a call gives', async () => {
  const twice = { code: 'INVALID_MODEL', message: /'w' is defined twice/ };
  const functions = [{ name: 'my.F', inputs: 'w', outputs: 'w', nodes: [constant(20)] }];
  const initializers = { v: pair(10) };
  for (const nodes of [[constant(10), node('Neg', 'x', 'w'), add], [node('my.F', 'v', 'y')]]) {
    await assert.rejects(load(edited({ nodes, functions, initializers })), twice);
  }
});

test('floats are not taken for the bits of another type', async () => {
  const bytes = withWeight([field(FLOAT_DATA, floats(1, 2))], { dataType: 6 });
  await assert.rejects(load(bytes), { code: 'INVALID_MODEL', message: /'w'.*0 values/ });
});

test('a graph in countless fields is refused before merging them takes long', async () => {
  const part = field(GRAPH, field(1, field(4, Buffer.from('Neg'))));
  const bytes = Buffer.concat([modelOf(oneNode('Neg', [x])), ...Array(100e3).fill(part)]);
  await assert.rejects(load(bytes), { code: 'LIMIT', message: /more parts/ });
});
