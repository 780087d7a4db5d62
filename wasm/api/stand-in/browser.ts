// The main entry for bundlers, which cannot load onnxruntime's exports on first use as main.ts
// does. They leave out a file whose exports nothing imports.
export * from '../index.js';
export { default, env, InferenceSession, Tensor } from './browser-ort.js';
