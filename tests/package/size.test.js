import assert from 'node:assert/strict';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { launchChromium } from '../support/browser.js';
import { modelPath } from '../support/models.js';
import { serve } from '../support/server.js';
import { root } from '../support/toolchain.js';

const dist = join(root, 'dist');
const binaries = readdirSync(dist).filter((file) => /^linnet-(simd|relaxed).*\.wasm$/.test(file));
const gzipped = (path) => gzipSync(readFileSync(path), { level: 9 }).length;

test('each binary is at most 1 MB', (t) => {
  assert.equal(binaries.length, 4);
  for (const file of binaries) {
    const { size } = statSync(join(dist, file));
    t.diagnostic(`${file}: ${size} bytes, ${gzipped(join(dist, file))} gzipped`);
    assert.ok(size <= 1e6, `${file} has ${size} bytes`);
  }
});

for (const [entry, isolated] of [
  ['linnet-onnx', false],
  ['linnet-onnx', true],
  ['linnet-onnx/worker', true],
]) {
  const page = `${isolated ? 'an isolated' : 'a plain'} page that imports ${entry}`;
  test(`${page} downloads at most 350 KB gzipped`, async (t) => {
    const routes = {
      '/dist/': dist,
      '/': { body: '<p>' },
      '/m.onnx': await modelPath('ppocr-cls'),
    };
    const [server, browser] = await Promise.all([serve(routes, { isolated }), launchChromium()]);
    t.after(() => Promise.all([browser.close(), server.close()]));
    const tab = await browser.newPage();
    await tab.goto(server.url);
    await tab.evaluate(
      async (url) => {
        const model = await (await import(url)).load('/m.onnx');
        await model.run({ x: { dims: [8, 3, 48, 192], data: new Float32Array(8 * 3 * 48 * 192) } });
      },
      `/${relative(root, fileURLToPath(import.meta.resolve(entry)))}`,
    );

    const files = [...new Set(server.requests)].filter((path) => path.startsWith('/dist/'));
    assert.equal(files.filter((path) => path.endsWith('.wasm')).length, 1);
    const total = files.reduce((sum, path) => sum + gzipped(join(root, path)), 0);
    t.diagnostic(`${total} bytes: ${files.join(' ')}`);
    assert.ok(total <= 350e3, `it downloads ${total} bytes`);
  });
}
