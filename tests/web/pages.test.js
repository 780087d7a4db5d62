// What holds for all of the demo's pages.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fileOf, PAGES } from '../../web/site/pages.ts';
import { assertFitsPhone, outcome } from './site.js';
import { visit } from './visit.js';

/** Opens a page with something to show. */
async function visitFilled(t, name) {
  const page = await visit(t, fileOf(name).replace('.html', ''));
  if (name === 'playground') await page.selectOption('#samples', 'Sentence embedding (MiniLM)');
  if (!['camera', 'chat', 'transcribe'].includes(name)) await outcome(page);
  return page;
}

/** This runs in the page. */
function brokenWords() {
  const broken = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text = walker.nextNode(); text; text = walker.nextNode()) {
    if (text.parentElement.closest('details:not([open]) pre')) continue;
    for (const { 0: word, index } of text.data.matchAll(/(?<!\S)[a-z]{2,}(?!\S)/gi)) {
      const range = new Range();
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      if ([...range.getClientRects()].filter(({ width }) => width).length > 1) broken.push(word);
    }
  }
  return broken;
}

/** This runs in the page. It describes the focused control, if the status lies over it. */
function coveredControl() {
  const status = document.querySelector('#status');
  const [own, bar] = [document.activeElement, status].map((each) => each.getBoundingClientRect());
  const isCovered = own.top < bar.bottom - 1 && own.bottom > bar.top + 1 && own.height < 200;
  return isCovered ? document.activeElement.outerHTML.slice(0, 80) : '';
}

for (const name of PAGES) {
  test(`on a phone, ${name} keeps its words whole and its focus in sight`, async (t) => {
    const page = await visitFilled(t, name);
    await assertFitsPhone(page);
    assert.deepEqual(await page.evaluate(brokenWords), []);

    await page.setViewportSize({ width: 360, height: 640 });
    const controls = page.locator('main :is(a, button, input, select, summary):visible');
    await controls.last().focus();
    for (let left = await controls.count(); left > 1; left--) {
      await page.keyboard.press('Shift+Tab');
      assert.equal(await page.evaluate(coveredControl), '');
    }
  });
}

test('after Back, the menus and the results match', async (t) => {
  const sizes = {
    'Text recognition (PaddleOCR)': /10\.8 MB/,
    'Voice activity (Silero)': /2\.33 MB/,
  };
  const cases = [
    ['index', '#model', 'Voice activity (Silero)', (choice, words) => sizes[choice].test(words)],
    [
      'operators',
      '#operator',
      'Tile',
      (choice, words, list) =>
        words.startsWith(choice) && list === (choice === 'Pad' ? '1, 2, 1, 2' : '2, 2'),
    ],
    [
      'playground',
      '#samples',
      'Voice activity (Silero)',
      (choice, words) => choice.startsWith('Or pick') === !words,
    ],
  ];
  for (const [name, menu, choice, matches] of cases) {
    const page = await visit(t, name, { host: 'plain' });
    await page.selectOption(menu, choice);
    await outcome(page);
    await page.getByRole('link', { name: 'Camera' }).click();
    await page.waitForSelector('#start');
    await page.goBack({ waitUntil: 'commit' });
    await page.waitForSelector(menu);
    const words = name === 'playground' ? await page.textContent('#status') : await outcome(page);
    const list = name === 'operators' && (await page.inputValue('#list'));
    assert.ok(matches(await page.inputValue(menu), words, list), `${name}: ${words}`);
  }
});
