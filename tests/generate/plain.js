// What the tests of `generate` compare it with: plain runs, which read the whole text and have no cache.
import assert from 'node:assert/strict';
import { load, toFloat32 } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { configurations } from '../support/binaries.js';
import { createRandom } from '../support/onnx.js';
import { VOCABULARY, WIDTH } from './models.js';

export const random = createRandom(3);
export const promptOf = (length) => Array.from({ length }, () => random.int(0, VOCABULARY - 2));
export const heard = () => ({ encoder_hidden_states: random.tensor('float32', [1, 5, WIDTH]) });

export async function collect(tokens) {
  const all = [];
  for await (const token of tokens) all.push(token);
  return all;
}

export function plainFeeds({ inputs }, ids) {
  const row = (data) => ({ dims: [1, ids.length], data });
  const known = {
    input_ids: row(ids),
    attention_mask: row(ids.map(() => 1)),
    position_ids: row([...ids.keys()]),
    cache_position: [...ids.keys()],
    encoder_attention_mask: [[1, 1, 1, 1, 1]],
    use_cache_branch: [false],
    'past_conv.0': new Array(3 * WIDTH).fill(0),
  };
  const empty = { dims: [1, 2, 0, 8], data: [] };
  return Object.fromEntries(inputs.map(({ name }) => [name, known[name] ?? empty]));
}

/** Loads a model until the test ends, on the device under test. */
export async function open(t, bytes, options, loader = load) {
  const model = await loader(bytes, { ...configurations[0].options, ...options });
  t.after(() => model.dispose());
  return model;
}

/** Gives a function from a text to the log-probabilities of its next token. */
export async function plainModel(t, bytes, feedsOf = () => ({})) {
  const model = await load(bytes, { optimize: false, threads: 1 });
  t.after(() => model.dispose());
  return (ids) => {
    const feeds = { ...plainFeeds(model, ids), ...feedsOf(ids) };
    const logits = [...toFloat32(model.runSync(feeds).logits).subarray(-VOCABULARY)];
    const most = Math.max(...logits);
    const total = most + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - most), 0));
    return logits.map((logit) => logit - total);
  };
}

export function assertNear(actual, expected, tolerance = 2e-3) {
  assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not ${expected}`);
}

/** Generates greedily. Each token must be the likeliest, with the plain model's log-probability. */
export async function assertAsPlain(model, plain, prompt, options) {
  const ids = [...(options?.plainPrompt ?? prompt)];
  const { plainPrompt: _, ...settings } = { maxTokens: 6, ...options };
  const onToken = ({ token, logprob }) => {
    const expected = plain(ids);
    assertNear(expected[token], Math.max(...expected));
    assertNear(logprob, expected[token]);
    ids.push(token);
  };
  assert.equal(
    (await collect(generate(model, prompt, { ...settings, onToken }))).length,
    settings.maxTokens,
  );
  return ids;
}

/** Notes how many tokens each run reads into the cache, and whether it computes logits. */
export function watched(model) {
  const runs = [];
  const run = (feeds, options) => {
    const tokens = feeds.input_ids ?? feeds.inputs_embeds;
    if (tokens && options.keep.length)
      runs.push([tokens.dims[1], options.outputs.length > 0, tokens.dims[0]]);
    return model.run(feeds, options);
  };
  const { inputs, outputs } = model;
  return {
    inputs,
    outputs,
    run,
    runs,
    read: () => runs.splice(0).reduce((sum, [n]) => sum + n, 0),
  };
}
