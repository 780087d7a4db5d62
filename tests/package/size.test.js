import assert from 'node:assert/strict';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { launchChromium, WEBGPU_FLAGS } from '../support/browser.js';
import { modelPath } from '../support/models.js';
import { buildModel, node } from '../support/onnx.js';
import { serve } from '../support/server.js';
import { root } from '../support/toolchain.js';

const dist = join(root, 'dist');
const binaries = readdirSync(dist).filter((file) => /^linnet-(simd|relaxed).*\.wasm$/.test(file));
const oneNode = buildModel({
  inputs: { x: 'float32' },
  nodes: [node('Relu', 'x', 'y')],
  outputs: 'y',
});
const gzipped = (path) => gzipSync(readFileSync(path), { level: 9 }).length;

test('each binary is at most 1 MB', (t) => {
  assert.equal(binaries.length, 4);
  for (const file of binaries) {
    const { size } = statSync(join(dist, file));
    t.diagnostic(`${file}: ${size} bytes, ${gzipped(join(dist, file))} gzipped`);
    assert.ok(size <= 1e6, `${file} has ${size} bytes`);
  }
});

for (const [entry, isolated, device] of [
  ['linnet-onnx', false, 'cpu'],
  ['linnet-onnx', true, 'auto'],
  ['linnet-onnx/worker', true, 'cpu'],
  ['linnet-onnx', true, 'gpu'],
  ['linnet-onnx/worker', true, 'gpu'],
]) {
  const page = `${isolated ? 'an isolated' : 'a plain'} page that imports ${entry}`;
  const onGpu = device === 'gpu';
  const limit = onGpu ? 400 : 330;
  test(`${page} downloads at most ${limit} KB gzipped for '${device}'`, async (t) => {
    const routes = {
      '/dist/': dist,
      '/': { body: '<p>' },
      // A software adapter takes long to compile the shaders of a whole network.
      '/m.onnx': onGpu ? { body: oneNode } : await modelPath('ppocr-cls'),
    };
    const [server, browser] = await Promise.all([
      serve(routes, { isolated }),
      launchChromium(WEBGPU_FLAGS),
    ]);
    t.after(() => Promise.all([browser.close(), server.close()]));
    const tab = await browser.newPage();
    await tab.goto(server.url);
    const used = await tab.evaluate(
      async ([url, device]) => {
        const model = await (await import(url)).load('/m.onnx', { device });
        const data = new Float32Array(8 * 3 * 48 * 192);
        await model.run({ x: { dims: [8, 3, 48, 192], data } });
        return model.device;
      },
      [`/${relative(root, fileURLToPath(import.meta.resolve(entry)))}`, device],
    );
    assert.equal(used, onGpu ? 'gpu' : 'cpu');

    const files = [...new Set(server.requests)].filter((path) => path.startsWith('/dist/'));
    assert.equal(files.filter((path) => path.endsWith('.wasm')).length, 1);
    assert.equal(files.includes('/dist/gpu.js'), onGpu);
    const total = files.reduce((sum, path) => sum + gzipped(join(root, path)), 0);
    t.diagnostic(`${total} bytes: ${files.join(' ')}`);
    assert.ok(total <= limit * 1e3, `it downloads ${total} bytes`);
  });
}
