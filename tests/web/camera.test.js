// The demo's Camera page, and the docs' recipe for a camera.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { assertFitsPhone, outcome, photoPath, upload } from './site.js';
import { visit } from './visit.js';

/** The middle of each face in the photograph, from the left, as fractions of its size. */
const FACES = [
  [0.27, 0.39],
  [0.49, 0.44],
  [0.82, 0.27],
];

async function assertFaces(page) {
  const found = await page
    .locator('#boxes')
    .evaluate(({ children, viewBox: { baseVal: all } }) =>
      [...children]
        .map((rect) => rect.getBBox())
        .map(({ x, y, width, height }) => [
          (x + width / 2) / all.width,
          (y + height / 2) / all.height,
        ]),
    );
  const isNear = (place, face) =>
    place.every((value, axis) => Math.abs(value - FACES[face][axis]) < 0.04);
  assert.ok(
    found.length === FACES.length && found.sort(([a], [b]) => a - b).every(isNear),
    JSON.stringify(found),
  );
}

test('faces are boxed in a picture, and a bad file clears them', async (t) => {
  const page = await visit(t, 'camera');
  await page.setInputFiles('#file', await photoPath());
  assert.match(await outcome(page), /^Found 3 faces/);
  await assertFaces(page);
  await assertFitsPhone(page);
  await page.setInputFiles('#file', upload('notes.png', 'not a picture'));
  await outcome(page, 'failed');
  assert.equal(await page.isVisible('#result'), false);
});

test('the camera drops the frames that a slow model misses, and stops', async (t) => {
  // Each message to the model's worker is held up, and those that wait together are counted.
  const slowDown = () => {
    const { postMessage } = Worker.prototype;
    let waiting = 0;
    Worker.prototype.postMessage = function (...message) {
      if (!document.querySelector('video').srcObject) return postMessage.apply(this, message);
      window.mostWaiting = Math.max(window.mostWaiting ?? 0, ++waiting);
      setTimeout(() => {
        waiting--;
        postMessage.apply(this, message);
      }, 300);
    };
  };
  const page = await visit(t, 'camera', { before: (blank) => blank.addInitScript(slowDown) });
  await page.getByRole('button', { name: 'Start the camera' }).click();
  await page.getByText(/^3 faces .* \d\d+ frames dropped/).waitFor();
  await assertFaces(page);
  assert.equal(await page.evaluate(() => window.mostWaiting), 1);

  const stream = await page.locator('video').evaluateHandle(({ srcObject }) => srcObject);
  await page.getByRole('button', { name: 'Stop the camera' }).click();
  assert.equal(await outcome(page), 'The camera is off.');
  await page.getByRole('button', { name: 'Start the camera' }).waitFor();
  assert.equal(await stream.evaluate((own) => own.getTracks()[0].readyState), 'ended');
  assert.equal(await page.isVisible('#result'), false);
});

test("the docs' recipe runs as it is written", async (t) => {
  const docs = readFileSync(new URL('../../docs/images.md', import.meta.url), 'utf8');
  const [, recipe] = /## A camera.*?```js\n(.*?)```/s.exec(docs);
  const page = await visit(t, 'camera');
  const seen = await page.evaluate(
    (code) =>
      new Promise((resolve) => {
        const results = [];
        window.show = (outputs, { width, height }) => {
          results.push([
            Math.max(...outputs['Identity_1:0'].data, ...outputs['Identity:0'].data) > 0,
            (width / height).toFixed(1),
          ]);
          if (results.length === 2) resolve(results);
        };
        document.querySelector('#result').hidden = false;
        document.body.append(
          Object.assign(document.createElement('script'), { type: 'module', text: code }),
        );
      }),
    recipe.replace(/'linnet-onnx\/(\w+)'/g, "'./linnet/$1.js'"),
  );
  assert.deepEqual(
    seen,
    [
      [true, '1.0'],
      [true, '1.0'],
    ],
    'a face in a square, twice',
  );
});
