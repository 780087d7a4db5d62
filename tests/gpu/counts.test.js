// What whole models ask of the GPU. `npm run bench -- --gpu` prints both engines' counts.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { nodeHost } from '../bench/hosts.js';
import { decode, keptBy } from '../support/decoding.js';
import { counted, withoutArithmetic } from '../support/gpu.js';
import { gpuModels, resized } from '../support/gpu-models.js';
import { feedsOf, pathOf } from '../support/models.js';

// The most that a steady run may take.
const DISPATCHES = {
  'bge-small-fp32': 92,
  'blazeface-back': 74,
  'dddd-det': 107,
  'dddd-ocr-int8': 79,
  'ppocr-cls': 75,
  'ppocr-det': 95,
  'ppocr-rec': 61,
  'llama-135m-4-bit': 213,
};

// For the models that take any size: a few that make the variants, and others in between.
const strip = (channels, height) => (width) => [1, channels, height, width];
const SIZES = {
  'bge-small-fp32': {
    dims: (n) => [1, n],
    few: [3, 9, 40, 512],
    others: [2, 13, 31, 64, 77, 200, 333],
  },
  'dddd-ocr-int8': { dims: strip(1, 64), few: [40, 500], others: [57, 100, 131, 256, 333] },
  'ppocr-cls': { dims: strip(3, 48), few: [48, 640], others: [64, 100, 131, 256, 333] },
  'ppocr-rec': { dims: strip(3, 48), few: [48, 1280], others: [64, 100, 131, 256, 333, 800] },
  'ppocr-det': {
    dims: (n) => [1, 3, n, n + 32],
    few: [64, 960],
    others: [96, 160, 256, 352, 608, 736],
  },
  'llama-135m-4-bit': { few: [2, 3, 40, 512], others: [13, 31, 77, 200, 333] },
};

async function check(model) {
  using loaded = await load(await pathOf(model), { device: 'gpu' });
  let last;
  async function run(feeds) {
    let outputs;
    last = await counted(async () => {
      outputs = await loaded.run(feeds, { keep: keptBy(model) });
    });
    return outputs;
  }
  const { dims, few = [], others = [] } = SIZES[model.name] ?? {};
  const runAt = (size) =>
    model.decoder
      ? decode(run, model, [size ?? 8, 1, 1, 1])
      : run(feedsOf(size ? resized(model, dims(size)) : model));

  await runAt();
  await runAt();
  const most = DISPATCHES[model.name];
  assert.equal(last.readbacks, 1);
  assert.ok(last.dispatches <= most, `${last.dispatches} dispatches`);

  for (const size of few) await runAt(size);
  const compiling = [];
  for (const size of others) {
    if ((await counted(() => runAt(size))).pipelines) compiling.push(size);
  }
  assert.deepEqual(compiling, []);
}

for (const model of gpuModels) {
  test(`${model.name} has one readback and few dispatches, and new sizes compile nothing`, () =>
    withoutArithmetic(() => check(model)));
}

test('each model takes fewer dispatches than the peer, and 0.55 of them in the mean', async (t) => {
  process.env.DAWN = 'backend=null'; // for the processes that count
  const shares = [];
  // The peer cannot run these two there. It reads shapes back for one, and the other takes more
  // storage buffers than the null back end has.
  const isCounted = ({ name, decoder }) => name !== 'ppocr-rec' && !decoder;
  for (const model of gpuModels.filter(isCounted)) {
    const job = { source: await pathOf(model), feed: model.feed, onGpu: true, countsOnly: true };
    const [own, peer] = await Promise.all(
      ['linnet', 'peer'].map((engine) => nodeHost().measure({ ...job, engine })),
    );
    t.diagnostic(`${model.name}: ${own.dispatches} against ${peer.dispatches}`);
    assert.ok(own.dispatches > 0 && own.dispatches < peer.dispatches, model.name);
    shares.push(own.dispatches / peer.dispatches);
  }
  assert.ok(shares.reduce((a, b) => a * b) ** (1 / shares.length) <= 0.55);
});
