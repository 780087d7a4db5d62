// A declared module takes precedence over the file that its name resolves to. See entry.d.ts.
declare module 'onnxruntime-node' {
  import * as ort from 'onnxruntime-common';

  export * from 'onnxruntime-common';
  export default ort;
}
