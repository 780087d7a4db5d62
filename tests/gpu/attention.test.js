// Each attention shader, and the recurrences, against the CPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { constant, modelOf, oneNode, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { assertClose, createRandom, float, node, scalar, tensor } from '../support/onnx.js';

const random = createRandom(1);
const floats = (...dims) => random.tensor('float32', dims);
const onCpu = (testCase) => run(testCase, { device: 'cpu', threads: 1 });

/** Checks the outputs, and that the last node ran on the GPU with this kernel. */
async function agrees(testCase, kernel) {
  using model = await load(modelOf(testCase), { device: 'gpu' });
  const { feeds, tolerance } = testCase;
  assertClose({ ...(await model.run(feeds)) }, { ...(await onCpu(testCase)) }, tolerance, kernel);
  const last = (await model.profile(feeds)).at(-1);
  assert.deepEqual([last.device, last.kernel], ['gpu', kernel]);
}

function attention(
  [heads, keyHeads, queries, keys, depth, width],
  attributes,
  { mask, scores } = {},
) {
  const inputs = [
    floats(2, heads, queries, depth),
    floats(2, keyHeads, keys, depth),
    floats(2, keyHeads, keys, width),
    mask,
  ];
  return oneNode('Attention', inputs, attributes, { opset: 24, outputs: scores ? 4 : 1 });
}

// Heads, those of the keys, queries, keys, depth and width.
const KERNELS = [
  ['tiles', [4, 2, 37, 70, 40, 40]],
  ['tiles', [1, 1, 18, 33, 7, 133]],
  ['tiles, split', [1, 1, 17, 2100, 32, 32]],
  ['decode', [6, 2, 1, 131, 20, 20]],
  ['decode', [5, 1, 3, 70, 7, 9]],
  ['decode', [6, 1, 1, 45, 256, 256]],
  ['decode, split', [3, 1, 2, 1100, 64, 64]],
];

for (const [kernel, sizes] of KERNELS) {
  test(`${kernel} for ${sizes}`, async () => {
    const [, , queries, keys] = sizes;
    await agrees(attention(sizes, {}), kernel);
    await agrees(attention(sizes, { is_causal: 1 }), kernel);
    // One query sees nothing.
    const mask = tensor('bool', [2, 1, queries, keys], (at) => Number(at >= keys && at % 3 > 0));
    for (const mode of [0, 1, 2, 3]) {
      const attributes = {
        softcap: float(2),
        qk_matmul_output_mode: mode,
        right_window_size: keys - 5,
      };
      await agrees(attention(sizes, attributes, { mask, scores: true }), kernel);
    }
  });
}

test('the fused pattern takes masks, NaN and infinities as the CPU does', async () => {
  for (const [kernel, queries] of [
    ['tiles', 20],
    ['decode', 6],
  ]) {
    const keys = 40;
    const rows = [0, -Infinity, -3.4028234663852886e38, Number.NaN, Infinity, -1e4];
    const bias = tensor('float32', [queries, keys], (at) => {
      const value = rows[Math.floor(at / keys) % rows.length];
      return value < 0 || at % keys === 35 ? value : 0;
    });
    const hidden = tensor('bool', [2, 1, 1, 1, keys], (at) => Number(at % 47 === 46));
    const feeds = {
      q: floats(2, 3, 2, queries, 8),
      k: floats(2, 3, 1, 8, keys),
      v: floats(1, 3, 2, keys, 6),
      bias,
      hidden,
    };
    const nodes = [
      node('MatMul', 'q k', 'products'),
      node('Add', 'products bias', 'biased'),
      node('Where', 'hidden fill biased', 'scores'),
      node('Softmax', 'scores', 'weights', { axis: -1 }),
      node('MatMul', 'weights v', 'y'),
    ];
    await agrees(
      { nodes, feeds, initializers: { fill: scalar('float32', -9) }, outputs: ['y'] },
      kernel,
    );
  }
});

