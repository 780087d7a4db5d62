// Stores one file of a copy in pieces as its bytes arrive. One piece is written while the next fills.
import { seal } from './checksum.js';
import { type Copy, PIECE_SIZE, type PiecedFile } from './copy.js';
import type { Bytes } from './store.js';
import { isStorageFull, makeRoom } from './upkeep.js';

/** On a slow link a piece is also stored unfinished, which shows waiting tabs that bytes arrive. */
const FLUSH_MILLISECONDS = 3000;

export class PieceWriter {
  readonly #copy: Copy;
  readonly #file: PiecedFile;
  /** Aborts with the store's error. The writers of one copy share it, and then store no more. */
  readonly #failure: AbortController;
  readonly #mayEvict: boolean;
  #buffer: Uint8Array | undefined = new Uint8Array(PIECE_SIZE);
  #filled = 0;
  #index: number;
  #writing: Promise<void> = Promise.resolve();
  #timer: ReturnType<typeof setTimeout> | undefined;
  /** The checksum of each piece. They identify the content even if it could not be stored. */
  readonly checksums: string[] = [];
  /** The position of the first byte that it expects: the start of the last piece that is not full. */
  readonly start: number;

  constructor(copy: Copy, file: PiecedFile, failure: AbortController, mayEvict: boolean) {
    this.#copy = copy;
    this.#file = file;
    this.#failure = failure;
    this.#mayEvict = mayEvict;
    this.#index = Math.floor(file.size / PIECE_SIZE);
    this.start = this.#index * PIECE_SIZE;
  }

  /** Waits only if the store is more than one piece behind. */
  async write(bytes: Uint8Array): Promise<void> {
    while (bytes.length && this.#buffer) {
      const part = bytes.subarray(0, PIECE_SIZE - this.#filled);
      this.#buffer.set(part, this.#filled);
      this.#filled += part.length;
      bytes = bytes.subarray(part.length);
      this.#timer ??= setTimeout(() => this.#flush(), FLUSH_MILLISECONDS);
      if (this.#filled < PIECE_SIZE) return;
      const earlier = this.#writing;
      this.#flush();
      this.#filled = 0;
      this.#index++;
      await earlier;
    }
  }

  /** Stores what is left. It never rejects, and later writes are ignored. */
  end(): Promise<void> {
    this.#flush();
    this.#buffer = undefined;
    return this.#writing;
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!this.#buffer || !this.#filled) return;
    const index = this.#index;
    const end = index * PIECE_SIZE + this.#filled;
    const name = this.#copy.pieceName(this.#file, index);
    const { entry, checksum } = seal(name, this.#buffer.subarray(0, this.#filled));
    this.checksums[index] = checksum.join();
    this.#writing = this.#writing
      .then(async () => {
        if (end > this.#file.size && !this.#failure.signal.aborted)
          await this.#store(name, entry, end);
      })
      .catch((error) => this.#failure.abort(error));
  }

  async #store(name: string, entry: Bytes, end: number): Promise<void> {
    const needed = entry.length + Math.max(0, this.#file.version.length - end);
    for (;;) {
      try {
        await this.#copy.store.write(name, entry);
        this.#file.size = end;
        return await this.#copy.save();
      } catch (error) {
        const mayRetry = this.#mayEvict && isStorageFull(error);
        if (!mayRetry || !(await makeRoom(this.#copy, entry.length, needed))) throw error;
      }
    }
  }
}
