import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { node, scalar, tensor, vector } from '../support/onnx.js';

const EXACT = { rtol: 0, atol: 0 };

/** Dims, and the attributes and scale dims of one of the three granularities. */
function granularity(random) {
  const dims = random.dims(random.int(2, 4), 1, 6);
  dims[random.int(0, dims.length - 1)] = random.pick([3, 17, 40, 300]);
  const at = random.int(0, dims.length - 1);
  const axis = random.bool() ? at : at - dims.length;
  const blockSize = random.pick([2, 5, 16, 32]);
  return random.pick([
    { dims, scaleDims: [], attributes: {} },
    { dims, scaleDims: [dims[at]], attributes: { axis } },
    {
      dims,
      scaleDims: dims.with(at, Math.ceil(dims[at] / blockSize)),
      attributes: { axis, block_size: blockSize },
    },
  ]);
}

/** Half of the time, makes the case's first input a transposed view. */
function maybeStrided(random, testCase) {
  if (random.bool()) return testCase;
  const { x0 } = testCase.feeds;
  const order = random.shuffle(x0.dims.map((_, axis) => axis));
  const perm = order.map((_, axis) => order.indexOf(axis));
  testCase.feeds.x0 = { ...x0, dims: order.map((axis) => x0.dims[axis]) };
  testCase.nodes[0].inputs[0] = 'view';
  testCase.nodes.unshift(node('Transpose', 'x0', 'view', { perm }));
  return testCase;
}

differential('QuantizeLinear', 80, (random) => {
  const { dims, scaleDims, attributes } = granularity(random);
  const type = random.pick(['uint8', 'int8', 'uint8', 'int8', 'int16', 'uint16', 'int4', 'uint4']);
  const real = random.pick(['float32', 'float32', 'float16']);
  // Quarters over powers of two give many ties, and the peer rounds none of its own making.
  const x = tensor(real, dims, () => random.int(-400, 400) / 4);
  const scale = tensor(real, scaleDims, () => 2 ** random.int(-2, 3));
  const zero = constant(random.tensor(type, scaleDims));
  const testCase = oneNode('QuantizeLinear', [x, scale, zero], attributes);
  testCase.nodes.push(node('DequantizeLinear', 'y0 x1 x2', 'back', attributes));
  return maybeStrided(random, { ...testCase, outputs: ['back'], tolerance: EXACT });
});

differential('QuantizeLinear divides exactly', 10, (random) => {
  const scale = Math.fround(random.float(0.01, 0.1));
  const x = tensor('float32', [70001], () => (random.int(-140, 140) + 0.5) * scale);
  const zero = random.tensor(random.pick(['int8', 'uint8']), []);
  return oneNode('QuantizeLinear', [x, scalar('float32', scale), zero], {}, { tolerance: EXACT });
});

differential('DequantizeLinear', 60, (random) => {
  const { dims, scaleDims, attributes } = granularity(random);
  const type = random.pick(['uint8', 'int8', 'int16', 'uint16', 'int32']);
  const scale = random.tensor(random.pick(['float32', 'float32', 'float16']), scaleDims);
  const zero = type !== 'int32' && random.bool() ? random.tensor(type, scaleDims) : null;
  const domain = attributes.block_size || random.bool(0.8) ? '' : 'com.microsoft.';
  const inputs = [random.tensor(type, dims), scale, zero];
  return maybeStrided(
    random,
    oneNode(`${domain}DequantizeLinear`, inputs, attributes, { peerMayLack: true }),
  );
});

differential('DynamicQuantizeLinear', 40, (random) => {
  const dims = [...random.dims(random.int(0, 3)), random.pick([1, 7, 16, 50, 9001])];
  const [min, max] = random.pick([
    [-3, 5],
    [1, 2],
    [-2, -1],
    [0, 0],
  ]);
  const x = random.tensor('float32', dims, { min, max });
  const rest = { outputs: 3, tolerance: EXACT };
  return maybeStrided(random, oneNode('DynamicQuantizeLinear', [x], {}, rest));
});

test('QuantizeLinear saturates infinities, and gives NaN the lowest value', () => {
  const x = vector('float32', [Infinity, -Infinity, NaN, 1e30, -0]);
  const quantized = (zero, values) =>
    check(
      oneNode(
        'QuantizeLinear',
        [x, scalar('float32', 1), zero],
        {},
        {
          expected: [vector(zero.type, values)],
        },
      ),
    );
  return Promise.all([
    quantized(scalar('int8', 3), [127, -128, -128, 127, 3]),
    quantized(scalar('uint16', 3), [65535, 0, 0, 65535, 3]),
  ]);
});

test('QuantizeLinear divides in the precision asked for', () => {
  // float16 has no 2049.
  const inputs = [vector('float32', [2049]), scalar('float32', 1), scalar('int16', 0)];
  const expected = [vector('int16', [2048])];
  return check(oneNode('QuantizeLinear', inputs, { precision: 10 }, { opset: 23, expected }));
});

test('empty tensors are quantised', async () => {
  const x = tensor('float32', [2, 0], []);
  const empty = tensor('uint8', [2, 0], []);
  await check(oneNode('QuantizeLinear', [x, vector('float32', [])], {}, { expected: [empty] }));
  const expected = [empty, scalar('float32', 1), scalar('uint8', 0)];
  await check(oneNode('DynamicQuantizeLinear', [x], {}, { expected }));
});

test('scales and zero points that do not fit are refused', async () => {
  const x = tensor('int8', [2, 6], () => 1);
  const scales = (...dims) => tensor('float32', dims, () => 1);
  const refused = (inputs, attributes, message) =>
    assert.rejects(run(oneNode('DequantizeLinear', [x, ...inputs], attributes)), message);
  await refused([scales(2)], {}, /the scale has shape \[2\], expected 6 elements/);
  await refused([scales(2, 3)], { block_size: 4 }, /shape \[2, 3\], expected \[2, 2\]/);
  await refused([scales(6), vector('int8', [1, 2])], {}, /the zero point has shape \[2\]/);
  await refused([scales(6)], { axis: 2 }, /axis 2 is out of range/);
});
