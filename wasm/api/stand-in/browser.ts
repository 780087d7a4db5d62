// The main entry for bundlers, which cannot load onnxruntime's exports on first use as main.ts
// does. They leave out a file whose exports nothing imports.
export * from '../index.js';
export {
  default,
  env,
  InferenceSession,
  LoraAdapter,
  registerBackend,
  Tensor,
  TRACE,
  TRACE_EVENT_BEGIN,
  TRACE_EVENT_END,
  TRACE_FUNC_BEGIN,
  TRACE_FUNC_END,
} from './browser-ort.js';
