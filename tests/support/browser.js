// Finds the browsers, and drives headless Chromium and Firefox through Playwright.
import { existsSync } from 'node:fs';
import { machine } from 'node:os';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

/** The program that the environment variable `setting` names, else the first of `names` on PATH. */
export function findProgram(setting, names, folders = process.env.PATH.split(delimiter)) {
  const candidates = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const program = process.env[setting] ?? candidates.find((path) => existsSync(path));
  if (!program) throw new Error(`install ${names[0]}, or set ${setting} to its path`);
  return program;
}

const findChromium = () =>
  findProgram('CHROMIUM', ['chromium', 'chromium-browser', 'google-chrome']);

/** Resolves to Playwright's Browser, which the caller closes. */
export const launchChromium = (flags = []) =>
  chromium.launch({ executablePath: findChromium(), args: ['--disable-quic', ...flags] });

/** With these, a machine without a GPU has SwiftShader for an adapter. */
export const WEBGPU_FLAGS = ['--enable-unsafe-webgpu'];

export const FIREFOX_SETTINGS = {
  'network.dns.disabled': true, // keeps it to loopback
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'datareporting.policy.dataSubmissionEnabled': false,
  'browser.aboutwelcome.enabled': false,
};

export const findFirefox = () => findProgram('FIREFOX', ['firefox-esr', 'firefox']);

/** Over WebDriver BiDi. Later releases of Playwright send commands that Firefox ESR lacks. */
export async function launchFirefox() {
  const { firefox } = await import('playwright-firefox-esr');
  return firefox.launch({
    channel: 'moz-firefox',
    executablePath: findFirefox(),
    firefoxUserPrefs: {
      ...FIREFOX_SETTINGS,
      'media.autoplay.default': 0,
      'browser.sessionhistory.max_total_viewers': 0, // Back loads the page anew, as Playwright needs
    },
  });
}

/** WebKitGTK's MiniBrowser, which Debian keeps off the PATH. */
export function findWebKit() {
  return findProgram('WEBKIT', ['MiniBrowser'], [`/usr/lib/${machine()}-linux-gnu/webkit2gtk-4.1`]);
}
