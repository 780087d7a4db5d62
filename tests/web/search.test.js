// The demo's Search page.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import * as models from './models.js';
import { assertFitsPhone, outcome, textsOf } from './site.js';
import { visit } from './visit.js';

test('search ranks by meaning, and recovers from a failed download', async (t) => {
  const page = await visit(t, 'search', {
    host: 'plain',
    before: (blank) =>
      blank.route('**/minilm.onnx', (route) => route.fulfill({ status: 503 }), { times: 1 }),
  });
  assert.match(await outcome(page, 'failed'), /^A file could not be read: .*503/);

  async function bestMatch(query) {
    await page.getByLabel('Search for').fill(query);
    await outcome(page);
    return page.textContent('#matches .label');
  }
  assert.equal(await bestMatch('Something to eat'), 'This lentil soup makes an easy dinner.');
  assert.equal(await bestMatch('wifi trouble'), 'My laptop will not connect to the network.');
  await assertFitsPhone(page);

  const own = `The orchestra tuned its violins. ${models.markup('sentence')}`;
  await page.fill('#sentences', `Tax returns are due in April.\n${own}\n${'grass '.repeat(600)}`);
  assert.equal(await bestMatch('classical music'), own);
  assert.equal(await page.locator('#matches li').count(), 3);
});

test('a paragraph is one row, however fast it is typed', async (t) => {
  const page = await visit(t, 'search');
  await outcome(page);
  const paragraph = 'The small brown birds gather on the winter fields. '.repeat(20);
  await page.fill('#sentences', paragraph);
  await page.keyboard.type('They leave in spring');
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#matches .label'), [`${paragraph}They leave in spring`]);
});
