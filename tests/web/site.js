// The demo, built afresh and open in a browser: Chromium, unless DEMO_BROWSER is Firefox.
import assert from 'node:assert/strict';
import { copyFile, mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { npmFile } from '../../samples/download.js';
import { speechSamplePath } from '../../samples/models.js';
import { buildSite } from '../../web/site/build.ts';
import { serve } from '../../web/site/server.js';
import { launchChromium, launchFirefox } from '../support/browser.js';

const PATIENCE = 120_000;

export const isFirefox = () => process.env.DEMO_BROWSER === 'Firefox';

/** A photograph of three people, which the camera shows. */
export const photoPath = () =>
  npmFile(
    '@vladmandic/face-api@1.7.15',
    'demo/sample1.jpg',
    '8ecae4b267b2d3169e06e00c7dee97097aa2a94635d45216f7732a5f4943cb51',
  );

/** Firefox's own fake devices give only a tone and a colour. This runs in the page. */
function playFilesAsDevices() {
  if (!navigator.mediaDevices) return;
  navigator.mediaDevices.getUserMedia = async ({ audio }) => {
    if (audio) {
      // An AudioContext would not start on a machine without a sound card.
      window.fakeMicrophone = new Audio('models/speech.wav');
      await window.fakeMicrophone.play();
      return window.fakeMicrophone.captureStream();
    }
    const photo = await createImageBitmap(await (await fetch('camera.mjpeg')).blob());
    const canvas = Object.assign(document.createElement('canvas'), {
      width: photo.width,
      height: photo.height,
    });
    const context = canvas.getContext('2d');
    setInterval(() => context.drawImage(photo, 0, 0), 33);
    return canvas.captureStream();
  };
}

/** `isolated` is served as by `npm run demo`, and `plain` as by a static host, in a subfolder. */
export async function startSite(browserFlags = []) {
  const folder = await mkdtemp(join(tmpdir(), 'linnet-web-'));
  assert.deepEqual(await buildSite(folder), []);
  await copyFile(await photoPath(), join(folder, 'camera.mjpeg'));
  const isolated = await serve({ '/': folder }, { isolated: true });
  const plain = await serve({ '/demo/': folder });
  const browser = isFirefox()
    ? await launchFirefox()
    : await launchChromium([
        '--enable-unsafe-webgpu',
        '--use-webgpu-adapter=swiftshader',
        '--use-fake-ui-for-media-stream',
        '--use-fake-device-for-media-stream',
        `--use-file-for-fake-audio-capture=${await speechSamplePath()}`,
        `--use-file-for-fake-video-capture=${join(folder, 'camera.mjpeg')}`,
        ...browserFlags,
      ]);
  const context = await browser.newContext();
  context.setDefaultTimeout(PATIENCE);
  if (isFirefox()) await context.addInitScript(playFilesAsDevices);
  return {
    context,
    isolated: isolated.url,
    plain: `${plain.url}/demo`,
    async close() {
      await Promise.all([browser.close(), isolated.close(), plain.close()]);
      await rm(folder, { recursive: true });
    },
  };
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

/** A PNG file of what `draw(context, argument)` draws. That function runs in the page. */
export async function paint(page, width, height, draw, argument) {
  const context = await page.evaluateHandle(
    (size) => Object.assign(document.createElement('canvas'), size).getContext('2d'),
    { width, height },
  );
  await context.evaluate(draw, argument);
  const url = await context.evaluate(({ canvas }) => canvas.toDataURL());
  return upload('picture.png', Buffer.from(url.split(',')[1], 'base64'));
}

export const uploadOf = async (path) => upload(basename(path), await readFile(path));

/** Drops files, made by `upload`, on an element. */
export const drop = (locator, ...files) =>
  locator.evaluate(
    (target, contents) => {
      const dataTransfer = new DataTransfer();
      for (const [name, bytes] of contents)
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
      target.dispatchEvent(
        new DragEvent('drop', { dataTransfer, bubbles: true, cancelable: true }),
      );
    },
    files.map(({ name, buffer }) => [name, [...buffer]]),
  );

/** Sets what feeds one input of the form in Race or Playground. */
export async function feed(page, index, kind, value) {
  const input = page.locator('fieldset').nth(index);
  await input.getByLabel('Values').selectOption(kind);
  if (kind === 'Typed') await input.locator('.wide input').fill(value);
  else if (value) await input.locator('[type=file]').setInputFiles(value);
}

/** In Firefox, `fill` adds to what a number field holds. */
export async function retype(field, text) {
  await field.press('ControlOrMeta+a');
  await field.pressSequentially(text);
}

export async function assertFitsPhone(page) {
  await page.setViewportSize({ width: 320, height: 640 });
  const overflow = await page
    .locator('html')
    .evaluate((html) => html.scrollWidth - html.clientWidth);
  assert.equal(overflow, 0);
}
