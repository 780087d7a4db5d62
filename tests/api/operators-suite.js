// What operators in JavaScript do on any device and in any entry.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { buildModel, decode, encode, node, strings, tensor } from '../support/onnx.js';

export const floats = (...values) => tensor('float32', [values.length], values);
export const twice = ([x]) => [{ ...x, data: x.data.map((value) => 2 * value) }];

export const between = buildModel({
  nodes: [node('Neg', 'x', 'n'), node('my.Op', 'n', 'm', {}, 'mine'), node('Abs', 'm', 'y')],
  inputs: { x: 'float32' },
  outputs: 'y',
});

/** The names that `my.Note` was called with, in a run for these outputs. */
async function notesOf(load, graph, feeds, outputs) {
  const notes = [];
  const note = (inputs, { name }) => notes.push(name) && inputs;
  using model = await load(buildModel({ ...graph, inputs: feeds }), {
    operators: { 'my:Note': note },
  });
  const [some, noted] = [await model.run(feeds, { outputs }), [...new Set(notes)].sort()];
  const all = await model.run(feeds);
  for (const name of outputs) assert.deepEqual(some[name], all[name]);
  return noted.join(' ');
}

const note = (input, name) => node('my.Note', input, name, { name });

export function testOperators(load) {
  const open = (operator, bytes = between) => load(bytes, { operators: { 'my:Op': operator } });

  test('a function, plain or async, computes a node', async () => {
    for (const operator of [twice, (inputs) => setTimeout(1, twice(inputs))]) {
      using model = await open(operator);
      const runs = await Promise.all([model.run({ x: [1, -2] }), model.run({ x: [3] })]);
      assert.deepEqual(runs, [{ y: floats(2, 4) }, { y: floats(6) }]);
      const { name, operator: named, device } = (await model.profile({ x: [1] }))[1];
      assert.deepEqual([name, named, device], ['mine', 'Op', 'cpu']);
    }
  });

  test('it is given plain inputs and natural attributes, and what it returns stays its own', async () => {
    const x = tensor('float16', [2, 2], [1, 2, 3, 4]);
    const attributes = {
      count: 3,
      huge: 2n ** 60n,
      rate: 0.5,
      mode: 'één',
      counts: [1, -2],
      rates: [0.25, 1.5],
      modes: ['a', ''],
      table: floats(1, 2),
      tables: [floats(1), tensor('int64', [], [2])],
    };
    const message = decode(
      'ModelProto',
      buildModel({
        nodes: [
          node('Transpose', 'x', 't'),
          node('Add', 't t', 'sum'),
          node('my.Op', 'sum _ x', 'y _ z', { ...attributes, file: strings([[0xff, 0]]) }),
        ],
        inputs: { x },
        outputs: 'y z',
      }),
    );
    message.graph.node[2].attribute.push({
      name: 'kind',
      type: 13,
      tp: { tensorType: { elemType: 7 } },
    });
    const returned = [tensor('string', [1], ['text']), null, floats(7)];
    const calls = [];
    using model = await open(
      (...given) => calls.push(given) && returned,
      encode('ModelProto', message),
    );
    for (const _ of [1, 2])
      assert.deepEqual(await model.run({ x }), { y: returned[0], z: floats(7) });
    assert.deepEqual(calls[1], [
      [tensor('float16', [2, 2], [2, 6, 4, 8]), null, x],
      { ...attributes, file: [Uint8Array.of(0xff, 0)], kind: 'int64' },
      { outputCount: 3 },
    ]);
  });

  test('what it throws or wrongly returns names the node, and the model runs on', async () => {
    let operator;
    using model = await open((inputs) => operator(inputs));
    const faults = [
      [() => assert.fail('no luck'), /no luck/],
      [() => Promise.reject(new Error('not later')), /not later/],
      [() => undefined, /an array of 1, but got undefined/],
      [([x]) => x, /an array of 1, but got an Object/],
      [([x]) => [x, x], /an array of 1, but got one of 2/],
      [() => [], /output 0 of its function: expected { type, dims, data }, but got undefined/],
      [() => [7], /but got 7/],
      [([x]) => [{ ...x, dims: [5] }], /output 0 of its function: expected data of length 5/],
      [([x]) => [{ ...x, type: 'real' }], /but got real/],
    ];
    for (const [faulty, message] of faults) {
      operator = faulty;
      const error = await model.run({ x: [1] }).catch((reason) => reason);
      assert.equal(error.code, 'RUN_FAILED');
      assert.match(error.message, /^node 'mine' \(Op\): /);
      assert.match(error.message, message);
    }
    operator = twice;
    assert.deepEqual(await model.run({ x: [1] }), { y: floats(2) });
  });

  test('abort and dispose end a run whose function never settles', async () => {
    let called;
    const nextCall = () => new Promise((resolve) => (called = resolve));
    const model = await open((inputs) =>
      inputs[0].data[0] ? twice(inputs) : new Promise(() => called()),
    );
    const controller = new AbortController();
    nextCall().then(() => controller.abort(new Error('enough')));
    await assert.rejects(model.run({ x: [0] }, { signal: controller.signal }), /enough/);
    assert.deepEqual(await model.run({ x: [1] }), { y: floats(2) });
    nextCall().then(() => model.dispose());
    await assert.rejects(model.run({ x: [0] }), { code: 'DISPOSED' });
  });

  test('an endless Loop of plain functions can be aborted', async () => {
    const body = { nodes: [node('my.Op', 'a', 'b')], inputs: 'i go a', outputs: 'go b' };
    const nodes = [node('Loop', '_ _ x', 'y', { body })];
    using model = await open(twice, buildModel({ nodes, inputs: { x: 'float32' }, outputs: 'y' }));
    const signal = AbortSignal.timeout(20);
    await assert.rejects(model.run({ x: [1] }, { signal }), { name: 'TimeoutError' });
  });

  test("a function replaces Linnet's own operator, and is never folded away", async () => {
    const bytes = buildModel({
      nodes: [node('Neg', 'w', 'y')],
      initializers: { w: floats(1) },
      outputs: 'y',
    });
    for (const key of ['Neg', ':Neg', 'ai.onnx:Neg']) {
      let calls = 0;
      using model = await load(bytes, { operators: { [key]: () => [floats(++calls)] } });
      assert.deepEqual(
        [await model.run(), await model.run()],
        [{ y: floats(1) }, { y: floats(2) }],
      );
    }
  });

  test('If computes only the outputs of a branch that are wanted', async () => {
    const branch = (a, b) => ({ nodes: [note('x', a), note('x', b)], outputs: [a, b] });
    const branches = { then_branch: branch('a', 'b'), else_branch: branch('c', 'd') };
    const graph = { nodes: [node('If', 'flag', 'y z', branches)], outputs: 'y z' };
    const feeds = (flag) => ({ x: floats(1), flag: tensor('bool', [], [flag]) });
    assert.equal(await notesOf(load, graph, feeds(1), ['y']), 'a');
    assert.equal(await notesOf(load, graph, feeds(0), ['z']), 'd');
  });

  for (const operator of ['Loop', 'Scan']) {
    test(`${operator} computes only what is wanted, and what later passes need for that`, async () => {
      // Each pass moves c to b, and b to a.
      const nodes = [
        note('b', 'next_a'),
        note('c', 'next_b'),
        node('Neg', 'c', 'minus'),
        note('minus', 'next_c'),
        note('b', 'row'),
      ];
      const outputs = 'next_a next_b next_c row';
      const repeat =
        operator === 'Loop'
          ? node('Loop', 'n _ x x x', 'A B C rows', {
              body: { nodes, inputs: 'i go a b c', outputs: `go ${outputs}` },
            })
          : node('Scan', 'x x x x', 'A B C rows', {
              num_scan_inputs: 1,
              body: { nodes, inputs: 'a b c item', outputs },
            });
      const graph = { nodes: [repeat], outputs: 'A B C rows' };
      const feeds = { x: floats(1, 2, 3), n: tensor('int64', [], [3]) };
      assert.equal(await notesOf(load, graph, feeds, ['A']), 'next_a next_b next_c');
      assert.equal(await notesOf(load, graph, feeds, ['C']), 'next_c');
      assert.equal(await notesOf(load, graph, feeds, ['rows']), 'next_b next_c row');
    });
  }
}
