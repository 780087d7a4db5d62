// A Llama with random 4-bit weights, in the operators and names of onnxruntime-genai's builder.
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cache, cached } from './download.js';
import { buildModel, createRandom, float, node, scalar, tensor, vector } from './onnx.js';

const [BLOCK, POSITIONS, VOCABULARY] = [32, 4096, 49152];
const INT32 = 6;

function build({ layers, width, heads, sharedHeads, inner, accuracyLevel }, caches) {
  const [random, nodes, initializers, size] = [createRandom(1), [], {}, width / heads];
  let count = 0;

  function constant(value) {
    initializers[`c${++count}`] = value;
    return `c${count}`;
  }
  function add(operator, inputs, attributes = {}, outputs = [`v${++count}`]) {
    nodes.push(node(operator, inputs, outputs, attributes));
    return outputs[0];
  }
  function noise(type, Elements, dims, next) {
    const data = new Elements(dims.reduce((a, b) => a * b));
    for (let at = 0; at < data.length; at++) data[at] = next();
    return constant({ type, dims, data });
  }
  function project(x, K, N, outputs) {
    const fields = noise('uint8', Uint8Array, [N, K / BLOCK, BLOCK / 2], () => random.int(0, 255));
    const scales = noise('float32', Float32Array, [N, K / BLOCK], () => random.float(-1, 1) / K);
    const attributes = { K, N, bits: 4, block_size: BLOCK, accuracy_level: accuracyLevel };
    return add('com.microsoft.MatMulNBits', [x, fields, scales], attributes, outputs);
  }

  const [gain, epsilon] = [constant(tensor('float32', [width], () => 1)), float(1e-5)];
  const angle = (at) => Math.floor((2 * at) / size) * 1e5 ** (-((2 * at) % size) / size);
  const one = constant(vector('int64', [1]));
  const positions = [
    add('Sub', [add('ReduceSum', ['attention_mask', one], { keepdims: 0 }), one]),
    add('Gather', [add('Shape', ['attention_mask']), constant(scalar('int64', 1))]),
  ].map((length) => add('Cast', [length], { to: INT32 }));
  for (const wave of [Math.cos, Math.sin]) {
    positions.push(constant(tensor('float32', [POSITIONS, size / 2], (at) => wave(angle(at)))));
  }

  const table = noise('float32', Float32Array, [VOCABULARY, width], () => random.float(-1, 1));
  let stream = add('Gather', [table, 'input_ids']);
  let x = add('SimplifiedLayerNormalization', [stream, gain], { epsilon });
  function addToStream(change) {
    const [operator, sum] = ['com.microsoft.SkipSimplifiedLayerNormalization', `${change} added`];
    x = add(operator, [stream, change, gain], { epsilon }, [`${sum}, normalised`, '', '', sum]);
    stream = sum;
  }
  for (let layer = 0; layer < layers; layer++) {
    const named = (prefix) => caches.slice(2 * layer, 2 * layer + 2).map((name) => prefix + name);
    const parts = [heads, sharedHeads, sharedHeads].map((n) => project(x, width, n * size));
    const mixed = add(
      'com.microsoft.GroupQueryAttention',
      [...parts, ...named('past_key_values.'), ...positions],
      { num_heads: heads, kv_num_heads: sharedHeads, do_rotary: 1 },
      [`mixed ${layer}`, ...named('present.')],
    );
    addToStream(project(mixed, width, width));
    const [gate, up] = [project(x, width, inner), project(x, width, inner)];
    const gated = add('Mul', [add('Mul', [gate, add('Sigmoid', [gate])]), up]);
    addToStream(project(gated, inner, width));
  }
  const lastToken = [-1, 2 ** 31, 1].map((value) => constant(vector('int64', [value])));
  project(add('Slice', [x, ...lastToken]), width, VOCABULARY, ['logits']);

  const past = { type: 'float32', dims: ['batch', sharedHeads, 'past', size] };
  return buildModel({
    nodes,
    initializers,
    inputs: {
      input_ids: { type: 'int64', dims: ['batch', 'length'] },
      attention_mask: { type: 'int64', dims: ['batch', 'total'] },
      ...Object.fromEntries(caches.map((name) => [`past_key_values.${name}`, past])),
    },
    outputs: Object.fromEntries(
      ['logits', ...caches.map((name) => `present.${name}`)].map((name) => [name, 'float32']),
    ),
  });
}

/** A model as in large-models.js, with a `decoder` in place of a `feed`. */
export function randomLlama(name, sizes) {
  const { layers, width, heads, sharedHeads } = sizes;
  const caches = Array.from({ length: layers }, (_, at) => [`${at}.key`, `${at}.value`]).flat();
  const recipe = readFileSync(new URL(import.meta.url)) + JSON.stringify(sizes);
  const version = createHash('sha256').update(recipe).digest('hex').slice(0, 12);
  const create = () =>
    cached(join(cache, 'exported', `${name}-${version}.onnx`), (scratch) => {
      writeFileSync(join(scratch, 'model.onnx'), build(sizes, caches));
      return join(scratch, 'model.onnx');
    });
  const decoder = { caches, emptyDims: [1, sharedHeads, 0, width / heads] };
  return { name, create, decoder, tokens: 1, tolerance: 1e-4 };
}
