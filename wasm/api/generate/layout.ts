// Works out what a decoder's inputs and outputs are for, from their names and declared dims.
import { countOf, ELEMENT_TYPES } from '../elements.js';
import { fail } from '../error.js';
import { isFixed } from '../run/feeds.js';
import type { Feeds, KeptTensor, ModelInfo, TensorFeed, ValueInfo } from '../types.js';
import { positionsOf, type Text } from './text.js';

/** The tokens that one run reads. */
export interface Span {
  text: Text;
  /** Their ids, for each sequence of the batch. */
  rows: number[][];
  /** How many tokens of the text came before. */
  past: number;
  /** How many of the last tokens need logits. */
  logitCount: number;
  /** If it is set, `rows` only says how many tokens there are. */
  idsOnGpu?: KeptTensor;
}

/** An input that takes what an output of the run before gave: a KV cache or a recurrent state. */
export interface State {
  input: ValueInfo;
  output: string;
  /** The axis with a place for each token. A recurrent state or a cache of fixed size has none. */
  axis: number | undefined;
  /** -1 if the model fixes its size. */
  batchAxis: number;
  /** It holds the encoder's keys or values, which only the first run computes. */
  isCross: boolean;
}

export type Derived = Map<string, (span: Span) => TensorFeed | KeptTensor>;

export interface Layout {
  logits: string;
  states: State[];
  /** The inputs that follow from the span, by name. */
  derived: Derived;
  /** The inputs that the embedding model gives. */
  embedded: ValueInfo[];
  /** Whether a run that has a past can read only one token, and whether any run can. */
  stepsAfterFirst: boolean;
  stepsAlways: boolean;
  /** Whether it gives logits for the last token alone. */
  hasLastLogitsOnly: boolean;
  /** Whether it can read several sequences in one run. */
  takesBatch: boolean;
}

export function refuse(problem: string): never {
  return fail('UNSUPPORTED', `generate cannot work out this model: ${problem}`);
}

export const listed = (values: readonly ValueInfo[]): string =>
  values.map(({ name }) => `"${name}"`).join(', ') || 'none';

export function failAtEndOfContext(tokens: number, cause?: unknown): never {
  const message = `the text has reached the end of the model's context, which holds ${tokens} tokens`;
  return fail('LIMIT', message, cause);
}

/** Masks can be long, and the engine takes an array of its own type as it is. */
function filled({ type }: ValueInfo, dims: number[], value: 0 | 1): TensorFeed {
  const length = countOf(dims);
  if (type === 'int64') return { dims, data: new BigInt64Array(length).fill(BigInt(value)) };
  const { array } = (!value && ELEMENT_TYPES.find(({ name }) => name === type)) || {};
  return { dims, data: array ? new array(length) : new Int32Array(length).fill(value) };
}

export const emptyTensor = (input: ValueInfo): TensorFeed =>
  filled(input, input.dims?.map((dim) => (isFixed(dim) ? dim : 0)) ?? [0], 0);

const lengthOf = ({ rows }: Span) => (rows[0] as number[]).length;
const before = ({ text, past }: Span) => text.earlierMask.length + past;
const total = (span: Span) => before(span) + lengthOf(span);

/**
 * Feeds [planes, batch, tokens], without the leading axes that the input lacks. Where it fixes a
 * size, the last plane and the last row are repeated to fill it.
 */
function perToken({ dims: declared }: ValueInfo, planes: number[][][], usualRank = 2): TensorFeed {
  const rank = declared?.length || (planes.length > 1 ? 3 : usualRank);
  const repeat = <Item>(items: Item[], fromEnd: number): Item[] => {
    const dim = rank < fromEnd ? 1 : declared?.[rank - fromEnd];
    const length = isFixed(dim) ? dim : items.length;
    return Array.from({ length }, (_, index) => items[Math.min(index, items.length - 1)] as Item);
  };
  const all = repeat(planes, 3).map((rows) => repeat(rows, 2));
  const dims = [all.length, all[0]?.length ?? 0, all[0]?.[0]?.length ?? 0];
  return { dims: [...Array(rank).fill(1), ...dims].slice(-rank), data: all.flat(2) };
}

