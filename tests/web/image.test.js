// linnet-onnx/image where a canvas does the scaling.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CASES, faultsOf, gradient } from '../support/plain-image.js';
import { visit } from './visit.js';

/** This runs in the page or in a worker. */
async function convert([{ width, height }, bytes, kind, cases]) {
  const { fromImage } = await import(`${location.origin}/linnet/image.js`);
  const pixels = new ImageData(Uint8ClampedArray.from(bytes), width, height);
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext('2d').putImageData(pixels, 0, 0);
  const picture = await {
    ImageData: () => pixels,
    OffscreenCanvas: () => canvas,
    ImageBitmap: () => createImageBitmap(canvas),
    VideoFrame: () => new VideoFrame(canvas, { timestamp: 0 }),
    async img() {
      const shownSmall = new Image(10, 10);
      shownSmall.src = URL.createObjectURL(await canvas.convertToBlob());
      await shownSmall.decode();
      return shownSmall;
    },
  }[kind]();
  const results = cases.map(({ options }) => fromImage(picture, options));
  return JSON.stringify(
    results.map((result) => ({
      ...result,
      data: Array.from(result.data, (value) => +value.toFixed(4)),
    })),
  );
}

/** This runs in the page. */
function inWorker([source, argument]) {
  const script = `onmessage = async ({ data }) => postMessage(await (${source})(data).catch(String))`;
  const worker = new Worker(URL.createObjectURL(new Blob([script], { type: 'text/javascript' })));
  worker.postMessage(argument);
  return new Promise((resolve) => worker.addEventListener('message', ({ data }) => resolve(data)));
}

test('each fit and layout matches a plain computation, for each kind of picture', async (t) => {
  const page = await visit(t, 'camera');
  for (const [width, height] of [
    [120, 60],
    [60, 120],
  ]) {
    const cases = CASES.filter(({ picture }) => picture[0] === width);
    const bytes = [...gradient(width, height).pixels.data];
    for (const kind of ['ImageData', 'OffscreenCanvas', 'ImageBitmap', 'VideoFrame', 'img']) {
      const argument = [{ width, height }, bytes, kind, cases];
      const results = await (kind === 'ImageBitmap'
        ? page.evaluate(inWorker, [String(convert), argument])
        : page.evaluate(convert, argument));
      assert.deepEqual(
        JSON.parse(results).flatMap((result, index) => faultsOf(cases[index], result)),
        [],
        kind,
      );
    }
  }
});

test('a canvas averages when it shrinks, and what it cannot draw yet is refused', async (t) => {
  const page = await visit(t, 'camera');
  const { greys, isImageData, messages } = await page.evaluate(async () => {
    const { fromImage, toImage } = await import(`${location.origin}/linnet/image.js`);
    const stripes = new OffscreenCanvas(1200, 1200).getContext('2d');
    for (let x = 0; x < 1200; x += 3) stripes.fillRect(x, 0, 1, 1200);
    const small = fromImage(stripes.canvas, { dims: [50, 50], type: 'uint8' });
    const closed = await createImageBitmap(stripes.canvas);
    closed.close();
    const messages = [document.createElement('video'), new Image(5, 5), closed].map((picture) => {
      try {
        return fromImage(picture).dims;
      } catch ({ message }) {
        return message;
      }
    });
    return { greys: [...small.data], isImageData: toImage(small) instanceof ImageData, messages };
  });
  assert.deepEqual(greys.filter((grey) => Math.abs(grey - 170) > 20).slice(0, 5), []);
  assert.ok(isImageData);
  assert.deepEqual(messages, new Array(3).fill('picture: it is empty, closed, or not loaded yet'));
});
