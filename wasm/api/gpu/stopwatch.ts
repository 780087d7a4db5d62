// Times each node's dispatches on one tape. WebGPU stamps only whole passes, so each node gets one.
import type { Pointer } from '../engine.js';
import type { Command } from './tape.js';
import { MAP_READ, Usage } from './usage.js';

const STAMP_BYTES = 8;

export class Stopwatch {
  /** One for each pass. A tape is played before it has more than a set of queries can time. */
  readonly #labels: Pointer[];
  readonly #querySet: GPUQuerySet;
  readonly #resolved: GPUBuffer;
  readonly #readable: GPUBuffer;
  #passes = 0;

  constructor(device: GPUDevice, commands: Command[]) {
    const labels = commands.map(({ label }) => label);
    this.#labels = labels.filter((label, index) => label !== labels[index - 1]);
    const count = 2 * this.#labels.length;
    const create = (usage: number) => device.createBuffer({ size: count * STAMP_BYTES, usage });
    this.#querySet = device.createQuerySet({ type: 'timestamp', count });
    this.#resolved = create(Usage.QueryResolve | Usage.CopySource);
    this.#readable = create(Usage.MapRead | Usage.CopyTarget);
  }

  nextPass(): GPUComputePassDescriptor {
    const first = 2 * this.#passes++;
    const indices = { beginningOfPassWriteIndex: first, endOfPassWriteIndex: first + 1 };
    return { timestampWrites: { querySet: this.#querySet, ...indices } };
  }

  stop(encoder: GPUCommandEncoder): void {
    encoder.resolveQuerySet(this.#querySet, 0, this.#querySet.count, this.#resolved, 0);
    encoder.copyBufferToBuffer(this.#resolved, 0, this.#readable, 0, this.#resolved.size);
  }

  async addTo(milliseconds: Map<Pointer, number>): Promise<void> {
    await this.#readable.mapAsync(MAP_READ);
    const stamps = new BigUint64Array(this.#readable.getMappedRange());
    for (const [pass, label] of this.#labels.entries()) {
      const [begin = 0n, end = 0n] = stamps.subarray(2 * pass);
      // A GPU may reset its clock at any time.
      const taken = Math.max(0, Number(end - begin) / 1e6);
      milliseconds.set(label, (milliseconds.get(label) ?? 0) + taken);
    }
  }

  close(): void {
    for (const part of [this.#querySet, this.#resolved, this.#readable]) part.destroy();
  }
}
