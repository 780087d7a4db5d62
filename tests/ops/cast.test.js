import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { createRandom, TYPES, tensor, typeCode, valuesOf, vector } from '../support/onnx.js';
import { withStridedFeeds } from '../support/strided.js';

const exact = { rtol: 0, atol: 0 };
const castCase = (input, type, attributes, rest) =>
  oneNode('Cast', [input], { to: typeCode(type), ...attributes }, { opset: 25, ...rest });
const cast = async (...parameters) => (await run(castCase(...parameters))).y0;
const expectCast = (input, expected, attributes) =>
  check(castCase(input, expected.type, attributes, { expected: [expected], tolerance: exact }));

const COMMON = 'float32 float64 float16 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool';

differential('Cast', 150, (random) => {
  const [from, to] = [random.pick(COMMON.split(' ')), random.pick(COMMON.split(' '))];
  const range = TYPES[from].float ? { min: to.startsWith('u') ? 0 : -100, max: 100 } : {};
  const input = random.tensor(from, random.dims(random.int(0, 3), 0, 9), range);
  const rest = { opset: random.pick([6, 13, 21]), tolerance: exact };
  return withStridedFeeds(random, castCase(input, to, {}, rest));
});

const SMALL_FLOATS =
  'float16 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float4e2m1 float6e2m3 float6e3m2';

for (const type of SMALL_FLOATS.split(' ')) {
  const { bits, decode } = TYPES[type];
  const values = Array.from({ length: 2 ** bits }, (_, code) => decode(code));

  test(`every ${type} widens exactly`, async () => {
    for (const wide of ['float32', 'float64']) {
      assert.deepEqual(valuesOf(await cast(vector(type, values), wide)), values);
    }
  });

  test(`${type} rounds to nearest, ties to even, in one step`, async () => {
    const finite = values.filter(Number.isFinite).sort((a, b) => a - b);
    for (const [wide, nudge] of [
      ['float32', 2 ** -22],
      ['float64', 2 ** -50],
    ]) {
      const ties = finite.slice(1).map((value, at) => (value + finite[at]) / 2);
      const near = ties.flatMap((tie) => [tie, tie * (1 + nudge), tie * (1 - nudge)]);
      const input = vector(wide, [...finite, ...near]);
      assert.deepEqual((await cast(input, type)).data, vector(type, valuesOf(input)).data);
    }
  });
}

test('halves overflow to infinity, in vectors and after them', async () => {
  const input = [65519, 65520, -1e30, NaN, Infinity, -0, 1e-30, 3e38, -65520, NaN, 7e4];
  const expected = [65504, Infinity, -Infinity, NaN, Infinity, -0, 0, Infinity, -Infinity, NaN];
  const output = await cast(vector('float32', input), 'float16');
  assert.deepEqual(valuesOf(output), [...expected, Infinity]);
});

test('saturate decides what 8-bit floats do with large values', async () => {
  const input = vector('float32', [1e6, -Infinity, NaN]);
  for (const [type, largest, beyond] of [
    ['float8e4m3fn', 448, NaN],
    ['float8e4m3fnuz', 240, NaN],
    ['float8e5m2', 57344, Infinity],
    ['float8e5m2fnuz', 57344, NaN],
  ]) {
    assert.deepEqual(valuesOf(await cast(input, type)), [largest, -largest, NaN]);
    assert.deepEqual(valuesOf(await cast(input, type, { saturate: 0 })), [beyond, -beyond, NaN]);
  }
});

test('float8e8m0 follows round_mode', async () => {
  const input = vector('float32', [1, 1.25, 1.5, 0, Infinity]);
  const [low, high] = [2 ** -127, 2 ** 127];
  await expectCast(input, vector('float8e8m0', [1, 2, 2, low, high]));
  await expectCast(input, vector('float8e8m0', [1, 1, 1, low, high]), { round_mode: 'down' });
  const nearest = { round_mode: 'nearest', saturate: 0 };
  await expectCast(input, vector('float8e8m0', [1, 1, 2, NaN, NaN]), nearest);
});

test('64-bit integers stay exact, and round to floats once', async () => {
  const big = 2n ** 63n + 1n;
  await expectCast(vector('uint64', [big]), vector('int64', [1n - 2n ** 63n]));
  await expectCast(vector('uint64', [big]), vector('float64', [2 ** 63]));
  const aboveTie = 2n ** 60n + 2n ** 36n + 1n;
  const rounded = 2 ** 60 + 2 ** 37;
  const inVectorAndAfter = (value) => [value, -value, value, -value, value, -value];
  await expectCast(
    vector('int64', inVectorAndAfter(aboveTie)),
    vector('float32', inVectorAndAfter(rounded)),
  );
  await expectCast(vector('int64', [2n ** 32n, 0n]), vector('bool', [1, 0]));
});

