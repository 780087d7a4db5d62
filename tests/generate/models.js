// Small random language models, each with the inputs and outputs of one exporter's style. All have
// one layer, in which every token and its position affect the logits.
import { buildModel, createRandom, node, scalar, tensor, vector } from '../support/onnx.js';

export const VOCABULARY = 50;
export const WIDTH = 16;
const [HEADS, SIZE, POSITIONS] = [2, 8, 1024];
const ints = (...values) => vector('int64', values);
const declared = (type, ...dims) => ({ type, dims });

function weightsOf(type, vocabulary = VOCABULARY) {
  const random = createRandom(7);
  const draw = (scale, ...dims) => {
    const length = dims.reduce((a, b) => a * b);
    return tensor(
      type,
      dims,
      Array.from({ length }, () => random.float(-scale, scale)),
    );
  };
  return {
    table: draw(1, vocabulary, WIDTH),
    places: draw(1, POSITIONS, WIDTH),
    ...Object.fromEntries(['wq', 'wk', 'wv', 'wx'].map((name) => [name, draw(1, WIDTH, WIDTH)])),
    head: draw(1, WIDTH, vocabulary),
    cosines: draw(1, POSITIONS, SIZE / 2),
    sines: draw(1, POSITIONS, SIZE / 2),
    zero: scalar(type, 0),
    lowest: scalar(type, -6e4),
    split: ints(0, 0, HEADS, SIZE),
    merge: ints(0, 0, WIDTH),
    one: scalar('int64', 1),
    origin: scalar('int64', 0),
    second: ints(1),
    around: ints(1, 3),
  };
}

const logits = (prefix = '') => [
  node('Add', [`${prefix}attended`, `${prefix}x`], [`${prefix}sum`]),
  node('MatMul', [`${prefix}sum`, 'head'], [`${prefix}logits`]),
];

const heads = (from, weight, to) => [
  node('MatMul', [from, weight], [`${to}_flat`]),
  node('Reshape', [`${to}_flat`, 'split'], [`${to}_split`]),
  node('Transpose', [`${to}_split`], [to], { perm: [0, 2, 1, 3] }),
];

/** Spelled out, as PyTorch's exporters do. `positions` makes it causal. */
function attend(query, key, value, positions, to) {
  const own = (names) => names.map((name) => (name.startsWith('.') ? to + name : name));
  const step = (operator, inputs, output, attributes) =>
    node(operator, own(inputs), own([output]), attributes);
  const masking = [
    step('Shape', [key], '.keys', { start: 2, end: 3 }),
    step('Squeeze', ['.keys'], '.count'),
    step('Range', ['origin', '.count', 'one'], '.range'),
    step('Unsqueeze', [positions ?? '', 'around'], '.column'),
    step('Greater', ['.range', '.column'], '.future'),
    step('Where', ['.future', 'lowest', 'zero'], '.mask'),
    step('Add', ['.scores', '.mask'], '.masked'),
  ];
  return [
    step('Transpose', [key], '.turned', { perm: [0, 1, 3, 2] }),
    step('MatMul', [query, '.turned'], '.scores'),
    ...(positions ? masking : []),
    step('Softmax', [positions ? '.masked' : '.scores'], '.weights'),
    step('MatMul', ['.weights', value], '.heads'),
    step('Transpose', ['.heads'], '.rows', { perm: [0, 2, 1, 3] }),
    step('Reshape', ['.rows', 'merge'], to),
  ];
}

const KINDS = ['key', 'value'];
const cacheOf = (type, prefix, ...dims) =>
  Object.fromEntries(KINDS.map((kind) => [`${prefix}.${kind}`, declared(type, ...dims)]));
export const IDS = declared('int64', 'batch_size', 'sequence_length');
export const MASK = declared('int64', 'batch_size', 'total_sequence_length');

