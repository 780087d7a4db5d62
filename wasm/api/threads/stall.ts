// Waiting for a worker that is late with a piece of a job.
//
// A busy thread cannot tell a paused worker from a dead one. Nor can it do the piece itself: half of
// it may be done in place, and the worker may wake at any time and write the rest. So it waits, and
// in the end leaves the memory to that worker, and does the run again in a copy.
import { waitForChange } from '../host.js';
import { copySharedMemory } from '../memory.js';
import { Seat } from './helper.js';
import { giveUpOnWorkers, type Member } from './pool.js';

/** Naps are counted, not time, which also passes while the whole process is suspended. */
const NAP_MILLISECONDS = 20;
const PATIENCE_NAPS = 2000 / NAP_MILLISECONDS;
/** A large job gets a nap more for each of these, as if its core ran at 50 MHz. */
const CYCLES_PER_NAP = 1e6;
/** How many times longer it waits if giving up would fail the run, or close the model. */
const EXTRA_PATIENCE = 15;

/** Unwinds the engine's stack. */
export class Stall {
  readonly copy: WebAssembly.Memory;

  constructor(copy: WebAssembly.Memory) {
    this.copy = copy;
  }
}

/** The engine's ln_host_await_workers. */
export function awaitPieces(member: Member, word: number, seen: number, cycles: number): void {
  const words = new Int32Array(member.memory.buffer, word >>> 0, 1);
  const patience = Math.ceil(PATIENCE_NAPS + cycles / CYCLES_PER_NAP);
  for (let naps = 1; Atomics.load(words, 0) === seen; naps++) {
    if (Atomics.load(member.seats, Seat.Trapped)) {
      // It may have written anywhere first, so no copy can be trusted.
      giveUpOnWorkers(member);
      throw new Error('a worker thread died');
    }
    waitForChange(words, 0, seen, NAP_MILLISECONDS);
    const isLastChance = naps >= patience * EXTRA_PATIENCE;
    if (naps % patience || (member.run?.feedsAre === 'lost' && !isLastChance)) continue;
    let copy: WebAssembly.Memory;
    try {
      copy = copySharedMemory(member.memory, member.limit);
    } catch {
      if (isLastChance) throw new Error('a worker thread died, with no room to go on without it');
      continue;
    }
    throw new Stall(copy);
  }
}
