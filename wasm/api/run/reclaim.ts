// Frees the kept tensors that a program has dropped without disposing of them. The garbage collector
// sees only their small handles, so it is in no hurry, and their finalizers run only when the event
// loop turns, which it never does in a loop of short runs.
import { hastenCollection, nextTurn } from '../host.js';
import { afterNextCollection } from './kept.js';

/** 'evict' frees what can be computed again, and 'collect' what nothing refers to. */
export type Reclaim = 'evict' | 'collect';

/** V8 marks incrementally, and takes about ten allocations to finish a small heap. */
const MOST_TRIES = 64;

/** Resolves once a full collection has run its finalizers, or when none can be provoked. */
async function awaitCollection(): Promise<void> {
  let isCollected = false;
  afterNextCollection(() => (isCollected = true));
  for (let tries = 0; !isCollected && tries < MOST_TRIES; tries++) {
    hastenCollection();
    await nextTurn();
    await nextTurn();
  }
}

export async function collectGarbage(): Promise<void> {
  // The first may have been under way, and have marked the handles while they were still in use.
  await awaitCollection();
  await awaitCollection();
}
