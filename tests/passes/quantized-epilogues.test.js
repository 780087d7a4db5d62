import assert from 'node:assert/strict';
import { constant, differential, oneNode } from '../support/differential.js';
import { scalar } from '../support/onnx.js';
import { nodesOf, operatorsRun } from './rewrites.js';

/** Follows a case of one node with an activation and some additions, which must all join it. */
async function followed(random, testCase, dims, first = []) {
  const shapes = [dims, [dims.at(-1)], dims.with(-1, 1), [2, ...dims]];
  const count = random.pick([1, 2, first.length ? 3 : 6]);
  const lines = [...first, `Tanh ${first.length ? 'real' : 'y0'}: s0`];
  for (let at = 0; at < count; at++) {
    testCase.feeds[`operand${at}`] = random.tensor('float32', random.pick(shapes));
    lines.push(`Add s${at} operand${at}: s${at + 1}`);
  }
  testCase.nodes.push(...nodesOf(lines, { Cast: { to: 1 } }));
  Object.assign(testCase, { outputs: [`s${count}`], tolerance: { rtol: 1e-4, atol: 1e-4 } });
  assert.equal((await operatorsRun(testCase)).length, 1);
  return testCase;
}

const scales = (random, dims, max) =>
  constant(random.tensor('float32', dims, { min: max / 2, max }));

differential('MatMulNBits takes an epilogue', 16, (random) => {
  const [m, n] = [random.pick([1, 3, 9]), random.pick([5, 600])];
  const inputs = [
    random.tensor('float32', [m, 256]),
    constant(random.tensor('uint8', [n, 8, 16])),
    scales(random, [n * 8], 0.02),
    null,
    null,
    random.bool() ? constant(random.tensor('float32', [n])) : null,
  ];
  const attributes = { K: 256, N: n, bits: 4, block_size: 32 };
  return followed(random, oneNode('com.microsoft.MatMulNBits', inputs, attributes), [m, n]);
});

differential('the products of dynamic quantisation take an epilogue', 24, (random) => {
  const [b, bScale] = [constant(random.tensor('int8', [20, 7])), scales(random, [7], 0.01)];
  const bias = constant(random.tensor('float32', [7]));
  const [operator, ...inputs] = random.pick([
    ['DynamicQuantizeMatMul', random.tensor('float32', [2, 3, 20]), b, bScale, null, bias],
    [
      'MatMulIntegerToFloat',
      random.tensor('uint8', [2, 3, 20]),
      b,
      scalar('float32', 0.002),
      bScale,
      scalar('uint8', 120),
      null,
      bias,
    ],
  ]);
  return followed(random, oneNode(`com.microsoft.${operator}`, inputs), [2, 3, 7]);
});

differential('a depthwise ConvInteger of several bands takes an epilogue', 4, (random) => {
  const dims = [1, 24, 50, 61];
  const inputs = [
    random.tensor('uint8', dims),
    constant(random.tensor('uint8', [24, 1, 3, 3])),
    scalar('uint8', 120),
    scalar('uint8', 130),
  ];
  const testCase = oneNode('ConvInteger', inputs, { group: 24, pads: [1, 1, 1, 1] });
  testCase.initializers.scale = scalar('float32', 1e-4);
  return followed(random, testCase, dims, ['Cast y0: sums', 'Mul sums scale: real']);
});
