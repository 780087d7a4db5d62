// Unmodified libraries give the same results on Linnet as on onnxruntime.
import assert from 'node:assert/strict';
import { globSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import wavefile from 'wavefile';
import { launchChromium } from '../support/browser.js';
import { huggingFaceFile, speechSamplePath } from '../support/models.js';
import { serve } from '../support/server.js';
import { cache, root } from '../support/toolchain.js';
import { createApp, importFrom, install, npm, overridePeer, pack, run } from './apps.js';
import { visit } from './browsers.js';

const TOKENIZER = ['config.json', 'tokenizer.json', 'tokenizer_config.json'];
const MODEL_FILES = {
  'Xenova/all-MiniLM-L6-v2': [...TOKENIZER, 'onnx/model.onnx'],
  'Xenova/whisper-tiny': [
    ...TOKENIZER,
    'generation_config.json',
    'preprocessor_config.json',
    'onnx/encoder_model_quantized.onnx',
    'onnx/decoder_model_merged_quantized.onnx',
  ],
};
const SIGN = ['Linnet sings at dawn', 'Platform 42'];

const models = join(cache, 'huggingface');
const [withPeer, withLinnet] = [createApp('libraries'), createApp('libraries')];
const samples = join(withPeer, 'samples');

async function writeInputs() {
  for (const [repository, files] of Object.entries(MODEL_FILES)) {
    for (const file of files) await huggingFaceFile(repository, file);
  }
  const wav = new wavefile.WaveFile(readFileSync(await speechSamplePath()));
  wav.toBitDepth('32f');
  writeFileSync(samples, wav.getSamples(false, Float32Array));

  const browser = await launchChromium();
  const page = await browser.newPage({ viewport: { width: 640, height: 256 } });
  await page.setContent(`<body style="font: 40px sans-serif; margin: 40px"><p>${SIGN.join('<p>')}`);
  for (const app of [withPeer, withLinnet]) await page.screenshot({ path: join(app, 'sign.png') });
  await browser.close();
}

/** The step of docs/migration.md, and then a teammate's install from the committed files. */
async function migrate(app) {
  const first = createApp('libraries');
  const tarball = basename(await pack('.', first));
  await overridePeer(first, `file:${tarball}`);
  await install(first, '--package-lock-only');
  for (const file of [tarball, 'package.json', 'package-lock.json']) {
    renameSync(join(first, file), join(app, file));
  }
  await npm(app, 'ci', '--ignore-scripts');
}

await Promise.all([
  writeInputs(),
  migrate(withLinnet),
  pack('.', withPeer).then((tarball) => install(withPeer, tarball)),
]);

async function inNode(app) {
  await run(app, process.execPath, ['script.js', models, samples]);
  return JSON.parse(readFileSync(join(app, 'results.json')));
}

const expected = await inNode(withPeer);

function assertEmbedding(embed) {
  assert.equal(embed.length, 2 * 384);
  const difference = Math.max(...embed.map((value, i) => Math.abs(value - expected.embed[i])));
  assert.ok(difference < 1e-4, `embeddings differ by ${difference}`);
}

function assertTranscript(transcript) {
  // Quantised rounding may move a comma.
  const words = (text) => text.toLowerCase().match(/\w+/g).join(' ');
  assert.match(words(transcript), /ask not what your country can do for you/);
  assert.equal(words(transcript), words(expected.transcribe));
}

function assertSameAsPeer({ embed, findSpeech }) {
  assertEmbedding(embed);
  assert.ok(findSpeech.length > 1);
  assert.deepEqual(findSpeech, expected.findSpeech);
}

test('with the overrides, none of the peer is installed', () => {
  const binariesIn = (cwd) => globSync('node_modules/**/onnxruntime-*/**/*.{wasm,node}', { cwd });
  assert.notDeepEqual(binariesIn(withPeer), []);
  assert.deepEqual(
    binariesIn(withLinnet).filter((path) => !basename(path).startsWith('linnet-')),
    [],
  );
});

test("transformers.js, vad-web and ocr-node give the peer's results in Node", async () => {
  const results = await inNode(withLinnet);
  assertSameAsPeer(results);
  assertTranscript(results.transcribe);
  assert.deepEqual([results.read, expected.read], [SIGN, SIGN]);
});

async function buildAndServe(t, app, resolve) {
  await (await importFrom(app, 'vite')).build({ root: app, logLevel: 'error', resolve });
  const site = await serve({
    '/': join(app, 'dist'),
    '/models/': models,
    '/samples': samples,
    '/vad': join(app, 'node_modules/@ricky0123/vad-web/dist/silero_vad_legacy.onnx'),
  });
  t.after(site.close);
  return site;
}

const alias = [{ find: /^onnxruntime-(web|node)(\/.*)?$/, replacement: 'linnet-onnx/ort' }];

for (const [way, app, resolve] of [
  ['overrides', withLinnet, {}],
  ['an alias', withPeer, { alias }],
]) {
  test(`transformers.js and vad-web give the peer's results in Chromium, by ${way}`, async (t) => {
    const site = await buildAndServe(t, app, resolve);
    const binaries = globSync(join(app, 'dist/**/*.wasm')).map((path) => basename(path));
    assert.ok(
      binaries.every((name) => name.startsWith('linnet-')),
      String(binaries),
    );
    assertSameAsPeer(await visit('Chromium', site.url));
  });
}

test("transformers.js with device 'webgpu' transcribes in Node, with its cache on the GPU", async () => {
  const dawn = JSON.stringify(pathToFileURL(join(root, 'tests/support/gpu.js')));
  const counting = `import { counts } from ${dawn};
    process.on('exit', () => console.log(counts.dispatches));`;
  const printed = await run(root, 'bash', [
    ...['-c', 'source tests/setup.sh && with_gpu "$@"', 'bash', process.execPath],
    ...['--import', `data:text/javascript,${encodeURIComponent(counting)}`],
    ...[join(withLinnet, 'on-gpu.js'), models, samples],
  ]);
  const [transcript, dispatches] = printed.trim().split('\n').slice(-2);
  assertTranscript(transcript);
  assert.ok(Number(dispatches) > 0, dispatches);
});

test("transformers.js with device 'webgpu' gives the peer's embeddings in Chromium", async (t) => {
  const site = await buildAndServe(t, withLinnet, {});
  const { embed, dispatches } = await visit('Chromium', `${site.url}?gpu`);
  assertEmbedding(embed);
  assert.ok(dispatches > 0);
});
