// A navigator.gpu whose adapter passes for hardware, so that 'auto' takes it, and whose devices a
// test can reach.
import './gpu.js';

/** Until the test ends. `onDevice` sees each new device. Returns the list of those. */
export function pretendHardware(t, onDevice = () => {}) {
  const real = navigator.gpu;
  const devices = [];
  // The engine's clock stands still, so that a busy machine does not make the adapter look slow.
  t.mock.method(process, 'uptime', () => 0);
  async function requestAdapter() {
    const adapter = await real.requestAdapter();
    async function requestDevice(descriptor) {
      const device = await adapter.requestDevice(descriptor);
      devices.push(device);
      onDevice(device);
      return device;
    }
    const info = { isFallbackAdapter: false, architecture: 'rdna-3' };
    return { features: adapter.features, limits: adapter.limits, info, requestDevice };
  }
  navigator.gpu = { wgslLanguageFeatures: real.wgslLanguageFeatures, requestAdapter };
  t.after(() => (navigator.gpu = real));
  return devices;
}

/** From here on, the device reports that it is out of memory. */
export function exhaustMemory(device) {
  const GPUOutOfMemoryError = class {
    message = 'no heap has room';
  };
  const pop = device.popErrorScope.bind(device);
  device.popErrorScope = () => pop().then(() => new GPUOutOfMemoryError());
}
