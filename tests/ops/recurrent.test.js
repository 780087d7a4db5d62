import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { createRandom, node, tensor, vector } from '../support/onnx.js';

const GATES = { RNN: 1, GRU: 3, LSTM: 4 };
const ACTIVATIONS_EACH = { RNN: 1, GRU: 2, LSTM: 3 };
const TOLERANCE = { rtol: 1e-3, atol: 2e-5 };

/** How many parameters each function takes. */
const FUNCTIONS = {
  Sigmoid: 0,
  Tanh: 0,
  Relu: 0,
  Softsign: 0,
  Softplus: 0,
  LeakyRelu: 1,
  ThresholdedRelu: 1,
  Elu: 1,
  Affine: 2,
  ScaledTanh: 2,
  HardSigmoid: 2,
};

function unusualAttributes(random, operator, directions) {
  const activations = Array.from({ length: directions * ACTIVATIONS_EACH[operator] }, () =>
    random.pick(Object.keys(FUNCTIONS)),
  );
  const parameters = (least) => {
    const takers = activations.filter((name) => FUNCTIONS[name] >= least);
    return takers.length ? takers.map(() => random.float(0.1, 0.6)) : undefined;
  };
  return {
    activations,
    activation_alpha: parameters(1),
    activation_beta: parameters(2),
    clip: random.pick([undefined, 0.4]),
    input_forget: operator === 'LSTM' ? random.int(0, 1) : undefined,
  };
}

/** The inputs and attributes of a random layer. */
function randomLayer(random, operator) {
  const direction = random.pick(['forward', 'reverse', 'bidirectional']);
  const directions = direction === 'bidirectional' ? 2 : 1;
  const [steps, batch, depth] = [random.int(1, 5), random.int(1, 3), random.int(1, 20)];
  const size = random.pick([1, 3, 8, 21, 133]);
  const columns = GATES[operator] * size;
  const reach = 0.8 / Math.sqrt(size + depth);
  const numbers = (...dims) => random.tensor('float32', dims);
  const weights = (...dims) => random.tensor('float32', dims, { min: -reach, max: reach });
  const maybe = (value, probability) => (random.bool(probability) ? value : null);
  const inputs = [
    numbers(steps, batch, depth),
    weights(directions, columns, depth),
    weights(directions, columns, size),
    maybe(weights(directions, 2 * columns), 0.7),
    maybe(random.tensor('int32', [batch], { min: 1, max: steps }), 0.4),
    maybe(numbers(directions, batch, size), 0.7),
  ];
  if (operator === 'LSTM') {
    inputs.push(maybe(numbers(directions, batch, size), 0.7));
    inputs.push(maybe(weights(directions, 3 * size), 0.2));
  }
  const attributes = {
    direction,
    hidden_size: size,
    linear_before_reset: operator === 'GRU' ? random.int(0, 1) : undefined,
    ...(random.bool(0.3) && unusualAttributes(random, operator, directions)),
  };
  return {
    inputs,
    attributes,
    rest: { outputs: operator === 'LSTM' ? 3 : 2, tolerance: TOLERANCE },
  };
}

const withConstantWeights = (inputs) =>
  inputs.map((input, index) => (index === 1 || index === 2 ? constant(input) : input));

