// The copy in cache-v1/, which release 0.1.0 stored from `hostModel` with `filesOf(100, 1, 16)`,
// by a load of `m.onnx` with QUERY and a signature.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { filesOf } from './model-host.js';

export const QUERY = '?v=1&token=hunter2';
const folder = new URL('cache-v1/', import.meta.url);

/** Has the host serve that model, and gives the copy's entries with the host's port put in. */
export function firstFormFor(host) {
  host.files = filesOf(100, 1, 16);
  const digest = createHash('sha256')
    .update(host.url + QUERY)
    .digest('hex')
    .slice(0, 32);
  return readdirSync(folder).map((name) => {
    const text = readFileSync(new URL(name, folder), 'latin1');
    const moved = text.replace(/http:\/\/127\.0\.0\.1:\d+/g, host.origin);
    return [digest + name.slice(32), Buffer.from(moved, 'latin1')];
  });
}