/** onnxruntime-genai's builder: GroupQueryAttention, with a head size that has only a name. */
export function genai(type = 'float32', vocabulary = VOCABULARY, changes = {}) {
  const { cache = ['batch_size', HEADS, 'past_sequence_length', 'kv_cache_dim'] } = changes;
  const { tables = 'cosines sines', start = [node('Gather', 'table input_ids', 'x')] } = changes;
  const attention = { num_heads: HEADS, kv_num_heads: HEADS, do_rotary: 1, ...changes.attention };
  return buildModel({
    inputs: {
      ...(changes.inputs ?? { input_ids: IDS, attention_mask: MASK }),
      ...cacheOf(changes.cacheType ?? type, 'past_key_values.0', ...cache),
    },
    initializers: { ...weightsOf(type, vocabulary), ...changes.initializers },
    nodes: [
      ...start,
      ...(changes.nodes ?? []),
      ...['q', 'k', 'v'].map((name) => node('MatMul', `x w${name}`, name)),
      node('ReduceSum', 'attention_mask second', 'lengths', { keepdims: 0 }),
      node('Sub', 'lengths one', 'last'),
      node('Cast', 'last', 'seqlens', { to: 6 }),
      node('Shape', 'attention_mask', 'shape', { start: 1 }),
      node('Cast', 'shape', 'total', { to: 6 }),
      node(
        'com.microsoft.GroupQueryAttention',
        `q k v past_key_values.0.key past_key_values.0.value seqlens total ${tables}`,
        'attended present.0.key present.0.value',
        attention,
      ),
      ...logits(),
    ],
    outputs: changes.outputs ?? 'logits present.0.key present.0.value',
  });
}

const embed = (prefix, positions) => [
  node('Gather', ['table', 'input_ids'], [`${prefix}tokens`]),
  node('Gather', ['places', positions], [`${prefix}placed`]),
  node('Add', [`${prefix}tokens`, `${prefix}placed`], [`${prefix}x`]),
  ...['q', 'k', 'v'].flatMap((name) => heads(`${prefix}x`, `w${name}`, prefix + name)),
];

/**
 * Optimum's decoders: positions are fed, and Concat joins the cache. The nodes of `scaling` make
 * `factors` for the keys, as a rotation's cosines are.
 */
export function optimum(type = 'float32', { hasCache = true, hasState = false, scaling } = {}) {
  const joining = (kind, from) =>
    node('Concat', [`past_key_values.0.${kind}`, from], [`present.0.${kind}`], { axis: 2 });
  const [key, value] = hasCache ? ['present.0.key', 'present.0.value'] : ['k', 'v'];
  // As LFM2's short convolutions keep: the last three inputs, here added up.
  const recurrence = [
    node('Concat', 'past_conv.0 x', 'history', { axis: 1 }),
    node('Slice', 'history three_back end second', 'present_conv.0'),
    node('Slice', 'history start three_back second', 'earlier'),
    node('Add', 'mixed earlier', 'attended'),
  ];
  return buildModel({
    inputs: {
      input_ids: IDS,
      attention_mask: MASK,
      position_ids: IDS,
      ...(hasCache &&
        cacheOf(type, 'past_key_values.0', 'batch_size', HEADS, 'past_sequence_length', SIZE)),
      ...(hasState && { 'past_conv.0': declared(type, 'batch_size', 3, WIDTH) }),
    },
    initializers: {
      ...weightsOf(type),
      start: ints(0),
      three_back: ints(-3),
      end: ints(2 ** 30),
      ...scaling?.initializers,
    },
    nodes: [
      ...embed('', 'position_ids'),
      ...(scaling ? [...scaling.nodes, node('Mul', 'k factors', 'scaled')] : []),
      ...(hasCache ? [joining('key', scaling ? 'scaled' : 'k'), joining('value', 'v')] : []),
      ...attend('q', key, value, 'position_ids', hasState ? 'mixed' : 'attended'),
      ...(hasState ? recurrence : []),
      ...logits(),
    ],
    outputs: ['logits', ...(hasCache ? [key, value] : []), ...(hasState ? ['present_conv.0'] : [])],
  });
}

/**
 * Optimum's merged encoder-decoders. As in those, the branch with a past has no causal mask, and
 * gives empty tensors for the encoder's cache.
 */
