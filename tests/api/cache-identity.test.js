// The cache serves only the right model: to the right user, in the current version, with no secret.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { clearCache, listCache } from 'linnet-onnx/cache';
import { filesOf, offline, status } from '../support/model-host.js';
import { BOTH, setUp } from './cache-setup.js';
import { linnetError } from './fixtures.js';

const LONG_AGO = new Date(1985, 9).toUTCString();
const failed = linnetError('FETCH_FAILED', /m\.onnx/);

/** A host that gives user N the model 101 N, with the same validators for all. */
async function setUpUsers(t, header, responseHeaders) {
  const setup = await setUp(t);
  const { host } = setup;
  host.headersOf = () => responseHeaders;
  host.intercept = (_, { headers }) => {
    const user = Number(headers[header]?.slice(-1));
    host.files = filesOf(100 * user, user);
  };
  const as = (user) => new Request(host.url, { headers: { [header]: `secret-${user}` } });
  return { ...setup, as };
}

for (const [header, headers] of [
  ['authorization', { vary: 'Authorization', 'last-modified': LONG_AGO }],
  ['authorization', { vary: 'Accept-Encoding, Authorization', etag: '"time-size"' }],
  ['cookie', { vary: 'Cookie', etag: '"time-size"' }],
  ['accept-language', { vary: 'Accept-Language', etag: '"time-size"' }],
]) {
  test(`each user has a copy of their own: ${Object.values(headers).join('; ')}`, async (t) => {
    const { host, visit, as, holds } = await setUpUsers(t, header, headers);
    for (const user of [1, 2]) assert.deepEqual(await visit(as(user)), [101 * user, BOTH]);
    for (const intercept of [host.intercept, offline, status(429), status(503)]) {
      host.intercept = intercept;
      for (const user of [1, 2]) assert.deepEqual(await visit(as(user)), [101 * user, []]);
    }
    for (const intercept of [offline, status(429), status(503)]) {
      host.intercept = intercept;
      for (const source of [host.url, as(3)]) await assert.rejects(visit(source), failed);
    }
    assert.ok(!holds('secret-'));
    await clearCache(host.url);
    assert.deepEqual(await listCache(), []);
  });
}

test('other credentials need the word of the server, even if it sends no Vary', async (t) => {
  const { host, visit, as } = await setUpUsers(t, 'x-api-key', { 'last-modified': LONG_AGO });
  for (const user of [1, 2]) assert.deepEqual(await visit(as(user)), [101 * user, BOTH]);
  host.intercept = status(503);
  for (const source of [host.url, as(1)]) await assert.rejects(visit(source), failed);
  assert.deepEqual(await visit(as(2)), [202, []]);
});

test("a caller's Response does not show whose it is, so it does not share a copy", async (t) => {
  const headers = { vary: 'Authorization', 'last-modified': LONG_AGO };
  const { host, visit, as } = await setUpUsers(t, 'authorization', headers);
  const externalData = () => host.files['w.bin'];
  for (const user of [1, 2]) {
    assert.equal((await visit(await fetch(as(user)), { externalData }))[0], 101 * user);
  }
});

test('a renewed token or another trace costs no download', async (t) => {
  const { host, visit } = await setUp(t);
  const as = (authorization, traceparent) =>
    new Request(host.url, { headers: { authorization, traceparent } });
  await visit(as('old', 1));
  assert.deepEqual(await visit(as('new', 2)), [101, []]);
  host.intercept = offline;
  for (const token of ['old', 'new']) assert.deepEqual(await visit(as(token, 3)), [101, []]);
});

test('a query is not stored in clear, nor is the target of a redirect', async (t) => {
  const toModel = (_, response) => response.writeHead(302, { location: '/m.onnx?x=hunter5' }).end();
  const { host, visit, holds } = await setUp(t, undefined, { routes: { '/latest': toModel } });
  const url = `${host.url}?v=2&api_key=hunter2&hunter3&hunter4==`;
  for (const address of [url, `${host.origin}/latest`]) {
    assert.deepEqual(await visit(address), [101, BOTH]);
    assert.deepEqual(await visit(address), [101, []]);
  }
  assert.ok(!holds('hunter'));
  const listed = (await listCache()).find((entry) => entry.url.includes('?')).url;
  assert.match(listed, /m\.onnx\?v=2&api_key=~\w+&~\w+&~\w+$/);
  host.intercept = offline;
  await assert.rejects(visit(url.replace('hunter2', 'hunter9')), failed);
  await clearCache(listed);
  await assert.rejects(visit(url), failed);
});

