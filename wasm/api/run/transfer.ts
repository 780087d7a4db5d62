// Hands a run to the engine, and takes its results back.
import type { Engine, Pointer } from '../engine.js';
import type { EngineKeeper } from './keeper.js';
import type { Kept } from './kept.js';
import type { Run } from './plan.js';
import { deferFeed, keepValue, readValue, writeValue } from './values.js';

/** `mayDefer` says that the run is resumed before any other code can change its feeds. */
export function beginRun(engine: Engine, run: Run, mayDefer: boolean): void {
  const { feeds, outputs, kept, profile = false, fetches, remedies } = run;
  const { exports } = engine;
  for (const { index, value } of feeds) {
    if (mayDefer && !engine.player && deferFeed(engine, index, value)) continue;
    exports.feed(index, writeValue(engine, value));
  }
  for (const output of outputs) exports.want(output);
  for (const output of kept) exports.keep(output, !remedies.has('no spare room'));
  engine.player?.rewind(profile);
  engine.check(fetches ? exports.startFetch(fetches.id) : exports.start(profile));
}

export function collectResults(
  engine: Engine,
  { outputs, kept, early, profile, fetches }: Run,
  outputNames: string[],
  keeper: EngineKeeper,
): unknown {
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
      : (early.get(index) ?? readValue(engine, tensor));
  try {
    return Object.fromEntries(
      outputs.map((index) => [outputNames[index], outputOf(index, exports.output(index))]),
    );
  } catch (error) {
    for (const tensor of made) tensor.dispose();
    throw error;
  }
}
