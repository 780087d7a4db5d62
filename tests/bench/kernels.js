// Times single operators on both engines, as a share of the peak that the same run measures.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'linnet-onnx';
import * as ort from 'onnxruntime-web';
import { binaries, constant, modelOf, oneNode } from '../support/differential.js';
import { createRandom, elementCount, node, scalar, tensor } from '../support/onnx.js';
import { root } from '../support/toolchain.js';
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

/** The shortest time of `run`, in milliseconds, over calls that last at least `milliseconds`. */
async function best(run, milliseconds) {
  let shortest = Infinity;
  for (const end = performance.now() + milliseconds; performance.now() < end; ) {
    const began = performance.now();
    await run();
    shortest = Math.min(shortest, performance.now() - began);
  }
  return shortest;
}

async function measurePeaks(loops, milliseconds) {
  const peaks = { float32: 0, int8: 0 };
  for (const [name, loop] of Object.entries(loops)) {
    const [kind] = name.split('_');
    if (!(kind in peaks)) continue;
    const rate = loop(1e5) / (await best(() => loop(1e5), milliseconds)) / 1e6;
    peaks[kind] = Math.max(peaks[kind], rate);
  }
  return peaks;
}

async function measureKernel({ make, operations }, rounds, milliseconds) {
  const testCase = make();
  const bytes = modelOf(testCase);
  const model = await load(bytes, { threads: 1 });
  const session = await ort.InferenceSession.create(bytes);
  const tensors = Object.fromEntries(
    Object.entries(testCase.feeds).map(([name, { type, data, dims }]) => [
      name,
      new ort.Tensor(type, data, dims),
    ]),
  );
  let [ours, theirs] = [Infinity, Infinity];
  for (let round = 0; round < rounds; round++) {
    ours = Math.min(ours, await best(() => model.run(testCase.feeds), milliseconds));
    theirs = Math.min(theirs, await best(() => session.run(tensors), milliseconds));
  }
  model.dispose();
  await session.release();
  return [ours, theirs].map((time) => operations / time / 1e6);
}

/** A Markdown table of the kernels whose names match, in billions of operations a second. */
export async function kernelTable(pattern, rounds, milliseconds) {
  ort.env.wasm.numThreads = 1;
  const file = `build/peak-${binaries.at(-1).name}.wasm`;
  execFileSync('./build.sh', [file], { cwd: root, stdio: 'inherit' });
  const { instance } = await WebAssembly.instantiate(readFileSync(join(root, file)));
  const peaks = await measurePeaks(instance.exports, rounds * milliseconds);

  const lines = [['Work', 'Billions a second', 'Of peak', 'Peer', 'Ratio']];
  for (const kernel of KERNELS.filter(({ name }) => pattern.test(name))) {
    const [ours, theirs] = await measureKernel(kernel, rounds, milliseconds);
    const share = kernel.peak ? `${Math.round((100 * ours) / peaks[kernel.peak])}%` : '';
    lines.push([kernel.name, figure(ours), share, figure(theirs), times(ours / theirs)]);
  }
  return `Peaks: float32 ${figure(peaks.float32)}, int8 ${figure(peaks.int8)}.\n\n${markdown(lines)}`;
}
