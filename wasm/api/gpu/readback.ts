// Brings a tape's downloads to the engine's memory through one staging buffer of bounded size.
// Usually they all fit, and cost one mapping. If not, the buffer is filled and mapped in rounds.
import type { Engine } from '../engine.js';
import type { ErrorScopes } from './error-scopes.js';
import type { Storage } from './storage.js';
import type { Download } from './tape.js';
import type { Throttle } from './throttle.js';
import { MAP_READ, roundUp, Usage } from './usage.js';

/** At this size, the wait for each round is small beside the time to copy it. */
const MOST_STAGING_BYTES = 32 * 2 ** 20;
/** A staging buffer up to this size is not worth giving back. */
const SMALL_STAGING_BYTES = 2 ** 20;

/** Part of a download, and the word-aligned range that holds it in the staging buffer. */
interface Piece extends Download {
  start: number;
  end: number;
}

function roundsOf(downloads: Download[], capacity: number): Piece[][] {
  const rounds: Piece[][] = [];
  let start = capacity;
  for (let { buffer, offset, size, target } of downloads) {
    while (size) {
      if (start === capacity) {
        rounds.push([]);
        start = 0;
      }
      const part = Math.min(size, capacity - start - (offset % 4));
      const end = start + roundUp((offset % 4) + part, 4);
      rounds.at(-1)?.push({ buffer, offset, size: part, target, start, end });
      [offset, target, size, start] = [offset + part, target + part, size - part, end];
    }
  }
  return rounds;
}

export class Readback {
  readonly #device: GPUDevice;
  readonly #errors: ErrorScopes;
  readonly #storage: Storage;
  readonly #throttle: Throttle;
  readonly #capacity: number;
  #staging: GPUBuffer | undefined;
  #mostUsed = 0;

  constructor(
    device: GPUDevice,
    errors: ErrorScopes,
    storage: Storage,
    throttle: Throttle,
    mostBytes: number,
  ) {
    this.#device = device;
    this.#errors = errors;
    this.#storage = storage;
    this.#throttle = throttle;
    this.#capacity = roundUp(Math.min(mostBytes, MOST_STAGING_BYTES), 4);
  }

  /** Submits the encoder's commands with the first round, and resolves once all have arrived. */
  async submit(encoder: GPUCommandEncoder, downloads: Download[], engine: Engine): Promise<void> {
    const [first = [], ...others] = roundsOf(downloads, this.#capacity);
    await this.#read(encoder, first, engine);
    for (const round of others)
      await this.#read(this.#device.createCommandEncoder(), round, engine);
  }

  /** Gives back a large staging buffer if little of it has been used since the last call. */
  shrink(): void {
    const size = this.#staging?.size ?? 0;
    if (size > Math.max(SMALL_STAGING_BYTES, 4 * this.#mostUsed)) this.close();
    this.#mostUsed = 0;
  }

  close(): void {
    this.#staging?.destroy();
    this.#staging = undefined;
  }

  #reserve(bytes: number): GPUBuffer {
    this.#mostUsed = Math.max(this.#mostUsed, bytes);
    if (this.#staging && this.#staging.size >= bytes) return this.#staging;
    this.close();
    const size = Math.min(roundUp(bytes * 1.25, 4), this.#capacity);
    this.#staging = this.#errors.createBuffer(size, Usage.MapRead | Usage.CopyTarget);
    return this.#staging;
  }

  async #read(encoder: GPUCommandEncoder, pieces: Piece[], engine: Engine): Promise<void> {
    const bytes = pieces.at(-1)?.end ?? 0;
    const staging = this.#errors.watch(() => {
      for (const { buffer, offset, start, end } of pieces) {
        const [source, target] = [this.#storage.get(buffer), this.#reserve(bytes)];
        encoder.copyBufferToBuffer(source, offset - (offset % 4), target, start, end - start);
      }
      this.#device.queue.submit([encoder.finish()]);
      return bytes && this.#staging;
    });
    if (!staging) return;
    await this.#throttle.until(staging.mapAsync(MAP_READ, 0, bytes));
    const mapped = staging.getMappedRange(0, bytes);
    for (const { offset, size, target, start } of pieces) {
      engine.bytes(target).set(new Uint8Array(mapped, start + (offset % 4), size));
    }
    staging.unmap();
  }
}
