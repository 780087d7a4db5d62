export * from 'linnet-onnx/ort';
export { default } from 'linnet-onnx/ort';
