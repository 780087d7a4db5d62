// What goes into a decoder besides ids: a tokenizer's feeds, a starting state, embeddings and media.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { generate, score } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { onGpu } from '../support/binaries.js';
import { buildModel, node } from '../support/onnx.js';
import { genai, inParts, merged, optimum, VOCABULARY, WIDTH } from './models.js';
import {
  assertAsPlain,
  assertNear,
  collect,
  heard,
  open,
  plainFeeds,
  plainModel,
  promptOf,
  random,
  watched,
} from './plain.js';

const row = (values) => ({ dims: [1, values.length], data: BigInt64Array.from(values, BigInt) });
const ones = (length) => Array(length).fill(1);
const refusal = (message) => ({ code: 'INVALID_INPUT', message });

for (const [name, bytes] of Object.entries({ fused: genai(), 'spelled-out': optimum() })) {
  test(`a tokenizer's feeds describe the prompt of ${name} attention`, async (t) => {
    const [model, plain, prompt] = [
      await open(t, bytes),
      await plainModel(t, bytes),
      promptOf(270),
    ];
    const whole = {
      input_ids: row(prompt),
      attention_mask: row(ones(270)),
      token_type_ids: row(Array(270).fill(0)),
    };
    await assertAsPlain(model, plain, prompt, { feeds: whole });
    const plainPrompt = prompt.slice(0, 9);
    const attention_mask = [[0, 0, ...ones(9), 0]];
    const position_ids = row([1, 1, ...plainPrompt.keys(), 1]);
    const feeds = { attention_mask, position_ids };
    await assertAsPlain(model, plain, [0, 0, ...plainPrompt, 0], { feeds, plainPrompt });

    for (const [wrong, message] of [
      [{ attention_mask: row(ones(4)) }, /a flag for each of 3 tokens, but got 4/],
      [{ attention_mask: row([0, 0, 0]) }, /not padding/],
      [{ position_ids: row([0, 1]) }, /3 tokens, but got 2/],
      [{ input_ids: row([1, 2, 4]) }, /expected the prompt/],
    ]) {
      await assert.rejects(collect(generate(model, [1, 2, 3], { feeds: wrong })), refusal(message));
    }
  });

  test(`a cache in feeds is the starting state of ${name} attention`, async (t) => {
    const [model, plain] = [await open(t, bytes), await plainModel(t, bytes)];
    const [before, prompt] = [promptOf(11), promptOf(4)];
    const plainPrompt = [...before, ...prompt];
    for (const keep of [[], ['present.0.key', 'present.0.value']]) {
      const outputs = await model.run(plainFeeds(model, before), { keep });
      const past = {
        'past_key_values.0.key': outputs['present.0.key'],
        'past_key_values.0.value': outputs['present.0.value'],
      };
      for (const attention_mask of [undefined, row(ones(4)), row(ones(15))]) {
        await assertAsPlain(model, plain, prompt, {
          feeds: { ...past, attention_mask },
          plainPrompt,
        });
      }
      const [sum] = await score(
        model,
        prompt,
        [
          [5, 6],
          [7, 8],
        ],
        { feeds: past },
      );
      assertNear(sum, plain(plainPrompt)[5] + plain([...plainPrompt, 5])[6]);
      const half = { ...past, 'past_key_values.0.value': undefined };
      await assert.rejects(
        collect(generate(model, prompt, { feeds: half })),
        refusal(/11 tokens.*got 0/),
      );
    }
    await assertAsPlain(model, plain, prompt);
  });
}

test('a merged decoder goes on from a starting state a token at a time', async (t) => {
  const [model, encoded] = [await open(t, merged()), heard()];
  const [plain, before, prompt] = [
    await plainModel(t, merged(), () => encoded),
    promptOf(3),
    promptOf(5),
  ];
  const { logits: _, ...presents } = await model.run({ ...plainFeeds(model, before), ...encoded });
  const past = Object.entries(presents).map(([name, state]) => [
    name.replace('present', 'past_key_values'),
    state,
  ]);
  const feeds = { ...encoded, ...Object.fromEntries(past) };
  await assertAsPlain(model, plain, prompt, { feeds, plainPrompt: [...before, ...prompt] });
  feeds['past_key_values.0.encoder.key'] = undefined;
  await assert.rejects(
    collect(generate(model, prompt, { feeds })),
    refusal(/rest of the starting state/),
  );
});

test("the caller's positions go on from their last", async (t) => {
  const later = (ids) => ({
    position_ids: row(ids.map((_, at) => 40 + 2 * Math.min(at, 4) + Math.max(at - 4, 0))),
  });
  const bytes = optimum('float32', { hasCache: false });
  const [model, plain, prompt] = [
    await open(t, bytes),
    await plainModel(t, bytes, later),
    promptOf(5),
  ];
  await assertAsPlain(model, plain, prompt, { feeds: later(prompt) });
});

