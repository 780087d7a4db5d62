import { buildModel, createRandom, node, scalar, vector } from '../support/onnx.js';

/** Convolutions, attention, an 8-bit product and an LSTM, as exporters write them. */
export function layeredModel(size) {
  const random = createRandom(size);
  const weights = (...dims) => random.tensor('float32', dims, { min: -0.3, max: 0.3 });
  const feeds = { image: weights(1, 3, 2 * size, 2 * size) };
  const same = { pads: [1, 1, 1, 1] };
  const bytes = buildModel({
    opset: 17,
    inputs: feeds,
    initializers: {
      first: weights(size, 3, 3, 3),
      depthwise: weights(size, 1, 3, 3),
      full: weights(size, size, 3, 3),
      row: weights(size),
      variance: random.tensor('float32', [size], { min: 0.5, max: 1 }),
      square: weights(size, size),
      gates: weights(1, 4 * size, size),
      bytes: random.tensor('int8', [size, size]),
      half: scalar('float32', 0.5),
      flat: vector('int64', [1, size, -1]),
    },
    nodes: [
      node('Conv', 'image first', 'a', same),
      node('BatchNormalization', 'a row row row variance', 'b'),
      node('Relu', 'b', 'c'),
      node('Conv', 'c depthwise row', 'd', { ...same, group: size }),
      node('Sigmoid', 'd', 'e'),
      node('Mul', 'd e', 'f'),
      node('Conv', 'f full', 'g', same),
      node('Add', 'g c', 'h'),
      node('MaxPool', 'h', 'i', { kernel_shape: [2, 2], strides: [2, 2] }),
      node('Reshape', 'i flat', 'keys'),
      node('Transpose', 'keys', 'tokens', { perm: [0, 2, 1] }),
      node('MatMul', 'tokens square', 'queries'),
      node('MatMul', 'queries keys', 'scores'),
      node('Mul', 'scores half', 'scaled'),
      node('Softmax', 'scaled', 'shares'),
      node('MatMul', 'shares tokens', 'mixed'),
      node('LayerNormalization', 'mixed variance row', 'normal'),
      node('DynamicQuantizeLinear', 'normal', 'q scale zero'),
      node('MatMulInteger', 'q bytes zero', 'sums'),
      node('Cast', 'sums', 'wide', { to: 1 }),
      node('Mul', 'scale half', 'step'),
      node('Mul', 'wide step', 'product'),
      node('LSTM', 'normal gates gates', 'states', { hidden_size: size }),
    ],
    outputs: 'product states',
  });
  return { bytes, feeds };
}

/** A mobile network's block on an image large enough for bands, and a convolution in narrow groups. */
export function mobileBlock() {
  const random = createRandom(1);
  const weights = (...dims) => random.tensor('float32', dims, { min: -0.3, max: 0.3 });
  const feeds = { image: weights(1, 3, 91, 93) };
  const [expand, filter] = [weights(33, 3, 1, 1), weights(33, 1, 3, 3)];
  const [project, narrow] = [weights(6, 33, 1, 1), weights(9, 2, 3, 3)];
  const bytes = buildModel({
    inputs: feeds,
    initializers: { expand, filter, project, narrow },
    nodes: [
      node('Conv', 'image expand', 'a'),
      node('Conv', 'a filter', 'b', { pads: [1, 1, 1, 1], group: 33 }),
      node('Conv', 'b project', 'c'),
      node('Conv', 'c narrow', 'y', { pads: [1, 1, 1, 1], group: 3 }),
    ],
    outputs: 'y',
  });
  return { bytes, feeds };
}
