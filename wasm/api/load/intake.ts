// Streams a model's file into an engine.

import type { Engine } from '../engine.js';
import { fail } from '../error.js';
import { nextTurn, now, SLICE_MILLISECONDS } from '../host.js';
import type { LoadOptions } from '../types.js';
import { HEAD_SIZE, NOT_MODELS, recognise } from './accidents.js';
import type { Description } from './description.js';
import type { Reader } from './source.js';
import type { Spool } from './spool.js';

const PIECE_SIZE = 256 * 1024;

/** Reports progress, heeds the signal, and lets the event loop turn now and then. */
export class Pacer {
  readonly options: LoadOptions;
  total: number | null;
  #loaded = 0;
  #lastTurn = now();

  constructor(options: LoadOptions, total: number | null) {
    this.options = options;
    this.total = total;
  }

  /** The total from here on, once the rest is known. */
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

/** `spool` is given the pieces that hold the weights which the engine defers. */
export async function readModel(
  engine: Engine,
  reader: Reader,
  pacer: Pacer,
  spool: Spool,
): Promise<Description> {
  const { exports } = engine;
  const pieceSize = Math.min(PIECE_SIZE, reader.size || PIECE_SIZE);
  const piece = engine.check(exports.allocate(pieceSize));
  const head: number[] = [];
  let position = 0;
  let accepted = true;
  // After a refusal, reading goes on only until the head is whole.
  while (accepted || position < HEAD_SIZE) {
    const size = await reader.read(engine.bytes(piece, pieceSize), position);
    if (!size) break;
    head.push(...engine.bytes(piece, Math.min(size, HEAD_SIZE - head.length)));
    const deferred = exports.deferredBytes();
    accepted &&= !!exports.read(piece, size);
    if (exports.deferredBytes() !== deferred) spool.add(position, engine.bytes(piece, size));
    position += size;
    await pacer.advance(size);
  }
  exports.release(piece);
  if (!accepted || !exports.parse()) {
    const impostor = recognise(head, NOT_MODELS);
    const name = reader.place ?? 'the file';
    if (impostor) fail('INVALID_MODEL', `${name} is not an ONNX model: it is ${impostor}`);
    engine.check(0);
  }
  return JSON.parse(engine.text(engine.check(exports.describe())));
}
