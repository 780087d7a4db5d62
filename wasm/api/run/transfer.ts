// Hands a job to the engine, and takes its results back.
import type { Engine, Pointer } from '../engine.js';
import { askForToken } from './decoding.js';
import type { Keeper, Kept } from './kept.js';
import type { Job } from './plan.js';
import { keepValue, promiseFeed, readValue, writeValue } from './values.js';

/** `goesOn` says that the run is resumed before any other code can change its feeds. */
export function beginJob(engine: Engine, job: Job, goesOn: boolean): void {
  const { feeds, outputs, kept, profile = false, fetches, frugal, cuts, sample } = job;
  const { exports } = engine;
  for (const [input, value] of feeds) {
    const cut = cuts?.get(input);
    if (goesOn && !cut && !engine.player && promiseFeed(engine, input, value)) continue;
    const tensor = writeValue(engine, value);
    exports.feed(input, cut ? engine.check(exports.shortenTensor(tensor, ...cut)) : tensor);
  }
  if (sample) askForToken(engine, ...sample);
  for (const output of outputs) exports.want(output);
  for (const output of kept) exports.keep(output, !frugal);
  engine.player?.rewind(profile);
  engine.check(fetches ? exports.startFetch(fetches.id) : exports.start(profile));
}

export function collectJob(
  engine: Engine,
  job: Job,
  outputNames: string[],
  keeper: Keeper,
): unknown {
  const { feeds, outputs, kept, early, profile, fetches, held } = job;
  const { exports } = engine;
  if (profile) {
    for (const time of engine.player?.times ?? []) exports.addGpuTime(...time);
    return JSON.parse(engine.text(engine.check(exports.profile())));
  }
  if (fetches) return readValue(engine, exports.output(0));
  const made: Kept[] = [];
  const outputOf = (index: number, tensor: Pointer) =>
    kept.has(index)
      ? keepValue(engine, tensor, keeper, made)
      : (early?.get(index) ?? readValue(engine, tensor));
  try {
    const entries = outputs.map((index) => [
      outputNames[index],
      outputOf(index, exports.output(index)),
    ]);
    for (const [input, value] of held?.size ? feeds : []) {
      if (!held?.has(input)) continue;
      const tensor = writeValue(engine, value);
      entries.push([held.get(input), keepValue(engine, tensor, keeper, made)]);
      exports.releaseTensor(tensor);
    }
    return Object.fromEntries(entries);
  } catch (error) {
    for (const tensor of made) tensor.dispose();
    throw error;
  }
}
