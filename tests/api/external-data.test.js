import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, openSync, symlinkSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import * as main from 'linnet-onnx';
import { buildModel, bytesOf, node, vector } from '../support/onnx.js';
import { serve } from '../support/server.js';
import { describeEachEntry } from './entries.js';
import { arithmetic, folderWith, linnetError } from './fixtures.js';

const weights = bytesOf(Float32Array.of(0, 10, 20, 30, 40, 50));
const modelWith = (location, offset = 4) => arithmetic({ external: { location, offset } });

async function assertSum(loading) {
  const model = await loading;
  assert.deepEqual([...(await model.run({ x: [1, 1, 1] })).sum.data], [11, 21, 31]);
  model.dispose();
}

async function serveFor(t, routes) {
  const server = await serve(routes);
  t.after(server.close);
  return server.url;
}

const redirect = (location) => (_, response) => response.writeHead(302, { location }).end();

/** Serves `body` only to a request that passes. */
const guarded = (body, passes) => (request, response) =>
  passes(request) ? response.end(body) : response.writeHead(403).end();

describeEachEntry(({ load, inspect }) => {
  test('inspect lists each file once, wherever the model names it', async () => {
    const weightIn = (location) => ({ type: 'float32', dims: [1], external: { location } });
    const branch = { initializers: { c: weightIn('sub/"c".bin') }, nodes: [], outputs: 'c' };
    const bytes = buildModel({
      inputs: { flag: 'bool' },
      initializers: { a: weightIn('w.bin'), b: weightIn('w.bin') },
      nodes: [
        node('If', 'flag', 'y', { then_branch: branch, else_branch: branch }),
        node('Constant', '', 'z', { value: weightIn('value.bin') }),
      ],
      outputs: 'a b y z',
    });
    assert.deepEqual((await inspect(bytes)).externalData, ['w.bin', 'sub/"c".bin', 'value.bin']);
    assert.deepEqual((await inspect(arithmetic())).externalData, []);
  });

  test('external data is read from beside the model', async (t) => {
    const folder = folderWith(t, { 'm.onnx': modelWith('./w #1.bin'), 'w #1.bin': weights });
    const server = await serve({ '/models/': folder });
    t.after(server.close);
    const [path, url] = [join(folder, 'm.onnx'), `${server.url}/models/m.onnx?v=2`];
    for (const source of [path, pathToFileURL(path), url, fetch(url)]) {
      await assertSum(load(source));
    }
  });

  test("the model's query chooses its weights too", async (t) => {
    const query = '?v=2&sig=a%2Fb+c';
    const url = await serveFor(t, {
      '/m.onnx': { body: modelWith('sub/w.bin') },
      '/sub/w.bin': (request, response) => {
        if (request.url.endsWith('?v=3')) return response.writeHead(404).end();
        response.end(request.url.endsWith(query) ? weights : new Uint8Array(24));
      },
    });
    const address = `${url}/m.onnx${query}#top`;
    for (const source of [address, new Request(address), fetch(address)]) {
      await assertSum(load(source));
    }
    const missing = linnetError('FETCH_FAILED', /w\.bin\?v=3: HTTP 404.*query/);
    await assert.rejects(load(`${url}/m.onnx?v=3`), missing);
  });

  test('public weights load beside a model that is signed for itself alone', async (t) => {
    const url = await serveFor(t, {
      '/m.onnx': guarded(modelWith('w.bin'), (request) => request.url.endsWith('?sig=m')),
      '/w.bin': guarded(weights, (request) => !request.url.includes('?')),
    });
    await assertSum(load(`${url}/m.onnx?sig=m`));
    await assertSum(load(new Request(`${url}/m.onnx?sig=m`)));
  });

  test("a Request's headers and signal serve for the weights too", async (t) => {
    const signedIn = ({ headers }) => headers.authorization === 'Bearer key';
    const controller = new AbortController();
    const url = await serveFor(t, {
      '/m.onnx': guarded(modelWith('w.bin'), signedIn),
      '/w.bin': guarded(weights, signedIn),
      '/slow.onnx': { body: modelWith('slow.bin') },
      '/slow.bin': () => controller.abort('enough'),
    });
    await assertSum(
      load(new Request(`${url}/m.onnx`, { headers: { authorization: 'Bearer key' } })),
    );
    const slow = new Request(`${url}/slow.onnx`, { signal: controller.signal });
    await assert.rejects(load(slow), (reason) => reason === 'enough');
  });

  test('a hub may redirect each file to an address of its own', async (t) => {
    const signed = (name) => (request) => request.url.endsWith(`?sig=${name}`);
    const cdn = await serveFor(t, {
      '/1': guarded(modelWith('w.bin'), signed('one')),
      '/2': guarded(weights, signed('two')),
    });
    const hub = await serveFor(t, {
      '/m.onnx': redirect(`${cdn}/1?sig=one`),
      '/w.bin': redirect(`${cdn}/2?sig=two`),
    });
    const url = `${hub}/m.onnx`;
    for (const source of [url, new Request(url)]) await assertSum(load(source));
    const lost = linnetError(
      'FETCH_FAILED',
      /"w\.bin".*404.*redirected.*load the URL, or a Request/,
    );
    await assert.rejects(load(fetch(url)), lost);
  });

  test("weights may lie beside a redirect's target, which learns no secret", async (t) => {
    const seen = [];
    const cdn = await serveFor(t, {
      '/v2/m.onnx': { body: modelWith('w.bin') },
      '/v2/w.bin': (request, response) => {
        seen.push([request.url, request.headers.authorization]);
        response.end(weights);
      },
    });
    const hub = await serveFor(t, { '/m.onnx': redirect(`${cdn}/v2/m.onnx?for=cdn`) });
    const url = `${hub}/m.onnx?token=secret`;
    const request = new Request(url, { headers: { authorization: 'secret' } });
    for (const source of [url, request, fetch(url)]) await assertSum(load(source));
    assert.deepEqual(seen, Array(3).fill(['/v2/w.bin?for=cdn', undefined]));
  });

  test('a location may have colons or a detour, and a length may be 0', async (t) => {
    for (const location of ['onnx::MatMul_12', 'sub/../onnx::MatMul_12']) {
      const model = arithmetic({ external: { location, offset: 4, length: 0 } });
      const folder = folderWith(t, { 'm.onnx': model, 'onnx::MatMul_12': weights });
      await assertSum(load(join(folder, 'm.onnx')));
      await assertSum(load(`${await serveFor(t, { '/': folder })}/m.onnx`));
    }
  });

  test('a function may supply it, or leave it to be found', async (t) => {
    const asked = [];
    const supply = async (location) => asked.push(location) && weights;
    await assertSum(load(modelWith('./w.bin'), { externalData: supply }));
    assert.deepEqual(asked, ['./w.bin']);
    const path = join(folderWith(t, { 'm.onnx': modelWith('w.bin'), 'w.bin': weights }), 'm.onnx');
    await assertSum(load(path, { externalData() {} }));
    const failing = load(path, { externalData: () => assert.fail('no key') });
    await assert.rejects(failing, linnetError('FETCH_FAILED', /"w\.bin".*no key/));
  });

  test('the caller may supply it, from anywhere', async (t) => {
    const path = join(folderWith(t, { other: weights }), 'other');
    for (const source of [path, weights, new Blob([weights]), new Response(weights)]) {
      await assertSum(load(modelWith('../w.bin'), { externalData: { '../w.bin': source } }));
    }
    await assertSum(load(modelWith('./w.bin'), { externalData: { 'w.bin': weights } }));
  });

  test('progress goes on through it', async () => {
    const reports = [];
    const bytes = modelWith('w');
    const onProgress = (progress) => reports.push(progress);
    await assertSum(load(bytes, { externalData: { w: weights }, onProgress }));
    assert.deepEqual(reports.at(-1), { loaded: bytes.length + 12, total: bytes.length + 12 });
  });

  test('missing or short data is named', async (t) => {
    const path = join(folderWith(t, { 'm.onnx': modelWith('w.bin') }), 'm.onnx');
    await assert.rejects(load(path), linnetError('FETCH_FAILED', /"w\.bin".*ENOENT/));
    const homeless = linnetError('FETCH_FAILED', /"w\.bin".*externalData/);
    await assert.rejects(load(modelWith('w.bin')), homeless);
    const late = new Promise((resolve) => setTimeout(resolve, 10, modelWith('w.bin')));
    const externalData = { 'w.bin': Promise.reject(new Error('offline')) };
    const offline = linnetError('FETCH_FAILED', /"w\.bin".*offline/);
    await assert.rejects(load(late, { externalData }), offline);
    for (const offset of [16, 2 ** 40, 10 ** 15 - 1]) {
      for (const source of [
        weights,
        new Blob([weights]),
        join(folderWith(t, { weights }), 'weights'),
      ]) {
        const loading = load(modelWith('w.bin', offset), { externalData: { 'w.bin': source } });
        await assert.rejects(loading, linnetError('INVALID_MODEL', /"w\.bin".*too short/));
      }
    }
  });
});

