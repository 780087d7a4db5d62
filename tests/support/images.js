// Cases for operators on images, whose paths depend on element type and order in memory.
import { modelOf, oneNode } from './differential.js';
import { node, typeCode } from './onnx.js';
import { runPeer } from './peer.js';

/** Counts on both sides of every vector and unrolling boundary. */
export const CHANNELS = [1, 2, 3, 4, 5, 8, 16, 19, 37, 70];

/** A dense, channels-last or any other order of `rank` axes. */
function randomOrder(random, rank) {
  const axes = Array.from({ length: rank }, (_, axis) => axis);
  const channelsLast = rank > 2 ? [0, ...axes.slice(2), 1] : axes;
  return random.pick([axes, channelsLast, channelsLast, random.shuffle(axes)]);
}

/**
 * A case of one node whose first input, of `dims`, lies in a random order in memory. It is random
 * in `range`. One time in four the float32 inputs are cast to float64, and the first output back,
 * against the peer's float32 result; `wide` lists those inputs, or is empty to rule that out.
 */
export async function imageCase(random, operator, dims, others, attributes, rest = {}) {
  const { type = 'float32', range, wide = [0], ...options } = rest;
  const order = randomOrder(random, dims.length);
  const stored = random.tensor(
    type,
    order.map((axis) => dims[axis]),
    range,
  );
  const testCase = oneNode(operator, [stored, ...others], attributes, options);
  const [main] = testCase.nodes;
  main.inputs[0] = 'image';
  const perm = dims.map((_, axis) => order.indexOf(axis));
  testCase.nodes.unshift(node('Transpose', 'x0', 'image', { perm }));
  if (type !== 'float32' || !wide.length || !random.bool(0.25)) return testCase;

  testCase.expected = await runPeer(modelOf(testCase), testCase.feeds);
  for (const index of wide.filter((at) => main.inputs[at])) {
    const to = typeCode('float64');
    testCase.nodes.splice(-1, 0, node('Cast', [main.inputs[index]], `wide${index}`, { to }));
    main.inputs[index] = `wide${index}`;
  }
  main.outputs = ['result', ...main.outputs.slice(1)];
  testCase.nodes.push(node('Cast', 'result', 'y0', { to: typeCode('float32') }));
  return testCase;
}
