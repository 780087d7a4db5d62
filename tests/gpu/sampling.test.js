// Sampling from a vocabulary that spans many workgroups, against the CPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { constantLogits } from '../generate/models.js';
import '../support/gpu.js';

// Like a language model's: a long tail, and a few likely tokens all over the vocabulary. The two
// best tie, as do three that differ from the next only in their last bits.
const LOGITS = Array.from({ length: 70_003 }, (_, i) =>
  i % 1777 === 5 ? 9 + Math.sin(i) : i % 11 ? 3 * Math.sin(i * i) - 6 : -Infinity,
);
Object.assign(LOGITS, { 2047: 11, 70002: 11, 0: 10.5, 2048: 10.5, 41000: 10.5, 9: 10.499999 });

async function tokensOn(device, settings) {
  // Without `optimize` the logits are computed, and so lie on the device.
  using model = await load(constantLogits(LOGITS), { device, threads: 1, optimize: false });
  const options = { maxTokens: 16, seed: 1, ...settings };
  return await Array.fromAsync(generate(model, [0], options));
}

for (const settings of [
  { repetitionPenalty: 2 },
  { temperature: 1 },
  { temperature: 1, topK: 3 },
  { temperature: 0.7, topP: 0.5 },
  { temperature: 1.5, topK: 60, topP: 0.9, repetitionPenalty: 1.1 },
]) {
  test(`a seed gives the CPU's tokens with ${JSON.stringify(settings)}`, async () => {
    const tokens = await tokensOn('gpu', settings);
    assert.deepEqual(tokens, await tokensOn('cpu', settings));
    assert.ok(new Set(tokens).size > 2);
  });
}
