import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load, toFloat32 } from 'linnet-onnx';
import { buildModel, node, TYPE_NAMES, tensor, valuesOf, vector } from '../support/onnx.js';
import { identity, linnetError } from './fixtures.js';

async function through(type, x) {
  const model = await load(identity(type));
  try {
    return model.runSync({ x }).y;
  } finally {
    model.dispose();
  }
}

function sample(type) {
  if (type === 'string') return tensor(type, [1, 3], ['', '\ufeffnaïve 🐦', 'a\0b']);
  if (type.startsWith('complex')) return tensor(type, [1, 3], [1, 2, 3, 4, 5, 6]);
  return tensor(type, [1, 3], type === 'float8e8m0' ? [1, 2, 4] : [1, 0, 1]);
}

for (const type of TYPE_NAMES) {
  test(`${type} crosses the boundary unchanged`, async () => {
    assert.deepEqual(await through(type, sample(type)), sample(type));
    assert.deepEqual(await through(type, tensor(type, [0, 2], [])), tensor(type, [0, 2], []));
  });
}

const f32 = (...dims) => ({ type: 'float32', dims });

for (const [title, declared, feed, expected] of [
  ['a scalar', { type: 'int64', dims: [] }, 16000, ['int64', [], [16000]]],
  ['a scalar for dims [1]', { type: 'bool', dims: [1] }, true, ['bool', [1], [1]]],
  ['a scalar for free dims', f32('a', 'b'), 2, ['float32', [1, 1], [2]]],
  ['a string', { type: 'string', dims: [] }, 'hi', ['string', [], ['hi']]],
  ['dims [1] for a scalar', f32(), { dims: [1], data: [2] }, ['float32', [1], [2]]],
  ['one free dim', f32('n', 2), Float32Array.of(1, 2, 3, 4), ['float32', [2, 2], [1, 2, 3, 4]]],
  ['no elements', f32('n', 2), [], ['float32', [0, 2], []]],
  ['dims written as -1 and 0', f32(-1, 0), [[1], [2]], ['float32', [2, 1], [1, 2]]],
  ['nested arrays', 'int32', [[[1, 2]], [[3, 4]]], ['int32', [2, 1, 2], [1, 2, 3, 4]]],
  ['rows of typed arrays', 'float32', [Int8Array.of(1, -2)], ['float32', [1, 2], [1, -2]]],
  ['another typed array', 'int64', Int32Array.of(-1, 7), ['int64', [2], [-1, 7]]],
  ['the ends of int64', 'int64', [-(2n ** 63n), 2n ** 63n - 1n]],
  ['the end of uint64', 'uint64', [2n ** 64n - 1n]],
  ['bigints for floats', 'float32', [3n], ['float32', [1], [3]]],
  ['pixels', 'uint8', Uint8ClampedArray.of(255), ['uint8', [1], [255]]],
  ['pixels for floats', 'float32', Uint8ClampedArray.of(255, 3), ['float32', [2], [255, 3]]],
  ['a view', 'float32', Float32Array.of(1, 2, 3).subarray(1), ['float32', [2], [2, 3]]],
  [
    'many bytes for bool',
    'bool',
    Uint8Array.of(...Array(9).fill(1), 2, ...Array(9).fill(0)),
    ['bool', [19], [...Array(10).fill(1), ...Array(9).fill(0)]],
  ],
  ['bytes for bool', 'bool', Uint8Array.of(0, 7), ['bool', [2], [0, 1]]],
  ['numbers for float16', 'float16', [2049, -0.5], ['float16', [2], [2048, -0.5]]],
  ['numbers for bfloat16', 'bfloat16', Float32Array.of(257), ['bfloat16', [1], [256]]],
  ['numbers for float8', 'float8e4m3fn', [1.5], ['float8e4m3fn', [1], [1.5]]],
  ['numbers for int4', 'int4', [-8, 7, 1]],
  ['bytes for int4', { type: 'int4', dims: [3] }, Uint8Array.of(0x21, 3), ['int4', [3], [1, 2, 3]]],
  ['an undeclared type', undefined, BigInt64Array.of(1n), ['int64', [1], [1]]],
]) {
  test(`a feed may be ${title}`, async () => {
    const wanted = expected ? tensor(...expected) : vector(declared, feed);
    assert.deepEqual(await through(declared, feed), wanted);
  });
}

test('a Float16Array feeds float16', { skip: !globalThis.Float16Array }, async () => {
  assert.deepEqual(await through('float16', Float16Array.of(1.5)), vector('float16', [1.5]));
});

