// WebGPU for Node, from the `webgpu` package, which the user installs.
import { messageOf } from '../error.js';
import { builtin } from '../host.js';
import { refuseGpu } from '../load/device.js';

/** Gives this thread a navigator.gpu, unless it has one. Bundlers see no import here. */
export function installDawn(): void {
  if (globalThis.navigator?.gpu || !builtin) return;
  try {
    const gpu = builtin('node:module')
      .createRequire(import.meta.url)('webgpu')
      .create([]);
    globalThis.navigator ??= {} as Navigator;
    Object.assign(navigator, { gpu });
  } catch (error) {
    const reason = messageOf(error).split('\n')[0];
    refuseGpu(`Dawn did not load (${reason}); install it with "npm install webgpu"`, error);
  }
}
