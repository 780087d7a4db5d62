// Hosts that are not what they first seem, or that give little. Each is made up in a new process.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { printedBy } from './fixtures.js';

/** Runs a threaded model after `setup`, and reports the workers and whatever `seen` holds then. */
async function runAfter(setup, options = '') {
  const printed = await printedBy(`
    import assert from 'node:assert/strict';
    import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
    import { tmpdir } from 'node:os';
    import { pathToFileURL } from 'node:url';
    const folder = mkdtempSync(tmpdir() + '/linnet-');
    const seen = { nodeWorkers: 0 };
    let place = folder + '/m.onnx';
    process.on('worker', () => seen.nodeWorkers++);
    ${setup};
    const { load } = await import('linnet-onnx');
    const { reversal } = await import('./tests/api/fixtures.js');
    writeFileSync(folder + '/m.onnx', reversal.bytes);
    try {
      const model = await load(place, { threads: 2, ${options} });
      assert.deepEqual((await model.run({ x: reversal.x })).y, reversal.y);
    } catch (error) {
      seen.error = error.code;
    }
    rmSync(folder, { recursive: true });
    setImmediate(() => console.log(JSON.stringify(seen)));`);
  return JSON.parse(printed);
}

const page = (address) => `
  globalThis.window = globalThis.self = globalThis;
  globalThis.location = new URL(${address});
  globalThis.document = { baseURI: location.href };
  globalThis.Worker = class { constructor() { seen.webWorkers = 1; } postMessage() {} }`;

for (const type of ['renderer', 'worker']) {
  test(`an Electron ${type} is a page: its addresses, its workers`, async () => {
    const electron = `${page("pathToFileURL(folder + '/index.html')")};
      process.type = '${type}';
      place = 'm.onnx'`;
    assert.deepEqual(await runAfter(electron), { nodeWorkers: 0 });
    assert.deepEqual(await runAfter(`${electron}; globalThis.crossOriginIsolated = true`), {
      nodeWorkers: 0,
      webWorkers: 1,
    });
  });
}

test("Electron's main process, and Node with a made-up window, are Node", async () => {
  assert.deepEqual(await runAfter("process.type = 'browser'"), { nodeWorkers: 1 });
  assert.deepEqual(await runAfter(page("'about:blank'")), { nodeWorkers: 1 });
});

const refusing = (condition) => `
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [{ initial, maximum, shared }]) {
      const MB = maximum / 16;
      if (${condition}) throw new RangeError('Out of memory');
      seen.memory = [MB, shared];
      return new Memory({ initial, maximum, shared });
    },
  })`;

test('a host that refuses a large memory is asked for less, or for one that is not shared', async () => {
  for (const [condition, expected, options] of [
    ['shared && MB > 1500', { nodeWorkers: 1, memory: [1024, true] }],
    ['shared && MB > 300', { nodeWorkers: 0, memory: [4096, false] }],
    ['MB > 300', { nodeWorkers: 0, memory: [256, false] }],
    ['MB > 300', { nodeWorkers: 1, memory: [256, true] }, "wasm: 'dist/linnet-simd-threads.wasm'"],
    ['true', { nodeWorkers: 0, error: 'OUT_OF_MEMORY' }],
  ]) {
    assert.deepEqual(await runAfter(refusing(condition), options), expected, condition);
  }
});
