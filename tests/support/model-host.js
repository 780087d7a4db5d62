// A server of a model with external data, which a test can change, break and take offline.
import { createHash } from 'node:crypto';
import { buildModel, node } from './onnx.js';
import { serve } from './server.js';

/** Enough to arrive in many chunks. */
const COUNT = 2 ** 18;

/** Its output is `number + weight`, so that a test sees which version of each file it got. */
export const graphOf = (number) =>
  buildModel({
    initializers: {
      w: { type: 'float32', dims: [COUNT], external: { location: 'w.bin', offset: 4 } },
    },
    nodes: [
      node('Constant', '', 'number', { value_float: number }),
      node('ReduceMin', 'w', 'weight'),
      node('Add', 'number weight', 'y'),
    ],
    outputs: 'y',
  });

export const weightsOf = (weight) => Buffer.from(new Float32Array(COUNT + 1).fill(weight).buffer);

const etagOf = (body) => ({ etag: `"${createHash('sha1').update(body).digest('hex')}"` });

/**
 * Resolves to a host with `url` (the model's), `origin`, `files` by name and `downloads()`, the
 * names that were sent since its last call. A test may set `headersOf(body)`, and
 * `intercept(name, request, response)`, which returns something if it has answered.
 */
export async function hostModel(t, { routes = {}, cors = false } = {}) {
  const sent = [];
  const host = {
    files: { 'm.onnx': graphOf(100), 'w.bin': weightsOf(1) },
    headersOf: etagOf,
    downloads: () => sent.splice(0),
  };
  const answer = (name) => (request, response) => {
    if (host.intercept?.(name, request, response)) return;
    const body = host.files[name];
    if (request.method === 'GET') sent.push(name);
    response.writeHead(200, { 'content-length': body.length, ...host.headersOf(body) }).end(body);
  };
  const files = { '/m.onnx': answer('m.onnx'), '/w.bin': answer('w.bin') };
  const server = await serve({ ...routes, ...files }, { cors });
  t.after(server.close);
  return Object.assign(host, { origin: server.url, url: `${server.url}/m.onnx` });
}

// For `intercept`.
export const offline = (_, request) => request.socket.destroy();

export function cutWeights(name, request, response) {
  if (name !== 'w.bin' || request.method !== 'GET') return false;
  const body = weightsOf(9);
  response.writeHead(200, { 'content-length': body.length, ...etagOf(body) });
  response.write(body.subarray(0, body.length / 2), () => response.socket.end());
  return true;
}
