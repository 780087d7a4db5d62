// Shows every byte of a file to a consumer once and in order, whichever parts a load reads.
import type { Reader } from '../load/source.js';

const SCRATCH_SIZE = 2 ** 20;

/** It must be done with the bytes when it returns. It gets none at the end of the file. */
type Consumer = (bytes: Uint8Array) => void | Promise<void>;

/** A `read` for the same file, which feeds `consume` from `start` on and reads any gap to do so. */
export function tap(reader: Reader, consume: Consumer, start = 0): Reader['read'] {
  let seen = start;
  let scratch: Uint8Array | undefined;
  async function read(target: Uint8Array, position: number): Promise<number> {
    while (seen < position) {
      scratch ??= new Uint8Array(SCRATCH_SIZE);
      if (!(await read(scratch.subarray(0, position - seen), seen))) return 0;
    }
    const count = await reader.read(target, position);
    const fresh = target.subarray(Math.min(seen - position, count), count);
    seen += fresh.length;
    if (fresh.length || (!count && target.length)) await consume(fresh);
    return count;
  }
  return read;
}
