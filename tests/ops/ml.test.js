import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { float, floats, ints, tensor, vector } from '../support/onnx.js';
import { range } from '../support/shapes.js';

const reals = (random, count, min = -1) => floats(range(count).map(() => random.float(min, 1)));
const TRANSFORMS = ['NONE', 'SOFTMAX', 'LOGISTIC', 'SOFTMAX_ZERO'];
const mlNode = (operator, inputs, attributes, { version = 3, ...rest } = {}) =>
  oneNode(`ai.onnx.ml.${operator}`, inputs, attributes, {
    opset: { 'ai.onnx.ml': version },
    ...rest,
  });

/** `make` returns the input, the attributes and the rest of the case. */
function compare(operator, count, make) {
  differential(operator, count, (random) => {
    const [input, attributes, rest] = make(random);
    return mlNode(operator, [input].flat(), attributes, rest);
  });
}

const someRows = (random, width, type = 'float32') =>
  random.tensor(type, [random.pick([1, 3, 70]), width]);

const labels = (random, count, intName) =>
  random.bool()
    ? { [intName]: range(count).map((index) => 10 + index) }
    : { classlabels_strings: range(count).map((index) => `class ${index}`) };

// ---- Linear models and support vector machines

compare('LinearRegressor', 15, (random) => {
  const [targets, width] = random.dims(2, 1, 9);
  const intercepts = random.bool() ? reals(random, targets) : undefined;
  const coefficients = reals(random, targets * width);
  return [someRows(random, width), { targets, coefficients, intercepts }];
});

compare('LinearClassifier', 30, (random) => {
  const [classes, width] = random.dims(2, 2, 9);
  const attributes = {
    ...labels(random, classes, 'classlabels_ints'),
    coefficients: reals(random, classes * width),
    intercepts: reals(random, classes),
    post_transform: random.pick(TRANSFORMS),
  };
  return [someRows(random, width, random.pick(['float32', 'float64'])), attributes, { outputs: 2 }];
});

const someKernel = (random, count, width) => ({
  kernel_type: random.pick(['LINEAR', 'POLY', 'RBF', 'SIGMOID']),
  kernel_params: floats([0.3, 0.5, 3]),
  support_vectors: count ? reals(random, count * width) : undefined,
});

compare('SVMRegressor', 30, (random) => {
  const [count, width] = [random.int(0, 6), random.int(1, 9)];
  const attributes = {
    ...someKernel(random, count, width),
    n_supports: count,
    coefficients: reals(random, count || width),
    rho: reals(random, 1),
    one_class: random.int(0, 1),
  };
  return [someRows(random, width), attributes];
});

compare('SVMClassifier', 40, (random) => {
  const [perClass, width] = [random.dims(random.int(2, 4)), random.int(1, 9)];
  const [classes, count] = [perClass.length, perClass.reduce((a, b) => a + b)];
  const pairs = (classes * (classes - 1)) / 2;
  const attributes = {
    ...labels(random, classes, 'classlabels_ints'),
    ...someKernel(random, count, width),
    ...(random.bool() && { prob_a: reals(random, pairs), prob_b: reals(random, pairs) }),
    vectors_per_class: perClass,
    coefficients: reals(random, (classes - 1) * count),
    rho: reals(random, pairs),
  };
  return [someRows(random, width), attributes, { outputs: 2 }];
});

// ---- Trees

const MODES = ['LEQ', 'LT', 'GTE', 'GT', 'EQ', 'NEQ'].map((mode) => `BRANCH_${mode}`);
const WIDTH = 4;

/** Whole numbers, so that features equal thresholds, and NaN. */
const treeRows = (random, type, gaps = 0.1) =>
  tensor(type, [random.pick([1, 70]), WIDTH], () => (random.bool(gaps) ? NaN : random.int(-2, 2)));

function someBranch(random) {
  const mode = random.int(0, 5);
  // The peer takes NaN as unequal to all, whatever the attribute says.
  const missing = MODES[mode] === 'BRANCH_NEQ' ? 1 : random.int(0, 1);
  return { mode, missing, feature: random.int(0, WIDTH - 1), value: random.int(-2, 2) };
}

