import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, run } from '../support/differential.js';
import { createRandom, node, scalar, tensor, vector } from '../support/onnx.js';
import { assertRuns, operatorsRun, withOtherReaders } from './rewrites.js';

// Integer sums are exact where float sums are not, so a result near a tie may round the other way.
const tolerance = { integerAtol: 1, rtol: 1e-4, atol: 1e-4 };

/** Builds a QDQ graph. Each method adds nodes and returns the name of their result. */
class Graph {
  nodes = [];
  feeds = {};
  initializers = {};

  constructor(random, type = random.pick(['int8', 'uint8'])) {
    Object.assign(this, { random, type });
  }

  add(operator, inputs, attributes = {}, name = `v${this.nodes.length}`) {
    this.nodes.push(node(operator, inputs, name, attributes));
    return name;
  }

  constant(value, name = `c${Object.keys(this.initializers).length}`) {
    this.initializers[name] = value;
    return name;
  }

  range(scale, zero = this.random.int(100, 150) - (this.type === 'int8' ? 128 : 0)) {
    return [this.constant(scalar('float32', scale)), this.constant(scalar(this.type, zero))];
  }

  input(dims, range = this.range(0.02)) {
    const name = `x${Object.keys(this.feeds).length}`;
    this.feeds[name] = this.random.tensor(this.type, dims);
    return this.add('DequantizeLinear', [name, ...range]);
  }

  /** Weights with a scale for each place along `axis`, or with one, and a bias to go with them. */
  weights(dims, axis, { perChannel = this.random.bool(), biasUnit = 0.02 } = {}) {
    const { random } = this;
    const [type, scaleDims] = [random.pick(['int8', 'uint8']), perChannel ? [dims[axis]] : []];
    const scales = random.tensor('float32', scaleDims, { min: 0.005, max: 0.01 });
    const inputs = [this.constant(random.tensor(type, dims), 'w'), this.constant(scales)];
    if (type === 'uint8')
      inputs.push(this.constant(tensor(type, scaleDims, () => random.int(120, 135))));
    const bias = () => {
      const levels = random.tensor('int32', [dims[axis]], { min: -9000, max: 9000 });
      const units = { ...scales, data: scales.data.map((scale) => scale * biasUnit) };
      return this.add('DequantizeLinear', [this.constant(levels), this.constant(units)], {
        axis: 0,
      });
    };
    return [this.add('DequantizeLinear', inputs, { axis }), bias];
  }

  quantized(value, range = this.range(0.1)) {
    return this.add('QuantizeLinear', [value, ...range]);
  }

  giving(output) {
    const { nodes, feeds, initializers } = this;
    return { nodes, feeds, initializers, outputs: [output], tolerance };
  }
}

async function running(operators, testCase) {
  assert.deepEqual(await operatorsRun(testCase), operators);
  return testCase;
}

function randomProduct(graph, operator) {
  const { random } = graph;
  const options = { biasUnit: random.pick([0.02, 0.02, 0.013]) };
  const biasFor = (quantized, n) =>
    random.pick([
      () => '',
      quantized,
      quantized,
      () => graph.constant(random.tensor('float32', [n])),
    ])();
  if (operator === 'Conv') {
    const [rank, isDepthwise] = [random.pick([1, 2, 2]), random.bool()];
    const group = isDepthwise ? random.int(4, 21) : random.int(1, 2);
    const [depth, n] = isDepthwise ? [1, group] : [random.int(1, 9), group * random.int(1, 9)];
    const x = graph.input([random.int(1, 2), depth * group, ...random.dims(rank, 5, 11)]);
    const [w, bias] = graph.weights([n, depth, ...random.dims(rank, 1, 3)], 0, options);
    const window = { pads: random.dims(2 * rank, 0, 2), strides: random.dims(rank, 1, 2) };
    return graph.add('Conv', [x, w, biasFor(bias, n)], { group, ...window });
  }
  const [m, k, n] = [random.int(1, 9), random.int(2, 40), random.int(2, 20)];
  const [transA, transB] = operator === 'Gemm' ? random.dims(2, 0, 1) : [0, 0];
  const hasTranspose = random.bool(0.3);
  const columnsFirst = Boolean(transB) !== hasTranspose;
  const [stored, bias] = graph.weights(
    columnsFirst ? [n, k] : [k, n],
    columnsFirst ? 0 : 1,
    options,
  );
  const w = hasTranspose ? graph.add('Transpose', [stored]) : stored;
  if (operator === 'MatMul') return graph.add('MatMul', [graph.input([2, m, k]), w]);
  const inputs = [graph.input(transA ? [k, m] : [m, k]), w, biasFor(bias, n)];
  return graph.add('Gemm', inputs, { transA, transB, alpha: random.pick([1, 1, 0.5]) });
}

