// Maps a session's `executionProviders` to a device: the first provider that is available wins, and
// the CPU is the fallback. It also implements env.webgpu.device, through which a program gets or
// sets the GPUDevice.
import { env, type InferenceSession } from 'onnxruntime-common';
import { defaultDevice, findAdapter } from '../load/device.js';
import type { LoadOptions } from '../types.js';

export const CPU_PROVIDERS = ['wasm', 'cpu', 'xnnpack'];

/** The devices that Linnet opened itself, as opposed to one that the program has set. */
const ours = new WeakSet<object>();
let warned = false;

/**
 * Defines env.webgpu.device. As onnxruntime documents, it is a promise until there is a session,
 * and then the device itself.
 */
export function defineDeviceSetting(): void {
  if ('device' in env.webgpu) return;
  let current: unknown;
  const keep = (device: GPUDevice) => (current ??= device);
  Object.defineProperty(env.webgpu, 'device', {
    configurable: true,
    get: () => current ?? sharedDevice().then((device) => device && keep(device)),
    set: (device) => (current = device),
  });
}

async function sharedDevice(): Promise<GPUDevice | undefined> {
  const device = await defaultDevice().catch(() => undefined);
  if (device) ours.add(device);
  return device;
}

async function findGpu(provider: object): Promise<LoadOptions['device']> {
  // A worker makes a device of its own.
  if (env.wasm.proxy) return (await findAdapter().catch(() => null)) ? 'gpu' : undefined;
  const { device: own } = provider as { device?: GPUDevice };
  if (own) return own;
  const set = (await env.webgpu.device) as GPUDevice | undefined;
  if (!set || !ours.has(set)) return set;
  // Linnet's own device may have been lost since, so it is asked for again.
  const device = await sharedDevice();
  Reflect.set(env.webgpu, 'device', device);
  return device;
}

/** The first of the providers that is there, and else the CPU. */
export async function deviceFor({
  executionProviders = [],
}: InferenceSession.SessionOptions): Promise<LoadOptions['device']> {
  const providers = executionProviders.map((item) =>
    typeof item === 'string' ? { name: item } : item,
  );
  const missing: string[] = [];
  for (const provider of providers) {
    if (CPU_PROVIDERS.includes(provider.name)) break;
    const gpu = provider.name === 'webgpu' && (await findGpu(provider));
    if (gpu) return gpu;
    missing.push(provider.name);
  }
  if (missing.length && !warned) {
    warned = true;
    const here = missing.includes('webgpu') ? '"webgpu" adapter here' : `"${missing[0]}" provider`;
    console.warn(`linnet-onnx has no ${here}; the model runs on wasm.`);
  }
  return 'cpu';
}
