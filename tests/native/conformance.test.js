import assert from 'node:assert/strict';
import { test } from 'node:test';
import { allCases, readCase } from '../conformance/cases.js';
import { assertConforms, knownFailures, needsJavaScript } from '../conformance/verdict.js';
import { loadNatively } from './engine.js';

const cases = allCases.filter((testCase) => !needsJavaScript(testCase));

for (const optimize of [true, false]) {
  test(`the cases pass under ASan and UBSan, optimize ${optimize ? 'on' : 'off'}`, () =>
    assertConforms((bytes) => loadNatively(bytes, { optimize }), cases));
}

// A tensor of the GPU has no data on the host, so an operator that reaches for that crashes.
test('the cases are clean on a GPU that does nothing, with their outputs kept or not', async () => {
  const crashes = [];
  for (const testCase of cases.filter(({ name }) => !knownFailures.has(name))) {
    const { bytes, dataSets } = readCase(testCase);
    const model = await loadNatively(bytes, { device: 'gpu' });
    try {
      await model.run([dataSets[0].feeds, dataSets[0].feeds]);
    } catch (error) {
      // What comes back from it is zeros, which a node may refuse.
      if (error.code !== 'RUN_FAILED') crashes.push(`${testCase.name}: ${error.message}`);
    }
    await model.dispose();
  }
  assert.deepEqual(crashes, []);
});
