// Reads a model's file into an engine in small pieces, so that the whole file is never in memory
// twice. The engine scans each piece as it comes (see src/onnx/wire.h), and parses the graph at the
// end.

import type { Engine } from '../engine.js';
import { fail } from '../error.js';
import { nextTurn, now, SLICE_MILLISECONDS } from '../host.js';
import type { LoadOptions } from '../types.js';
import type { Description } from './description.js';
import { HEAD_SIZE, NOT_MODELS, recognise } from './magic-bytes.js';
import type { Reader } from './source.js';
import type { Spool } from './spool.js';

const PIECE_SIZE = 256 * 1024;

/**
 * Counts the bytes of a load. It reports them to `onProgress`, throws if the signal has aborted,
 * and yields to the event loop now and then.
 */
export class LoadProgress {
  readonly options: LoadOptions;
  total: number | null;
  #loaded = 0;
  #lastTurn = now();

  constructor(options: LoadOptions, total: number | null) {
    this.options = options;
    this.total = total;
  }

  /** Sets the total, once it is known how many bytes remain. */
  expect(bytes: number): void {
    this.total = this.#loaded + bytes;
  }

  async advance(bytes: number): Promise<void> {
    this.#loaded += bytes;
    // Another origin's Content-Length may count compressed bytes without saying so.
    if (this.#loaded > (this.total ?? 0)) this.total = null;
    if (bytes) this.options.onProgress?.({ loaded: this.#loaded, total: this.total });
    if (now() - this.#lastTurn > SLICE_MILLISECONDS) {
      await nextTurn();
      this.#lastTurn = now();
    }
    this.options.signal?.throwIfAborted();
  }
}

/**
 * Reads and parses the file. `spool` keeps the pieces that hold weights which the engine skipped.
 */
export async function readModel(
  engine: Engine,
  reader: Reader,
  progress: LoadProgress,
  spool: Spool,
): Promise<Description> {
  const { exports } = engine;
  const pieceSize = Math.min(PIECE_SIZE, reader.size || PIECE_SIZE);
  const piece = engine.check(exports.allocate(pieceSize));
  const head: number[] = [];
  let position = 0;
  let accepted = true;
  // If the engine rejects the file, enough is still read to recognise it by its first bytes.
  while (accepted || position < HEAD_SIZE) {
    const size = await reader.read(engine.bytes(piece, pieceSize), position);
    if (!size) break;
    head.push(...engine.bytes(piece, Math.min(size, HEAD_SIZE - head.length)));
    const deferred = exports.deferredBytes();
    accepted &&= !!exports.read(piece, size);
    if (exports.deferredBytes() !== deferred) spool.add(position, engine.bytes(piece, size));
    position += size;
    await progress.advance(size);
  }
  exports.release(piece);
  if (!accepted || !exports.parse()) {
    const actualKind = recognise(head, NOT_MODELS);
    const name = reader.place ?? 'the file';
    if (actualKind) fail('INVALID_MODEL', `${name} is not an ONNX model: it is ${actualKind}`);
    engine.check(0);
  }
  return JSON.parse(engine.text(engine.check(exports.describe())));
}
