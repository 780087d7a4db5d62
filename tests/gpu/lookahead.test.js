// `generate` submits the run for the next token while it waits for this one.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { genai, inParts, optimum, VOCABULARY, WIDTH } from '../generate/models.js';
import { assertAsPlain, collect, plainModel, promptOf } from '../generate/plain.js';
import { counted, counts } from '../support/gpu.js';
import { tensor } from '../support/onnx.js';

const GPU = { device: 'gpu' };

for (const [name, bytes] of Object.entries({
  'a whole model': { decoder: genai() },
  'a model in parts': inParts(),
}))
  test(`the next token's dispatches are submitted before this one has arrived, for ${name}`, async (t) => {
    using model = await load(bytes.decoder, GPU);
    using embed = bytes.embed && (await load(bytes.embed, GPU));
    const { mapAsync } = GPUBuffer.prototype;
    /** For each readback, the dispatches that were submitted while it was held up. */
    const meanwhile = [];
    const holding = t.mock.method(GPUBuffer.prototype, 'mapAsync', async function (...range) {
      const before = counts.dispatches;
      const isAwaitedAtOnce = [0, 4].includes(holding.mock.callCount());
      await mapAsync.apply(this, range);
      for (
        let waits = 0;
        !isAwaitedAtOnce && counts.dispatches === before && waits < 2000;
        waits++
      ) {
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      meanwhile.push(counts.dispatches > before);
    });
    await collect(generate(model, [1, 2, 3], { embed, maxTokens: 5 }));
    assert.deepEqual(meanwhile, [false, true, true, true, false]);
  });

for (const [name, bytes, loader = load] of [
  ['a KV cache', genai()],
  ['a KV cache in a worker', genai(), loadInWorker],
  ['a recurrent state', optimum('float32', { hasState: true })],
]) {
  test(`the run that is ahead at a stop or a break leaves ${name} right`, async (t) => {
    using model = await loader(bytes, GPU);
    const [plain, prompt] = [await plainModel(t, bytes), promptOf(9)];
    const drawn = { temperature: 3, seed: 1, maxTokens: 12 };
    const all = await collect(generate(model, prompt, drawn));
    assert.deepEqual(await collect(generate(model, prompt, { ...drawn, process() {} })), all);

    const end = all.findIndex((token, at) => at > 2 && all.indexOf(token) === at);
    const stopped = await collect(generate(model, prompt, { ...drawn, stop: [all[end]] }));
    const broken = [];
    for await (const token of generate(model, prompt, drawn))
      if (broken.push(token) > end + 1) break;
    for (const answer of [stopped, broken]) {
      const runs = t.mock.method(model, 'run');
      await assertAsPlain(model, plain, [...prompt, ...answer, 1, 2], { topLogprobs: 2 });
      assert.ok(runs.mock.calls[0].arguments[0].input_ids.dims[1] <= 2, 'the cache was lost');
      runs.mock.restore();
    }
  });
}

test('a fault in a run that is ahead is reported, after the tokens before it', async () => {
  // The logits have one more token than the embedding table, and it wins in the end.
  const head = tensor('float32', [WIDTH, VOCABULARY + 1], (at) => Math.sin(at * at));
  const bytes = genai('float32', VOCABULARY, { initializers: { head } });
  const outcomes = [];
  for (const options of [{}, GPU]) {
    using model = await load(bytes, options);
    const tokens = [];
    const settings = { temperature: 100, seed: 2, onToken: ({ token }) => tokens.push(token) };
    await assert.rejects(collect(generate(model, [1], settings)), /Gather.*index 50/);
    outcomes.push(tokens);
  }
  assert.ok(outcomes[0].length > 3);
  assert.deepEqual(outcomes[1], outcomes[0]);
});

test('looking ahead has one readback for each token, and leaks no buffer', async () => {
  const before = counts.buffers;
  const model = await load(genai(), GPU);
  const { readbacks } = await counted(() => collect(generate(model, [1, 2], { maxTokens: 20 })));
  assert.equal(readbacks, 20);
  model.dispose();
  assert.equal(counts.buffers, before);
});
