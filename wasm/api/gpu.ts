// dist/gpu.js: all that only a model on the GPU needs. It is a bundle of its own, so it throws plain
// errors, and wasm/api/load/device.ts makes LinnetErrors of them.
export { sharedDevice, shortcomingOf, useDevice } from './gpu/adapter.js';
export { copyView, createBuffer, readBytes, writeBytes } from './gpu/buffers.js';
export { answersWithin } from './gpu/probe.js';
