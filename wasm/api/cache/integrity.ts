// The `integrity` option: hashes each file while the load reads it, as Subresource Integrity defines.
import { fail, show } from '../error.js';
import type { Attempt, Loaded } from '../load/cache-hook.js';
import { type Files, plain } from '../load/files.js';
import type { Reader } from '../load/source.js';
import type { LoadOptions } from '../types.js';
import { type Algorithm, createHash } from './hash.js';
import { tap } from './tap.js';

/** With the length of each digest in unpadded base64, the strongest first. */
const ALGORITHMS: [Algorithm, number][] = [
  ['sha512', 86],
  ['sha384', 64],
  ['sha256', 43],
];

/** A file that the cache has checked against this string before, and has guarded by checksums since. */
export interface VerifiedReader extends Reader {
  integrity?: string;
}

interface Expected {
  text: string;
  algorithm: Algorithm;
  /** The file must have one of these, in unpadded base64. */
  digests: string[];
}

/** As in a browser, only the strongest algorithm counts. But a string with no hash is an error. */
function parse(text: string): Expected {
  for (const [algorithm, length] of typeof text === 'string' ? ALGORITHMS : []) {
    const pattern = RegExp(`^${algorithm}-([\\w+/-]{${length}})=*(\\?.*)?$`, 'i');
    const tokens = text.split(/\s+/).filter((token) => token.toLowerCase().startsWith(algorithm));
    if (!tokens.length) continue;
    const digests = tokens.flatMap((token) => pattern.exec(token)?.[1] ?? []);
    if (!digests.length) break;
    const standard = digests.map((digest) => digest.replaceAll('-', '+').replaceAll('_', '/'));
    return { text, algorithm, digests: standard };
  }
  const expected = 'sha256-, sha384- or sha512- and a digest in base64';
  return fail('INVALID_INPUT', `option integrity: expected ${expected}, but got ${show(text)}`);
}

/** Also gives `finish`, which reads whatever the load has left, and rejects if the hash is wrong. */
function hashing(reader: Reader, location: string | null, { algorithm, digests }: Expected) {
  const hash = createHash(algorithm);
  let digest: string | undefined;
  const read = tap(reader, (bytes) => {
    if (bytes.length) return void hash.update(bytes);
    digest ??= btoa(String.fromCharCode(...hash.digest()));
    if (digests.includes(digest.replace(/=+$/, ''))) return;
    const name = location === null ? 'the model' : `the file "${location}"`;
    fail('INVALID_MODEL', `${name} fails its integrity check: its hash is ${algorithm}-${digest}`);
  });
  return { read, finish: async () => void (await read(new Uint8Array(1), Infinity)) };
}

export class Integrity {
  readonly #expected: Map<string, Expected>;

  constructor({ integrity = {} }: LoadOptions) {
    const byLocation = Object.entries(
      typeof integrity === 'string' ? { '': integrity } : integrity,
    );
    this.#expected = new Map(byLocation.map(([location, text]) => [plain(location), parse(text)]));
  }

  /** The string that the caller gave for a file. */
  of(location: string | null): string | undefined {
    return this.#expected.get(plain(location ?? ''))?.text;
  }

  /** An attempt that gives its model only once each file has passed. */
  guard<Model extends Loaded>(attempt: Attempt<Model>): Attempt<Model> {
    return async (files, options) => {
      const unopened = new Set(this.#expected.keys());
      /** The file that is being hashed. It stays open, since the load may leave its end unread. */
      let current: { reader: Reader; finish(): Promise<void> } | undefined;
      const finishCurrent = async () => {
        await current?.finish();
        current?.reader.close?.();
        current = undefined;
      };
      const open: Files['open'] = async (location, signal) => {
        await finishCurrent();
        const reader: VerifiedReader = await files.open(location, signal);
        const key = plain(location ?? '');
        const expected = this.#expected.get(key);
        unopened.delete(key);
        if (!expected || reader.integrity === expected.text) return reader;
        const { read, finish } = hashing(reader, location, expected);
        current = { reader, finish };
        return { ...reader, read, close() {} };
      };
      let model: Model | undefined;
      try {
        model = await attempt({ open }, options);
        await finishCurrent();
        for (const location of unopened) {
          fail('INVALID_INPUT', `option integrity: the model reads no file ${show(location)}`);
        }
        options.signal?.throwIfAborted();
        return model;
      } catch (error) {
        model?.dispose();
        current?.reader.close?.();
        throw error;
      }
    };
  }
}
