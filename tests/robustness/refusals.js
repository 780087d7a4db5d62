import assert from 'node:assert/strict';
import { test } from 'node:test';
import { configurations, runModel } from '../support/differential.js';
import { buildModel } from '../support/onnx.js';

/**
 * Declares a test for each `title: [code, message, model]`: loading and running it fails so, in
 * wasm and under the sanitizers. A model is a case as for `check`, or a function that gives bytes.
 */
export function refusals(table) {
  for (const [title, [code, message, model]] of Object.entries(table)) {
    test(title, async () => {
      const { feeds = {} } = model;
      const bytes = typeof model === 'function' ? model() : buildModel({ inputs: feeds, ...model });
      const native = [true, false].map((optimize) => ({ options: { native: true, optimize } }));
      for (const { options } of [...configurations, ...native]) {
        await assert.rejects(runModel(bytes, feeds, options), { code, message });
      }
    });
  }
}
