import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onGpu } from '../support/binaries.js';
import { check, differential, run } from '../support/differential.js';
import { createRandom } from '../support/onnx.js';
import { assertRuns, nodesOf, withOtherReaders } from './rewrites.js';

const EXPAND = ['Conv x w1 b1: wide', 'HardSwish wide: expanded'];
const PROJECT = ['Conv gated w3 b3: narrow', 'Mul narrow scales: y'];

/** A mobile network's block, on an image that is large enough for bands. */
function blockCase(random, changes = {}) {
  const {
    expands = true,
    projects = true,
    stride = 1,
    taps = 3,
    images = 1,
    dilation = 1,
  } = changes;
  const [inner, width] = [random.int(33, 44), random.int(100, 120)];
  const [outer, height] = [expands ? random.int(1, 12) : inner, (stride * stride * 90) / images];
  const pads = changes.pads ?? random.dims(4, 0, taps);
  const floats = (...dims) =>
    random.tensor(changes.type ?? 'float32', dims, { min: -0.5, max: 0.5 });
  const lines = [
    ...(expands ? EXPAND : ['Neg x: expanded']),
    ...['Conv expanded w2: filtered', 'Relu filtered: gated'],
    ...(projects ? PROJECT : ['Identity gated: y']),
  ];
  const window = { group: inner, pads, strides: [stride, stride], dilations: [dilation, dilation] };
  return {
    nodes: nodesOf(lines, { filtered: window }),
    feeds: { x: floats(images, outer, height, width), scales: floats(outer, 1, 1) },
    initializers: {
      ...{ w1: floats(inner, outer, 1, 1), b1: floats(inner), w2: floats(inner, 1, taps, taps) },
      ...{ w3: floats(outer, inner, 1, 1), b3: floats(outer) },
    },
    outputs: ['y'],
    opset: 17,
  };
}

/** The same nodes, which cannot be fused since all their results are read. */
const apart = (testCase) => ({ ...testCase, outputs: ['y', 'expanded', 'gated'] });

async function assertSameBits(testCase) {
  const [fused, plain] = [await run(testCase), await run(apart(testCase))];
  assert.deepEqual(fused.y, plain.y);
}

const cpuTest = (name, body) => test(name, { skip: onGpu }, body);

differential('a block runs in bands, with the bits of its layers', 12, async (random) => {
  const layers = random.pick([{}, { expands: false }, { projects: false }]);
  const [stride, images] = random.dims(2, 1, 2);
  const testCase = blockCase(random, { ...layers, stride, images, taps: random.pick([1, 3, 5]) });
  await assertRuns(testCase, 'ConvBlock', !onGpu);
  await assertSameBits(testCase);
  return testCase;
});

cpuTest('each band adds its own rows of a residual', async () => {
  const testCase = blockCase(createRandom(1), { pads: [1, 1, 1, 1], images: 2 });
  const input = nodesOf(['Conv image same: x']);
  const [, channels] = testCase.feeds.x.dims;
  testCase.nodes = [...input, ...testCase.nodes.slice(0, -1), ...nodesOf(['Add narrow x: y'])];
  testCase.feeds = { image: testCase.feeds.x };
  testCase.initializers.same = createRandom(2).tensor('float32', [channels, channels, 1, 1]);
  await assertRuns(testCase, 'ConvBlock', true);
  await assertSameBits(testCase);
});

cpuTest('bands keep their bits on halves, NaN, infinities and rows of padding', async () => {
  for (const changes of [
    { type: 'float16' },
    { pads: [40, 0, 40, 0] },
    { expands: false, dilation: 3 },
  ]) {
    const testCase = blockCase(createRandom(3), changes);
    if (!changes.type) testCase.feeds.x.data.set([NaN, Infinity, 3e38, -0, 1e-45], 4321);
    await assertRuns(testCase, 'ConvBlock', true);
    await assertSameBits(testCase);
  }
});

cpuTest('a block that bands do not suit runs layer by layer', async () => {
  const changed = (change) => {
    const testCase = blockCase(createRandom(4));
    change(testCase);
    return testCase;
  };
  for (const testCase of [
    blockCase(createRandom(4), { dilation: 2 }),
    changed(({ initializers }) => initializers.w2.data.fill(Infinity, 0, 1)),
    changed(({ feeds }) => (feeds.x = createRandom(5).tensor('float32', feeds.x.dims.with(2, 5)))),
    changed(({ feeds }) => (feeds.scales = createRandom(5).tensor('float32', [2, 1, 1, 1]))),
  ]) {
    await assertRuns(testCase, 'ConvBlock', false);
    await assertSameBits(testCase);
  }
});

cpuTest('what something else reads is not fused away', async () => {
  for (const name of ['expanded', 'gated']) {
    await check(withOtherReaders(blockCase(createRandom(6)), name)[1]);
  }
});

cpuTest('a fault is reported by the layer that has it', async () => {
  const testCase = blockCase(createRandom(7));
  testCase.initializers.w3 = createRandom(8).tensor('float32', [2, 3, 1, 1]);
  await assert.rejects(run(testCase), /\(Conv\).*does not fit the weights \[2, 3, 1, 1\]/);
});
