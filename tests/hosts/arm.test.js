// Relaxed SIMD multiplies bytes differently on ARM, and the products have tiles of their own there.
// This runs them in Deno's ARM build under qemu, against this machine's results.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { npmFile } from '../../samples/download.js';
import { binaries } from '../support/binaries.js';
import { findProgram } from '../support/browser.js';
import { run } from '../support/differential.js';
import { assertClose, distance } from '../support/onnx.js';
import { cases, runCases } from './kernel-cases.js';

const deno = await npmFile('@deno/linux-arm64-glibc@2.9.10', 'deno');

const qemu = findProgram('QEMU', ['qemu-aarch64-static', 'qemu-aarch64']);
const flags = [
  '-L',
  '/usr/aarch64-linux-gnu',
  deno,
  'run',
  '-A',
  '--no-lock',
  '--node-modules-dir=manual',
];
const onArm = await Promise.all(
  binaries.map(({ name }) => runCases(name, qemu, flags, { DENO_NO_UPDATE_CHECK: '1' })),
);

for (const [which, { name: binary, wasm }] of binaries.entries()) {
  for (const [at, [name, testCase]] of [...cases].entries()) {
    test(`on ARM, ${binary}: ${name}`, async () => {
      const [{ output }, { y0: expected }] = [onArm[which][at], await run(testCase, { wasm })];
      if (expected.type === 'int32') assertClose(output, expected);
      else assert.ok(distance(output, expected) < 1e-6, `${distance(output, expected)} apart`);
    });
  }
}
