// The tokens that are drawn, against the distribution that the options define.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { configurations, onGpu } from '../support/binaries.js';
import { constantLogits } from './models.js';

// Without `optimize` the logits are computed, and so lie on the device.
const { options } = configurations.at(-1);
const DRAWS = onGpu ? 600 : 4000;

async function tokensOf(logits, settings, prompt = [0]) {
  const model = await load(constantLogits(logits), options);
  const tokens = [];
  try {
    for await (const token of generate(model, prompt, settings)) tokens.push(token);
  } finally {
    model.dispose();
  }
  return tokens;
}

function chancesOf(logits, { temperature, topK = Infinity, topP = 1 }) {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const largest = Math.max(...logits);
  const weights = logits.map((logit) => Math.exp((logit - largest) / temperature));
  const ranked = weights.toSorted((a, b) => b - a);
  const top = ranked.filter((weight) => weight >= (ranked[topK - 1] ?? 0));
  const lightest = top.find((_, rank) => sum(top.slice(0, rank + 1)) >= topP * sum(top)) ?? 0;
  const kept = weights.map((weight) => (weight >= lightest ? weight : 0));
  return kept.map((weight) => weight / sum(kept));
}

// Longer than a workgroup, with a tie, and with tokens that can never come.
const LOGITS = Array.from({ length: 700 }, (_, i) => (i % 7 ? -6 - i / 100 : -Infinity));
Object.assign(LOGITS, { 3: 1, 259: 2, 300: 0.5, 301: 0.5, 515: 1.5, 699: -0.5 });

for (const settings of [
  { temperature: 1 },
  { temperature: 0.4 },
  { temperature: 3, topK: 3 },
  { temperature: 1, topK: 4 },
  { temperature: 1, topP: 0.7 },
  { temperature: 2, topK: 6, topP: 0.6 },
  { temperature: 1, topP: 0 },
  { temperature: 1e-30 },
]) {
  test(`draws follow ${JSON.stringify(settings)}`, async () => {
    const chances = chancesOf(LOGITS, settings);
    const counts = chances.map(() => 0);
    for (const token of await tokensOf(LOGITS, { ...settings, maxTokens: DRAWS, seed: 1 })) {
      assert.ok(chances[token] > 0, `token ${token} has no chance`);
      counts[token]++;
    }
    for (const [token, chance] of chances.entries()) {
      const deviation = Math.sqrt(DRAWS * chance * (1 - chance));
      assert.ok(Math.abs(counts[token] - DRAWS * chance) <= 4 * deviation + 3, `token ${token}`);
    }
  });
}

test('a seed settles the draws', async () => {
  const draw = (seed) => tokensOf(LOGITS, { temperature: 1, maxTokens: 40, seed });
  assert.deepEqual(await draw(0), await draw(0));
  assert.notDeepEqual(await draw(0), await draw(1));
  assert.notDeepEqual(await draw(undefined), await draw(undefined));
});

test('greedy takes the first of a tie, and an infinity', async () => {
  assert.deepEqual(await tokensOf([1, 3, 3], { maxTokens: 1 }), [1]);
  assert.deepEqual(
    await tokensOf([1, 3, 3], { maxTokens: 9, temperature: 1, topK: 1 }),
    Array(9).fill(1),
  );
  assert.deepEqual(await tokensOf([3e38, Infinity], { maxTokens: 1, temperature: 1 }), [1]);
  assert.deepEqual(await tokensOf([-3e38, 3e38], { maxTokens: 1, temperature: 0.5 }), [1]);
});

test('the penalty lowers each seen token once, whatever its sign', async () => {
  const settings = { maxTokens: 5, repetitionPenalty: 2 };
  assert.deepEqual(await tokensOf([8, 7, 5, 3], settings, [1, 1, 99]), [0, 2, 0, 0, 0]);
  assert.deepEqual(await tokensOf([-2, -3, -3.5, -9], settings, [3]), [0, 1, 2, 0, 0]);
});

test('logits that choose nothing are an error', async () => {
  for (const logits of [
    [1, NaN, 2],
    [-Infinity, -Infinity],
  ]) {
    await assert.rejects(tokensOf(logits, { maxTokens: 1 }), {
      code: 'RUN_FAILED',
      message: /NaN/,
    });
  }
});
