// The `integrity` option. tests/hosts/cache.test.js has the hash that browsers use.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { filesOf, integrityOf, weightsOf } from '../support/model-host.js';
import { BOTH, setUp } from './cache-setup.js';
import { describeEachEntry } from './entries.js';
import { arithmetic, folderWith, linnetError } from './fixtures.js';

const bytes = arithmetic();
const WRONG = integrityOf('something else');
const mismatch = (name) =>
  linnetError('INVALID_MODEL', RegExp(`${name} fails its integrity check`));
const hashesOf = (files) => ({
  '': integrityOf(files['m.onnx']),
  './w.bin': integrityOf(files['w.bin'], 'sha384'),
});

describeEachEntry(({ load }) => {
  test('every kind of source is checked', async (t) => {
    const path = join(folderWith(t, { 'm.onnx': bytes }), 'm.onnx');
    for (const source of [
      () => bytes,
      () => path,
      () => new Blob([bytes]),
      () => new Response(bytes),
    ]) {
      (await load(source(), { integrity: integrityOf(bytes) })).dispose();
      await assert.rejects(load(source(), { integrity: WRONG }), mismatch('the model'));
    }
  });

  for (const cache of [false, true]) {
    test(`all of a file of weights counts, read or not, with cache: ${cache}`, async (t) => {
      const { host, visit, stored } = await setUp(t, load);
      const weights = Buffer.concat([weightsOf(1), Buffer.alloc(3e6)]);
      host.files['w.bin'] = weights;
      const options = { cache, integrity: hashesOf(host.files) };
      for (const at of [0, 1000, weights.length - 1]) {
        weights[at] ^= 1;
        await assert.rejects(visit(host.url, options), mismatch('"w.bin"'));
        weights[at] ^= 1;
        assert.deepEqual(stored(), []);
      }
      assert.deepEqual(await visit(host.url, options), [101, BOTH]);
    });
  }
});

test('the strongest algorithm counts, and any of its hashes will do', async () => {
  const [weak, strong] = ['sha256', 'sha512'].map((name) => integrityOf(bytes, name));
  const wrongStrong = integrityOf('', 'sha512');
  for (const integrity of [
    `${WRONG} ${strong}`,
    ` ${wrongStrong}\n${strong}?x`,
    `md5-AAAA ${weak}`,
  ]) {
    (await load(bytes, { integrity })).dispose();
  }
  await assert.rejects(load(bytes, { integrity: `${weak} ${wrongStrong}` }), mismatch('the model'));
});

test('a hash that would check nothing is refused', async () => {
  for (const integrity of [
    '',
    'md5-AAAA',
    `sha256-${'a'.repeat(64)}`,
    { '': undefined },
    [WRONG],
    null,
  ]) {
    await assert.rejects(
      load(bytes, { integrity }),
      linnetError('INVALID_INPUT', /option integrity/),
    );
  }
  const misspelt = linnetError('INVALID_INPUT', /reads no file "m\.onnx"/);
  await assert.rejects(load(bytes, { integrity: { 'm.onnx': WRONG } }), misspelt);
});

test('a stored copy is checked too, and one that has passed needs no server', async (t) => {
  const { host, visit } = await setUp(t);
  host.headersOf = () => ({ etag: '"same"' });
  await visit();
  const old = { integrity: hashesOf(host.files) };
  assert.deepEqual(await visit(host.url, old), [101, []]);
  let requests = 0;
  host.intercept = () => void requests++;
  assert.deepEqual([await visit(host.url, old), requests], [[101, []], 0]);
  await assert.rejects(visit(host.url, { integrity: WRONG }), mismatch('the model'));
  assert.deepEqual(await visit(), [101, []]);
  host.files = filesOf(200, 2);
  assert.deepEqual(await visit(host.url, { integrity: hashesOf(host.files) }), [202, BOTH]);
});
