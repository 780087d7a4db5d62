// Times the common operators, each alone at a size that models use, on both engines.
import { constant, oneNode } from '../support/differential.js';
import { createRandom, scalar, tensor } from '../support/onnx.js';
import { sampleInTurns } from './gauges.js';
import { caseGauges } from './kernels.js';
import { figure, markdown, times } from './report.js';

const IMAGE = [1, 64, 56, 56];
const TOKENS = [1, 128, 768];

const random = createRandom(1);
const floats = (dims) => random.tensor('float32', dims);
const positives = (dims) => random.tensor('float32', dims, { min: 0.1, max: 1 });
const bools = (dims) => tensor('bool', dims, () => random.int(0, 1));
const indices = (dims, size) => random.tensor('int64', dims, { min: 0, max: size - 1 });
const weights = (...dims) => constant(floats(dims));
const list = (type, values) => constant(tensor(type, [values.length], (at) => values[at]));
const ints = (...values) => list('int64', values);
const number = (type, value) => constant(scalar(type, value));

/** One row for each of the operators. `make` gives their inputs, attributes and output count. */
const each = (operators, variant, make) =>
  operators.split(/\s+/).map((operator) => ({
    name: variant ? `${operator}, ${variant}` : operator,
    make() {
      const [inputs, attributes, outputs = 1] = make();
      return oneNode(operator, inputs, attributes, { outputs, opset: 21 });
    },
  }));

const recurrent = (gates, ...more) => [
  [floats([64, 1, 256]), weights(1, gates * 256, 256), weights(1, gates * 256, 256), ...more],
  { hidden_size: 256 },
];
const window = (size, stride) => ({
  kernel_shape: [size, size],
  strides: [stride, stride],
  pads: Array(4).fill((size - 1) >> 1),
});

