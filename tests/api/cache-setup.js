// What the tests of the cache in a folder share.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as main from 'linnet-onnx';
import { hostModel } from '../support/model-host.js';
import { root } from '../support/toolchain.js';
import { folderWith } from './fixtures.js';

export const BOTH = ['m.onnx', 'w.bin'];

/**
 * A host and an empty cache. `visit` resolves to the model's output and what was downloaded.
 * `stored` lists the cache's files, where a small model has a manifest and two pieces.
 */
export async function setUp(t, load = main.load, hostOptions = undefined) {
  const home = folderWith(t);
  process.env.LINNET_MODEL_CACHE = home;
  const host = await hostModel(t, hostOptions);
  async function visit(source = host.url, options = {}) {
    host.downloads();
    const model = await load(source, { cache: true, threads: 1, ...options });
    const { y } = await model.run().finally(() => model.dispose());
    return [y.data[0], host.downloads()];
  }
  const stored = () =>
    readdirSync(home, { recursive: true })
      .map((name) => join(home, name))
      .filter((path) => statSync(path).isFile())
      .sort();
  const holds = (text) =>
    stored().some((path) => path.includes(text) || readFileSync(path).includes(text));
  return { host, visit, home, stored, holds };
}

export async function until(condition) {
  while (!(await condition())) await sleep(20);
}

/** Starts a cached load in another process, and gives a function that kills it. */
export function loadElsewhere(t, url) {
  const program = `require('linnet-onnx').load('${url}', { cache: true, threads: 1 })`;
  const child = spawn(process.execPath, ['-e', program], { cwd: root, stdio: 'inherit' });
  const exited = once(child, 'exit');
  const kill = () => {
    child.kill('SIGKILL');
    return exited;
  };
  t.after(kill);
  return kill;
}
