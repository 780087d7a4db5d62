// The demo's chat, with a model of eight words whose next one is always the same.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { patchesOf } from '../../web/chat/picture.ts';
import { buildModel, node, tensor, vector } from '../support/onnx.js';
import { sum } from './models.js';
import { assertFitsPhone, drop, isFirefox, outcome, paint, textsOf, upload } from './site.js';
import { visit } from './visit.js';

const WORDS = ['<end>', '<user>', '<bot>', 'good', '<b>day</b>', 'tick', 'tock', 'hello'];
const NEXT = {
  '<bot>': 'good',
  good: '<b>day</b>',
  '<b>day</b>': '<end>',
  tick: 'tock',
  tock: 'tick',
};
const { length } = WORDS;

const model = upload(
  'model_q4.onnx',
  buildModel({
    inputs: { input_ids: { type: 'int64', dims: ['batch_size', 'sequence_length'] } },
    initializers: {
      table: tensor('float32', [length, length], (at) =>
        NEXT[WORDS[Math.floor(at / length)]] === WORDS[at % length] ? 50 : 0,
      ),
    },
    nodes: [node('Gather', 'table input_ids', 'logits')],
    outputs: 'logits',
  }),
);
const json = (name, value) => upload(name, JSON.stringify(value));
const tokenizerOf = (words, added_tokens = []) =>
  json('tokenizer.json', {
    added_tokens,
    normalizer: null,
    pre_tokenizer: { type: 'WhitespaceSplit' },
    post_processor: null,
    decoder: { type: 'WordPiece', prefix: '##' },
    model: {
      type: 'WordPiece',
      unk_token: 'hello',
      continuing_subword_prefix: '##',
      vocab: Object.fromEntries(words.map((word, id) => [word, id])),
    },
  });
const tokenizer = tokenizerOf(WORDS);
const config = (rest) => json('tokenizer_config.json', { eos_token: '<end>', ...rest });
const TEMPLATE = `{% for message in messages %}<user> {{ message.content }} {{ eos_token }} {% endfor %}
  {% if messages | length > 3 %}{{ raise_exception('Too many turns') }}{% endif %}<bot>`;

async function say(page, words) {
  await page.fill('#question', words);
  await page.keyboard.press('Enter');
}

test('the chat asks for the files that it lacks, and then takes turns', async (t) => {
  const page = await visit(t, 'chat');
  await page.setInputFiles('#file', model);
  assert.match(await outcome(page, 'failed'), /tokenizer\.json and tokenizer_config\.json\.$/);
  await page.setInputFiles('#file', [upload('tokenizer.json', '<html>'), config()]);
  assert.match(await outcome(page, 'failed'), /^tokenizer\.json could not be read/);
  await page.setInputFiles('#file', [tokenizer, upload('chat_template.jinja', TEMPLATE)]);
  assert.equal(await outcome(page), 'Ready. Say something.');

  for (const words of ['hello', 'tick']) {
    await say(page, words);
    assert.match(await outcome(page), /^Done: 2 tokens at [\d.]+ tokens a second, on the CPU\.$/);
  }
  const turns = ['hello', 'good <b>day</b>', 'tick', 'good <b>day</b>'];
  assert.deepEqual(await textsOf(page, '#messages p'), turns);
  await assertFitsPhone(page);

  await say(page, 'tock');
  assert.match(await outcome(page, 'failed'), /Too many turns/);
  assert.deepEqual(await textsOf(page, '#messages p'), turns);
  assert.equal(await page.inputValue('#question'), 'tock');
  for (const [file, message] of [
    [upload('notes.txt', 'x'), /no use for notes\.txt/],
    [tokenizerOf([...WORDS, 'more']), /tokenizer\.json has 9 tokens, but model_q4\.onnx has 8/],
    [{ ...sum, name: 'other.onnx' }, /looked for "input_ids"/],
  ]) {
    await drop(page.locator('main'), file);
    assert.match(await outcome(page, 'failed'), message);
    assert.deepEqual(await textsOf(page, '#messages p'), turns);
  }
  await page.click('#clear');
  await say(page, 'tock');
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#messages p'), ['tock', 'good <b>day</b>']);
});

test('a reply streams, and Stop keeps what it has said', async (t) => {
  const page = await visit(t, 'chat', { host: 'plain' });
  await page.setInputFiles('#file', [model, tokenizer, config()]);
  assert.match(await outcome(page), /continues your text/);
  await page.evaluate(() => {
    const messages = document.querySelector('#messages');
    const stopAtThree = () =>
      messages.textContent.endsWith('tock tick tock') && document.querySelector('#stop').click();
    new MutationObserver(stopAtThree).observe(messages, { childList: true, subtree: true });
  });
  await say(page, 'tick');
  assert.match(await outcome(page), /^Stopped: 3 tokens/);
  assert.deepEqual(await textsOf(page, '#messages p'), ['tick', 'tock tick tock']);
  assert.ok(await page.isDisabled('#stop'));
});

