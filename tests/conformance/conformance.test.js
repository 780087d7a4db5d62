import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { configurations } from '../support/binaries.js';
import { backendCases, cornerCases } from './cases.js';
import { assertConforms, knownFailures } from './verdict.js';

test('the suites are whole, and known failures name backend cases', () => {
  assert.equal(backendCases.length, 1905);
  assert.ok(cornerCases.length >= 31);
  const names = new Set(backendCases.map(({ name }) => name));
  for (const name of knownFailures) assert.ok(names.has(name), name);
});

for (const { name, options } of configurations) {
  test(`the cases pass: ${name}`, () => assertConforms((bytes) => load(bytes, options)));
}
