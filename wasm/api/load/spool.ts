// Holds the large weights of a model's own file, outside wasm memory, until the graph is known. The
// file can be read only once, and its weights come before the end of the graph. A wasm memory never
// shrinks, whereas these pieces are freed one by one as their weights move on to the GPU.
import type { Reader } from './source.js';

export class Spool implements Reader {
  readonly size = null;
  readonly #pieces: { position: number; bytes: Uint8Array<ArrayBuffer> }[] = [];
  #next = 0;

  add(position: number, bytes: Uint8Array): void {
    this.#pieces.push({ position, bytes: bytes.slice() });
  }

  read(target: Uint8Array, position: number): number {
    for (let piece = this.#pieces[this.#next]; piece; piece = this.#pieces[++this.#next]) {
      const start = position - piece.position;
      const part = piece.bytes.subarray(start, start + target.length);
      target.set(part);
      if (part.length) return part.length;
      // Detaching frees it now, and not at the next garbage collection. Node 20 cannot.
      (piece.bytes.buffer as { transfer?(length: 0): unknown }).transfer?.(0);
    }
    return 0;
  }
}
