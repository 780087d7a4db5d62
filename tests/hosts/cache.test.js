// The cache in the Cache API. tests/api/cache.test.js has what does not depend on the store.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { launchChromium } from '../support/browser.js';
import { firstFormFor, QUERY } from '../support/first-form.js';
import {
  cutNearTheEnd,
  cutWeights,
  filesOf,
  graphOf,
  hostModel,
  integrityOf,
  LARGE,
  offline,
  refuseRanges,
  weightsOf,
} from '../support/model-host.js';
import { serve } from '../support/server.js';
import { root } from '../support/toolchain.js';

const BOTH = ['m.onnx', 'w.bin'];
const routes = {
  '/': { body: '<p>' },
  '/linnet/': join(root, 'dist'),
  '/cache-worker.js': join(root, 'tests/hosts/pages/cache-worker.js'),
};
const browser = await launchChromium();
after(() => browser.close());

async function loadInPage([entry, url, cache = true, integrity]) {
  const model = await (await import(`/linnet/${entry}.js`)).load(url, { cache, integrity });
  return (await model.run().finally(() => model.dispose())).y.data[0];
}

const listInPage = async () => (await import('/linnet/cache.js')).listCache();

/** A new profile on a site of its own. Each `visit` is a new page. */
async function setUp(t, hostOptions = { routes }, site = undefined) {
  const host = await hostModel(t, hostOptions);
  const context = await browser.newContext();
  t.after(() => context.close());
  const page = await context.newPage();
  async function visit(entry = 'index', url = host.url, ...options) {
    await page.goto(site ?? host.origin);
    host.downloads();
    return [await page.evaluate(loadInPage, [entry, url, ...options]), host.downloads()];
  }
  const entries = () =>
    page.evaluate(async () => {
      const all = await Promise.all((await caches.keys()).map((name) => caches.open(name)));
      return (await Promise.all(all.map((cache) => cache.keys()))).flat().length;
    });
  return { host, context, page, visit, entries };
}

test('a second visit downloads nothing, in either entry, and works offline', async (t) => {
  const { host, context, page, visit } = await setUp(t);
  assert.deepEqual(await visit('worker'), [101, BOTH]);
  assert.deepEqual(await visit('worker'), [101, []]);
  assert.deepEqual(await visit(), [101, []]);
  await context.setOffline(true);
  assert.equal(await page.evaluate(loadInPage, ['index', host.url]), 101);
  await assert.rejects(page.evaluate(loadInPage, ['index', host.url, false]), /could not fetch/);
});

test("a changed file is noticed, whatever the browser's own cache holds", async (t) => {
  const { host, page, visit, entries } = await setUp(t);
  const { headersOf } = host;
  host.headersOf = (body) => ({ ...headersOf(body), 'cache-control': 'max-age=3600' });
  await visit();
  await page.evaluate(loadInPage, ['index', host.url, false]);
  host.files['w.bin'] = weightsOf(2);
  assert.deepEqual(await visit(), [102, BOTH]);
  assert.deepEqual(await visit(), [102, []]);
  assert.equal(await entries(), 3);
});

test('a cut download leaves the old version whole', async (t) => {
  const { host, visit, entries } = await setUp(t);
  await visit();
  host.files['m.onnx'] = graphOf(200);
  host.intercept = cutWeights;
  await assert.rejects(visit(), /w\.bin broke off/);
  assert.equal(await entries(), 3);
  host.intercept = offline;
  assert.deepEqual(await visit(), [101, []]);
});

test('a full quota costs a download, and the old version stays', async (t) => {
  const { host, context, page, visit, entries } = await setUp(t);
  await page.goto(host.origin);
  const session = await context.newCDPSession(page);
  await session.send('Storage.overrideQuotaForOrigin', { origin: host.origin, quotaSize: 1.5e6 });
  await visit();
  host.files = { 'm.onnx': graphOf(200), 'w.bin': weightsOf(2) };
  const warned = page.waitForEvent('console', (message) =>
    /not cached.*quota/i.test(message.text()),
  );
  for (const entry of ['index', 'worker']) assert.deepEqual(await visit(entry), [202, BOTH]);
  await warned;
  assert.equal(await entries(), 3);
  host.intercept = offline;
  assert.deepEqual(await visit(), [101, []]);
});

