// Decides whether a stored file may answer a request, and asks the server where that is possible.
import { cancelBody, download, isBusy } from '../load/download.js';
import { originOf } from '../load/source.js';
import { compareVersions, type Version, versionOf } from '../load/version.js';
import type { ReadySource } from '../types.js';
import { addressOf } from './address.js';
import { credentialsOf, type Standing, standingIn, varyOf } from './audience.js';
import type { StoredFile } from './copy.js';
import { digestOf } from './hash.js';

/** A server that takes longer to answer counts as out of reach. */
const PATIENCE_MILLISECONDS = 10_000;

export const hasValidator = ({ etag, modified }: Version): boolean => !!(etag || modified);

/** The target of a redirect may hold a secret, so only its digest is stored. */
export function storedVersionOf(response: Response, start = 0): Version {
  const version = versionOf(response, start);
  return { ...version, target: digestOf(version.target) };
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
  if (response) return response;
  const patience = AbortSignal.timeout(PATIENCE_MILLISECONDS);
  const limit = signal ? AbortSignal.any([signal, patience]) : patience;
  const ask = (method: string) =>
    download(request ?? (place as URL), limit, { method, cache: 'no-store', integrity: '' }).catch(
      () => undefined,
    );
  response = await ask('HEAD');
  // A signature or a CORS rule may allow GET alone, and some servers leave headers out of a HEAD.
  if (!response?.ok || (hasValidator(old) && !hasValidator(versionOf(response)))) {
    response = await ask('GET');
    cancelBody(response);
  }
  signal?.throwIfAborted();
  request?.signal.throwIfAborted();
  return response;
}

export const isAnswer = (response: Response | undefined): response is Response =>
  !!response && !isBusy(response);

function standingOf({ audience, url }: StoredFile, source: ReadySource): Standing {
  const origin = originOf(source);
  if (audience) return standingIn(audience, origin);
  // The first form kept one copy for all credentials, and for queries that now count as different.
  return credentialsOf(origin) || addressOf(source) !== url ? 'stranger' : 'member';
}

/**
 * Whether a stored file may answer a source, given what the server has said about that source.
 * A file that `isNew` was stored during this load, so it needs no validator to count as current.
 * `start` is where the response's body begins, if it is the rest of the file.
 */
export function mayServe(
  file: StoredFile,
  source: ReadySource,
  response: Response | undefined,
  { isNew = false, start = 0 },
): boolean {
  const { audience, version } = file;
  const standing = standingOf(file, source);
  const vary = response ? varyOf(response) : [];
  if (!isAnswer(response))
    return audience ? standing === 'member' : !vary.includes('authorization');
  if (!response.ok || standing === 'outsider') return false;
  if (vary.some((name) => !audience?.vary.includes(name))) return false;

  const now = storedVersionOf(response, start);
  if (!audience) now.target = response.url && new URL(response.url).pathname;
  const verdict = compareVersions(version, now);
  // Two users' files may share a time and a size, and another origin's Vary is hidden.
  if (standing === 'stranger') return verdict === 'same' && !!version.etag && !!now.etag;
  return verdict === 'same' || (isNew && verdict === 'unknown');
}
