// The package's main entry point, linnet-onnx.
export { type ErrorCode, LinnetError } from './error.js';
export { inspect, load } from './load/load.js';
export { toFloat32 } from './run/to-float32.js';
export type * from './types.js';
