// The demo's playground.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as models from './models.js';
import { drop, feed, outcome, paint, retype, textsOf, upload } from './site.js';
import { visit } from './visit.js';

async function open(t, files, state) {
  const page = await visit(t, 'playground');
  await page.setInputFiles('#file', files);
  return [page, await outcome(page, state)];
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
  await retype(page.getByLabel('rows').first(), '2');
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
    await drop(page.locator('h1'), ...files);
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

const focusedInput = (page) => page.textContent('fieldset:focus-within legend');

test('a failed run leads to the input at fault, and shared dimensions move together', async (t) => {
  const page = await visit(t, 'playground');
  await page.selectOption('#samples', 'Sentence embedding (MiniLM)');
  await outcome(page);
  await feed(page, 0, 'Typed', '101, 7592, 2088, 102');
  await run(page);
  assert.deepEqual(await textsOf(page, '#outputs h3'), ['last_hidden_state float32 [1, 4, 384]']);
  const lengths = await page
    .getByLabel('sequence_length')
    .evaluateAll((all) => all.map(({ value }) => value));
  assert.deepEqual(lengths, ['4', '4', '4']);

  await feed(page, 0, 'Typed', '101, 99999, 102');
  assert.match(await run(page, 'failed'), /^Check input "input_ids".*99999/);
  assert.match(await focusedInput(page), /^input_ids/);
  await feed(page, 0, 'Zeros');
  await retype(page.getByLabel('sequence_length').first(), '600');
  assert.match(await run(page, 'failed'), /^Check the dims and values of "input_ids" \[1, 600\]/);

  await page.selectOption('#samples', 'Voice activity (Silero)');
  await outcome(page);
  await feed(page, 2, 'Typed', '44100');
  assert.match(await run(page, 'failed'), /^Check input "sr": .* other values/);
  assert.match(await focusedInput(page), /^sr/);
  await feed(page, 2, 'Typed', '16000');
  await retype(page.getByLabel('Axis 1').first(), '5');
  assert.match(await run(page, 'failed'), /^Check input "input": .* other dims/);
});

test('values are taken as people type them, and shown as they are', async (t) => {
  const page = await visit(t, 'playground');
  const cases = {
    float32: [
      ['.5,.25,1', '0.5, 0.25, 1'],
      ['[ 1.  −2.5\t+3e2 ]', '1, -2.5, 300'],
      ['100000; -0.125; 12345.678,', '100000, -0.125, 12345.678'],
      ['nan -inf', 'NaN, -Infinity'],
      ['1e39', /^Input "x": float32 cannot hold 1e\+39/],
      ['1-2', /"1-2" is not a number/],
      ['[[1, 2], [3]]', /lists differ in length/],
      ['[1, 2', /a "\]" is missing/],
    ],
    float64: [['0.1234567890123, 1e300', '0.1234567890123, 1e+300']],
    int64: [
      ['9007199254740993, -9223372036854775808', '9007199254740993, -9223372036854775808'],
      ['9223372036854775808', /int64 cannot hold 9223372036854775808/],
      ['1.5', /int64 cannot hold 1.5/],
    ],
    bool: [['True, false', '1, 0']],
    string: [
      ['hello', '"hello"'],
      ['[CLS] 12, "we" said', '"[CLS] 12, \\"we\\" said"'],
      ['007', '"007"'],
      ['["a", "b c"]', '"a", "b c"'],
    ],
  };
  for (const [type, texts] of Object.entries(cases)) {
    await page.setInputFiles('#file', models.identity({ type, dims: ['count'] }));
    await outcome(page);
    for (const [text, wanted] of texts) {
      await feed(page, 0, 'Typed', text);
      if (wanted instanceof RegExp) assert.match(await run(page, 'failed'), wanted);
      else assert.deepEqual(await run(page), [wanted]);
    }
  }
});

const leftHalf = (context, colour) => {
  context.fillStyle = colour;
  context.fillRect(0, 0, context.canvas.width / 2, context.canvas.height);
};

test('a dropped picture feeds the open model, on a ground where it is transparent', async (t) => {
  const [page] = await open(t, models.identity({ type: 'float32', dims: [1, 1, 2, 2] }));
  await drop(page.locator('legend'), await paint(page, 2, 2, leftHalf, 'black'));
  assert.deepEqual(await run(page), ['0, 1, 0, 1']);
  assert.match(await outcome(page), /transparent, so it was laid on white/);

  await drop(page.locator('h1'), await paint(page, 2, 2, leftHalf, 'white'));
  assert.match(await outcome(page), /laid on black/);
  assert.deepEqual(await textsOf(page, '.numbers'), ['1, 0, 1, 0']);
});

test('a picture gets the layout that the dims suggest, or a question', async (t) => {
  const page = await visit(t, 'playground');
  async function show(dims, width, height) {
    await page.setInputFiles('#file', models.identity({ type: 'uint8', dims }));
    await outcome(page);
    await feed(page, 0, 'Picture', await paint(page, width, height, leftHalf, '#0a141e'));
  }
  const assertStart = async (...runs) => {
    const wanted = runs.flatMap(([count, ...values]) => new Array(count).fill(values).flat());
    assert.deepEqual((await run(page))[0].split(', ', wanted.length).map(Number), wanted);
  };
  await show([1, 784], 28, 28);
  await assertStart([14, 18], [14, 255], [14, 18]);
  await show([1, 4, 4, 3], 4, 4);
  await assertStart([2, 10, 20, 30], [6, 255], [2, 10, 20, 30]);

  await show([1, 24], 4, 2);
  assert.match(await run(page, 'failed'), /what picture does \[1, 24\] hold\?/);
  await page.getByLabel('Shape of the picture').fill('3, 2, 4');
  await page.getByLabel('Colours').selectOption('BGR');
  await assertStart([2, 30, 30, 255, 255], [2, 20, 20, 255, 255]);
});

test('a .npy file of any kind runs, or the page says why not', async (t) => {
  const page = await visit(t, 'playground');
  const { rawNpy } = models;
  const floats = Float32Array.of(1, 2, 3, 4);
  for (const [type, file, wanted] of [
    ['bool', rawNpy('|b1', 3, Uint8Array.of(1, 0, 1)), '1, 0, 1'],
    ['string', rawNpy('<U2', 2, Uint32Array.of(104, 105, 233, 0)), '"hi", "é"'],
    ['complex64', rawNpy('<c8', 2, floats), '1, 2, 3, 4'],
    ['float32', rawNpy('<f2', 2, Uint16Array.of(0x3c00, 0xc100)), '1, -2.5'],
    ['float32', rawNpy('<f4', [2, 2], floats, { order: 'True' }), '1, 3, 2, 4'],
    ['float32', rawNpy('<c8', 2, floats), /holds complex64 values, and the input takes float32/],
    ['float32', rawNpy('<f4', 5, floats), /values\.npy .* cut off/],
    ['float32', upload('half.npy', rawNpy('<f4', 4, floats).buffer.subarray(0, 40)), /cut off/],
  ]) {
    await page.setInputFiles('#file', [models.identity(type), file]);
    if (wanted instanceof RegExp) assert.match(await outcome(page, 'failed'), wanted);
    else assert.deepEqual(await outcome(page).then(() => textsOf(page, '.numbers')), [wanted]);
  }
});

test('free sizes follow a picture until they are typed, and it stays in colour', async (t) => {
  const page = await visit(t, 'playground');
  const picture = await paint(page, 6, 4, leftHalf, 'red');
  for (const [dims, wanted, typed] of [
    [['h', 'w', 3], '[4, 6, 3]', '[8, 6, 3]'],
    [[3, 'h', 'w'], '[3, 4, 6]', '[3, 8, 6]'],
    [['c', 'h', 'w'], '[3, 4, 6]', '[3, 8, 6]'],
    [['h', 10, 3], '[4, 10, 3]', '[8, 10, 3]'],
  ]) {
    await page.setInputFiles('#file', [models.identity({ type: 'float32', dims }), picture]);
    await outcome(page);
    assert.deepEqual(await textsOf(page, '#outputs h3'), [`y float32 ${wanted}`]);
    const corner = await page
      .locator('canvas:visible')
      .evaluate((canvas) => [...canvas.getContext('2d').getImageData(0, 0, 1, 1).data]);
    assert.deepEqual(corner, [255, 0, 0, 255]);
    await retype(page.getByLabel('h', { exact: true }), '8');
    await run(page);
    assert.deepEqual(await textsOf(page, '#outputs h3'), [`y float32 ${typed}`]);
  }
});

test('dropped values find their inputs, old results go, and a slip keeps the model', async (t) => {
  const [page] = await open(t, models.sum);
  const array = (name, ...values) =>
    models.rawNpy('<f4', [1, 2], Float32Array.from(values), { name });
  await drop(page.locator('h1'), array('first.npy', 1, 2), array('a.npy', 10, 20));
  await outcome(page);
  assert.deepEqual(await textsOf(page, '.numbers'), ['11, 22']);
  const chosen = await page
    .locator('fieldset [type=file]')
    .evaluateAll((all) => all.map(({ files }) => files[0].name));
  assert.deepEqual(chosen, ['a.npy', 'first.npy']);

  await drop(page.locator('legend').last(), array('a.npy', 5, 5));
  assert.match(await outcome(page), /inputs have changed/);
  assert.equal(await page.isVisible('#results'), false);
  assert.deepEqual(await run(page), ['15, 25']);

  for (const [files, message] of [
    [[upload('both.npz', 'PK\x03\x04')], /both\.npz is an archive.*\.npy/],
    [[upload('notes.txt', 'some words')], /^That could not be opened/],
    [[1, 2, 3].map((n) => array(`${n}.npy`, n, n)), /3 files of values, for a model with 2 inputs/],
  ]) {
    await drop(page.locator('legend').first(), ...files);
    assert.match(await outcome(page, 'failed'), message);
    assert.deepEqual(await run(page), ['15, 25']);
  }
  await feed(page, 0, 'Ones');
  assert.equal(await page.isVisible('#results'), false);
});

test('inputs that disagree are both named, and huge values have a mean', async (t) => {
  const page = await visit(t, 'playground');
  await page.selectOption('#samples', 'Sentence embedding (MiniLM)');
  await outcome(page);
  await feed(page, 0, 'Typed', '101, 7592, 102');
  await feed(page, 1, 'Typed', '1, 1, 1, 1');
  assert.match(
    await run(page, 'failed'),
    /^Inputs "input_ids" and "attention_mask" disagree: .* 3 .* 4 /,
  );

  await page.setInputFiles('#file', models.identity({ type: 'float64', dims: ['count'] }));
  await outcome(page);
  for (const [values, facts] of [
    ['1e300, 3e300', 'From 1e+300 to 3e+300, mean 2e+300'],
    ['1.7e308, 1.7e308', 'From 1.7e+308 to 1.7e+308, mean 1.7e+308'],
    ['1e-300, 3e-300', 'From 1e-300 to 3e-300, mean 2e-300'],
  ]) {
    await feed(page, 0, 'Typed', values);
    await run(page);
    assert.deepEqual(await textsOf(page, '#outputs .note'), [facts]);
  }
});
