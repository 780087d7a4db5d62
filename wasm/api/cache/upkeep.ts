// Bounds the cache: evicts the least recently used copies, and removes what dead downloads left.
import { bytesOf, Copy, idOf, modelOf, removeCopy, type StoredCopy, timeOf } from './copy.js';
import { FirstFormCopy } from './first-form.js';
import type { Store } from './store.js';

const DEFAULT_MAX_BYTES = 8e9;
/** How long a download that was cut short waits to be resumed. */
const PARTIAL_MILLISECONDS = 7 * 24 * 3600_000;

/** Whole and partial copies, in both versions of the stored form. */
export async function allCopies(store: Store): Promise<StoredCopy[]> {
  return (await Promise.all([Copy.all(store), FirstFormCopy.all()])).flat();
}

/** Runs `action` unless the model is being downloaded, and says whether it did. */
export async function unlessLocked(store: Store, model: string, action: () => Promise<void>) {
  const release = await store.tryLock(model);
  if (release) await action().finally(release);
  return !!release;
}

async function evict(store: Store, copy: StoredCopy): Promise<boolean> {
  if (!copy.isWhole) return unlessLocked(store, modelOf(copy.id), () => copy.remove());
  await copy.remove();
  return true;
}

const totalOf = (copies: StoredCopy[]) => copies.reduce((sum, copy) => sum + bytesOf(copy), 0);
const byLastUse = (a: StoredCopy, b: StoredCopy) => a.used - b.used;

/** The default leaves room beside a very large model, for the other models of its pipeline. */
export async function enforceBudget(kept: Copy, maxBytes?: number): Promise<void> {
  const copies = await allCopies(kept.store);
  const budget = maxBytes ?? Math.max(DEFAULT_MAX_BYTES, 2 * Math.max(...copies.map(bytesOf)));
  let total = totalOf(copies);
  for (const copy of copies.sort(byLastUse)) {
    if (total <= budget) break;
    if (copy.id !== kept.id && (await evict(kept.store, copy))) total -= bytesOf(copy);
  }
}

export function isStorageFull(error: unknown): boolean {
  const { name, code } = Object(error);
  return name === 'QuotaExceededError' || code === 'ENOSPC' || code === 'EDQUOT';
}

/**
 * Evicts one other model after a write of `refused` bytes has failed, unless all of them together
 * would not make room for the `needed` bytes. The model's own old version stays, for use offline.
 */
export async function makeRoom(writing: Copy, refused: number, needed: number): Promise<boolean> {
  const { store, files } = writing;
  const others = (await allCopies(store)).filter((copy) => copy.files[0]?.url !== files[0]?.url);
  // Browsers overstate what is free, to hide the size of the disk.
  const free = Math.min(refused, await store.freeBytes().catch(() => refused));
  if (free + totalOf(others) < needed) return false;
  for (const copy of others.sort(byLastUse)) if (await evict(store, copy)) return true;
  return false;
}

export const isWorthResuming = ({ files }: Copy): boolean =>
  files.some(({ resumable, size }) => resumable && size);

/** Removes what no load will read again: damaged copies, and downloads that will not be resumed. */
export async function tidy(store: Store): Promise<void> {
  const whole = (await Copy.all(store)).filter(({ isWhole }) => isWhole);
  const wholeIds = new Set(whole.map(({ id }) => id));
  const others = (await store.names()).filter((name) => !wholeIds.has(idOf(name)));
  const isWanted = (partial: Copy) =>
    isWorthResuming(partial) &&
    Date.now() - partial.used < PARTIAL_MILLISECONDS &&
    !whole.some(({ id }) => modelOf(id) === modelOf(partial.id) && timeOf(id) > timeOf(partial.id));
  for (const model of new Set(others.map(modelOf).filter(Boolean))) {
    // Taking the lock also removes one that a dead process has left.
    await unlessLocked(store, model, async () => {
      const ids = new Set(
        (await store.names()).filter((name) => modelOf(name) === model).map(idOf),
      );
      for (const copy of await Copy.all(store, model)) {
        if (copy.isWhole || isWanted(copy)) ids.delete(copy.id);
      }
      for (const id of ids) if (id) await removeCopy(store, `${id}.manifest`);
    });
  }
  await FirstFormCopy.tidy();
}
