// Rates taken as the best of many calls, which a busy machine disturbs least.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { binaries } from '../support/binaries.js';
import { root } from '../support/toolchain.js';

export async function timed(run) {
  const began = performance.now();
  await run();
  return performance.now() - began;
}

/** A rate in billions a second, which `sample` raises. `time()` gives one call's milliseconds. */
export function gauge(operations, time) {
  return {
    rate: 0,
    async sample(milliseconds) {
      for (const end = performance.now() + milliseconds; performance.now() < end; ) {
        this.rate = Math.max(this.rate, operations / (await time()) / 1e6);
      }
    },
  };
}

/** Gauges of the loops in peak.c, and the best rate that they have shown for 'float32' or 'int8'. */
export async function peakGauges() {
  const file = `build/peak-${binaries.at(-1).name}.wasm`;
  execFileSync('./build.sh', [file], { cwd: root, stdio: 'inherit' });
  const { instance } = await WebAssembly.instantiate(readFileSync(join(root, file)));
  const loops = Object.entries(instance.exports)
    .filter(([name]) => /^(float32|int8)/.test(name))
    .map(([name, loop]) => ({ name, ...gauge(loop(1e5), () => timed(() => loop(1e5))) }));
  const peak = (kind) =>
    Math.max(...loops.filter(({ name }) => name.startsWith(kind)).map(({ rate }) => rate));
  return { loops, peak };
}

// Short turns spread each figure's samples over the whole run, and so over a busy machine's lulls.
export async function sampleInTurns(gauges, rounds, milliseconds) {
  const TURNS_IN_ROUND = 8;
  for (let turn = 0; turn < rounds * TURNS_IN_ROUND; turn++) {
    for (const one of gauges) await one.sample(milliseconds / TURNS_IN_ROUND);
  }
}