for (const [declared, feed, expected, got] of [
  ['float32', vector('int32', [1]), 'type float32', 'int32'],
  [f32('n', 3), { dims: [1, 2], data: [1, 2] }, 'dims [n, 3]', '[1, 2]'],
  [f32(null, 3), { dims: [3], data: [1, 2, 3] }, 'dims [?, 3]', '[3]'],
  [f32('n', 3), [1, 2], 'dims [n, 3]', '2 values'],
  [f32(), [1, 2], 'dims []', '2 values'],
  [f32('a', 'b'), [1, 2], '{ data, dims } to settle dims [a, b]', '2 bare values'],
  ['float32', { dims: [2, 2], data: [1] }, 'data of length 4 for dims [2, 2]', '1'],
  ['float32', { dims: [-1], data: [] }, 'dims that are whole numbers from 0 to 2147483647', '-1'],
  ['float32', { dims: 1, data: [1] }, 'an array of dims', '1'],
  ['float32', [[1, 2], [3]], 'rows of 2', 'one of 1'],
  ['float32', [1, '2'], 'values that float32 can hold', '"2" at index 1'],
  ['float32', [1, [2]], 'values that float32 can hold', 'an Array at index 1'],
  ['float32', new Array(1), 'values that float32 can hold', 'undefined at index 0'],
  ['int32', [1.5], 'values that int32 can hold', '1.5 at index 0'],
  ['int32', Float32Array.of(NaN), 'values that int32 can hold', 'NaN at index 0'],
  ['uint8', Int8Array.of(-1), 'values that uint8 can hold', '-1 at index 0'],
  ['int8', [127, 128], 'values that int8 can hold', '128 at index 1'],
  ['int4', [8], 'values that int4 can hold', '8 at index 0'],
  ['int64', [2n ** 63n], 'values that int64 can hold', '9223372036854775808 at index 0'],
  ['bool', [2], 'values that bool can hold', '2 at index 0'],
  ['string', [1], 'values that string can hold', '1 at index 0'],
  ['float32', null, 'a tensor of float32', 'null'],
  ['float32', new ArrayBuffer(4), 'a tensor of float32', 'an ArrayBuffer'],
  ['float32', { values: [1] }, 'a tensor of float32', 'an Object'],
  [{ sequence: 'float32' }, 1, 'an array for sequence<float32>', '1'],
  [{ map: 'float32', key: 'int64' }, [], 'a Map for map<int64, float32>', 'an Array'],
]) {
  const message = `input "x": expected ${expected}, but got ${got}`;
  test(message, () => assert.rejects(through(declared, feed), { code: 'INVALID_INPUT', message }));
}

test('a feed of too many dims or elements is refused', async () => {
  const endless = [];
  endless.push(endless);
  await assert.rejects(through('float32', endless), /input "x"/);
  const deep = { dims: Array(17).fill(1), data: [1] };
  await assert.rejects(through('float32', deep), linnetError('LIMIT', /"x".*16/));
  const vast = { dims: [2 ** 30, 2 ** 30, 0], data: [] };
  await assert.rejects(through('float32', vast), linnetError('LIMIT', /limit/));
});

test('sequences, optionals and maps cross the boundary', async () => {
  const items = [vector('int32', [1]), vector('int32', [2, 3])];
  assert.deepEqual(await through({ sequence: { type: 'int32', dims: [1] } }, items), items);
  assert.deepEqual(await through({ sequence: 'int32' }, [[1], [2, 3]]), items);
  assert.deepEqual(await through({ sequence: 'int32' }, []), []);
  assert.deepEqual(await through({ optional: { sequence: 'int32' } }, items), items);
  assert.equal(await through({ optional: 'int32' }, null), null);
  assert.equal(await through({ optional: 'int32' }, undefined), null);

  const model = await load(
    buildModel({ inputs: { m: { map: 'float32', key: 'int64' } }, nodes: [], outputs: ['m'] }),
  );
  assert.deepEqual(model.runSync({ m: new Map([[4, 0.5]]) }).m, new Map([[4n, 0.5]]));
});

test('an output owns its data, and can be fed back', async () => {
  const model = await load(identity('float32'));
  const { y } = model.runSync({ x: [1, 2] });
  model.runSync({ x: new Float32Array(2 ** 22) });
  assert.ok(y.data.buffer instanceof ArrayBuffer);
  assert.equal(y.data.buffer.byteLength, 8);
  assert.deepEqual(model.runSync({ x: structuredClone(y) }).y, vector('float32', [1, 2]));
});

test('names from a model are only names', async () => {
  const nodes = [node('Identity', 'constructor', '__proto__')];
  const model = await load(buildModel({ inputs: ['constructor'], nodes, outputs: ['__proto__'] }));
  assert.throws(() => model.runSync({}), /"constructor" is missing/);
  const outputs = model.runSync({ constructor: [1] });
  assert.deepEqual(Object.entries(outputs), [['__proto__', vector('float32', [1])]]);
});

for (const type of TYPE_NAMES.filter((name) => /float(16|8|4)|int[24]$/.test(name))) {
  test(`toFloat32 decodes every ${type}`, () => {
    const bits = Number(/\d+/.exec(type));
    const data = (bits === 16 ? Uint16Array : Uint8Array).from(
      { length: bits === 16 ? 65536 : 256 },
      (_, i) => i,
    );
    const all = { type, dims: [bits < 8 ? (256 * 8) / bits - 1 : data.length], data };
    assert.deepEqual([...toFloat32(all)], valuesOf(all));
  });
}

test('toFloat32 converts other numbers, and refuses strings', () => {
  assert.deepEqual(toFloat32(vector('int64', [-3])), Float32Array.of(-3));
  assert.deepEqual(toFloat32(vector('uint16', [40000])), Float32Array.of(40000));
  assert.throws(() => toFloat32(vector('string', ['1'])), linnetError('INVALID_INPUT', /strings/));
});
