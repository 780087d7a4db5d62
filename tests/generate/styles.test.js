// Each exporter's style against a plain loop, which reads the whole text again for every token.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { load, toFloat32 } from 'linnet-onnx';
import { forget, generate } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { configurations, onGpu } from '../support/binaries.js';
import { buildModel, node } from '../support/onnx.js';
import { genai, merged, optimum, VOCABULARY } from './models.js';
import { collect, heard, plainFeeds, promptOf, watched } from './plain.js';

const [{ options }] = configurations;

/** Each token must be the likeliest after those before it, but for rounding. */
async function assertGreedy(bytes, prompt, tokens, feeds, rounding = 1e-3) {
  const model = await load(bytes, { optimize: false, threads: 1 });
  const ids = [...prompt, ...tokens];
  const { logits } = await model.run({ ...plainFeeds(model, ids), ...feeds });
  model.dispose();
  const scores = toFloat32(logits);
  for (const [index, token] of tokens.entries()) {
    const start = (prompt.length + index - 1) * VOCABULARY;
    const row = scores.subarray(start, start + VOCABULARY);
    assert.ok(row[token] >= Math.max(...row) - rounding, `token ${index} is ${token}`);
  }
}

const STYLES = {
  "onnxruntime-genai's builder": { bytes: genai() },
  'the same in float16': { bytes: genai('float16'), rounding: 0.1 },
  "Optimum's decoder": { bytes: optimum() },
  "Optimum's decoder in float16": { bytes: optimum('float16'), rounding: 0.1 },
  'a decoder without a cache': { bytes: optimum('float32', { hasCache: false }) },
  'a decoder with a recurrent state': { bytes: optimum('float32', { hasState: true }) },
  "Optimum's merged encoder-decoder": { bytes: merged(), feedsOf: heard },
};

for (const [name, { bytes, feedsOf, rounding }] of Object.entries(STYLES)) {
  const ways = configurations.map((each) => [each.name, () => load(bytes, each.options)]);
  if (!onGpu) ways.push(['in a worker', () => loadInWorker(bytes, { threads: 1 })]);
  for (const [way, open] of ways) {
    test(`${name}: ${way}`, async (t) => {
      const model = await open();
      t.after(() => model.dispose());
      const turn = async (prompt) => {
        const feeds = feedsOf?.();
        const tokens = await collect(generate(model, prompt, { maxTokens: 8, feeds }));
        assert.equal(tokens.length, 8);
        await assertGreedy(bytes, prompt, tokens, feeds, rounding);
        return [...prompt, ...tokens];
      };
      await turn(promptOf(1));
      const text = await turn(promptOf(300));
      // The next turn of a chat, the same turn again, and an edit in the middle.
      const next = [...text, ...promptOf(5)];
      await turn(next);
      await turn(next);
      await turn([...text.slice(0, 290), ...promptOf(3)]);
    });
  }
}

