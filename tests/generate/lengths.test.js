// Models that depend on the length of the text: rotary tables that switch, windows, and a context's end.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { generate, score } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { onGpu } from '../support/binaries.js';
import { node, vector } from '../support/onnx.js';
import { genai, merged, optimum, VOCABULARY } from './models.js';
import {
  assertAsPlain,
  assertNear,
  collect,
  heard,
  open,
  plainModel,
  promptOf,
  watched,
} from './plain.js';
import { FLOAT, LENGTH_OF_MASK, SPELLINGS, spelledOut } from './switching-models.js';

for (const [name, build] of Object.entries(SPELLINGS)) {
  test(`rotary tables that switch by ${name}`, async (t) => {
    const bytes = build(20);
    const [model, plain] = [await open(t, bytes), await plainModel(t, bytes)];
    // A reply that crosses the limit, the next turn, and a short chat with the same start.
    const text = await assertAsPlain(model, plain, promptOf(17));
    await assertAsPlain(model, plain, [...text, 1, 2], { maxTokens: 2 });
    await assertAsPlain(model, plain, text.slice(0, 12), { maxTokens: 2 });
    await assertAsPlain(model, plain, promptOf(21), { maxTokens: 2 });
  });
}

test('a long prompt goes in chunks once it is past the switch, and has one row of logits', async (t) => {
  const bytes = SPELLINGS['an If between tables'](300);
  const loader = onGpu ? undefined : loadInWorker;
  const [model, plain] = [watched(await open(t, bytes, {}, loader)), await plainModel(t, bytes)];
  await assertAsPlain(model, plain, promptOf(1000), { maxTokens: 3 });
  assert.ok(model.runs.every(([length, hasLogits]) => length <= (hasLogits ? 1 : 300 + 256)));
  assert.ok(model.read() < 1000 + 300);
  await assertAsPlain(model, plain, promptOf(299), { maxTokens: 5 });
  assert.ok(model.runs.every(([length, hasLogits]) => !hasLogits || length === 1));
  assert.ok(model.read() < 2 * 299 + 10);
});

test('scores and beams cross a switch too', async (t) => {
  const bytes = SPELLINGS['a Where on the largest position'](40);
  const [model, plain, prompt] = [await open(t, bytes), await plainModel(t, bytes), promptOf(38)];
  const ids = [...prompt];
  const onToken = ({ token, logprob }) =>
    assertNear(logprob, plain(ids.push(token) && ids.slice(0, -1))[token]);
  await collect(generate(model, prompt, { beams: 3, maxTokens: 6, onToken }));
  const [short] = await score(model, prompt, [[1, 2], promptOf(9)]);
  assertNear(short, plain(prompt)[1] + plain([...prompt, 1])[2]);
});

test('a value that follows the cache, and is no switch, has no text read again', async (t) => {
  const bytes = spelledOut(0, [
    ...LENGTH_OF_MASK,
    node('Shape', 'input_ids', 'count', { start: 1 }),
    node('Sub', 'length count', 'before'),
    node('Max', 'before limit', 'from'),
    node('Slice', 'attention_mask from end second', 'flags'),
    node('Cast', 'flags', 'real', FLOAT),
    node('Unsqueeze', 'real around', 'factors'),
  ]);
  const model = watched(await open(t, bytes));
  await assertAsPlain(model, await plainModel(t, bytes), promptOf(30));
  assert.ok(model.read() < 40);
});

const windowed = (attention, changes) =>
  genai('float32', VOCABULARY, { attention: { local_window_size: 7, ...attention }, ...changes });
const SLIDING = { cache: ['batch_size', 2, 'past_sliding_length', 'kv_cache_dim'] };

test('a sliding-window cache starts empty, and never holds more than its window', async (t) => {
  const model = await open(t, windowed({ sliding_window_cache: 1 }, SLIDING));
  const plain = await plainModel(t, windowed());
  const runs = t.mock.method(model, 'run');
  const text = await assertAsPlain(model, plain, promptOf(3), { maxTokens: 20 });
  await assertAsPlain(model, plain, [...text, ...promptOf(300)]);
  await assertAsPlain(model, plain, text.slice(0, 15));
  const rows = runs.mock.calls.map(
    ({ arguments: [feeds] }) => feeds['past_key_values.0.key'].dims[2],
  );
  assert.equal(Math.max(...rows), 7);
  const [sum] = await score(model, [1, 2], [text.slice(0, 9), [3, 4]]);
  assertNear(
    sum,
    text.slice(0, 9).reduce((all, id, at) => all + plain([1, 2, ...text.slice(0, at)])[id], 0),
    1e-2,
  );
});

test('a sliding-window cache of 8 bits starts empty too', async (t) => {
  const quantized = {
    k_quant_type: 'PER_TENSOR',
    v_quant_type: 'PER_TENSOR',
    kv_cache_bit_width: 8,
  };
  const changes = {
    tables: 'cosines sines _ _ _ step step',
    cacheType: 'int8',
    initializers: { step: vector('float32', [0.05]) },
  };
  const sliding = await open(
    t,
    windowed({ ...quantized, sliding_window_cache: 1 }, { ...changes, ...SLIDING }),
  );
  const whole = await open(t, windowed(quantized, changes));
  const tokensOf = (model) => collect(generate(model, [1, 2, 3], { maxTokens: 16 }));
  assert.deepEqual(await tokensOf(sliding), await tokensOf(whole));
});

const endsAt = (tokens) => ({
  code: 'LIMIT',
  message: RegExp(`end of the model's context.* ${tokens} tokens`),
});

test('a mask and a cache of a fixed length serve until they are full', async (t) => {
  const inputs = {
    input_ids: { type: 'int64', dims: [1, 'n'] },
    attention_mask: { type: 'int64', dims: [1, 32] },
  };
  const model = await open(t, genai('float32', VOCABULARY, { inputs, cache: [1, 2, 32, 8] }));
  const text = await assertAsPlain(model, await plainModel(t, genai()), promptOf(20));
  await assertAsPlain(model, await plainModel(t, genai()), [...text, 4]);
  await assert.rejects(collect(generate(model, text)), endsAt(32));
});

for (const [name, bytes, feeds] of [
  ['rotary tables', genai()],
  ['learned positions', optimum()],
  ['a decoder with an encoder', merged(), heard()],
]) {
  test(`the end of the context is named, for ${name}`, { skip: onGpu && !!feeds }, async (t) => {
    const model = await open(t, bytes);
    const tokens = [];
    const onToken = ({ token }) => tokens.push(token);
    await assert.rejects(
      collect(generate(model, promptOf(1021), { feeds, onToken })),
      endsAt(1024),
    );
    assert.equal(tokens.length, 4);
    await assert.rejects(collect(generate(model, promptOf(1100), { feeds })), endsAt(1024));
    const unknown = [...promptOf(30), VOCABULARY, ...promptOf(9)];
    await assert.rejects(collect(generate(model, unknown, { feeds })), {
      code: 'RUN_FAILED',
      message: /index 50/,
    });
  });
}
