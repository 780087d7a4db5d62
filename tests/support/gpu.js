// Gives Node a `navigator.gpu`, from Dawn. Run under `with_gpu` of tests/setup.sh, which installs a
// software adapter. With DEVICE=bare-gpu, it has no optional feature and only the default limits,
// and passes for Safari, so that the engine makes the other choices of src/device/gpu/tuning.c.
// DAWN holds flags for Dawn, such as backend=null, which counts work and does none.
// Deno has its own, from wgpu, which Firefox uses too.
async function startDawn() {
  const { create, globals } = await import('webgpu');
  Object.assign(globalThis, globals);
  return create(process.env.DAWN?.split(' ') ?? []);
}

export const gpu = globalThis.Deno ? navigator.gpu : await startDawn();

async function requestBareAdapter() {
  const device = await (await gpu.requestAdapter()).requestDevice();
  const { limits, adapterInfo: info } = device;
  return { features: new Set(), limits, info, requestDevice: async () => device };
}

const bare = { wgslLanguageFeatures: new Set(), requestAdapter: requestBareAdapter };
globalThis.navigator ??= {};
const isBare = process.env.DEVICE === 'bare-gpu';
if (!globalThis.Deno) navigator.gpu = isBare ? bare : gpu;
if (isBare)
  Object.defineProperty(navigator, 'userAgent', { value: 'AppleWebKit', configurable: true });

const { info } = await gpu.requestAdapter({ powerPreference: 'high-performance' });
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

count('dispatches', GPUComputePassEncoder, 'dispatchWorkgroups');
count('dispatches', GPUComputePassEncoder, 'dispatchWorkgroupsIndirect');
count('readbacks', GPUBuffer, 'mapAsync');
count('pipelines', GPUDevice, 'createComputePipeline');
count('pipelines', GPUDevice, 'createComputePipelineAsync');
count('bindGroups', GPUDevice, 'createBindGroup');
count('buffers', GPUDevice, 'createBuffer');
count('buffers', GPUBuffer, 'destroy', -1);

/** What `work()` adds to the counts. */
export async function counted(work) {
  const before = { ...counts };
  await work();
  return Object.fromEntries(Object.keys(counts).map((key) => [key, counts[key] - before[key]]));
}

/** Counts the dispatches of `work()` but drops them, which spares a software adapter minutes. */
export async function withoutArithmetic(work) {
  const { prototype } = GPUComputePassEncoder;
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
  const device = await (await gpu.requestAdapter()).requestDevice();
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
