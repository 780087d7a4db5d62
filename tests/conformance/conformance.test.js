import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { configurations } from '../support/binaries.js';
import { olderOnnxCases } from '../support/toolchain.js';
import { allCases, nodeCasesFolder } from './cases.js';
import { assertConforms, knownFailures } from './verdict.js';

test('the suites are whole, and known failures name cases', () => {
  const countIn = (suite) => allCases.filter(({ name }) => name.startsWith(`${suite}/`)).length;
  const suites = ['node', 'simple', 'pytorch-converted', 'pytorch-operator'];
  assert.deepEqual(suites.map(countIn), [2228, 23, 82, 35]);
  assert.ok(countIn('corners') >= 51);
  const names = new Set(allCases.map(({ name }) => name));
  for (const name of knownFailures) assert.ok(names.has(name), name);
});

// How many are kept varies by machine, as numpy's rounding of the expected values does.
test("each of the older release's node cases is kept, or has today's model", () => {
  const kept = new Set(allCases.map(({ name }) => name));
  const older = join(olderOnnxCases(), 'node');
  const dropped = readdirSync(older).filter((name) => !kept.has(`older-node/${name}`));
  assert.ok(dropped.length > 0);
  for (const name of dropped) {
    const [then, now] = [older, nodeCasesFolder].map((folder) => join(folder, name, 'model.onnx'));
    assert.ok(readFileSync(then).equals(readFileSync(now)), name);
  }
});

for (const { name, options } of configurations) {
  test(`the cases pass: ${name}`, () => assertConforms((bytes) => load(bytes, options)));
}
