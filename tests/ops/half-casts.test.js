// A Cast to float16 or bfloat16 leaves its result in float32 for arithmetic, and rounds it for all
// other readers.
import { test } from 'node:test';
import { nodesOf } from '../passes/rewrites.js';
import { check } from '../support/differential.js';
import { node, scalar, tensor, typeCode, valuesOf, vector } from '../support/onnx.js';

// The first loses a bit in either type, the second overflows it and the third vanishes in it.
const NUMBERS = { float16: [2049, 2 ** 20, 2 ** -30], bfloat16: [257, 3.4e38, 2 ** -140] };
const ROUNDED = { float16: [2048, Infinity, 0], bfloat16: [256, Infinity, 0] };

const branch = (line) => ({ nodes: nodesOf([line]), outputs: [line.split(': ')[1]] });

/** Ways from `h` to `moved` that change no number. */
const MOVES = {
  Identity: nodesOf(['Identity h: moved']),
  views: nodesOf(['Unsqueeze h axes: u', 'Transpose u: t', 'Reshape t shape: moved']),
  'Concat and Gather': nodesOf(['Concat h one: longer', 'Gather longer places: moved'], {
    Concat: { axis: 0 },
  }),
  Where: nodesOf(['Where yes h one: moved']),
  'a sequence': nodesOf(['SequenceConstruct h: items', 'SequenceAt items first: moved']),
  If: [
    node('If', 'yes', 'moved', {
      then_branch: branch('Identity h: taken'),
      else_branch: branch('Identity one: other'),
    }),
  ],
  Loop: [
    node('Loop', 'turns _ h', 'moved', {
      body: {
        inputs: ['turn', 'going', 'last'],
        nodes: nodesOf(['Identity going: on', 'Identity last: next']),
        outputs: ['on', 'next'],
      },
    }),
  ],
};

for (const [type, numbers] of Object.entries(NUMBERS)) {
  const [x, rounded] = [vector('float32', numbers), vector('float32', ROUNDED[type])];
  const cast = (from, name, to) => node('Cast', from, name, { to: typeCode(to) });
  const narrow = cast('x', 'h', type);
  const multiply = (from) => [
    node('Mul', `${from} one`, 'product'),
    cast('product', 'y', 'float32'),
  ];
  const constants = {
    one: vector(type, [1]),
    tenth: vector(type, [0.1]),
    axes: vector('int64', [0]),
    shape: vector('int64', [3]),
    places: vector('int64', [0, 1, 2]),
    first: scalar('int64', 0),
    turns: scalar('int64', 2),
    yes: scalar('bool', 1),
  };

  /** Runs with `x` fed, and again with `x` a constant, which is folded. */
  async function checkCast(nodes, expected, input = x) {
    const outputs = Object.keys(expected);
    const graph = { nodes, outputs, expected, opset: 26, tolerance: { rtol: 0, atol: 0 } };
    // A GPU may flush a subnormal float32 to zero.
    if (type === 'bfloat16') graph.tolerance.atol = 2 ** -126;
    await check({ ...graph, feeds: { x: input }, initializers: constants });
    await check({ ...graph, initializers: { ...constants, x: input } });
  }

  test(`a Cast or CastLike to ${type} keeps its numbers for arithmetic`, async () => {
    await checkCast([narrow, ...multiply('h')], { y: x });
    await checkCast([node('CastLike', 'x one', 'h'), ...multiply('h')], { y: x });
    for (const source of ['int64', 'int32', 'float64']) {
      const y = vector('float32', [100001]);
      await checkCast([narrow, ...multiply('h')], { y }, vector(source, [100001]));
    }
  });

  for (const [name, moves] of Object.entries(MOVES)) {
    test(`a Cast to ${type} through ${name} is rounded for a round trip only`, async () => {
      await checkCast([narrow, ...moves, ...multiply('moved')], { y: x });
      await checkCast([narrow, ...moves, cast('moved', 'y', 'float32')], { y: rounded });
    });
  }

  test(`a Cast to ${type} that feeds arithmetic is still rounded for other readers`, () => {
    const half = vector(type, ROUNDED[type]);
    const others = [
      cast('h', 'back', 'float32'),
      node('CastLike', 'h x', 'like'),
      node('IsInf', 'h', 'infinite'),
      node('BitCast', 'h', 'bits', { to: typeCode('uint16') }),
    ];
    return checkCast([narrow, ...multiply('h'), ...others], {
      ...{ y: x, h: half, back: rounded, like: rounded },
      infinite: vector('bool', [0, 1, 0]),
      bits: vector('uint16', [...half.data]),
    });
  });

  test(`a Cast to ${type} is rounded for a comparison`, () =>
    checkCast(
      [narrow, node('Equal', 'h tenth', 'y')],
      { y: vector('bool', [1]) },
      vector('float32', [0.1]),
    ));

  test(`a Cast of ${type} to itself is no round trip`, () => {
    const nodes = [narrow, node('Mul', 'h one', 'product'), cast('product', 'same', type)];
    return checkCast([...nodes, cast('same', 'y', 'float32')], { y: x });
  });

  test(`a constant matrix that is cast to ${type} keeps its range in a MatMul`, () => {
    const w = tensor('float32', [128, 128], (at) => (at % 129 ? 0 : numbers[1]));
    const row = tensor(type, [1, 128], () => 2 ** -10);
    const y = tensor('float32', [1, 128], () => valuesOf(x)[1] * 2 ** -10);
    const nodes = [cast('w', 'h', type), node('MatMul', 'row h', 'p'), cast('p', 'y', 'float32')];
    return check({ nodes, feeds: { row }, initializers: { w }, outputs: ['y'], expected: { y } });
  });
}
