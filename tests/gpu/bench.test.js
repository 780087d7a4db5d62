import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { nodeHost } from '../bench/hosts.js';
import { outputsDistance } from '../support/compare.js';
import { buildModel, createRandom, node } from '../support/onnx.js';

test('the benchmark times each engine on the GPU, or counts and times nothing', async (context) => {
  const folder = mkdtempSync(join(tmpdir(), 'linnet-'));
  context.after(() => rmSync(folder, { recursive: true }));
  const x = { type: 'float32', dims: [4, 4], fill: 'uniform', min: -1, max: 1 };
  const source = join(folder, 'model.onnx');
  const initializers = { w: createRandom(1).tensor('float32', [4, 4]) };
  const nodes = [node('MatMul', 'x w', 'y')];
  writeFileSync(source, buildModel({ nodes, inputs: { x }, initializers, outputs: { y: x } }));
  const measure = (job) =>
    nodeHost().measure({ source, feed: { x }, milliseconds: 1, onGpu: true, ...job });

  const { outputs, ...counts } = await measure({ engine: 'linnet', countsOnly: true });
  assert.deepEqual(counts, { dispatches: 1, readbacks: 1, pipelines: 1 });
  // The peer's graph capture fails on some models, this one among them; the benchmark then goes without.
  const engines = ['linnet', 'peer'];
  for (const timed of await Promise.all(engines.map((engine) => measure({ engine })))) {
    assert.ok(timed.runMs > 0 && timed.firstMs > 0);
    assert.ok(outputsDistance(timed.outputs, outputs) < 1e-6);
  }
});