const OPERATORS = [
  each(
    `Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Mish Neg
     Relu Round Selu Sigmoid Sign Sin Softplus Softsign Tanh Atan ThresholdedRelu Clip`,
    '',
    () => [[floats(IMAGE)]],
  ),
  each('Log Reciprocal Sqrt', '', () => [[positives(IMAGE)]]),
  each('Add Sub Mul Div Pow Max Min Sum Mean Equal Less Greater', '', () => [
    [positives(IMAGE), positives(IMAGE)],
  ]),
  each('Add Mul PRelu', 'by channel', () => [[floats(IMAGE), weights(64, 1, 1)]]),
  each('Add Mul Div Mod Equal', 'int64', () => [[indices(TOKENS, 99), number('int64', 7)]]),
  each('And Or Xor', '', () => [[bools(IMAGE), bools(IMAGE)]]),
  each('Not NonZero', '', () => [[bools(IMAGE)]]),
  each('Where', '', () => [[bools(IMAGE), floats(IMAGE), floats(IMAGE)]]),
  each('Cast', 'to int64', () => [[floats(IMAGE)], { to: 7 }]),
  each('Cast', 'from uint8', () => [[random.tensor('uint8', IMAGE)], { to: 1 }]),

  ...[1, 2].flatMap((axis) => [
    each(
      'ReduceSum ReduceMean ReduceMax ReduceProd ReduceL2 ReduceLogSumExp',
      `axis ${axis}`,
      () => [[floats(TOKENS), ints(axis)]],
    ),
    each('ReduceSum ReduceMax', `int64, axis ${axis}`, () => [[indices(TOKENS, 99), ints(axis)]]),
    each('ArgMax Softmax LogSoftmax Hardmax LpNormalization', `axis ${axis}`, () => [
      [floats(TOKENS)],
      { axis },
    ]),
    each('CumSum', `axis ${axis}`, () => [[floats(TOKENS), number('int64', axis)]]),
    each('TopK', `axis ${axis}`, () => [[floats(TOKENS), ints(10)], { axis }, 2]),
  ]),
  each('LayerNormalization', '', () => [[floats(TOKENS), weights(768), weights(768)]]),
  each('InstanceNormalization', '', () => [[floats(IMAGE), weights(64), weights(64)]]),
  each('GroupNormalization', '', () => [
    [floats(IMAGE), weights(64), weights(64)],
    { num_groups: 8 },
  ]),
  each('BatchNormalization', '', () => [
    [floats(IMAGE), weights(64), weights(64), weights(64), constant(positives([64]))],
  ]),
  each('LRN', '', () => [[floats(IMAGE)], { size: 5 }]),

  each('Transpose', 'of channels', () => [[floats(IMAGE)], { perm: [0, 2, 3, 1] }]),
  each('Transpose', 'of heads', () => [[floats([1, 128, 12, 64])], { perm: [0, 2, 1, 3] }]),
  each('Concat', '', () => [[floats(IMAGE), floats(IMAGE)], { axis: 1 }]),
  each('Split', '', () => [[floats(TOKENS)], { axis: 2, num_outputs: 3 }, 3]),
  each('Slice', 'every other', () => [[floats(IMAGE), ints(0), ints(56), ints(3), ints(2)]]),
  ...['constant', 'reflect', 'edge'].map((mode) =>
    each('Pad', mode, () => [[floats(IMAGE), ints(0, 0, 1, 1, 0, 0, 1, 1)], { mode }]),
  ),
  each('Expand', '', () => [[floats([1, 64, 1, 1]), ints(...IMAGE)]]),
  each('Tile', '', () => [[floats([1, 64, 28, 28]), ints(1, 1, 2, 2)]]),
  each('DepthToSpace SpaceToDepth', '', () => [[floats(IMAGE)], { blocksize: 2 }]),
  each('Gather', 'of rows', () => [[weights(4000, 768), indices([128], 4000)]]),
  each('Gather', 'of columns', () => [[floats(TOKENS), indices([512], 768)], { axis: 2 }]),
  each('GatherElements', '', () => [[floats(TOKENS), indices(TOKENS, 768)], { axis: 2 }]),
  each('GatherND', '', () => [[floats([128, 128, 8]), indices([4096, 2], 128)]]),
  each('ScatterElements', '', () => [
    [floats(TOKENS), indices(TOKENS, 768), floats(TOKENS)],
    { axis: 2 },
  ]),
  each('ScatterND', '', () => [
    [floats([128, 128, 8]), indices([4096, 2], 128), floats([4096, 8])],
  ]),
  each('OneHot', '', () => [[indices([128], 768), number('int64', 768), list('float32', [0, 1])]]),
  each('Trilu', '', () => [[floats([512, 512])]]),
  each('Range', '', () => [[0, 1e5, 1].map((value) => scalar('float32', value))]),

  each('MaxPool AveragePool', '3×3', () => [[floats(IMAGE)], window(3, 2)]),
  each('MaxPool AveragePool', '2×2', () => [[floats(IMAGE)], window(2, 2)]),
  each('GlobalAveragePool GlobalMaxPool', '', () => [[floats(IMAGE)]]),
  ...['nearest', 'linear', 'cubic'].map((mode) =>
    each('Resize', mode, () => [[floats([1, 64, 28, 28]), null, null, ints(...IMAGE)], { mode }]),
  ),
  each('GridSample', '', () => [[floats(IMAGE), floats([1, 56, 56, 2])]]),
  each('AffineGrid', '', () => [[floats([1, 2, 3]), ints(1, 3, 224, 224)]]),
  each('RoiAlign', '', () => [
    [floats(IMAGE), random.tensor('float32', [32, 4], { min: 0, max: 55 }), indices([32], 1)],
    { output_height: 7, output_width: 7, sampling_ratio: 2 },
  ]),
  each('NonMaxSuppression', '', () => [
    [positives([1, 2000, 4]), positives([1, 4, 2000]), ints(100), list('float32', [0.5])],
  ]),

  each('Conv', 'first layer', () => [
    [floats([1, 3, 224, 224]), weights(32, 3, 3, 3)],
    window(3, 2),
  ]),
  each('Conv', 'stride 2', () => [[floats(IMAGE), weights(64, 64, 3, 3)], window(3, 2)]),
  each('Conv', 'in groups', () => [[floats(IMAGE), weights(64, 4, 3, 3)], { group: 16 }]),
  each('ConvTranspose', '', () => [[floats([1, 64, 28, 28]), weights(64, 32, 4, 4)], window(4, 2)]),
  each('MatMul', 'of heads', () => [[floats([12, 128, 64]), floats([12, 64, 128])]]),
  each('Gemm', 'one row', () => [[floats([1, 1280]), weights(1000, 1280)], { transB: 1 }]),
  each('Einsum', '', () => [
    [floats([12, 128, 64]), floats([12, 128, 64])],
    { equation: 'hqd,hkd->hqk' },
  ]),
  each('LSTM', '', () => recurrent(4)),
  each('LSTM', 'peepholes', () => recurrent(4, null, null, null, null, weights(1, 768))),
  each('GRU', '', () => recurrent(3)),
  each('STFT', '', () => [[floats([1, 16000, 1]), number('int64', 160), weights(512)]]),

  ...['uint8', 'int16'].flatMap((type) => {
    const levels = [number('float32', 0.01), number(type, 3)];
    return [
      each('QuantizeLinear', type, () => [[floats(IMAGE), ...levels]]),
      each('DequantizeLinear', type, () => [[random.tensor(type, IMAGE), ...levels]]),
    ];
  }),
  each('DynamicQuantizeLinear', '', () => [[floats(TOKENS)], {}, 3]),
  each('RandomUniformLike RandomNormalLike Bernoulli', '', () => [[positives(TOKENS)]]),
  each('Multinomial', '', () => [[floats([1, 32000])]]),
].flat();

/** A Markdown table of the operators whose names match, from the lowest ratio up. */
export async function operatorTable(pattern, rounds, milliseconds) {
  const rows = [];
  for (const { name, make } of OPERATORS.filter(({ name }) => pattern.test(name))) {
    const { linnet, peer, dispose } = await caseGauges(make(), 1e6);
    await sampleInTurns([linnet, peer], rounds, milliseconds / 10);
    await dispose();
    rows.push({ name, ours: 1 / linnet.rate, theirs: 1 / peer.rate });
  }
  const lines = rows
    .sort((a, b) => a.theirs / a.ours - b.theirs / b.ours)
    .map(({ name, ours, theirs }) => [name, figure(ours), figure(theirs), times(theirs / ours)]);
  return markdown([['Operator', 'Run, ms', 'Peer', 'Ratio'], ...lines]);
}
