// The race itself: who goes when, and what is measured.
import { LinnetError, type Tensor, toFloat32 } from 'linnet-onnx/worker';
import { report } from '../shared/status.ts';
import type { EngineName, Entry, FirstResult, Reply, Request } from './protocol.ts';

const ROUNDS = 3;
const ROUND_MILLISECONDS = 300;

export interface Score extends FirstResult {
  engine: EngineName;
  /** Of a run, in milliseconds. */
  times: number[];
}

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
  async function enter(engine: EngineName) {
    signal.throwIfAborted();
    report(`Starting ${engine}…`);
    const ask = startRunner(engine, signal);
    const score: Score = { engine, times: [], ...(await ask<FirstResult>({ ...entry, engine })) };
    return { ask, score };
  }

  const runners = [await enter('Linnet'), await enter('onnxruntime-web')] as const;
  const scores: Scores = [runners[0].score, runners[1].score];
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
export function distance(found: Tensor | undefined, wanted: Tensor): number {
  if (!found || `${found.dims}` !== `${wanted.dims}`) return Infinity;
  if (wanted.type === 'string') return `${found.data}` === `${wanted.data}` ? 0 : Infinity;
  const values = toFloat32(found);
  let [error, size] = [0, 0];
  toFloat32(wanted).forEach((value, index) => {
    if (!Object.is(values[index], value)) error += ((values[index] as number) - value) ** 2;
    if (Number.isFinite(value)) size += value ** 2;
  });
  if (Number.isNaN(error)) return Infinity;
  return error === 0 ? 0 : Math.sqrt(error / size);
}
