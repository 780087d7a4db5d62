// Fetches a file, and resumes with an HTTP Range request if the connection breaks. The rest is
// accepted only if its ETag or Last-Modified shows that the file has not changed (see version.ts).
import { fail, messageOf } from '../error.js';
import { abortable } from '../host.js';
import { compareVersions, type Version, versionOf } from './version.js';

/** The pause before each request for the rest, for as long as no byte arrives. */
const RETRY_MILLISECONDS = [0, 500, 1500, 3000];
/** A download may resume this often, and once more for each `BYTES_PER_RESUME` that has arrived. */
const RESUMES = 10;
const BYTES_PER_RESUME = 64e6;
const READ_AHEAD_BYTES = 64e6;

export const cancelBody = (response: Response | undefined): void =>
  void response?.body?.cancel().catch(() => {});

/** Whether the server could not answer now, but might later. */
export const isBusy = ({ status }: Response): boolean => status >= 500 || status === 429;

export function checkResponse(response: Response): Response {
  if (!response.ok) {
    cancelBody(response);
    const status = `${response.status} ${response.statusText}`.trim();
    fail('FETCH_FAILED', `could not fetch ${response.url || 'a file'}: HTTP ${status}`);
  }
  return response;
}

/** Aborts with the load's signal or with the Request's own. */
export function eitherSignal(target: URL | Request, signal?: AbortSignal): AbortSignal | undefined {
  const own = (target as Request).signal;
  return own && signal ? AbortSignal.any([own, signal]) : (own ?? signal);
}

export async function download(
  target: URL | Request,
  signal?: AbortSignal,
  init?: RequestInit,
): Promise<Response> {
  // Any options that `fetch` is given reset a Request's referrer and its policy.
  const { url = target, referrer, referrerPolicy } = target as Request;
  signal = eitherSignal(target, signal);
  try {
    return await fetch(target, { referrer, referrerPolicy, ...init, signal });
  } catch (error) {
    signal?.throwIfAborted();
    const reason = messageOf((error as Error).cause ?? error);
    return fail('FETCH_FAILED', `could not fetch ${url}: ${reason}`, error);
  }
}

/** Whether the response is a whole file with validators strong enough to resume it safely. */
export function isResumable(response: Response): boolean {
  const { status, headers } = response;
  const version = versionOf(response);
  const isWeak = headers.get('etag')?.startsWith('W/') && (!version.modified || version.recent);
  return (
    status === 200 &&
    !isWeak &&
    !headers.has('content-encoding') &&
    headers.get('accept-ranges') !== 'none' &&
    compareVersions(version, version) === 'same'
  );
}

/**
 * Requests the file from `start` on. It sends no If-Range, which would need a CORS preflight;
 * `isRestOf` checks the answer instead.
 */
export function requestRest(
  target: URL | Request,
  start: number,
  signal?: AbortSignal,
): Promise<Response> {
  const headers = new Headers((target as Request).headers);
  headers.set('range', `bytes=${start}-`);
  return download(target, signal, { headers, cache: 'no-store', integrity: '' });
}

/** Whether a response, whose version is `now`, is all of the file `old` from `start` on. */
export function isRestOf(response: Response, start: number, old: Version, now: Version): boolean {
  // Another origin may hide Content-Range. Then the lengths alone show where the body starts.
  const range = response.headers.get('content-range');
  return (
    response.status === 206 &&
    !response.headers.has('content-encoding') &&
    (range ? range === `bytes ${start}-${now.length - 1}/${now.length}` : old.length > 0) &&
    (!old.length || old.length === now.length) &&
    old.modified === now.modified &&
    compareVersions(old, now) === 'same'
  );
}

/** Gives a file's bytes from a position on, or else the reason why it cannot. */
export type Reopen = (position: number) => Promise<ReadableStream<Uint8Array> | string>;

/** Reopens a download a bounded number of times, and only while the file is this version. */
export function resuming(target: URL | Request, version: Version, signal?: AbortSignal): Reopen {
  const stop = eitherSignal(target, signal);
  let resumes = 0;
  let failures = 0;
  let lastPosition = -1;
  return async (position) => {
    if (position !== lastPosition) failures = 0;
    lastPosition = position;
    if (++resumes > RESUMES + position / BYTES_PER_RESUME) return 'it broke too often';
    while (failures < RETRY_MILLISECONDS.length) {
      const pause = RETRY_MILLISECONDS[failures++];
      await abortable(new Promise((resolve) => setTimeout(resolve, pause)), stop);
      const response = await requestRest(target, position, stop).catch(() => null);
      stop?.throwIfAborted();
      if (!response) continue;
      const now = versionOf(response, response.status === 206 ? position : 0);
      if (response.body && isRestOf(response, position, version, now)) return response.body;
      cancelBody(response);
      if (isBusy(response)) continue;
      const hasChanged = response.ok && compareVersions(version, now) === 'changed';
      return hasChanged ? 'the file has changed since' : 'the server does not send the rest';
    }
    return 'the server stopped answering';
  };
}

type ChunkReader = Pick<ReadableStreamDefaultReader<Uint8Array>, 'read' | 'cancel'>;

/**
 * Takes each chunk as it arrives, up to a bound. A browser would queue those chunks anyway, but a
 * stream that breaks discards its queue, and all of that would have to be downloaded again.
 */
export function readAhead(stream: ReadableStream<Uint8Array>): ChunkReader {
  const reader = stream.getReader();
  const queue: ReturnType<ChunkReader['read']>[] = [];
  let queuedBytes = 0;
  let isReading = false;
  function readMore(): void {
    if (isReading || queuedBytes > READ_AHEAD_BYTES) return;
    isReading = true;
    const reading = reader.read();
    queue.push(reading);
    const onChunk = ({ value }: { value?: Uint8Array }) => {
      if (!value) return;
      isReading = false;
      queuedBytes += value.length;
      readMore();
    };
    reading.then(onChunk, () => {}); // `read` passes the error on in its turn.
  }
  return {
    async read() {
      readMore();
      const result = await (queue.shift() ?? reader.read());
      queuedBytes -= result.value?.length ?? 0;
      return result;
    },
    cancel() {
      queue.length = 0;
      return reader.cancel();
    },
  };
}