/** A step of GroupQueryAttention for samples that then have `lengths`. */
function step({ queries, lengths, past, size = 16, type = 'float32', sinks, norms }, attributes) {
  const batch = lengths.length;
  const numbers = (...dims) => random.tensor(type, dims);
  const total = Math.max(...lengths);
  const inputs = [
    ...[6, 2, 2].map((heads) => numbers(batch, queries, heads * size)),
    ...[0, 1].map(() => numbers(batch, 2, past, size)),
    tensor('int32', [batch], (at) => lengths[at] - 1),
    scalar('int32', total),
    ...[0, 1].map(() => constant(numbers(total + 80, 8))),
    ...(sinks ? [null, null, numbers(6)] : []),
    ...(norms ? [...Array(5).fill(null), numbers(size), numbers(size)] : []),
  ];
  const all = { num_heads: 6, kv_num_heads: 2, do_rotary: 1, ...attributes };
  return oneNode('com.microsoft.GroupQueryAttention', inputs, all, { outputs: 3 });
}

test('GroupQueryAttention turns, appends and attends', async () => {
  const one = { queries: 1, lengths: [71, 71], past: 70 };
  await agrees(step(one), 'decode');
  await agrees(step(one, { local_window_size: 5, rotary_interleaved: 1 }), 'decode');
  await agrees(step({ ...one, size: 22 }), 'decode');
  await agrees(step({ ...one, type: 'float16' }), 'decode');
  await agrees(step({ ...one, sinks: true }), 'decode');
  await agrees(step({ ...one, norms: true }), 'decode');
  await agrees(step({ ...one, lengths: [71, 9] }, { smooth_softmax: 1 }), 'decode');
  await agrees(step({ queries: 30, lengths: [35], past: 5 }, { local_window_size: 9 }), 'tiles');
  await agrees(step({ queries: 12, lengths: [12, 7], past: 0 }), 'tiles');
  // The two new keys fall in different splits.
  const long = { queries: 2, lengths: [1153], past: 1151, size: 64, sinks: true };
  await agrees(step(long), 'decode, split');
  // Only the keys in a sliding window are split, and a short window needs no second dispatch.
  await agrees(step(long, { local_window_size: 300 }), 'decode, split');
  await agrees(step(long, { local_window_size: 100 }), 'decode');
  // Each split has several tiles, and the merge several batches.
  const halves = { queries: 1, lengths: [2200], past: 2199, size: 80, type: 'float16' };
  await agrees(step(halves), 'decode, split');
});

test('with a kept cache a token is one dispatch, and new lengths compile nothing', async () => {
  const first = step({ queries: 40, lengths: [40], past: 0 });
  const free = ([name, { type, dims }]) => [name, { type, dims: dims.map((_, i) => name + i) }];
  const inputs = Object.fromEntries(Object.entries(first.feeds).map(free));
  using model = await load(modelOf({ ...first, inputs }), { device: 'gpu' });
  let [kept, plain, total] = [{}, {}, 0];
  const costs = [];
  for (const queries of [40, 1, 1, 1, 9, 1]) {
    total += queries;
    const { feeds } = step({ queries, lengths: [total], past: 0 });
    const after = ({ y1 = feeds.x3, y2 = feeds.x4 }) => ({ ...feeds, x3: y1, x4: y2 });
    const { dispatches, pipelines } = await counted(async () => {
      kept = await model.run(after(kept), { keep: ['y1', 'y2'] });
    });
    plain = await onCpu({ ...first, feeds: after(plain) });
    assertClose({ y0: kept.y0, y1: await kept.y1.read(), y2: await kept.y2.read() }, { ...plain });
    costs.push([dispatches, pipelines]);
  }
  assert.deepEqual(costs.slice(2), [
    [1, 0],
    [1, 0],
    [2, 0],
    [1, 0],
  ]);
});

