// Sample apps, installed with the packed package into folders outside the checkout.
import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { root } from '../support/toolchain.js';

/** Runs a program, and gives what it prints. */
export async function run(cwd, program, parameters, env = {}) {
  const options = { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 26, timeout: 900e3 };
  try {
    return (await promisify(execFile)(program, parameters, options)).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

export const npm = (cwd, ...parameters) =>
  run(cwd, 'npm', [...parameters, '--no-audit', '--no-fund', '--prefer-offline']);

/** Packs the package in a folder of the checkout into `destination`, and gives the file's path. */
export async function pack(folder, destination) {
  const flags = ['--ignore-scripts', '--silent', '--pack-destination', destination];
  return join(destination, (await npm(join(root, folder), 'pack', ...flags)).trim());
}

/** A folder with a package that has no dependencies. It goes when the test file ends. */
export function createEmptyApp() {
  const folder = mkdtempSync(join(tmpdir(), 'linnet-app-'));
  after(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  return folder;
}

/** The same with the named app and the probe. */
export function createApp(name) {
  const folder = createEmptyApp();
  cpSync(new URL(`apps/${name}`, import.meta.url), folder, { recursive: true });
  cpSync(new URL('pages/probe.js', import.meta.url), join(folder, 'probe.js'));
  return folder;
}

export const install = (app, ...packages) => npm(app, 'install', '--ignore-scripts', ...packages);

/** Imports one of the app's own packages. */
export const importFrom = (app, name) =>
  import(pathToFileURL(createRequire(join(app, 'package.json')).resolve(name)));

/** Depends on Linnet, and has it stand in for onnxruntime. */
export const overridePeer = (app, linnet) =>
  npm(
    app,
    ...['pkg', 'set', `dependencies.linnet-onnx=${linnet}`],
    ...['web', 'node'].map((peer) => `overrides.onnxruntime-${peer}=$linnet-onnx`),
  );
