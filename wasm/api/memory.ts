// Creates, copies and writes to a model's WebAssembly memory. Each model has its own, so disposing
// of the model frees all of it.
import { type ElementType, elementType, type NumberArray } from './elements.js';
import type { Checked } from './run/feeds.js';

const PAGE_SIZE = 65536;
const INITIAL_PAGES = 16;
const MAX_PAGES = 65536;
const LEAST_BYTES = 64 * 2 ** 20;

/**
 * Some hosts, such as iOS, reserve a memory's maximum at once and refuse a large one. So this asks
 * for half as much each time, but not for less than `leastBytes`.
 */
export function createMemory(
  maxBytes: number,
  shared: boolean,
  leastBytes = LEAST_BYTES,
): WebAssembly.Memory {
  // The engine enforces `maxBytes` on what it allocates. Twice that leaves room for fragmentation.
  let maximum = Math.min(MAX_PAGES, INITIAL_PAGES + Math.ceil((maxBytes * 2) / PAGE_SIZE));
  for (;;) {
    try {
      return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared });
    } catch (error) {
      maximum >>= 1;
      if (maximum * PAGE_SIZE < leastBytes) throw error;
    }
  }
}

export function copySharedMemory(
  { buffer }: WebAssembly.Memory,
  maxBytes: number,
): WebAssembly.Memory {
  const copy = createMemory(maxBytes, true, buffer.byteLength);
  copy.grow(buffer.byteLength / PAGE_SIZE - INITIAL_PAGES);
  new Float64Array(copy.buffer).set(new Float64Array(buffer)); // bit for bit
  return copy;
}

export function writeNumbers(
  { buffer }: WebAssembly.Memory,
  start: number,
  { type, data }: Pick<Checked, 'type' | 'data'>,
): void {
  const { array } = elementType(type) as ElementType;
  if (data.length) new array(buffer, start >>> 0, data.length).set(data as NumberArray);
}
