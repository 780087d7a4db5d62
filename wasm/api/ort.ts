// The entry point linnet-onnx/ort, which offers onnxruntime-web's API on this engine. That API
// lives in the package onnxruntime-common, so this file re-exports it and registers Linnet as the
// backend of each execution provider.
import * as ort from 'onnxruntime-common';
import { createSession } from './ort/session.js';
import { CPU_PROVIDERS, defineDeviceSetting } from './ort/webgpu.js';

export * from 'onnxruntime-common';
export default ort;

const OTHER_PROVIDERS = ['webgpu', 'webgl', 'webnn', 'cuda', 'tensorrt', 'dml', 'coreml', 'qnn'];
/** Above those of onnxruntime's own backends, in case one of them is loaded too. */
const PRIORITY = 1000;
/** Used only when asked for by name, and only if the real one is absent. */
const STAND_IN_PRIORITY = -1000;

const backend: ort.Backend = {
  async init() {},
  createInferenceSessionHandler: createSession,
};

// A dev server may evaluate this file twice, and registering a name twice is an error.
const KEY = Symbol.for('linnet-onnx.registered');
if (!Reflect.has(ort.env, KEY)) {
  Reflect.defineProperty(ort.env, KEY, { value: true });
  defineDeviceSetting();
  for (const name of CPU_PROVIDERS) ort.registerBackend(name, backend, PRIORITY);
  for (const name of OTHER_PROVIDERS) ort.registerBackend(name, backend, STAND_IN_PRIORITY);
}
