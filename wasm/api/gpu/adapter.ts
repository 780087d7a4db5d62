// Gets a device from the host, and tells the engine what it can do.
import type { Engine } from '../engine.js';
import { Player } from './player.js';
import { traitsOf } from './traits.js';

const FEATURES: GPUFeatureName[] = ['shader-f16', 'subgroups', 'timestamp-query'];
const LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxComputeWorkgroupStorageSize',
] as const;

/** What the shaders need. Every core device has it, and one in compatibility mode may not. */
const LEAST_LIMITS = {
  maxComputeInvocationsPerWorkgroup: 256,
  maxComputeWorkgroupSizeX: 256,
  maxComputeWorkgroupStorageSize: 16384,
  maxStorageBuffersPerShaderStage: 8,
} as const;

/** Of `maxMemory`, the staging buffer takes one part in so many, and the uniforms under another. */
const PLAYER_SHARE = 64;

/** Models share a device, and so their pipelines, until it is lost. */
const byHost = new WeakMap<GPU, Promise<GPUDevice | undefined>>();

async function requestDevice(gpu: GPU): Promise<GPUDevice | undefined> {
  const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' });
  return adapter?.requestDevice({
    requiredFeatures: FEATURES.filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(LIMITS.map((limit) => [limit, adapter.limits[limit]])),
  });
}

/** Undefined where there is no adapter. */
export function sharedDevice(gpu: GPU): Promise<GPUDevice | undefined> {
  let shared = byHost.get(gpu);
  if (!shared) {
    shared = requestDevice(gpu);
    byHost.set(gpu, shared);
    const forget = () => byHost.delete(gpu);
    shared.then((device) => device?.lost).then(forget, forget);
  }
  return shared;
}

/** Why Linnet cannot run on a device, if it cannot. */
export function shortcomingOf({ limits }: GPUDevice): string | undefined {
  for (const [name, least] of Object.entries(LEAST_LIMITS)) {
    const limit = limits[name as keyof typeof LEAST_LIMITS];
    if (limit >= least) continue;
    const advice = 'ask for it in `requiredLimits`, or do without compatibility mode';
    return `the device's ${name} is ${limit}, and Linnet needs ${least}: ${advice}`;
  }
}

/** Gives the engine the device's limits, and a player. */
export function useDevice(engine: Engine, device: GPUDevice, maxMemory = Infinity): void {
  const { features, limits } = device;
  const traits = traitsOf(device);
  // The engine's sizes have 32 bits, and a shader's indices 31.
  const bounded = (bytes: number) => Math.min(bytes - (bytes % 256), 2 ** 31 - 256);
  engine.check(
    engine.exports.useGpu(
      features.has('shader-f16'),
      features.has('subgroups'),
      traits.hasFastPackedDots,
      traits.clearsWorkgroupsSerially,
      limits.maxComputeWorkgroupStorageSize,
      bounded(Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize)),
      bounded(limits.maxBufferSize),
      maxMemory * (1 - 2 / PLAYER_SHARE),
    ),
  );
  const stagingBytes = Math.min(maxMemory / PLAYER_SHARE, limits.maxBufferSize);
  engine.attach(new Player(device, engine, stagingBytes));
}
