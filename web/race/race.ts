// The race itself: who goes when, and what is measured.
import { type Device, LinnetError, type Tensor, type Value } from 'linnet-onnx/worker';
import { numbersOf } from '../shared/numbers.ts';
import { report } from '../shared/status.ts';
import type { EngineName, Entry, FirstResult, Reply, Request } from './protocol.ts';

const ROUNDS = 3;
const ROUND_MILLISECONDS = 300;

export interface Score extends FirstResult {
  engine: EngineName;
  /** Of a run, in milliseconds. */
  times: number[];
  /** The distance from its own answer on the CPU, if the engines disagree on a GPU. */
  fromCpu?: number;
}

export const SAME_ANSWER = 1e-3;

/** Says in a sentence what onnxruntime-web would refuse with an error from deep inside. */
export function checkPeerTakes(name: string, type: string | null): void {
  if (!type || /^(float(16|32|64)|u?int(4|8|16|32|64)|bool|string)$/.test(type)) return;
  const kind = /^(sequence|map|optional)/.test(type) ? 'has only tensors' : 'lacks that type';
  const advice = 'Try this model in the Playground.';
  throw new Error(
    `"${name}" is a ${type}, and onnxruntime-web ${kind}, so there is no race. ${advice}`,
  );
}

const typeOf = (value: Value) =>
  Array.isArray(value) ? 'sequence' : value instanceof Map ? 'map' : (value?.type ?? null);

/** Starts a worker that lives until `signal` aborts, and returns the way to ask things of it. */
function startRunner(engine: EngineName, signal: AbortSignal) {
  const worker = new Worker('runner.js', { type: 'module' });
  signal.addEventListener('abort', () => worker.terminate());
  return <Result>(request: Request) =>
    new Promise<Result>((resolve, reject) => {
      const fail = (reason: string) => reject(new Error(`${engine} stopped: ${reason}`));
      signal.addEventListener('abort', () => reject(signal.reason));
      worker.onerror = ({ message }) => fail(message || 'its worker did not start');
      worker.onmessage = ({ data }: MessageEvent<Reply>) => {
        if ('result' in data) resolve(data.result as Result);
        else if (engine === 'Linnet' && data.code) reject(new LinnetError(data.code, data.error));
        else fail(data.error);
      };
      worker.postMessage(request);
    });
}

export type Scores = [own: Score, peer: Score];

/** Yields the scores so far after the first results, and again after each round. */
export async function* race(
  entry: Omit<Entry, 'engine'>,
  signal: AbortSignal,
): AsyncGenerator<Scores> {
  async function enter(engine: EngineName, device: Device = entry.device) {
    signal.throwIfAborted();
    report(`Starting ${engine}…`);
    const ask = startRunner(engine, signal);
    const score: Score = {
      engine,
      times: [],
      ...(await ask<FirstResult>({ ...entry, engine, device })),
    };
    // A model need not declare the types of its outputs.
    for (const [name, value] of Object.entries(score.outputs)) checkPeerTakes(name, typeOf(value));
    return { ask, score };
  }

  const runners = [await enter('Linnet'), await enter('onnxruntime-web')] as const;
  const scores: Scores = [runners[0].score, runners[1].score];
  if (entry.device === 'gpu' && worstDistance(...scores) >= SAME_ANSWER) {
    for (const score of scores) {
      const onCpu = await enter(score.engine, 'cpu').catch(() => undefined);
      score.fromCpu = onCpu && worstDistance(score, onCpu.score);
    }
  }
  yield scores;
  for (let round = 0; round <= ROUNDS; round++) {
    report(round ? `Round ${round} of ${ROUNDS}…` : 'Warming up…', (round + 0.5) / (ROUNDS + 1));
    for (const { ask, score } of runners) {
      const times = await ask<number[]>(ROUND_MILLISECONDS);
      if (round) score.times.push(...times);
    }
    yield scores;
  }
}

export const median = (values: number[]): number =>
  values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;

/** The relative L2 distance between two outputs; infinite if their shapes, words or NaNs differ. */
function distance(found: Tensor | undefined, wanted: Tensor): number {
  if (!found || `${found.dims}` !== `${wanted.dims}`) return Infinity;
  if (wanted.type === 'string') return `${found.data}` === `${wanted.data}` ? 0 : Infinity;
  const [values, references] = [numbersOf(found), numbersOf(wanted)];
  // Math.hypot does not overflow where squares of float64 would.
  let [error, size] = [0, 0];
  for (let index = 0; index < references.length; index++) {
    const [value, reference] = [Number(values[index]), Number(references[index])];
    if (!Object.is(value, reference)) error = Math.hypot(error, value - reference);
    if (Number.isFinite(reference)) size = Math.hypot(size, reference);
  }
  if (Number.isNaN(error)) return Infinity;
  return error === 0 ? 0 : error / size;
}

/** For each output, the farthest first. */
export const distances = (found: Score, wanted: Score): { name: string; apart: number }[] =>
  Object.entries(wanted.outputs)
    .map(([name, value]) => ({
      name,
      apart: distance(found.outputs[name] as Tensor, value as Tensor),
    }))
    .sort((a, b) => b.apart - a.apart);

const worstDistance = (found: Score, wanted: Score) => distances(found, wanted)[0]?.apart ?? 0;