for (const [operator, fused] of Object.entries({
  Conv: 'QLinearConv',
  Gemm: 'QGemm',
  MatMul: 'QLinearMatMul',
})) {
  differential(`a QDQ ${operator} runs as ${fused}`, 20, (random) => {
    const graph = new Graph(random);
    return running([fused], graph.giving(graph.quantized(randomProduct(graph, operator))));
  });

  differential(`a QDQ ${operator} with a float result takes the nodes after it`, 10, (random) => {
    const graph = new Graph(random);
    const activated = graph.add('Tanh', [randomProduct(graph, operator)]);
    graph.feeds.shift = scalar('float32', 3);
    return running([`Scaled${operator}`], graph.giving(graph.add('Add', [activated, 'shift'])));
  });
}

function convolution({ axis = 0, bias, after = (graph, y) => graph.quantized(y) } = {}) {
  const graph = new Graph(createRandom(1), 'uint8');
  const x = graph.input(
    [1, 4, 5, 5],
    [graph.constant(scalar('float32', 0.02), 'scale')].concat(graph.range(1)[1]),
  );
  const [w] = graph.weights([4, 4, 3, 3], axis, { perChannel: true });
  return graph.giving(after(graph, graph.add('Conv', [x, w, bias?.(graph) ?? ''], {}, 'real')));
}

test('a result that something else reads stays float32', async () => {
  for (const testCase of withOtherReaders(convolution(), 'real')) {
    await assertRuns(testCase, 'QLinearConv', false);
    await assertRuns(testCase, 'ScaledConv', true);
    await check(testCase);
  }
});

test('weights and scales that a feed may override are left alone', async () => {
  for (const name of ['w', 'scale']) {
    const testCase = convolution();
    const { data, ...rest } = testCase.initializers[name];
    testCase.feeds[name] = { ...rest, data: data.map((value) => value / 2) };
    await assertRuns(testCase, 'Conv', true);
    // The peer's API cannot override an initializer.
    await check({ ...testCase, expected: { ...(await run(testCase, { optimize: false })) } });
  }
});

test('scales along the input channels are left alone', async () => {
  await assertRuns(convolution({ axis: 1 }), 'Conv', true);
  await check(convolution({ axis: 1 }));
});

test('a bias near the limit of int32 does not wrap', () => {
  const bias = (graph) => {
    const units = graph.initializers[graph.nodes.at(-1).inputs[1]].data.map(
      (scale) => scale * 0.02,
    );
    const levels = vector('int32', [2 ** 31 - 1, -(2 ** 31), 2 ** 31 - 1, -(2 ** 31)]);
    return graph.add(
      'DequantizeLinear',
      [graph.constant(levels), graph.constant(vector('float32', units))],
      { axis: 0 },
    );
  };
  return check(convolution({ bias }));
});

test('Relu and Clip go only where saturation does their work', async () => {
  for (const [zero, most, isImplied] of [
    [0, 25.5, true],
    [0, 6, false],
    [3, 30, false],
  ]) {
    const after = (graph, y) => {
      const bounds = [0, most].map((bound) => graph.constant(scalar('float32', bound)));
      return graph.quantized(graph.add('Clip', [y, ...bounds]), graph.range(0.1, zero));
    };
    await assertRuns(convolution({ after }), 'QLinearConv', isImplied);
    await check(convolution({ after }));
  }
});

