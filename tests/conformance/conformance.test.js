import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { configurations } from '../support/binaries.js';
import { allCases } from './cases.js';
import { assertConforms, knownFailures } from './verdict.js';

test('the suites are whole, and known failures name cases', () => {
  const countIn = (suite) => allCases.filter(({ name }) => name.startsWith(`${suite}/`)).length;
  const suites = ['node', 'older-node', 'simple', 'pytorch-converted', 'pytorch-operator'];
  assert.deepEqual(suites.map(countIn), [2228, 545, 23, 82, 35]);
  assert.ok(countIn('corners') >= 51);
  const names = new Set(allCases.map(({ name }) => name));
  for (const name of knownFailures) assert.ok(names.has(name), name);
});

for (const { name, options } of configurations) {
  test(`the cases pass: ${name}`, () => assertConforms((bytes) => load(bytes, options)));
}