export function merged() {
  const branch = (p, hasPast) => {
    const past = (name) => `past_key_values.0.${name}`;
    const [key, value] = hasPast ? [`${p}keys`, `${p}values`] : [`${p}k`, `${p}v`];
    const cross = hasPast ? KINDS.map((kind) => past(`encoder.${kind}`)) : [`${p}ek`, `${p}ev`];
    const withPast = [
      node('Concat', [past('decoder.key'), `${p}k`], [key], { axis: 2 }),
      node('Concat', [past('decoder.value'), `${p}v`], [value], { axis: 2 }),
      node('Identity', ['nothing'], [`${p}ek`]),
      node('Identity', ['nothing'], [`${p}ev`]),
    ];
    const without = ['k', 'v'].flatMap((n) => heads('encoder_hidden_states', `w${n}`, `${p}e${n}`));
    return {
      nodes: [
        ...embed(p, 'positions'),
        ...(hasPast ? withPast : without),
        ...attend(`${p}q`, key, value, hasPast ? undefined : 'positions', `${p}own`),
        ...heads(`${p}own`, 'wx', `${p}asks`),
        ...attend(`${p}asks`, ...cross, undefined, `${p}heard`),
        node('Add', [`${p}own`, `${p}heard`], [`${p}attended`]),
        ...logits(p),
      ],
      outputs: [`${p}logits`, key, value, `${p}ek`, `${p}ev`],
    };
  };
  const outputs = ['decoder', 'encoder'].flatMap((side) =>
    KINDS.map((kind) => `present.0.${side}.${kind}`),
  );
  return buildModel({
    inputs: {
      encoder_attention_mask: declared('int64', 'batch_size', 'encoder_sequence_length'),
      input_ids: IDS,
      encoder_hidden_states: declared('float32', 'batch_size', 'encoder_sequence_length', WIDTH),
      ...cacheOf(
        'float32',
        'past_key_values.0.decoder',
        'batch_size',
        HEADS,
        'past_decoder_sequence_length',
        SIZE,
      ),
      ...cacheOf(
        'float32',
        'past_key_values.0.encoder',
        'batch_size',
        HEADS,
        'encoder_sequence_length_out',
        SIZE,
      ),
      use_cache_branch: declared('bool', 1),
      cache_position: declared('int64', 'sequence_length'),
    },
    initializers: {
      ...weightsOf('float32'),
      first: ints(0),
      nothing: tensor('float32', [0, HEADS, 1, SIZE], []),
    },
    nodes: [
      node('Unsqueeze', 'cache_position first', 'positions'),
      node('If', ['use_cache_branch'], ['logits', ...outputs], {
        then_branch: branch('next_', true),
        else_branch: branch('first_', false),
      }),
    ],
    outputs: ['logits', ...outputs],
  });
}

/** The builder's decoder in two parts, with a second embedding for its layer, as Gemma has. */
export function inParts(type = 'float32') {
  const embeddings = (own) => declared(own, 'batch_size', 'sequence_length', WIDTH);
  const { table, places } = weightsOf('float32');
  return {
    embed: buildModel({
      inputs: { input_ids: IDS },
      initializers: { table, places },
      nodes: [
        node('Gather', 'table input_ids', 'inputs_embeds'),
        node('Gather', 'places input_ids', 'per_layer_inputs'),
      ],
      outputs: { inputs_embeds: embeddings('float32'), per_layer_inputs: embeddings('float32') },
    }),
    decoder: genai(type, VOCABULARY, {
      inputs: {
        inputs_embeds: embeddings(type),
        per_layer_inputs: embeddings(type),
        attention_mask: MASK,
      },
      start: [node('Add', 'inputs_embeds per_layer_inputs', 'x')],
      outputs: {
        logits: declared(type, 'batch_size', 'sequence_length', VOCABULARY),
        ...cacheOf(type, 'present.0', 'batch_size', HEADS, 'total', SIZE),
      },
    }),
  };
}

/** Gives the same logits after every token. */
export const constantLogits = (values, type = 'float32') =>
  buildModel({
    inputs: { input_ids: IDS },
    initializers: { row: tensor(type, [1, 1, values.length], values), one: scalar(type, 1) },
    nodes: [node('Mul', 'row one', 'logits')],
    outputs: 'logits',
  });
