// A small readback that a run begins and does not wait for, so that the next run can be submitted
// while the GPU is still busy with this one. Each has a staging buffer to itself until it arrives.
import { type ErrorScopes, failure } from './error-scopes.js';
import type { Throttle } from './throttle.js';
import { MAP_READ, roundUp, Usage } from './usage.js';

const CAPACITY = 4096;

export class LateReadbacks {
  readonly #device: GPUDevice;
  readonly #errors: ErrorScopes;
  readonly #throttle: Throttle;
  readonly #all = new Set<GPUBuffer>();
  readonly #free: GPUBuffer[] = [];
  /** The staging buffer of the current run, and how much of it is filled. */
  #staging: GPUBuffer | undefined;
  #used = 0;
  /** Where the shaders' fault reports lie in it. */
  #reports: [start: number, end: number][] = [];

  constructor(device: GPUDevice, errors: ErrorScopes, throttle: Throttle) {
    this.#device = device;
    this.#errors = errors;
    this.#throttle = throttle;
  }

  /** Forgets what an earlier run has added without finishing. */
  rewind(): void {
    this.#used = 0;
    this.#reports = [];
  }

  fits(offset: number, size: number): boolean {
    return offset % 4 === 0 && this.#used + size <= CAPACITY;
  }

  /** Copies a range that fits, behind all the work that is submitted. Gives where it will lie. */
  add(source: GPUBuffer, offset: number, size: number): number {
    const staging =
      this.#staging ??
      this.#free.pop() ??
      this.#errors.createBuffer(CAPACITY, Usage.MapRead | Usage.CopyTarget);
    this.#all.add(staging);
    this.#staging = staging;
    const start = this.#used;
    this.#used += roundUp(size, 8);
    this.#errors.watch(() => {
      const encoder = this.#device.createCommandEncoder();
      encoder.copyBufferToBuffer(source, offset, staging, start, roundUp(size, 4));
      this.#device.queue.submit([encoder.finish()]);
    });
    return start;
  }

  addReport(source: GPUBuffer, offset: number, size: number): void {
    const start = this.add(source, offset, size);
    this.#reports.push([start, start + size]);
  }

  /** Resolves to the bytes of all that was added. Rejects if a shader has reported a fault. */
  async finish(): Promise<ArrayBuffer> {
    const [staging, used, reports] = [this.#staging, this.#used, this.#reports];
    if (!staging || !used) return new ArrayBuffer(0);
    this.#staging = undefined;
    await this.#throttle.until(staging.mapAsync(MAP_READ, 0, used));
    const bytes = staging.getMappedRange(0, used).slice(0);
    staging.unmap();
    this.#free.push(staging);
    if (reports.some((range) => new Uint8Array(bytes).subarray(...range).some(Boolean))) {
      throw failure('a shader has found a fault in its inputs');
    }
    return bytes;
  }

  close(): void {
    for (const buffer of this.#all) buffer.destroy();
  }
}
