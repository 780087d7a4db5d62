// Turns a model and its feeds into one file for the fuzzers: the feeds become the inputs' defaults.
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { decode, encode, tensorMessage } from '../support/protobuf.js';

const MAX_BYTES = 16384;

function withDefaults(bytes, feeds, strided) {
  const model = decode('ModelProto', bytes);
  const { graph } = model;
  const fed = ({ name }) => Object.hasOwn(feeds, name);
  graph.input = graph.input.filter((input) => !fed(input));
  graph.initializer = graph.initializer.filter((weight) => !fed(weight));

  function addInput(name, value) {
    graph.input.push({ name });
    graph.initializer.push(tensorMessage(value, name));
    return name;
  }
  const addNode = (opType, input, name) => graph.node.unshift({ opType, input, output: [name] });

  for (const [name, value] of Object.entries(feeds)) {
    if (Array.isArray(value)) {
      const items = value.map((item, index) => addInput(`${name}.${index}`, item));
      addNode(items.length ? 'SequenceConstruct' : 'SequenceEmpty', items, name);
    } else if (!value?.type) {
      return undefined;
    } else if (strided && value.dims.length > 1) {
      addNode(
        'Transpose',
        [addInput(`${name}.T`, { ...value, dims: value.dims.toReversed() })],
        name,
      );
    } else {
      addInput(name, value);
    }
  }
  // A mutation may put an operator of any domain anywhere.
  for (const [domain, version] of [
    ['', 21],
    ['ai.onnx.ml', 3],
    ['com.microsoft', 1],
  ]) {
    if (!model.opsetImport.some((opset) => opset.domain === domain)) {
      model.opsetImport.push({ domain, version });
    }
  }
  return encode('ModelProto', { ...model, irVersion: 10, graph: { ...graph } });
}

/** Leaves out what is large, or has a feed that no initializer can hold. */
export function saveSeed(folder, bytes, feeds) {
  const digest = (content) => createHash('sha1').update(content).digest();
  const seed = withDefaults(bytes, feeds, digest(bytes)[0] % 4 === 0);
  if (!seed || seed.length > MAX_BYTES) return;
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, digest(seed).toString('hex')), seed);
}
