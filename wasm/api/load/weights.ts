// Streams a model's weights to their devices, reading each file once and in order. The engine
// chooses the devices and hands out the blocks to fill; see src/weights/weights.h.
import { ExternalLayout } from '../abi.js';
import type { Engine, Pointer } from '../engine.js';
import { fail } from '../error.js';
import { abortable } from '../host.js';
import { blameGpu } from './device.js';
import { type Files, naming } from './files.js';
import { HEAD_SIZE, NOT_WEIGHTS, recognise } from './magic-bytes.js';
import type { LoadProgress } from './read-model.js';
import type { Reader } from './source.js';

const PIECE_SIZE = 4 * 2 ** 20;
/** The driver holds a copy of each write until the GPU has taken it, so reading waits this often. */
const MOST_PENDING_BYTES = 32 * 2 ** 20;
/** The location of a weight that lies in the model's own file. */
const OWN_FILE = '';

/** An ln_external. */
interface Weight {
  index: number;
  location: string;
  offset: number;
  size: number;
  block: Pointer;
  blockSize: number;
}

function weightAt(engine: Engine, index: number): Weight | undefined {
  const at = engine.exports.external(index);
  if (!at) return;
  const field = engine.struct(at);
  return {
    index,
    location: engine.text(field(ExternalLayout.Location)),
    offset: field(ExternalLayout.Offset) + field(ExternalLayout.Offset + 1) * 2 ** 32,
    size: field(ExternalLayout.Size),
    block: field(ExternalLayout.Block),
    blockSize: field(ExternalLayout.BlockSize),
  };
}

const endOf = ({ offset, size }: Weight) => offset + size;

/**
 * Fails if the file is an error page or a Git LFS pointer, which could otherwise pass for weights.
 */
async function checkHead(reader: Reader): Promise<void> {
  const head = new Uint8Array(HEAD_SIZE);
  await reader.read(head, 0);
  const actualKind = recognise(head, NOT_WEIGHTS);
  if (actualKind) fail('INVALID_MODEL', `the file is ${actualKind}`);
}

/** Waits until the GPU has done all that loading has given it so far. */
export async function awaitGpu(engine: Engine, signal: AbortSignal | undefined): Promise<void> {
  if (!engine.player) return;
  await abortable(engine.player.drain().catch(blameGpu), signal);
  engine.check(engine.exports.settleLoad());
}

export class WeightStream {
  readonly #engine: Engine;
  readonly #progress: LoadProgress;
  /** By location, each in the order of its file. */
  readonly #files = new Map<string, Weight[]>();
  #pendingBytes = 0;

  constructor(engine: Engine, progress: LoadProgress) {
    this.#engine = engine;
    this.#progress = progress;
    for (let weight = weightAt(engine, 0); weight; weight = weightAt(engine, weight.index + 1)) {
      const weights = this.#files.get(weight.location) ?? [];
      this.#files.set(weight.location, weights);
      weights.push(weight);
    }
    for (const weights of this.#files.values()) {
      this.#pinOverlaps(weights.sort((a, b) => a.offset - b.offset));
    }
  }

  /** Call it once the engine has placed the weights. `ownFile` has those of the model's own file. */
  async read(files: Files, ownFile: Reader): Promise<void> {
    const progress = this.#progress;
    // Progress has counted these bytes already.
    await this.#readFile(ownFile, this.#files.get(OWN_FILE) ?? [], () => progress.advance(0));
    this.#files.delete(OWN_FILE);
    progress.expect([...this.#files.values()].flat().reduce((sum, { size }) => sum + size, 0));
    for (const [location, weights] of this.#files) {
      const reader = await files.open(location, progress.options.signal);
      await naming(location, async () => {
        await checkHead(reader);
        await this.#readFile(reader, weights, (bytes) => progress.advance(bytes));
      }).finally(reader.close);
    }
  }

  /**
   * Keeps on the host the weights whose ranges of the file overlap. A download cannot go back, so
   * their shared bytes are copied from one weight to the next.
   */
  #pinOverlaps(weights: Weight[]): void {
    let furthest: Weight | undefined;
    for (const weight of weights) {
      if (furthest && weight.size && weight.offset < endOf(furthest)) {
        for (const { index } of [furthest, weight]) this.#engine.exports.pinWeight(index);
      }
      if (!furthest || endOf(weight) > endOf(furthest)) furthest = weight;
    }
  }

  async #readFile(reader: Reader, weights: Weight[], advance: (bytes: number) => Promise<void>) {
    const engine = this.#engine;
    let furthest: Weight | undefined;
    for (const { index, offset, size } of weights) {
      for (let position = offset; position < offset + size; ) {
        engine.check(engine.exports.openBlock(index));
        const weight = weightAt(engine, index) as Weight;
        const { block, blockSize } = weight;
        let filled = 0;
        if (furthest && furthest.index !== index && offset < endOf(furthest)) {
          filled = Math.min(size, endOf(furthest) - offset);
          engine.bytes(block).set(engine.bytes(furthest.block + offset - furthest.offset, filled));
          await advance(filled);
        }
        if (filled < size) furthest = weight;
        while (filled < blockSize) {
          const target = engine.bytes(block + filled, Math.min(blockSize - filled, PIECE_SIZE));
          const count = await reader.read(target, position + filled);
          if (!count) {
            fail('INVALID_MODEL', `the file is too short: a weight ends at byte ${offset + size}`);
          }
          filled += count;
          await advance(count);
        }
        await this.#closeBlock(weight);
        position += blockSize;
      }
    }
  }

  async #closeBlock({ index, blockSize }: Weight): Promise<void> {
    this.#engine.check(this.#engine.exports.closeBlock(index));
    this.#pendingBytes += blockSize;
    if (this.#pendingBytes < MOST_PENDING_BYTES) return;
    this.#pendingBytes = 0;
    await awaitGpu(this.#engine, this.#progress.options.signal);
  }
}
