import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, run } from '../support/differential.js';
import { assertClose, createRandom, scalar, tensor, typeCode, vector } from '../support/onnx.js';
import { withStridedFeeds } from '../support/strided.js';
import { assertRuns, nodesOf, withOtherReaders } from './rewrites.js';

const FORMS = {
  plain: ['MatMul q k: scores', 'Softmax scores: weights', 'MatMul weights v: y'],
  bert: [
    'MatMul q k: scores',
    'Div scores factor: scaled',
    'Add scaled bias: masked',
    'Softmax masked: weights',
    'MatMul weights v: y',
  ],
  distilbert: [
    'Div q factor: q2',
    'MatMul q2 k: scores',
    'Where flags lowest scores: masked',
    'Softmax masked: weights',
    'MatMul weights v: y',
  ],
  expanded: [
    ...[
      'MatMul q k: scores',
      'Shape scores: shape',
      'Expand flags shape: wide',
      'Cast wide: hidden',
    ],
    ...['Where hidden lowest scores: masked', 'Softmax masked: weights', 'MatMul weights v: y'],
  ],
  prescaled: [
    'Mul half q: q2',
    'Div k half: k2',
    'MatMul q2 k2: scores',
    'Softmax scores: weights',
    'MatMul weights v: y',
  ],
  gpt2: [
    ...['MatMul q k: scores', 'Mul factor scores: scaled', 'Where flags scaled lowest: causal'],
    ...[
      'Add bias causal: masked',
      'Softmax masked: weights',
      'Cast weights: same',
      'MatMul same v: y',
    ],
  ],
  sdpa: [
    ...['Shape q: dims', 'Gather dims last: depth', 'Cast depth: size', 'Div half size: scale'],
    ...['Sqrt scale: root', 'Mul q root: q2', 'Mul k root: k2', 'MatMul q2 k2: scores'],
    ...['Add scores bias: masked', 'Softmax masked: weights', 'IsNaN weights: invalid'],
    ...['Where invalid zero weights: valid', 'MatMul valid v: y'],
  ],
  bart: [
    ...['MatMul q k: scores', 'Reshape scores split: by_head', 'Add by_head bias: masked'],
    ...['Reshape masked joined: flat', 'Softmax flat: weights', 'MatMul weights v: y'],
  ],
};

function attentionCase(random, name, sizes = {}, changes = {}) {
  const {
    batch = 2,
    heads = 3,
    queries = 4,
    keys = 5,
    depth = 6,
    width = 7,
    type = 'float32',
  } = sizes;
  const outer = name === 'bart' ? [batch * heads] : [batch, heads];
  const shared = () => outer.map((dim) => (sizes.broadcasts && random.bool(0.3) ? 1 : dim));
  const maskDims = () =>
    [batch, heads, queries, keys].map((dim) => random.pick([dim, dim, 1])).slice(random.int(0, 3));
  return {
    nodes: nodesOf(FORMS[name], {
      Softmax: { axis: changes.axis ?? random.pick([-1, outer.length + 1]) },
      Cast: { to: typeCode(type) },
      hidden: { to: typeCode('bool') },
    }),
    feeds: {
      q: random.tensor(type, [...outer, queries, depth]),
      k: random.tensor(type, [...shared(), depth, keys]),
      v: random.tensor(type, [...shared(), keys, width]),
      bias: random.tensor(type, maskDims()),
      flags: random.tensor('bool', maskDims()),
      factor: scalar(type, 1.5),
      ...changes.feeds,
    },
    initializers: {
      lowest: scalar(type, -10_000),
      half: scalar(type, 0.5),
      zero: scalar(type, 0),
      last: scalar('int64', -1),
      split: vector('int64', [batch, heads, queries, keys]),
      joined: vector('int64', [-1, queries, keys]),
      ...changes.constants,
    },
    outputs: ['y'],
    opset: random.pick([11, 17]),
  };
}

for (const name of Object.keys(FORMS)) {
  differential(`the ${name} form becomes one node`, 15, async (random) => {
    const [[batch, heads], [keys, depth, width]] = [random.dims(2, 1, 3), random.dims(3, 1, 24)];
    const queries = random.pick([1, random.int(2, 60)]);
    const sizes = { batch, heads, queries, keys, depth, width, broadcasts: true };
    const testCase = withStridedFeeds(random, attentionCase(random, name, sizes));
    await assertRuns(testCase, 'Softmax', false);
    return testCase;
  });
}

