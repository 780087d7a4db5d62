// tests/ops/experts.test.js has the many forms of these operators, and runs on the GPU too.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { constant, modelOf, oneNode, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { assertClose, createRandom, tensor } from '../support/onnx.js';

const random = createRandom(1);
const EXPERTS = 5;
// Each kernel, with counts of tokens that take it.
const KERNELS = { rows: [5, 11], tiles: [230, 40] };

/** `caseOf(tokens)` gives cases that differ only in their feeds. */
async function assertAgrees(caseOf) {
  const first = caseOf(1);
  const inputs = Object.entries(first.feeds).map(([name, { type }]) => [name, type]);
  const bytes = modelOf({ ...first, inputs: Object.fromEntries(inputs) });
  using cpu = await load(bytes);
  using gpu = await load(bytes, { device: 'gpu' });
  for (const [expected, counts] of Object.entries(KERNELS)) {
    for (const [turn, tokens] of counts.entries()) {
      const { feeds } = caseOf(tokens);
      const { pipelines, readbacks } = await counted(async () =>
        assertClose({ ...(await gpu.run(feeds)) }, { ...(await cpu.run(feeds)) }),
      );
      assert.equal(readbacks, 1);
      if (turn) assert.equal(pipelines, 0);
      const [{ device, kernel }] = await gpu.profile(feeds);
      assert.deepEqual([device, kernel], ['gpu', expected]);
    }
  }
}

const small = (type, dims) => constant(random.tensor(type, dims, { min: -0.1, max: 0.1 }));
// Few values, so that scores tie.
const scores = (tokens) => tensor('float32', [tokens, EXPERTS], () => random.int(-2, 2));

for (const use_sparse_mixer of [0, 1]) {
  test(`MoE${use_sparse_mixer ? ' with the sparse mixer' : ''} runs on the GPU`, () => {
    const layers = [[37, 18], [37], [18, 37], [18]].map((dims) =>
      small('float32', [EXPERTS, ...dims]),
    );
    const attributes = { k: 2, activation_type: 'silu', use_sparse_mixer };
    return assertAgrees((tokens) => {
      const inputs = [random.tensor('float32', [tokens, 18]), scores(tokens), ...layers];
      return oneNode('com.microsoft.MoE', inputs, attributes);
    });
  });
}

for (const bits of [3, 4]) {
  test(`QMoE of ${bits} bits runs on the GPU`, () => {
    const fields = (n, count) =>
      constant(random.tensor('uint8', [EXPERTS, n, Math.ceil((count * bits) / 8)]));
    const layer = (k, n) => [
      fields(n, k),
      small('float32', [EXPERTS, n, k / 32]),
      small('float32', [EXPERTS, n]),
    ];
    const layers = [
      ...layer(96, 64),
      ...layer(32, 96),
      null,
      null,
      null,
      fields(64, 3),
      fields(96, 1),
    ];
    const gating = { activation_type: 'swiglu', swiglu_fusion: 1 };
    const attributes = { k: 2, expert_weight_bits: bits, block_size: 32, ...gating };
    return assertAgrees((tokens) => {
      const x = random.tensor('float32', [tokens, 96], { min: -0.2, max: 0.2 });
      return oneNode('com.microsoft.QMoE', [x, scores(tokens), ...layers], attributes);
    });
  });
}

function grouped(type, transB, choices) {
  const weights = small(type, transB ? [EXPERTS, 38, 20] : [EXPERTS, 20, 38]);
  const inputs = [
    random.tensor(type, [choices.dims[0], 20]),
    weights,
    choices,
    small(type, [EXPERTS, 38]),
  ];
  return oneNode('GroupedMatMul', inputs, { transB }, { opset: 29 });
}

for (const [type, transB, indices] of [
  ['float32', 0, 'int64'],
  ['float16', 1, 'int32'],
]) {
  test(`GroupedMatMul of ${type} runs on the GPU`, () =>
    // One expert has no rows.
    assertAgrees((tokens) =>
      grouped(type, transB, random.tensor(indices, [tokens, 2], { min: 1, max: 4 })),
    ));
}

test('GroupedMatMul refuses a group that does not exist, in either kernel', async () => {
  for (const [tokens, group] of [
    [1, -1],
    [40, 2 ** 32],
    [40, EXPERTS],
  ]) {
    const choices = tensor('int64', [tokens, 2], (at) => (at === 1 ? group : 0));
    const message = new RegExp(`has ${group}, but there are 5 groups`);
    await assert.rejects(run(grouped('float32', 0, choices), { device: 'gpu' }), message);
  }
});
