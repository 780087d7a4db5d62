import assert from 'node:assert/strict';
import { globSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { huggingFaceFile } from '../support/models.js';
import { cache, root } from '../support/toolchain.js';
import { createApp, npm, overridePeer, run } from './apps.js';
import { assertResults, writeModels } from './expected.js';

const MINILM = 'Xenova/all-MiniLM-L6-v2';
const EMBED = `
  import { env, pipeline } from '@huggingface/transformers';
  env.localModelPath = process.argv[2];
  const extract = await pipeline('feature-extraction', '${MINILM}', { dtype: 'q8' });
  console.log(String((await extract('A linnet.', { pooling: 'mean' })).dims));`;

test('an install from git builds the last commit, which runs alone and under transformers.js', async () => {
  const app = createApp('bundled');
  const libraries = JSON.parse(
    readFileSync(new URL('apps/libraries/package.json', import.meta.url)),
  );
  const name = '@huggingface/transformers';
  const dependencies = { [name]: libraries.dependencies[name] };
  writeFileSync(join(app, 'package.json'), JSON.stringify({ type: 'module', dependencies }));
  await overridePeer(app, `git+${pathToFileURL(root)}`);
  await npm(app, 'install');
  const peerBinaries = 'node_modules/**/onnxruntime-*/**/{ort-wasm*,onnxruntime_binding*}';
  assert.deepEqual(globSync(peerBinaries, { cwd: app }), []);

  writeModels(app);
  assertResults(JSON.parse(await run(app, process.execPath, ['script.js'])));

  const files = ['config.json', 'tokenizer.json', 'tokenizer_config.json'];
  for (const file of [...files, 'onnx/model_quantized.onnx']) await huggingFaceFile(MINILM, file);
  writeFileSync(join(app, 'embed.js'), EMBED);
  const printed = await run(app, process.execPath, ['embed.js', join(cache, 'huggingface')]);
  assert.equal(printed.trim(), '1,384');
});
