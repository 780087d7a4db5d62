// Where a file lies that a model names. A model may name nothing outside its own folder.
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
  const homes = [realpathSync(dirname(model)), dirname(realpathSync(model))];
  return !homes.some((home) => target.startsWith(join(home, sep)));
}

/** The folders and name of a relative path, or null. `onnx::MatMul_12` is a name like any other. */
function stepsOf(location: string): string[] | null {
  if (/^([a-z]:)?[/\\]|^[a-z][\w+.-]*:\/\//i.test(location)) return null;
  const steps: string[] = [];
  for (const step of location.split(/[/\\]/)) {
    if (step === '..') {
      if (!steps.pop()) return null;
    } else if (step && step !== '.') {
      steps.push(step);
    }
  }
  return steps.length ? steps : null;
}

/** A query may choose the version or grant access, so it goes along, but never to another origin. */
function sibling(model: URL, steps: string[], request: Request | undefined): URL | Request {
  const url = new URL(steps.map(encodeURIComponent).join('/') + model.search, model);
  if (!request) return url;
  const { headers, credentials, cache, redirect, referrer, referrerPolicy, signal } = request;
  const init = { cache, referrer, referrerPolicy, signal };
  if (new URL(request.url).origin !== url.origin) return new Request(url, init);
  return new Request(url, { ...init, headers, credentials, redirect });
}

/** Undefined if it has none. */
export function withoutQuery(place: URL | Request): URL | Request | undefined {
  const url = new URL('url' in place ? place.url : place);
  if (!url.search) return undefined;
  url.search = '';
  return 'url' in place ? new Request(url, place) : url;
}

/**
 * The places to try, in order. Hubs redirect each file to an address of its own, so the one that
 * was asked for comes first; a server may also redirect the model alone to its real folder.
 */
export function beside(model: Origin, location: string): (string | URL | Request)[] {
  const { place, request, response } = model;
  const problem = `the external data "${location}"`;
  if (!place || /^(blob|data):/.test((place as URL).protocol)) {
    fail('FETCH_FAILED', `the model needs ${problem}, and has no folder to find it in: ${ADVICE}`);
  }
  const refuse = () =>
    fail('INVALID_MODEL', `${problem} lies outside the model's folder: if you trust it, ${ADVICE}`);
  const steps = stepsOf(location) ?? refuse();
  if (!builtin || !isFile(place)) {
    const homes = new Set([String(place), (response?.redirected && response.url) || String(place)]);
    return [...homes].map((home) => sibling(new URL(home), steps, request));
  }
  const path = typeof place === 'string' ? place : builtin('node:url').fileURLToPath(place);
  const file = builtin('node:path').join(path, '..', ...steps);
  return isLinkedAway(path, file, builtin) ? refuse() : [file];
}
