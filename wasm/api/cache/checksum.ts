// Seals a stored entry with a checksum and its name, so that damage is found when it is read.
// The checksum is the four accumulators of xxHash32. A round is a bijection of both the accumulator
// and the word, so any change to a single word shows. A cached load pays for each byte, and this runs
// four times as fast as Web Crypto's SHA-256, the only checksum that every host has.
import { encodeText } from '../host.js';
import type { Bytes } from './store.js';

const STRIPE_SIZE = 16;
const BLOCK_SIZE = 65536;

/** Its two primes are literals, since V8 runs it at half the speed with named constants. */
function round(accumulator: number, word: number): number {
  const sum = (accumulator + Math.imul(word, 0x85ebca77)) | 0;
  return Math.imul((sum << 13) | (sum >>> 19), 0x9e3779b1);
}

function accumulate(lanes: Int32Array, words: Int32Array): void {
  let a = lanes[0] as number;
  let b = lanes[1] as number;
  let c = lanes[2] as number;
  let d = lanes[3] as number;
  for (let i = 0; i < words.length; i += 4) {
    a = round(a, words[i] as number);
    b = round(b, words[i + 1] as number);
    c = round(c, words[i + 2] as number);
    d = round(d, words[i + 3] as number);
  }
  lanes[0] = a;
  lanes[1] = b;
  lanes[2] = c;
  lanes[3] = d;
}

/** The content must start its buffer. Its length seeds the lanes, and zeros pad its last stripe. */
function checksumOf(content: Bytes): Uint8Array {
  const lanes = new Int32Array(4).fill(content.length);
  const whole = content.length - (content.length % STRIPE_SIZE);
  const last = new Uint8Array(STRIPE_SIZE);
  last.set(content.subarray(whole));
  // Many short calls reach optimised code sooner than one long one.
  for (let start = 0; start < whole; start += BLOCK_SIZE) {
    accumulate(
      lanes,
      new Int32Array(content.buffer, start, Math.min(BLOCK_SIZE, whole - start) / 4),
    );
  }
  accumulate(lanes, new Int32Array(last.buffer));
  return new Uint8Array(lanes.buffer);
}

/** The most that sealing adds, for the names that copies use. */
export const SEAL_SIZE = 128;

/** The entry is a copy of the content, followed by its checksum and the name. */
export function seal(name: string, content: Uint8Array): { entry: Bytes; checksum: Uint8Array } {
  const entry = new Uint8Array(content.length + STRIPE_SIZE + name.length);
  entry.set(content);
  const checksum = checksumOf(entry.subarray(0, content.length));
  entry.set([...checksum, ...encodeText(name)], content.length);
  return { entry, checksum };
}

export function unseal(name: string, entry: Bytes): Bytes {
  const content = entry.subarray(0, -STRIPE_SIZE - name.length);
  const ending = [...checksumOf(content), ...encodeText(name)];
  if (ending.some((byte, i) => entry[content.length + i] !== byte)) {
    throw new Error(`${name} is damaged`);
  }
  return content;
}
