// No rewrite gives each of a weight's many readers its own copy.
import { test } from 'node:test';
import { run } from '../support/differential.js';
import { assertClose, createRandom, scalar, vector } from '../support/onnx.js';
import { assertRuns, nodesOf } from './rewrites.js';

const READERS = 100;
const MEGABYTE = 2 ** 20;
const random = createRandom(1);

const floats = (...dims) => random.tensor('float32', dims, { min: 0.5, max: 1 });
const image = { x: floats(1, 512, 1, 1), w: floats(512, 512, 1, 1) };
const matrix = { x: floats(1, 512), w: floats(512, 512) };
const halves = { x: random.tensor('float16', [1, 512]), w: random.tensor('float16', [512, 512]) };
const bytes = { x: floats(1, 512), w: random.tensor('int8', [512, 512]) };
const quantized = { ...bytes, x: random.tensor('int8', [1, 512]) };

/** `each` is repeated with # as its number, and with a constant c# of its own. */
function repeated({ x, w }, each, { once = [], own = () => floats(), attributes } = {}) {
  const numbers = Array.from({ length: READERS }, (_, at) => at);
  const lines = numbers.flatMap((at) => each.replaceAll('#', at).split(', '));
  return {
    nodes: nodesOf([...once, ...lines], attributes),
    feeds: Object.fromEntries(numbers.map((at) => [`x${at}`, x])),
    initializers: {
      w,
      one: scalar('float32', 1),
      zero: scalar('int8', 0),
      ...Object.fromEntries(numbers.map((at) => [`c${at}`, own(at)])),
    },
    outputs: numbers.map((at) => `y${at}`),
    opset: 21,
  };
}

const byChannel = { own: () => floats(512, 1, 1) };
const dequantizing = 'DequantizeLinear w c#: v#, MatMul x# v#: y#';

// Each with the megabytes that it may take. Without passes, each takes up to four.
const CASES = {
  'Conv and Add': [4.5, image, 'Conv x# w: p#, Add p# c#: y#', byChannel],
  'Conv and Mul': [4.5, image, 'Conv x# w: p#, Mul p# c#: y#', byChannel],
  'ConvTranspose and Mul': [4.5, image, 'ConvTranspose x# w: p#, Mul p# c#: y#', byChannel],
  'Conv and BatchNormalization': [
    4.5,
    image,
    'Conv x# w: p#, BatchNormalization p# c# c# c# c#: y#',
    { own: () => floats(512) },
  ],
  'MatMul and Add': [4.5, matrix, 'MatMul x# w: p#, Add p# c#: y#'],
  'a Mul of the weight': [6, matrix, 'Mul w c#: v#, MatMul x# v#: y#'],
  'MatMul in float16': [4.5, halves, 'MatMul x# w: y#'],
  DequantizeLinear: [4.5, bytes, dequantizing],
  'DequantizeLinear in blocks': [
    6,
    bytes,
    dequantizing,
    { own: () => floats(2, 512), attributes: { DequantizeLinear: { axis: 0, block_size: 256 } } },
  ],
  'a quantised product with its transpose': [
    3,
    quantized,
    'DequantizeLinear x# c# zero: a#, MatMul a# t: y#',
    { once: ['DequantizeLinear w one zero: v', 'Transpose v: t'] },
  ],
};

for (const [name, [megabytes, ...parts]] of Object.entries(CASES)) {
  test(`a weight is not copied for each of many readers: ${name}`, async () => {
    const testCase = repeated(...parts);
    const lean = await run(testCase, { threads: 1, maxMemory: megabytes * MEGABYTE });
    const plain = await run(testCase, { threads: 1, optimize: false });
    assertClose({ ...lean }, { ...plain }, { rtol: 2e-3, atol: 2e-2 });
  });
}

test('the parts of a shared weight are still folded', () => {
  const each = 'Gather w c#: v#, Mul x# v#: y#';
  const own = (at) => vector('int64', [at]);
  return assertRuns(
    repeated({ ...matrix, w: floats(READERS, 512) }, each, { own }),
    'Gather',
    false,
  );
});