test('weights may overlap, and lie in any order, in a file that streams', async () => {
  const places = { a: [16, 2], b: [0, 4], c: [4, 1], d: [8, 3], e: [0, 4] };
  const initializers = {};
  for (const [name, [offset, count]] of Object.entries(places)) {
    initializers[name] = { type: 'float32', dims: [count], external: { location: 'w', offset } };
  }
  const nodes = [node('Concat', 'a b c d e', 'y', { axis: 0 })];
  const w = new Response(ReadableStream.from(Array.from(weights, (byte) => Uint8Array.of(byte))));
  const bytes = buildModel({ initializers, nodes, outputs: ['y'] });
  const model = await main.load(bytes, { externalData: { w } });
  const expected = [40, 50, 0, 10, 20, 30, 10, 20, 30, 40, 0, 10, 20, 30];
  assert.deepEqual(model.runSync().y, vector('float32', expected));
});

test('weights in a pipe are refused, not read from the wrong place', async (t) => {
  const path = join(folderWith(t), 'pipe');
  execFileSync('mkfifo', [path]);
  const pipe = openSync(path, 'r+');
  t.after(() => closeSync(pipe));
  writeSync(pipe, new Uint8Array(256));
  const loading = main.load(modelWith('w.bin'), { externalData: { 'w.bin': path } });
  await assert.rejects(loading, linnetError('FETCH_FAILED', /"w\.bin".*ESPIPE/));
});

