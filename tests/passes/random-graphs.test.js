// Small random graphs, dense in what the passes rewrite and in near misses of it: values with other
// readers, weights that are shared, fed or overridden, and operands that broadcast the wrong way.
import { differential, modelOf } from '../support/differential.js';
import { elementCount, node, scalar, vector } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';
import { broadcastable, someAxes } from '../support/shapes.js';

/** A graph under construction. Its values are `{ name, dims }`, all float32. */
class Graph {
  nodes = [];
  feeds = {};
  initializers = {};
  values = [];
  #weights = new Map();
  #names = 0;

  constructor(random) {
    this.random = random;
  }

  name = () => `v${this.#names++}`;

  add(operator, inputs, dims = inputs[0].dims, attributes = {}) {
    const value = { name: this.name(), dims };
    const names = inputs.map(({ name }) => name);
    this.nodes.push(node(operator, names, value.name, attributes));
    this.values.push(value);
    return value;
  }

  put(place, tensor) {
    const name = this.name();
    place[name] = tensor;
    return { name, dims: tensor.dims };
  }

  constant = (tensor) => this.put(this.initializers, tensor);
  number = (value) => this.constant(scalar('float32', value));
  list = (values) => this.constant(vector('int64', values));

  weight(dims, { min = -0.5, max = 0.5 } = {}) {
    const { random } = this;
    const key = `${dims} ${min} ${max}`;
    if (this.#weights.has(key) && random.bool(0.3)) return this.#weights.get(key);
    const make = () => random.tensor('float32', dims, { min, max });
    const weight = this.put(random.bool(0.9) ? this.initializers : this.feeds, make());
    if (random.bool(0.05)) this.feeds[weight.name] = make();
    this.#weights.set(key, weight);
    return weight;
  }

  /** An earlier value of the same shape, or else a weight that broadcasts to it. */
  operand({ dims }) {
    const alike = this.values.filter((value) => `${value.dims}` === `${dims}`);
    if (this.random.bool(0.4)) return this.random.pick(alike);
    return this.weight(broadcastable(this.random, dims));
  }
}

const POSITIVE = { min: 0.5, max: 2 };

// Each step extends the graph from the value `x`. It gives nothing where it does not apply.
const STEPS = {
  conv(graph, x, random) {
    if (x.dims.length !== 4) return undefined;
    const [batch, channels, ...image] = x.dims;
    const [size, stride] = [random.pick([1, 3]), random.pick([1, 1, 2])];
    const group = random.pick([1, 1, channels]);
    const outputs = group > 1 || random.bool() ? channels : random.int(1, 12);
    const reach = Math.min(2 / (channels / group) ** 0.5 / size, 1);
    const inputs = [
      x,
      graph.weight([outputs, channels / group, size, size], { min: -reach, max: reach }),
    ];
    if (random.bool()) inputs.push(graph.weight([outputs]));
    const attributes = { group, strides: [stride, stride], pads: Array(4).fill(size >> 1) };
    const dims = [batch, outputs, ...image.map((dim) => Math.ceil(dim / stride))];
    return graph.add('Conv', inputs, dims, attributes);
  },

  convTranspose(graph, x, random) {
    if (x.dims.length !== 4 || elementCount(x.dims) > 500) return undefined;
    const [[batch, channels, ...image], outputs] = [x.dims, random.int(1, 6)];
    const dims = [batch, outputs, ...image.map((dim) => 2 * dim)];
    const inputs = [x, graph.weight([channels, outputs, 2, 2])];
    return graph.add('ConvTranspose', inputs, dims, { strides: [2, 2] });
  },

  batchNorm(graph, x) {
    if (x.dims.length < 2) return undefined;
    const ranges = [undefined, undefined, undefined, POSITIVE];
    return graph.add('BatchNormalization', [
      x,
      ...ranges.map((range) => graph.weight([x.dims[1]], range)),
    ]);
  },

  product(graph, x, random) {
    const k = x.dims.at(-1);
    const n = random.pick([k, random.int(1, 12)]);
    const dims = x.dims.with(-1, n);
    if (x.dims.length !== 2 || random.bool())
      return graph.add('MatMul', [x, graph.weight([k, n])], dims);
    const attributes = { transB: 1, alpha: random.pick([1, 0.5]) };
    return graph.add(
      'Gemm',
      [x, graph.weight([n, k]), graph.weight(broadcastable(random, dims))],
      dims,
      attributes,
    );
  },

  activation(graph, x, random) {
    const operator = random.pick(
      'Relu LeakyRelu Sigmoid Tanh HardSwish Gelu Neg Abs Erf Clip Identity Dropout Softmax'.split(
        ' ',
      ),
    );
    return graph.add(operator, operator === 'Clip' ? [x, graph.number(0), graph.number(0.6)] : [x]);
  },

  arithmetic(graph, x, random) {
    const operator = random.pick(['Add', 'Add', 'Sub', 'Mul', 'Div', 'Max']);
    if (operator === 'Div')
      return graph.add('Div', [x, graph.weight(broadcastable(random, x.dims), POSITIVE)]);
    const other = random.bool(0.1) ? graph.number(random.int(0, 1)) : graph.operand(x);
    return graph.add(operator, random.shuffle([x, other]), x.dims);
  },

  byChannel(graph, x, random) {
    const dims = x.dims.slice(1).map((dim, axis) => (axis ? 1 : dim));
    return graph.add(random.pick(['Add', 'Mul', 'PRelu']), [x, graph.weight(dims)]);
  },

  widening(graph, x, random) {
    if (x.dims.length > 3) return undefined;
    const copies = random.int(1, 2);
    const other = graph.weight([copies, ...x.dims.map(() => 1)]);
    return graph.add(random.pick(['Add', 'Mul']), [x, other], [copies, ...x.dims]);
  },

  gate(graph, x, random) {
    const scaled = random.bool() ? x : graph.add('Mul', [x, graph.number(1.702)]);
    const gate = graph.add(random.pick(['Sigmoid', 'HardSigmoid']), [scaled]);
    return graph.add(
      'Mul',
      random.shuffle([random.bool(0.8) ? x : graph.operand(x), gate]),
      x.dims,
    );
  },

  gelu(graph, x, random) {
    const erf = graph.add('Erf', [
      graph.add('Div', [x, graph.number(random.pick([Math.SQRT2, 1.5]))]),
    ]);
    const product = graph.add('Mul', [x, graph.add('Add', [erf, graph.number(1)])]);
    return graph.add('Mul', [product, graph.number(random.pick([0.5, 0.5, 0.4]))]);
  },

  normalization(graph, x, random) {
    const axis = random.bool(0.8) ? -1 : random.int(0, x.dims.length - 1);
    const mean = (value) =>
      graph.add('ReduceMean', [value, graph.list([axis])], x.dims.with(axis, 1));
    const centred = random.bool() ? x : graph.add('Sub', [x, mean(x)]);
    const variance = mean(graph.add('Pow', [centred, graph.number(2)]));
    const deviation = graph.add('Sqrt', [graph.add('Add', [variance, graph.number(0.1)])]);
    return graph.add('Mul', [
      graph.add('Div', [centred, deviation]),
      graph.weight(x.dims.slice(-1)),
    ]);
  },

  attention(graph, x, random) {
    if (x.dims.length < 3) return undefined;
    const perm = [...x.dims.keys()].toSpliced(-2, 2, x.dims.length - 1, x.dims.length - 2);
    const keys = graph.add(
      'Transpose',
      [x],
      perm.map((axis) => x.dims[axis]),
      { perm },
    );
    let scores = graph.add('MatMul', [x, keys], x.dims.with(-1, x.dims.at(-2)));
    scores = graph.add(random.pick(['Mul', 'Div']), [scores, graph.number(0.9)]);
    if (random.bool()) scores = graph.add('Add', [scores, graph.operand(scores)]);
    const weights = graph.add('Softmax', [scores], scores.dims, {
      axis: random.pick([-1, -1, -2]),
    });
    return graph.add('MatMul', [weights, x], x.dims);
  },

  pad(graph, x, random) {
    const pads = [0, 1].map(() =>
      x.dims.map((_, axis) => (axis > 1 || random.bool(0.1) ? random.int(0, 1) : 0)),
    );
    const dims = x.dims.map((dim, axis) => dim + pads[0][axis] + pads[1][axis]);
    const inputs = [x, graph.list(pads.flat()), graph.number(random.pick([0, 0, 1]))];
    return graph.add('Pad', inputs, dims, { mode: random.pick(['constant', 'constant', 'edge']) });
  },

  pool(graph, x, random) {
    if (x.dims.length !== 4) return undefined;
    const attributes = { kernel_shape: [3, 3], pads: [1, 1, 1, 1] };
    return graph.add(random.pick(['MaxPool', 'AveragePool']), [x], x.dims, attributes);
  },

  transpose(graph, x, random) {
    const perm = random.shuffle([...x.dims.keys()]);
    return graph.add(
      'Transpose',
      [x],
      perm.map((axis) => x.dims[axis]),
      { perm },
    );
  },

  flatten(graph, x, random) {
    const axis = random.int(0, x.dims.length);
    const dims = [x.dims.slice(0, axis), x.dims.slice(axis)].map(elementCount);
    return Math.max(...dims) > 100 ? undefined : graph.add('Reshape', [x, graph.list(dims)], dims);
  },

  concat(graph, x, random) {
    const [axis] = someAxes(random, x.dims.length, 1);
    const other = random.pick(graph.values.filter(({ dims }) => `${dims}` === `${x.dims}`));
    return graph.add('Concat', [x, other], x.dims.with(axis, 2 * x.dims.at(axis)), { axis });
  },

  repeat(graph) {
    const last = graph.nodes.at(-1);
    if (!last || last.operator === 'If') return undefined;
    const [twin, inputs] = [graph.values.at(-1), last.inputs.map((name) => ({ name }))];
    return graph.add('Add', [twin, graph.add(last.operator, inputs, twin.dims, last.attributes)]);
  },

  branch(graph, x, random) {
    const body = (operator) => {
      const name = graph.name();
      return { nodes: [node(operator, [x.name, graph.operand(x).name], name)], outputs: [name] };
    };
    const choice = graph.put(
      random.pick([graph.feeds, graph.initializers]),
      scalar('bool', random.int(0, 1)),
    );
    return graph.add('If', [choice], x.dims, {
      then_branch: body('Add'),
      else_branch: body('Mul'),
    });
  },
};

const COMMON = 'conv conv product batchNorm activation activation arithmetic arithmetic byChannel';
const CHOICES = [...Object.keys(STEPS), ...COMMON.split(' ')];

differential('random graphs', 300, async (random) => {
  const graph = new Graph(random);
  const dims = [random.int(1, 2), ...random.dims(random.pick([1, 2, 3, 3, 3]), 1, 9)];
  let x = graph.put(graph.feeds, random.tensor('float32', dims));
  graph.values.push(x);
  for (const size = random.int(3, 16); graph.nodes.length < size; ) {
    if (random.bool(0.1)) x = random.pick(graph.values);
    x = STEPS[random.pick(CHOICES)](graph, x, random) ?? x;
  }
  const { nodes, feeds, initializers, values } = graph;
  const shown = values.slice(1).filter((value) => value === values.at(-1) || random.bool(0.1));
  const outputs = shown.map(({ name }) => name);
  // The peer's JavaScript API cannot override an initializer, so there it is a plain input.
  const fixed = Object.fromEntries(Object.entries(initializers).filter(([name]) => !feeds[name]));
  const expected = await runPeer(modelOf({ nodes, feeds, initializers: fixed, outputs }), feeds);
  return { nodes, feeds, initializers, outputs, expected, tolerance: { rtol: 1e-3, atol: 1e-4 } };
});
