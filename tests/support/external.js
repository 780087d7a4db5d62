// Models whose weights lie in a file of their own.
import { buildModel } from './onnx.js';

/** `{ bytes, weights }`: the model, and the file "w.bin" with all its initializers in order. */
export function withExternalData({ initializers, feeds, ...graph }) {
  const [parts, references] = [[], {}];
  let offset = 0;
  for (const [name, { type, dims, data }] of Object.entries(initializers)) {
    references[name] = { type, dims, external: { location: 'w.bin', offset } };
    parts.push(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
    offset += data.byteLength;
  }
  const bytes = buildModel({ inputs: feeds, ...graph, initializers: references });
  return { bytes, weights: Buffer.concat(parts) };
}
