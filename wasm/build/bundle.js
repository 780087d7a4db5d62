// Bundles each entry of the package into one file in dist/. Run from the top of the checkout.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';

const quick = process.argv.includes('--quick');

/** Without comments, indentation and blank lines. */
const squeezed = (wgsl) => wgsl.replace(/ *\/\/.*/g, '').replace(/\n\s+/g, '\n');

const plugin = {
  name: 'linnet',
  setup({ onResolve, onLoad }) {
    // These are imported only when a model needs them.
    onResolve({ filter: /\/gpu\.js$/ }, () => ({ path: './gpu.js', external: true }));
    onResolve({ filter: /^\.\.\/cache\.js$/ }, () => ({ path: './cache.js', external: true }));
    onResolve({ filter: /\/image-decoder\.js$/ }, () => ({
      path: './image-decoder.js',
      external: true,
    }));
    onResolve({ filter: /^linnet:shaders$/ }, ({ path }) => ({ path, namespace: 'shaders' }));
    onLoad({ filter: /./, namespace: 'shaders' }, () => {
      const folder = 'src/device/gpu/shaders';
      const shaders = readdirSync(folder, { recursive: true })
        .filter((file) => file.endsWith('.wgsl'))
        .sort()
        .map((file) => [
          basename(file, '.wgsl'),
          squeezed(readFileSync(join(folder, file), 'utf8')),
        ]);
      return { contents: JSON.stringify(Object.fromEntries(shaders)), loader: 'json' };
    });
  },
};

/** Leaves every import as it is, but finds the package's own files in dist/. */
const siblings = {
  name: 'siblings',
  setup: ({ onResolve }) =>
    onResolve({ filter: /./ }, ({ path, kind }) =>
      kind === 'entry-point' ? null : { path: path.replace('../', './'), external: true },
    ),
};

const bundle = (names, options) =>
  build({
    entryPoints: names.map((name) => ({
      in: `wasm/api/${name === 'index' ? 'stand-in/main' : name}.ts`,
      out: basename(name),
    })),
    entryNames: '[name]',
    outdir: 'dist',
    bundle: true,
    target: 'es2022',
    minify: !quick,
    plugins: [plugin],
    logLevel: 'warning',
    ...options,
  });

/** Only modules have import.meta; other formats say where they are in their own way. */
const locatedBy = (expression) => ({
  define: { 'import.meta.url': 'linnetUrl' },
  banner: { js: `'use strict';var linnetUrl=${expression};` },
});

const entries = ['index', 'worker', 'ort', 'image', 'generate', 'cache'];
const external = ['onnxruntime-common'];

await Promise.all([
  bundle([...entries, 'gpu', 'image-decoder', 'threads/thread', 'worker/worker-host'], {
    format: 'esm',
    external,
  }),
  bundle(entries, {
    format: 'cjs',
    platform: 'node',
    outExtension: { '.js': '.cjs' },
    external,
    ...locatedBy("require('node:url').pathToFileURL(__filename)"),
  }),
  bundle(['stand-in/browser', 'stand-in/browser-ort'], { format: 'esm', plugins: [siblings] }),
  bundle([], { entryPoints: { cli: 'wasm/cli/main.ts' }, format: 'esm', platform: 'node' }),
  bundle(['ort'], {
    format: 'iife',
    globalName: 'ort',
    outExtension: { '.js': '.global.js' },
    ...locatedBy('globalThis.document?.currentScript?.src||location.href'),
  }),
]);
