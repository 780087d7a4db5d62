// Prefix caching: each model remembers the caches of its latest texts, so that the next turn of a
// chat reads only what is new. The least recently used go first, and all go when memory runs out.
import type { AsyncModel } from '../types.js';
import type { Cache } from './cache.js';

/** What a token was read as: its id, or for a row of media a string that names that row. */
export type Key = number | string;

interface Entry {
  keys: Key[];
  embed: AsyncModel | undefined;
  cache: Cache;
}

const MOST_ENTRIES = 8;
/** For all but the latest, which is always kept. */
const MOST_BYTES = 512 * 2 ** 20;
/** An entry is not kept beside a new text for the sake of a last part that is this small a share. */
const SPARE_SHARE = 1 / 8;

/** The latest first. */
const histories = new WeakMap<AsyncModel, Entry[]>();

function drop(entries: Entry[], start = 0, count = Infinity): boolean {
  const dropped = entries.splice(start, count);
  for (const { cache } of dropped) cache.dispose();
  return dropped.length > 0;
}

/** Frees the caches that the model remembers for the next turns of its chats. */
export function forget(model: AsyncModel): void {
  drop(histories.get(model) ?? []);
}

function sharedLength(entry: Entry, keys: Key[], embed: AsyncModel | undefined): number {
  let shared = 0;
  while (entry.embed === embed && shared < keys.length && entry.keys[shared] === keys[shared])
    shared++;
  return shared;
}

/** A cache of the longest remembered prefix of `keys`, if that has at least `least` tokens. */
export function recall(
  model: AsyncModel,
  embed: AsyncModel | undefined,
  keys: Key[],
  least: number,
): Cache | undefined {
  const entries = histories.get(model) ?? [];
  const lengths = entries.map((entry) => {
    const shared = sharedLength(entry, keys, embed);
    return shared === entry.keys.length || entry.cache.isCroppable ? shared : 0;
  });
  const length = Math.max(0, ...lengths);
  if (length < Math.max(least, 1)) return;
  const index = lengths.indexOf(length);
  const { cache } = entries[index] as Entry;
  const copy = cache.copy(length);
  // The new text will serve for this one, unless it cannot be cropped to it again.
  if (cache.isCroppable && length >= (1 - SPARE_SHARE) * cache.length) drop(entries, index, 1);
  else entries.unshift(...entries.splice(index, 1));
  return copy;
}

/** Takes over a cache of one sequence, which holds the first of `keys`. */
export function remember(
  model: AsyncModel,
  embed: AsyncModel | undefined,
  keys: Key[],
  cache: Cache,
): void {
  const entries = histories.get(model) ?? [];
  histories.set(model, entries);
  const added = { keys: keys.slice(0, cache.length), embed, cache };
  for (let index = entries.length; index--; ) {
    const entry = entries[index] as Entry;
    const isPrefix = sharedLength(entry, added.keys, embed) === entry.keys.length;
    if (isPrefix && (cache.isCroppable || entry.keys.length === cache.length))
      drop(entries, index, 1);
  }
  let bytes = 0;
  for (let index = 0; index < entries.length; ) {
    const size = (entries[index] as Entry).cache.bytes;
    if (index < MOST_ENTRIES - 1 && bytes + size <= MOST_BYTES)
      [index, bytes] = [index + 1, bytes + size];
    else drop(entries, index, 1);
  }
  entries.unshift(added);
  const [tensor] = cache.tensors.values();
  if (tensor) tensor.use().hold.keeper.evict = drop.bind(null, entries);
}
