// A small model in each exporter's style, against onnxruntime-web: the part of the zoo that CI runs.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { inspect } from 'linnet-onnx';
import { outputsDistance } from '../support/compare.js';
import { configurations, runModel } from '../support/differential.js';
import { exportedFolder, shrunk } from '../support/exporters.js';
import { feedsOf, modelNamed, modelPath } from '../support/models.js';
import { createRandom } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';
import { root } from '../support/toolchain.js';
import { assertNearPeer } from './statically-quantized.js';

/** `operator` marks the style, so that a tool which left the model as it was fails the test. */
async function assertHas(path, operator) {
  const { operators } = await inspect(path);
  assert.ok(
    operators.some(({ name }) => name === operator),
    `it has no ${operator}`,
  );
}

async function assertAgrees(t, path, feeds, operator, tolerance) {
  await assertHas(path, operator);
  const expected = await runPeer(path, feeds);
  for (const { name, options } of configurations) {
    const distance = outputsDistance(await runModel(path, feeds, options), expected);
    t.diagnostic(`${name}: ${distance.toExponential(1)}`);
    assert.ok(distance <= tolerance, `${name}: the distance is ${distance}`);
  }
}

const CLASSES = ['BertModel', 'LlamaModel'];

async function fromPyTorch(exporter, name) {
  const folder = await exportedFolder('architectures.py', exporter, 'sdpa', ...CLASSES);
  const description = JSON.parse(readFileSync(join(folder, `${name}.json`)));
  return [join(folder, `${name}.onnx`), feedsOf(description)];
}

for (const exporter of ['torchscript', 'dynamo']) {
  for (const name of CLASSES) {
    test(`${name} by PyTorch's ${exporter} exporter`, async (t) =>
      assertAgrees(t, ...(await fromPyTorch(exporter, name)), 'MatMul', 1e-5));
  }
}

for (const [form, operator, tolerance] of [
  ['4-bit', 'MatMulNBits', 1e-5],
  ['float16', 'Cast', 2e-3],
]) {
  test(`${form} weights by onnxruntime's tool`, async (t) => {
    const [path, feeds] = await fromPyTorch('torchscript', 'BertModel');
    await assertAgrees(t, await shrunk(path, form), feeds, operator, tolerance);
  });
}

for (const [form, operator] of [
  ['QDQ', 'DequantizeLinear'],
  ['QOperator', 'QLinearConv'],
]) {
  test(`a CNN in onnxruntime's ${form} form`, async (t) => {
    const [original, model] = [await modelPath('ppocr-cls'), modelNamed('ppocr-cls')];
    const [[name, samples]] = Object.entries(model.feed);
    const calibration = JSON.stringify({ name, ...samples });
    const folder = await exportedFolder('quantize.py', original, calibration, form);
    const [path, feeds] = [join(folder, 'model.onnx'), feedsOf(model)];
    await assertHas(path, operator);
    await assertNearPeer(t, path, original, feeds, form);
  });
}

/** The config and the safetensors file of a random Llama with one layer. */
function writeLlama() {
  const [width, shared, inner] = [64, 32, 96];
  const shapes = {
    embed_tokens: [100, width],
    norm: [width],
    'layers.0.input_layernorm': [width],
    'layers.0.post_attention_layernorm': [width],
    'layers.0.self_attn.q_proj': [width, width],
    'layers.0.self_attn.k_proj': [shared, width],
    'layers.0.self_attn.v_proj': [shared, width],
    'layers.0.self_attn.o_proj': [width, width],
    'layers.0.mlp.gate_proj': [inner, width],
    'layers.0.mlp.up_proj': [inner, width],
    'layers.0.mlp.down_proj': [width, inner],
  };
  let bytes = 0;
  const entries = Object.entries(shapes).map(([name, shape]) => {
    const begin = bytes;
    bytes += shape.reduce((a, b) => a * b, 2);
    return [`model.${name}.weight`, { dtype: 'BF16', shape, data_offsets: [begin, bytes] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const random = createRandom(3);
  const floats = Float32Array.from({ length: bytes / 2 }, () => random.float(-0.5, 0.5));
  const halves = Uint16Array.from(new Uint32Array(floats.buffer), (bits) => bits >>> 16);
  const parts = [BigUint64Array.of(BigInt(header.length)).buffer, header, halves.buffer];
  const config = {
    hidden_size: width,
    num_hidden_layers: 1,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    max_position_embeddings: 64,
    rms_norm_eps: 1e-5,
    rope_theta: 1e4,
  };

  const folder = join(root, 'build/llama');
  const paths = [join(folder, 'config.json'), join(folder, 'model.safetensors')];
  mkdirSync(folder, { recursive: true });
  writeFileSync(paths[0], JSON.stringify(config));
  writeFileSync(paths[1], Buffer.concat(parts.map((part) => Buffer.from(part))));
  return paths;
}

test("a decoder in the form of onnxruntime-genai's builder", async (t) => {
  const folder = await exportedFolder('llama.py', ...writeLlama(), '0');
  const cache = { type: 'float32', dims: [1, 2, 6, 16], fill: 'uniform', min: -1, max: 1 };
  const feed = {
    input_ids: { type: 'int64', dims: [1, 1], fill: 'tokens', min: 3, max: 99 },
    attention_mask: { type: 'int64', dims: [1, 7], fill: 'ones' },
    'past_key_values.0.key': cache,
    'past_key_values.0.value': cache,
  };
  await assertAgrees(t, join(folder, 'model.onnx'), feedsOf({ feed }), 'GroupQueryAttention', 1e-5);
});
