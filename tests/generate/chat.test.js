// Runs the chat of docs/api.md, with SmolLM2's tokenizer and a small model in place of its weights.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { Tokenizer } from '@huggingface/tokenizers';
import { transformSync } from 'esbuild';
import { languageModel } from '../support/language-model.js';
import { root } from '../support/toolchain.js';
import { genai } from './models.js';

test("the API page's chat answers turn after turn", async () => {
  const page = readFileSync(join(root, 'docs/api.md'), 'utf8');
  const [, code] = /## Generating text.*?```ts\n(.*?)```/s.exec(page);
  const folder = join(root, 'build/chat');
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'chat.js'), transformSync(code, { loader: 'ts' }).code);
  writeFileSync(join(folder, 'smollm2.onnx'), genai('float32', 49152));
  process.chdir(folder);
  const { reply } = await import(pathToFileURL(join(folder, 'chat.js')));
  const tokenizer = new Tokenizer(
    JSON.parse(readFileSync(await languageModel.file('tokenizer.json'))),
    {},
  );

  for (const question of ['Hello!', 'And then?']) {
    const shown = [];
    await reply(tokenizer, question, (text) => shown.push(text));
    assert.ok(shown.length >= 1 && shown.length <= 200);
    assert.ok(shown.every((text) => text && !text.includes(question)));
  }
});
