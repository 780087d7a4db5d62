// An output of a convolution depends on its own window alone, whichever kernel makes it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { loadNatively } from '../native/engine.js';
import { onGpu } from '../support/binaries.js';
import { binaries, constant, modelOf, oneNode, run, threaded } from '../support/differential.js';
import { createRandom, tensor } from '../support/onnx.js';

// Each is two-dimensional, and 1 high where it stands for a sequence.
const LAYERS = {
  planes: { kernel: 'winograd', channels: [34, 37], image: [18, 23], taps: [3, 3] },
  'planes in chunks': { kernel: 'winograd', channels: [64, 70], image: [12, 16], taps: [3, 3] },
  'causal rows': { kernel: 'winograd', image: [1, 203], taps: [1, 3], pads: [0, 2, 0, 0] },
  'dilated rows': { kernel: 'winograd', image: [1, 230], taps: [1, 5], dilations: [1, 3] },
  'strided rows': { kernel: 'winograd', image: [5, 90], taps: [2, 6], strides: [2, 1] },
  patches: { kernel: 'gemm on patches', channels: [3, 5], image: [18, 23], taps: [3, 3] },
  narrow: { kernel: 'depthwise', channels: [2, 3], group: 3, image: [18, 23], taps: [3, 3] },
  depthwise: { kernel: 'depthwise', channels: [1, 1], group: 6, image: [18, 23], taps: [3, 3] },
  enlarging: {
    kernel: 'enlarge',
    image: [7, 9],
    taps: [2, 2],
    strides: [2, 2],
    pads: [0, 0, 0, 0],
  },
  transposed: { kernel: 'gemm and gather', image: [7, 9], taps: [3, 3], strides: [2, 2] },
};

/** Replaces each element by `change(value, its four indices)`. */
function edited({ dims, data }, change) {
  const [, channels, height, width] = dims;
  return tensor('float32', dims, (at) => {
    const [line, plane] = [Math.floor(at / width), Math.floor(at / width / height)];
    return change(
      data[at],
      Math.floor(plane / channels),
      plane % channels,
      line % height,
      at % width,
    );
  });
}

const inHole = (y, x) => y % 11 < 6 && (x + 3) % 13 < 9;
const inOnePlace = (special) => (value, image, channel, y, x) =>
  image === 1 && channel === 0 && y % 9 === 0 && x % 37 === 5 ? special : value;
const inOneWeight = (special) => (value, filter, channel, y, x) =>
  filter === 1 && channel + y + x === 0 ? special : value;
const relu = (value) => Math.max(value, 0);
const holed = (scale) => (value, _image, _channel, y, x) => (inHole(y, x) ? 0 : value * scale);

// `fast` marks those whose weights leave a layer to its usual kernel.
const VALUES = {
  'rectified data': { fast: true, x: relu },
  'a hole of zeros': { fast: true, x: holed(1) },
  'a hole in tiny data': { fast: true, x: holed(1e-30) },
  'a NaN': { fast: true, x: inOnePlace(NaN) },
  'an infinity': { fast: true, x: inOnePlace(-Infinity) },
  // In the windows that hold it, an outlier is rounded as if its weight were of the usual size.
  'an outlier': { fast: true, leastWeight: 0.25, x: inOnePlace(1e6) },
  'huge data': { fast: true, x: (value) => value * 1e38, w: (value) => value * 1.01e-3 },
  'a dead filter': { fast: true, w: (value, filter) => (filter === 2 ? 0 : value) },
  'a count of a mask': { exact: true, x: (_value, _n, _c, y, x) => +!inHole(y, x), w: () => 1 },
  'whole numbers': { exact: true, x: (v) => Math.round(v * 99), w: (v) => Math.round(v * 9) },
  'binary fractions': {
    exact: true,
    x: (v) => Math.round(v * 99),
    w: (v) => Math.round(v * 9) / 16,
  },
  'masked taps': { x: holed(1), w: (value, _filter, _channel, _y, x) => (x ? 0 : value) },
  'filters that see half of the channels': {
    x: (value, _image, channel, y, x) => (channel % 2 && inHole(y, x) ? 0 : value),
    w: (value, _filter, channel) => (channel % 2 ? value : 0),
  },
  'an outlying weight': { x: relu, w: inOneWeight(1e6 + 0.3) },
  'an infinite weight': { w: inOneWeight(Infinity) },
  'a NaN weight': { w: inOneWeight(NaN) },
};

const onCpu = [...binaries.map(({ wasm }) => ({ wasm, threads: 1 })), threaded.options];
const engines = [
  ...(onGpu ? [{ device: 'gpu' }] : onCpu).map((options) => (bytes) => load(bytes, options)),
  ...(process.env.NATIVE ? [(bytes) => loadNatively(bytes, { optimize: true })] : []),
];

async function checkLayer({ kernel, channels = [32, 33], image, taps, ...rest }, values) {
  const random = createRandom(1);
  const transposed = /enlarge|gather/.test(kernel);
  const { group = 1, pads = [0, 1, 0, 1].map((axis) => taps[axis] >> 1) } = rest;
  const noise = (dims, change = (value) => value) =>
    edited(
      tensor('float32', dims, () => random.float(-1, 1)),
      change,
    );
  const x = noise([2, channels[0] * group, ...image], values.x);
  const w = noise(
    [...(transposed ? channels : [channels[1] * group, channels[0]]), ...taps],
    values.w,
  );
  // Half of the channels have no bias, and so may be exactly zero.
  const bias = tensor('float32', [channels[1] * group], (at) => at % 2);
  const caseOf = (...inputs) =>
    oneNode(transposed ? 'ConvTranspose' : 'Conv', inputs, { ...rest, pads });
  const inDoubles = async (map, mapWeight = map) => {
    const widened = ({ dims, data }, change) => tensor('float64', dims, (at) => change(data[at]));
    const inputs = [widened(x, map), widened(w, mapWeight), widened(bias, map)];
    return (await run(caseOf(...inputs))).y0.data;
  };
  const sums = await inDoubles((value) => value);
  const sizes = await inDoubles(Math.abs, (value) =>
    Math.max(Math.abs(value), values.leastWeight ?? 0),
  );

  const testCase = caseOf(x, constant(w), constant(bias));
  for (const open of engines) {
    const model = await open(modelOf(testCase));
    const { y0 } = await model.run(testCase.feeds);
    const steps = await model.profile?.(testCase.feeds);
    await model.dispose();
    if (steps && values.fast && !onGpu) assert.ok(steps.some((step) => step.kernel === kernel));
    const wrong = sums.findIndex((sum, at) =>
      Number.isFinite(sum)
        ? !(Math.abs(y0.data[at] - sum) <= (values.exact ? 0 : 1e-5 * sizes[at]))
        : !Object.is(y0.data[at], sum),
    );
    assert.equal(wrong, -1, `y[${wrong}] is ${y0.data[wrong]}, expected ${sums[wrong]}`);
  }
}

for (const [layerName, layer] of Object.entries(LAYERS)) {
  for (const [valuesName, values] of Object.entries(VALUES)) {
    test(`${layerName} with ${valuesName}`, () => checkLayer(layer, values));
  }
}
