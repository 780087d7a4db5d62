// The CPU works these float32 results out in float64, so each is the nearest float32 or its neighbour.
import { test } from 'node:test';
import { onGpu } from '../support/binaries.js';
import { check, oneNode } from '../support/differential.js';
import { createRandom, tensor, vector } from '../support/onnx.js';

const random = createRandom(1);
const ONE_PLACE = { rtol: 2 ** -23, atol: 2 ** -149 };
const HARD = [0, 1e-45, 1e-39, 1e-20, 0.5, 1 - 2 ** -24, 1, 1 + 2 ** -23, 2, 3, 88.7, 2 ** 24 - 1]
  .concat(1e20, 3.4e38, Infinity)
  .flatMap((value) => [Math.fround(value), Math.fround(-value)])
  .concat(NaN);

const some = (count, make) => Array.from({ length: count }, () => Math.fround(make()));
/** Numbers of either sign, from 2^-span to 2^span in size. */
const spread = (count, span) =>
  some(count, () => random.pick([-1, 1]) * 2 ** random.float(-span, span));
const sum = (values) => values.reduce((total, value) => total + value, 0);

const gives = (operator, inputs, attributes, expected) =>
  check(oneNode(operator, inputs, attributes, { expected: [expected], tolerance: ONE_PLACE }));
const maps = (operator, attributes, values, exact) =>
  gives(operator, [vector('float32', values)], attributes, vector('float32', values.map(exact)));
const onCpu = (name, body) => test(name, { skip: onGpu }, body);

onCpu('Atan is rounded once', () => maps('Atan', {}, [...HARD, ...spread(3000, 8)], Math.atan));

onCpu('Celu is rounded once, whatever its alpha', async () => {
  for (const alpha of [1, 0.3, -2, 1e-30, 1e30].map(Math.fround)) {
    const exact = (x) => (x < 0 ? alpha * Math.expm1(x / alpha) : x);
    await maps('Celu', { alpha }, [...HARD, ...spread(1000, 8)], exact);
  }
});

onCpu('Pow is rounded once', async () => {
  const pairs = [
    ...HARD.flatMap((x) => HARD.map((y) => [x, y])),
    ...spread(2000, 20).map((x) => [x, random.int(-9, 9)]),
    ...spread(2000, 126).map((x) => [Math.abs(x), Math.fround(random.float(-1.3, 1.3))]),
    ...spread(2000, 0.001).map((x) => [Math.abs(x), Math.fround(random.float(-1e5, 1e5))]),
  ];
  // JavaScript departs from C in these two.
  const exact = ([x, y]) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y);
  const inputs = [0, 1].map((side) => tensor('float32', [pairs.length], (at) => pairs[at][side]));
  await gives('Pow', inputs, {}, vector('float32', pairs.map(exact)));
});

const FOLDS = {
  ReduceProd: (line) => line.reduce((product, factor) => product * factor),
  ReduceLogSumExp(line) {
    const largest = Math.max(...line);
    const shift = Number.isFinite(largest) ? largest : 0;
    return shift + Math.log(sum(line.map((x) => Math.exp(x - shift))));
  },
};

for (const [operator, exact] of Object.entries(FOLDS)) {
  onCpu(`${operator} is rounded once, along rows and columns`, async () => {
    const lines = [
      ...HARD.flatMap((x) => HARD.map((y) => [x, y, x, y, x, y])),
      ...Array.from({ length: 202 }, () => spread(6, 9)),
    ];
    const count = lines.length;
    const rows = tensor('float32', [count, 6], lines.flat());
    const columns = tensor(
      'float32',
      [6, count],
      (at) => lines[at % count][Math.floor(at / count)],
    );
    const expected = vector('float32', lines.map(exact));
    await gives(operator, [rows, vector('int64', [1])], { keepdims: 0 }, expected);
    await gives(operator, [columns, vector('int64', [0])], { keepdims: 0 }, expected);
  });
}

onCpu('LRN is rounded once, and an outlier stays within its window', async () => {
  const channels = [...spread(20, 4), ...HARD.flatMap((x) => [x, ...spread(5, 4)])];
  const x = tensor('float32', [1, channels.length], channels);
  for (const [size, beta] of [
    [5, 0.75],
    [4, 0.5],
    [1001, 0.75],
  ]) {
    const exact = (value, at) => {
      const window = channels.slice(Math.max(at - ((size - 1) >> 1), 0), at + (size >> 1) + 1);
      return value / (2 + (0.25 / size) * sum(window.map((near) => near * near))) ** beta;
    };
    const expected = tensor('float32', x.dims, channels.map(exact));
    await gives('LRN', [x], { size, alpha: 0.25, beta, bias: 2 }, expected);
  }
});
