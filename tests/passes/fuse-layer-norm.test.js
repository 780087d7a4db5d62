import { test } from 'node:test';
import { check, differential, modelOf, run } from '../support/differential.js';
import { createRandom, scalar, vector } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';
import { withStridedFeeds } from '../support/strided.js';
import { assertRuns, nodesOf, withOtherReaders } from './rewrites.js';

const CENTER = ['ReduceMean x: mean', 'Sub x mean: d'];
const DEVIATION = [
  'ReduceMean squares: variance',
  'Add variance epsilon: padded',
  'Sqrt padded: root',
];
const AFFINE = ['Mul normal scale: scaled', 'Add scaled shift: y'];

const FORMS = {
  pytorch: [...CENTER, 'Pow d two: squares', ...DEVIATION, 'Div d root: normal', ...AFFINE],
  bare: [...CENTER, 'Mul d d: squares', ...DEVIATION, 'Div d root: y'],
  tensorflow: [
    ...[...CENTER, 'Mul d d: squares', ...DEVIATION, 'Reciprocal root: inverse'],
    ...['Mul inverse scale: factor', 'Mul x factor: scaled', 'Mul mean factor: offset'],
    ...['Sub shift offset: rest', 'Add scaled rest: y'],
  ],
  llama: [
    'Pow x two: squares',
    ...DEVIATION,
    'Div one root: inverse',
    'Mul x inverse: normal',
    'Mul scale normal: y',
  ],
  t5: ['Pow x two: squares', ...DEVIATION, 'Div x root: normal', 'Mul scale normal: y'],
};

function normCase(
  random,
  form,
  { dims = [2, 3, 8], axes = [-1], operandDims = dims.slice(-1), opset = 17, ...rest } = {},
) {
  const [scale, shift] = [0, 1].map(() => random.tensor('float32', operandDims));
  const [one, two, epsilon] = [1, 2, 0.01].map((value) => scalar('float32', value));
  const lines = form.map((line) =>
    opset < 18 ? line : line.replace(/(ReduceMean \w+)/, '$1 axes'),
  );
  return {
    nodes: nodesOf(lines, { ReduceMean: opset < 18 ? { axes } : {}, ...rest.attributes }),
    feeds: { x: random.tensor('float32', dims) },
    initializers: {
      scale,
      shift,
      one,
      two,
      epsilon,
      axes: vector('int64', axes),
      ...rest.constants,
    },
    outputs: ['y'],
    opset,
  };
}

for (const [name, form] of Object.entries(FORMS)) {
  differential(`the ${name} form becomes one node`, 12, async (random) => {
    const dims = random.dims(random.int(2, 4), 2, 9);
    const first = random.int(0, dims.length - 1);
    const count = random.pick([1, dims.length - first]);
    const origin = random.pick([first, first - dims.length]);
    const testCase = withStridedFeeds(
      random,
      normCase(random, form, {
        dims,
        axes: Array.from({ length: count }, (_, at) => origin + at),
        operandDims: dims.slice(first).fill(1, count),
        opset: random.pick([11, 18]),
      }),
    );
    await assertRuns(testCase, 'ReduceMean', false);
    return testCase;
  });
}

async function checkUnfused(testCase) {
  await assertRuns(testCase, 'ReduceMean', true);
  await check(testCase);
}

test('a value that something else reads is still computed', async () => {
  for (const [form, name] of [
    ['pytorch', 'variance'],
    ['pytorch', 'root'],
    ['tensorflow', 'factor'],
    ['llama', 'inverse'],
  ]) {
    for (const testCase of withOtherReaders(normCase(createRandom(1), FORMS[form]), name)) {
      await checkUnfused(testCase);
    }
  }
  for (const name of ['mean', 'd', 'normal', 'scaled']) {
    for (const testCase of withOtherReaders(normCase(createRandom(1), FORMS.pytorch), name)) {
      await check(testCase);
    }
  }
});

test('an initializer that a feed overrides is not taken for a constant', async () => {
  for (const name of ['epsilon', 'two']) {
    const testCase = normCase(createRandom(2), FORMS.pytorch);
    const override = { [name]: scalar('float32', 4) };
    const baked = modelOf({ ...testCase, initializers: { ...testCase.initializers, ...override } });
    const expected = await runPeer(baked, testCase.feeds);
    await checkUnfused({ ...testCase, feeds: { ...testCase.feeds, ...override }, expected });
  }
});

test('look-alikes keep their own meaning', async () => {
  const random = createRandom(3);
  const cube = { dims: [4, 4, 4] };
  for (const [form, options] of [
    ['pytorch', { constants: { two: scalar('float32', 4) } }],
    ['llama', { constants: { one: scalar('float32', 3) } }],
    ['pytorch', { constants: { epsilon: vector('float32', [1, 2, 3, 4]) }, ...cube }],
    ['t5', { attributes: { variance: { axes: [-1], keepdims: 0 } }, ...cube }],
    ['pytorch', { attributes: { mean: { axes: [1] } }, ...cube }],
    ['pytorch', { axes: [0, 2], ...cube }],
    // Only shapes rule these out, so the fused node declines.
    ['pytorch', { axes: [0, 1], ...cube }],
    ['pytorch', { operandDims: [5, 1, 1, 8] }],
  ]) {
    await checkUnfused(normCase(random, FORMS[form], options));
  }
});

test('the broadcasting of opset 6, from a given axis, is not taken for the later kind', async () => {
  const testCase = normCase(createRandom(4), FORMS.t5, { dims: [4, 4], opset: 6 });
  const spread = { broadcast: 1 };
  testCase.nodes = nodesOf([...FORMS.t5.slice(0, -1), 'Mul normal scale: y'], {
    ...{ ReduceMean: { axes: [1] }, Pow: spread, Add: spread, Div: spread },
    Mul: { ...spread, axis: 0 },
  });
  await check({ ...testCase, expected: { ...(await run(testCase, { optimize: false })) } });
});