test('only a whole signature is left out of an address, and only its own parameters', async (t) => {
  const { host, visit } = await setUp(t);
  host.headersOf = () => ({ 'last-modified': LONG_AGO });
  for (const [query, isSame] of [
    ['sv=2024&se=#&sp=r&skoid=#&sig=#', true],
    ['Expires=#&Policy=#&Key-Pair-Id=#&Signature=#', true],
    ['AWSAccessKeyId=#&Expires=#&Signature=#', true],
    ['X-Goog-Date=#&X-Goog-Credential=#&X-Goog-Signature=#', true],
    ['sku=#&sv=2024&sig=a', false],
    ['skin=#&sig=a', false],
    ['sr=#&X-Amz-Signature=a', false],
    ['x-amz-meta-model=#&X-Amz-Signature=a', false],
    ['policy=#&Expires=1&Signature=a', false],
    ['sig=#', false],
  ]) {
    await clearCache();
    await visit(`${host.url}?${query.replaceAll('#', 1)}`);
    const [, downloads] = await visit(`${host.url}?${query.replaceAll('#', 2)}`);
    assert.deepEqual(downloads, isSame ? [] : BOTH, query);
  }
});

test('a redirect that moves is a change, whatever the ETag, but a new grant is none', async (t) => {
  let location;
  const routes = {
    '/latest': (_, response) => response.writeHead(302, { location }).end(),
    '/other.onnx': (_, response) => response.setHeader('etag', '"same"').end(host.files['m.onnx']),
  };
  const { host, visit } = await setUp(t, undefined, { routes });
  host.headersOf = () => ({ etag: '"same"' });
  for (const [target, version, expected] of [
    ['/m.onnx?build=1&token=a', 1, 101],
    ['/m.onnx?build=1&token=b', 9, 101],
    ['/m.onnx?build=2&token=b', 2, 202],
    ['/other.onnx?build=2&token=b', 3, 303],
  ]) {
    location = target;
    host.files = filesOf(100 * version, version);
    assert.equal((await visit(`${host.origin}/latest`))[0], expected);
  }
});

const seconds = Date.parse(LONG_AGO) / 1000;
for (const etag of [{}, { etag: `"${seconds.toString(16)}-100004"` }]) {
  test(`a time proves nothing about a file served in that second ${etag.etag ?? ''}`, async (t) => {
    const { host, visit } = await setUp(t);
    host.headersOf = () => ({ 'last-modified': LONG_AGO, date: LONG_AGO, ...etag });
    await visit();
    host.files = filesOf(200, 2);
    host.headersOf = () => ({ 'last-modified': LONG_AGO, ...etag });
    assert.deepEqual(await visit(), [202, BOTH]);
    assert.deepEqual(await visit(), [202, []]);
  });
}

test("a URL that names a hub's commit needs no probe, and one that names a branch does", async (t) => {
  for (const [revision, expected] of [
    ['0123456789'.repeat(4), ['GET', 'GET']],
    ['main', ['GET', 'GET', 'HEAD', 'HEAD', 'HEAD', 'HEAD']],
  ]) {
    const { host, visit } = await setUp(t, undefined, { folder: `/org/net/resolve/${revision}` });
    const methods = [];
    host.intercept = (_, { method }) => void methods.push(method);
    await visit();
    assert.deepEqual(await visit(), [101, []]);
    assert.deepEqual(methods, expected);
  }
});

test("a Request's referrer and its policy go with every request", async (t) => {
  const { host, visit } = await setUp(t);
  const referrers = new Set();
  host.intercept = (_, { headers }) => void referrers.add(headers.referer);
  for (const [referrerPolicy, expected] of [
    ['unsafe-url', `${host.origin}/page?a`],
    ['origin', `${host.origin}/`],
  ]) {
    const request = new Request(host.url, { referrer: `${host.origin}/page?a`, referrerPolicy });
    for (const cache of [false, true, true]) await visit(request, { cache });
    assert.deepEqual([...referrers], [expected]);
    referrers.clear();
    await clearCache();
  }
});
