// The main entry, as libraries see it when it is installed under onnxruntime's name.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { modelOf, oneNode } from '../support/differential.js';
import { vector } from '../support/onnx.js';

const require = createRequire(import.meta.url);
const negate = oneNode('Neg', [vector('float32', [1, -2])]);

test("the main entry loads nothing of onnxruntime's until that is used", async () => {
  const isLoaded = () => Object.keys(require.cache).some((path) => path.endsWith('ort.cjs'));
  const { env } = await import('linnet-onnx');
  assert.equal(isLoaded(), false);
  env.wasm.numThreads = 1;
  assert.equal(isLoaded(), true);
  assert.equal(require('linnet-onnx/ort').env.wasm.numThreads, 1);
});

for (const [way, get] of [
  ['import', () => import('linnet-onnx')],
  ['the default export', async () => (await import('linnet-onnx')).default],
  ['require', () => require('linnet-onnx')],
  ["a bundler's entry", () => import('../../dist/browser.js')],
  ...Object.keys(require('../../node_modules/onnxruntime-web/package.json').exports)
    .filter((path) => /^\.\/\w+$/.test(path))
    .map((path) => [path, () => import(`linnet-onnx${path.slice(1)}`)]),
]) {
  test(`a session runs through ${way}`, async () => {
    const { InferenceSession, Tensor } = await get();
    const session = await InferenceSession.create(modelOf(negate));
    const outputs = await session.run({ [session.inputNames[0]]: new Tensor('float32', [1, -2]) });
    const [negated] = Object.values(outputs);
    assert.deepEqual([...negated.data], [-1, 2]);
    assert.ok(negated instanceof Tensor && session instanceof InferenceSession);
    await session.release();
  });
}

for (const [way, get] of [
  ['the main entry', () => import('linnet-onnx')],
  ["a bundler's entry", () => import('../../dist/browser.js')],
]) {
  test(`${way} has each export of linnet-onnx/ort, and they behave as those do`, async () => {
    const [bare, ort] = [await get(), require('linnet-onnx/ort')];
    for (const name of Object.keys(ort).filter((name) => name !== 'default')) {
      assert.equal(typeof bare[name], typeof ort[name], name);
      assert.equal(bare.default[name], bare[name], name);
    }
    const { env, Tensor, registerBackend } = bare;
    assert.deepEqual(Object.keys({ ...env }), Object.keys(ort.env));
    ({ ...env }).wasm.numThreads = 3;
    assert.equal(env.wasm.numThreads, 3);
    assert.match(JSON.stringify(env), /"numThreads":3/);
    assert.ok(env.webgpu.device instanceof Promise);
    class Scalar extends Tensor {}
    assert.ok(new Scalar('float32', [1]) instanceof Scalar);
    assert.throws(() => registerBackend('broken', {}, 0), /not a valid backend/);
  });
}
