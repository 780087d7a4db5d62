// The float model that a dynamically quantised one stands for: the same weights, multiplied by
// activations that are never rounded.
//
// Two right engines round some activations differently, and every later layer then differs too. So
// their distance from each other says little, but their distances from this model are alike.
import { readFileSync } from 'node:fs';
import { runPeer } from './peer.js';
import { decode, encode, tensorMessage } from './protobuf.js';
import { tensor, typeCode } from './types.js';

const nodeOf = (opType, input, output, ...attribute) =>
  decode('NodeProto', encode('NodeProto', { opType, input, output, attribute }));
const ints = (name, values) => ({ name, type: 'INTS', ints: values });

function constantNode(name, value) {
  return nodeOf('Constant', [], [name], { name: 'value', type: 'TENSOR', t: tensorMessage(value) });
}

/** Nodes that give `name` the value `weights - zeros`, in float32. */
function centred(name, weights, zeros) {
  const to = { name: 'to', type: 'INT', i: typeCode('float32') };
  return [
    nodeOf('Cast', [weights], [`${name}/weights`], to),
    nodeOf('Cast', [zeros], [`${name}/zeros`], to),
    nodeOf('Sub', [`${name}/weights`, `${name}/zeros`], [name]),
  ];
}

const floatProduct =
  (opType) =>
  ({ input: [x, weights, , zeros], output, attribute }) => [
    ...centred(`${output}/centred`, weights, zeros),
    nodeOf(opType, [x, `${output}/centred`], output, ...attribute),
  ];

function floatLstm({ input, output, attribute }) {
  const [x, w, r, ...rest] = input.slice(0, 8);
  const [wScales, wZeros, rScales, rZeros] = input.slice(8);
  // The weights are [direction, input, gate], with a scale and a zero point for each direction.
  const dequantized = (name, weights, scales, zeros) => [
    nodeOf('Transpose', [weights], [`${name}/last`], ints('perm', [2, 1, 0])),
    ...centred(`${name}/centred`, `${name}/last`, zeros),
    nodeOf('Mul', [`${name}/centred`, scales], [`${name}/scaled`]),
    nodeOf('Transpose', [`${name}/scaled`], [name], ints('perm', [2, 0, 1])),
  ];
  return [
    ...dequantized(`${w}/float`, w, wScales, wZeros),
    ...dequantized(`${r}/float`, r, rScales, rZeros),
    nodeOf('LSTM', [x, `${w}/float`, `${r}/float`, ...rest], output, ...attribute),
  ];
}

const IN_FLOATS = {
  DynamicQuantizeLinear: ({ input, output: [y, scale] }) => [
    nodeOf('Identity', input, [y]),
    constantNode(scale, tensor('float32', [], [1])),
  ],
  MatMulInteger: floatProduct('MatMul'),
  ConvInteger: floatProduct('Conv'),
  DynamicQuantizeLSTM: floatLstm,
};

function unquantize(graph) {
  // The quantiser adds a convolution's bias to the integer sums, as Cast(Floor(bias / scale)).
  const floors = graph.node.filter((n) => n.opType === 'Floor' && /quant/.test(n.output[0]));
  const roundsBias = (node) => floors.some((f) => f === node || f.output[0] === node.input[0]);
  graph.valueInfo = [];
  graph.node = graph.node.flatMap((node) => {
    for (const { g } of node.attribute) if (g) unquantize(g);
    if (roundsBias(node)) return nodeOf('Identity', node.input, node.output);
    return IN_FLOATS[node.opType]?.(node) ?? node;
  });
}

/** The outputs of the float model for the quantised one at `path`, as the peer computes them. */
export function runUnquantized(path, feeds) {
  const model = decode('ModelProto', readFileSync(path));
  unquantize(model.graph);
  return runPeer(encode('ModelProto', model), feeds);
}