test('floats that fit no integer give the same in vectors as alone', async () => {
  const input = [NaN, 1e30, -1e30, 300.7, -1.9, ...createRandom(1).dims(3)];
  await expectCast(
    vector('float32', input.slice(0, 3)),
    vector('int32', [0, 2 ** 31 - 1, 2 ** 31]),
  );
  for (const type of ['int32', 'int8', 'uint8']) {
    assert.deepEqual(
      await cast(vector('float32', input), type),
      await cast(vector('float64', input), type),
    );
  }
});

test('4- and 2-bit integers round, then wrap', async () => {
  await expectCast(vector('float32', [2.5, 3.5, -1.6, 9, -9]), vector('int4', [2, 4, -2, -7, 7]));
  await expectCast(vector('int32', [3, 4, -1]), vector('uint2', [3, 0, 3]));
  await expectCast(vector('int2', [-2, 1, -1]), vector('int64', [-2, 1, -1]));
});

test('numbers become strings', async () => {
  const strings = (...texts) => vector('string', texts);
  await expectCast(
    vector('float32', [0.1, -2, 1e20, NaN, -Infinity]),
    strings('0.1', '-2', '1e+20', 'NaN', '-INF'),
  );
  await expectCast(vector('float64', [0.1, 1 / 3]), strings('0.1', '0.3333333333333333'));
  await expectCast(vector('int64', [-(2n ** 63n)]), strings('-9223372036854775808'));
  await expectCast(vector('uint64', [2n ** 64n - 1n]), strings('18446744073709551615'));
});

test('strings become numbers', async () => {
  await expectCast(
    vector('string', ['3.25', '1E-2', '+INF', '-inf', 'NaN', '-7']),
    vector('float32', [3.25, 0.01, Infinity, -Infinity, NaN, -7]),
  );
  await expectCast(
    vector('string', ['9007199254740993', '-5', '100.5', '1e3']),
    vector('int64', [9007199254740993n, -5, 100, 1000]),
  );
  await expectCast(
    vector('string', [' .5\n', '5.', '-0x1.8p1', '0X10', '0x.8', '-Infinity', 'nan(1)', '1e999']),
    vector('float64', [0.5, 5, -3, 16, 0.5, -Infinity, NaN, Infinity]),
  );
  const long = `${'1'.repeat(1e6)}x`;
  for (const text of [
    '',
    ' ',
    'twelve',
    '12 monkeys',
    '.',
    '1e',
    '0x',
    '0b1',
    '1\0',
    '--1',
    long,
  ]) {
    await assert.rejects(cast(vector('string', [text]), 'float32'), /is not a number/);
  }
});

test('Cast before opset 6 names its type', () => {
  const rest = { opset: 1, expected: [vector('float64', [3])] };
  return check(oneNode('Cast', [vector('int32', [3])], { to: 'DOUBLE' }, rest));
});

test('BitCast keeps the bits', async () => {
  const bitCast = (input, type, expected) =>
    oneNode('BitCast', [input], { to: typeCode(type) }, { opset: 26, expected, outputs: 1 });
  await check(bitCast(vector('float32', [1]), 'uint32', [vector('uint32', [0x3f800000])]));
  await check(bitCast(vector('uint4', [15, 7, 8]), 'int4', [vector('int4', [-1, 7, -8])]));
  await assert.rejects(run(bitCast(tensor('int8', [0], []), 'int16')), /differ in width/);
});

test('6-bit floats straddle bytes in feeds and raw data, and have an entry each in int32_data', async () => {
  const values = [0.125, -7.5, 1, 3.25, -0.875];
  const packed = vector('float6e2m3', values);
  assert.deepEqual([...packed.data], [0xc1, 0x8f, 0x54, 0x27]);
  for (const input of [packed, { constant: packed }, { constant: { ...packed, typed: true } }]) {
    await expectCast(input, vector('float32', values));
  }
});

test('a packed feed without dims holds as many 6-bit floats as fit its bytes', async () => {
  const { data } = vector('float6e3m2', [1, -28, 0.0625, 3, 12]);
  const inputs = { x0: { type: 'float6e3m2', dims: ['n'] } };
  const { y0 } = await run(castCase(data, 'float32', {}, { inputs }));
  assert.deepEqual(valuesOf(y0), [1, -28, 0.0625, 3, 12]);
});
