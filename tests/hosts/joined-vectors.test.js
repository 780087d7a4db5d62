// Under a flag, V8 joins pairs of vectors into 256-bit ones, and the kernels then take wider tiles.
// Without its baseline compiler it does so from the first call.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cases, runCases } from './kernel-cases.js';

const [plain, joined] = await Promise.all(
  [[], ['--experimental-wasm-revectorize']].map((flags) =>
    runCases('relaxed', process.execPath, ['--no-liftoff', ...flags]),
  ),
);

test('the probe finds joined vectors under the flag alone', {
  skip: process.arch !== 'x64',
}, () => {
  const at = [...cases.keys()].indexOf('MatMul, 64×512×131');
  assert.deepEqual([plain[at].kernel, joined[at].kernel], ['gemm', 'gemm, 256-bit']);
});

for (const [at, name] of [...cases.keys()].entries()) {
  test(`joined vectors give the same bits: ${name}`, () =>
    assert.deepEqual(joined[at].output, plain[at].output));
}
