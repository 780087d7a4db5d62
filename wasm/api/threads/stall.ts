// Recovers from a worker that does not finish its piece of a job.
//
// The thread that waits for the piece cannot tell a paused worker from a dead one. Nor can it do
// the piece itself: half of it may have been done in place, and the worker may wake at any time and
// write the rest. So it waits for about two seconds, and then copies the model's memory and throws
// a Stall. The old memory is left to that worker, and the run is done again in the copy.
import { waitForChange } from '../host.js';
import { copySharedMemory } from '../memory.js';
import { giveUpOnWorkers, type ModelInstance } from './pool.js';
import { Slot } from './pool-worker.js';

/**
 * The timeout counts short waits, not the clock, which also runs while the process is suspended.
 */
const WAIT_MILLISECONDS = 20;
const TIMEOUT_WAITS = 2000 / WAIT_MILLISECONDS;
/** A large job gets one more wait for each of these, as if its core ran at 50 MHz. */
const CYCLES_PER_WAIT = 1e6;
/** How many times longer to wait if giving up would fail the run or close the model. */
const LONG_TIMEOUT_FACTOR = 15;

/** Thrown through the engine's stack to abandon a run. It carries the copy of the memory. */
export class Stall {
  readonly copy: WebAssembly.Memory;

  constructor(copy: WebAssembly.Memory) {
    this.copy = copy;
  }
}

/**
 * Implements ln_host_await_workers: waits until the word at this address is no longer `seen`.
 * `cycles` is an estimate of the job's cost.
 */
export function awaitPieces(
  instance: ModelInstance,
  word: number,
  seen: number,
  cycles: number,
): void {
  const words = new Int32Array(instance.memory.buffer, word >>> 0, 1);
  const timeout = Math.ceil(TIMEOUT_WAITS + cycles / CYCLES_PER_WAIT);
  for (let waits = 1; Atomics.load(words, 0) === seen; waits++) {
    if (Atomics.load(instance.slots, Slot.Trapped)) {
      // A worker that trapped may have written anywhere first, so a copy could not be trusted.
      giveUpOnWorkers(instance);
      throw new Error('a worker thread died');
    }
    waitForChange(words, 0, seen, WAIT_MILLISECONDS);
    const isLastChance = waits >= timeout * LONG_TIMEOUT_FACTOR;
    if (waits % timeout || (instance.run?.feedsAre === 'lost' && !isLastChance)) continue;
    let copy: WebAssembly.Memory;
    try {
      copy = copySharedMemory(instance.memory, instance.limit);
    } catch {
      if (isLastChance) throw new Error('a worker thread died, with no room to go on without it');
      continue;
    }
    throw new Stall(copy);
  }
}
