// Models of one step with a cache, for each way of growing one. `x` is the new rows, and each input
// `past…` is fed the output `present…` of the step before.
import { buildModel, node, tensor } from './onnx.js';

export const HEADS = 2;
export const SIZE = 16;
const WIDTH = HEADS * SIZE;

let drawn = 0;
const noise = (type, dims) => tensor(type, dims, () => Math.round(Math.sin(++drawn) * 32) / 32);
const int64s = (...values) => tensor('int64', [values.length], values);
const byHead = (length) => [1, HEADS, length, SIZE];

const newRows = [
  node('Reshape', 'x split', 'rows'),
  node('Transpose', 'rows', 'k', { perm: [0, 2, 1, 3] }),
];
const join = (output) => node('Concat', 'past k', output, { axis: -2 });
const sumOf = (cache) => node('ReduceSum', cache, 'y');
const pair = { caches: ['', '_value'] };

const CACHES = {
  Concat: { nodes: [...newRows, join('present'), sumOf('present')] },
  'Concat inside an If': {
    nodes: [
      ...newRows,
      node('Size', 'past', 'count'),
      node('Cast', 'count', 'has_past', { to: 9 }),
      node('If', 'has_past', 'present', {
        then_branch: { nodes: [join('joined')], outputs: 'joined' },
        else_branch: { nodes: [node('Identity', 'k', 'first')], outputs: 'first' },
      }),
      sumOf('present'),
    ],
  },
  'Concat between Transposes': {
    nodes: [
      ...newRows,
      node('Transpose', 'past', 'old', { perm: [0, 1, 3, 2] }),
      node('Transpose', 'k', 'new', { perm: [0, 1, 3, 2] }),
      node('Concat', 'old new', 'all', { axis: 3 }),
      node('Transpose', 'all', 'present', { perm: [0, 1, 3, 2] }),
      sumOf('all'),
    ],
  },
  'Concat between Reshapes': {
    nodes: [
      ...newRows,
      node('Squeeze', 'past first_axis', 'old'),
      node('Squeeze', 'k first_axis', 'new'),
      node('Concat', 'old new', 'all', { axis: 1 }),
      node('Reshape', 'all heads', 'present'),
      sumOf('all'),
    ],
  },
  'Concat whose result is repeated, and read densely': {
    nodes: [
      ...newRows,
      join('present'),
      node('Expand', 'present twice', 'repeated'),
      node('CumSum', 'present first_axis', 'sums'),
      node('Max', 'repeated sums', 'most'),
      sumOf('most'),
    ],
  },
  Attention: {
    ...pair,
    nodes: [
      node('Attention', ['x', 'x', 'x', '', 'past', 'past_value'], 'y present present_value', {
        q_num_heads: HEADS,
        kv_num_heads: HEADS,
      }),
    ],
  },
  MultiHeadAttention: {
    ...pair,
    nodes: [
      node(
        'com.microsoft.MultiHeadAttention',
        ['x', 'x', 'x', '', '', '', 'past', 'past_value'],
        'y present present_value',
        { num_heads: HEADS },
      ),
    ],
  },
  GroupQueryAttention: {
    ...pair,
    nodes: [
      node(
        'com.microsoft.GroupQueryAttention',
        'x x x past past_value last total',
        'y present present_value',
        { num_heads: HEADS, kv_num_heads: HEADS },
      ),
    ],
  },
  "com.microsoft's Attention": {
    dimsOf: (length) => [2, ...byHead(length)],
    nodes: [
      node('com.microsoft.Attention', ['x', 'weights', 'bias', '', 'past'], 'y present', {
        num_heads: HEADS,
      }),
    ],
  },
};

export const CACHE_KINDS = Object.keys(CACHES);

export function cacheModel(kind, type = 'float32') {
  const { nodes, caches = [''], dimsOf = byHead } = CACHES[kind];
  const pasts = caches.map((suffix) => `past${suffix}`);
  const keep = caches.map((suffix) => `present${suffix}`);
  const bytes = buildModel({
    opset: 23,
    nodes,
    inputs: {
      x: type,
      last: 'int32',
      total: 'int32',
      ...Object.fromEntries(pasts.map((name) => [name, type])),
    },
    outputs: ['y', ...keep],
    initializers: {
      split: int64s(1, -1, HEADS, SIZE),
      heads: int64s(1, HEADS, -1, SIZE),
      twice: int64s(2, 1, 1, 1),
      first_axis: int64s(0),
      weights: noise(type, [WIDTH, 3 * WIDTH]),
      bias: noise(type, [3 * WIDTH]),
    },
  });
  return {
    bytes,
    keep,
    rows: (count = 1) => noise(type, [1, count, WIDTH]),
    /** As if from the outputs of a step. */
    start: (length) => Object.fromEntries(keep.map((name) => [name, noise(type, dimsOf(length))])),
    feeds(before, x) {
      const total = before.present.dims.at(-2) + x.dims[1];
      return {
        x,
        last: tensor('int32', [1], [total - 1]),
        total: tensor('int32', [], [total]),
        ...Object.fromEntries(pasts.map((name, i) => [name, before[keep[i]]])),
      };
    },
  };
}
