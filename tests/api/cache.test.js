// The cache in a folder. tests/hosts/cache.test.js has the Cache API.
import assert from 'node:assert/strict';
import fs, {
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { clearCache, listCache } from 'linnet-onnx/cache';
import {
  cutWeights,
  filesOf,
  graphOf,
  hostModel,
  LARGE,
  offline,
  weightsOf,
} from '../support/model-host.js';
import { BOTH, setUp } from './cache-setup.js';
import { describeEachEntry } from './entries.js';
import { folderWith, linnetError, printedBy } from './fixtures.js';

function flipBit(path, at) {
  const bytes = readFileSync(path);
  bytes[at] ^= 0x80;
  writeFileSync(path, bytes);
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
    const { visit, stored } = await setUp(t, load);
    await visit();
    const [GRAPH, MANIFEST, WEIGHTS] = [0, 1, 2];
    for (const [entry, damage] of [
      [GRAPH, (path) => truncateSync(path, graphOf(100).length - 6)],
      [GRAPH, (path) => flipBit(path, graphOf(100).indexOf(0x42))],
      [WEIGHTS, (path) => truncateSync(path, 1000)],
      [WEIGHTS, (path) => flipBit(path, 500_003)],
      [WEIGHTS, rmSync],
      [MANIFEST, (path) => truncateSync(path, 10)],
      [MANIFEST, (path) => flipBit(path, readFileSync(path).indexOf('"stem"'))],
    ]) {
      damage(stored().sort((a, b) => statSync(a).size - statSync(b).size)[entry]);
      assert.deepEqual(await visit(), [101, BOTH]);
      assert.equal(stored().length, 3);
    }
    assert.deepEqual(await visit(), [101, []]);
  });

  test('a large file is stored in pieces, each of which must be in its place', async (t) => {
    const { host, visit, stored } = await setUp(t, load);
    host.files = filesOf(100, 1, LARGE);
    host.files['w.bin'].writeFloatLE(-3, 13e6);
    assert.deepEqual(await visit(), [97, BOTH]);
    assert.deepEqual(await visit(), [97, []]);
    assert.ok(stored().every((path) => statSync(path).size < 4.2e6));
    const [second, fourth] = ['.1', '.3'].map((end) => stored().find((path) => path.endsWith(end)));
    renameSync(second, fourth);
    fs.copyFileSync(fourth, second);
    assert.deepEqual(await visit(), [97, BOTH]);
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

test('nor do two releases, or one that is taken back, or endless ones', async (t) => {
  const { host, visit, stored } = await setUp(t);
  const releaseAtWeights = (versions) => {
    host.files = filesOf(100, 1);
    host.intercept = (name, { method }) => {
      if (name !== 'w.bin' || method !== 'GET' || !versions.length) return;
      const version = versions.shift();
      host.files = filesOf(100 * version, version);
    };
  };
  releaseAtWeights([2, 3]);
  assert.equal((await visit())[0], 303);
  await clearCache();

  releaseAtWeights([2, 3, 4, 5, 6]);
  await assert.rejects(visit(), linnetError('FETCH_FAILED', /kept changing/));
  assert.deepEqual(stored(), []);

  host.files = filesOf(100, 1);
  const once = [weightsOf(2)];
  host.intercept = (name, { method }) => {
    host.files['w.bin'] = (name === 'w.bin' && method === 'GET' && once.pop()) || weightsOf(1);
  };
  assert.equal((await visit())[0], 101);
});

test('a server whose ETags never repeat still gives a model', async (t) => {
  const { host, visit } = await setUp(t);
  let count = 0;
  host.headersOf = () => ({ etag: `"${count++}"` });
  assert.deepEqual(await visit(), [101, [...BOTH, ...BOTH]]);
  host.intercept = offline;
  assert.deepEqual(await visit(), [101, []]);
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
  const { writeFile } = fs.promises;
  const full = Object.assign(new Error('ENOSPC'), { code: 'ENOSPC' });
  t.mock.method(fs.promises, 'writeFile', (path, bytes) =>
    bytes.length > 1e6 ? Promise.reject(full) : writeFile(path, bytes),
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
  const { host, visit, home, stored } = await setUp(t);
  await visit();
  const notes = join(home, 'v2', 'notes.json');
  writeFileSync(notes, '');
  await visit(`${host.url}?v=2`);
  await clearCache(`${host.url}?v=2`);
  const [{ stored: time, ...entry }, ...others] = await listCache();
  const bytes = graphOf(100).length + weightsOf(1).length;
  assert.deepEqual([entry, others], [{ url: host.url, bytes }, []]);
  assert.ok(Math.abs(Date.now() - time) < 600e3);
  await assert.rejects(clearCache('m.onnx'), linnetError('INVALID_INPUT', /URL of a model/));
  await clearCache();
  assert.deepEqual(stored(), [notes]);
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
