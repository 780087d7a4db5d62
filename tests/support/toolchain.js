// The checkout, the download cache and the tools that wasm/build/toolchain.sh installs into it.
import { execFileSync } from 'node:child_process';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export { cache } from '../../samples/download.js';

export const root = resolve(fileURLToPath(new URL('../..', import.meta.url)));

function toolchain(...command) {
  const script = 'source wasm/build/toolchain.sh && "$@"';
  const options = { cwd: root, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] };
  return execFileSync('bash', ['-c', script, 'bash', ...command], options).trim();
}

/** The folder that holds these conda-forge packages: `condaPrefix('deno', 'deno=2')`. */
export const condaPrefix = (name, ...packages) => toolchain('conda_prefix', name, ...packages);

/** The folder of ONNX's Python package, with its .proto files. */
export const onnxPackage = toolchain('onnx_package');

/** The folder of an older release's backend cases. */
export const olderOnnxCases = () => join(toolchain('older_onnx_package'), 'backend/test/data');

/** A Python that has native onnxruntime. */
export const nativePeerPython = () => toolchain('native_peer_python');

/** Runs the Python that has onnx and numpy, and returns what it prints. */
export function onnxPython(...parameters) {
  const python = resolve(onnxPackage, '../../../../bin/python');
  return execFileSync(python, ['-B', ...parameters], {
    cwd: root,
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
}
