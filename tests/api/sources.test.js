import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import * as main from 'linnet-onnx';
import { serve } from '../support/server.js';
import { describeEachEntry } from './entries.js';
import { arithmetic, folderWith, linnetError, reversal } from './fixtures.js';

const bytes = arithmetic();
const binary = new URL(import.meta.resolve('linnet-onnx/linnet-simd.wasm'));

async function assertWorks(loading) {
  const model = await loading;
  assert.deepEqual([...(await model.run({ x: [1, 1, 1] })).sum.data], [2, 3, 4]);
  model.dispose();
}

async function serveFor(t, routes) {
  const server = await serve(routes);
  t.after(server.close);
  return server.url;
}

function byteByByte(content) {
  const pieces = Array.from(content, (byte) => Uint8Array.of(byte));
  return new Response(ReadableStream.from(pieces));
}

describeEachEntry(({ load }) => {
  test('every kind of source loads', async (t) => {
    const path = join(folderWith(t, { 'a #1.onnx': bytes }), 'a #1.onnx');
    const url = `${await serveFor(t, { '/m.onnx': path })}/m.onnx`;
    for (const source of [
      path,
      pathToFileURL(path),
      pathToFileURL(path).href,
      url,
      new URL(url),
      fetch(url),
      byteByByte(bytes),
      new Blob([bytes]),
      Uint8Array.from(bytes).buffer,
      Promise.resolve(Uint8Array.of(9, ...bytes, 9).subarray(1, -1)),
    ]) {
      await assertWorks(load(source));
    }
  });

  test('the binary may be given in any form', async (t) => {
    const content = readFileSync(binary);
    const url = await serveFor(t, { '/a.wasm': { body: content }, '/untyped': { body: content } });
    const module = new WebAssembly.Module(content);
    for (const wasm of [binary, content, module, `${url}/a.wasm`, fetch(`${url}/untyped`)]) {
      await assertWorks(load(bytes, { wasm }));
    }
    const missing = linnetError('FETCH_FAILED', /engine did not load.*none\.wasm: HTTP 404/);
    await assert.rejects(load(bytes, { wasm: `${url}/none.wasm` }), missing);
    await assert.rejects(load(bytes, { wasm: bytes }), linnetError('FETCH_FAILED', /compile/));
    const empty = Buffer.from('\0asm\x01\0\0\0');
    await assert.rejects(load(bytes, { wasm: empty }), linnetError('UNSUPPORTED', /not Linnet's/));
  });

  test('a source that cannot be read says why', async (t) => {
    const folder = folderWith(t);
    const url = await serveFor(t, {
      '/cut.onnx': (_, response) => {
        response.setHeader('Content-Length', bytes.length);
        response.write(bytes.subarray(0, 20), () => response.socket.end());
      },
      '/rude.onnx': (request) => request.socket.destroy(),
    });
    const used = new Response(bytes);
    await used.arrayBuffer();
    for (const [source, message] of [
      [join(folder, 'none.onnx'), /could not read .*none\.onnx: ENOENT/],
      [folder, /could not read .*EISDIR/],
      [`${url}/none.onnx`, /could not fetch http:.*none\.onnx: HTTP 404 Not Found/],
      [`${url}/cut.onnx`, /download of http:.*cut\.onnx broke off after \d+ bytes/],
      [`${url}/rude.onnx`, /could not fetch http:.*rude\.onnx: \w/],
      [used, /already read/],
    ]) {
      await assert.rejects(load(source), linnetError('FETCH_FAILED', message));
    }
    const rejected = linnetError('FETCH_FAILED', /rejected: fetch failed/);
    await assert.rejects(load(fetch(`${url}/rude.onnx`)), rejected);
    await assert.rejects(load(), linnetError('INVALID_INPUT', /expected a URL.*got undefined/));
  });

  test('progress counts up to the size of the file', async (t) => {
    const size = reversal.bytes.length;
    const url = await serveFor(t, {
      '/plain': { body: reversal.bytes },
      '/packed': (_, response) =>
        response.setHeader('Content-Encoding', 'gzip').end(gzipSync(reversal.bytes)),
    });
    for (const [source, total] of [
      [reversal.bytes, size],
      [`${url}/plain`, size],
      [`${url}/packed`, null],
    ]) {
      const reports = [];
      (await load(source, { onProgress: (progress) => reports.push(progress) })).dispose();
      assert.ok(reports.length > 2);
      assert.ok(reports.every(({ loaded }, i) => loaded > (reports[i - 1]?.loaded ?? 0)));
      assert.deepEqual(reports.at(-1), { loaded: size, total });
    }
  });

  test('a signal stops a load at any stage, and hangs up', async (t) => {
    let hungUp;
    const closed = new Promise((resolve) => (hungUp = resolve));
    const url = await serveFor(t, {
      '/silent': () => {},
      '/stalled': (_, response) => response.on('close', hungUp).write(bytes.subarray(0, 20)),
    });
    const aborted = AbortSignal.abort();
    await assert.rejects(load(bytes, { signal: aborted }), { name: 'AbortError' });
    for (const source of [new Promise(() => {}), `${url}/silent`]) {
      const signal = AbortSignal.timeout(30);
      await assert.rejects(load(source, { signal }), { name: 'TimeoutError' });
    }
    for (const source of [fetch(`${url}/stalled`), reversal.bytes]) {
      const controller = new AbortController();
      const options = { signal: controller.signal, onProgress: () => controller.abort('enough') };
      await assert.rejects(load(source, options), (reason) => reason === 'enough');
    }
    await closed;
  });
});

const latin1 = (text) => Buffer.from(text, 'latin1');

for (const [content, message] of [
  [latin1(''), /it is empty/],
  [latin1('\n<!DOCTYPE html><title>App</title>'), /an HTML page/],
  [latin1('version https://git-lfs.github.com/spec/v1\noid sha256:0\n'), /Git LFS pointer/],
  [gzipSync(bytes), /gzip/],
  [latin1('PK\x03\x04\x14\0\0\0\b\0'), /zip archive/],
  [latin1('\b\x01\0\0\0\0\0\0{"w":{"dtype":"F32"}}'), /safetensors/],
  [latin1('\x1c\0\0\0TFL3\x14\0 \0'), /TFLite/],
  [latin1('\x14\0\0\0ORTM\0\0\0\0'), /\.ort format/],
  [latin1('GGUF\x03\0\0\0'), /GGUF/],
  [latin1('{"error":"Entry not found"}'), /JSON/],
  [bytes.subarray(0, 60), /cut (off|short)/],
]) {
  test(`a file that is no model gets its own message: ${message.source}`, async () => {
    await assert.rejects(main.load(content), linnetError('INVALID_MODEL', message));
    await assert.rejects(main.inspect(byteByByte(content)), linnetError('INVALID_MODEL', message));
  });
}