/** The attributes of a forest by id. `votesOf(tree)` gives a leaf's `[target, weight]` pairs. */
function someForest(random, prefix, votesOf) {
  const [nodes, votes] = [[], []];
  for (const tree of range(random.int(1, 20))) {
    const first = nodes.length;
    const grow = (depth) => {
      const node = { tree, id: nodes.length - first, yes: 0, no: 0, ...someBranch(random) };
      nodes.push(node);
      node.isLeaf = depth === 0 || random.bool(0.2);
      if (node.isLeaf) votes.push(...votesOf(tree).map((vote) => [tree, node.id, ...vote]));
      else [node.yes, node.no] = [grow(depth - 1), grow(depth - 1)];
      return node.id;
    };
    grow(4);
  }
  const column = (key) => nodes.map((node) => node[key]);
  return {
    nodes_treeids: column('tree'),
    nodes_nodeids: column('id'),
    nodes_featureids: column('feature'),
    nodes_values: floats(column('value')),
    nodes_modes: nodes.map(({ isLeaf, mode }) => (isLeaf ? 'LEAF' : MODES[mode])),
    nodes_truenodeids: column('yes'),
    nodes_falsenodeids: column('no'),
    nodes_missing_value_tracks_true: column('missing'),
    [`${prefix}_treeids`]: votes.map((vote) => vote[0]),
    [`${prefix}_nodeids`]: votes.map((vote) => vote[1]),
    [`${prefix}_ids`]: votes.map((vote) => vote[2]),
    [`${prefix}_weights`]: floats(votes.map((vote) => vote[3])),
  };
}

compare('TreeEnsembleRegressor', 40, (random) => {
  const targets = random.int(1, 3);
  // The peer leaves the base value off a target without votes, so the first tree votes for all.
  const voted = (tree) => (tree ? [random.int(0, targets - 1)] : range(targets));
  const votesOf = (tree) => voted(tree).map((target) => [target, random.float(-1, 1)]);
  const attributes = {
    ...someForest(random, 'target', votesOf),
    n_targets: targets,
    aggregate_function: random.pick(['SUM', 'AVERAGE', 'MIN', 'MAX']),
    base_values: random.bool() ? reals(random, targets) : undefined,
  };
  return [treeRows(random, 'float32'), attributes, { version: random.pick([1, 3]) }];
});

compare('TreeEnsembleClassifier', 60, (random) => {
  const each = (classes) => () => range(classes).map((target) => [target, random.float(-1, 1)]);
  const [classes, votesOf, transforms, bases] = random.pick([
    [4, each(4), TRANSFORMS, 4],
    [2, each(1), ['NONE', 'LOGISTIC'], 1],
    [2, () => [[0, random.float(0, 0.05)]], ['NONE'], 0],
  ]);
  const attributes = {
    ...someForest(random, 'class', votesOf),
    ...labels(random, classes, 'classlabels_int64s'),
    post_transform: random.pick(transforms),
    base_values: bases && random.bool() ? reals(random, bases) : undefined,
  };
  return [treeRows(random, random.pick(['float32', 'float64'])), attributes, { outputs: 2 }];
});

compare('TreeEnsemble', 40, (random) => {
  const [type, targets] = [random.pick(['float32', 'float64']), random.int(1, 3)];
  const [nodes, leaves] = [[], []];
  const grow = (depth) => {
    if (depth === 0) return { leaf: 1, at: leaves.push(random.int(0, targets - 1)) - 1 };
    const node = { ...someBranch(random), ...(random.bool(0.3) && { mode: 6, missing: 0 }) };
    const at = nodes.push(node) - 1;
    [node.yes, node.no] = [grow(random.int(0, depth - 1)), grow(random.int(0, depth - 1))];
    return { leaf: 0, at };
  };
  const roots = range(random.int(1, 12)).map(() => grow(5).at);
  const sets = nodes.flatMap(({ mode, value }) => (mode === 6 ? [value, value + 2, NaN] : []));
  const column = (read) => nodes.map(read);
  const attributes = {
    n_targets: targets,
    tree_roots: roots,
    aggregate_function: random.int(0, 3),
    nodes_modes: tensor('uint8', [nodes.length], (at) => nodes[at].mode),
    nodes_splits: tensor(type, [nodes.length], (at) => nodes[at].value),
    nodes_featureids: column(({ feature }) => feature),
    nodes_missing_value_tracks_true: column(({ missing }) => missing),
    nodes_truenodeids: column(({ yes }) => yes.at),
    nodes_trueleafs: column(({ yes }) => yes.leaf),
    nodes_falsenodeids: column(({ no }) => no.at),
    nodes_falseleafs: column(({ no }) => no.leaf),
    membership_values: sets.length ? vector(type, sets) : undefined,
    leaf_targetids: leaves,
    leaf_weights: random.tensor(type, [leaves.length]),
  };
  // With sets of members, the peer sends NaN down branches that the flags do not name.
  return [treeRows(random, type, sets.length ? 0 : 0.1), attributes, { version: 5 }];
});

