// Runs each module of docs/recipes.md as it is written, on a real model.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { Tokenizer } from '@huggingface/tokenizers';
import { transformSync } from 'esbuild';
import { load } from 'linnet-onnx';
import { toImage } from 'linnet-onnx/image';
import { spectrogramModel } from '../../web/site/models.ts';
import { logMel, RATE } from '../../web/transcribe/features.ts';
import { createApp, importFrom, install } from '../hosts/apps.js';
import { huggingFaceFile, npmFile } from '../support/download.js';
import { assertFollows } from '../support/greedy.js';
import { languageModel } from '../support/language-model.js';
import { pinkNoise, speechSamples } from '../support/sound.js';
import { cache, root } from '../support/toolchain.js';
import { smolVlm } from '../support/vision-model.js';

const folder = join(root, 'build/recipes');
rmSync(folder, { recursive: true, force: true });
mkdirSync(join(folder, 'node_modules/@mlc-ai'), { recursive: true });

function recipe(heading) {
  const page = readFileSync(join(root, 'docs/recipes.md'), 'utf8');
  const [, code] = RegExp(`## ${heading}.*?\`\`\`ts\n(.*?)\`\`\``, 's').exec(page);
  const path = join(folder, `${heading.replaceAll(' ', '-')}.js`);
  writeFileSync(path, transformSync(code, { loader: 'ts' }).code);
  return import(pathToFileURL(path));
}

const jsonOf = (path) => JSON.parse(readFileSync(path));
const tokenizerOf = (path) => new Tokenizer(jsonOf(path), {});

test("SmolVLM in three parts gives native onnxruntime's answer about a photograph", async (t) => {
  const { paths, pixels, question, prompt, token, steps, answer } = await smolVlm();
  using vision = await load(paths.vision);
  using embed = await load(paths.embed);
  using decoder = await load(paths.decoder);
  const { image_features } = await vision.run(
    { pixel_values: pixels },
    { keep: ['image_features'] },
  );
  const options = { embed, media: [{ token, features: image_features }] };
  await assertFollows(t, decoder, prompt, options, steps, 1e-3);
  assert.match(answer, /wom[ae]n|people|girl/i);

  const { ask } = await recipe('A question about a picture');
  const picture = toImage(
    { type: 'float32', dims: [1, 3, 512, 512], data: pixels },
    { mean: 0.5, std: 0.5 },
  );
  const said = await ask(
    { vision, embed, decoder, tokenizer: tokenizerOf(paths.tokenizer) },
    picture,
    question,
  );
  assert.equal(said.slice(0, answer.length), answer);
});

test('Whisper has the segments of transformers.js, and hears nothing in noise', async () => {
  const file = (name) => huggingFaceFile('Xenova/whisper-tiny', name);
  using spectrogram = await load(spectrogramModel());
  using encoder = await load(await file('onnx/encoder_model_quantized.onnx'));
  using decoder = await load(await file('onnx/decoder_model_merged_quantized.onnx'));
  const [tokenizer, config] = [
    tokenizerOf(await file('tokenizer.json')),
    jsonOf(await file('generation_config.json')),
  ];
  const { transcribe } = await recipe('Whisper');
  const hear = async (samples, language) => {
    const { last_hidden_state } = await encoder.run({
      input_features: await logMel(spectrogram, samples, 80),
    });
    return transcribe(decoder, tokenizer, config, last_hidden_state, language);
  };

  for (const name of ['config', 'tokenizer_config', 'preprocessor_config'])
    await file(`${name}.json`);
  const app = createApp('libraries');
  await install(app);
  const { env, pipeline } = await importFrom(app, '@huggingface/transformers');
  Object.assign(env, { localModelPath: join(cache, 'huggingface'), allowRemoteModels: false });
  const peer = await pipeline('automatic-speech-recognition', 'Xenova/whisper-tiny', {
    dtype: 'q8',
  });
  const speech = await speechSamples();
  const twice = Float32Array.from([
    ...speech,
    ...new Float32Array(3 * RATE),
    ...speech.subarray(0, 8 * RATE),
  ]);
  for (const samples of [speech, twice]) {
    const { chunks } = await peer(samples, { language: 'en', return_timestamps: true });
    const { language, segments } = await hear(samples);
    assert.equal(language, 'en');
    assert.deepEqual(
      segments.map(({ start, end }) => [start, end]),
      chunks.map(({ timestamp }) => timestamp),
    );
    assert.match(segments[0].text, /my fellow Americans/);
  }
  assert.equal((await hear(speech, 'de')).language, 'de');
  for (const samples of [new Float32Array(RATE), pinkNoise(25 * RATE, 0.003)]) {
    assert.deepEqual((await hear(samples, 'en')).segments, []);
  }
});

test('SmolLM2 chooses among answers, and follows a schema twenty times in twenty', async () => {
  using model = await load(await languageModel.path(4));
  const tokenizer = tokenizerOf(await languageModel.file('tokenizer.json'));
  const { choose } = await recipe('Choosing among answers');
  assert.equal(
    await choose(model, tokenizer, 'The capital of France is', [' New York', ' Paris', ' Rome']),
    ' Paris',
  );

  const xgrammar = dirname(await npmFile('@mlc-ai/web-xgrammar@0.1.27', 'package.json'));
  symlinkSync(xgrammar, join(folder, 'node_modules/@mlc-ai/web-xgrammar'));
  const { jsonWriter } = await recipe('JSON that follows a schema');
  const properties = {
    name: { type: 'string', maxLength: 20 },
    age: { type: 'integer', minimum: 0, maximum: 120 },
    pet: { enum: ['cat', 'dog', 'none'] },
  };
  const write = await jsonWriter(
    model,
    tokenizer,
    { type: 'object', properties, required: Object.keys(properties) },
    [2],
  );
  const prompt = '<|im_start|>user\nInvent a person, as JSON.<|im_end|>\n<|im_start|>assistant\n';
  const names = new Set();
  for (let seed = 0; seed < 20; seed++) {
    const { name, age, pet, ...rest } = await write(prompt, { temperature: 0.8, seed });
    assert.ok(name.length <= 20 && Number.isInteger(age) && age >= 0 && age <= 120);
    assert.ok(properties.pet.enum.includes(pet));
    assert.deepEqual(rest, {});
    names.add(name);
  }
  assert.ok(names.size > 1);
});
