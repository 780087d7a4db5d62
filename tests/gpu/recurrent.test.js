import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onBothDevices } from '../support/both-devices.js';
import { counted, withoutArithmetic } from '../support/gpu.js';
import { createRandom, tensor, vector } from '../support/onnx.js';

const GATES = { RNN: 1, GRU: 3, LSTM: 4 };
const DEPTH = 8;
const random = createRandom(1);
const small = (...dims) => random.tensor('float32', dims, { min: -0.06, max: 0.06 });
const sequence = (steps, batch) => random.tensor('float32', [steps, batch, DEPTH]);

function open(operator, size, attributes, rest = []) {
  const columns = GATES[operator] * size;
  const constants = [small(2, columns, DEPTH), small(2, columns, size), small(2, 2 * columns)];
  const outputs = operator === 'LSTM' ? ['y', 'h', 'c'] : ['y', 'h'];
  const all = { direction: 'bidirectional', hidden_size: size, ...attributes };
  return onBothDevices(operator, 'float32', [...constants, ...rest], all, outputs);
}

for (const [operator, size, attributes, kernel] of [
  ['RNN', 300, {}, 'sequences'],
  ['GRU', 270, {}, 'sequences'],
  ['GRU', 37, { linear_before_reset: 1 }, 'sequences'],
  ['GRU', 370, { linear_before_reset: 1 }, 'steps'],
  ['LSTM', 250, {}, 'sequences'],
  ['LSTM', 324, {}, 'steps'],
]) {
  test(`${operator} of ${size} units runs as ${kernel}, with lengths and a state`, async () => {
    const state = () => random.tensor('float32', [2, 3, size]);
    const rest = [vector('int32', [4, 0, 2]), state()];
    if (operator === 'LSTM') rest.push(state(), random.tensor('float32', [2, 3 * size]));
    using model = await open(operator, size, attributes, rest);
    assert.equal(await model.agree(sequence(4, 3)), kernel);
  });
}

test('a steady run uploads no bias', async (context) => {
  using model = await open('LSTM', 16);
  await model.agree(sequence(1, 1));
  const { mock } = context.mock.method(GPUQueue.prototype, 'writeBuffer');
  await model.gpu.run({ x: sequence(1, 1) });
  assert.equal(mock.callCount(), ['the feed', 'the uniforms'].length);
});

test('a sequence is two dispatches, and a new length compiles nothing', async () => {
  using model = await open('LSTM', 16);
  await model.agree(sequence(20, 1));
  const work = await counted(() => model.gpu.run({ x: sequence(33, 2) }));
  assert.deepEqual([work.dispatches, work.readbacks, work.pipelines], [2, 1, 0]);
});

test('a very long sequence carries its state from one dispatch to the next', async () => {
  using model = await open('RNN', 2);
  await model.agree(sequence(4100, 1));
});

test('a wide layer takes few time steps in a dispatch', async () => {
  using model = await open('GRU', 1024);
  const run = (steps) => counted(() => model.gpu.run({ x: sequence(steps, 1) }));
  const { dispatches } = await withoutArithmetic(() => run(200));
  assert.ok(dispatches >= 20, `${dispatches} dispatches`);
});

test('DynamicQuantizeLSTM quantises as the CPU does, with no readback', async () => {
  const size = 12;
  const bytes = (depth) => random.tensor('uint8', [2, depth, 4 * size]);
  const levels = (...dims) => [
    random.tensor('float32', dims, { min: 0.002, max: 0.004 }),
    tensor('uint8', dims, (at) => 120 + (at % 9)),
  ];
  const weights = [bytes(DEPTH), bytes(size), small(2, 8 * size), null, null, null, null];
  using model = await onBothDevices(
    'com.microsoft.DynamicQuantizeLSTM',
    'float32',
    [...weights, ...levels(2), ...levels(2, 4 * size)],
    { direction: 'bidirectional', hidden_size: size },
  );
  assert.equal(await model.agree(sequence(5, 1)), 'sequences');
  assert.equal(await model.agree(sequence(5, 2)), 'steps');
  const work = await counted(() => model.gpu.run({ x: sequence(5, 1) }));
  assert.deepEqual([work.dispatches, work.readbacks], [3, 1]);
});
