export { type ErrorCode, LinnetError } from './error.js';
export { inspect, load } from './load.js';
export { toFloat32 } from './to-float32.js';
export type * from './types.js';
