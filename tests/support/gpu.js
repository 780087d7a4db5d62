// Gives Node a `navigator.gpu`, from Dawn. Run under `with_gpu` of tests/setup.sh, which installs a
// software adapter. With DEVICE=bare-gpu, it has no optional feature and only the default limits,
// and passes for Safari, so that the engine makes the other choices of src/device/gpu/tuning.c.
// DAWN holds flags for Dawn, such as backend=null, which counts work and does none.
import { create, globals } from 'webgpu';

Object.assign(globalThis, globals);
export const dawn = create(process.env.DAWN?.split(' ') ?? []);

async function requestBareAdapter() {
  const device = await (await dawn.requestAdapter()).requestDevice();
  const { limits, adapterInfo: info } = device;
  return { features: new Set(), limits, info, requestDevice: async () => device };
}

const bare = { wgslLanguageFeatures: new Set(), requestAdapter: requestBareAdapter };
globalThis.navigator ??= {};
const isBare = process.env.DEVICE === 'bare-gpu';
navigator.gpu = isBare ? bare : dawn;
if (isBare)
  Object.defineProperty(navigator, 'userAgent', { value: 'AppleWebKit', configurable: true });

const { info } = await dawn.requestAdapter({ powerPreference: 'high-performance' });
export const adapter = {
  name: info.device || info.description,
  isSoftware: info.isFallbackAdapter,
};

/** How many of each there have been. */
export const counts = { dispatches: 0, readbacks: 0, pipelines: 0, bindGroups: 0, buffers: 0 };

function count(what, { prototype }, method, step = 1) {
  const original = prototype[method];
  prototype[method] = function (...parameters) {
    counts[what] += step;
    return original.apply(this, parameters);
  };
}

count('dispatches', globals.GPUComputePassEncoder, 'dispatchWorkgroups');
count('dispatches', globals.GPUComputePassEncoder, 'dispatchWorkgroupsIndirect');
count('readbacks', globals.GPUBuffer, 'mapAsync');
count('pipelines', globals.GPUDevice, 'createComputePipeline');
count('pipelines', globals.GPUDevice, 'createComputePipelineAsync');
count('bindGroups', globals.GPUDevice, 'createBindGroup');
count('buffers', globals.GPUDevice, 'createBuffer');
count('buffers', globals.GPUBuffer, 'destroy', -1);

/** What `work()` adds to the counts. */
export async function counted(work) {
  const before = { ...counts };
  await work();
  return Object.fromEntries(Object.keys(counts).map((key) => [key, counts[key] - before[key]]));
}

/** Counts the dispatches of `work()` but drops them, which spares a software adapter minutes. */
export async function withoutArithmetic(work) {
  const { prototype } = globals.GPUComputePassEncoder;
  const original = prototype.dispatchWorkgroups;
  prototype.dispatchWorkgroups = () => counts.dispatches++;
  try {
    return await work();
  } finally {
    prototype.dispatchWorkgroups = original;
  }
}

/** A device with the default limits, and the bytes that its buffers hold now and held at most. */
export async function meteredDevice() {
  const device = await (await dawn.requestAdapter()).requestDevice();
  const meter = { device, live: 0, peak: 0 };
  const create = device.createBuffer.bind(device);
  device.createBuffer = (descriptor) => {
    const buffer = create(descriptor);
    meter.live += descriptor.size;
    meter.peak = Math.max(meter.peak, meter.live);
    buffer.destroy = () => {
      meter.live -= descriptor.size;
      delete buffer.destroy;
      buffer.destroy();
    };
    return buffer;
  };
  return meter;
}