test('NaN takes the branch that the flag of a test for membership names', async () => {
  for (const missing of [0, 1]) {
    const attributes = {
      n_targets: 1,
      tree_roots: [0],
      nodes_modes: vector('uint8', [6]),
      nodes_splits: vector('float32', [0]),
      nodes_featureids: [0],
      nodes_missing_value_tracks_true: [missing],
      nodes_truenodeids: [1],
      nodes_trueleafs: [1],
      nodes_falsenodeids: [0],
      nodes_falseleafs: [1],
      membership_values: vector('float32', [-2, 0, NaN]),
      leaf_targetids: [0, 0],
      leaf_weights: vector('float32', [0, 1]),
    };
    const [x, y] = [
      [0, 1, NaN],
      [1, 0, missing],
    ].map((values) => tensor('float32', [3, 1], values));
    await check(mlNode('TreeEnsemble', [x], attributes, { version: 5, expected: [y] }));
  }
});

const stump = {
  nodes_treeids: [0, 0, 0],
  nodes_nodeids: [2, 1, 0],
  nodes_featureids: [0, 0, 1],
  nodes_values: floats([0, 0, 0.5]),
  nodes_modes: ['LEAF', 'LEAF', 'BRANCH_LEQ'],
  nodes_truenodeids: [0, 0, 1],
  nodes_falsenodeids: [0, 0, 2],
  target_treeids: [0, 0],
  target_nodeids: [1, 2],
  target_ids: [0, 0],
  target_weights: floats([0.5, 0.975]),
};
const twoRows = tensor('float32', [2, 2], [0, 0, 0, 1]);

test('a root need not come first, and PROBIT gives normal quantiles', () => {
  const rest = { expected: [tensor('float32', [2, 1], [0, 1.96])], tolerance: { atol: 0.005 } };
  const attributes = { ...stump, post_transform: 'PROBIT' };
  return check(mlNode('TreeEnsembleRegressor', [twoRows], attributes, rest));
});

test('a malformed ensemble is refused', async () => {
  for (const [change, code, message] of [
    [{ nodes_truenodeids: [0, 0, 0] }, 'INVALID_MODEL', /form a loop/],
    [{ nodes_truenodeids: [0, 0, 7] }, 'INVALID_MODEL', /tree 0 has no node 7/],
    [{ nodes_nodeids: [1, 1, 0] }, 'INVALID_MODEL', /has node 1 twice/],
    [{ nodes_treeids: [0, 0] }, 'INVALID_MODEL', /'nodes_treeids' has 2 values, expected 3/],
    [{ nodes_modes: ['LEAF', 'LEAF', 'TWIG'] }, 'INVALID_MODEL', /'TWIG'/],
    [{ nodes_featureids: [0, 0, -1] }, 'INVALID_MODEL', /feature -1 is out of range/],
    [{ target_ids: [0, 1] }, 'INVALID_MODEL', /target 1 is out of range/],
    [{ nodes_featureids: [0, 0, 2] }, 'RUN_FAILED', /\[2, 2\], expected 3 features/],
  ]) {
    const testCase = mlNode('TreeEnsembleRegressor', [twoRows], { ...stump, ...change });
    await assert.rejects(run(testCase), { code, message });
  }
});

// ---- Features and categories

const someNumbers = (random, types = ['float32', 'float64', 'int32', 'int64']) =>
  tensor(random.pick(types), random.dims(random.int(1, 2)), () => random.int(-2, 3));
const perFeature = (random, { dims }) => random.pick([1, dims.at(-1)]);

compare('Scaler', 15, (random) => {
  const input = someNumbers(random);
  const count = perFeature(random, input);
  return [input, { offset: reals(random, count), scale: reals(random, count) }];
});