test('a page or a pointer in place of the weights is named, even if it is long enough', async () => {
  for (const [text, message] of [
    ['<!DOCTYPE html><title>App</title>', /"w\.bin": the file is an HTML page/],
    ['version https://git-lfs.github.com/spec/v1\n', /"w\.bin": the file is a Git LFS pointer/],
  ]) {
    for (const offset of [0, 4, 4000]) {
      const externalData = { 'w.bin': new Response(text) };
      const loading = main.load(modelWith('w.bin', offset), { externalData });
      await assert.rejects(loading, linnetError('INVALID_MODEL', message));
    }
  }
  // A short signature is a number like any other.
  const externalData = { 'w.bin': Uint8Array.of(0x1f, 0x8b, 0, 0, ...weights.subarray(4)) };
  await assertSum(main.load(modelWith('w.bin'), { externalData }));
});

test("links are followed within a model's folder, and within that of its target", async (t) => {
  const blobs = folderWith(t, { model: modelWith('w.bin'), weights });
  const snapshot = folderWith(t, { 'copy.onnx': modelWith('w.bin') });
  symlinkSync(join(blobs, 'model'), join(snapshot, 'm.onnx'));
  symlinkSync(join(blobs, 'weights'), join(snapshot, 'w.bin'));
  await assertSum(main.load(join(snapshot, 'm.onnx')));
  symlinkSync('weights', join(blobs, 'w.bin'));
  symlinkSync(blobs, join(snapshot, 'folder'));
  await assertSum(main.load(join(snapshot, 'folder/model')));

  const outside = linnetError('INVALID_MODEL', /"w\.bin" lies outside/);
  const copy = join(snapshot, 'copy.onnx');
  for (const source of [copy, pathToFileURL(copy)])
    await assert.rejects(main.load(source), outside);
});

test('a model cannot name a file outside its folder or on another origin', async (t) => {
  const folder = folderWith(t, { secret: weights });
  const other = await serve({ '/secret': { body: weights } });
  const routes = { '/secret': { body: weights } };
  const server = await serve(routes);
  t.after(() => Promise.all([server.close(), other.close()]));
  const load = (location) => {
    routes['/models/m.onnx'] = { body: modelWith(location) };
    return main.load(`${server.url}/models/m.onnx`);
  };

  const outside = linnetError('INVALID_MODEL', /outside the model's folder/);
  const elsewhere = `${other.url}/secret`;
  const escapes = ['../secret', 'a/../../secret', '..\\secret', '/secret', join(folder, 'secret')];
  escapes.push('C:\\secret', 'file:///secret', 'a/..');
  for (const location of [...escapes, elsewhere, elsewhere.replace('http:', '')]) {
    await assert.rejects(load(location), outside);
    const path = join(folderWith(t, { 'm.onnx': modelWith(location) }), 'm.onnx');
    await assert.rejects(main.load(path), outside);
  }
  // These are odd names of files inside the folder, which a URL parser would take for ways out.
  for (const location of ['%2e%2e/secret', '.\t./secret', ` ${elsewhere}`]) {
    await assert.rejects(load(location), linnetError('FETCH_FAILED', /404/));
  }
  assert.deepEqual(
    server.requests.filter((path) => !path.startsWith('/models/')),
    [],
  );
  assert.deepEqual(other.requests, []);
});
