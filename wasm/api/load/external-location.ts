// Resolves the `location` of a model's external data to a path or URL next to the model. The model
// is untrusted, so a location that leaves its folder is refused, whether by `..`, by an absolute
// path or through a symbolic link.
import { fail } from '../error.js';
import { builtin } from '../host.js';
import { isFile, type Origin } from './source.js';

export const ADVICE = 'pass it in the `externalData` option';

/**
 * Whether links lead from a model's folder to a file elsewhere. If the model is a link itself, as
 * in Hugging Face's cache, the folder that it leads to counts as its own.
 */
function isLinkedAway(model: string, file: string, modules: NonNullable<typeof builtin>): boolean {
  const { existsSync, realpathSync } = modules('node:fs');
  const { dirname, join, sep } = modules('node:path');
  if (!existsSync(file)) return false;
  const target = realpathSync(file);
  const bases = [realpathSync(dirname(model)), dirname(realpathSync(model))];
  return !bases.some((base) => target.startsWith(join(base, sep)));
}

/**
 * Splits a relative path into its segments, or gives null if it is absolute or leaves the folder. A
 * colon alone does not make it a URL: `onnx::MatMul_12` is a usual file name.
 */
function segmentsOf(location: string): string[] | null {
  if (/^([a-z]:)?[/\\]|^[a-z][\w+.-]*:\/\//i.test(location)) return null;
  const segments: string[] = [];
  for (const segment of location.split(/[/\\]/)) {
    if (segment === '..') {
      if (!segments.pop()) return null;
    } else if (segment && segment !== '.') {
      segments.push(segment);
    }
  }
  return segments.length ? segments : null;
}

/**
 * The URL or Request for a file next to the model. The model's query is kept, as it may choose the
 * version or grant access. Headers and credentials are kept too, but never for another origin.
 */
function sibling(model: URL, segments: string[], request: Request | undefined): URL | Request {
  const url = new URL(segments.map(encodeURIComponent).join('/') + model.search, model);
  if (!request) return url;
  const { headers, credentials, cache, redirect, referrer, referrerPolicy, signal } = request;
  const init = { cache, referrer, referrerPolicy, signal };
  if (new URL(request.url).origin !== url.origin) return new Request(url, init);
  return new Request(url, { ...init, headers, credentials, redirect });
}

/** The same place without its query, or undefined if it has none. */
export function withoutQuery(place: URL | Request): URL | Request | undefined {
  const url = new URL('url' in place ? place.url : place);
  if (!url.search) return undefined;
  url.search = '';
  return 'url' in place ? new Request(url, place) : url;
}

/**
 * The places to try for an external file, in order. The model's URL as it was requested comes
 * first, since model hubs redirect each file to an unrelated address. The URL after redirects comes
 * second, for a server that redirects only the model to its real folder.
 */
export function placesOfExternal(model: Origin, location: string): (string | URL | Request)[] {
  const { place, request, response } = model;
  const problem = `the external data "${location}"`;
  if (!place || /^(blob|data):/.test((place as URL).protocol)) {
    fail('FETCH_FAILED', `the model needs ${problem}, and has no folder to find it in: ${ADVICE}`);
  }
  const refuse = () =>
    fail('INVALID_MODEL', `${problem} lies outside the model's folder: if you trust it, ${ADVICE}`);
  const segments = segmentsOf(location) ?? refuse();
  if (!builtin || !isFile(place)) {
    const bases = new Set([String(place), (response?.redirected && response.url) || String(place)]);
    return [...bases].map((base) => sibling(new URL(base), segments, request));
  }
  const path = typeof place === 'string' ? place : builtin('node:url').fileURLToPath(place);
  const file = builtin('node:path').join(path, '..', ...segments);
  return isLinkedAway(path, file, builtin) ? refuse() : [file];
}