differential('Add, Mul and Concat run on 8 bits', 12, (random) => {
  const [graph, operator] = [new Graph(random), random.pick(['Add', 'Mul', 'Concat'])];
  const inputs = [graph.input([2, 3, 50]), graph.input([2, 1, 50], graph.range(0.03))];
  const y = graph.add(operator, inputs, { axis: operator === 'Concat' ? 1 : undefined });
  return running([`QLinear${operator}`], graph.giving(graph.quantized(y, graph.range(0.047))));
});

test('operators that choose elements run on 8 bits', async () => {
  const graph = new Graph(createRandom(1));
  const range = graph.range(0.02);
  let y = graph.add('MaxPool', [graph.input([1, 3, 6, 6], range)], { kernel_shape: [2, 2] });
  y = graph.add('Resize', [y, '', graph.constant(vector('float32', [1, 1, 2, 2]))]);
  y = graph.quantized(graph.add('Transpose', [y]), range);
  await check({
    ...(await running(['MaxPool', 'Resize', 'Transpose'], graph.giving(y))),
    tolerance: undefined,
  });
});

test('MaxPool of a negative scale and linear Resize stay in floats', async () => {
  for (const [scale, operator, attributes] of [
    [-0.02, 'MaxPool', { kernel_shape: [2, 2] }],
    [0.02, 'Resize', { mode: 'linear' }],
  ]) {
    const graph = new Graph(createRandom(1));
    const sizes =
      operator === 'Resize' ? ['', graph.constant(vector('float32', [1, 1, 2, 2]))] : [];
    const y = graph.add(
      operator,
      [graph.input([1, 3, 6, 6], graph.range(scale)), ...sizes],
      attributes,
    );
    await check(await running(['DequantizeLinear', operator], graph.giving(y)));
  }
});

test('zero points may be omitted', async () => {
  const graph = new Graph(createRandom(1), 'uint8');
  const [scale] = graph.range(0.01);
  graph.feeds.x = graph.random.tensor('float32', [3, 8]);
  const x = graph.add('DequantizeLinear', [graph.quantized('x', [scale]), scale]);
  const y = graph.quantized(graph.add('MatMul', [x, graph.weights([8, 5], 1)[0]]), [scale]);
  await check(await running(['QuantizeLinear', 'QLinearMatMul'], graph.giving(y)));
});

/** x * clip(x + 3, 0, 6) / 6, with every step quantised or only the last. */
function hardSwish(random, dims, constantDims) {
  const graph = new Graph(random);
  const number = (value) => graph.constant(tensor('float32', constantDims, [value]));
  const rounded = (value) => {
    const range = graph.range(random.float(0.05, 0.1));
    return random.bool()
      ? value
      : graph.add('DequantizeLinear', [graph.quantized(value, range), ...range]);
  };
  const x = graph.input(dims, graph.range(0.03));
  const bounds = [0, 6].map((bound) => graph.constant(scalar('float32', bound)));
  const gate = rounded(graph.add('Clip', [rounded(graph.add('Add', [x, number(3)])), ...bounds]));
  return graph.giving(
    graph.quantized(graph.add('Div', [rounded(graph.add('Mul', [x, gate])), number(6)])),
  );
}

differential('functions of one 8-bit tensor become one exact table', 16, async (random) => {
  const testCase = hardSwish(random, random.pick([[], [900]]), random.pick([[], [1], [1, 1]]));
  const expected = { ...(await run(testCase, { optimize: false })) };
  return running(['LookUp'], { ...testCase, expected, tolerance: undefined });
});

test('a function of anything more is no table', async () => {
  const graph = new Graph(createRandom(1));
  const slopes = graph.constant(graph.random.tensor('float32', [9]));
  const y = graph.quantized(graph.add('Tanh', [graph.add('Mul', [graph.input([9]), slopes])]));
  await assertRuns(graph.giving(y), 'LookUp', false);
  await check(graph.giving(y));
});
