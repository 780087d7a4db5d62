// Holds a runner to known-failures.json, which maps a reason to the cases that fail for it.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { allCases, failureOf, readCase } from './cases.js';

const list = JSON.parse(readFileSync(new URL('known-failures.json', import.meta.url)));
export const knownFailures = new Set(Object.values(list).flat());

/** The native builds lack the operators that are written in it. */
export const needsJavaScript = ({ name }) => name.includes('image_decoder');

/** Runs every case on the models that `open(bytes)` gives. Just the listed ones may fail. */
export async function assertConforms(open, cases = allCases) {
  const surprises = [];
  for (const testCase of cases) {
    const failure = await failureOf(readCase(testCase), open);
    if (Boolean(failure) !== knownFailures.has(testCase.name)) {
      surprises.push(`${testCase.name}: ${failure ?? 'passes, but is listed as failing'}`);
    }
  }
  assert.ok(surprises.length === 0, surprises.join('\n'));
}
