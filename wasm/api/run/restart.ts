// The one policy for starting a failed run again: which failures have a remedy, and how the feeds
// are kept as they were at the call.
import { type ElementType, elementType, type NumberArray, SEQUENCE, STRING } from '../elements.js';
import type { Engine } from '../engine.js';
import { LinnetError } from '../error.js';
import type { Feeds, Tensor } from '../types.js';
import { type Checked, snapshot } from './feeds.js';
import type { EngineKeeper } from './keeper.js';
import { type Hold, letGo } from './kept.js';
import type { Run } from './plan.js';
import type { Reclaim } from './reclaim.js';
import { readValue, writeValue } from './values.js';

export type Remedy = 'one thread' | 'feeds outside' | 'no spare room' | Reclaim;

/** Copying more than this would noticeably slow a run. */
const MOST_COPIED_ELEMENTS = 2 ** 22;

/**
 * Whether to start the run again, after ending its attempt with `end` and applying a remedy. Each
 * remedy is tried once, the cheapest first.
 *
 * - If a worker thread has stalled, the run uses one thread.
 * - If memory has run out, remembered caches are evicted. Then the run holds its feeds outside the
 *   engine, then it gives its kept outputs no spare room, and then dropped tensors are collected.
 *
 * A failed GPU has no remedy within its model. load/fallback.ts moves to another, with `readFeeds`.
 */
export function mayRestart(
  run: Run,
  error: unknown,
  keeper: EngineKeeper,
  end: () => void,
  mayWait: boolean,
): boolean | Promise<boolean> {
  if (!(error instanceof LinnetError) || error.fault === 'gpu') return false;
  if (error.fault !== 'thread' && error.code !== 'OUT_OF_MEMORY') return false;
  end();
  run.early.clear();
  const isNew = (remedy: Remedy) => !run.remedies.has(remedy) && !!run.remedies.add(remedy);
  if (error.fault === 'thread') return run.feedsAre !== 'lost' && isNew('one thread');

  const economize = () =>
    (isNew('feeds outside') && moveFeedsOut(run, keeper)) ||
    (run.kept.size > 0 && isNew('no spare room'));
  if (!mayWait || !keeper.hasOthers(run)) {
    return run.feedsAre !== 'lost' && ((isNew('evict') && keeper.evict?.()) || economize());
  }
  try {
    if (run.feedsAre === 'borrowed') copyFeeds(run);
  } catch {
    run.feedsAre = 'lost'; // JavaScript has no room for them either
  }
  const reclaims = async (method: Reclaim) => isNew(method) && keeper.reclaim(method);
  // Even a run that cannot start again frees what it can, for the next one.
  return (async () =>
    ((await reclaims('evict')) || economize() || (await reclaims('collect'))) &&
    run.feedsAre !== 'lost')();
}

export function copyFeeds(run: Run): void {
  for (const feed of run.feeds) feed.value = snapshot(feed.value);
  run.feedsAre = 'held';
}

function elementCount({ data }: Checked): number {
  if (!Array.isArray(data)) return data.length;
  return (data as Checked[]).reduce((sum, item) => sum + (item?.data ? elementCount(item) : 1), 0);
}

const couldRestart = (run: Run, engine: Engine) =>
  engine.isThreaded || run.kept.size > 0 || run.returnsFeeds;

/**
 * Called before a run lets other code in. On the CPU that is only after a time slice, so a copy of
 * bounded size is small beside the run.
 */
export function holdFeeds(run: Run, engine: Engine): void {
  if (run.feedsAre !== 'borrowed') return;
  const count = run.feeds.reduce((sum, { value }) => sum + elementCount(value), 0);
  if (run.returnsFeeds || (couldRestart(run, engine) && count <= MOST_COPIED_ELEMENTS))
    copyFeeds(run);
  else run.feedsAre = 'lost';
}

/**
 * A run on the GPU always waits, and copies all its feeds into the engine first. Holding on to those
 * tensors keeps the feeds with no second copy: no operator writes over a tensor that is shared.
 */
export function holdFeedsInEngine(run: Run, engine: Engine, keeper: EngineKeeper): void {
  if (
    run.feedsAre !== 'borrowed' ||
    run.remedies.has('feeds outside') ||
    !couldRestart(run, engine)
  )
    return;
  for (const feed of run.feeds) {
    const { type, dims, wasKept, kept } = feed.value;
    if (wasKept || kept) continue;
    // The engine's strings do not outlast an attempt.
    if (type === STRING || type >= SEQUENCE) {
      feed.value = snapshot(feed.value);
      continue;
    }
    const { name } = elementType(type) as ElementType;
    const hold = keeper.hold(writeValue(engine, feed.value), name, [...dims]);
    feed.value = { type, dims: hold.dims, data: [] };
    keeper.feed(run, feed.value, hold);
  }
  run.feedsAre = 'held';
}

/** Undoes that, since such a tensor holds its buffer on the GPU too. Says whether there were any. */
function moveFeedsOut(run: Run, keeper: EngineKeeper): boolean {
  const held = run.feeds.filter(({ value }) => value.kept && !value.wasKept);
  for (const feed of held) {
    const { type, dims, kept } = feed.value;
    const [hold] = run.holds.splice(
      run.holds.findIndex(({ id }) => id === kept),
      1,
    ) as [Hold];
    feed.value = { type, dims, data: (keeper.lend(hold) as Tensor).data as NumberArray };
    letGo(hold);
  }
  return held.length > 0;
}

/** The feeds of a run on the GPU as they were at the call, but for kept tensors and sequences. */
export function readFeeds(run: Run, engine: Engine): Feeds {
  const readable = run.feeds.filter(({ value }) => !value.wasKept && value.type !== SEQUENCE);
  const entries = readable.map(({ name, value }) => {
    const tensor = writeValue(engine, value);
    try {
      return [name, readValue(engine, tensor)];
    } finally {
      engine.exports.releaseTensor(tensor);
    }
  });
  return Object.fromEntries(entries);
}
