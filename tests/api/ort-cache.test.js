// Outputs that are fed back through linnet-onnx/ort stay in the engine. No program may notice.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession, Tensor } from 'linnet-onnx/ort';
import { buildModel, node } from '../support/onnx.js';
import { printedBy } from './fixtures.js';

const [HEADS, WIDTH] = [3, 2048];

const appending = (type = 'float32') =>
  buildModel({
    inputs: { past: type, row: type },
    nodes: [node('Concat', ['past', 'row'], 'present', { axis: 2 })],
    outputs: 'present',
  });

/** Rows `from` to `to` of a cache whose elements tell their place. */
function rows(from, to, array = Float32Array) {
  const length = to - from;
  return array.from({ length: HEADS * length * WIDTH }, (_, i) => {
    const [line, column] = [Math.floor(i / WIDTH), i % WIDTH];
    return (from + (line % length)) * 100 + Math.floor(line / length) * 10 + (column % 7);
  });
}

const tensorOf = (from, to) => new Tensor(rows(from, to), [1, HEADS, to - from, WIDTH]);
const isUnread = (tensor) => 'get' in Object.getOwnPropertyDescriptor(tensor, 'cpuData');

async function append(session, past) {
  const length = past.dims[2];
  return (await session.run({ past, row: tensorOf(length, length + 1) })).present;
}

/** A session, and its caches by their lengths. */
async function grow(t, steps = 12) {
  const session = await InferenceSession.create(appending());
  t.after(() => session.release());
  const caches = [tensorOf(0, 0)];
  while (caches.length <= steps) caches.push(await append(session, caches.at(-1)));
  assert.deepEqual([isUnread(caches[1]), isUnread(caches.at(-1))], [false, true]);
  return [session, caches];
}

function assertRows(tensor, length) {
  assert.deepEqual(
    [tensor.type, tensor.dims, tensor.size, tensor.location, tensor.data],
    ['float32', [1, HEADS, length, WIDTH], HEADS * length * WIDTH, 'cpu', rows(0, length)],
  );
}

test('every length reads as it was, in any order', async (t) => {
  const [, caches] = await grow(t);
  for (const length of [11, 12, 3, 7, 1, 10, 12]) assertRows(caches[length], length);
  assert.equal(caches[12].data, caches[12].data);
  assert.deepEqual(await caches[9].getData(), rows(0, 9));
  assert.deepEqual(caches[8].reshape([HEADS, 8 * WIDTH]).data, rows(0, 8));
});

test('they outlive the session', async (t) => {
  const [session, caches] = await grow(t);
  await session.release();
  caches[12].data.fill(-1);
  caches.slice(0, 12).forEach(assertRows);
});

test('a clone has the data, and a transfer takes it from that tensor alone', async (t) => {
  const [, caches] = await grow(t);
  assert.deepEqual(structuredClone(caches[12]), structuredClone(tensorOf(0, 12)));
  structuredClone(caches[11], { transfer: [caches[11].data.buffer] });
  assert.equal(caches[11].data.length, 0);
  assertRows(caches[10], 10);
});

test('a test of the class of `cpuData`, as by transformers.js, copies nothing', async (t) => {
  const [session, caches] = await grow(t);
  assert.ok(caches[12].cpuData instanceof Float32Array);
  assert.equal(caches[12].location, 'cpu');
  assertRows(await append(session, caches[12]), 13);
  assert.ok(isUnread(caches[12]));
});

test('any other use of `cpuData` meets the elements', async (t) => {
  const [, caches] = await grow(t);
  const uses = [
    (data) => [data.length, data[5], data.constructor, 7 in data],
    (data) => [...data],
    (data) => Object.values(data),
    (data) => data.slice(3, 9),
    (data) => new Float32Array(data),
    (data) => new Uint8Array(data.buffer),
  ];
  for (const [at, use] of uses.entries()) {
    assert.deepEqual(use(caches[5 + at].cpuData), use(rows(0, 5 + at)));
  }
  caches[12].cpuData[1] = -1;
  assert.deepEqual(caches[12].data, rows(0, 12).with(1, -1));
  assert.deepEqual({ ...caches[11] }, { ...tensorOf(0, 11) });
});

