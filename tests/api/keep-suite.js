// What kept tensors do on any device and in any entry.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CACHE_KINDS, cacheModel, HEADS, SIZE } from '../support/caches.js';
import { assertClose, buildModel, node, tensor } from '../support/onnx.js';

const floats = (...values) => tensor('float32', [values.length], values);
const valuesOf = async (kept) => [...(await kept.read()).data];
const MB = 2 ** 20;

/** After it has appended, it spins for so many passes, and then picks elements. */
export const appending = buildModel({
  nodes: [
    node('Concat', 'past x', 'present', { axis: 0 }),
    node('Loop', ['spins', '', 'at'], 'where', {
      body: { nodes: [], inputs: 'pass going carried', outputs: 'going carried' },
    }),
    node('Gather', 'present where', 'y'),
  ],
  inputs: { past: { type: 'float32', dims: ['n'] }, x: 'float32', at: 'int64', spins: 'int64' },
  initializers: { spins: tensor('int64', [], [0]) },
  outputs: 'present y',
});

export async function append(model, past, x, { at = 0, spins, ...options } = {}) {
  return (await model.run({ past, x, at, spins }, { keep: ['present'], ...options })).present;
}

export function testKeeping(load) {
  for (const kind of CACHE_KINDS) {
    for (const type of ['float32', 'float16']) {
      const { bytes, keep, rows, start, feeds } = cacheModel(kind, type);

      test(`a kept ${type} cache of ${kind} gives what a copied one does, on every beam`, async () => {
        using model = await load(bytes);
        const first = start(0);
        const steps = [[first, first]];
        // Most steps go on from the newest, and every third from an older one.
        for (let step = 0; step < 12; step++) {
          const [kept, copied] = steps[step % 3 === 2 ? step >> 1 : step];
          const x = rows(step ? 1 : 3);
          steps.push([
            await model.run(feeds(kept, x), { keep }),
            await model.run(feeds(copied, x)),
          ]);
        }
        for (const [kept, copied] of steps.slice(1)) {
          assertClose(kept.y, copied.y);
          for (const name of keep) assert.deepEqual(await kept[name].read(), copied[name]);
        }
      });

      test(`a kept ${type} cache of ${kind} grows in place`, async () => {
        const length = MB / (HEADS * SIZE * (type === 'float16' ? 2 : 4));
        using model = await load(bytes, { maxMemory: 14 * MB, threads: 1 });
        const steps = [start(length)];
        while (steps.length <= 16)
          steps.push(await model.run(feeds(steps.at(-1), rows()), { keep }));
        assert.equal(steps.at(-1).present.dims.at(-2), length + 16);
      });
    }
  }

  test('a kept tensor is not written over by an operator that works in place', async () => {
    using model = await load(
      buildModel({ nodes: [node('Neg', 'x', 'y')], inputs: { x: 'float32' }, outputs: 'y' }),
    );
    using x = (await model.run({ x: floats(1, 2) }, { keep: ['y'] })).y;
    assert.deepEqual([x.type, x.dims], ['float32', [2]]);
    assert.deepEqual((await model.run({ x })).y, floats(1, 2));
    (await x.read()).data.fill(0);
    assert.deepEqual(await x.read(), floats(-1, -2));
  });

  test('a kept tensor can be appended to itself', async () => {
    using model = await load(appending);
    const short = await append(model, floats(1), floats(2));
    let long = short;
    while (long.dims[0] < 4) long = await append(model, long, floats(long.dims[0] + 1));
    assert.deepEqual(await valuesOf(await append(model, long, long)), [1, 2, 3, 4, 1, 2, 3, 4]);
    const one = await append(model, floats(), floats(7));
    assert.deepEqual(await valuesOf(await append(model, one, one)), [7, 7]);
  });

  test('room comes back from a disposed tensor, and from a failed or aborted run', async () => {
    // There is memory for one cache with its room, and for no copy of it.
    using model = await load(appending, { maxMemory: 11.5 * MB, threads: 1 });
    const past = await append(model, new Float32Array(MB), floats(1));
    using _ballast = await append(model, floats(), new Float32Array(MB / 2));
    (await append(model, past, floats(2))).dispose();
    await assert.rejects(append(model, past, floats(3), { at: 2 * MB }), /out of range/);
    const endless = { spins: 2 ** 50, signal: AbortSignal.timeout(20) };
    await assert.rejects(append(model, past, floats(4), endless), { name: 'TimeoutError' });
    const present = await append(model, past, floats(5));
    await assert.rejects(append(model, past, floats(6)), { code: 'OUT_OF_MEMORY' });
    const { y } = await model.run({ past: present, x: floats(), at: [-2, -1] }, { outputs: ['y'] });
    assert.deepEqual(y, floats(1, 5));
  });

  test('room to grow never makes a run fail that fits without it', async () => {
    const names = ['a', 'b', 'c', 'd'];
    using model = await load(
      buildModel({
        nodes: names.map((name, i) => node('Concat', Array(i + 2).fill('x'), name, { axis: 0 })),
        inputs: { x: 'float32' },
        outputs: names,
      }),
      { maxMemory: 17 * MB, threads: 1 },
    );
    const { d } = await model.run({ x: new Float32Array(MB / 4) }, { keep: names });
    assert.deepEqual(d.dims, [(5 * MB) / 4]);
  });

  test('a pending run or read outlasts the disposal of a kept tensor', async () => {
    using model = await load(appending);
    const past = await append(model, floats(1), floats(2));
    const pending = [append(model, past, floats(3)), append(model, past, floats(4))];
    const read = past.read();
    past.dispose();
    past.dispose();
    assert.deepEqual(await valuesOf(await pending[0]), [1, 2, 3]);
    assert.deepEqual(await valuesOf(await pending[1]), [1, 2, 4]);
    assert.deepEqual(await read, floats(1, 2));
  });

  test('misuse of a kept tensor is a clear error', async () => {
    const [model, other] = [await load(appending), await load(appending)];
    const [kept, gone] = [await append(model, [1], [2]), await append(model, [1], [2])];
    gone.dispose();
    const disposed = { code: 'DISPOSED', message: /kept tensor has been disposed of/ };
    await assert.rejects(gone.read(), disposed);
    await assert.rejects(append(model, gone, [1]), disposed);
    await assert.rejects(
      append(model, [1], [1], { at: kept }),
      /expected type int64, but got float32/,
    );
    await assert.rejects(append(model, [1], [1], { keep: ['z'] }), /has no output "z"/);
    await assert.rejects(append(model, [1], [1], { keep: 'y' }), /an array of names as keep/);
    model.dispose();
    await assert.rejects(kept.read(), { code: 'DISPOSED' });
    await assert.rejects(append(other, kept, [1]), { code: 'DISPOSED' });
    other.dispose();
    kept.dispose();
  });

  test('a kept tensor feeds another model, whose outputs outlive the first', async () => {
    const transposing = buildModel({
      nodes: [node('Neg', 'x', 'negated'), node('Transpose', 'negated', 'y')],
      inputs: { x: 'float32' },
      outputs: 'y',
    });
    const passing = buildModel({
      nodes: [node('Identity', 'x', 'same'), node('Add', 'x z', 'sum')],
      inputs: { x: 'float32', z: 'float32' },
      outputs: 'same sum',
    });
    const source = await load(transposing);
    using target = await load(passing);
    const x = tensor('float32', [2, 3], [1, 2, 3, 4, 5, 6]);
    const { y } = await source.run({ x }, { keep: ['y'] });
    const z = floats(10);
    const pending = target.run({ x: y, z }, { keep: ['same'] });
    y.dispose();
    z.data.fill(0);
    const { same, sum } = await pending;
    assert.deepEqual(sum, tensor('float32', [3, 2], [9, 6, 8, 5, 7, 4]));
    // This run would reuse the memory of `y`, if that were free.
    await source.run({ x: tensor('float32', [2, 3], Array(6).fill(0)) }, { keep: ['y'] });
    assert.deepEqual((await source.run({ x: same })).y, x);
    source.dispose();
    assert.deepEqual(await valuesOf(same), [-1, -4, -2, -5, -3, -6]);
  });

  test("two models that are fed each other's kept tensors do not wait for each other", async () => {
    using first = await load(appending);
    using second = await load(appending);
    const [a, b] = [await append(first, [1], [2]), await append(second, [3], [4])];
    const both = await Promise.all([append(first, b, a), append(second, a, b)]);
    assert.deepEqual(await Promise.all(both.map(valuesOf)), [
      [3, 4, 1, 2],
      [1, 2, 3, 4],
    ]);
  });

  for (const [size, maxMemory] of [
    [MB / 4, 12 * MB],
    [MB, 200 * MB],
  ]) {
    test(`kept tensors that a loop forgets are freed within ${maxMemory / MB} MB`, async () => {
      const expanding = buildModel({
        nodes: [node('Expand', 'x size', 'wide'), node('Neg', 'wide', 'y')],
        inputs: { x: 'float32', size: 'int64' },
        outputs: 'y',
      });
      using model = await load(expanding, { maxMemory, threads: 1 });
      const run = async (x) => (await model.run({ x: [x], size: [size] }, { keep: ['y'] })).y;
      const remembered = await run(7);
      for (let i = 0; i < 60; i++) assert.deepEqual((await run(i)).dims, [size]);
      assert.equal((await remembered.read()).data.at(-1), -7);
    });
  }

  test('what is kept is computed, whatever `outputs` says', async () => {
    using model = await load(appending);
    const feeds = { past: [1], x: [2], at: 1 };
    const outputs = await model.run(feeds, { outputs: ['y'], keep: ['present', 'present'] });
    assert.deepEqual(Object.keys(outputs), ['y', 'present']);
    assert.deepEqual(await valuesOf(outputs.present), [1, 2]);
  });

  test('strings, packed numbers, empty tensors and sequences are kept too', async () => {
    const feeds = {
      text: tensor('string', [2], ['één', '']),
      packed: tensor('int4', [3], [-8, 7, 1]),
      empty: tensor('float32', [0, 2], []),
      list: [floats(1), floats(2, 3)],
    };
    const names = Object.keys(feeds);
    const keep = names.map((name) => `${name}_out`);
    const nodes = names.map((name, i) => node('Identity', name, keep[i]));
    using model = await load(buildModel({ nodes, inputs: feeds, outputs: keep, opset: 23 }));
    const asFeeds = (outputs) =>
      Object.fromEntries(names.map((name, i) => [name, outputs[keep[i]]]));
    const kept = asFeeds(await model.run(asFeeds(await model.run(feeds, { keep })), { keep }));
    assert.deepEqual(asFeeds(await model.run(kept)), asFeeds(await model.run(feeds)));
    assert.deepEqual(await kept.text.read(), feeds.text);
    assert.deepEqual(await kept.list[1].read(), feeds.list[1]);
  });
}
