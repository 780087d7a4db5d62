// Bundles each entry of the package into one file in dist/. Run from the top of the checkout.
import { build } from 'esbuild';

await build({
  entryPoints: ['wasm/api/index.ts'],
  outdir: 'dist',
  bundle: true,
  format: 'esm',
  target: 'es2022',
  minify: !process.argv.includes('--quick'),
  logLevel: 'warning',
});
