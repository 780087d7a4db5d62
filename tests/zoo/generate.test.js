// `generate` on real models and real exports, against native onnxruntime's greedy tokens.
import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { Tokenizer } from '@huggingface/tokenizers';
import { load } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { huggingFaceFile } from '../support/download.js';
import { exportedFolder } from '../support/exporters.js';
import { assertFollows } from '../support/greedy.js';
import { languageModel } from '../support/language-model.js';

const COUNT = 24;

async function exported(source, task) {
  if (!source.includes('/')) return exportedFolder('with_optimum.py', source, task);
  await huggingFaceFile(source, 'config.json');
  const weights = dirname(await huggingFaceFile(source, 'model.safetensors'));
  return exportedFolder('with_optimum.py', weights, task);
}

function encoderFeeds({ input_features: dims, ...lists }) {
  if (!dims) return Object.fromEntries(Object.entries(lists).map(([name, ids]) => [name, [ids]]));
  const length = dims.reduce((a, b) => a * b);
  return {
    input_features: { dims, data: Float32Array.from({ length }, (_, i) => Math.sin(i / 7)) },
  };
}

/** The two must agree until the two best logits are within `rounding`. */
async function assertSameTokens(t, { path, prompt, encoder, heard, rounding = 1e-3 }) {
  const encoding = encoder ? [encoder, JSON.stringify(heard)] : [];
  const folder = await exportedFolder(
    'greedy.py',
    path,
    JSON.stringify(prompt),
    String(COUNT),
    ...encoding,
  );
  const expected = JSON.parse(readFileSync(join(folder, 'greedy.json')));
  const feeds = {};
  if (encoder) {
    using model = await load(encoder);
    feeds.encoder_hidden_states = (await model.run(encoderFeeds(heard))).last_hidden_state;
  }
  using model = await load(path);
  await assertFollows(t, model, prompt, { feeds }, expected, rounding);
}

// "The capital of France is", for each model's tokenizer.
for (const [level, rounding] of [
  [0, 1e-3],
  [4, 0.5],
]) {
  test(`SmolLM2 in 4 bits, at accuracy level ${level}`, async (t) => {
    const path = await languageModel.path(level);
    await assertSameTokens(t, { path, prompt: [504, 3575, 282, 4649, 314], rounding });
  });
}

test('DistilGPT2', async (t) => {
  const path = join(await exported('distilbert/distilgpt2', 'text-generation'), 'model.onnx');
  await assertSameTokens(t, { path, prompt: [464, 3139, 286, 4881, 318] });
});

for (const architecture of ['llama', 'qwen2', 'gpt_bigcode', 'bloom', 'falcon']) {
  test(`a small ${architecture}`, async (t) => {
    const path = join(await exported(architecture, 'text-generation'), 'model.onnx');
    await assertSameTokens(t, { path, prompt: [5, 250, 17, 3, 99, 120] });
  });
}

const pairIn = (folder) => ({
  path: join(folder, 'decoder_model_merged.onnx'),
  encoder: join(folder, 'encoder_model.onnx'),
});

test('T5', async (t) => {
  // "translate English to German: The house is wonderful."
  const ids = [13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1];
  const heard = { input_ids: ids, attention_mask: ids.map(() => 1) };
  const pair = pairIn(await exported('google-t5/t5-small', 'text2text-generation'));
  await assertSameTokens(t, { ...pair, heard, prompt: [0] });
});

test("beam search on T5 gives Transformers' result", async () => {
  const pair = pairIn(await exported('google-t5/t5-small', 'text2text-generation'));
  const words = await huggingFaceFile('google-t5/t5-small', 'tokenizer.json');
  const tokenizer = new Tokenizer(JSON.parse(readFileSync(words)), {});
  const story =
    'summarize: The storm closed the harbour for three days, and ferries to the islands were ' +
    'cancelled. Shops ran short of bread, and the mayor asked the navy to bring supplies.';
  const cases = [
    ['translate English to German: I would rather have stayed at home tonight.', { beams: 4 }],
    ['translate English to French: The results were better than anyone had hoped.', { beams: 2 }],
    [story, { beams: 4 }],
    [story, { beams: 5, lengthPenalty: 0 }],
    [story, { beams: 3, lengthPenalty: 2, repetitionPenalty: 1.5 }],
    [story, { beams: 3, maxTokens: 9 }],
  ].map(([text, options]) => ({ ids: tokenizer.encode(text).ids, maxTokens: 48, ...options }));
  const folder = await exportedFolder('beams.py', dirname(words), JSON.stringify(cases));
  const expected = JSON.parse(readFileSync(join(folder, 'beams.json')));
  using encoder = await load(pair.encoder);
  using decoder = await load(pair.path);
  let unlikeGreedy = 0;
  for (const [index, { ids, ...options }] of cases.entries()) {
    const heard = { input_ids: [ids], attention_mask: [ids.map(() => 1)] };
    const feeds = { encoder_hidden_states: (await encoder.run(heard)).last_hidden_state };
    const search = (more) =>
      Array.fromAsync(generate(decoder, [0], { ...options, feeds, stop: [1], ...more }));
    assert.deepEqual(await search(), expected[index]);
    if (String(await search({ beams: 1 })) !== String(expected[index])) unlikeGreedy++;
  }
  assert.ok(unlikeGreedy > 0);
});

test('Whisper', async (t) => {
  const pair = pairIn(await exported('openai/whisper-tiny', 'automatic-speech-recognition'));
  const heard = { input_features: [1, 80, 3000] };
  await assertSameTokens(t, { ...pair, heard, prompt: [50258, 50259, 50359, 50363] });
  using decoder = await load(pair.path);
  const feeds = { encoder_hidden_states: { dims: [1, 4, 384], data: new Float32Array(4 * 384) } };
  for (const length of [440, 500]) {
    const tokens = Array.fromAsync(generate(decoder, Array(length).fill(50258), { feeds }));
    await assert.rejects(tokens, { code: 'LIMIT', message: /context, which holds 448 tokens/ });
  }
});

test('a prompt of 2,048 tokens takes at most 100 MB beyond the weights and the cache', async () => {
  const path = await languageModel.path(4);
  const { caches, cacheDims } = languageModel;
  const cacheBytes = caches.length * cacheDims(2048).reduce((a, b) => a * b) * 4;
  using model = await load(path, { maxMemory: statSync(path).size + cacheBytes + 100e6 });
  const prompt = Array.from({ length: 2048 }, (_, index) => 1000 + index);
  assert.equal((await Array.fromAsync(generate(model, prompt, { maxTokens: 1 }))).length, 1);
});
