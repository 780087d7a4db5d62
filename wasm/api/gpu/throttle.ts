// Keeps the GPU's queue short, and waits for it. Work that has been submitted cannot be taken back,
// so a run stays only a few submissions ahead of the GPU, and an abort leaves little behind.
import { WorkLimit } from '../abi.js';
import { traitsOf } from './traits.js';

/** In full submissions. With fewer, a fast GPU would fall idle while its progress is reported. */
const MOST_AHEAD = 3;
/** A dispatch takes some microseconds however little it does. */
const LEAST_WORK = WorkLimit.MostWork / 2048;
const POLL_MILLISECONDS = 1;

export class Throttle {
  readonly #queue: GPUQueue;
  readonly #needsPolling: boolean;
  /** Each settles once the GPU has done about one more full submission's work. */
  #marks: Promise<unknown>[] = [];
  #unmarkedWork = 0;

  constructor(device: GPUDevice) {
    this.#queue = device.queue;
    this.#needsPolling = traitsOf(device).needsPolling;
  }

  /** Counts a submission, and waits if the GPU is too far behind. */
  async submitted(commands: { work: number }[]): Promise<void> {
    for (const { work } of commands) this.#unmarkedWork += Math.max(work, LEAST_WORK);
    if (this.#unmarkedWork < WorkLimit.MostWork) return;
    this.#unmarkedWork = 0;
    // A lost device is reported by the error scopes.
    this.#marks.push(this.#queue.onSubmittedWorkDone().catch(() => {}));
    if (this.#marks.length > MOST_AHEAD) await this.until(this.#marks.shift() as Promise<unknown>);
  }

  /** Says that the GPU has done everything, as it has once a readback arrives. */
  caughtUp(): void {
    this.#marks = [];
    this.#unmarkedWork = 0;
  }

  async drain(): Promise<void> {
    await this.until(this.#queue.onSubmittedWorkDone());
    this.caughtUp();
  }

  /** Awaits a promise that the GPU's progress settles. */
  until(progress: Promise<unknown>): Promise<unknown> {
    if (!this.#needsPolling) return progress;
    const timer = setInterval(() => this.#queue.submit([]), POLL_MILLISECONDS);
    return progress.finally(() => clearInterval(timer));
  }
}