test('a row that is all masked is NaN, or 0 where the model asks for that', async () => {
  const feeds = { bias: tensor('float32', [4, 1], [0, -Infinity, 0, 0]) };
  for (const [name, masked] of [
    ['bert', NaN],
    ['sdpa', 0],
  ]) {
    const testCase = attentionCase(
      createRandom(1),
      name,
      { batch: 1, heads: 1, width: 1 },
      { feeds },
    );
    testCase.feeds.v.data.fill(3);
    await assertRuns(testCase, 'Softmax', false);
    await check({
      ...testCase,
      expected: { y: tensor('float32', [1, 1, 4, 1], [3, masked, 3, 3]) },
    });
  }
});

test('float16 is fused too', async () => {
  const testCase = attentionCase(createRandom(1), 'bert', { type: 'float16' });
  await assertRuns(testCase, 'Softmax', false);
  await check(testCase);
});

async function checkUnfused(testCase) {
  await assertRuns(testCase, 'Softmax', true);
  await check(testCase);
}

test('scores that something else reads are still computed', async () => {
  for (const [form, name] of [
    ['bert', 'scores'],
    ['bert', 'masked'],
    ['sdpa', 'weights'],
    ['expanded', 'shape'],
  ]) {
    for (const testCase of withOtherReaders(attentionCase(createRandom(2), form), name)) {
      await checkUnfused(testCase);
    }
  }
});

test('weights that are an output too come from the fused node, unless a node reads them', async () => {
  const lines = ['MatMul q k: scores', 'Softmax scores: early', 'Reshape early split: maps'];
  const nodes = nodesOf([...lines, 'Reshape maps joined: weights', 'MatMul weights v: y'], {
    Softmax: { axis: -1 },
  });
  for (const type of ['float32', 'float16', 'float64']) {
    for (const name of ['early', 'maps', 'weights']) {
      const whisper = { ...attentionCase(createRandom(6), 'bart', { type, queries: 11 }), nodes };
      const [asOutput, ...others] = withOtherReaders(whisper, name);
      await assertRuns(asOutput, 'Softmax', type === 'float64');
      await check(asOutput);
      for (const testCase of type === 'float32' ? others : []) await checkUnfused(testCase);
    }
  }
});

test('other arithmetic on the scores is left as it is', async () => {
  const [start, end] = [['MatMul q k: scores'], ['Softmax s: weights', 'MatMul weights v: y']];
  const masks = ['Add scores bias: a', 'Add a bias: b', 'Add b bias: c', 'Add c bias: s'];
  for (const lines of [
    [...start, 'Div half scores: s', ...end],
    [...start, 'Add scores scores: s', ...end],
    [...start, 'Add scores bias: masked', 'Mul masked half: s', ...end],
    [...start, ...masks, ...end],
    [...start, 'Softmax scores: early', 'Add early bias: weights', 'MatMul weights v: y'],
    [...start, 'Softmax scores: weights', 'MatMul v weights: y'],
  ]) {
    const testCase = attentionCase(createRandom(5), 'plain', { queries: 5, width: 5 });
    await checkUnfused({ ...testCase, nodes: nodesOf(lines, { Softmax: { axis: -1 } }) });
  }
});

test('the fused node declines what only looks like attention', async () => {
  const random = createRandom(3);
  const floats = (...dims) => random.tensor('float32', dims);
  for (const [name, sizes, changes] of [
    ['plain', {}, { axis: 2 }],
    ['plain', { type: 'float64' }],
    ['plain', { batch: 1 }, { axis: -1, feeds: { q: floats(6) } }],
    ['plain', { batch: 1 }, { feeds: { v: floats(2, 3, 5, 7) } }],
    ['bert', { batch: 1 }, { feeds: { bias: floats(2, 1, 1, 5) } }],
    ['bert', {}, { feeds: { factor: floats(3, 1, 1) } }],
    ['bert', {}, { feeds: { factor: scalar('float32', 1e-20) } }],
    ['distilbert', {}, { constants: { lowest: floats(5) } }],
    ['sdpa', {}, { constants: { zero: scalar('float32', 1) } }],
    [
      'bart',
      {},
      { feeds: { bias: floats(4) }, constants: { split: vector('int64', [2, 3, 5, 4]) } },
    ],
  ]) {
    const testCase = attentionCase(random, name, sizes, changes);
    await checkUnfused(testCase);
  }
});

test('a fault is reported by the node that the model has', () => {
  const constants = { split: vector('int64', [7, 4, 5]) };
  return assert.rejects(
    run(attentionCase(createRandom(4), 'bart', {}, { constants })),
    /Reshape.*cannot reshape/,
  );
});

