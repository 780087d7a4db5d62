// @ts-check
// A static server on loopback.
import { once } from 'node:events';
import { createReadStream, existsSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { extname, join, posix } from 'node:path';
import { unescape as decodePath } from 'node:querystring';
import { pipeline } from 'node:stream';

/** @typedef {string | { body: string | Uint8Array } | import('node:http').RequestListener} Route */

/** @type {Record<string, string>} */
const CONTENT_TYPES = {
  '.css': 'text/css',
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript',
  '.json': 'application/json',
  '.mjs': 'text/javascript',
  '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

/** @param {Record<string, Route>} routes @param {string} path */
function findFile(routes, path) {
  const prefixes = Object.keys(routes).filter((key) =>
    key.endsWith('/') ? path.startsWith(key) : path === key,
  );
  const index = path.endsWith('/') ? 'index.html' : '';
  return prefixes
    .filter((prefix) => typeof routes[prefix] === 'string')
    .sort((a, b) => b.length - a.length)
    .map((prefix) => join(String(routes[prefix]), path.slice(prefix.length), index))
    .find((file) => existsSync(file) && statSync(file).isFile());
}

/**
 * Routes map a path to a file, to `{ body }` or to a request handler, and a path that ends in a
 * slash to a folder. Resolves to `{ url, requests, close }`; `url` has no final slash.
 *
 *     const server = await serve({ '/': root, '/a.html': { body: '<p>' } }, { isolated: true });
 *
 * @param {Record<string, Route>} routes
 * @param {{ isolated?: boolean, cors?: boolean, headers?: Record<string, string>, port?: number }} [options]
 */
export async function serve(
  routes,
  { isolated = false, cors = false, headers = {}, port = 0 } = {},
) {
  /** @type {string[]} */
  const requests = [];
  const server = createServer((request, response) => {
    const path = posix.normalize(decodePath(String(request.url).replace(/\?.*/, '')));
    requests.push(path);
    response.setHeader(
      'Content-Type',
      CONTENT_TYPES[extname(path) || '.html'] ?? 'application/octet-stream',
    );
    if (isolated) {
      response.setHeader('Cross-Origin-Opener-Policy', 'same-origin');
      response.setHeader('Cross-Origin-Embedder-Policy', 'require-corp');
    }
    response.setHeaders(new Headers(headers));
    if (cors) response.setHeader('Access-Control-Allow-Origin', '*');

    const route = routes[path];
    if (typeof route === 'function') return route(request, response);
    if (typeof route === 'object') return response.end(route.body);
    const file = findFile(routes, path);
    if (!file) return response.writeHead(404).end('Not found');
    response.setHeader('Content-Length', statSync(file).size);
    // A client may hang up at any time.
    pipeline(createReadStream(file), response, () => {});
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');

  async function close() {
    server.close().closeAllConnections();
    await once(server, 'close');
  }
  const address = /** @type {import('node:net').AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${address.port}`, requests, close };
}
