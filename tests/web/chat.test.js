// The demo's chat, with a model of eight words whose next one is always the same.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { buildModel, node, tensor } from '../support/onnx.js';
import { assertFitsPhone, isFirefox, outcome, textsOf, upload } from './site.js';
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
const tokenizer = json('tokenizer.json', {
  added_tokens: [],
  normalizer: null,
  pre_tokenizer: { type: 'WhitespaceSplit' },
  post_processor: null,
  decoder: { type: 'WordPiece', prefix: '##' },
  model: {
    type: 'WordPiece',
    unk_token: 'hello',
    continuing_subword_prefix: '##',
    vocab: Object.fromEntries(WORDS.map((word, id) => [word, id])),
  },
});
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
