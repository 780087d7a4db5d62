// Decoders whose rotary tables change once the text is longer than a limit, in many spellings.
import { createRandom, node, scalar, tensor, vector } from '../support/onnx.js';
import { genai, IDS, MASK, optimum, VOCABULARY } from './models.js';

const random = createRandom(5);
export const [FLOAT, INT64] = [{ to: 1 }, { to: 7 }];
const ints = (...values) => vector('int64', values);
const branch = (outputs, ...nodes) => ({ nodes, outputs });

export const LENGTH_OF_MASK = [
  node('Shape', 'attention_mask', 'mask_dims'),
  node('Gather', 'mask_dims one', 'length'),
];
const IS_LONG = node('Greater', 'length limit', 'is_long');

/** GroupQueryAttention, with short tables and long ones. */
function fused(limit, nodes, tables = 'cos sin') {
  const table = (rows) => random.tensor('float32', [rows, 4], [-1, 1]);
  const initializers = { limit: scalar('int64', limit), long: table(1024), both: table(2048) };
  Object.assign(initializers, { rows: scalar('int64', 1024), first: ints(0), end: ints(2048) });
  const inputs = { input_ids: IDS, attention_mask: MASK, position_ids: IDS };
  return genai('float32', VOCABULARY, {
    inputs,
    initializers,
    tables,
    nodes: [...LENGTH_OF_MASK, IS_LONG, ...nodes],
  });
}
const OFFSET = [node('Cast', 'is_long', 'flag', INT64), node('Mul', 'flag rows', 'offset')];

const cosines = (rates, to) => [
  node('Cast', 'position_ids', `${to}_positions`, FLOAT),
  node('Unsqueeze', `${to}_positions around`, `${to}_column`),
  node('Mul', `${to}_column ${rates}`, `${to}_angles`),
  node('Cos', `${to}_angles`, to),
];

/** Cosines that are computed in each run, from `rates` unless `nodes` make them too. */
export function spelledOut(limit, nodes) {
  const initializers = {
    limit: scalar('int64', limit),
    float_limit: scalar('float32', limit),
    unit: scalar('float32', 1),
    short: tensor('float32', [8], (at) => 0.5 ** at),
    long: tensor('float32', [8], (at) => 0.3 ** at),
    exponents: tensor('float32', [8], (at) => -at),
    last: scalar('int64', -1),
    two: scalar('int64', 2),
  };
  const isWhole = nodes.at(-1).outputs.includes('factors');
  return optimum('float32', {
    scaling: { initializers, nodes: [...nodes, ...(isWhole ? [] : cosines('rates', 'factors'))] },
  });
}
const CHOOSE = node('Where', 'is_long long short', 'rates');
const ntk = (length, to) => [
  node('Cast', length, `${to}_length`, FLOAT),
  node('Div', `${to}_length float_limit`, `${to}_ratio`),
  node('Pow', `${to}_ratio exponents`, `${to}_factors`),
  node('Mul', `${to}_factors short`, to),
];

export const SPELLINGS = {
  'an If between tables': (limit) =>
    fused(limit, [
      node('If', 'is_long', 'cos sin', {
        then_branch: branch('a b', node('Identity', 'long', 'a'), node('Neg', 'long', 'b')),
        else_branch: branch(
          'c d',
          node('Identity', 'cosines', 'c'),
          node('Identity', 'sines', 'd'),
        ),
      }),
    ]),
  'an offset of the positions': (limit) =>
    fused(limit, [...OFFSET, node('Add', 'position_ids offset', 'shifted')], 'both both shifted'),
  'a Slice of joined tables': (limit) =>
    fused(
      limit,
      [...OFFSET, node('Unsqueeze', 'offset first', 'from'), node('Slice', 'both from end', 'cos')],
      'cos cos',
    ),
  'a Where on the largest position': (limit) =>
    spelledOut(limit, [
      node('ReduceMax', 'position_ids', 'length', { keepdims: 0 }),
      node('GreaterOrEqual', 'length limit', 'is_long'),
      CHOOSE,
    ]),
  'a Where on the last position': (limit) =>
    spelledOut(limit, [
      node('Gather', 'position_ids origin', 'row'),
      node('Gather', 'row last', 'length'),
      node('Less', 'length limit', 'is_short'),
      node('Where', 'is_short short long', 'rates'),
    ]),
  'the shapes of the past and the keys': (limit) =>
    spelledOut(limit, [
      ...['past_key_values.0.key', 'k'].flatMap((name, i) => [
        node('Shape', name, `dims${i}`),
        node('Gather', `dims${i} two`, `rows${i}`),
      ]),
      node('Add', 'rows0 rows1', 'length'),
      IS_LONG,
      CHOOSE,
    ]),
  'a blend by an integer division': (limit) =>
    spelledOut(limit, [
      ...LENGTH_OF_MASK,
      node('Sub', 'length one', 'before'),
      node('Div', 'before limit', 'times'),
      node('Min', 'times one', 'flag'),
      node('Cast', 'flag', 'share', FLOAT),
      node('Mul', 'share long', 'more'),
      node('Add', 'short more', 'rates'),
    ]),
  'dynamic NTK scaling by Max': (limit) =>
    spelledOut(limit, [
      ...LENGTH_OF_MASK,
      node('Max', 'length limit', 'reach'),
      ...ntk('reach', 'rates'),
    ]),
  'dynamic NTK scaling by Where': (limit) =>
    spelledOut(limit, [
      ...LENGTH_OF_MASK,
      IS_LONG,
      ...ntk('length', 'grown'),
      node('Where', 'is_long grown short', 'rates'),
    ]),
  'dynamic NTK scaling inside an If': (limit) =>
    spelledOut(limit, [
      ...LENGTH_OF_MASK,
      IS_LONG,
      node('If', 'is_long', 'factors', {
        then_branch: branch('a', ...ntk('length', 'grown'), ...cosines('grown', 'a')),
        else_branch: branch('b', ...cosines('short', 'b')),
      }),
    ]),
};
