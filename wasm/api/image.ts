// The entry point linnet-onnx/image, which converts pictures to tensors and back.
export { fromImage } from './image/from-image.js';
export { toImage } from './image/to-image.js';
export type * from './image/types.js';