test('the prompt, feeds and options are taken as they are at the call', async (t) => {
  const [model, feeds, prompt] = [await open(t, merged()), heard(), promptOf(4)];
  const options = { feeds, maxTokens: 6, stop: [] };
  const expected = await collect(generate(model, prompt, options));
  const tokens = generate(model, prompt, options);
  feeds.encoder_hidden_states.data.fill(0);
  prompt.fill(0);
  options.stop.push(...expected);
  assert.deepEqual(await collect(tokens), expected);
});

const passing = buildModel({
  inputs: { x: 'float32' },
  nodes: [node('Neg', 'x', 'y')],
  outputs: 'y',
});
const PICTURE = VOCABULARY - 1;
const { embed: embedBytes, decoder: decoderBytes } = inParts();

/** The plain model of the two parts, with these rows in the places of PICTURE. */
async function plainParts(t, rows = []) {
  const embed = await load(embedBytes, { threads: 1 });
  t.after(() => embed.dispose());
  return plainModel(t, decoderBytes, (ids) => {
    const outputs = embed.runSync({ input_ids: row(ids) });
    const places = [...ids.keys()]
      .filter((at) => ids[at] === PICTURE)
      .slice(0, rows.length / WIDTH);
    for (const [index, at] of places.entries()) {
      outputs.inputs_embeds.data.set(rows.slice(index * WIDTH, (index + 1) * WIDTH), at * WIDTH);
    }
    return outputs;
  });
}

for (const [way, loader] of [
  ['on this thread', load],
  ['in workers', loadInWorker],
].slice(0, onGpu ? 1 : 2)) {
  test(`a model in parts takes pictures, ${way}`, async (t) => {
    const [vision, embed, model] = await Promise.all(
      [passing, embedBytes, decoderBytes].map((bytes) => open(t, bytes, {}, loader)),
    );
    await assertAsPlain(model, await plainParts(t), promptOf(9), { embed });

    const first = random.tensor('float32', [2, 10, WIDTH]);
    const { y: second } = await vision.run(
      { x: random.tensor('float32', [3, WIDTH]) },
      { keep: ['y'] },
    );
    const media = [first, second].map((features) => ({ token: PICTURE, features }));
    const plain = await plainParts(t, [...first.data, ...(await second.read()).data]);
    // The first picture spans two chunks, and the second ends the prompt.
    const pictures = (count) => Array(count).fill(PICTURE);
    const prompt = [...promptOf(250), ...pictures(10), 1, ...pictures(10), 2, ...pictures(3)];
    await assertAsPlain(model, plain, prompt, { embed, media });
    const [sum] = await score(
      model,
      prompt,
      [
        [5, 6],
        [7, 8],
      ],
      { embed, media },
    );
    assertNear(sum, plain(prompt)[5] + plain([...prompt, 5])[6]);
  });
}

test('a chat keeps its cache for the same picture, and never for another', async (t) => {
  const [embed, model] = [await open(t, embedBytes), watched(await open(t, decoderBytes))];
  const features = random.tensor('float32', [4, WIDTH]);
  const prompt = [1, 2, ...Array(4).fill(PICTURE), ...promptOf(30)];
  const ask = async () => {
    const media = [{ token: PICTURE, features: { ...features } }];
    await assertAsPlain(model, await plainParts(t, features.data), prompt, {
      embed,
      media,
      maxTokens: 1,
    });
    return model.read();
  };
  assert.deepEqual([await ask(), await ask()], [36, 1]);
  features.data[3 * WIDTH] += 1;
  assert.equal(await ask(), 34);
});

test("embeddings are converted to the decoder's type", async (t) => {
  const [embed, model] = [await open(t, embedBytes), await open(t, inParts('float16').decoder)];
  const features = random.tensor('float32', [1, WIDTH]);
  const expected = (await plainParts(t, features.data))([1, PICTURE]);
  const [sum] = await score(model, [1, PICTURE], [[3]], {
    embed,
    media: [{ token: PICTURE, features }],
  });
  assertNear(sum, expected[3], 0.1);
});

test('parts that do not fit are named, with both counts', async (t) => {
  const [embed, model] = [await open(t, embedBytes), await open(t, decoderBytes)];
  const picture = (dims, grid) => [
    { token: PICTURE, features: random.tensor('float32', dims), grid },
  ];
  for (const [options, message] of [
    [{}, /needs the `embed` option/],
    [{ embed: model }, /none of its outputs/],
    [{ media: picture([2, WIDTH]) }, /needs the option embed/],
    [{ embed, media: picture([3, WIDTH]) }, /has 2 of token 49, but its features have 3 rows/],
    [{ embed, media: picture([2, 9]) }, /have 16 numbers, but the rows of features have 9/],
    [
      { embed, media: picture([2, WIDTH], [1, 2, 2]) },
      /has 4 tokens, but its features have 2 rows/,
    ],
    [{ embed, media: [{ token: PICTURE }] }, /option media: expected an array of/],
  ]) {
    await assert.rejects(collect(generate(model, [PICTURE, PICTURE], options)), {
      name: 'LinnetError',
      message,
    });
  }
});
