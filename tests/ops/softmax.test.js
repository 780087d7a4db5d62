import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { scalar, tensor, vector } from '../support/onnx.js';
import { withStridedFeeds } from '../support/strided.js';

for (const operator of ['Softmax', 'LogSoftmax']) {
  differential(operator, 80, (random) => {
    const rank = random.int(1, 4);
    const dims = random.dims(rank).with(random.int(0, rank - 1), random.int(0, 70));
    const type = random.pick(['float32', 'float32', 'float16', 'float64']);
    const x = random.tensor(type, dims, { min: -20, max: 20 });
    const axis = rank > 1 && random.bool(0.2) ? undefined : random.int(-rank, rank - 1);
    const rest = { opset: random.pick([11, 13]), peerMayLack: true };
    return withStridedFeeds(random, oneNode(operator, [x], { axis }, rest));
  });
}

const EXTREMES = [
  ['Softmax', [3e38, 3e38, -3e38], [0.5, 0.5, 0]],
  ['Softmax', [-Infinity, 7, -Infinity], [0, 1, 0]],
  ['Softmax', [-Infinity, -Infinity], [NaN, NaN]],
  ['Softmax', [1, NaN, 2], [NaN, NaN, NaN]],
  ['LogSoftmax', [1e8, 1e8], [-Math.LN2, -Math.LN2]],
  ['LogSoftmax', [0, -1000, -Infinity], [0, -1000, -Infinity]],
];

test('extreme scores, along rows and along columns', async () => {
  for (const [operator, given, wanted] of EXTREMES) {
    for (const columns of [1, 5]) {
      const [x, y] = [given, wanted].map((values) =>
        tensor('float32', [values.length, columns], (at) => values[Math.floor(at / columns)]),
      );
      await check(oneNode(operator, [x], { axis: 0 }, { expected: [y] }));
    }
  }
});

test('Softmax of bfloat16', () => {
  const expected = [vector('bfloat16', [0.5, 0.5])];
  return check(oneNode('Softmax', [vector('bfloat16', [3, 3])], {}, { expected }));
});

test('Softmax refuses an axis that the input lacks', () =>
  assert.rejects(run(oneNode('Softmax', [scalar('float32', 1)])), /axis -1 is out of range/));
