// Files, downloads and bytes, behind one way of reading them piece by piece.
import { classOf, fail, messageOf, show } from '../error.js';
import { abortable, builtin, isNode } from '../host.js';
import type { ReadySource, Source } from '../types.js';
import {
  checkResponse,
  download,
  isResumable,
  type Reopen,
  readAhead,
  resuming,
} from './download.js';
import { versionOf } from './version.js';

/** Where a file comes from. */
export interface Origin {
  /** The URL or path that was asked for, where there is one. */
  place?: string | URL;
  /** The caller's own, whose headers and credentials serve for the files beside it too. */
  request?: Request;
  response?: Response;
}

export interface Reader extends Origin {
  size: number | null;
  /** Fills the start of `target`, and says how much: 0 at the end. A download reads forwards only. */
  read(target: Uint8Array, position: number): number | Promise<number>;
  close?(): void;
}

export function copyInto(target: Uint8Array, bytes: Uint8Array, start: number): number {
  const piece = bytes.subarray(start, start + target.length);
  target.set(piece);
  return piece.length;
}

function openFile(place: string | URL): Reader {
  const fs = (builtin as NonNullable<typeof builtin>)('node:fs');
  const attempt = <T>(action: () => T): T => {
    try {
      return action();
    } catch (error) {
      return fail('FETCH_FAILED', `could not read ${place}: ${messageOf(error)}`, error);
    }
  };
  const file = attempt(() => fs.openSync(place, 'r'));
  const stats = fs.fstatSync(file);
  let next = 0;
  return {
    place,
    size: stats.isFile() ? stats.size : null,
    read(target, position) {
      // A pipe can be read straight through, and fails if it is asked for any other position.
      const at = stats.isFile() || position !== next ? position : null;
      const size = attempt(() => fs.readSync(file, target, 0, target.length, at));
      next += size;
      return size;
    },
    close: () => fs.closeSync(file),
  };
}

interface StreamOptions {
  signal?: AbortSignal;
  /** The position in the file at which the stream begins. */
  start?: number;
  /** Continues the stream after it has broken. */
  resume?: Reopen;
  /** Starts the stream again at an earlier position. */
  rewind?: (position: number) => ReadableStream<Uint8Array>;
}

function openStream(
  stream: ReadableStream<Uint8Array>,
  size: number | null,
  origin: Origin,
  { signal, start = 0, resume, rewind }: StreamOptions,
): Reader {
  const name = origin.place ?? 'a file';
  // Node stops reading from the network when the load falls behind, so it has little to lose.
  const readerOf =
    resume && !isNode ? readAhead : (given: ReadableStream<Uint8Array>) => given.getReader();
  let reader = readerOf(stream);
  let chunk: Uint8Array = new Uint8Array();
  let end = start;
  let isClosed = false;
  const cancel = () => void reader.cancel().catch(() => {});

  async function nextChunk(): Promise<Uint8Array | undefined> {
    try {
      return (await abortable(reader.read(), signal)).value;
    } catch (error) {
      signal?.throwIfAborted();
      origin.request?.signal.throwIfAborted();
      const rest = await resume?.(end);
      if (typeof rest !== 'object') {
        const problem = `the download of ${name} broke off after ${end} bytes`;
        fail('FETCH_FAILED', rest ? `${problem}, and ${rest}` : problem, error);
      }
      reader = readerOf(rest);
      if (isClosed) cancel();
      return nextChunk();
    }
  }

  return {
    ...origin,
    size,
    async read(target, position) {
      if (position < end - chunk.length) {
        if (!rewind) fail('FETCH_FAILED', `the download of ${name} cannot be read backwards`);
        cancel();
        reader = readerOf(rewind(position));
        [chunk, end] = [new Uint8Array(), position];
      }
      while (position >= end) {
        const next = await nextChunk();
        if (!next) return 0;
        chunk = next;
        end += next.length;
      }
      return copyInto(target, chunk, position - (end - chunk.length));
    },
    close() {
      isClosed = true;
      cancel();
    },
  };
}

/** The URL that a source names, or the path if it is a file's. */
export function locate(source: string | URL): string | URL {
  if (typeof source !== 'string') return source;
  // An Electron page reads addresses as any page does, and can open Windows paths too.
  const isPath = isNode
    ? !/^(https?|file|blob|data):/i.test(source)
    : /^([a-z]:|\\\\)/i.test(source);
  if (builtin && isPath) return source;
  try {
    return new URL(source, globalThis.document?.baseURI ?? globalThis.location?.href);
  } catch (error) {
    return fail('FETCH_FAILED', `could not fetch ${source}: ${messageOf(error)}`, error);
  }
}

export function isFile(place: string | URL): boolean {
  return typeof place === 'string' || (!!builtin && place.protocol === 'file:');
}

/** Reads the answer to `origin`. If that is the rest of a file, it begins at `start`. */
export function openResponse(
  response: Response,
  origin: Origin,
  signal?: AbortSignal,
  start = 0,
): Reader {
  const { body, bodyUsed } = checkResponse(response);
  if (bodyUsed || body?.locked) fail('FETCH_FAILED', 'the body of the response is already read');
  const { place, request } = origin;
  const version = versionOf(response, start);
  // The caller's own Response does not say how it was asked for, so it cannot be asked for again.
  const isRepeatable = !origin.response && (request?.method ?? 'GET') === 'GET';
  const resume =
    isRepeatable && (start || isResumable(response))
      ? resuming(request ?? (place as URL), version, signal)
      : undefined;
  const stream = body ?? new Blob().stream();
  return openStream(
    stream,
    version.length || null,
    { ...origin, response },
    { signal, start, resume },
  );
}

export async function settle<T>(pending: T | PromiseLike<T>, signal?: AbortSignal): Promise<T> {
  const rejected = (error: unknown) =>
    fail('FETCH_FAILED', `the promise of a file was rejected: ${messageOf(error)}`, error);
  return abortable(Promise.resolve(pending).catch(rejected), signal);
}

export function originOf(source: ReadySource): Origin {
  const kind = classOf(source);
  if (kind === 'String' || kind === 'URL') return { place: locate(source as string | URL) };
  const { url } = Object(source);
  if (kind === 'Request') return { place: new URL(url), request: source as Request };
  if (kind !== 'Response') return {};
  return { place: url ? new URL(url) : undefined, response: source as Response };
}

export async function openSource(pending: Source, signal?: AbortSignal): Promise<Reader> {
  const source = await settle(pending, signal);
  const origin = originOf(source);
  const { place, request, response } = origin;
  if (response) return openResponse(response, origin, signal);
  if (place && isFile(place)) return openFile(place);
  if (place) return openResponse(await download(request ?? (place as URL), signal), origin, signal);
  const kind = classOf(source);
  if (ArrayBuffer.isView(source) || kind.endsWith('ArrayBuffer')) {
    const bytes = ArrayBuffer.isView(source)
      ? new Uint8Array(source.buffer, source.byteOffset, source.byteLength)
      : new Uint8Array(source as ArrayBuffer);
    return { size: bytes.length, read: (target, position) => copyInto(target, bytes, position) };
  }
  if (kind === 'Blob' || kind === 'File') {
    const blob = source as Blob;
    const rewind = (position: number) => blob.slice(position).stream();
    return openStream(blob.stream(), blob.size, {}, { signal, rewind });
  }
  const expected = 'a URL, a path, bytes, a Blob, a Request or a Response';
  return fail('INVALID_INPUT', `expected ${expected} to read from, but got ${show(source)}`);
}
