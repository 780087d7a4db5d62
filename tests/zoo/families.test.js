// A small model of each of today's families, as onnxruntime-genai's builder exports it, against
// native onnxruntime's greedy tokens. With DEVICE=gpu they run on the GPU.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { configurations } from '../support/binaries.js';
import { exportedFolder } from '../support/exporters.js';
import { assertFollows } from '../support/greedy.js';

/** The exports for the CPU round activations to 8 bits, and those for WebGPU are in float16. */
const ROUNDING = 0.05;

const folder = await exportedFolder('genai_families.py');
const cases = JSON.parse(readFileSync(join(folder, 'cases.json')));
const { options } = configurations.findLast((each) => each.options.optimize);

const mediaOf = ({ token, grid, rows }) => ({
  token,
  grid,
  features: {
    type: 'float32',
    dims: [rows.length, rows[0].length],
    data: Float32Array.from(rows.flat()),
  },
});

for (const { name, prompt, steps, media, positions } of cases) {
  test(`${name}${media ? ', with two pictures' : ''}`, async (t) => {
    const open = (file) => load(join(folder, name, file), options);
    using model = await open('model.onnx');
    using embed = name.endsWith('in-parts') ? await open('embed.onnx') : undefined;
    const runs = t.mock.method(model, 'run');
    const settings = { embed, media: media?.map(mediaOf) };
    await assertFollows(t, model, prompt, settings, steps, ROUNDING);
    if (positions) {
      const fed = runs.mock.calls.map(({ arguments: [{ position_ids }] }) => position_ids);
      const rowOf = (row) =>
        fed.flatMap(({ dims, data }) => data.slice(row * dims[2], (row + 1) * dims[2]));
      assert.deepEqual(
        [0, 1, 2].map((row) => rowOf(row).slice(0, prompt.length)),
        positions,
      );
    }
    // Again, from the cache that the first time has left.
    await assertFollows(t, model, prompt, settings, steps, ROUNDING);
  });
}