for (const [title, deny] of Object.entries({
  'refuses storage': () => {
    caches.open = () => Promise.reject(new DOMException('denied', 'SecurityError'));
  },
  'has no Cache API': () => delete window.caches,
})) {
  test(`a window that ${title} downloads each time`, async (t) => {
    const { context, visit } = await setUp(t);
    await context.addInitScript(deny);
    for (let round = 0; round < 2; round++) assert.deepEqual(await visit(), [101, BOTH]);
  });
}

test('another origin needs no preflight, and a page that does not cache gets none of it', async (t) => {
  const site = await serve(routes);
  t.after(site.close);
  const { host, page, visit } = await setUp(t, { cors: true }, site.url);
  const methods = new Set();
  host.intercept = (_, { method }) => void methods.add(method);
  host.headersOf = () => ({ 'last-modified': new Date(0).toUTCString() });
  await page.goto(site.url);
  for (const entry of ['index', 'worker'])
    await page.evaluate(loadInPage, [entry, host.url, false]);
  assert.ok(!site.requests.includes('/linnet/cache.js'));
  assert.deepEqual(await visit(), [101, BOTH]);
  assert.deepEqual(await visit(), [101, []]);
  assert.deepEqual([...methods], ['GET', 'HEAD']);
});

test('workers and service workers share the cache, which a page lists and clears', async (t) => {
  const { host, page, entries } = await setUp(t);
  await page.goto(host.origin);
  const outputs = await page.evaluate(async () => {
    const ask = (worker) =>
      new Promise((resolve) => {
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = ({ data }) => resolve(data);
        worker.postMessage('/m.onnx', [port2]);
      });
    await navigator.serviceWorker.register('/cache-worker.js', { type: 'module' });
    const { active } = await navigator.serviceWorker.ready;
    return [await ask(active), await ask(new Worker('/cache-worker.js', { type: 'module' }))];
  });
  assert.deepEqual([outputs, host.downloads()], [[101, 101], BOTH]);
  const listed = await page.evaluate(async () => {
    const { listCache, clearCache } = await import('/linnet/cache.js');
    const models = await listCache();
    await clearCache('m.onnx');
    return models.map(({ url }) => url);
  });
  assert.deepEqual([listed, await entries()], [[host.url], 0]);
});

test('a full quota evicts the least recently used of the other models', async (t) => {
  const { host, context, page, visit } = await setUp(t);
  await page.goto(host.origin);
  const session = await context.newCDPSession(page);
  await session.send('Storage.overrideQuotaForOrigin', { origin: host.origin, quotaSize: 3.7e6 });
  for (const version of 'abcad') await visit('index', `${host.url}?v=${version}`);
  const versions = (await page.evaluate(listInPage)).map(({ url }) => url.at(-1));
  assert.deepEqual(versions.sort(), ['a', 'c', 'd']);
});

test('a flipped bit costs a download', async (t) => {
  const { page, visit } = await setUp(t);
  await visit();
  await page.evaluate(async () => {
    const cache = await caches.open((await caches.keys()).find((name) => name.includes('/')));
    for (const key of await cache.keys()) {
      const bytes = new Uint8Array(await (await cache.match(key)).arrayBuffer());
      if (bytes.length > 1e6) bytes[500_003] ^= 0x80;
      await cache.put(key, new Response(bytes));
    }
  });
  assert.deepEqual(await visit(), [101, BOTH]);
});

test('a copy of release 0.1.0 opens offline, and moves once it is confirmed', async (t) => {
  const { host, page, visit } = await setUp(t);
  await page.goto(host.origin);
  const stored = firstFormFor(host).map(([name, bytes]) => [name, [...bytes]]);
  await page.evaluate(async (stored) => {
    const cache = await caches.open('linnet-onnx-v1');
    for (const [name, bytes] of stored) {
      await cache.put(`https://linnet-onnx.invalid/${name}`, new Response(Uint8Array.from(bytes)));
    }
  }, stored);
  const countOld = async () => (await (await caches.open('linnet-onnx-v1')).keys()).length;
  for (const [intercept, entry, left] of [
    [offline, 'index', 3],
    [offline, 'worker', 3],
    [undefined, 'index', 0],
    [offline, 'index', 0],
  ]) {
    host.intercept = intercept;
    assert.deepEqual(await visit(entry, host.url + QUERY), [101, []]);
    assert.equal(await page.evaluate(countOld), left);
  }
});

