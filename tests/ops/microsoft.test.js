// The small operators of com.microsoft.
import { constant, differential, oneNode } from '../support/differential.js';
import { scalar, tensor, vector } from '../support/onnx.js';

const caseOf = (name, ...rest) => oneNode(`com.microsoft.${name}`, ...rest);

/** `make` gives the arguments of `oneNode` that follow the name. */
const microsoft = (name, make) => differential(name, 16, (random) => caseOf(name, ...make(random)));

microsoft('Trilu', (random) => {
  const x = random.tensor(random.pick(['float32', 'int64']), random.dims(random.int(2, 4)));
  const k = random.bool() ? [scalar('int64', random.int(-3, 3))] : [];
  return [[x, ...k], { upper: random.pick([undefined, 0, 1]) }];
});

microsoft('Range', (random) => {
  const type = random.pick(['float32', 'int32', 'int64']);
  const numbers = [random.int(-9, 3), random.int(-3, 9), random.pick([-2, 3])];
  return [numbers.slice(0, random.int(2, 3)).map((number) => scalar(type, number))];
});

microsoft('GatherND', (random) => {
  const dims = [...random.dims(random.int(1, 2)), random.int(1, 3)];
  const indices = random.tensor(random.pick(['int32', 'int64']), dims, { min: -3, max: 2 });
  return [[random.tensor('float32', random.dims(3, 3, 5)), indices]];
});

microsoft('Unique', (random) => [
  [tensor('float32', [random.int(1, 30)], () => random.int(-4, 4) / 2)],
  {},
  { outputs: 3 },
]);

microsoft('TransposeMatMul', (random) => {
  const [m, k, n] = random.dims(3, 1, 9);
  const [transA, transB] = [random.int(0, 1), random.int(0, 1)];
  const a = random.tensor('float32', [2, ...(transA ? [k, m] : [m, k])]);
  const b = random.tensor('float32', transB ? [n, k] : [k, n]);
  return [[a, random.bool() ? constant(b) : b], { transA, transB, alpha: 0.5 }];
});

microsoft('ConvTransposeWithDynamicPads', (random) => {
  const [rank, group] = [random.int(1, 2), random.int(1, 2)];
  const x = random.tensor('float32', [2, 2 * group, ...random.dims(rank, 4, 6)]);
  const weights = random.tensor('float32', [2 * group, 3, ...random.dims(rank, 2, 3)]);
  const pads = vector('int64', random.dims(2 * rank, 0, 2));
  const bias = random.bool() ? [random.tensor('float32', [3 * group])] : [];
  const inputs = [x, random.bool() ? constant(weights) : weights, pads, ...bias];
  return [inputs, { group, strides: random.dims(rank, 1, 3) }];
});
