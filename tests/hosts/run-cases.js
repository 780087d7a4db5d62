// usage: run-cases.js FILE BINARY
// Replaces the cases in a file with their outputs, and the names of their kernels.
import { readFileSync, writeFileSync } from 'node:fs';
import { deserialize, serialize } from 'node:v8';
import { load } from 'linnet-onnx';

const [file, binary] = process.argv.slice(2);
const wasm = new WebAssembly.Module(readFileSync(`dist/linnet-${binary}.wasm`));
const results = [];
for (const { bytes, feeds } of deserialize(readFileSync(file))) {
  using model = await load(bytes, { threads: 1, wasm });
  const { y0: output } = await model.run(feeds);
  results.push({ output, kernel: (await model.profile(feeds)).at(-1).kernel });
}
writeFileSync(file, serialize(results));
