// Bundles each entry of the package into one file in dist/. Run from the top of the checkout.
import { build } from 'esbuild';

const bundle = (names, options) =>
  build({
    entryPoints: names.map((name) => `wasm/api/${name}.ts`),
    entryNames: '[name]',
    outdir: 'dist',
    bundle: true,
    target: 'es2022',
    minify: !process.argv.includes('--quick'),
    logLevel: 'warning',
    ...options,
  });

/** Only modules have import.meta; other formats say where they are in their own way. */
const locatedBy = (expression) => ({
  define: { 'import.meta.url': 'linnetUrl' },
  banner: { js: `'use strict';var linnetUrl=${expression};` },
});

const entries = ['index', 'worker', 'ort'];
const external = ['onnxruntime-common'];

await Promise.all([
  bundle([...entries, 'threads/thread', 'worker/worker-host'], { format: 'esm', external }),
  bundle(entries, {
    format: 'cjs',
    platform: 'node',
    outExtension: { '.js': '.cjs' },
    external,
    ...locatedBy("require('node:url').pathToFileURL(__filename)"),
  }),
  bundle([], { entryPoints: { cli: 'wasm/cli/main.ts' }, format: 'esm', platform: 'node' }),
  bundle(['ort'], {
    format: 'iife',
    globalName: 'ort',
    outExtension: { '.js': '.global.js' },
    ...locatedBy('globalThis.document?.currentScript?.src||location.href'),
  }),
]);
