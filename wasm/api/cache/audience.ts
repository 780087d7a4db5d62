// Which requests a stored file may answer, by the server's Vary header and by their credentials.
// Only digests of a request's headers are stored.
import { isNode } from '../host.js';
import type { Origin } from '../load/source.js';
import { digestOf } from './hash.js';

/** Headers that a program cannot set, and that do not choose between a file's contents. */
const IRRELEVANT = /^(origin|accept-encoding|access-control-.*|sec-fetch-.*|)$/;
/** Any other header that a caller sets may be a credential. */
const ANONYMOUS =
  /^(accept.*|user-agent|cache-control|pragma|trace(parent|state)|baggage|sentry-trace|.*(request|correlation)-id)$/;
const REMEMBERED_CREDENTIALS = 16;

export interface Audience {
  /** The request headers that the server says the file depends on. */
  vary: string[];
  /** The digest of their values, or null if those cannot be known. */
  variant: string | null;
  /** The digests of the credentials with which the server has given or confirmed the file. */
  credentials: string[];
}

/**
 * A `member` has been given this file before. A `stranger` has not, but the server may confirm it.
 * An `outsider` asks for another variant.
 */
export type Standing = 'member' | 'stranger' | 'outsider';

export function varyOf({ headers }: Response): string[] {
  const names = (headers.get('vary') ?? '').toLowerCase().split(/\s*,\s*/);
  return names.filter((name) => !IRRELEVANT.test(name));
}

function variantOf({ request, response }: Origin, vary: string[]): string | null {
  // A browser hides its cookies, and the caller's own Response hides its whole request.
  const isHidden = (name: string) => response || name === '*' || (name === 'cookie' && !isNode);
  if (vary.some(isHidden)) return null;
  const headers = new Map([...(request?.headers ?? [])]);
  return digestOf(JSON.stringify(['range', ...vary].map((name) => headers.get(name))));
}

/** Empty for a request that has none. */
export function credentialsOf({ request }: Origin): string {
  const headers = [...(request?.headers ?? [])].filter(([name]) => !ANONYMOUS.test(name));
  if (!isNode && request?.credentials === 'omit') headers.push(['cookie', '']);
  return headers.length ? digestOf(JSON.stringify(headers)) : '';
}

export function audienceOf(origin: Origin, response: Response): Audience {
  const vary = varyOf(response);
  return { vary, variant: variantOf(origin, vary), credentials: [credentialsOf(origin)] };
}

export function standingIn({ vary, variant, credentials }: Audience, origin: Origin): Standing {
  const asked = variantOf(origin, vary);
  if (!asked || !variant) return 'stranger';
  if (asked !== variant) return 'outsider';
  return credentials.includes(credentialsOf(origin)) ? 'member' : 'stranger';
}

export function admit(audience: Audience, origin: Origin): void {
  const all = new Set([credentialsOf(origin), ...audience.credentials]);
  audience.credentials = [...all].slice(0, REMEMBERED_CREDENTIALS);
}
