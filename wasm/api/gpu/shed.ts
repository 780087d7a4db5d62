// A wasm memory never shrinks, so the pages that weights crossed on their way to the GPU would stay
// in use. The engine therefore moves to a new memory, in which those pages are never touched.
import type { Engine } from '../engine.js';

const WORTH_MOVING_BYTES = 16 * 2 ** 20;
/** Each block costs a page for its header, so the large ones go first. */
const BLOCK_SIZES = [2 ** 22, 2 ** 18, 2 ** 15];

type Block = [start: number, size: number];

/** Only the allocator knows what is free, so this takes all of that. */
function takeFreeBlocks({ exports }: Engine): Block[] {
  const blocks: Block[] = [];
  for (const size of BLOCK_SIZES) {
    for (const end = exports.heapEnd(); exports.heapEnd() === end; ) {
      const start = exports.allocate(size) >>> 0;
      if (!start) break;
      blocks.push([start, size]);
    }
  }
  exports.takeError();
  return blocks.sort(([a], [b]) => a - b);
}

export function shedFreeMemory(engine: Engine): void {
  if (engine.exports.heapEnd() >>> 0 < WORTH_MOVING_BYTES) return;
  const blocks = takeFreeBlocks(engine);
  const last: Block = [engine.exports.heapEnd() >>> 0, 0];
  engine.moveAway((target) => {
    let from = 0;
    for (const [start, size] of [...blocks, last]) {
      target.set(engine.bytes(from, start - from), from);
      from = start + size;
    }
  });
  for (const [start] of blocks) engine.exports.release(start);
}
