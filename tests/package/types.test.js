// The declarations, as strict programs see them: the docs' examples, and programs under an override.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { folderWith } from '../api/fixtures.js';
import { root } from '../support/toolchain.js';

/** Compiles files in an app that has Linnet under each of `names`, and gives the errors. */
function errorsOf(t, files, { names = [], others = [], module = 'nodenext' } = {}) {
  const app = folderWith(t, { ...files, 'package.json': '{ "type": "module" }' });
  for (const name of ['linnet-onnx', ...names]) {
    for (const part of ['package.json', 'dist/types']) {
      cpSync(join(root, part), join(app, 'node_modules', name, part), { recursive: true });
    }
  }
  for (const name of ['onnxruntime-common', ...others]) {
    symlinkSync(join(root, 'node_modules', name), join(app, 'node_modules', name));
  }
  const flags = `--noEmit --strict --module ${module} --target es2022 --lib es2022,dom,dom.iterable`;
  const tsc = join(root, 'node_modules/.bin/tsc');
  const parameters = [...flags.split(' '), '--moduleDetection', 'force', ...Object.keys(files)];
  const { stdout, stderr, error } = spawnSync(tsc, parameters, { cwd: app, encoding: 'utf8' });
  assert.deepEqual([error, stderr], [undefined, '']);
  return stdout.split(/\n(?! )/).filter(Boolean);
}

const program = readFileSync(new URL('typed-program.ts', import.meta.url));

test('outputs can be used without a cast, and mistakes are still caught', (t) => {
  assert.deepEqual(errorsOf(t, { 'program.ts': program }), []);
});

/** What the examples take for granted. Any other name that they do not define has no type. */
const GIVEN = `/// <reference lib="esnext" />
  declare const load: typeof import('linnet-onnx').load;
  declare const toFloat32: typeof import('linnet-onnx').toFloat32;
  declare const generate: typeof import('linnet-onnx/generate').generate;
  declare const toImage: typeof import('linnet-onnx/image').toImage;
  declare const model: import('linnet-onnx').Model, encoder: typeof model, decoder: typeof model;
  declare const context: CanvasRenderingContext2D;
  declare module '@mlc-ai/web-xgrammar';`;

test("the docs' examples compile, and have no cast", (t) => {
  const files = { 'given.d.ts': GIVEN };
  // These pages configure bundlers and worklets, whose types are not Linnet's.
  const pages = readdirSync(join(root, 'docs')).filter((name) =>
    /(?<!hosts|migration)\.md$/.test(name),
  );
  for (const page of ['../README.md', ...pages]) {
    const blocks = readFileSync(join(root, 'docs', page), 'utf8').matchAll(
      /^```[jt]s\n(.*?)^```/gms,
    );
    for (const [index, [, code]] of [...blocks].entries()) {
      assert.doesNotMatch(code.replace(/\/\/.*|^import .*/gm, ''), / as \w/, page);
      if (!code.includes("from 'webgpu'")) files[`${page.replace('../', '')}-${index}.ts`] = code;
    }
  }
  assert.ok(Object.keys(files).length > 15);
  const isUndefinedName = (error) => /TS(2304|2552|18004):/.test(error);
  assert.deepEqual(
    errorsOf(t, files, { others: ['@huggingface'], module: 'preserve' }).filter(
      (error) => !isUndefinedName(error),
    ),
    [],
  );
});

const usingOrt = (name) => `
  import * as ort from '${name}';
  import whole, { InferenceSession, Tensor } from '${name}';
  const options: ort.InferenceSession.SessionOptions = { executionProviders: ['wasm'] };
  const x: Tensor = new whole.Tensor('float32', [1]);
  ort.env.wasm.numThreads = 1;
  export const run = async (): Promise<ort.OnnxValue> =>
    (await (await InferenceSession.create('m.onnx', options)).run({ x })).y;
  // @ts-expect-error: there is no such type.
  new Tensor('float', [1]);`;

for (const module of ['nodenext', 'preserve']) {
  test(`under an override, the bare names have onnxruntime's types, with ${module}`, (t) => {
    const names = ['onnxruntime-web', 'onnxruntime-node'];
    for (const files of [
      { 'web.ts': usingOrt(names[0]) },
      { 'node.cts': usingOrt(names[1]) },
      { 'web.ts': usingOrt(names[0]), 'node.cts': usingOrt(names[1]), 'program.ts': program },
    ]) {
      assert.deepEqual(errorsOf(t, files, { names, module }), []);
    }
  });
}

test('without one, Linnet declares neither name', (t) => {
  const files = { 'program.ts': program, 'web.ts': "export { env } from 'onnxruntime-web';" };
  assert.match(errorsOf(t, files).join(), /^web\.ts.*Cannot find module 'onnxruntime-web'[^\n]*$/);
  assert.deepEqual(errorsOf(t, files, { others: ['onnxruntime-web'] }), []);
});
