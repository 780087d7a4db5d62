// Opens the demo's pages for tests, which share one site and one browser.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { startSite } from './site.js';

let started;
after(async () => (await started)?.close());

/** Opens a page until the test ends, and fails it on an uncaught error or a request that leaves the site. */
export async function visit(t, name, { host = 'isolated', before } = {}) {
  started ??= startSite();
  const site = await started;
  const page = await site.context.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('request', (request) => {
    if (!request.url().includes(site[host]) && !request.url().startsWith('data:'))
      faults.push(request.url());
  });
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await before?.(page);
  await page.goto(`${site[host]}/${name}.html`);
  return page;
}