describe('the cache', () => {
  const bytes = genai();
  const open = async (t, more) => {
    const model = await load(bytes, { ...options, ...more });
    t.after(() => model.dispose());
    return watched(model);
  };

  test('a long prompt goes in chunks, and only its last token has logits', async (t) => {
    const model = await open(t);
    await collect(generate(model, promptOf(600), { maxTokens: 2 }));
    const expected = [256, 256, 87].map((length) => [length, false, 1]);
    assert.deepEqual(model.runs, [...expected, [1, true, 1], [1, true, 1]]);
  });

  test('the next turn reads only what it does not share', async (t) => {
    const model = await open(t);
    const prompt = promptOf(40);
    const answer = await collect(generate(model, prompt, { maxTokens: 5 }));
    model.read();
    await collect(generate(model, [...prompt, ...answer, 1, 2], { maxTokens: 1 }));
    assert.equal(model.read(), 3);
    await collect(generate(model, [...prompt.slice(0, 30), prompt[30] ^ 1, 2], { maxTokens: 1 }));
    assert.equal(model.read(), 2);
    forget(model);
    await collect(generate(model, prompt, { maxTokens: 1 }));
    assert.equal(model.read(), 40);
  });

  test('two generations on one model leave each other alone', async (t) => {
    const model = await open(t);
    const start = promptOf(20);
    await collect(generate(model, start, { maxTokens: 1 }));
    const prompts = [1, 2].map((token) => [...start, token]);
    const texts = await Promise.all(
      prompts.map((ids) => collect(generate(model, ids, { maxTokens: 9 }))),
    );
    for (const [i, tokens] of texts.entries()) await assertGreedy(bytes, prompts[i], tokens);
  });

  test('what breaks and aborts leave gives way when memory runs out', {
    skip: onGpu,
  }, async (t) => {
    // Each cache takes about 130 KB, so eight of them do not fit.
    const model = await open(t, { maxMemory: 2 ** 20 });
    for (let i = 0; i < 40; i++) {
      const controller = new AbortController();
      const run = async () => {
        for await (const _ of generate(model, promptOf(700), { signal: controller.signal })) {
          if (i % 2) break;
          controller.abort(new Error('enough'));
        }
      };
      await (i % 2 ? run() : assert.rejects(run, /enough/));
    }
  });

  test('a stop token ends the text and is left out', async (t) => {
    const model = await open(t);
    const prompt = promptOf(6);
    const all = await collect(generate(model, prompt, { maxTokens: 12 }));
    const tensor = { dims: [1, 6], data: BigInt64Array.from(prompt, BigInt) };
    const cut = await collect(generate(model, tensor, { stop: [BigInt(all[5])] }));
    assert.deepEqual(cut, all.slice(0, all.indexOf(all[5])));
    assert.deepEqual(await collect(generate(model, prompt, { maxTokens: 0 })), []);
  });

  test('timers run while tokens come', async (t) => {
    const model = await open(t);
    const signal = AbortSignal.timeout(1);
    const spin = async () => {
      for await (const _ of generate(model, [1], { signal })) {
        for (const end = Date.now() + 2; Date.now() < end; );
      }
    };
    await assert.rejects(spin, { name: 'TimeoutError' });
  });
});

test('what is wrong is named', async () => {
  const refuses = async (bytes, prompt, more, code, message) => {
    const model = await load(bytes, options);
    await assert.rejects(collect(generate(model, prompt, more)), {
      name: 'LinnetError',
      code,
      message,
    });
    model.dispose();
  };
  const relu = (input, output) =>
    buildModel({
      inputs: { [input]: 'int64' },
      nodes: [node('Relu', input, output)],
      outputs: output,
    });
  await refuses(relu('x', 'logits'), [1], {}, 'UNSUPPORTED', /looked for "input_ids".*"x"/);
  await refuses(relu('input_ids', 'y'), [1], {}, 'UNSUPPORTED', /looked for "logits".*"y"/);
  await refuses(merged(), [1], {}, 'UNSUPPORTED', /"encoder_hidden_states".*`feeds`/);
  await refuses(genai(), 'Hello', {}, 'INVALID_INPUT', /token ids.*"Hello"/);
  await refuses(genai(), [], {}, 'INVALID_INPUT', /at least one token/);
  await refuses(genai(), [1, 2.5], {}, 'INVALID_INPUT', /2\.5 at index 1/);
  await refuses(genai(), { dims: [2, 1], data: [1, 2] }, {}, 'INVALID_INPUT', /one row/);
  await refuses(genai(), [VOCABULARY], {}, 'RUN_FAILED', /Gather.*index 50/);
  await refuses(genai(), [1], { topP: 2 }, 'INVALID_INPUT', /option topP/);
  await refuses(genai(), [1], { temperature: -1 }, 'INVALID_INPUT', /option temperature/);
  await refuses(genai(), [1], { stop: '</s>' }, 'INVALID_INPUT', /option stop/);
});