for (const operator of Object.keys(GATES)) {
  differential(operator, 40, (random) => {
    const { inputs, attributes, rest } = randomLayer(random, operator);
    const opset = random.pick([7, 14, 22]);
    const given = random.bool() ? withConstantWeights(inputs) : inputs;
    return oneNode(operator, given, attributes, { ...rest, opset });
  });

  // The peer lacks float64 and layout 1, so these two expect the results checked above.
  differential(`${operator} in float64`, 8, async (random) => {
    const { inputs, attributes, rest } = randomLayer(random, operator);
    const widen = (value) =>
      value?.type === 'float32' ? tensor('float64', value.dims, [...value.data]) : value;
    const expected = Object.values(await run(oneNode(operator, inputs, attributes, rest))).map(
      widen,
    );
    return oneNode(operator, withConstantWeights(inputs.map(widen)), attributes, {
      ...rest,
      expected,
    });
  });

  differential(`${operator} with the batch first`, 10, async (random) => {
    const { inputs, attributes, rest } = randomLayer(random, operator);
    const expected = await run(oneNode(operator, inputs, attributes, rest));
    const testCase = oneNode(operator, inputs, { ...attributes, layout: 1 }, rest);
    const [layer] = testCase.nodes;
    const swap = (from, to, perm = [1, 0, 2]) => node('Transpose', [from], [to], { perm });
    layer.inputs = layer.inputs.map((name) => {
      if (!['x0', 'x5', 'x6'].includes(name)) return name;
      testCase.nodes.unshift(swap(name, `${name}_swapped`));
      return `${name}_swapped`;
    });
    layer.outputs = layer.outputs.map((name) => {
      testCase.nodes.push(swap(`${name}_swapped`, name, name === 'y0' ? [1, 2, 0, 3] : undefined));
      return `${name}_swapped`;
    });
    return { ...testCase, expected: { ...expected } };
  });
}

differential('DynamicQuantizeLSTM', 30, (random) => {
  const { inputs, attributes, rest } = randomLayer(random, 'LSTM');
  const type = random.pick(['int8', 'uint8']);
  const [directions, columns] = inputs[1].dims;
  const scaleDims = random.bool() ? [directions] : [directions, columns];
  const zero = type === 'int8' ? 0 : random.int(120, 135);
  for (const index of [1, 2]) {
    inputs[index] = random.tensor(type, [directions, inputs[index].dims[2], columns]);
    inputs.push(random.tensor('float32', scaleDims, { min: 0.0005, max: 0.001 }));
    inputs.push(tensor(type, scaleDims, () => zero));
  }
  // A state that rounds the other way moves the next step by one level of its quantisation.
  const tolerance = { rtol: 0, atol: 4e-3 };
  const given = random.bool() ? withConstantWeights(inputs) : inputs;
  const { direction, hidden_size } = attributes;
  return oneNode(
    'com.microsoft.DynamicQuantizeLSTM',
    given.with(4, null),
    { direction, hidden_size },
    { ...rest, tolerance },
  );
});

const ones = (...dims) => tensor('float32', dims, () => 1);

test('a sequence of no steps ends in zeros', () => {
  const inputs = [
    ones(1, 2, 1),
    ones(1, 1, 1),
    ones(1, 1, 1),
    null,
    vector('int32', [0, 1]),
    ones(1, 2, 1),
  ];
  const states = [0, Math.tanh(2)];
  const expected = [tensor('float32', [1, 1, 2, 1], states), tensor('float32', [1, 2, 1], states)];
  return check(oneNode('RNN', inputs, {}, { expected }));
});

test('float16 weights are packed too', async () => {
  const random = createRandom(1);
  const half = (...dims) => random.tensor('float16', dims);
  const inputs = [half(3, 2, 5), half(1, 12, 5), half(1, 12, 4)];
  const { y0 } = await run(oneNode('GRU', inputs));
  await check(oneNode('GRU', withConstantWeights(inputs), {}, { expected: [y0] }));
});

test('layers that do not fit are refused', async () => {
  const inputs = [ones(2, 1, 3), ones(1, 8, 3), ones(1, 8, 2), null, null, null];
  const refused = (given, attributes, message) =>
    assert.rejects(run(oneNode('LSTM', withConstantWeights(given), attributes)), message);
  await refused(inputs.with(1, ones(1, 8, 4)), {}, /W has shape \[1, 8, 4\], expected \[1, 8, 3\]/);
  await refused(
    inputs,
    { direction: 'bidirectional' },
    /R has shape \[1, 8, 2\], expected \[2, 8, 2\]/,
  );
  await refused(inputs.with(4, vector('int32', [3])), {}, /sequence_lens has 3, expected 0 to 2/);
  await refused(inputs.with(5, ones(1, 2, 2)), {}, /initial_h has shape \[1, 2, 2\]/);
  await refused(inputs, { activations: ['Tanh'] }, /has 1 names, expected 3/);
  await refused(inputs, { activations: ['Tanh', 'Tanh', 'Mish'] }, /activation 'Mish' is unknown/);
});
