// Relaxed SIMD multiplies bytes differently on ARM, and the products have tiles of their own there.
// This runs them in Deno's ARM build under qemu, against this machine's results.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { deserialize, serialize } from 'node:v8';
import { npmFile } from '../../samples/download.js';
import { findProgram } from '../support/browser.js';
import { constant, modelOf, oneNode, run as runHere } from '../support/differential.js';
import { assertClose, createRandom, distance, scalar } from '../support/onnx.js';
import { root } from '../support/toolchain.js';
import { createEmptyApp, run } from './apps.js';

const random = createRandom(1);
const weights = (type, dims, range) => constant(random.tensor(type, dims, range));
const floats = (...dims) => random.tensor('float32', dims, { min: -1, max: 1 });
const zero = (type) => constant(scalar(type, type === 'int8' ? -3 : 131));

/** By name. The sizes leave part of a tile over in each direction, and an odd number of panels. */
const cases = new Map();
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
]) {
  const [image, filters] = [
    [1, 24, 17, 19],
    [24, 24 / group, side, side],
  ];
  const name = `${side}×${side} in ${group} groups`;
  const bytes = [random.tensor('uint8', image), weights('int8', filters), zero('uint8')];
  cases.set(`ConvInteger, ${name}`, oneNode('ConvInteger', bytes, { group }));
  const inputs = [floats(...image), constant(floats(...filters))];
  cases.set(`Conv, ${name}`, oneNode('Conv', inputs, { group }));
}

async function runOnArm(all) {
  const file = join(createEmptyApp(), 'cases');
  writeFileSync(file, serialize(all.map((one) => ({ bytes: modelOf(one), feeds: one.feeds }))));
  const deno = await npmFile('@deno/linux-arm64-glibc@2.9.10', 'deno');
  const command = [deno, 'run', '-A', '--no-lock', '--node-modules-dir=manual'];
  await run(
    root,
    findProgram('QEMU', ['qemu-aarch64-static', 'qemu-aarch64']),
    ['-L', '/usr/aarch64-linux-gnu', ...command, 'tests/hosts/run-cases.js', file],
    { DENO_NO_UPDATE_CHECK: '1' },
  );
  return deserialize(readFileSync(file));
}

const onArm = await runOnArm([...cases.values()]);

for (const [at, [name, testCase]] of [...cases].entries()) {
  test(`on ARM: ${name}`, async () => {
    const { y0: expected } = await runHere(testCase);
    if (expected.type === 'int32') assertClose(onArm[at], expected);
    else assert.ok(distance(onArm[at], expected) < 1e-6, `${distance(onArm[at], expected)} apart`);
  });
}
