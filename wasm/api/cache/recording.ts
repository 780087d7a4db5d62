// Downloads a model's files into a copy while the load reads them, so nothing is held or read twice.
// Where the copy already has the start of a file, only the rest is downloaded.
import { fail } from '../error.js';
import { abortable } from '../host.js';
import {
  cancelBody,
  download,
  isBusy,
  isRestOf,
  isResumable,
  requestRest,
} from '../load/download.js';
import { openResponse, openSource, originOf, type Reader, settle } from '../load/source.js';
import { compareVersions } from '../load/version.js';
import type { ReadySource, Source } from '../types.js';
import { addressOf, namesCommit } from './address.js';
import { admit, audienceOf } from './audience.js';
import { type Copy, PIECE_SIZE, type PiecedFile, randomName, type StoredCopy } from './copy.js';
import { hasValidator, mayServe, probe, storedVersionOf } from './freshness.js';
import { PieceWriter } from './piece-writer.js';
import { tap } from './tap.js';
import { isWorthResuming } from './upkeep.js';

/** A source, and what its server has said about it. */
export interface Answered {
  source: ReadySource;
  response: Response;
}

function describe(location: string | null, { source, response }: Answered): PiecedFile {
  const origin = originOf(source);
  // Another origin's Accept-Ranges is hidden.
  const hasRanges = response.headers.get('accept-ranges') === 'bytes' || response.type === 'cors';
  return {
    location,
    url: addressOf(source) as string,
    size: 0,
    version: storedVersionOf(response),
    audience: audienceOf(origin, response),
    stem: randomName(),
    resumable: hasRanges && isResumable(response) && !origin.response,
  };
}

export class Recording {
  readonly copy: Copy;
  /** Aborts when the store fails. The load goes on without it. */
  readonly #failure = new AbortController();
  readonly #opened: { source: ReadySource; file: PiecedFile; writer: PieceWriter }[] = [];
  #isFinished = false;
  /** Whether the load has been given bytes that an earlier one stored. */
  hasResumed = false;
  /** Whether some of those bytes could not be read. */
  isDamaged = false;

  constructor(copy: Copy) {
    this.copy = copy;
  }

  readonly open = async (
    pending: Source,
    signal: AbortSignal | undefined,
    location: string | null,
  ): Promise<Reader> => {
    const source = await settle(pending, signal);
    const url = addressOf(source);
    if (!url) return openSource(source, signal);
    const origin = originOf(source);
    const target = origin.request ?? (origin.place as URL);
    const old = this.copy.files.find((file) => file.location === location && file.url === url);
    // The last byte of a complete file is asked for again, since a range cannot be empty.
    const start = old?.resumable ? Math.min(old.size, (old.version.length || Infinity) - 1) : 0;
    // A CORS rule may refuse the range and allow the whole file.
    const rest =
      start &&
      !origin.response &&
      (await requestRest(target, start, signal).catch(() => 0 as const));
    let { response } = origin;
    if (old && rest) {
      const now = storedVersionOf(rest, start);
      if (isRestOf(rest, start, old.version, now) && mayServe(old, source, rest, { start })) {
        admit(old.audience, origin);
        const reader = await this.#join(old, start, openResponse(rest, origin, signal, start));
        return this.#record(source, old, reader, signal);
      }
      if (rest.status === 200 || isBusy(rest)) response = rest;
      else cancelBody(rest);
    }
    // The browser's own cache could answer with an older version of one of the files.
    response ??= await download(target, signal, { cache: 'no-store' });
    const reader = openResponse(response, origin, signal);
    return this.#record(source, describe(location, { source, response }), reader, signal);
  };

  /** Reads the stored start of a file, and from `start` on the download of its rest. */
  async #join(file: PiecedFile, start: number, rest: Reader): Promise<Reader> {
    const stored = await this.copy.open(file);
    this.hasResumed = true;
    const read: Reader['read'] = async (target, position) => {
      if (position >= start) return rest.read(target, position);
      try {
        return await stored.read(target.subarray(0, start - position), position);
      } catch (error) {
        this.isDamaged = true;
        return fail('FETCH_FAILED', 'the stored start of a download is damaged', error);
      }
    };
    return { ...rest, read };
  }

  #add(source: ReadySource, file: PiecedFile, mayEvict: boolean): PieceWriter {
    const { files } = this.copy;
    const index = files.findIndex(({ location }) => location === file.location);
    files[index < 0 ? files.length : index] = file;
    const writer = new PieceWriter(this.copy, file, this.#failure, mayEvict);
    this.#opened.push({ source, file, writer });
    return writer;
  }

  #record(source: ReadySource, file: PiecedFile, reader: Reader, signal?: AbortSignal): Reader {
    // A load that has failed for another reason may still be opening a file.
    if (this.#isFinished) return reader;
    const writer = this.#add(source, file, true);
    return {
      ...reader,
      read: tap(reader, (bytes) => abortable(writer.write(bytes), signal), writer.start),
      close() {
        reader.close?.();
        writer.end();
      },
    };
  }

  /** Fills the copy from one of an earlier form, whose files these answers have confirmed. */
  async migrate(old: StoredCopy, answers: Answered[], signal?: AbortSignal): Promise<void> {
    const buffer = new Uint8Array(PIECE_SIZE);
    for (const [index, file] of old.files.entries()) {
      const answer = answers[index] as Answered;
      const moved = { ...describe(file.location, answer), resumable: false };
      const writer = this.#add(answer.source, moved, false);
      const reader = await old.open(file, signal);
      try {
        for (let position = 0; position < file.size; ) {
          signal?.throwIfAborted();
          this.#failure.signal.throwIfAborted();
          const count = await reader.read(buffer, position);
          if (!count) throw new Error(`${old.id} is cut off`);
          await writer.write(buffer.subarray(0, count));
          position += count;
        }
      } finally {
        reader.close?.();
      }
    }
  }

  get fileCount(): number {
    return this.#opened.length;
  }

  /** Whether a server has replaced one of the files since it began to send it. */
  async wasOvertaken(signal: AbortSignal | undefined): Promise<boolean> {
    const verdicts = this.#opened.map(async ({ source, file: { url, version } }) => {
      if (!hasValidator(version) || namesCommit(url)) return false;
      const response = await probe(source, version, signal);
      return response?.ok && compareVersions(version, storedVersionOf(response)) === 'changed';
    });
    return (await Promise.all(verdicts)).some(Boolean);
  }

  /** Waits for the last writes, and gives a text that is equal for two recordings of equal files. */
  async finish(): Promise<string> {
    this.#isFinished = true;
    await Promise.all(this.#opened.map(({ writer }) => writer.end()));
    return JSON.stringify(this.#opened.map(({ writer }) => writer.checksums));
  }

  /** Makes the copy whole. If it cannot, it removes the copy and rejects with the store's error. */
  async commit(): Promise<void> {
    await this.finish();
    try {
      this.#failure.signal.throwIfAborted();
      const opened = new Set(this.#opened.map(({ file }) => file));
      this.copy.files = this.copy.files.filter((file) => opened.has(file));
      await this.copy.prune();
      this.copy.isWhole = true;
      await this.copy.save();
    } catch (error) {
      await this.discard();
      throw error;
    }
  }

  /** Keeps what has arrived for a later load, if the server would send the rest. */
  async suspend(): Promise<void> {
    await this.finish();
    if (this.#failure.signal.aborted || !isWorthResuming(this.copy)) return this.discard();
    await this.copy.prune().catch(() => this.discard());
  }

  async discard(): Promise<void> {
    this.#failure.abort();
    await this.finish();
    await this.copy.remove().catch(() => {});
  }
}
