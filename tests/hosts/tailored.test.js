// The binaries of `linnet tailor` and `./build.sh --for`, under the installed package.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { constant, modelOf, oneNode } from '../support/differential.js';
import { feedsOf } from '../support/feeds.js';
import { modelNamed, modelPath } from '../support/models.js';
import { createRandom, scalar, typeCode, vector } from '../support/onnx.js';
import { root } from '../support/toolchain.js';
import { createEmptyApp, importFrom, install, pack, run } from './apps.js';

const app = createEmptyApp();
await install(app, await pack('.', app));
const { load } = await importFrom(app, 'linnet-onnx');

const VARIANTS = ['simd', 'relaxed', 'simd-threads', 'relaxed-threads'];
const buildFor = (...models) => run(app, join(root, 'build.sh'), ['--for', ...models]);
const tailor = (...models) =>
  run(app, join(app, 'node_modules/.bin/linnet'), ['tailor', ...models, '--save', 'for', '--json']);
const binary = (folder, variant) => readFileSync(join(folder, `linnet-${variant}.wasm`));
let built = join(app, 'for');
const tailored = (variant) => binary(built, variant);
const whole = (variant) => binary(join(app, 'node_modules/linnet-onnx/dist'), variant);

/** The outputs, and the operators and kernels that gave them. */
async function outcome(source, feeds, options) {
  const model = await load(source, { threads: 2, ...options });
  try {
    const steps = (await model.profile(feeds)).map(({ operator, kernel }) => [operator, kernel]);
    return { steps, outputs: await model.run(feeds) };
  } finally {
    model.dispose();
  }
}

async function assertSameAsWhole(source, feeds) {
  for (const variant of VARIANTS) {
    for (const optimize of [true, false]) {
      assert.deepEqual(
        await outcome(source, feeds, { optimize, wasm: tailored(variant) }),
        await outcome(source, feeds, { optimize, wasm: whole(variant) }),
      );
    }
  }
}

const toText = oneNode('Cast', [scalar('float32', 1.5)], { to: typeCode('string') });
const power = oneNode('Pow', [vector('float32', [3]), constant(scalar('float32', 1.5))]);

test("Silero's binaries are at most 120 KB gzipped, and give the same bits", async (t) => {
  const path = await modelPath('silero-vad-v5');
  assert.equal(JSON.parse(await tailor(path)).length, VARIANTS.length);
  for (const variant of VARIANTS) {
    const { length } = gzipSync(tailored(variant), { level: 9 });
    t.diagnostic(`${variant}: ${length} bytes`);
    assert.ok(length <= 120e3, `${variant} has ${length} bytes`);
  }
  await assertSameAsWhole(path, feedsOf(modelNamed('silero-vad-v5')));
  // A kernel that only larger inputs reach is there too.
  const random = createRandom(1);
  const [x, w] = [random.tensor('float32', [1, 64, 512]), random.tensor('float32', [64, 64, 3])];
  const longRow = oneNode('Conv', [x, constant(w)]);
  await assertSameAsWhole(modelOf(longRow), longRow.feeds);

  const wasm = tailored('simd');
  const other = modelOf(oneNode('Softmax', [vector('float32', [1])]));
  await assert.rejects(load(other, { wasm }), { code: 'UNSUPPORTED', message: /Softmax/ });
  // An operator that is linked is there whole, even for uses that the models do not make of it.
  for (const unused of [toText, power]) await assertSameAsWhole(modelOf(unused), unused.feeds);
  assert.ok(wasm.includes('built for the CPU alone') && !whole('simd').includes('the CPU alone'));
});

test('one build serves several models, with their fusions and kernels', async () => {
  const names = ['ppocr-cls', 'ppocr-det'];
  const paths = await Promise.all(names.map(modelPath));
  const quantize = oneNode(
    'DynamicQuantizeLinear',
    [vector('float32', [1, -2])],
    {},
    { outputs: 3 },
  );
  writeFileSync(join(app, 'one node.onnx'), modelOf(quantize));
  await buildFor(...paths, 'one node.onnx');
  built = join(root, 'build/for');
  for (const [at, name] of names.entries())
    await assertSameAsWhole(paths[at], feedsOf(modelNamed(name)));
  await assertSameAsWhole(modelOf(quantize), quantize.feeds);
});

test('a model that does not load stops the build', async () => {
  await assert.rejects(buildFor('absent.onnx'), /absent\.onnx/);
  await assert.rejects(tailor('absent.onnx'), /linnet: absent\.onnx: /);
});
