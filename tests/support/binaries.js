// The one-thread binaries, for running a test on each.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './toolchain.js';

/** `[{ name, wasm }]`. Node 20 lacks relaxed SIMD, so there it holds the plain binary alone. */
export const binaries = ['simd', 'relaxed'].flatMap((name) => {
  if (name === 'relaxed' && Number.parseInt(process.versions.node, 10) < 22) return [];
  return {
    name,
    wasm: new WebAssembly.Module(readFileSync(join(root, `dist/linnet-${name}.wasm`))),
  };
});

/** With DEVICE=gpu or DEVICE=bare-gpu, the configurations are those of tests/support/gpu.js. */
export const onGpu = Boolean(process.env.DEVICE?.endsWith('gpu'));
if (onGpu) await import('./gpu.js');

const engines = onGpu
  ? [{ ...binaries.at(-1), name: process.env.DEVICE, device: 'gpu' }]
  : binaries;

/** `[{ name, options }]`: each binary with `optimize` on and off, as options for `load`. */
export const configurations = engines.flatMap(({ name, ...options }) =>
  [true, false].map((optimize) => ({
    name: `${name}, optimize ${optimize ? 'on' : 'off'}`,
    options: { ...options, optimize, threads: 1 },
  })),
);

/** One more configuration, for models large enough to share between threads. */
export const threaded = { name: 'three threads', options: { threads: 3 } };
