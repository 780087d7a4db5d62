import assert from 'node:assert/strict';
import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { folderWith, printedBy } from '../api/fixtures.js';
import { buildModel, node, vector } from '../support/onnx.js';
import { serve } from '../support/server.js';

const MB = 2 ** 20;

test('a model with 2.5 GB of external data loads from a file or a server, and runs', async (t) => {
  const [count, size] = [20, 128 * MB];
  const initializers = {};
  const nodes = [node('Identity', 'text', 'sameText'), node('Neg', 'x', 'minusX')];
  const names = Array.from({ length: count }, (_, i) => `last${i}`);
  for (const [i, name] of names.entries()) {
    const external = { location: 'weights', offset: i * size };
    initializers[`w${i}`] = { type: 'int32', dims: [size / 4], external };
    nodes.push(node('Gather', `w${i} index`, name));
  }
  nodes.push(node('Concat', names, 'y', { axis: 0 }));
  const inputs = { index: 'int64', text: 'string', x: 'float32' };
  const bytes = buildModel({ inputs, initializers, nodes, outputs: 'y sameText minusX' });
  const folder = folderWith(t, { 'm.onnx': bytes });
  // The file is all holes, but for each weight's last element.
  const file = openSync(join(folder, 'weights'), 'w');
  for (let i = 1; i <= count; i++) writeSync(file, Int32Array.of(i), 0, 4, i * size - 4);
  closeSync(file);
  const server = await serve({ '/': folder });
  t.after(server.close);

  for (const place of [folder, server.url]) {
    const before = process.memoryUsage.rss();
    const model = await load(`${place}/m.onnx`);
    assert.ok(process.memoryUsage.rss() - before < 1.2 * count * size, 'the weights exist twice');
    // These are too large for the gaps below the weights, so they lie above 2 GB.
    const [x, text] = [new Float32Array(MB).fill(2), 'é'.repeat(MB)];
    const { y, sameText, minusX } = await model.run({ index: [-1], x, text });
    assert.deepEqual(
      y,
      vector(
        'int32',
        names.map((_, i) => i + 1),
      ),
    );
    assert.ok(sameText.data[0] === text && minusX.data.every((value) => value === -2));
    model.dispose();
  }
});

/**
 * Fails unless a new process, after `setup`, comes back to within `most` MB of its size before `work`.
 * Nothing asks for a collection, and the wait ends before idle workers would.
 */
async function assertGrowthUnder(most, setup, work) {
  const printed = await printedBy(`
    import { setTimeout as sleep } from 'node:timers/promises';
    import { load } from 'linnet-onnx';
    ${setup};
    const before = process.memoryUsage.rss();
    const growth = () => (process.memoryUsage.rss() - before) / ${MB};
    ${work};
    let held = growth();
    for (let naps = 0; naps < 45 && held >= ${most}; naps++, held = growth()) await sleep(100);
    console.log(held);`);
  assert.ok(Number.parseFloat(printed) < most, `${printed} MB are still held`);
}

test('100,000 runs with changing shapes keep memory flat', async () => {
  await assertGrowthUnder(
    20,
    `import { arithmetic } from './tests/api/fixtures.js';
    const model = await load(arithmetic());
    const data = new Float32Array(3000);
    async function runs(count) {
      for (let i = 0; i < count; i++) await model.run({ x: data.subarray(0, 3 * ((i * 7) % 1000)) });
    }
    await runs(50000)`,
    'await runs(100000)',
  );
});

for (const threads of [1, 2]) {
  test(`2,000 cycles of load and dispose keep memory flat, threads: ${threads}`, async () => {
    await assertGrowthUnder(
      100,
      `import { reversal } from './tests/api/fixtures.js';
      async function cycles(count) {
        for (let i = 0; i < count; i++) {
          const model = await load(reversal.bytes, { threads: ${threads} });
          if (i % 20 === 0) await model.run({ x: reversal.x });
          model.dispose();
        }
      }
      await cycles(200)`,
      'await cycles(2000)',
    );
  });

  test(`disposing of a 133 MB model gives its memory back, threads: ${threads}`, async () => {
    await assertGrowthUnder(
      40,
      `import { feedsOf, modelNamed, modelPath } from './tests/support/models.js';
      const [path, feeds] = [await modelPath('bge-small-fp32'), feedsOf(modelNamed('bge-small-fp32'))]`,
      `globalThis.model = await load(path, { threads: ${threads} });
      for (let i = 0; i < 3; i++) await model.run(feeds);
      model.dispose()`,
    );
  });
}

test('a disposed model gives its memory back while another keeps the workers busy', async () => {
  await assertGrowthUnder(
    80,
    `import { reversal } from './tests/api/fixtures.js';
    import { feedsOf, modelNamed, modelPath } from './tests/support/models.js';
    const [path, feeds] = [await modelPath('bge-small-fp32'), feedsOf(modelNamed('bge-small-fp32'))];
    const busy = await load(reversal.bytes, { threads: 2 });
    setInterval(() => busy.runSync({ x: reversal.x })).unref();
    await sleep(1000)`,
    `globalThis.model = await load(path, { threads: 2 });
    for (let i = 0; i < 3; i++) await model.run(feeds);
    model.dispose()`,
  );
});