test('a change to the data or the dims is fed, and reaches no other tensor', async (t) => {
  const [session, caches] = await grow(t);
  caches[12].data[0] = -1;
  const longer = await append(session, caches[12]);
  assertRows(caches[11], 11);

  longer.dims = [1, 1, HEADS * 13, WIDTH];
  const row = new Tensor(new Float32Array(WIDTH), [1, 1, 1, WIDTH]);
  const { present } = await session.run({ past: longer, row });
  assert.deepEqual(present.data.slice(0, -WIDTH), rows(0, 13).with(0, -1));
});

test('branches, concurrent runs and other sessions do not disturb each other', async (t) => {
  const [session, caches] = await grow(t);
  const [other] = await grow(t, 3);
  const zeros = new Tensor(new Float32Array(HEADS * WIDTH), [1, HEADS, 1, WIDTH]);
  const [first, { present: second }, earlier, elsewhere] = await Promise.all([
    append(session, caches[12]),
    session.run({ past: caches[12], row: zeros }),
    append(session, caches[10]),
    append(other, caches[11]),
  ]);
  assertRows(first, 13);
  assert.deepEqual(second.data.slice(-WIDTH), new Float32Array(WIDTH));
  assertRows(earlier, 11);
  assertRows(elsewhere, 12);
  caches.forEach(assertRows);
});

test('disposing of one, or a failed run, leaves the others', async (t) => {
  const [session, caches] = await grow(t);
  await assert.rejects(session.run({ past: caches[12], row: new Tensor([true], [1]) }));
  assertRows(await append(session, caches[12]), 13);
  caches[12].dispose();
  assert.throws(() => caches[12].data, /disposed/);
  await assert.rejects(append(session, caches[12]), /disposed/);
  assertRows(caches[11], 11);
});

test('float16 and int64 keep their array classes', async () => {
  for (const [type, array, convert] of [
    ['float16', Uint16Array, Number],
    ['int64', BigInt64Array, BigInt],
  ]) {
    const of = (from, to) => {
      const data = array.from(rows(from, to), convert);
      return new Tensor(type, data, [1, HEADS, to - from, WIDTH]);
    };
    const session = await InferenceSession.create(appending(type));
    const caches = [of(0, 0)];
    for (let i = 0; i < 8; i++) {
      caches.push((await session.run({ past: caches[i], row: of(i, i + 1) })).present);
    }
    assert.ok(isUnread(caches[8]));
    for (const i of [8, 7]) assert.deepEqual(caches[i].data, of(0, i).data);
    await session.release();
  }
});

test('a view of a feed that is not a longer one has elements of its own', async () => {
  const model = buildModel({
    inputs: { x: 'float32' },
    nodes: [node('Transpose', 'x', 'y')],
    outputs: 'y',
  });
  const session = await InferenceSession.create(model);
  const numbers = Float32Array.from({ length: 128 * 128 }, (_, i) => i);
  const turns = [new Tensor(numbers, [128, 128])];
  while (turns.length < 6) turns.push((await session.run({ x: turns.at(-1) })).y);
  assert.deepEqual(
    turns.map(({ data }) => data[1]),
    [1, 128, 1, 128, 1, 128],
  );
  await session.release();
});

test('a program that holds every length needs memory for little more than the longest', async () => {
  // The 600 lengths would take 4.4 GB as copies, and the longest takes 15 MB.
  const megabytes = await printedBy(`
    import { InferenceSession, Tensor } from 'linnet-onnx/ort';
    const session = await InferenceSession.create(new Uint8Array([${appending()}]));
    const row = new Tensor(new Float32Array(${HEADS * WIDTH}), [1, ${HEADS}, 1, ${WIDTH}]);
    const before = process.memoryUsage.rss();
    const caches = [row];
    while (caches.length < 600) {
      caches.push((await session.run({ past: caches.at(-1), row })).present);
    }
    await session.release();
    console.log((process.resourceUsage().maxRSS * 1024 - before) / 1e6);`);
  assert.ok(megabytes < 300, `${megabytes} MB`);
});