/**
 * Keys and values of fewer heads, repeated as Transformers does, with a mask cut to their length.
 * With `flatten`, which gives a shape from the head size, the keys are transposed in three axes.
 */
function sharingCase(random, { batch, shared, repeats, queries, keys, flatten }, axes = [2, 2]) {
  const [heads, size] = [shared * repeats, random.int(1, 24)];
  const wide = (axis) => vector('int64', [batch, shared, keys, size].toSpliced(axis, 0, repeats));
  const lines = ['k', 'v'].flatMap((x) => [
    `Unsqueeze ${x} ${x}_axis: ${x}_single`,
    `Expand ${x}_single ${x}_wide: ${x}_repeats`,
    `Reshape ${x}_repeats joined: ${x}_all`,
  ]);
  lines.push(
    'Shape k_all: length',
    'Slice bias first length last: mask',
    ...(flatten
      ? ['Reshape k_all flat: k3', 'Transpose k3: turned3', 'Reshape turned3 unflat: turned']
      : ['Transpose k_all: turned']),
  );
  lines.push('Mul turned half: k2', 'MatMul q k2: scores', 'Add scores mask: masked');
  lines.push('Softmax masked: weights', 'MatMul weights v_all: y');
  return {
    nodes: nodesOf(lines, {
      Transpose: { perm: flatten ? [0, 2, 1] : [0, 1, 3, 2] },
      Shape: { start: 2, end: 3 },
    }),
    feeds: {
      q: random.tensor('float32', [batch, heads, queries, size]),
      k: random.tensor('float32', [batch, shared, keys, size]),
      v: random.tensor('float32', [batch, shared, keys, size]),
      bias: random.tensor('float32', [batch, random.pick([1, heads]), queries, keys + 3]),
    },
    initializers: {
      ...{ k_axis: vector('int64', [axes[0]]), k_wide: wide(axes[0]) },
      ...{ v_axis: vector('int64', [axes[1]]), v_wide: wide(axes[1]) },
      joined: vector('int64', [0, heads, -1, size]),
      ...{ first: vector('int64', [0]), last: vector('int64', [-1]) },
      ...(flatten && { flat: vector('int64', flatten(size)) }),
      unflat: vector('int64', [batch, heads, size, keys]),
      half: scalar('float32', 0.5),
    },
    outputs: ['y'],
    opset: 17,
  };
}

differential('repeated heads are part of the one node, in either order', 40, async (random) => {
  const [[batch, shared, repeats], keys] = [random.dims(3, 1, 3), random.int(1, 40)];
  const sizes = { batch, shared, repeats, keys, queries: random.pick([1, random.int(2, 60)]) };
  const axes = [random.pick([1, 2, 2, 2]), random.pick([1, 2, 2, 2])];
  const testCase = withStridedFeeds(random, sharingCase(random, sizes, axes));
  await assertRuns(testCase, 'Reshape', false);
  return testCase;
});

differential('so are Reshapes around the transpose, whatever they do', 40, (random) => {
  const [[batch, shared, repeats], keys] = [random.dims(3, 1, 3), random.int(1, 40)];
  const flatten = random.pick([
    (size) => [-1, keys, size],
    (size) => [-1, size, keys],
    (size) => [0, -1, size],
  ]);
  const sizes = { batch, shared, repeats, keys, flatten, queries: random.int(1, 20) };
  return withStridedFeeds(random, sharingCase(random, sizes));
});

for (const flatten of [undefined, (size) => [-1, 4096, size]]) {
  test(`repeated heads are never written out${flatten ? ', in the dynamo form' : ''}`, async () => {
    const sizes = { batch: 1, shared: 2, repeats: 256, queries: 1, keys: 4096, flatten };
    const testCase = sharingCase(createRandom(1), sizes);
    testCase.feeds.bias = tensor('float32', [1, 1, 1, sizes.keys], () => 0);
    const repeatedBytes = testCase.feeds.k.data.byteLength * sizes.repeats;
    const { y } = await run(testCase, { threads: 1, maxMemory: repeatedBytes / 2 });
    assertClose(y, (await run(testCase, { threads: 1, optimize: false })).y, { atol: 1e-5 });
  });
}

test('repeated heads that something else reads are right too', async () => {
  const sizes = { batch: 2, shared: 2, repeats: 3, queries: 2, keys: 5 };
  for (const name of ['k_all', 'turned', 'v_all']) {
    for (const testCase of withOtherReaders(sharingCase(createRandom(2), sizes), name)) {
      await check(testCase);
    }
  }
});
