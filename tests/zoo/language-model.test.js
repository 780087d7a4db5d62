// A 4-bit language model decodes with a cache of keys and values, against onnxruntime-web.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { InferenceSession, Tensor } from 'onnxruntime-web';
import { configurations, threaded } from '../support/binaries.js';
import { languageModel } from '../support/language-model.js';
import { distance, tensor } from '../support/onnx.js';
import '../support/peer.js';

const STEPS = 8;
const { caches, cacheDims } = languageModel;
const { vocab } = JSON.parse(readFileSync(await languageModel.file('tokenizer.json'))).model;
const PROMPT = ['The', 'Ġcapital', 'Ġof', 'ĠFrance', 'Ġis'].map((piece) => vocab[piece]);

const likeliest = ({ data }) =>
  data.reduce((best, value, at) => (value > data[best] ? at : best), 0);

/** The logits after the prompt and after each further token: those given, or else the likeliest. */
async function decode(run, given = []) {
  let past = caches.map(() => tensor('float32', cacheDims(0), []));
  const logits = [];
  for (let step = 0; step < STEPS; step++) {
    const ids = step ? [given[step - 1] ?? likeliest(logits.at(-1))] : PROMPT;
    const outputs = await run({
      input_ids: tensor('int64', [1, ids.length], ids),
      attention_mask: tensor('int64', [1, PROMPT.length + step], () => 1),
      ...Object.fromEntries(caches.map((name, at) => [`past_key_values.${name}`, past[at]])),
    });
    past = caches.map((name) => outputs[`present.${name}`]);
    const data = outputs.logits.data.slice(-outputs.logits.dims[2]);
    logits.push({ type: 'float32', dims: [data.length], data });
  }
  return logits;
}

// Both levels have the same weights, so the peer's run without rounding is the reference for both.
const session = await InferenceSession.create(await languageModel.path(0));
const forPeer = ([name, { type, data, dims }]) => [name, new Tensor(type, data, dims)];
const expected = await decode((feeds) =>
  session.run(Object.fromEntries(Object.entries(feeds).map(forPeer))),
);
await session.release();

// At level 4 activations are rounded to 8 bits, which onnxruntime-web never does. The mean distance
// is then near 0.045. One step's distance can double when a rounding flips, to about 0.1.
for (const [level, bounds] of [
  [0, { worst: 1e-4, mean: 1e-4 }],
  [4, { worst: 0.14, mean: 0.07 }],
]) {
  test(`SmolLM2 in 4 bits, at accuracy level ${level}, agrees with onnxruntime-web`, async (context) => {
    for (const { name, options } of [...configurations, threaded]) {
      const model = await load(await languageModel.path(level), options);
      const logits = await decode((feeds) => model.run(feeds), expected.map(likeliest));
      model.dispose();
      const distances = logits.map((found, step) => distance(found, expected[step]));
      const worst = Math.max(...distances);
      const mean = distances.reduce((sum, one) => sum + one) / STEPS;
      const report = `${name}: ${worst.toExponential(1)} at worst, ${mean.toExponential(1)} on average`;
      context.diagnostic(report);
      assert.ok(worst <= bounds.worst && mean <= bounds.mean, report);
      assert.equal(likeliest(logits[0]), vocab.ĠParis);
    }
  });
}
