// Races language models' prompts and steps against native onnxruntime, run from Python.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { inspect, load } from 'linnet-onnx';
import { InferenceSession, Tensor } from 'linnet-onnx/ort';
import { distance } from '../support/compare.js';
import { nativePeerPython, root } from '../support/toolchain.js';
import { tensor } from '../support/types.js';
import { emptyState, textOf, timeText } from './decoders.js';
import { median } from './measure.js';
import { figure, markdown, times } from './report.js';

const [WARM_UP_LENGTH, STEPS] = [64, 32];

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));

async function openMain({ source, threads, state }) {
  const loaded = await load(source, { threads });
  const keep = state.map(({ present }) => present);
  return { run: (feeds) => loaded.run(feeds, { keep }), close: () => loaded.dispose() };
}

async function openOrt({ source, threads }) {
  const session = await InferenceSession.create(source, { intraOpNumThreads: threads });
  const tensorOf = (feed) =>
    feed instanceof Tensor ? feed : new Tensor(feed.type, feed.data, feed.dims);
  return {
    run: (feeds) => session.run(mapValues(feeds, tensorOf)),
    close: () => session.release(),
  };
}

async function onLinnet(open, job) {
  const { run, close } = await open(job);
  const results = [];
  for (const text of job.texts) results.push(await timeText(run, job.state, text));
  await close();
  return results;
}

function onNative(job) {
  const listed = (_, value) => (value instanceof BigInt64Array ? Array.from(value, Number) : value);
  const options = { input: JSON.stringify(job, listed), maxBuffer: 2 ** 26 };
  const script = join(root, 'tests/bench/native.py');
  return JSON.parse(execFileSync(nativePeerPython(), ['-I', '-B', script], options));
}

/** Tokens a second, of the prompt and of generation, from one text's times in each round. */
export const tokenRates = (length, rounds) => [
  (1000 * length) / median(rounds.map(([prompt]) => prompt)),
  1000 / median(rounds.map(([, ...steps]) => median(steps))),
];

async function race({ name, create, sizes, lengths, tolerance }, threads, rounds) {
  const source = await create();
  const { inputs } = await inspect(source);
  const texts = [WARM_UP_LENGTH, ...lengths].map((length) => textOf(inputs, length, STEPS));
  const job = { source, threads, state: emptyState(inputs, sizes), texts };
  const [ours, theirs, throughOrt] = [[], [], []];
  let peer;
  for (let round = 0; round < rounds; round++) {
    console.error(`measuring ${name}, round ${round + 1} of ${rounds}`);
    throughOrt.push((await onLinnet(openOrt, job)).slice(1));
    ours.push((await onLinnet(openMain, job)).slice(1));
    const native = onNative(job);
    theirs.push(native.texts.slice(1));
    peer = native.version;
  }

  return lengths.map((length, at) => {
    const [own, native, ort] = [ours, theirs, throughOrt].map((all) =>
      tokenRates(
        length,
        all.map((results) => results[at].times),
      ),
    );
    const { logits } = ours[0][at];
    const apart = distance(logits, tensor(logits.type, logits.dims, theirs[0][at].logits));
    const agrees = apart <= tolerance;
    const rates = (i) => [figure(own[i]), figure(native[i]), times(own[i] / native[i])];
    const shown = apart.toExponential(1) + (agrees ? '' : ' TOO FAR');
    return {
      peer,
      agrees,
      cells: [name, `${length}`, ...rates(0), ...rates(1), figure(ort[1]), shown],
    };
  });
}

/** Resolves to `{ peer, table, agrees }`, where `peer` is onnxruntime's version. */
export async function languageRace(models, threads, rounds) {
  const rows = [];
  for (const model of models) rows.push(...(await race(model, threads, rounds)));
  const beside = (what) => [what, 'Native', 'Ratio'];
  const head = ['Tokens a second', 'Length', ...beside('Prompt'), ...beside('Generation')];
  return {
    peer: rows[0].peer,
    table: markdown([[...head, 'Through ort', 'Distance'], ...rows.map(({ cells }) => cells)]),
    agrees: rows.every(({ agrees }) => agrees),
  };
}
