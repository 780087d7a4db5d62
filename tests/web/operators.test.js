// The demo's Operators page.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { assertFitsPhone, outcome, textsOf } from './site.js';
import { visit } from './visit.js';

test('each operator acts on the tensor as it is edited', async (t) => {
  const page = await visit(t, 'operators', { host: 'plain' });
  async function assertOutput(dims, ...matrices) {
    assert.ok((await outcome(page)).endsWith(`The result is ${dims}.`));
    const found = await page
      .locator('#output .matrix')
      .evaluateAll((grids) => grids.map(({ textContent }) => textContent));
    assert.deepEqual(
      found,
      matrices.map((rows) => rows.replaceAll(' ', '')),
    );
  }

  await assertOutput('[4, 7]', '6545654 3212321 6545654 3212321');
  await assertFitsPhone(page);
  await page.selectOption('#variant', 'wrap');
  await page.fill('#list', '0, 1, -1, 1');
  await page.getByLabel('Row 1, column 3').fill('9');
  await assertOutput('[1, 5]', '91291');

  await page.selectOption('#operator', 'Tile');
  await assertOutput('[4, 6]', '123123 456456 123123 456456');
  await page.selectOption('#operator', 'Expand');
  await assertOutput('[2, 3, 4]', '1111 2222 3333', '1111 2222 3333');
  await page.fill('#list', '2, 2');
  assert.match(await outcome(page, 'failed'), /^The model could not run on these values: .*Expand/);
  await page.selectOption('#operator', 'SplitToSequence');
  await assertOutput('[2, 1], [2, 2], [2, 1]', '1 5', '23 67', '4 8');
  await page.selectOption('#operator', 'ConstantOfShape');
  await assertOutput('[3, 4]', '7777 7777 7777');
  await page.fill('#list', '100, 100');
  assert.match(await outcome(page, 'failed'), /too large to draw/);
  await page.fill('#list', '100000, 10000');
  assert.match(await outcome(page, 'failed'), /^(There is not enough memory|This is too large)/);
});

test('values are shown whole, on a desktop and on a phone', async (t) => {
  const page = await visit(t, 'operators');
  await page.selectOption('#operator', 'Tile');
  const values = ['100000', '-0.125', '12345.678', '1e-7', '0.1', '16777216'];
  for (const [index, value] of values.entries())
    await page.locator('#input input').nth(index).fill(value);
  await page.fill('#list', '1, 1');
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#output span'), values);
  await page.fill('#list', '1, 2');
  await outcome(page);
  for (const width of [1280, 390]) {
    await page.setViewportSize({ width, height: 800 });
    const cut = await page
      .locator('.matrix, .matrix > *')
      .evaluateAll((all) =>
        all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.outerHTML),
      );
    assert.deepEqual(cut, []);
    const size = await page
      .locator('#output span')
      .first()
      .evaluate((cell) => getComputedStyle(cell).fontSize);
    assert.ok(Number.parseFloat(size) >= 12, size);
  }
});

test('a wrong cell is named, and edits outlast a change of size', async (t) => {
  const page = await visit(t, 'operators');
  const cell = page.getByLabel('Row 2, column 1');
  for (const [text, reason] of [
    ['1-2', '"1-2" is not a number'],
    ['1e39', 'float32 cannot hold 1e+39'],
    ['', '"" is not a number'],
  ]) {
    await cell.fill(text);
    assert.equal(await outcome(page, 'failed'), `Row 2, column 1: ${reason}.`);
    assert.equal(await cell.getAttribute('aria-invalid'), 'true');
    assert.deepEqual(await textsOf(page, '#output span'), []);
  }
  await cell.fill('-.5');
  await page.fill('#list', '0 0 0 0');
  await page.selectOption('#rows', '3');
  await page.selectOption('#columns', '2');
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#output span'), ['1', '2', '-0.5', '5', '7', '8']);
});

test('a wrong list is named by its field, and not by a node', async (t) => {
  const page = await visit(t, 'operators');
  for (const [operator, text, name] of [
    ['Pad', '-3,0,0,0', 'pads'],
    ['Pad', '1.5', 'pads'],
    ['SplitToSequence', '9', 'split'],
    ['ConstantOfShape', '100000, 10000', 'shape'],
  ]) {
    await page.selectOption('#operator', operator);
    await page.fill('#list', text);
    const words = await outcome(page, 'failed');
    assert.match(words, RegExp(`for ${name}\\b`));
    assert.doesNotMatch(words, /node|\w:\w/);
    assert.equal(await page.getAttribute('#list', 'aria-invalid'), 'true');
  }
});
