// Where Linnet follows the specification and onnxruntime does not, as docs/migration.md lists.
// The peer's result is pinned too, so that the list is corrected when the peer changes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, modelOf, oneNode } from '../support/differential.js';
import { ints, tensor, vector } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';

const row = (...values) => tensor('float32', [1, 1, values.length], values);
const list = (...values) => vector('int64', values);
const bytes = (...values) => tensor('uint8', [1, 1, 1, values.length], values);

const DEPARTURES = {
  'a dilated AveragePool that reaches past its padding': {
    node: [
      'AveragePool',
      [row(1, 2, 3, 4, 5, 6)],
      { kernel_shape: [2], dilations: [2], strides: [2], ceil_mode: 1, count_include_pad: 1 },
    ],
    ours: row(2, 4, 2.5),
    theirs: row(2, 4, 5),
  },
  'a SAME Conv whose stride is above its kernel': {
    node: ['Conv', [row(1, 2, 3, 4, 5, 6, 7, 8), row(1)], { strides: [4], auto_pad: 'SAME_UPPER' }],
    ours: row(1, 5),
    theirs: row(2, 6),
  },
  'a VALID MaxPool with ceil_mode': {
    node: [
      'MaxPool',
      [row(1, 2, 3, 4, 5)],
      { kernel_shape: [2], strides: [2], ceil_mode: 1, auto_pad: 'VALID' },
    ],
    ours: row(2, 4),
    theirs: row(2, 4, 5),
  },
  'a VALID AveragePool with ceil_mode': {
    node: [
      'AveragePool',
      [row(1, 2, 3, 4, 5)],
      { kernel_shape: [2], strides: [2], ceil_mode: 1, auto_pad: 'VALID' },
    ],
    ours: row(1.5, 3.5),
    theirs: row(1.5, 3.5, 5),
  },
  ...Object.fromEntries(
    [2n ** 63n - 1n, 2n ** 31n - 1n].map((end) => [
      `a backward Slice that ends at ${end}`,
      {
        node: ['Slice', [row(1, 2, 3), list(-1), list(end), list(2), list(-1)], {}],
        ours: row(),
        theirs: row(3, 2, 1),
      },
    ]),
  ),
  'a Squeeze whose input of axes is empty': {
    node: ['Squeeze', [row(1, 2), list()], {}],
    ours: row(1, 2),
    theirs: vector('float32', [1, 2]),
  },
  'a linear Resize of integers': {
    node: ['Resize', [bytes(0, 7), null, null, list(1, 1, 1, 4)], { mode: 'linear' }],
    ours: bytes(0, 2, 5, 7),
    theirs: bytes(0, 1, 5, 7),
  },
  'a Clip without a bound': {
    node: ['Clip', [row(Infinity)], {}],
    ours: row(Infinity),
    theirs: row(3.4028234663852886e38),
  },
};

for (const [name, { node, ours, theirs }] of Object.entries(DEPARTURES)) {
  test(`${name} follows the specification, unlike the peer`, async () => {
    const testCase = oneNode(...node, { expected: [ours] });
    await check(testCase);
    assert.deepEqual((await runPeer(modelOf(testCase), testCase.feeds)).y0, theirs);
  });
}

test('an undilated AveragePool with ceil_mode counts the padding, and nothing beyond it', async () => {
  const window = {
    kernel_shape: [3],
    strides: [2],
    pads: [1, 1],
    ceil_mode: 1,
    count_include_pad: 1,
  };
  for (const opset of [11, 18, 19]) {
    const testCase = oneNode('AveragePool', [row(1, 2, 3, 4, 5, 6)], window, { opset });
    await check(testCase);
    await check({ ...testCase, expected: { y0: row(1, 3, 5, 3) } });
  }
});

test('an empty attribute of axes squeezes every axis of 1, as in the peer', () =>
  check(oneNode('Squeeze', [row(1, 2)], { axes: ints([]) }, { opset: 11 })));
