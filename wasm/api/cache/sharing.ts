// Lets one tab or process download a model, while the others wait for its copy.
import { abortable, now } from '../host.js';
import type { Progress } from '../types.js';
import { bytesOf, Copy } from './copy.js';
import type { Release } from './lock.js';
import type { Store } from './store.js';

const POLL_MILLISECONDS = 100;
/** A download that stores nothing for so long is not worth waiting for. */
const STALL_MILLISECONDS = 30_000;

/**
 * Waits for the model's lock, and reports the progress of whoever holds it. It resolves to null if
 * the holder has stalled or the host has no locks, and the caller then downloads alone.
 */
export async function takeTurn(
  store: Store,
  model: string,
  signal: AbortSignal | undefined,
  onProgress: (progress: Progress) => void,
): Promise<Release | null> {
  let seen = 0;
  let deadline = now() + STALL_MILLISECONDS;
  while (now() < deadline) {
    const release = await store.tryLock(model).catch(() => undefined);
    if (release !== null) return release ?? null;
    await abortable(new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS)), signal);
    const copies = await Copy.all(store, model).catch(() => []);
    const partial = copies.find(({ isWhole }) => !isWhole);
    if (partial && bytesOf(partial) !== seen) {
      seen = bytesOf(partial);
      deadline = now() + STALL_MILLISECONDS;
      const total = partial.files.reduce((sum, { version }) => sum + (version.length || NaN), 0);
      onProgress({ loaded: seen, total: total >= seen ? total : null });
    }
  }
  return null;
}
