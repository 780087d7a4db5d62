// A model does one run at a time, in the order in which they were asked for.
import { abortable } from '../host.js';

export class Queue {
  /** Whether a run has begun and not ended. */
  busy = false;
  /** Starts each of the runs that wait for that one. */
  readonly #starts = new Set<() => void>();

  /** Resolves at the caller's turn. If the signal aborts first, it rejects. */
  async wait(signal: AbortSignal | undefined): Promise<void> {
    let start!: () => void;
    const turn = new Promise<void>((resolve) => (start = resolve));
    this.#starts.add(start);
    try {
      await abortable(turn, signal);
    } catch (reason) {
      // If its turn had just come, pass that on.
      if (!this.#starts.delete(start)) this.startNext();
      throw reason;
    }
  }

  startNext(): void {
    this.busy = this.#starts.size > 0;
    for (const start of this.#starts) {
      this.#starts.delete(start);
      start();
      break;
    }
  }
}
