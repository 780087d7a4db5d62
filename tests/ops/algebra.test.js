// Einsum, determinants and losses.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { differential, oneNode, run } from '../support/differential.js';
import { elementCount, tensor, valuesOf } from '../support/onnx.js';
import { withStridedFeeds } from '../support/strided.js';

/** One product for every choice of all the labels' indices. */
function plainEinsum(terms, inputs, result, sizes) {
  const labels = Object.keys(sizes);
  const dims = result.map((label) => sizes[label]);
  const sums = Array(elementCount(dims)).fill(0);
  const values = inputs.map((input) => valuesOf(input).map(Number));
  const at = {};
  const offset = (term) => term.reduce((sum, label) => sum * sizes[label] + at[label], 0);
  const visit = ([label, ...rest]) => {
    if (!label) sums[offset(result)] += elementCount(terms.map((t, i) => values[i][offset(t)]));
    else for (at[label] = 0; at[label] < sizes[label]; at[label]++) visit(rest);
  };
  visit(labels);
  return tensor(inputs[0].type, dims, sums);
}

// The label '...' stands for one axis here.
differential('Einsum', 150, (random) => {
  const terms = Array.from({ length: random.int(1, 5) }, () => {
    const term = Array.from({ length: random.int(0, 3) }, () => random.pick([...'Zabcd']));
    return random.bool(0.2) ? term.toSpliced(random.int(0, term.length), 0, '...') : term;
  });
  const used = terms.flat();
  const labels = [...new Set(used)].sort();
  const sizes = Object.fromEntries(labels.map((label) => [label, random.int(1, 5)]));
  const isImplicit = random.bool(0.3);
  const isKept = (label) =>
    label === '...' ||
    (isImplicit ? used.indexOf(label) === used.lastIndexOf(label) : random.bool());
  const result = isImplicit ? labels.filter(isKept) : random.shuffle(labels.filter(isKept));
  const type = random.pick(['float32', 'float32', 'float64', 'int32', 'int64']);
  const dimsOf = (term) => term.map((label) => sizes[label]);
  const inputs = terms.map((term) => random.tensor(type, dimsOf(term)));
  const left = terms.map((term) => term.join('')).join(', ');
  const equation = isImplicit ? left : `${left} -> ${result.join('')}`;
  const expected = [plainEinsum(terms, inputs, result, sizes)];
  return withStridedFeeds(random, oneNode('Einsum', inputs, { equation }, { expected }));
});

const AS_EXPORTED = {
  'bhqd,bhkd->bhqk': ['2 3 17 16', '2 3 21 16'],
  'bchw,nc->bnhw': ['2 19 5 6', '11 19'],
  '...ij,...jk->...ik': ['2 1 9 7', '1 3 7 10'],
  'i,j->ij': ['33', '9'],
};

differential('Einsum as models use it', 4, (random, seed) => {
  const [equation, shapes] = Object.entries(AS_EXPORTED)[seed % 4];
  const inputs = shapes.map((dims) => random.tensor('float32', dims.split(' ').map(Number)));
  return oneNode('Einsum', inputs, { equation });
});

test('Einsum refuses an equation that does not fit', async () => {
  const x = tensor('float32', [2, 3], () => 1);
  for (const equation of ['ij,ij,ij', 'i,ij', 'ij,ij->k', 'ij,ji', 'ij,ij->ii', 'i1,ij']) {
    await assert.rejects(run(oneNode('Einsum', [x, x], { equation })), /Einsum/, equation);
  }
});

differential('Det', 16, (random) => {
  const size = random.int(1, 6);
  return oneNode('Det', [random.tensor('float32', [...random.dims(random.int(0, 2)), size, size])]);
});

for (const operator of ['NegativeLogLikelihoodLoss', 'SoftmaxCrossEntropyLoss']) {
  differential(operator, 24, (random) => {
    const dims = random.dims(random.int(2, 4), 2, 4);
    const classes = { min: 0, max: dims[1] - 1 };
    const inputs = [
      random.tensor('float32', dims),
      random.tensor('int64', dims.toSpliced(1, 1), classes),
      ...(random.bool() ? [random.tensor('float32', [dims[1]], { min: 0.1 })] : []),
    ];
    const attributes = {
      reduction: random.pick(['none', 'sum', 'mean']),
      ignore_index: random.pick([undefined, 1]),
    };
    // The peer expands these from their function bodies, for which it needs the output's type.
    return { ...oneNode(operator, inputs, attributes, { opset: 13 }), outputs: { y0: 'float32' } };
  });
}
