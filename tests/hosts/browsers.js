// Opens a page in Chromium, Firefox or Safari's engine, and waits for what it reports.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import {
  FIREFOX_SETTINGS,
  findFirefox,
  findWebKit,
  launchChromium,
  WEBGPU_FLAGS,
} from '../support/browser.js';
import { serve } from '../support/server.js';

/** Starts a browser with no driver. `commandFor` gets an empty folder, which is also its home. */
function start(commandFor, variables) {
  const profile = mkdtempSync(join(tmpdir(), 'linnet-browser-'));
  const [program, ...parameters] = commandFor(profile);
  const env = { ...process.env, HOME: profile, TMPDIR: profile, ...variables };
  const browser = spawn(program, parameters, { env, stdio: 'ignore', detached: true });
  const exited = once(browser, 'exit');
  return async () => {
    process.kill(-browser.pid, 'SIGKILL');
    await exited;
    rmSync(profile, { recursive: true, maxRetries: 5 });
  };
}

/** Each opens a URL, and resolves to a function that closes the browser. */
export const browsers = {
  async Chromium(url, onError) {
    const browser = await launchChromium(WEBGPU_FLAGS);
    const page = await browser.newPage();
    page.on('pageerror', onError);
    await page.goto(url, { waitUntil: 'commit' });
    return () => browser.close();
  },

  Firefox: (url) =>
    start((profile) => {
      const settings = Object.entries(FIREFOX_SETTINGS);
      const lines = settings.map(([name, value]) => `user_pref("${name}", ${value});\n`);
      writeFileSync(join(profile, 'user.js'), lines.join(''));
      return [findFirefox(), '--headless', '--no-remote', '--profile', profile, url];
    }),

  // Unlike Safari, WebKitGTK gives an isolated page SharedArrayBuffer only when told to.
  WebKit: (url) =>
    start(() => ['xvfb-run', '--auto-servernum', findWebKit(), url], {
      JSC_useSharedArrayBuffer: '1',
    }),
};

/** What the page passes to `report` of pages/probe.js. */
export async function visit(browser, url) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const receive = async (request, response) => {
    resolve(await json(request));
    response.end();
  };
  const inbox = await serve({ '/': receive }, { cors: true });
  const timer = setTimeout(() => reject(new Error(`${url} reported nothing`)), 240e3);
  const address = new URL(url);
  address.searchParams.set('inbox', inbox.url);
  let close;
  try {
    promise.catch(() => {});
    close = await browsers[browser](address.href, reject);
    const { result, error } = await promise;
    if (error) throw new Error(error);
    return result;
  } finally {
    clearTimeout(timer);
    await Promise.all([close?.(), inbox.close()]);
  }
}
