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
