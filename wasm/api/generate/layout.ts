// Works out what a decoder's inputs and outputs are for, from their names and declared dims.
import { countOf, ELEMENT_TYPES } from '../elements.js';
import { fail } from '../error.js';
import { isFixed } from '../run/feeds.js';
import type { Feeds, ModelInfo, TensorFeed, ValueInfo } from '../types.js';

/** One run's share of the text. */
export interface Span {
  ids: number[];
  /** How many tokens came before. */
  past: number;
}

/** An input that takes what an output of the run before gave. */
export interface State {
  input: string;
  output: string;
  /** What the first run is fed. */
  initial: TensorFeed;
  /** The axis with a place for each token. A recurrent state has none. */
  axis: number | undefined;
  /** It holds the encoder's keys or values, which only the first run computes. */
  isCross: boolean;
}

export interface Layout {
  logits: string;
  states: State[];
  /** The inputs that follow from the span, by name. */
  derived: Map<string, (span: Span) => TensorFeed>;
  /** Whether a run that has a past can read only one token, and whether any run can. */
  stepsAfterFirst: boolean;
  stepsAlways: boolean;
}

function refuse(problem: string): never {
  return fail('UNSUPPORTED', `generate cannot work out this model: ${problem}`);
}

const listed = (values: ValueInfo[]) => values.map(({ name }) => `"${name}"`).join(', ') || 'none';

/** Masks can be long, and the engine takes an array of its own type as it is. */
function filled({ type }: ValueInfo, dims: number[], value: 0 | 1): TensorFeed {
  const length = countOf(dims);
  if (type === 'int64') return { dims, data: new BigInt64Array(length).fill(BigInt(value)) };
  const { array } = (!value && ELEMENT_TYPES.find(({ name }) => name === type)) || {};
  return { dims, data: array ? new array(length) : new Int32Array(length).fill(value) };
}

/** The values along the last axis, repeated along any other that the input declares longer than 1. */
function row({ dims: declared }: ValueInfo, values: number[], usualRank: number): TensorFeed {
  const rank = declared?.length || usualRank;
  const outer = Array.from({ length: rank - 1 }, (_, axis) => declared?.[axis]);
  const dims = [...outer.map((dim) => (isFixed(dim) ? dim : 1)), values.length];
  return { dims, data: Array.from({ length: countOf(dims.slice(0, -1)) }, () => values).flat() };
}

const single = ({ dims }: ValueInfo, value: number): TensorFeed => ({
  dims: dims?.map(() => 1) ?? [1],
  data: [value],
});

const positions = ({ ids, past }: Span) => ids.map((_, index) => past + index);
const end = ({ ids, past }: Span) => past + ids.length;

const IDS = /^(decoder_)?input_ids$/;
const BRANCH = 'use_cache_branch';

const DERIVED: [name: RegExp, feed: (input: ValueInfo, span: Span) => TensorFeed][] = [
  [IDS, (input, { ids }) => row(input, ids, 2)],
  [/^(decoder_)?attention_mask$/, (input, span) => filled(input, [1, end(span)], 1)],
  [/^position_ids$/, (input, span) => row(input, positions(span), 2)],
  [/^cache_position$/, (input, span) => row(input, positions(span), 1)],
  [/^token_type_ids$/, (input, { ids }) => filled(input, [1, ids.length], 0)],
  [RegExp(`^${BRANCH}$`), (input, { past }) => single(input, Number(past > 0))],
  [/^(num_)?logits_to_keep$/, (input) => single(input, 1)],
  [/^past_seq(uence)?_len(gth)?$/, (input, { past }) => single(input, past)],
  [/^total_seq(uence)?_len(gth)?$/, (input, span) => single(input, end(span))],
  [/^seqlens_k$/, (input, span) => single(input, end(span) - 1)],
];

/** What is left of a name when `past_key_values.0.key` and `present.0.key` are the same. */
function stemOf(name: string, side: RegExp): string | undefined {
  return side.test(name) ? name.replace(side, '').replace(/^[._]/, '') : undefined;
}
const PAST = /past(_key_values(?=[._]))?/;
const PRESENT = /present(_key_values(?=[._]))?/;

function stateOf(input: ValueInfo, output: ValueInfo): State {
  const declared = input.dims?.length ? input.dims : refuse(`"${input.name}" declares no dims`);
  const free = [...declared.keys()].filter((axis) => !isFixed(declared[axis]));
  const named = (pattern: RegExp) => free.find((axis) => pattern.test(String(declared[axis])));
  // Where no name tells, the batch comes first and the tokens next.
  const batch =
    named(/batch/i) ?? (free[0] === 0 && (free.length > 1 || !named(/seq|past/i)) ? 0 : -1);
  const axis = named(/seq|past|len|time/i) ?? free.find((other) => other !== batch);
  // An empty cache needs no head size: the first keys bring theirs.
  const dims = declared.map((dim, at) => (isFixed(dim) ? dim : Number(at === batch)));
  const isCross = /encoder|cross/.test(input.name);
  return { input: input.name, output: output.name, initial: filled(input, dims, 0), axis, isCross };
}

export function layoutOf({ inputs, outputs }: ModelInfo, feeds: Feeds): Layout {
  const ids =
    inputs.find(({ name }) => IDS.test(name) && feeds[name] === undefined) ??
    refuse(`it looked for "input_ids" or "decoder_input_ids" among the inputs ${listed(inputs)}`);
  const logits =
    outputs.find(({ name }) => name === 'logits') ??
    outputs.find(({ name }) => /logits/.test(name)) ??
    refuse(`it looked for "logits" among the outputs ${listed(outputs)}`);
  const presents = new Map(outputs.map((output) => [stemOf(output.name, PRESENT), output]));
  presents.delete(undefined);

  const states: State[] = [];
  const derived: Layout['derived'] = new Map();
  const unknown: ValueInfo[] = [];
  for (const input of inputs) {
    const { name } = input;
    if (feeds[name] !== undefined) continue;
    const [, derive] = DERIVED.find(([pattern]) => pattern.test(name)) ?? [];
    const present = presents.get(stemOf(name, PAST));
    const encoded = (feeds.encoder_hidden_states as TensorFeed | undefined)?.dims;
    if (derive) derived.set(name, (span) => derive(input, span));
    else if (present) states.push(stateOf(input, present));
    else if (name === 'encoder_attention_mask' && encoded) {
      derived.set(name, () => filled(input, encoded.slice(0, 2), 1));
    } else if (!input.type?.startsWith('optional')) unknown.push(input);
  }
  if (unknown.length) {
    refuse(
      `it does not know what to feed as ${listed(unknown)}. It looked for a mask, positions, and ` +
        'a "past" input with a "present" output to match; pass others in the `feeds` option',
    );
  }
  return {
    logits: logits.name,
    states,
    derived,
    // Such a branch was traced on one token, so it has no causal mask.
    stepsAfterFirst: derived.has(BRANCH),
    stepsAlways: states.length > 0 && ids.dims?.at(-1) === 1,
  };
}
