// Races a language model's prompt and steps against native onnxruntime, run from Python.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { load } from 'linnet-onnx';
import { InferenceSession, Tensor } from 'linnet-onnx/ort';
import { distance } from '../support/compare.js';
import { decode, keptBy } from '../support/decoding.js';
import { randomLlama } from '../support/random-llama.js';
import { nativePeerPython, root } from '../support/toolchain.js';
import { median } from './measure.js';
import { figure, markdown, times } from './report.js';

const [WARM_UP_LENGTH, LENGTHS, STEPS] = [64, [64, 2048], 32];
// Both round their activations to 8 bits, and a rounding that flips grows through the layers.
const TOLERANCE = 0.01;

const model = randomLlama('llama-135m-4-bit-level-4', {
  ...{ layers: 30, width: 576, heads: 9, sharedHeads: 3, inner: 1536 },
  accuracyLevel: 4,
});

async function openMain(source, threads) {
  const loaded = await load(source, { threads });
  const keep = keptBy(model);
  return { run: (feeds) => loaded.run(feeds, { keep }), close: () => loaded.dispose() };
}

async function openOrt(source, threads) {
  const session = await InferenceSession.create(source, { intraOpNumThreads: threads });
  const tensorOf = (feed) =>
    feed instanceof Tensor ? feed : new Tensor(feed.type, feed.data, feed.dims);
  const run = (feeds) =>
    session.run(
      Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, tensorOf(feed)])),
    );
  return { run, close: () => session.release() };
}

/** For each length, `{ steps, times, logits }`: the ids and time of each run, and the last logits. */
async function onLinnet({ run, close }) {
  const texts = [];
  for (const length of [WARM_UP_LENGTH, ...LENGTHS]) {
    const text = { steps: [], times: [] };
    async function timedRun(feeds) {
      text.steps.push(Array.from(feeds.input_ids.data, Number));
      const began = performance.now();
      const outputs = await run(feeds);
      text.times.push(performance.now() - began);
      return outputs;
    }
    const { logits } = await decode(timedRun, model, [length, ...Array(STEPS).fill(1)]);
    texts.push({ ...text, logits });
  }
  await close();
  return texts;
}

function onNative(job) {
  const options = { input: JSON.stringify(job), maxBuffer: 2 ** 26 };
  const script = join(root, 'tests/bench/native.py');
  return JSON.parse(execFileSync(nativePeerPython(), ['-I', '-B', script], options));
}

/** Tokens a second, of the prompt and of generation, from one text's times in each round. */
export const tokenRates = (length, rounds) => [
  (1000 * length) / median(rounds.map(([prompt]) => prompt)),
  1000 / median(rounds.map(([, ...steps]) => median(steps))),
];

/** Resolves to `{ peer, table, agrees }`, where `peer` is onnxruntime's version. */
export async function languageRace(threads, rounds) {
  const source = await model.create();
  const [ours, theirs, throughOrt] = [[], [], []];
  let peer;
  for (let round = 0; round < rounds; round++) {
    console.error(`round ${round + 1} of ${rounds}`);
    const texts = await onLinnet(await openMain(source, threads));
    throughOrt.push((await onLinnet(await openOrt(source, threads))).slice(1));

    const native = onNative({
      source,
      threads,
      decoder: model.decoder,
      texts: texts.map(({ steps }) => steps),
    });
    ours.push(texts.slice(1));
    theirs.push(native.texts.slice(1));
    peer = native.version;
  }

  const lines = [['Tokens a second', 'Linnet', 'Native', 'Ratio', 'Distance', 'Through ort']];
  let agrees = true;
  for (const [at, length] of LENGTHS.entries()) {
    const [own, native, ort] = [ours, theirs, throughOrt].map((all) =>
      tokenRates(
        length,
        all.map((texts) => texts[at].times),
      ),
    );
    const { logits } = ours[0][at];
    const apart = distance(logits, { ...logits, data: Float32Array.from(theirs[0][at].logits) });
    agrees &&= apart <= TOLERANCE;
    const cells = (i) => [figure(own[i]), figure(native[i]), times(own[i] / native[i])];
    const shown = apart.toExponential(1) + (apart <= TOLERANCE ? '' : ' TOO FAR');
    lines.push(
      [`A prompt of ${length}`, ...cells(0), '', figure(ort[0])],
      [`Generation after ${length}`, ...cells(1), shown, figure(ort[1])],
    );
  }
  return { peer, table: markdown(lines), agrees };
}
