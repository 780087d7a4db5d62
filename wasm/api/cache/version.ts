// What names a file on a server, and what tells whether it has changed.
import { download, originOf } from '../load/source.js';
import type { ReadySource } from '../types.js';

/** A server that takes longer to answer counts as out of reach. */
const PATIENCE_MILLISECONDS = 10_000;

// Those of S3, Google Cloud Storage, CloudFront and Azure, which differ at every visit.
const SIGNATURE = /^(x-amz-|x-goog-)?signature$|^sig$/i;
const SIGNING =
  /^(x-amz-.*|x-goog-.*|signature|expires|policy|key-pair-id|\w+access(key)?id|sig|s[etpvr]|spr|sip|sk\w+)$/i;

export interface Version {
  etag: string | null;
  modified: string | null;
  length: string | null;
  /** After redirects. */
  path: string;
}

/** The URL under which a source is kept, or null if it is no download. */
export function keyOf(source: ReadySource): string | null {
  const { place, request } = originOf(source);
  if (!/^https?:/.test((place as URL)?.protocol) || (request && request.method !== 'GET')) {
    return null;
  }
  const url = new URL(place as URL);
  const names = [...url.searchParams.keys()];
  if (names.some((name) => SIGNATURE.test(name))) {
    for (const name of names) if (SIGNING.test(name)) url.searchParams.delete(name);
  }
  url.hash = '';
  return url.href;
}

export function versionOf({ headers, url }: Response): Version {
  return {
    etag: headers.get('etag')?.replace(/^W\//, '') ?? null, // compression weakens it
    modified: headers.get('last-modified'),
    length: headers.has('content-encoding') ? null : headers.get('content-length'),
    path: new URL(url).pathname,
  };
}

export const canTellChange = ({ etag, modified }: Version): boolean => !!(etag || modified);

export function isUnchanged(response: Response, old: Version): boolean {
  if (!response.ok) return false;
  const { etag, modified, length, path } = versionOf(response);
  if (etag && old.etag) return etag === old.etag;
  const sameLength = !length || !old.length || length === old.length;
  return !!modified && modified === old.modified && sameLength && path === old.path;
}

/**
 * The server's answer about a file, without its body, or undefined if the server is out of reach.
 * A conditional GET would need a CORS preflight, which few servers of files allow.
 */
export async function probe(
  source: ReadySource,
  old: Version,
  signal: AbortSignal | undefined,
): Promise<Response | undefined> {
  let { place, request, response } = originOf(source);
  if (!response) {
    const patience = AbortSignal.timeout(PATIENCE_MILLISECONDS);
    const limit = signal ? AbortSignal.any([signal, patience]) : patience;
    const ask = (method: string) =>
      download(request ?? (place as URL), limit, {
        method,
        cache: 'no-store',
        integrity: '',
      }).catch(() => undefined);
    response = await ask('HEAD');
    // A signature or a CORS rule may allow GET alone, and some servers leave headers out of a HEAD.
    if (!response?.ok || (canTellChange(old) && !canTellChange(versionOf(response)))) {
      response = await ask('GET');
      response?.body?.cancel().catch(() => {});
    }
    signal?.throwIfAborted();
    request?.signal.throwIfAborted();
  }
  const isBusy = response && (response.status >= 500 || response.status === 429);
  return isBusy ? undefined : response;
}
