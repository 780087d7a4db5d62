// Exports of scikit-learn, LightGBM and XGBoost, against native onnxruntime's outputs.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { configurations, runModel } from '../support/differential.js';
import { exportedFolder } from '../support/exporters.js';
import { assertClose, tensor } from '../support/onnx.js';

const toMap = (pairs) =>
  new Map(pairs.map(([key, value]) => [typeof key === 'number' ? BigInt(key) : key, value]));

const toValue = (plain) =>
  Array.isArray(plain)
    ? plain.map(toMap)
    : tensor(plain.type, plain.dims, (index) => plain.values[index] ?? NaN);

// onnxruntime sums in float32, so a score near 0 has the rounding error of the large ones.
const toleranceOf = ({ type, values }) =>
  type === 'float32' ? { atol: 1e-5 + 1e-6 * Math.max(...values.map(Math.abs)) } : {};

const folder = await exportedFolder('tabular.py');
const files = readdirSync(folder).filter((file) => file.endsWith('.json'));
assert.ok(files.length > 0);

for (const file of files) {
  const name = basename(file, '.json');
  test(`${name} agrees with onnxruntime`, async () => {
    const { X, outputs } = JSON.parse(readFileSync(join(folder, file)));
    for (const { options } of configurations) {
      const actual = await runModel(join(folder, `${name}.onnx`), { X: toValue(X) }, options);
      for (const [output, expected] of Object.entries(outputs)) {
        assertClose(actual[output], toValue(expected), toleranceOf(expected), output);
      }
    }
  });
}