compare('Normalizer', 30, (random) => [
  someNumbers(random),
  { norm: random.pick(['MAX', 'L1', 'L2']) },
]);

compare('Binarizer', 5, (random) => [someNumbers(random, ['float32']), { threshold: float(1) }]);

compare('Imputer', 15, (random) => {
  const input = someNumbers(random, ['float32', 'int64']);
  const count = perFeature(random, input);
  return input.type === 'int64'
    ? [input, { imputed_value_int64s: random.dims(count, 7, 99), replaced_value_int64: 1 }]
    : [input, { imputed_value_floats: reals(random, count), replaced_value_float: float(1) }];
});

compare('ArrayFeatureExtractor', 15, (random) => {
  const input = someNumbers(random);
  const within = { min: 0, max: input.dims.at(-1) - 1 };
  return [[input, random.tensor('int64', random.dims(random.int(1, 2)), within)]];
});

compare('FeatureVectorizer', 10, (random) => {
  const [rows, ...widths] = random.dims(4);
  const inputs = widths.map((width) => random.tensor('float32', [rows, width]));
  return [inputs, { inputdimensions: random.dims(3) }];
});

compare('OneHotEncoder', 15, (random) =>
  random.bool()
    ? [someNumbers(random, ['float32', 'int64']), { cats_int64s: [3, -1, 0] }]
    : [random.tensor('string', random.dims(2)), { cats_strings: ['猫', '', 'a'] }],
);

const KEYS = { int64s: ints([3, -1, 0]), floats: floats([1, NaN, 0]), strings: ['猫', '', 'a'] };
const someKeys = (random, kind) =>
  kind === 'strings'
    ? random.tensor('string', [9])
    : tensor(kind === 'floats' ? 'float32' : 'int64', [9], () => random.int(-2, 3));

compare('LabelEncoder', 30, (random) => {
  const [from, to] = [random.pick(Object.keys(KEYS)), random.pick(Object.keys(KEYS))];
  const attributes = { [`keys_${from}`]: KEYS[from], [`values_${to}`]: KEYS[to] };
  if (random.bool(0.8)) return [someKeys(random, from), attributes, { version: 2 }];
  const input = someKeys(random, random.pick(['strings', 'int64s']));
  const fallback = { default_int64: -5, default_string: '?' };
  return [input, { classes_strings: KEYS.strings, ...fallback }, { version: 1 }];
});

compare('CategoryMapper', 10, (random) => [
  someKeys(random, random.pick(['strings', 'int64s'])),
  { cats_strings: KEYS.strings, cats_int64s: KEYS.int64s, default_int64: 9, default_string: '?' },
]);

test('LabelEncoder matches NaN and either zero, and the last of equal keys counts', () => {
  const attributes = { keys_floats: floats([NaN, 0, 1, 1]), values_int64s: [1, 2, 3, 4] };
  const rest = { version: 4, expected: [vector('int64', [1, 2, 4, -1])] };
  return check(mlNode('LabelEncoder', [vector('float32', [NaN, -0, 1, 2])], attributes, rest));
});

test('maps go in and out', async () => {
  const mapOf = (record) => new Map(Object.entries(record));
  const expect = (operator, input, attributes, expected, key) => {
    const declared = key && { inputs: { x0: { map: 'float32', key } } };
    return check(mlNode(operator, [input], attributes, { expected: [expected], ...declared }));
  };
  const row = (type, values) => tensor(type, [1, values.length], values);
  const zipped = [mapOf({ a: 0, b: 0 }), mapOf({ a: 0, b: 1 })];
  await expect('ZipMap', twoRows, { classlabels_strings: ['a', 'b'] }, zipped);
  const [named, vocabulary] = [mapOf({ a: 4, c: 8 }), { string_vocabulary: ['c', 'b', 'a'] }];
  await expect('DictVectorizer', named, vocabulary, row('float32', [8, 0, 4]), 'string');
  const numbered = new Map([3n, 1n].map((key) => [key, Number(key) + 0.5]));
  await expect('CastMap', numbered, { cast_to: 'TO_INT64' }, row('int64', [1, 3]), 'int64');
  const sparse = { map_form: 'SPARSE', max_map: 5 };
  await expect('CastMap', numbered, sparse, row('float32', [0, 1.5, 0, 3.5, 0]), 'int64');
});