test('a file that varies by cookie is not given to the next user', async (t) => {
  const { host, context, visit } = await setUp(t);
  host.headersOf = () => ({ vary: 'Cookie', 'last-modified': new Date(0).toUTCString() });
  for (const user of [1, 2]) {
    await context.addCookies([{ name: 'user', value: String(user), url: host.origin }]);
    host.files = filesOf(100 * user, user);
    assert.deepEqual(await visit(), [101 * user, BOTH]);
  }
});

test('a wrong hash is neither run nor stored, and a right one passes', async (t) => {
  const { host, visit, entries } = await setUp(t);
  const wrong = { 'w.bin': integrityOf(weightsOf(2)) };
  await assert.rejects(visit('index', host.url, true, wrong), /"w\.bin" fails its integrity check/);
  assert.equal(await entries(), 0);
  for (const [entry, algorithm] of [
    ['index', 'sha256'],
    ['worker', 'sha384'],
    ['index', 'sha512'],
  ]) {
    const integrity = { 'w.bin': integrityOf(host.files['w.bin'], algorithm) };
    assert.equal((await visit(entry, host.url, true, integrity))[0], 101);
  }
});

test('a cut download resumes, from another origin that exposes no header too', async (t) => {
  const site = await serve(routes);
  t.after(site.close);
  const { host, visit } = await setUp(t, { cors: true }, site.url);
  host.headersOf = () => ({ 'last-modified': new Date(0).toUTCString() });
  const size = cutNearTheEnd(host);
  const methods = new Set();
  host.intercept = (_, { method }) => void methods.add(method);
  assert.equal((await visit('index', host.url, false))[0], 101);
  assert.ok(host.sentBytes() < 1.1 * size);
  assert.deepEqual([...methods], ['GET']);

  cutNearTheEnd(host);
  host.intercept = refuseRanges;
  await assert.rejects(visit(), /broke off/);
  host.intercept = undefined;
  host.sentBytes();
  assert.equal((await visit())[0], 101);
  assert.ok(host.sentBytes() < size / 10);
});

test('a file that changes between its parts is not joined', async (t) => {
  const { host, visit } = await setUp(t);
  const { onCut } = host;
  host.onCut = (response) => {
    host.files = filesOf(200, 2, LARGE);
    onCut(response);
  };
  cutNearTheEnd(host);
  await assert.rejects(visit('index', host.url, false), /the file has changed/);
  cutNearTheEnd(host);
  assert.equal((await visit())[0], 202);
});

for (const closes of [false, true]) {
  test(`two tabs share one download${closes ? ', and the first may close' : ''}`, async (t) => {
    const { host, context, page, visit } = await setUp(t);
    const size = cutNearTheEnd(host);
    const stalled = new Promise((resolve) => (host.onCut = resolve));
    const first = visit().catch(() => ['closed']);
    const response = await stalled;
    const tab = await context.newPage();
    await tab.goto(host.origin);
    const waiting = tab.waitForEvent('console', (message) => Number(message.text()) > 0.94 * size);
    const second = tab.evaluate(async (url) => {
      const { load } = await import('/linnet/index.js');
      const model = await load(url, {
        cache: true,
        onProgress: ({ loaded }) => console.log(loaded),
      });
      return model.runSync().y.data[0];
    }, host.url);
    await waiting;
    if (closes) await page.close();
    else response.end(host.files['w.bin'].subarray(Math.floor(size * 0.95)));
    assert.deepEqual([(await first)[0], await second], [closes ? 'closed' : 101, 101]);
    assert.ok(host.sentBytes() < 1.02 * size);
  });
}
