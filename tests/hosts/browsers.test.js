import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { serve } from '../support/server.js';
import { root } from '../support/toolchain.js';
import { browsers, visit } from './browsers.js';
import { assertSpeech, modelRoutes } from './expected.js';

const dist = join(root, 'dist');
const csp = "script-src 'self' 'wasm-unsafe-eval'";
const isolatedUnder = (policy) => ({
  isolated: true,
  headers: { 'Content-Security-Policy': policy },
});

/** Has a page run the scenarios of pages/page.js that `checks` names, each as a subtest. */
async function check(t, browser, serverOptions, checks) {
  const routes = { '/': join(root, 'tests/hosts/pages'), '/linnet/': dist, ...modelRoutes };
  const [site, cdn] = [
    await serve(routes, serverOptions),
    await serve({ '/': dist }, { cors: true }),
  ];
  t.after(() => Promise.all([site.close(), cdn.close()]));
  const results = await visit(browser, `${site.url}/?run=${Object.keys(checks)}&cdn=${cdn.url}`);
  for (const [name, assertRight] of Object.entries(checks)) {
    await t.test(name, () => assertRight(results[name]));
  }
  return site.requests;
}

const speechThenThreads = (isolated) => (results) => {
  assert.ok(Array.isArray(results), results);
  results.slice(0, -1).forEach(assertSpeech);
  assert.equal(results.at(-1), isolated);
};

const everyScope = (isolated) => ({
  page: assertSpeech,
  threads: (joined) => assert.equal(joined, isolated),
  workerEntry: assertSpeech,
  scriptTag: assertSpeech,
  moduleWorker: speechThenThreads(isolated),
  serviceWorker: assertSpeech,
  audioWorklet: assertSpeech,
  responsive: (results) => assert.deepEqual(results, ['TimeoutError', 8, 'TimeoutError', 8]),
});

for (const browser of Object.keys(browsers)) {
  test(`${browser}, on a plain page`, async (t) => {
    const checks = { ...everyScope(false), secondOrigin: speechThenThreads(false) };
    const requests = await check(t, browser, {}, checks);
    assert.deepEqual(
      requests.filter((path) => path.includes('thread')),
      [],
    );
  });

  test(`${browser}, isolated and under a strict policy`, (t) =>
    check(t, browser, isolatedUnder(csp), everyScope(true)));

  // Ten disposals must not each start a worker. One is replaced only if the browser's garbage
  // collection takes over a second, which a busy machine can cause once or twice.
  const fewWorkers = (started) => assert.ok(started >= 1 && started <= 3, `${started} started`);
  test(`${browser} keeps its workers through disposals, and its model if they are killed`, (t) =>
    check(t, browser, { isolated: true }, { pool: fewWorkers }));

  test(`${browser}, isolated, with the package on a second origin`, (t) =>
    check(t, browser, { isolated: true }, { secondOrigin: speechThenThreads(true) }));
}

test('in Chromium, Document-Isolation-Policy alone gives threads', (t) => {
  const headers = { 'Document-Isolation-Policy': 'isolate-and-credentialless' };
  return check(t, 'Chromium', { headers }, everyScope(true));
});

test('where a policy forbids workers, models run on one thread', (t) =>
  check(t, 'Chromium', isolatedUnder(`${csp}; worker-src 'none'`), {
    threads: (joined) => assert.equal(joined, false),
    workerEntry: (error) => assert.match(error, /^LinnetError: the model's worker did not start/),
  }));

test('too many live models is an error that disposing cures', (t) =>
  check(
    t,
    'Chromium',
    {},
    {
      tooManyModels({ code, message, afterwards }) {
        assert.deepEqual([code, afterwards], ['OUT_OF_MEMORY', 2]);
        assert.match(message, /dispose of models/);
      },
    },
  ));
