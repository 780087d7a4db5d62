// The cache in the Cache API. tests/api/cache.test.js has what does not depend on the store.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { launchChromium } from '../support/browser.js';
import { cutWeights, graphOf, hostModel, offline, weightsOf } from '../support/model-host.js';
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

async function loadInPage([entry, url, cache = true]) {
  const model = await (await import(`/linnet/${entry}.js`)).load(url, { cache });
  return (await model.run().finally(() => model.dispose())).y.data[0];
}

/** A new profile on a site of its own. Each `visit` is a new page. */
async function setUp(t, hostOptions = { routes }, site = undefined) {
  const host = await hostModel(t, hostOptions);
  const context = await browser.newContext();
  t.after(() => context.close());
  const page = await context.newPage();
  async function visit(entry = 'index') {
    await page.goto(site ?? host.origin);
    host.downloads();
    return [await page.evaluate(loadInPage, [entry, host.url]), host.downloads()];
  }
  const entries = () =>
    page.evaluate(async () => (await (await caches.open('linnet-onnx-v1')).keys()).length);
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
