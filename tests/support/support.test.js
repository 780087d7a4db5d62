// The other tests are only as good as these tools.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  assertClose,
  buildModel,
  createRandom,
  node,
  scalar,
  TYPE_NAMES,
  TYPES,
  valuesOf,
  vector,
} from './onnx.js';
import { runPeer } from './peer.js';
import { serve } from './server.js';
import { root } from './toolchain.js';

test('every bit pattern of a small float decodes and encodes back', () => {
  for (const [name, { bits, float, decode, encode }] of Object.entries(TYPES)) {
    for (let field = 0; float && decode && field < 2 ** bits; field++) {
      assert.equal(decode(encode(decode(field))), decode(field), `${name} ${field}`);
    }
  }
  assert.deepEqual(
    [...vector('float16', [1, 65504, 65520, 2049]).data],
    [0x3c00, 0x7bff, 0x7c00, 0x6800],
  );
  assert.deepEqual(valuesOf(vector('float8e4m3fn', [448, 2 ** -9])), [448, 2 ** -9]);
  assert.deepEqual([...vector('int4', [-1, 2, -8]).data], [0x2f, 0x08]);
});

test('assertClose tells different values apart', () => {
  const pairs = [
    [scalar('float32', 1), scalar('float32', 1.01)],
    [scalar('float32', 1), scalar('float32', Infinity)],
    [scalar('float32', NaN), scalar('float32', 1)],
    [scalar('float32', 1), scalar('float64', 1)],
    [scalar('float32', 1), vector('float32', [1])],
    [scalar('int64', 2n ** 60n), scalar('int64', 2n ** 60n + 1n)],
    [scalar('string', '1'), scalar('string', '01')],
    [[], [scalar('bool', 1)]],
    [scalar('bool', 1), null],
  ];
  for (const [a, b] of pairs) {
    assertClose(a, a);
    assert.throws(() => assertClose({ y: a }, { y: b }, { rtol: 1e-3 }), assert.AssertionError);
  }
});

test('the peer reads what the builder writes', async () => {
  const random = createRandom(1);
  for (const type of TYPE_NAMES.slice(0, 13)) {
    for (const typed of [false, true]) {
      const [x, w] = [random.tensor(type, [2, 3]), random.tensor(type, [3])];
      const bytes = buildModel({
        inputs: { x },
        initializers: { w: { ...w, typed } },
        nodes: [node('Identity', 'x', 'y'), node('Identity', 'w', 'z')],
        outputs: 'y z',
      });
      assertClose(await runPeer(bytes, { x }), { y: x, z: w });
    }
  }
});

test('the server outlives a mistyped address', async (t) => {
  const server = await serve({ '/': root });
  t.after(server.close);
  for (const path of ['/100%', '/%00', '/LICENSE/below']) {
    assert.equal((await fetch(server.url + path)).status, 404);
  }
  assert.equal((await fetch(`${server.url}/%4cICENSE`)).status, 200);
});
