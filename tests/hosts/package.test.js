// The packed package: its form, and its use from every runtime and bundler.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, existsSync, globSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { promisify } from 'node:util';
import { buildModel, node } from '../support/onnx.js';
import { serve } from '../support/server.js';
import { condaPrefix, root } from '../support/toolchain.js';
import { createApp, createEmptyApp, importFrom, install, pack, run } from './apps.js';
import { visit } from './browsers.js';
import { assertResults, modelRoutes, writeModels } from './expected.js';

const app = createApp('bundled');
const tarball = await pack('.', app);
await install(app, tarball);
writeModels(app);
const models = await serve(modelRoutes, { cors: true });
after(models.close);

const tool = (name, ...parameters) => run(app, join(app, 'node_modules/.bin', name), parameters);

test('publint and attw find nothing', async () => {
  await tool('publint', '--strict', tarball);
  await tool('attw', tarball);
});

test('the tarball has no script that npm would warn about', async () => {
  const empty = createEmptyApp();
  const { stderr } = await promisify(execFile)('npm', ['install', '--no-audit', tarball], {
    cwd: empty,
  });
  assert.doesNotMatch(stderr, /script/i);
});

test('the image decoder is not installed, and a model that needs it says how to get it', async () => {
  assert.ok(!existsSync(join(app, 'node_modules/@imagemagick')));
  const nodes = [node('ImageDecoder', 'x', 'y')];
  const model = buildModel({ opset: 20, inputs: { x: 'uint8' }, nodes, outputs: 'y' });
  const { load } = await importFrom(app, 'linnet-onnx');
  await assert.rejects(load(model), /run `npm install @imagemagick\/magick-wasm`/);
});

test('an app type-checks against the declarations', () => {
  const flags = '--noEmit --strict --module nodenext --target es2022 --lib es2022,dom'.split(' ');
  return run(app, join(root, 'node_modules/.bin/tsc'), [...flags, 'typed.ts']);
});

const fromConda = (name, spec) => join(condaPrefix(name, spec), 'bin', name.split('-')[0]);

for (const [runtime, program, ...parameters] of [
  ['Node', () => process.execPath, 'script.js'],
  ['Node, with require', () => process.execPath, 'script.cjs'],
  ['Node 20', () => fromConda('node-20', 'nodejs=20'), 'script.js'],
  ['Deno', () => fromConda('deno-2', 'deno=2'), 'run', '--allow-read', 'script.js'],
  // conda-forge's Bun 1.3.11 crashes whenever a worker ends, even an empty one.
  ['Bun', () => 'npx', '--yes', '--prefer-offline', 'bun@1.5.0', 'script.js'],
]) {
  test(`it runs in ${runtime}`, async () => {
    const quiet = { DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };
    assertResults(JSON.parse(await run(app, program(), parameters, quiet)));
  });
}

async function assertPage(url) {
  const results = await visit('Chromium', `${url}?models=${models.url}/`);
  assertResults(results);
  assert.deepEqual(results.onGpu, Array(2).fill({ device: 'gpu', last: 254 }));
}

/** Serves a build under a strict policy, away from the root as many sites are. */
async function assertBuild(t, folder, base = '/app/') {
  const headers = { 'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'" };
  const site = await serve({ [base]: join(app, folder) }, { isolated: true, headers });
  t.after(site.close);
  await assertPage(site.url + base);
}

test("Vite's dev server needs no configuration", async (t) => {
  const headers = {
    'Cross-Origin-Opener-Policy': 'same-origin',
    'Cross-Origin-Embedder-Policy': 'require-corp',
  };
  const { createServer } = await importFrom(app, 'vite');
  const server = { host: '127.0.0.1', port: 0, headers };
  const vite = await (await createServer({ root: app, logLevel: 'warn', server })).listen();
  t.after(() => vite.close());
  await assertPage(vite.resolvedUrls.local[0]);
});

test("Vite's build needs no configuration", async (t) => {
  await tool('vite', 'build', '--outDir', 'by-vite');
  await assertBuild(t, 'by-vite', '/');
});

test("a bundle of the main entry leaves onnxruntime's API out", async () => {
  writeFileSync(join(app, 'bare.js'), "import { load } from 'linnet-onnx'; load('m.onnx');");
  const build = { outDir: 'bare', rollupOptions: { input: join(app, 'bare.js') } };
  await (await importFrom(app, 'vite')).build({ root: app, logLevel: 'warn', build });
  const [entry] = globSync(join(app, 'bare/assets/bare-*.js'));
  assert.match(readFileSync(entry, 'utf8'), /FETCH_FAILED/);
  assert.doesNotMatch(readFileSync(entry, 'utf8'), /logLevel|\bimport\s*["{]/);
});

test('webpack needs no configuration', async (t) => {
  const { default: webpack } = await importFrom(app, 'webpack');
  const output = { path: join(app, 'by-webpack') };
  const stats = await promisify(webpack)({
    context: app,
    mode: 'production',
    entry: './main.js',
    output,
  });
  const { errors, warnings } = stats.toJson();
  assert.deepEqual(
    [...errors, ...warnings.filter(({ message }) => !/size limit/.test(message))],
    [],
  );
  writeFileSync(join(output.path, 'index.html'), '<script src="main.js"></script>');
  await assertBuild(t, 'by-webpack');
});

test('the recipe for esbuild works', async (t) => {
  const files = ['*.wasm', 'thread.js', 'worker-host.js'];
  const { build } = await importFrom(app, 'esbuild');
  await build({
    absWorkingDir: app,
    entryPoints: ['main.js', ...files.map((file) => `./node_modules/linnet-onnx/dist/${file}`)],
    entryNames: '[name]',
    loader: { '.wasm': 'copy' },
    bundle: true,
    format: 'esm',
    outdir: 'by-esbuild',
  });
  cpSync(join(app, 'index.html'), join(app, 'by-esbuild/index.html'));
  await assertBuild(t, 'by-esbuild');
});
