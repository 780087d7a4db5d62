// Downloads that carry on by range: within a load, and with the cache in a later one.
import assert from 'node:assert/strict';
import { statSync, truncateSync } from 'node:fs';
import { test } from 'node:test';
import { listCache } from 'linnet-onnx/cache';
import {
  cutNearTheEnd,
  filesOf,
  integrityOf,
  LARGE,
  offline,
  refuseRanges,
  weightsOf,
} from '../support/model-host.js';
import { setUp } from './cache-setup.js';
import { describeEachEntry } from './entries.js';
import { linnetError } from './fixtures.js';

const broke = (reason) => linnetError('FETCH_FAILED', RegExp(`w\\.bin broke off .*${reason}`));

/** Gives the weights distinct values, and options that check each of their bytes. */
function checkingEachByte(host) {
  const weights = host.files['w.bin'];
  for (let at = 8; at < weights.length; at += 4) weights.writeFloatLE(at, at);
  return { integrity: { 'w.bin': integrityOf(weights) } };
}

describeEachEntry(({ load }) => {
  for (const cache of [false, true]) {
    test(`a cut near the end costs under a tenth again, with cache: ${cache}`, async (t) => {
      const { host, visit } = await setUp(t, load);
      const size = cutNearTheEnd(host);
      host.intercept = (_, { headers }, response) => !headers.key && response.writeHead(401).end();
      const request = new Request(host.url, { headers: { key: 'open' } });
      const [output, downloads] = await visit(request, { cache, ...checkingEachByte(host) });
      assert.deepEqual([output, downloads], [101, ['m.onnx', 'w.bin', 'w.bin']]);
      assert.ok(host.sentBytes() < 1.1 * size);
    });
  }

  test('with the cache, a later visit carries on', async (t) => {
    const { host, visit } = await setUp(t, load);
    const size = cutNearTheEnd(host);
    const options = checkingEachByte(host);
    host.intercept = refuseRanges;
    await assert.rejects(visit(), broke(''));
    assert.equal((await listCache())[0].partial, true);
    host.intercept = undefined;
    host.sentBytes();
    assert.equal((await visit(host.url, options))[0], 101);
    assert.ok(host.sentBytes() < size / 10);
    host.intercept = offline;
    const other = { integrity: { 'w.bin': integrityOf(host.files['w.bin'], 'sha512') } };
    assert.deepEqual(await visit(host.url, other), [101, []]);
  });
});

test('so does a visit after an abort', async (t) => {
  const { host, visit } = await setUp(t);
  const size = cutNearTheEnd(host);
  const controller = new AbortController();
  const onProgress = ({ loaded }) => loaded > 0.93 * size && controller.abort('enough');
  await assert.rejects(visit(host.url, { signal: controller.signal, onProgress }), /enough/);
  host.sentBytes();
  assert.equal((await visit())[0], 101);
  assert.ok(host.sentBytes() < size / 10);
});

test('parts of two versions are never joined', async (t) => {
  const { host, visit } = await setUp(t);
  const { onCut } = host;
  host.onCut = (response) => {
    host.files = filesOf(200, 2, LARGE);
    onCut(response);
  };
  cutNearTheEnd(host);
  await assert.rejects(visit(host.url, { cache: false }), broke('the file has changed'));
  cutNearTheEnd(host);
  assert.equal((await visit())[0], 202);
});

for (const [title, change, expected] of [
  ['the weights have changed', (host) => (host.files['w.bin'] = weightsOf(2, LARGE)), 102],
  ['the model has shrunk', (host) => (host.files = filesOf(200, 2)), 202],
  ['the server has lost its ranges', (host) => (host.hasRanges = false), 101],
  [
    'a range is refused',
    (host) => (host.intercept = (_, request) => request.headers.range && offline(_, request)),
    101,
  ],
  [
    'a piece is damaged',
    (_, files) =>
      truncateSync(
        files.find((path) => path.endsWith('.2')),
        9,
      ),
    101,
  ],
]) {
  test(`a later visit starts a file again if ${title}`, async (t) => {
    const { host, visit, stored } = await setUp(t);
    cutNearTheEnd(host);
    host.intercept = refuseRanges;
    await assert.rejects(visit(), broke(''));
    host.intercept = undefined;
    change(host, stored());
    assert.equal((await visit())[0], expected);
    assert.deepEqual(await visit(), [expected, []]);
    const onDisk = stored().reduce((sum, path) => sum + statSync(path).size, 0);
    assert.ok(onDisk < (await listCache())[0].bytes + 5000);
  });
}

test('a load gives up on a server that cannot safely send the rest', async (t) => {
  const { host, visit, stored } = await setUp(t);
  const now = new Date().toUTCString();
  const wrongRange = { 'content-range': 'bytes 0-1048579/1048580', etag: '"1"' };
  for (const [hasRanges, headers, requests] of [
    [false, { etag: '"1"' }, 2],
    [true, {}, 1],
    [true, { etag: 'W/"1"' }, 1],
    [true, { 'last-modified': now, date: now }, 1],
  ]) {
    Object.assign(host, { hasRanges, headersOf: () => headers, cutAt: (start) => start + 1000 });
    for (const cache of [false, true]) {
      await assert.rejects(visit(host.url, { cache }), broke(''));
      assert.equal(host.downloads().length, 1 + requests);
    }
    // Only the small graph is left, if anything.
    assert.ok(stored().length <= 2);
  }
  host.headersOf = (_, { headers }) => (headers.range ? wrongRange : { etag: '"1"' });
  await assert.rejects(visit(host.url, { cache: false }), broke('does not send the rest'));
});

test('it resumes a bounded number of times, and waits for a busy server', async (t) => {
  const { host, visit } = await setUp(t);
  Object.assign(host, { hasRanges: true, cutAt: (start) => start + 1000 });
  await assert.rejects(visit(host.url, { cache: false }), broke('too often'));
  assert.ok(host.downloads().length <= 13);
  const answers = [503];
  host.cutAt = (start) => !start && 1000;
  host.intercept = (_, { headers }, response) =>
    headers.range && answers.length && response.writeHead(answers.pop()).end();
  assert.equal((await visit(host.url, { cache: false }))[0], 101);
  assert.deepEqual(answers, []);
});