test('the chat runs on an adapter', { skip: isFirefox() }, async (t) => {
  const page = await visit(t, 'chat');
  await page.setInputFiles('#file', [model, tokenizer, config({ chat_template: TEMPLATE })]);
  await outcome(page);
  await page.selectOption('#device', 'gpu');
  await outcome(page);
  await say(page, 'hello');
  assert.match(await outcome(page), /on a software adapter/);
  assert.deepEqual(await textsOf(page, '#messages p'), ['hello', 'good <b>day</b>']);
});

test('a long answer stays in view on a phone, can be scrolled, and says that it was cut', async (t) => {
  const page = await visit(t, 'chat');
  await page.setViewportSize({ width: 360, height: 640 });
  await page.setInputFiles('#file', [model, tokenizer, config()]);
  await outcome(page);
  await say(page, 'tick');
  assert.match(await outcome(page), /^The answer was cut at the limit: 512 tokens/);
  const log = page.locator('#messages');
  assert.ok(
    await log.evaluate(
      (own) => own.scrollTop > 0 && own.scrollTop + own.clientHeight > own.scrollHeight - 2,
    ),
  );
  for (const { y, height } of [
    await log.boundingBox(),
    await page.locator('#stop').boundingBox(),
  ]) {
    assert.ok(y + height > 100 && y + height <= 641, `it ends at ${y + height}`);
  }

  await log.evaluate((own) => {
    const observer = new MutationObserver(() => {
      if (own.lastChild.textContent.length < 50) return;
      own.scrollTop = 0;
      observer.disconnect();
    });
    observer.observe(own, { childList: true, subtree: true });
  });
  await say(page, ' tick'); // with no template, it would join the answer's last word
  assert.match(await outcome(page), /^The answer was cut/);

  assert.equal(await log.evaluate((own) => own.scrollTop), 0);
});

test('a model in parts is shown a picture', async (t) => {
  // The decoder passes its embeddings on as logits. A picture's are "good" if it is bright.
  const free = (type, ...dims) => ({ type, dims: ['batch', 'length', ...dims] });
  const ids = (word) => WORDS.map((other) => Number(other === word));
  const decoder = buildModel({
    inputs: { inputs_embeds: free('float32', length) },
    nodes: [node('Identity', 'inputs_embeds', 'logits')],
    outputs: 'logits',
  });
  const embed = buildModel({
    inputs: { input_ids: free('int64') },
    initializers: { table: tensor('float32', [length, length], (at) => (at % length ? 0 : 50)) },
    nodes: [node('Gather', 'table input_ids', 'inputs_embeds')],
    outputs: 'inputs_embeds',
  });
  const vision = buildModel({
    inputs: { pixel_values: { type: 'float32', dims: [1, 3, 8, 8] } },
    initializers: {
      words: tensor(
        'float32',
        [1, length],
        ids('good').map((flag, at) => 50 * (flag - ids('tick')[at])),
      ),
      twice: vector('int64', [2, 1]),
    },
    nodes: [
      node('ReduceMean', 'pixel_values', 'brightness', { keepdims: 0 }),
      node('Mul', 'words brightness', 'row'),
      node('Tile', 'row twice', 'image_features'),
    ],
    outputs: 'image_features',
  });
  const template = `{% for part in messages[-1].content | reverse %}
    {{ part.text if part.type == 'text' else '<image>' }} {% endfor %}`;
  const page = await visit(t, 'chat');
  await page.setInputFiles('#file', [
    upload('decoder_model_merged.onnx', decoder),
    tokenizerOf(WORDS.with(2, '<image>'), [{ id: 2, content: '<image>', special: true }]),
    config({ chat_template: template }),
  ]);
  assert.match(await outcome(page, 'failed'), /Also choose embed_tokens\.onnx/);
  await page.setInputFiles('#file', [
    upload('embed_tokens.onnx', embed),
    upload('vision_encoder.onnx', vision),
  ]);
  await outcome(page);
  for (const [colour, word] of [
    ['white', 'good'],
    ['black', 'tick'],
  ]) {
    const fill = (context, style) =>
      Object.assign(context, { fillStyle: style }).fillRect(0, 0, 20, 20);
    await page.click('#clear');
    await page.setInputFiles('#picture', await paint(page, 20, 20, fill, colour));
    await page.locator('#attached canvas').waitFor();
    await say(page, 'hello');
    await outcome(page);
    assert.deepEqual(await textsOf(page, '#messages p'), ['hello', word]);
    assert.equal(await page.locator('#messages canvas').count(), 1);
  }
  await assertFitsPhone(page);
});

test("Qwen's patches come token by token, each with its channels and frames", () => {
  const data = Float32Array.from({ length: 2 * 4 * 8 }, (_, at) => at);
  const patches = patchesOf({ data, dims: [1, 2, 4, 8] }, 2, 2, 2);
  assert.deepEqual(patches.dims, [8, 16]);
  assert.deepEqual(
    [...patches.data.subarray(0, 16)],
    [0, 1, 8, 9, 0, 1, 8, 9, 32, 33, 40, 41, 32, 33, 40, 41],
  );
  assert.deepEqual(
    [...patches.data.filter((_, at) => at % 16 === 0)],
    [0, 2, 16, 18, 4, 6, 20, 22],
  );
});
