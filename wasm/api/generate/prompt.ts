// Sorts the caller's feeds. A tokenizer's mask, positions and token types describe the prompt, a
// cache is the state before it, and the rest go to every run.
import { fail } from '../error.js';
import { isList } from '../run/feeds.js';
import { isKept } from '../run/kept.js';
import type { AsyncModel, Feed, Feeds, TensorFeed } from '../types.js';
import {
  describesText,
  IDS,
  type Layout,
  MASK,
  PAST_LENGTH,
  POSITIONS,
  type State,
  TOKEN_TYPES,
} from './layout.js';
import { placeMedia } from './media.js';
import type { Request } from './options.js';
import { plainText, type Text } from './text.js';

function refuse(name: string, expected: string, got: string | number): never {
  return fail('INVALID_INPUT', `feed "${name}": expected ${expected}, but got ${got}`);
}

function numbersOf(feed: unknown): number[] {
  const data = (feed as TensorFeed | null)?.data ?? feed;
  return isList(data) ? Array.from<unknown>(data).flatMap(numbersOf) : [Number(data)];
}

/** A feed that describes the text: its name, and its elements in order. */
type Described = [name: string, numbers: number[]];

function isBlank(feed: Feed | undefined): boolean {
  const data = ((feed as TensorFeed).data ?? feed) as ArrayLike<unknown>;
  return isList(data) && Array.prototype.every.call(data, (item) => !item);
}

/**
 * How many tokens a starting state holds. A cache that grows has a row for each. One of a fixed size
 * and a sliding window do not tell, so there the other feeds must.
 */
function countEarlier(states: State[], fed: Feeds, stated: number | undefined): number {
  const own = states.filter(({ isCross }) => !isCross);
  if (own.every(({ input }) => fed[input.name] === undefined)) return 0;
  const growing = own.filter(
    ({ input, axis }) => axis !== undefined && !/slid|window/.test(String(input.dims?.[axis])),
  );
  const lengths = growing.map(({ input: { name }, axis }) => {
    const feed = fed[name] as TensorFeed | undefined;
    if (feed && !feed.dims) refuse(name, 'a cache as { data, dims }', 'bare data');
    return feed?.dims?.[axis as number] ?? 0;
  });
  const odd = lengths.findIndex((length) => length !== lengths[0]);
  if (odd >= 0) {
    const expected = `${lengths[0]} tokens, as in "${growing[0]?.input.name}"`;
    refuse(growing[odd]?.input.name as string, expected, lengths[odd] as number);
  }
  if (lengths.length || stated !== undefined) return lengths[0] ?? (stated as number);
  const unclear = own.find(
    ({ input: { name } }) => /key|value/.test(name) && fed[name] && !isBlank(fed[name]),
  );
  if (!unclear) return 0;
  const problem = 'does not show how many tokens it holds; also feed an "attention_mask" that';
  return fail(
    'INVALID_INPUT',
    `feed "${unclear.input.name}" ${problem} covers those and the prompt`,
  );
}

/** Splits a mask into the flags of the earlier tokens and of the prompt. It may cover the latter alone. */
function splitMask(
  [name, flags]: Described,
  earlier: number,
  length: number,
): [number[], number[]] {
  const odd = flags.find((flag) => flag !== 0 && flag !== 1);
  if (odd !== undefined) refuse(name, 'ones and zeros', odd);
  if (flags.length === length) return [Array(earlier).fill(1), flags];
  // A mask of a fixed length is padded at its end.
  const end = earlier + length;
  if (flags.length < end || flags.includes(1, end)) {
    refuse(name, `a flag for each of ${end} tokens`, flags.length);
  }
  return [flags.slice(0, earlier), flags.slice(earlier, end)];
}

export async function textOf(model: AsyncModel, layout: Layout, request: Request): Promise<Text> {
  const { ids, media } = request;
  const described: Described[] = [];
  const startingState: Record<string, Feed | undefined> = {};
  const feeds: Record<string, Feed | undefined> = {};
  for (const [name, feed] of Object.entries(request.feeds)) {
    if (describesText(model, name)) {
      described.push([name, numbersOf(isKept(feed) ? await feed.read() : feed)]);
    } else if (layout.embedded.some((input) => input.name === name)) {
      fail('INVALID_INPUT', `feed "${name}": the \`embed\` model gives this input`);
    } else {
      (layout.states.some(({ input }) => input.name === name) ? startingState : feeds)[name] = feed;
    }
  }
  const find = (pattern: RegExp) => described.find(([name]) => pattern.test(name));
  const [ownIds, mask, positions] = [find(IDS), find(MASK), find(POSITIONS)];
  if (ownIds && String(ownIds[1]) !== String(ids)) refuse(ownIds[0], 'the prompt', 'other ids');

  const masked = (mask?.[1].lastIndexOf(1) ?? -1) + 1 - ids.length;
  const stated =
    masked > 0 ? masked : (find(PAST_LENGTH) ?? find(/^cache_position$/) ?? positions)?.[1][0];
  const earlier = countEarlier(layout.states, startingState, stated);
  const missing = layout.states.find(({ input }) => startingState[input.name] === undefined);
  if (earlier && missing) refuse(missing.input.name, 'the rest of the starting state', 'nothing');
  const [earlierMask, flags] = splitMask(mask ?? ['', ids.map(() => 1)], earlier, ids.length);

  // Nothing attends to padding, so it is left out. Fused attention could not mask it on the left.
  const withoutPadding = (row: number[]) => row.filter((_, index) => flags[index]);
  const rowsOf = ([name, numbers]: Described) => {
    const count = numbers.length / ids.length;
    if (!Number.isInteger(count) || !count) {
      refuse(name, `a number for each of the prompt's ${ids.length} tokens`, numbers.length);
    }
    return Array.from({ length: count }, (_, row) =>
      withoutPadding(numbers.slice(row * ids.length, (row + 1) * ids.length)),
    );
  };
  const text = { ...plainText(withoutPadding(ids), feeds), earlierMask, startingState };
  if (!text.ids.length)
    refuse(mask?.[0] as string, 'at least one token that is not padding', 'none');
  text.nextPosition = earlierMask.filter(Boolean).length;
  for (const types of described.filter(([name]) => TOKEN_TYPES.test(name))) {
    text.tokenTypes.set(types[0], rowsOf(types)[0] as number[]);
  }
  const rank = model.inputs.find(({ name }) => POSITIONS.test(name))?.dims?.length;
  placeMedia(text, media, rank === 3);
  if (positions) {
    text.positions = rowsOf(positions);
    text.nextPosition = Math.max(...text.positions.map((row) => row.at(-1) as number)) + 1;
  }
  return text;
}