test('MultiHeadAttention adds its bias, and follows a past', async () => {
  const padding = tensor('int32', [2, 8], (at) => Number(at % 7 > 0));
  const tokens = [0, 1, 2].map(() => floats(2, 3, 24));
  const inputs = [...tokens, floats(72), padding, null, floats(2, 2, 5, 12), floats(2, 2, 5, 12)];
  await agrees(
    oneNode('com.microsoft.MultiHeadAttention', inputs, { num_heads: 2 }, { outputs: 3 }),
    'decode',
  );
});

test('beams are followed through a cache of fixed size', async () => {
  const tokens = [0, 1, 2].map(() => floats(4, 1, 16));
  const cache = [floats(4, 2, 6, 8), floats(4, 2, 6, 8), tensor('int32', [1], [4])];
  const beams = tensor('int32', [2, 2, 6], (at) => Number(at % 5 < 2));
  const inputs = [...tokens, null, null, null, ...cache, beams];
  await agrees(
    oneNode('com.microsoft.MultiHeadAttention', inputs, { num_heads: 2 }, { outputs: 3 }),
    'decode',
  );
});

test('an optimised BERT layer with its mask needs one readback', async () => {
  const operator = (name, ...rest) => node(`com.microsoft.${name}`, ...rest);
  const testCase = {
    nodes: [
      operator(
        'EmbedLayerNormalization',
        ['ids', '', 'words', 'places', '', 'gain', 'shift', 'mask'],
        'x ends',
      ),
      operator('Attention', 'x weights bias ends', 'y', { num_heads: 2 }),
    ],
    feeds: {
      ids: tensor('int32', [2, 20], (at) => at % 9),
      mask: tensor('int32', [2, 20], (at) => Number(at < 33)),
    },
    initializers: {
      words: floats(9, 8),
      places: floats(20, 8),
      gain: floats(8),
      shift: floats(8),
      weights: floats(8, 24),
      bias: floats(24),
    },
    outputs: ['y'],
  };
  await agrees(testCase, 'tiles');
  assert.equal((await counted(() => run(testCase, { device: 'gpu' }))).readbacks, 1);
});

test('RotaryEmbedding takes positions in any order', async () => {
  const positions = tensor('int64', [2, 5], (at) => (at * 7) % 11);
  for (const interleaved of [0, 1]) {
    const inputs = [floats(2, 5, 42), floats(11, 5), floats(11, 5), positions];
    const attributes = { num_heads: 3, rotary_embedding_dim: 10, interleaved };
    await agrees(oneNode('RotaryEmbedding', inputs, attributes, { opset: 23 }), 'rotate');
  }
});

test('LinearAttention carries its state', async () => {
  // The last is so long that it takes several dispatches.
  for (const [tokens, depth, width] of [
    [6, 128, 24],
    [6, 69, 19],
    [2100, 4, 4],
  ]) {
    const small = (...dims) => tensor('float32', dims, (at) => Math.sin(at * at) / 4);
    const inputs = [
      floats(2, tokens, 4 * depth),
      small(2, tokens, 2 * depth),
      floats(2, tokens, 2 * width),
      floats(2, 2, depth, width),
      tensor('float32', [2, tokens, 2 * depth], (at) => -(at % 5) / 100),
      small(2, tokens, 2),
    ];
    const heads = { q_num_heads: 4, kv_num_heads: 2 };
    await agrees(
      oneNode('com.microsoft.LinearAttention', inputs, heads, { outputs: 2 }),
      'linear attention',
    );
  }
});

test('CausalConvWithState carries its state', async () => {
  const convolve = (x, past, attributes) =>
    oneNode(
      'com.microsoft.CausalConvWithState',
      [x, floats(35, 1, 4), floats(35), past],
      attributes,
      { outputs: 2 },
    );
  await agrees(convolve(floats(2, 35, 9), null, { activation: 'silu' }), 'causal conv');
  await agrees(
    convolve(floats(2, 1, 35), floats(2, 6, 35), { channels_last: 1, dilation: 2 }),
    'causal conv',
  );
});
