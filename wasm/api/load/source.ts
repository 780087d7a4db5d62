// Files, downloads and bytes, behind one way of reading them piece by piece.
import { classOf, fail, messageOf, show } from '../error.js';
import { abortable, builtin, isNode } from '../host.js';
import type { ReadySource, Source } from '../types.js';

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
  /** Fills the start of `target`, and says how much: 0 at the end. Positions never decrease. */
  read(target: Uint8Array, position: number): number | Promise<number>;
  close?(): void;
  /** If set, sees each chunk of a download as it arrives. */
  tap?(chunk: Uint8Array): Promise<void>;
}

function copyInto(target: Uint8Array, bytes: Uint8Array, start: number): number {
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

function openStream(
  stream: ReadableStream<Uint8Array>,
  size: number | null,
  origin: Origin,
  signal: AbortSignal | undefined,
): Reader {
  const reader = stream.getReader();
  let chunk: Uint8Array = new Uint8Array();
  let end = 0;
  const broken = (error: unknown) => {
    origin.request?.signal.throwIfAborted();
    const name = origin.place ?? 'a file';
    return fail('FETCH_FAILED', `the download of ${name} broke off after ${end} bytes`, error);
  };
  return {
    ...origin,
    size,
    async read(target, position) {
      while (position >= end) {
        const { done, value } = await abortable(reader.read().catch(broken), signal);
        if (done) return 0;
        if (this.tap) await abortable(this.tap(value), signal);
        chunk = value;
        end += value.length;
      }
      return copyInto(target, chunk, position - (end - chunk.length));
    },
    close: () => void reader.cancel().catch(() => {}),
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

export function checkResponse(response: Response): Response {
  if (!response.ok) {
    response.body?.cancel().catch(() => {});
    const status = `${response.status} ${response.statusText}`.trim();
    fail('FETCH_FAILED', `could not fetch ${response.url || 'a file'}: HTTP ${status}`);
  }
  return response;
}

export async function download(
  target: URL | Request,
  signal?: AbortSignal,
  init?: RequestInit,
): Promise<Response> {
  const own = (target as Request).signal;
  signal = own && signal ? AbortSignal.any([own, signal]) : (own ?? signal);
  try {
    return await fetch(target, { ...init, signal });
  } catch (error) {
    signal?.throwIfAborted();
    const reason = messageOf((error as Error).cause ?? error);
    const url = (target as Request).url ?? target;
    return fail('FETCH_FAILED', `could not fetch ${url}: ${reason}`, error);
  }
}

function openResponse(response: Response, origin: Origin, signal?: AbortSignal): Reader {
  const { body, headers, bodyUsed } = checkResponse(response);
  if (bodyUsed || body?.locked) fail('FETCH_FAILED', 'the body of the response is already read');
  const size = headers.has('content-encoding') ? 0 : Number(headers.get('content-length'));
  return openStream(body ?? new Blob().stream(), size || null, { ...origin, response }, signal);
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
    return openStream((source as Blob).stream(), (source as Blob).size, {}, signal);
  }
  const expected = 'a URL, a path, bytes, a Blob, a Request or a Response';
  return fail('INVALID_INPUT', `expected ${expected} to read from, but got ${show(source)}`);
}
