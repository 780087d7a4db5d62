// Cases for the kernels whose code depends on the CPU and the engine, and a way to run them in
// another process.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { constant, modelOf, oneNode } from '../support/differential.js';
import { createRandom, scalar, typeCode } from '../support/onnx.js';
import { root } from '../support/toolchain.js';
import { createEmptyApp, run } from './apps.js';

const random = createRandom(1);
const weights = (type, dims, range) => constant(random.tensor(type, dims, range));
const floats = (...dims) => random.tensor('float32', dims, { min: -1, max: 1 });
const zero = (type) => constant(scalar(type, type === 'int8' ? -3 : 131));

/** By name. The sizes leave part of a tile over in each direction, and an odd number of panels. */
export const cases = new Map();
for (const [M, K, N] of [
  [1, 256, 70],
  [3, 70, 9],
  [23, 301, 56],
  [64, 512, 131],
]) {
  const add = (name, ...node) => cases.set(`${name}, ${M}×${K}×${N}`, oneNode(...node));
  add('MatMul', 'MatMul', [floats(M, K), constant(floats(K, N))]);
  add('MatMul of two feeds', 'MatMul', [floats(M, K), floats(K, N)]);
  for (const a of ['uint8', 'int8']) {
    for (const b of ['uint8', 'int8']) {
      const inputs = [random.tensor(a, [M, K]), weights(b, [K, N]), zero(a), zero(b)];
      add(`MatMulInteger of ${a} and ${b}`, 'MatMulInteger', inputs);
    }
  }
  const blocks = Math.ceil(K / 32);
  for (const bits of [4, 8]) {
    for (const level of [0, 4]) {
      const scales = weights('float32', [N * blocks], { min: -0.1, max: 0.1 });
      const inputs = [floats(M, K), weights('uint8', [N, blocks, 4 * bits]), scales];
      const attributes = { K, N, bits, block_size: 32, accuracy_level: level };
      add(`${bits}-bit weights at level ${level}`, 'com.microsoft.MatMulNBits', inputs, attributes);
    }
  }
}
for (const [side, group] of [
  [1, 1],
  [3, 1],
  [3, 24],
  [5, 24],
]) {
  const [image, filters] = [
    [1, 24, 17, 29],
    [24, 24 / group, side, side],
  ];
  const name = `${side}×${side} in ${group} groups`;
  const bytes = [random.tensor('uint8', image), weights('int8', filters), zero('uint8')];
  cases.set(`ConvInteger, ${name}`, oneNode('ConvInteger', bytes, { group }));
  const inputs = [floats(...image), constant(floats(...filters))];
  cases.set(`Conv, ${name}`, oneNode('Conv', inputs, { group }));
}

for (const operator of ['Sigmoid', 'Tanh', 'Erf', 'Exp', 'Gelu', 'HardSwish', 'Softmax']) {
  cases.set(operator, oneNode(operator, [random.tensor('float32', [3, 543], { min: -9, max: 9 })]));
}
for (const [from, to] of [
  ['float16', 'float32'],
  ['float32', 'float16'],
]) {
  const numbers = random.tensor(from, [203], { min: -1e-3, max: 1e-3 });
  cases.set(`Cast from ${from}`, oneNode('Cast', [numbers], { to: typeCode(to) }));
}

/** Resolves to each case's `{ output, kernel }`, from a runtime that takes a script after `flags`. */
export async function runCases(binary, program, flags, env) {
  const file = join(createEmptyApp(), 'cases');
  const all = [...cases.values()].map((one) => ({ bytes: modelOf(one), feeds: one.feeds }));
  writeFileSync(file, serialize(all));
  await run(root, program, [...flags, 'tests/hosts/run-cases.js', file, binary], env);
  return deserialize(readFileSync(file));
}
