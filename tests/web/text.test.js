// The demo's Text page.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { assertFitsPhone, outcome, paint, textsOf, upload } from './site.js';
import { visit } from './visit.js';

const NOTICE = [
  'Dawn Chorus Walk',
  'Sunday 12 May at 5:30',
  'Meet at the old mill gate',
  'Bring boots and binoculars',
  'Free entry',
];

test('text is read from the sample and from a chosen picture, with boxes', async (t) => {
  const page = await visit(t, 'text');
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#lines li'), NOTICE);
  await assertFitsPhone(page);

  const picture = await paint(page, 400, 200, (context) => {
    context.font = '36px sans-serif';
    context.fillText('Platform 9 closed', 40, 150);
  });
  await page.setInputFiles('#file', picture);
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#lines li'), ['Platform 9 closed']);
  const box = await page.getAttribute('#boxes polygon', 'transform');
  const [x, y] = box.match(/[\d.]+/g).map(Number);
  assert.ok(Math.abs(x - 185) < 30 && Math.abs(y - 137) < 8, box);

  await page.setInputFiles('#file', upload('notes.png', 'not a picture'));
  assert.equal(await outcome(page, 'failed'), 'This browser cannot read that file as a picture.');
  assert.deepEqual(await textsOf(page, '#lines li'), []);
  assert.equal(await page.isVisible('#picture'), false);
});

/** The model is unsure of spaces at any size. */
const squeezed = (lines) => lines.map((line) => line.replaceAll(' ', ''));

/** Draws `lines` down a page that is turned by `quarters`, and gives what is read of them. */
async function readBack(page, width, height, layout) {
  const picture = await paint(
    page,
    width,
    height,
    (context, options) => {
      const {
        lines,
        size,
        step = 1.6 * size,
        left = 40,
        ground,
        ink = 'black',
        quarters = 0,
      } = options;
      const { width, height } = context.canvas;
      context.fillStyle = ground ?? 'transparent';
      context.fillRect(0, 0, width, height);
      context.translate(width / 2, height / 2);
      context.rotate((quarters * Math.PI) / 2);
      context.translate(-(quarters % 2 ? height : width) / 2, -(quarters % 2 ? width : height) / 2);
      Object.assign(context, { font: `${size}px Arial, sans-serif`, fillStyle: ink });
      for (const [index, line] of lines.entries())
        context.fillText(line, left, 20 + size + index * step);
    },
    layout,
  );
  await page.setInputFiles('#file', picture);
  const words = await outcome(page);
  assert.deepEqual(squeezed(await textsOf(page, '#lines li')), squeezed(layout.lines));
  return words;
}

test('text is read from a transparent ground', async (t) => {
  const page = await visit(t, 'text');
  for (const [ink, ground] of [
    ['black', 'white'],
    ['white', 'black'],
  ]) {
    const words = await readBack(page, 500, 100, { lines: [`Written in ${ink}`], size: 36, ink });
    assert.match(words, new RegExp(`laid on ${ground}`));
  }
});

test('text is read at any size, in a picture of any size', async (t) => {
  const page = await visit(t, 'text');
  const numbered = (length) =>
    Array.from(
      { length },
      (_, index) => `Train number ${index + 11} departs from the north end at seven`,
    );
  // These lines cross the seams between tiles.
  await readBack(page, 1920, 1080, {
    lines: numbered(12),
    size: 16,
    step: 86,
    left: 700,
    ground: 'white',
  });
  await readBack(page, 1080, 8000, { lines: numbered(40), size: 16, step: 197, ground: 'white' });
  await readBack(page, 2800, 1400, { lines: ['Way out', 'Garden'], size: 420, ground: '#ddd' });
});

test('text is read from a picture on its side or upside down', async (t) => {
  const page = await visit(t, 'text');
  for (const quarters of [1, 2, 3]) {
    const words = await readBack(page, 520, 460, {
      lines: NOTICE,
      size: 28,
      ground: 'white',
      quarters,
    });
    assert.match(words, /turned upright/);
  }
});

test('an SVG is read, column by column under its heading, and a price list by rows', async (t) => {
  const page = await visit(t, 'text');
  const left = ['The river rose at night', 'and covered the lane', 'behind the old mill'];
  const right = ['By noon it had fallen', 'and the ducks walked', 'back to their pond'];
  const column = (lines, x, top) => lines.map((line, index) => [line, x, top + 20 * index]);
  for (const texts of [
    [
      ['News from the village this week', 110, 30],
      ...column(left, 20, 70),
      ...column(right, 240, 70),
      ['Page 12', 180, 170],
    ],
    [
      ['Bread and butter', 20, 40],
      ['4.50', 300, 40],
      ['Tomato soup', 20, 70],
      ['6.25', 300, 70],
    ],
  ]) {
    const elements = texts.map(([text, x, y]) => `<text x="${x}" y="${y}">${text}</text>`);
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 420 200" font-size="13" font-family="sans-serif">${elements.join('')}</svg>`;
    await page.setInputFiles('#file', upload('page.svg', svg));
    await outcome(page);
    assert.deepEqual(
      squeezed(await textsOf(page, '#lines li')),
      squeezed(texts.map(([text]) => text)),
    );
  }
});
