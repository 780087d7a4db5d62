// `process`, `onToken`, `score` and beam search, against plain runs.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { generate, score } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { onGpu } from '../support/binaries.js';
import { constantLogits, genai, merged, optimum, VOCABULARY } from './models.js';
import { assertNear, collect, heard, open, plainModel, promptOf, watched } from './plain.js';

const ranked = (logprobs) => [...logprobs.keys()].sort((a, b) => logprobs[b] - logprobs[a]);

test("`process` changes the choice, and `onToken` gets the model's own numbers", async (t) => {
  const model = await open(t, genai(), {}, onGpu ? undefined : loadInWorker);
  const [plain, prompt] = [await plainModel(t, genai()), promptOf(5)];
  const given = [];
  async function process(logits, tokens) {
    assert.deepEqual(tokens, given);
    await null;
    logits[ranked(logits)[0]] = -Infinity;
  }
  function onToken({ token, logprob, top }) {
    const expected = plain([...prompt, ...given]);
    assert.deepEqual(
      top.map((each) => each.token),
      ranked(expected).slice(0, 3),
    );
    assert.equal(token, top[1].token);
    for (const each of [{ token, logprob }, ...top]) assertNear(each.logprob, expected[each.token]);
  }
  const options = { process, onToken, topLogprobs: 3, maxTokens: 4, temperature: 1e-4 };
  for await (const token of generate(model, prompt, options)) given.push(token);
  assert.equal(given.length, 4);
});

test('a `process` that changes nothing leaves the draws as they were', async (t) => {
  const model = await open(t, constantLogits(Array.from({ length: 700 }, (_, at) => Math.sin(at))));
  const options = { maxTokens: 20, temperature: 0.8, topK: 300, repetitionPenalty: 1.2, seed: 5 };
  const tokensOf = (process) => collect(generate(model, [1], { ...options, process }));
  assert.deepEqual(await tokensOf(() => {}), await tokensOf());
  await assert.rejects(
    tokensOf((logits) => logits.fill(-Infinity)),
    /forbidden every token/,
  );
  await assert.rejects(
    tokensOf(() => Promise.reject(new RangeError('mine'))),
    RangeError,
  );
});

test('`top` is at most the vocabulary, and empty by default', async (t) => {
  const model = await open(t, constantLogits([1, 3, 2]));
  const tops = [];
  const onToken = ({ top }) => tops.push(top.map(({ token }) => token));
  for (const topLogprobs of [9, undefined])
    await collect(generate(model, [0], { maxTokens: 1, topLogprobs, onToken }));
  assert.deepEqual(tops, [[1, 2, 0], []]);
});

/** Transformers' search, with no cache and no batch, and which gives nothing before its end. */
function plainBeams(plain, prompt, { beams, lengthPenalty = 1, stop = [], maxTokens, process }) {
  const best = (list, count) => list.sort((a, b) => b.sum - a.sum).slice(0, count);
  let [running, finished] = [[{ ids: [], sum: 0 }], []];
  for (let length = 1; running.length; length++) {
    const all = running.flatMap(({ ids, sum }) => {
      const logprobs = plain([...prompt, ...ids]);
      process?.(logprobs, ids);
      return logprobs.map((logprob, id) => ({ ids: [...ids, id], sum: sum + logprob }));
    });
    const ends = ({ ids }) => length === maxTokens || stop.includes(ids.at(-1));
    const normal = ({ ids, sum }) => ({ ids, sum: sum / length ** lengthPenalty });
    finished = best([...finished, ...best(all, beams).filter(ends).map(normal)], beams);
    running = best(
      all.filter((beam) => !ends(beam)),
      beams,
    );
    if (running[0] && finished[beams - 1]?.sum >= normal(running[0]).sum) break;
  }
  return finished[0].ids.filter((id) => !stop.includes(id));
}

const FIXED_BATCH = {
  input_ids: { type: 'int64', dims: [1, 'n'] },
  attention_mask: { type: 'int64', dims: [1, 'all'] },
};

const STYLES = {
  "onnxruntime-genai's builder": [genai()],
  'a recurrent state': [optimum('float32', { hasState: true })],
  'no cache': [optimum('float32', { hasCache: false })],
  'an encoder': [merged(), heard()],
  'a batch of one': [genai('float32', VOCABULARY, { inputs: FIXED_BATCH })],
};

for (const [name, [bytes, feeds]] of Object.entries(STYLES)) {
  test(`score sums the log-probabilities, with ${name}`, async (t) => {
    const [model, plain] = [await open(t, bytes), await plainModel(t, bytes, () => feeds)];
    const texts = [promptOf(3), [], promptOf(1), promptOf(6), promptOf(3)];
    for (const prompt of [promptOf(1), promptOf(7)]) {
      const sums = await score(model, prompt, texts, { feeds });
      const sumOf = (ids) =>
        ids.reduce((sum, id, at) => sum + plain([...prompt, ...ids.slice(0, at)])[id], 0);
      assert.equal(sums.length, texts.length);
      for (const [index, ids] of texts.entries()) assertNear(sums[index], sumOf(ids), 1e-2);
    }
  });

  test(`beams find what a plain search does, with ${name}`, async (t) => {
    const [model, plain] = [await open(t, bytes), await plainModel(t, bytes, () => feeds)];
    const stop = [3, 11, 17, 20, 28, 35, 42];
    const process = (scores, tokens) => scores.fill(-Infinity, 0, 5 * tokens.length);
    for (const [length, options] of [
      [1, { beams: 3 }],
      [40, { beams: 3, lengthPenalty: 0.5 }],
      [6, { beams: 2, stop }],
      [4, { beams: 4, stop, lengthPenalty: 0 }],
      [4, { beams: 3, stop, lengthPenalty: 2, process }],
    ]) {
      const [prompt, settings] = [promptOf(length), { ...options, maxTokens: 6 }];
      const tokens = await collect(generate(model, prompt, { ...settings, feeds }));
      assert.deepEqual(tokens, plainBeams(plain, prompt, settings));
    }
  });
}

test('scores and beams read the prompt once, and the rest as one batch', async (t) => {
  const model = watched(await open(t, genai()));
  await score(model, promptOf(40), [promptOf(5), promptOf(2), promptOf(4)]);
  assert.deepEqual(model.runs.splice(0), [
    [39, false, 1],
    [1, true, 1],
    [4, true, 3],
  ]);
  const runsAtToken = [];
  const onToken = () => runsAtToken.push(model.runs.length);
  await collect(generate(model, [49, ...promptOf(39)], { beams: 3, maxTokens: 30, onToken }));
  assert.deepEqual(model.runs, [[39, false, 1], [1, true, 1], ...Array(29).fill([1, true, 3])]);
  assert.ok(runsAtToken[0] < model.runs.length, 'no token came before the end');
});

test('what is wrong with scores and beams is named', async (t) => {
  const model = await open(t, genai());
  await assert.rejects(score(model, [1], [1, 2]), /continuation 0: expected token ids/);
  await assert.rejects(score(model, [1], [[VOCABULARY]]), /index 50/);
  await assert.rejects(collect(generate(model, [1], { beams: 0 })), /option beams/);
  await assert.rejects(
    collect(generate(model, [1], { beams: 2, temperature: 1 })),
    /no temperature/,
  );
  assert.deepEqual(await score(model, [1], []), []);
});
