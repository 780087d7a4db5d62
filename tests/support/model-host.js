// A server of a model with external data, which a test can change, break and take offline.
import { createHash } from 'node:crypto';
import { buildModel, node } from './onnx.js';
import { serve } from './server.js';

/** Enough to arrive in many chunks. */
const COUNT = 2 ** 18;
/** 18 MB, which the cache stores in several pieces. */
export const LARGE = 18 * COUNT;

/** Its output is `number + weight`, so that a test sees which version of each file it got. */
export const graphOf = (number, count = COUNT) =>
  buildModel({
    initializers: {
      w: { type: 'float32', dims: [count], external: { location: 'w.bin', offset: 4 } },
    },
    nodes: [
      node('Constant', '', 'number', { value_float: number }),
      node('ReduceMin', 'w', 'weight'),
      node('Add', 'number weight', 'y'),
    ],
    outputs: 'y',
  });

export const weightsOf = (weight, count = COUNT) =>
  Buffer.from(new Float32Array(count + 1).fill(weight).buffer);

export const filesOf = (number, weight, count = COUNT) => ({
  'm.onnx': graphOf(number, count),
  'w.bin': weightsOf(weight, count),
});

export const integrityOf = (body, algorithm = 'sha256') =>
  `${algorithm}-${createHash(algorithm).update(body).digest('base64')}`;

const etagOf = (body) => ({ etag: `"${createHash('sha1').update(body).digest('hex')}"` });

/** A pause lets the client take in what was sent: a stream that breaks drops its queue. */
function hangUpSoon(response) {
  setTimeout(() => response.socket?.end(), 150);
}

/**
 * Resolves to a host with `url` (the model's), `origin`, `files` by name, and two functions that
 * count since their last call: `downloads()`, the names that were sent, and `sentBytes()`.
 * A test may set:
 * - `headersOf(body, request)`;
 * - `intercept(name, request, response)`, which returns something if it has answered;
 * - `hasRanges`;
 * - `cutAt(start)`, the position at which to stop sending the weights, and `onCut(response)`.
 */
export async function hostModel(t, { routes = {}, cors = false, folder = '' } = {}) {
  const sent = [];
  const sizes = [];
  const host = {
    files: filesOf(100, 1),
    headersOf: etagOf,
    onCut: hangUpSoon,
    downloads: () => sent.splice(0),
    sentBytes: () => sizes.splice(0).reduce((sum, size) => sum + size, 0),
  };
  const answer = (name) => (request, response) => {
    if (host.intercept?.(name, request, response)) return;
    const body = host.files[name];
    const range = host.hasRanges && /^bytes=(\d+)-$/.exec(request.headers.range);
    const start = range ? Number(range[1]) : 0;
    if (range && start >= body.length) return response.writeHead(416).end();
    response.writeHead(range ? 206 : 200, {
      'content-length': body.length - start,
      ...(host.hasRanges && { 'accept-ranges': 'bytes' }),
      ...(range && { 'content-range': `bytes ${start}-${body.length - 1}/${body.length}` }),
      ...host.headersOf(body, request),
    });
    if (request.method !== 'GET') return response.end();
    const end = (name === 'w.bin' && host.cutAt?.(start)) || body.length;
    sent.push(name);
    sizes.push(Math.min(end, body.length) - start);
    if (end >= body.length) response.end(body.subarray(start));
    else response.write(body.subarray(start, end), () => host.onCut(response));
  };
  const files = Object.keys(host.files).map((name) => [`${folder}/${name}`, answer(name)]);
  const server = await serve({ ...routes, ...Object.fromEntries(files) }, { cors });
  t.after(server.close);
  return Object.assign(host, { origin: server.url, url: `${server.url}${folder}/m.onnx` });
}

/** Makes a host serve a large model by ranges, and cut its first download at 95%. Gives its size. */
export function cutNearTheEnd(host) {
  host.files = filesOf(100, 1, LARGE);
  const { length } = host.files['w.bin'];
  const cuts = [Math.floor(length * 0.95)];
  Object.assign(host, { hasRanges: true, cutAt: () => cuts.shift() });
  return length;
}

// For `intercept`.
export const offline = (_, request) => request.socket.destroy();
export const status = (code) => (_name, _request, response) => response.writeHead(code).end();
/** Ends a load at its first cut, without the wait for a server that is out of reach. */
export const refuseRanges = (_, { headers }, response) =>
  headers.range && response.writeHead(403).end();

export function cutWeights(name, request, response) {
  if (name !== 'w.bin' || request.method !== 'GET') return false;
  const body = weightsOf(9);
  response.writeHead(200, { 'content-length': body.length, ...etagOf(body) });
  response.write(body.subarray(0, body.length / 2), () => response.socket.end());
  return true;
}
