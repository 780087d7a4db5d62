// The storage buffers of one model, by the ids that its engine knows them by.
//
// To stay within `maxMemory`, the engine may give up a buffer that commands on its tape have yet to
// use, and ask for another in its place. The first is destroyed once those commands have run, and
// the second must not exist before then. So a buffer is created when it is first used, and writes
// and destructions wait in a queue for their place among the commands.
import type { ErrorScopes } from './error-scopes.js';
import { Usage } from './usage.js';

const STORAGE = Usage.Storage | Usage.CopySource | Usage.CopyTarget;

interface Deferred {
  /** How many of the tape's commands come before it. */
  position: number;
  action: () => void;
}

/** How many models, besides one, have an id for each buffer. The last of them destroys it. */
const sharers = new WeakMap<GPUBuffer, number>();

function release(buffer: GPUBuffer): void {
  const others = sharers.get(buffer);
  if (others) sharers.set(buffer, others - 1);
  else buffer.destroy();
}

export class Storage {
  readonly #queue: GPUQueue;
  readonly #errors: ErrorScopes;
  /** A buffer, or the size of one that is not created yet. No id is used twice. */
  readonly #buffers = new Map<number, GPUBuffer | number>();
  /** For each buffer that is borrowed from another model, what tells that model of its return. */
  readonly #loans = new Map<number, () => void>();
  #lastId = 0;
  #deferred: Deferred[] = [];

  constructor(device: GPUDevice, errors: ErrorScopes) {
    this.#queue = device.queue;
    this.#errors = errors;
  }

  add(size: number): number {
    this.#buffers.set(++this.#lastId, size);
    return this.#lastId;
  }

  borrow(buffer: GPUBuffer, giveBack: () => void): number {
    sharers.set(buffer, (sharers.get(buffer) ?? 0) + 1);
    this.#buffers.set(++this.#lastId, buffer);
    this.#loans.set(this.#lastId, giveBack);
    return this.#lastId;
  }

  get(id: number): GPUBuffer {
    const found = this.#buffers.get(id);
    if (typeof found !== 'number') return found as GPUBuffer;
    const buffer = this.#errors.createBuffer(found, STORAGE);
    this.#buffers.set(id, buffer);
    return buffer;
  }

  write(id: number, offset: number, bytes: Uint8Array): void {
    const last = this.#deferred.at(-1);
    const data = last ? bytes.slice() : bytes;
    const action = () =>
      this.#errors.watch(() => this.#queue.writeBuffer(this.get(id), offset, data));
    if (last) this.#deferred.push({ position: last.position, action });
    else action();
  }

  /** Once the first `position` commands of the tape have run. */
  destroy(id: number, position: number): void {
    const action = () => {
      const found = this.#buffers.get(id);
      if (typeof found === 'object') release(found);
      this.#buffers.delete(id);
      this.#loans.get(id)?.();
      this.#loans.delete(id);
    };
    if (position) this.#deferred.push({ position, action });
    else action();
  }

  /** How many of the tape's commands may run before something in the queue is due. */
  get nextPosition(): number {
    return this.#deferred[0]?.position ?? Infinity;
  }

  /** Does what was waiting for the first `position` commands. */
  advanceTo(position: number): void {
    const due = this.#deferred.filter((deferred) => deferred.position <= position);
    this.#deferred = this.#deferred.slice(due.length);
    for (const { action } of due) action();
  }

  close(): void {
    this.#deferred = [];
    for (const id of this.#buffers.keys()) this.destroy(id, 0);
  }
}
