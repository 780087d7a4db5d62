// The address under which a download is stored: its URL without a signature, and with no secret.
import { originOf } from '../load/source.js';
import { withoutSignature } from '../load/version.js';
import type { ReadySource } from '../types.js';
import { digestOf } from './hash.js';

/** Any parameter may be a secret, so only those that conventionally are not stay readable. */
const READABLE = /^(v|ver|version|rev|revision|download|raw)=|(^|=)~[\da-f]{32}$/i;

/** Replaces the values in a query with digests. Doing so twice changes nothing more. */
export function withoutSecrets(url: string): string {
  return url.replace(/\?(.+)/, (_, query: string) => {
    const hide = (parameter: string) => {
      if (READABLE.test(parameter)) return parameter;
      // A parameter with no value may be a secret itself, and base64 may end in an equals sign.
      return `${/^[^=]+=(?=[^=])/.exec(parameter)?.[0] ?? ''}~${digestOf(`${parameter} ${url}`)}`;
    };
    return `?${query.split('&').map(hide).join('&')}`;
  });
}

/** Null if the source is no HTTP GET. */
export function urlOf(source: ReadySource): URL | null {
  const { place, request } = originOf(source);
  const isGet = /^https?:/.test((place as URL)?.protocol) && (request?.method ?? 'GET') === 'GET';
  return isGet ? (place as URL) : null;
}

export function addressOf(source: ReadySource): string | null {
  const url = urlOf(source);
  return url && withoutSecrets(withoutSignature(url));
}

/** Whether an address names a commit of a hub such as Hugging Face, so that its file never changes. */
export const namesCommit = (address: string): boolean =>
  /^[^?]*\/(resolve|raw)\/[\da-f]{40}\//.test(address);
