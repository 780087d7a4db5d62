// SHA-2, for the integrity check and for names: Node's own, or else that of @noble/hashes.
import { sha256, sha384, sha512 } from '@noble/hashes/sha2.js';
import { builtin, encodeText } from '../host.js';

export type Algorithm = 'sha256' | 'sha384' | 'sha512';

export interface Hash {
  update(bytes: Uint8Array): Hash;
  digest(): Uint8Array;
}

/** An incremental hash. Web Crypto has none: it takes only a whole message. */
export function createHash(algorithm: Algorithm): Hash {
  if (builtin) return builtin('node:crypto').createHash(algorithm);
  return { sha256, sha384, sha512 }[algorithm].create();
}

/** 32 hex digits that stand for a text which must not be stored, or is too long for a name. */
export function digestOf(text: string): string {
  const digest = createHash('sha256').update(encodeText(text)).digest().subarray(0, 16);
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, '0')).join('');
}
