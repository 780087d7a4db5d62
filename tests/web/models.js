// Small models and files for the playground and the race.
import { dump } from 'npyjs';
import { buildModel, node, scalar, tensor, vector } from '../support/onnx.js';
import { upload } from './site.js';

const floats = (...dims) => ({ type: 'float32', dims });
const model = (description, name = 'model.onnx') =>
  upload(name, buildModel({ opset: 21, ...description }));

export const sum = model({
  inputs: { a: floats('rows', 2), b: floats('rows', 2) },
  nodes: [node('Add', 'a b', 'sum', {}, 'adder')],
  outputs: 'sum',
});

export const negation = (...dims) =>
  model({
    inputs: { x: dims.length ? floats(...dims) : 'float32' },
    nodes: [node('Neg', 'x', 'y')],
    outputs: 'y',
  });

export const identity = (type) =>
  model({ inputs: { x: type }, nodes: [node('Identity', 'x', 'y')], outputs: 'y' });

/** Like a mel front end, it needs at least a window of sound. */
export const framing = (name) =>
  model({
    inputs: { [name]: floats('batch', 'length') },
    initializers: { axes: vector('int64', [1]), window: tensor('float32', [1, 1, 400], () => 0.5) },
    nodes: [
      node('Unsqueeze', [name, 'axes'], 'sound'),
      node('Conv', 'sound window', 'y', { strides: [160] }),
    ],
    outputs: { y: 'float32' },
  });

/** Declares every size free, and takes only one. */
export const whisperLike = model({
  inputs: { input_features: floats('batch_size', 'feature_size', 'encoder_sequence_length') },
  initializers: { shape: vector('int64', [80, 3000]) },
  nodes: [node('Reshape', 'input_features shape', 'y')],
  outputs: { y: 'float32' },
});

export const halfPrecision = model({
  inputs: { x: { type: 'float16', dims: [2, 3] } },
  nodes: [node('Transpose', 'x', 'y')],
  outputs: { y: 'float16' },
});

export const splitting = model({
  inputs: { x: { type: 'int64', dims: [2] } },
  nodes: [node('SplitToSequence', 'x', 'parts')],
  outputs: { parts: { sequence: 'int64' } },
});

export const unsupported = model({
  inputs: { x: floats(1) },
  nodes: [node('Relu', 'x', 'y'), node('acme.Conjure', 'y', 'z')],
  outputs: 'z',
});

export const endless = model({
  initializers: { always: scalar('bool', 1) },
  inputs: { x: floats(1) },
  nodes: [
    node('Loop', '_ always x', 'y', {
      body: {
        inputs: 'step going value',
        nodes: [node('Identity', 'going', 'still'), node('Neg', 'value', 'next')],
        outputs: 'still next',
      },
    }),
  ],
  outputs: 'y',
});

const weights = vector('float32', [10, 20]);
export const weightsFile = upload('weights.bin', weights.data.buffer);
export const withExternalData = (...locations) =>
  model({
    inputs: { x: floats(2) },
    initializers: Object.fromEntries(
      locations.map((location) => [location, { ...weights, external: { location } }]),
    ),
    nodes: [node('Sum', ['x', ...locations], 'y')],
    outputs: 'y',
  });

/** Text that would make an element if a page took it for HTML. */
export const markup = (role) => `<b class="markup">${role}</b>`;

export const fullOfMarkup = model(
  {
    inputs: { [markup('input')]: floats(markup('dim')) },
    nodes: [node('Neg', [markup('input')], [markup('output')], {}, markup('node'))],
    outputs: [markup('output')],
  },
  '<b class="markup">.onnx',
);

export const npy = (values, dims) => upload('values.npy', dump(values, dims));

/** A .npy file of any dtype, whose header NumPy would write so. */
export function rawNpy(dtype, shape, data, { name = 'values.npy', order = 'False' } = {}) {
  const header = `{'descr': '${dtype}', 'fortran_order': ${order}, 'shape': (${shape},), }`;
  const start = Buffer.from(`\x93NUMPY\x01\0\x76\0${header.padEnd(117)}\n`, 'latin1');
  return upload(name, Buffer.concat([start, new Uint8Array(data.buffer)]));
}

export const undeclaredSequence = model({
  inputs: { x: floats(2) },
  nodes: [node('SplitToSequence', 'x', 'parts')],
  outputs: 'parts',
});

export const classifier = model({
  inputs: { x: floats(1, 2) },
  nodes: [node('ai.onnx.ml.ZipMap', 'x', 'scores', { classlabels_int64s: [0, 1] })],
  outputs: 'scores',
});