function mask(input: ValueInfo, span: Span): TensorFeed {
  const declared = input.dims?.at(-1);
  const width = isFixed(declared) ? declared : total(span);
  if (total(span) > width) failAtEndOfContext(width);
  const feed = filled(input, [span.rows.length, width], 1);
  const data = feed.data as Int32Array;
  const zero = (input.type === 'int64' ? 0n : 0) as number;
  for (let start = 0; start < data.length; start += width) {
    data.fill(zero, start + total(span), start + width);
    for (const [at, isReal] of span.text.earlierMask.entries())
      if (!isReal) data[start + at] = zero;
  }
  return feed;
}

function positions(input: ValueInfo, span: Span): TensorFeed {
  const planes = positionsOf(span.text, span.past, lengthOf(span));
  return perToken(
    input,
    planes.map((plane) => span.rows.map(() => plane)),
  );
}

function cachePositions(input: ValueInfo, span: Span): TensorFeed {
  const row = Array.from({ length: lengthOf(span) }, (_, index) => before(span) + index);
  return perToken(input, [span.rows.map(() => row)], 1);
}

/** Generated tokens have the type of the prompt's last. */
function tokenTypes(input: ValueInfo, { text, rows, past }: Span): TensorFeed {
  const types = text.tokenTypes.get(input.name) ?? [0];
  const typesOf = (row: number[]) => row.map((_, index) => types[past + index] ?? types.at(-1));
  return perToken(input, [rows.map(typesOf) as number[][]]);
}

/** One number, which is repeated for each sequence along a first axis of no fixed size. */
function single({ dims: declared }: ValueInfo, value: number, batch = 1): TensorFeed {
  const dims = declared?.map((dim, axis) => (axis || isFixed(dim) ? 1 : batch)) ?? [batch];
  return { dims, data: Array(countOf(dims)).fill(value) };
}

export const IDS = /^(decoder_)?input_ids$/;
export const MASK = /^(decoder_)?attention_mask$/;
export const POSITIONS = /^(decoder_)?position_ids$/;
export const TOKEN_TYPES = /token_type_ids$/;
export const PAST_LENGTH = /^past_seq(uence)?_len(gth)?$/;
const BRANCH = 'use_cache_branch';

const DERIVED: [name: RegExp, feed: (input: ValueInfo, span: Span) => TensorFeed | KeptTensor][] = [
  [IDS, (input, { rows, idsOnGpu }) => idsOnGpu ?? perToken(input, [rows])],
  [MASK, mask],
  [POSITIONS, positions],
  [/^cache_position$/, cachePositions],
  [TOKEN_TYPES, tokenTypes],
  [RegExp(`^${BRANCH}$`), (input, span) => single(input, Number(before(span) > 0))],
  [/^(num_)?logits_to_keep$/, (input, { logitCount }) => single(input, logitCount || 1)],
  [PAST_LENGTH, (input, span) => single(input, before(span))],
  [/^total_seq(uence)?_len(gth)?$/, (input, span) => single(input, total(span))],
  [/^seqlens_k$/, (input, span) => single(input, total(span) - 1, span.rows.length)],
];

/** Whether a feed of this name describes the text, so that it cannot go to every run as it is. */
export function describesText({ inputs }: ModelInfo, name: string): boolean {
  // In a model that holds both halves, the names without "decoder" are the encoder's.
  const hasEncoder = inputs.some((input) => input.name === 'decoder_input_ids');
  if (hasEncoder && /^(input_ids|attention_mask|position_ids|token_type_ids)$/.test(name)) {
    const hasBoth = inputs.some((input) => input.name === 'input_ids');
    if (hasBoth || inputs.some((input) => input.name === `decoder_${name}`)) return false;
  }
  return DERIVED.some(([pattern]) => pattern.test(name));
}

export function derivedInputs(model: ModelInfo): Derived {
  const derived: Derived = new Map();
  for (const input of model.inputs) {
    const [, derive] = DERIVED.find(([pattern]) => pattern.test(input.name)) ?? [];
    if (derive && describesText(model, input.name)) {
      derived.set(input.name, (span) => derive(input, span));
    }
  }
  return derived;
}

/** What is left of a name when `past_key_values.0.key` and `present.0.key` are the same. */
function stemOf(name: string, side: RegExp): string | undefined {
  return side.test(name) ? name.replace(side, '').replace(/^[._]/, '') : undefined;
}
const PAST = /past(_key_values(?=[._]))?/;
const PRESENT = /present(_key_values(?=[._]))?/;

