// Failing any one allocation gives OUT_OF_MEMORY, leaks nothing and spoils no later run. The native
// side checks the first two; see `exhaust` in serve.c.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { allCases, readCase } from '../conformance/cases.js';
import { knownFailures, needsJavaScript } from '../conformance/verdict.js';
import { decode } from '../support/protobuf.js';
import { assertSurvivesFailures } from './exhaust.js';
import { layeredModel } from './layered-model.js';

// The work grows with the square of a model's size.
const MAX_NODES = 12;

test('each allocation may fail, in a case of every operator and in every corner case', async () => {
  const seen = new Set();
  let allocations = 0;
  for (const testCase of allCases) {
    const { bytes, dataSets } = readCase(testCase);
    const { node: nodes } = decode('ModelProto', bytes).graph;
    const kind = nodes.map(({ opType, input }) => `${opType}${input.length}`).join();
    const isRepeat = seen.has(kind) && !testCase.name.startsWith('corners');
    // A later run of these draws other numbers.
    const isRandom = /Random|Bernoulli|Dropout3/.test(kind);
    const fails = knownFailures.has(testCase.name) || needsJavaScript(testCase);
    if (isRepeat || isRandom || nodes.length > MAX_NODES || fails) continue;
    seen.add(kind);
    allocations += await assertSurvivesFailures(bytes, dataSets[0].feeds, testCase.name);
  }
  assert.ok(seen.size > 200 && allocations > 10000, `${seen.size} kinds, ${allocations} failures`);
});

test('each allocation may fail in the rewrites and packed kernels of a layered model', async () => {
  const { bytes, feeds } = layeredModel(8);
  assert.ok((await assertSurvivesFailures(bytes, feeds, 'the layered model')) > 100);
});
