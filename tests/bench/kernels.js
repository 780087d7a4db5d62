// Times single operators on both engines, as a share of the peak that the same run measures.
import { load } from 'linnet-onnx';
import * as ort from 'onnxruntime-web';
import { constant, modelOf, oneNode } from '../support/differential.js';
import { createRandom, elementCount, node, scalar, tensor } from '../support/onnx.js';
import { gauge, peakGauges, sampleInTurns, timed } from './gauges.js';
import { figure, markdown, times } from './report.js';

const random = createRandom(1);
const floats = (...dims) => random.tensor('float32', dims);

// Bell-shaped, as trained weights are.
const weightBytes = (...dims) =>
  tensor('int8', dims, () => random.int(-32, 32) + random.int(-32, 32) + random.int(-32, 32));

const matMul = (m, k, n) => ({
  name: `float32 MatMul ${m}×${k}×${n}`,
  peak: 'float32',
  operations: 2 * m * k * n,
  make: () => oneNode('MatMul', [floats(m, k), constant(floats(k, n))]),
});

const integerMatMul = (m, k, n) => ({
  name: `int8 MatMul ${m}×${k}×${n}`,
  peak: 'int8',
  operations: 2 * m * k * n,
  make: () =>
    oneNode('MatMulInteger', [
      random.tensor('uint8', [m, k]),
      constant(weightBytes(k, n)),
      scalar('uint8', 120),
    ]),
});

// The image is fed and returned channels-last, as it lies between the layers of a model.
const conv = (name, channels, side, kernel, group = 1) => ({
  name: `${name}, ${channels}×${side}×${side}`,
  peak: 'float32',
  operations: (2 * (channels * side * kernel) ** 2) / group,
  make() {
    const weights = constant(floats(channels, channels / group, kernel, kernel));
    const pads = Array(4).fill(kernel >> 1);
    const layer = oneNode('Conv', [floats(1), weights], { group, pads });
    const turn = (from, to, perm) => node('Transpose', from, to, { perm });
    const nodes = [turn('x', 'x0', [0, 3, 1, 2]), ...layer.nodes, turn('y0', 'y', [0, 2, 3, 1])];
    return { ...layer, nodes, feeds: { x: floats(1, side, side, channels) }, outputs: ['y'] };
  },
});

const fourBit = (k, n, level) => ({
  name: `4-bit MatMulNBits 1×${k}×${n}, accuracy_level ${level}`,
  peak: level === 4 ? 'int8' : 'float32',
  operations: 2 * k * n,
  make: () =>
    oneNode(
      'com.microsoft.MatMulNBits',
      [
        floats(1, k),
        constant(random.tensor('uint8', [n, k / 32, 16])),
        constant(floats((n * k) / 32)),
      ],
      { K: k, N: n, bits: 4, block_size: 32, accuracy_level: level },
    ),
});

const perValue = (operator, dims = [128, 1024]) => ({
  name: `${operator}, in values`,
  operations: elementCount(dims),
  make: () => oneNode(operator, [floats(...dims)]),
});

const KERNELS = [
  matMul(512, 1024, 1024),
  matMul(128, 384, 1536),
  conv('Conv 1×1', 256, 28, 1),
  conv('Conv 3×3', 128, 28, 3),
  conv('Depthwise 3×3', 144, 56, 3, 144),
  integerMatMul(512, 1024, 1024),
  integerMatMul(128, 384, 1536),
  integerMatMul(1, 1024, 4096),
  fourBit(1024, 4096, 0),
  fourBit(1024, 4096, 4),
  ...['Gelu', 'Sigmoid', 'Softmax'].map((operator) => perValue(operator)),
];

/** Gauges for a case on one thread: Linnet's nodes alone, its whole run, and the peer's. */
export async function caseGauges(testCase, operations) {
  ort.env.wasm.numThreads = 1;
  const [bytes, { feeds }] = [modelOf(testCase), testCase];
  const model = await load(bytes, { threads: 1 });
  const session = await ort.InferenceSession.create(bytes);
  const tensors = Object.fromEntries(
    Object.entries(feeds).map(([name, { type, data, dims }]) => [
      name,
      new ort.Tensor(type, data, dims),
    ]),
  );
  const inNodes = async () =>
    (await model.profile(feeds)).reduce((sum, step) => sum + step.milliseconds, 0);
  return {
    alone: gauge(operations, inNodes),
    linnet: gauge(operations, () => timed(() => model.run(feeds))),
    peer: gauge(operations, () => timed(() => session.run(tensors))),
    dispose: () => Promise.all([model.dispose(), session.release()]),
  };
}

/** A Markdown table of the kernels whose names match, in billions of operations a second. */
export async function kernelTable(pattern, rounds, milliseconds) {
  const { loops, peak } = await peakGauges();
  const rows = [];
  for (const kernel of KERNELS.filter(({ name }) => pattern.test(name))) {
    const { alone, linnet, peer } = await caseGauges(kernel.make(), kernel.operations);
    rows.push({ ...kernel, gauges: [alone, linnet, peer] });
  }
  await sampleInTurns([...loops, ...rows.flatMap(({ gauges }) => gauges)], rounds, milliseconds);

  const lines = rows.map(({ name, peak: kind, gauges }) => {
    const [alone, ours, theirs] = gauges.map(({ rate }) => rate);
    const share = kind ? `${Math.round((100 * alone) / peak(kind))}%` : '';
    return [name, figure(alone), share, figure(ours), figure(theirs), times(ours / theirs)];
  });
  const table = markdown([
    ['Work', 'Kernel alone', 'Of peak', 'Whole run', 'Peer', 'Ratio'],
    ...lines,
  ]);
  return `Peaks: float32 ${figure(peak('float32'))}, int8 ${figure(peak('int8'))}.\n\n${table}`;
}