function stateOf(input: ValueInfo, output: ValueInfo): State {
  const declared = input.dims ?? [];
  const free = [...declared.keys()].filter((axis) => !isFixed(declared[axis]));
  const named = (pattern: RegExp) => free.find((axis) => pattern.test(String(declared[axis])));
  // Where no name tells, the batch comes first and the tokens next.
  const batchAxis =
    named(/batch/i) ?? (free[0] === 0 && (free.length > 1 || !named(/seq|past/i)) ? 0 : -1);
  const axis = named(/seq|past|len|time/i) ?? free.find((other) => other !== batchAxis);
  return { input, output: output.name, axis, batchAxis, isCross: /encoder|cross/.test(input.name) };
}

/** An empty cache needs no head size: the first keys bring theirs. */
export function emptyState({ input, batchAxis }: State, batch: number): TensorFeed {
  const declared = input.dims?.length ? input.dims : refuse(`"${input.name}" declares no dims`);
  const dims = declared.map((dim, axis) => (isFixed(dim) ? dim : axis === batchAxis ? batch : 0));
  return filled(input, dims, 0);
}

export function layoutOf(model: ModelInfo, feeds: Feeds, embed: ModelInfo | undefined): Layout {
  const { inputs, outputs } = model;
  const derived = derivedInputs(model);
  const embedded = inputs.filter(({ name }) => embed?.outputs.some((out) => out.name === name));
  if (embed && !embedded.length) {
    const problem = `none of its outputs, ${listed(embed.outputs)}, is an input of the decoder`;
    fail('INVALID_INPUT', `option embed: ${problem}`);
  }
  for (const { name } of embedded) derived.delete(name);
  const ids = inputs.find(({ name }) => IDS.test(name) && derived.has(name));
  const tokens =
    embedded.find(({ name }) => /embeds/.test(name)) ??
    ids ??
    embedded[0] ??
    refuse(
      `it looked for "input_ids" or "decoder_input_ids" among the inputs ${listed(inputs)}. ` +
        'A decoder that takes embeddings needs the `embed` option',
    );
  const logits =
    outputs.find(({ name }) => name === 'logits') ??
    outputs.find(({ name }) => /logits/.test(name)) ??
    refuse(`it looked for "logits" among the outputs ${listed(outputs)}`);
  const presents = new Map(outputs.map((output) => [stemOf(output.name, PRESENT), output]));
  presents.delete(undefined);

  const states: State[] = [];
  const unknown: ValueInfo[] = [];
  const encoded = ((feeds.encoder_hidden_states ?? feeds.input_ids) as TensorFeed | undefined)
    ?.dims;
  for (const input of inputs) {
    const { name } = input;
    if (derived.has(name) || embedded.includes(input)) continue;
    const present = presents.get(stemOf(name, PAST));
    if (present) states.push(stateOf(input, present));
    else if (feeds[name] !== undefined) continue;
    else if (/^(encoder_)?attention_mask$/.test(name) && encoded) {
      derived.set(name, ({ rows }) => filled(input, [rows.length, encoded[1] as number], 1));
    } else if (!input.type?.startsWith('optional')) unknown.push(input);
  }
  if (unknown.length) {
    refuse(
      `it does not know what to feed as ${listed(unknown)}. It looked for a mask, positions, and ` +
        'a "past" input with a "present" output to match; pass others in the `feeds` option',
    );
  }
  const [batch, length] = tokens.dims?.length === 1 ? [1, ...tokens.dims] : (tokens.dims ?? []);
  const fixesBatch = ({ name, dims }: ValueInfo) =>
    (dims?.length ?? 0) > 1 && isFixed(dims?.[0]) && (MASK.test(name) || /^encoder_/.test(name));
  return {
    logits: logits.name,
    states,
    derived,
    embedded,
    // Such a branch was traced on one token, so it has no causal mask.
    stepsAfterFirst: derived.has(BRANCH),
    stepsAlways: states.length > 0 && length === 1,
    hasLastLogitsOnly: !!logits.dims?.length && (logits.dims.length < 3 || logits.dims[1] === 1),
    takesBatch:
      !isFixed(batch) &&
      !inputs.some(fixesBatch) &&
      !embed?.inputs.some(({ name, dims }) => IDS.test(name) && isFixed(dims?.[0])) &&
      states.every(({ input, batchAxis }) => batchAxis >= 0 && feeds[input.name] === undefined),
  };
}
