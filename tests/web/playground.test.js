// The demo's playground, in Chromium.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as models from './models.js';
import { outcome, paint, siteForTests, textsOf, upload } from './site.js';

const visit = await siteForTests();

async function open(t, files, state) {
  const page = await visit(t, 'playground');
  await page.setInputFiles('#file', files);
  return [page, await outcome(page, state)];
}

async function feed(page, index, kind, value) {
  const input = page.locator('fieldset').nth(index);
  await input.getByLabel('Values').selectOption(kind);
  if (kind === 'Typed') await input.getByLabel('Numbers or JSON').fill(value);
  else if (value) await input.locator('[type=file]').setInputFiles(value);
}

async function run(page, state) {
  await page.getByRole('button', { name: 'Run' }).press('Enter');
  const words = await outcome(page, state);
  return state ? words : textsOf(page, '.numbers');
}

test('describes a model, and runs it on generated, typed and .npy values', async (t) => {
  const [page] = await open(t, models.sum);
  assert.deepEqual(await textsOf(page, '#summary .value'), [
    'a float32 [rows, 2]',
    'b float32 [rows, 2]',
    'sum any type of any shape',
  ]);
  assert.deepEqual(await textsOf(page, '.chips li'), ['Add × 1']);

  // Both inputs follow the one dimension.
  await page.getByLabel('rows').first().fill('2');
  await feed(page, 0, 'Ones');
  await feed(page, 1, 'Typed', '1, 2, 3, 4.5');
  assert.deepEqual(await run(page), ['2, 3, 4, 5.5']);
  assert.deepEqual(await textsOf(page, '#outputs h3'), ['sum float32 [2, 2]']);
  assert.match(await page.textContent('#nodes li'), /^adder Add .*\[2, 2\].* ms$/);

  await feed(page, 0, '.npy file', models.npy(new Float64Array([10, 20, 30, 40]), [2, 2]));
  assert.deepEqual(await run(page), ['11, 22, 33, 44.5']);

  await feed(page, 1, 'Typed', '[[1, 2, 3]]');
  assert.match(await run(page, 'failed'), /input "b": expected dims \[rows, 2\].*\[1, 3\]/);
  await feed(page, 1, 'Typed', 'one');
  assert.match(await run(page, 'failed'), /^Input "b": type numbers/);
  await feed(page, 1, '.npy file', upload('notes.npy', 'not an array'));
  assert.match(await run(page, 'failed'), /notes.npy cannot be read as a .npy file/);
});

test('feeds a picture with channels first or last, and draws the output', async (t) => {
  const page = await visit(t, 'playground');
  const picture = await paint(page, 2, 2, (context) => {
    context.fillStyle = 'red';
    context.fillRect(0, 0, 2, 2);
    context.fillStyle = 'blue';
    context.fillRect(1, 0, 1, 1);
  });
  for (const [dims, numbers] of [
    [[1, 3, 2, 2], '-1, 0, -1, -1, 0, 0, 0, 0, 0, -1, 0, 0'],
    [[1, 2, 2, 3], '-1, 0, 0, 0, 0, -1, -1, 0, 0, -1, 0, 0'],
  ]) {
    await page.setInputFiles('#file', models.negation(...dims));
    await outcome(page);
    await feed(page, 0, 'Picture', picture);
    assert.deepEqual(await run(page), [numbers]);
    const topRow = await page
      .locator('canvas:visible')
      .evaluate((canvas) => [...canvas.getContext('2d').getImageData(0, 0, 2, 1).data]);
    assert.deepEqual(topRow, [0, 255, 255, 255, 255, 255, 0, 255], 'cyan, then yellow');
  }
});

test('takes dims for an input of any shape, and shows sequences', async (t) => {
  const [page] = await open(t, models.negation());
  await page.getByLabel('Dims').fill('3, 1');
  await feed(page, 0, 'Typed', '7');
  assert.deepEqual(await run(page), ['-7, -7, -7']);

  await page.setInputFiles('#file', models.splitting);
  await outcome(page);
  await feed(page, 0, 'Typed', '16777217, -3');
  assert.deepEqual(await run(page), ['16777217', '-3']);
});

test('takes dropped files, with external data from any folder', async (t) => {
  const [page, words] = await open(t, models.withExternalData('weights.bin'), 'failed');
  assert.equal(words, 'This model keeps weights in "weights.bin". Choose all its files together.');

  for (const location of ['weights.bin', 'data/weights.bin']) {
    const files = [models.weightsFile, models.withExternalData(location)];
    const dataTransfer = await page.evaluateHandle(
      (contents) => {
        const transfer = new DataTransfer();
        for (const [name, bytes] of contents) transfer.items.add(new File([bytes], name));
        return transfer;
      },
      files.map(({ name, buffer }) => [name, new Uint8Array(buffer)]),
    );
    await page.dispatchEvent('h1', 'drop', { dataTransfer });
    await outcome(page);
    await feed(page, 0, 'Ones');
    assert.deepEqual(await run(page), ['11, 21']);
  }

  const twins = models.withExternalData('a/weights.bin', 'b/weights.bin');
  await page.setInputFiles('#file', [twins, models.weightsFile]);
  assert.match(await outcome(page, 'failed'), /several files named "weights.bin"/);
});

test('says what is wrong with a broken or unsupported file', async (t) => {
  const [page, words] = await open(t, upload('model.onnx', '<!doctype html>'), 'failed');
  assert.match(words, /^That could not be opened: .*an HTML page/);

  await page.setInputFiles('#file', upload('half.onnx', models.sum.buffer.subarray(0, 50)));
  assert.match(await outcome(page, 'failed'), /^That could not be opened: .*cut/);

  await page.setInputFiles('#file', models.unsupported);
  assert.match(await outcome(page, 'failed'), /^Linnet cannot run this model: .*Conjure/);
  const chips = await textsOf(page, '.chips li');
  assert.deepEqual(chips, ['acme.Conjure × 1: unsupported', 'Relu × 1']);
  assert.equal(await page.isVisible('#form'), false);
});

test('shows the names in a model as text', async (t) => {
  const [page] = await open(t, models.fullOfMarkup);
  await run(page);
  const text = await page.innerText('main');
  for (const role of ['input', 'dim', 'node', 'output']) {
    assert.ok(text.includes(models.markup(role)), `the ${role}'s name is missing`);
  }
  assert.equal(await page.textContent('#summary h2'), models.fullOfMarkup.name);
  assert.equal(await page.locator('.markup').count(), 0);

  await feed(page, 0, 'Typed', '[[1]]');
  assert.ok((await run(page, 'failed')).includes(models.markup('input')));
  assert.equal(await page.locator('.markup').count(), 0);
});

test('stops a model that never ends, and goes on', async (t) => {
  const [page] = await open(t, models.endless);
  await page.getByRole('button', { name: 'Run' }).click();
  assert.equal(await page.textContent('#status'), 'Running…');
  await page.getByRole('button', { name: 'Stop' }).click();
  assert.equal(await outcome(page), 'Stopped.');

  await page.selectOption('#samples', 'Voice activity (Silero)');
  await outcome(page);
  const outputs = await textsOf(page, '#outputs h3');
  assert.deepEqual(outputs, ['output float32 [1, 1]', 'stateN float32 [2, 1, 128]']);
});
