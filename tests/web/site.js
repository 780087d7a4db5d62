// The demo, built afresh and open in Chromium.
import assert from 'node:assert/strict';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { buildSite } from '../../web/site/build.ts';
import { launchChromium } from '../support/browser.js';
import { serve } from '../support/server.js';

const PATIENCE = 120_000;

/** `isolated` is served as by `npm run demo`, and `plain` as by a static host, in a subfolder. */
export async function startSite(browserFlags) {
  const folder = await mkdtemp(join(tmpdir(), 'linnet-web-'));
  assert.deepEqual(await buildSite(folder), []);
  const isolated = await serve({ '/': folder }, { isolated: true });
  const plain = await serve({ '/demo/': folder });
  const browser = await launchChromium(browserFlags);
  return {
    browser,
    isolated: isolated.url,
    plain: `${plain.url}/demo`,
    async close() {
      await Promise.all([browser.close(), isolated.close(), plain.close()]);
      await rm(folder, { recursive: true });
    },
  };
}

/**
 * Starts the site for one file's tests. Resolves to `visit(t, name, { host, before })`, which opens
 * a page until the test ends, and fails it on an uncaught error or a request that leaves the site.
 */
export async function siteForTests(browserFlags) {
  const site = await startSite(browserFlags);
  after(site.close);
  const context = await site.browser.newContext();
  context.setDefaultTimeout(PATIENCE);

  async function visit(t, name, { host = 'isolated', before } = {}) {
    const page = await context.newPage();
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('request', (request) => {
      if (!request.url().includes(site[host])) faults.push(request.url());
    });
    t.after(async () => {
      await page.close();
      assert.deepEqual(faults, []);
    });
    await before?.(page);
    await page.goto(`${site[host]}/${name}.html`);
    return page;
  }
  return visit;
}

/** Waits for the page's task to end, checks that it ended in `state`, and gives its last words. */
export async function outcome(page, state = 'done') {
  const status = page.locator('#status:is([data-state=done], [data-state=failed])');
  const [found, words] = await status.evaluate(
    ({ dataset, textContent }) => [dataset.state, textContent],
    undefined,
    { timeout: PATIENCE },
  );
  assert.equal(found, state, words);
  return words;
}

export const textsOf = (page, selector) => page.locator(selector).allTextContents();

/** A file for `setInputFiles`. */
export const upload = (name, content) => ({
  name,
  mimeType: 'application/octet-stream',
  buffer: Buffer.from(content),
});

/** A PNG file of what `draw(context)` draws. That function runs in the page. */
export async function paint(page, width, height, draw) {
  const context = await page.evaluateHandle(
    (size) => Object.assign(document.createElement('canvas'), size).getContext('2d'),
    { width, height },
  );
  await context.evaluate(draw);
  const url = await context.evaluate(({ canvas }) => canvas.toDataURL());
  return upload('picture.png', Buffer.from(url.split(',')[1], 'base64'));
}
