// usage: run-cases.js FILE
// Replaces the cases in a file with their outputs.
import { readFileSync, writeFileSync } from 'node:fs';
import { deserialize, serialize } from 'node:v8';
import { load } from 'linnet-onnx';

const [file] = process.argv.slice(2);
const outputs = [];
for (const { bytes, feeds } of deserialize(readFileSync(file))) {
  using model = await load(bytes, { threads: 1 });
  outputs.push((await model.run(feeds)).y0);
}
writeFileSync(file, serialize(outputs));
