// The cache's bound, shared downloads, and what is left when a process is killed.
import assert from 'node:assert/strict';
import fs, { statSync, utimesSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { clearCache, listCache } from 'linnet-onnx/cache';
import { cutNearTheEnd, filesOf, LARGE } from '../support/model-host.js';
import { BOTH, loadElsewhere, setUp, until } from './cache-setup.js';
import { linnetError, printedBy } from './fixtures.js';

const versions = async () =>
  (await listCache())
    .map(({ url }) => url.split('=')[1])
    .sort()
    .join('');
const partialBytes = async () => (await listCache()).find(({ partial }) => partial)?.bytes;

test('past the budget, the least recently used copies go', async (t) => {
  const { host, visit } = await setUp(t);
  const cache = { maxBytes: 3.5 * 2 ** 20 };
  for (const version of 'abcad') await visit(`${host.url}?v=${version}`, { cache });
  assert.equal(await versions(), 'acd');
  await visit(`${host.url}?v=e`, { cache: { maxBytes: 1 } });
  assert.equal(await versions(), 'e');
  await assert.rejects(visit(host.url, { cache: {} }), linnetError('INVALID_INPUT', /maxBytes/));
});

test('a full disk evicts them too, but not for a model that could never fit', async (t) => {
  const { host, visit, stored } = await setUp(t);
  const warn = t.mock.method(console, 'warn', () => {});
  const free = () => stored().reduce((rest, path) => rest - statSync(path).size, 3.5 * 2 ** 20);
  const { writeFile } = fs.promises;
  const full = Object.assign(new Error('ENOSPC'), { code: 'ENOSPC' });
  t.mock.method(fs.promises, 'statfs', async () => ({ bavail: free(), bsize: 1 }));
  t.mock.method(fs.promises, 'writeFile', (path, bytes) =>
    bytes.length > 1e6 && bytes.length > free() ? Promise.reject(full) : writeFile(path, bytes),
  );
  for (const version of 'abcad') await visit(`${host.url}?v=${version}`);
  assert.deepEqual([await versions(), warn.mock.callCount()], ['acd', 0]);
  host.files = filesOf(200, 2, 2 ** 20);
  assert.deepEqual(await visit(`${host.url}?v=e`), [202, BOTH]);
  assert.deepEqual([await versions(), warn.mock.callCount()], ['acd', 1]);
});

test('loads at the same time share one download, even with no validator', async (t) => {
  const { host, visit, stored } = await setUp(t);
  host.headersOf = () => ({});
  const outputs = await Promise.all([visit(), visit(), visit()]);
  assert.deepEqual(
    outputs.map(([output]) => output),
    [101, 101, 101],
  );
  assert.equal(host.sentBytes(), host.files['m.onnx'].length + host.files['w.bin'].length);
  assert.equal(stored().length, 3);
});

/** Has another process download 95% of a large model, and then wait for the rest. */
async function setUpStalled(t, hasRanges = true) {
  const setup = await setUp(t);
  const size = cutNearTheEnd(setup.host);
  const stalled = new Promise((onCut) => Object.assign(setup.host, { hasRanges, onCut }));
  const kill = loadElsewhere(t, setup.host.url);
  await until(async () => (await partialBytes()) > 16e6);
  return { ...setup, size, kill, response: await stalled };
}

test("a process waits for another's download, and shows its progress", async (t) => {
  const { host, visit, size, response } = await setUpStalled(t);
  const timeout = { signal: AbortSignal.timeout(50) };
  await assert.rejects(visit(host.url, timeout), { name: 'TimeoutError' });
  const reports = [];
  const loading = visit(host.url, { onProgress: ({ loaded }) => reports.push(loaded) });
  await until(() => reports.length);
  response.end(host.files['w.bin'].subarray(Math.floor(size * 0.95)));
  assert.deepEqual(await loading, [101, []]);
  assert.deepEqual(
    reports,
    reports.toSorted((a, b) => a - b),
  );
  assert.ok(reports.at(-1) >= 4 * LARGE);
});

test('one that is killed does not block the other, which carries on from there', async (t) => {
  const { host, visit, size, kill, stored } = await setUpStalled(t);
  host.sentBytes();
  await until(async () => (await partialBytes()) > size * 0.94);
  const [[output]] = await Promise.all([visit(), kill()]);
  assert.equal(output, 101);
  assert.ok(host.sentBytes() < size / 10);
  assert.deepEqual([await partialBytes(), stored().length], [undefined, 7]);
});

test('nor does one on another machine, once it has stopped touching its lock', async (t) => {
  const { visit, kill, stored } = await setUpStalled(t);
  await kill();
  const lock = stored().find((path) => path.endsWith('.lock'));
  writeFileSync(lock, '1 elsewhere');
  await assert.rejects(visit(undefined, { signal: AbortSignal.timeout(300) }), {
    name: 'TimeoutError',
  });
  utimesSync(lock, 0, 0);
  assert.equal((await visit())[0], 101);
});

for (const [title, hasRanges, days] of [
  ['at once if it cannot be resumed', false, 0],
  ['after a week if it can', true, 8],
]) {
  test(`a killed download is listed, and a cached load removes it ${title}`, async (t) => {
    const { host, visit, kill, stored } = await setUpStalled(t, hasRanges);
    host.files = filesOf(200, 2);
    await visit(`${host.url}?v=2`);
    await kill();
    assert.ok(await partialBytes());
    await visit(`${host.url}?v=2`);
    assert.equal(!!(await partialBytes()), hasRanges);
    const later = `
      const start = Date.now() + ${days} * 864e5;
      Date.now = () => start;
      await (await import('linnet-onnx')).load('${host.url}?v=2', { cache: true, threads: 1 });`;
    await printedBy(later);
    assert.deepEqual([await versions(), stored().length], ['2', 3]);
  });
}

test('clearing removes a partial copy, and one under way is then not kept', async (t) => {
  const { host, visit, stored } = await setUp(t);
  const warn = t.mock.method(console, 'warn', () => {});
  const size = cutNearTheEnd(host);
  const stalled = new Promise((resolve) => (host.onCut = resolve));
  const loading = visit();
  await until(async () => (await partialBytes()) > 16e6);
  await clearCache();
  (await stalled).end(host.files['w.bin'].subarray(Math.floor(size * 0.95)));
  assert.equal((await loading)[0], 101);
  assert.deepEqual([stored(), warn.mock.callCount()], [[], 1]);
});
