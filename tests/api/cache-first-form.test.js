// Copies that release 0.1.0 stored, in a folder.
import assert from 'node:assert/strict';
import fs, { mkdirSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { clearCache, listCache } from 'linnet-onnx/cache';
import { firstFormFor, QUERY } from '../support/first-form.js';
import { filesOf, integrityOf, offline, status } from '../support/model-host.js';
import { BOTH, setUp } from './cache-setup.js';
import { describeEachEntry } from './entries.js';
import { linnetError } from './fixtures.js';

async function setUpOld(t, load) {
  const setup = await setUp(t, load);
  const { host, home, stored } = setup;
  mkdirSync(join(home, 'v1'));
  for (const [name, bytes] of firstFormFor(host)) writeFileSync(join(home, 'v1', name), bytes);
  const old = () => stored().filter((path) => path.startsWith(join(home, 'v1')));
  return { ...setup, old, url: `${host.url}${QUERY}&X-Amz-Date=2&X-Amz-Signature=2` };
}

describeEachEntry(({ load }) => {
  test('it opens offline, and moves to the current form once a server confirms it', async (t) => {
    const { host, visit, url, old, holds } = await setUpOld(t, load);
    const listed = await listCache();
    assert.equal(listed[0].bytes, 178 + 68);
    for (const intercept of [offline, status(503), offline]) {
      host.intercept = intercept;
      assert.deepEqual(await visit(url), [101, []]);
      assert.equal(old().length, 3);
      assert.ok(!holds('hunter2'));
    }
    for (const intercept of [undefined, undefined, offline]) {
      host.intercept = intercept;
      assert.deepEqual(await visit(url), [101, []]);
      assert.deepEqual([old(), await listCache()], [[], listed]);
    }
  });
});

test('it opens where nothing can be written', async (t) => {
  const { visit, url, old } = await setUpOld(t);
  t.mock.method(fs.promises, 'writeFile', () => Promise.reject(new Error('EROFS')));
  for (let round = 0; round < 2; round++) assert.deepEqual(await visit(url), [101, []]);
  assert.equal(old().length, 3);
});

test('once moved, it belongs to the user for whom it was confirmed', async (t) => {
  const { host, visit, url } = await setUpOld(t);
  const request = new Request(url, { headers: { authorization: 'a' } });
  for (const intercept of [offline, undefined, status(503)]) {
    host.intercept = intercept;
    assert.deepEqual(await visit(request), [101, []]);
  }
  await assert.rejects(visit(url), linnetError('FETCH_FAILED', /503/));
});

test("it may be another user's if the server's files vary, so it is replaced", async (t) => {
  const { host, visit, url, old } = await setUpOld(t);
  const etags = new Map(
    Object.values(host.files).map((body) => [body.length, host.headersOf(body)]),
  );
  host.files = filesOf(200, 2, 16);
  host.headersOf = (body) => ({ ...etags.get(body.length), vary: 'Authorization' });
  assert.deepEqual(await visit(new Request(url, { headers: { authorization: 'b' } })), [202, BOTH]);
  assert.deepEqual(old(), []);
});

test('it does not stand for a query that it may have mistaken for a signature', async (t) => {
  const { host, visit, url } = await setUpOld(t);
  host.intercept = offline;
  await assert.rejects(visit(`${url}&sku=2`), linnetError('FETCH_FAILED', /sku=2/));
});

for (const [title, spoil, expected] of [
  ['out of date', ({ host }) => void Object.assign(host.files, filesOf(200, 2, 16)), 202],
  ['cut off', ({ old }) => truncateSync(old()[1], 60), 101],
  [
    'not what `integrity` says',
    ({ host, old }) => {
      writeFileSync(old()[1], Buffer.alloc(68));
      return { integrity: { 'w.bin': integrityOf(host.files['w.bin']) } };
    },
    101,
  ],
]) {
  test(`one that is ${title} is replaced`, async (t) => {
    const setup = await setUpOld(t);
    assert.deepEqual(await setup.visit(setup.url, spoil(setup)), [expected, BOTH]);
    assert.deepEqual(setup.old(), []);
  });
}

test('it can be cleared, and what its killed downloads left is tidied', async (t) => {
  const { host, visit, url, old, home } = await setUpOld(t);
  const id = `${'a'.repeat(32)}-${String(Date.now()).padStart(15, 0)}-${'b'.repeat(8)}`;
  for (const end of ['0', '1.part']) writeFileSync(join(home, 'v1', `${id}.${end}`), 'bytes');
  host.intercept = offline;
  await visit(url);
  assert.equal(old().length, 3);
  await clearCache(url);
  assert.deepEqual(old(), []);
});
