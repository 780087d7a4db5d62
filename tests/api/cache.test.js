// The cache in a folder. tests/hosts/cache.test.js has the Cache API.
import assert from 'node:assert/strict';
import { readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import fs from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import * as main from 'linnet-onnx';
import { clearCache, listCache } from 'linnet-onnx/cache';
import { cutWeights, graphOf, hostModel, offline, weightsOf } from '../support/model-host.js';
import { describeEachEntry } from './entries.js';
import { folderWith, linnetError, printedBy } from './fixtures.js';

const BOTH = ['m.onnx', 'w.bin'];

/** A host and an empty cache. `visit` resolves to the model's output and what was downloaded. */
async function setUp(t, load = main.load) {
  process.env.LINNET_MODEL_CACHE = folderWith(t);
  const folder = join(process.env.LINNET_MODEL_CACHE, 'v1');
  const host = await hostModel(t);
  async function visit(source = host.url, options = {}) {
    host.downloads();
    const model = await load(source, { cache: true, threads: 1, ...options });
    const { y } = await model.run().finally(() => model.dispose());
    return [y.data[0], host.downloads()];
  }
  return { host, visit, folder, stored: () => readdirSync(folder).sort() };
}

describeEachEntry(({ load }) => {
  test('a second visit downloads nothing, and works offline', async (t) => {
    const { host, visit } = await setUp(t, load);
    assert.deepEqual(await visit(), [101, BOTH]);
    let progress;
    assert.deepEqual(await visit(host.url, { onProgress: (now) => (progress = now) }), [101, []]);
    assert.ok(progress.loaded > 2 ** 20 && progress.loaded === progress.total);
    host.intercept = offline;
    assert.deepEqual(await visit(), [101, []]);
    await assert.rejects(visit(host.url, { cache: false }), linnetError('FETCH_FAILED', /m\.onnx/));
  });

  test('a cut download leaves the old version whole', async (t) => {
    const { host, visit, stored } = await setUp(t, load);
    await visit();
    const before = stored();
    host.files['m.onnx'] = graphOf(200);
    host.intercept = cutWeights;
    await assert.rejects(visit(), linnetError('FETCH_FAILED', /w\.bin broke off/));
    assert.deepEqual(stored(), before);
    host.intercept = offline;
    assert.deepEqual(await visit(), [101, []]);
  });

  test('a damaged copy costs a download', async (t) => {
    const { visit, folder, stored } = await setUp(t, load);
    await visit();
    for (const [ending, damage] of [
      ['.0', (path) => truncateSync(path, graphOf(100).length - 6)],
      ['.1', (path) => truncateSync(path, 1000)],
      ['.1', rmSync],
      ['.json', (path) => writeFileSync(path, '{"files":[')],
    ]) {
      damage(join(folder, stored()[0].replace('.0', ending)));
      assert.deepEqual(await visit(), [101, BOTH]);
      assert.equal(stored().length, 3);
    }
    assert.deepEqual(await visit(), [101, []]);
  });
});

test('a change to either file is noticed, and the old copy goes', async (t) => {
  const { host, visit, stored } = await setUp(t);
  await visit();
  host.files['w.bin'] = weightsOf(2);
  assert.deepEqual(await visit(), [102, BOTH]);
  host.files['m.onnx'] = graphOf(200);
  assert.deepEqual(await visit(), [202, BOTH]);
  assert.deepEqual(await visit(), [202, []]);
  assert.equal(stored().length, 3);
});

test('Last-Modified will do, and with no such header the copy serves only offline', async (t) => {
  const { host, visit } = await setUp(t);
  for (const year of [2020, 2021]) {
    host.headersOf = () => ({ 'last-modified': new Date(year, 0).toUTCString() });
    assert.deepEqual(await visit(), [101, BOTH]);
    assert.deepEqual(await visit(), [101, []]);
  }
  host.headersOf = () => ({});
  await visit();
  host.files['w.bin'] = weightsOf(2);
  assert.deepEqual(await visit(), [102, BOTH]);
  host.intercept = offline;
  assert.deepEqual(await visit(), [102, []]);
});

test('a failing server is like none, but its refusal stands', async (t) => {
  const { host, visit } = await setUp(t);
  await visit();
  host.intercept = (_name, _request, response) => response.writeHead(503).end();
  assert.deepEqual(await visit(), [101, []]);
  host.intercept = (_name, _request, response) => response.writeHead(403).end();
  await assert.rejects(visit(), linnetError('FETCH_FAILED', /403/));
  assert.equal((await listCache()).length, 1);
});

test('a release in mid-download does not mix versions', async (t) => {
  const { host, visit } = await setUp(t);
  host.intercept = (name) => {
    if (name === 'w.bin') host.files = { 'm.onnx': graphOf(200), 'w.bin': weightsOf(2) };
  };
  assert.deepEqual(await visit(), [202, [...BOTH, ...BOTH]]);
  host.intercept = offline;
  assert.deepEqual(await visit(), [202, []]);
});

test('a server whose ETags never repeat still gives a model', async (t) => {
  const { host, visit, stored } = await setUp(t);
  let count = 0;
  host.headersOf = () => ({ etag: `"${count++}"` });
  assert.equal((await visit())[0], 101);
  assert.deepEqual(stored(), []);
});

test('a query names another model, but a signature does not', async (t) => {
  const { host, visit, stored } = await setUp(t);
  const signed = (version, n) => `${host.url}?v=${version}&X-Amz-Date=${n}&X-Amz-Signature=${n}`;
  // Such a signature holds for GET alone.
  host.intercept = (_, { method }, response) => method === 'HEAD' && response.writeHead(403).end();
  await visit(signed(1, 1));
  const before = stored();
  await visit(signed(1, 2));
  assert.deepEqual(stored(), before);
  host.files['w.bin'] = weightsOf(2);
  assert.equal((await visit(signed(1, 3)))[0], 102);
  host.intercept = offline;
  assert.deepEqual(await visit(signed(1, 4)), [102, []]);
  await assert.rejects(visit(signed(2, 4)), linnetError('FETCH_FAILED', /v=2/));
});

test("a Request's headers go with every question", async (t) => {
  const { host, visit } = await setUp(t);
  host.intercept = (_, { headers }, response) => !headers.key && response.writeHead(401).end();
  const request = new Request(host.url, { headers: { key: 'open' } });
  assert.deepEqual(await visit(request), [101, BOTH]);
  assert.deepEqual(await visit(request), [101, []]);
});

test('what externalData names is kept too, and what it holds is not', async (t) => {
  const { host, visit } = await setUp(t);
  const other = await hostModel(t);
  other.files['w.bin'] = weightsOf(5);
  const url = `${other.origin}/w.bin`;
  await visit();
  assert.deepEqual(await visit(host.url, { externalData: () => url }), [105, ['m.onnx']]);
  assert.deepEqual(await visit(host.url, { externalData: { 'w.bin': url } }), [105, []]);
  assert.deepEqual(other.downloads(), ['w.bin']);
  other.intercept = offline;
  assert.deepEqual(await visit(host.url, { externalData: () => fetch(url) }), [105, []]);
  assert.deepEqual(await visit(host.url, { externalData: () => weightsOf(6) }), [106, ['m.onnx']]);
  assert.deepEqual(await visit(host.url, { externalData: () => weightsOf(7) }), [107, []]);
  assert.deepEqual(await visit(), [101, BOTH]);
});

test("a Response's weights are kept", async (t) => {
  const { host, visit } = await setUp(t);
  await visit(await fetch(host.url));
  assert.deepEqual(await visit(await fetch(host.url)), [101, []]);
});

test('loads at the same time leave one copy', async (t) => {
  const { visit, stored } = await setUp(t);
  await Promise.all([visit(), visit(), visit()]);
  assert.equal(stored().length, 3);
  assert.deepEqual(await visit(), [101, []]);
});

test('an abort stores nothing', async (t) => {
  const { host, visit, stored } = await setUp(t);
  const controller = new AbortController();
  const onProgress = ({ loaded }) => loaded > 1e5 && controller.abort('enough');
  const loading = visit(host.url, { signal: controller.signal, onProgress });
  await assert.rejects(loading, (reason) => reason === 'enough');
  assert.deepEqual(stored(), []);
});

test('a full disk or a missing folder costs a download and a warning', async (t) => {
  const { host, visit, stored } = await setUp(t);
  const warn = t.mock.method(console, 'warn', () => {});
  await visit();
  const before = stored();
  host.files['w.bin'] = weightsOf(2);
  const { writeFile } = fs;
  t.mock.method(fs, 'writeFile', (path, ...rest) =>
    path.endsWith('.1.part') ? Promise.reject(new Error('ENOSPC')) : writeFile(path, ...rest),
  );
  for (let round = 0; round < 2; round++) assert.deepEqual(await visit(), [102, BOTH]);
  assert.deepEqual(stored(), before);
  process.env.LINNET_MODEL_CACHE = join(folderWith(t, { file: '' }), 'file');
  assert.deepEqual(await visit(), [102, BOTH]);
  assert.deepEqual(await listCache(), []);
  const warnings = warn.mock.calls.map((call) => /ENO\w+/.exec(call.arguments[0])[0]);
  assert.deepEqual(warnings, ['ENOSPC', 'ENOTDIR']);
});

test('the cache can be listed and cleared, and touches only its own files', async (t) => {
  const { host, visit, folder, stored } = await setUp(t);
  await visit();
  const abandoned = `${'a'.repeat(32)}-${'0'.repeat(15)}-${'b'.repeat(8)}.1.part`;
  for (const name of ['notes.json', abandoned]) writeFileSync(join(folder, name), '');
  await visit(`${host.url}?v=2`);
  assert.ok(!stored().includes(abandoned));
  await clearCache(`${host.url}?v=2`);
  const [{ stored: time, ...entry }, ...others] = await listCache();
  const bytes = graphOf(100).length + weightsOf(1).length;
  assert.deepEqual([entry, others], [{ url: host.url, bytes }, []]);
  assert.ok(Math.abs(Date.now() - time) < 600e3);
  await assert.rejects(clearCache('m.onnx'), linnetError('INVALID_INPUT', /URL of a model/));
  await clearCache();
  assert.deepEqual(stored(), ['notes.json']);
});

test('another process finds the copy, with require too', async (t) => {
  const { host, visit } = await setUp(t);
  await visit();
  host.intercept = offline;
  const program = `
    const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);
    const model = await require('linnet-onnx').load('${host.url}', { cache: true });
    console.log(String(model.runSync().y.data));`;
  assert.equal(await printedBy(program), '101');
});
