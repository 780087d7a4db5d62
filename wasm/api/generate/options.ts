// Checks what a caller gives to `generate` and `score`, and copies it as it is at the call.
import { classOf, fail, show } from '../error.js';
import { checkRules, checkSignal, type Rule } from '../options.js';
import { copyOfFeed, isList } from '../run/feeds.js';
import type { Kept } from '../run/kept.js';
import type { AsyncModel, Feeds, KeptTensor, TensorFeed } from '../types.js';
import { identityOf } from './media.js';

type Ids = ArrayLike<number | bigint>;

/** Token ids, or a tensor of one row of them. */
export type Prompt = Ids | { data: Ids; dims?: readonly number[] };

/** A picture or a sound, as its encoder gives it. */
export interface Media {
  /** The id that stands for one row of `features` in the prompt. */
  token: number | bigint;
  /** Its last axis is as long as an embedding. */
  features: (TensorFeed & { dims: readonly number[] }) | KeptTensor;
  /** In tokens, for a decoder with three rows of positions. */
  grid?: readonly [frames: number, height: number, width: number] | Ids;
}

export interface TokenLogprob {
  token: number;
  /** The model's own, before `process`, the penalty and the temperature. */
  logprob: number;
}

export interface TokenInfo extends TokenLogprob {
  /** The `topLogprobs` likeliest tokens, the likeliest first. */
  top: TokenLogprob[];
}

export interface ScoreOptions {
  /** Is run on each span of ids. Its outputs feed the decoder's inputs of the same name. */
  embed?: AsyncModel;
  /** Their rows take the places of their tokens in the prompt, in order. */
  media?: readonly Media[];
  /** The model's other inputs, such as an encoder's states, and the prompt's mask or positions. */
  feeds?: Feeds;
  signal?: AbortSignal;
}

export interface GenerateOptions extends ScoreOptions {
  /** By default there is no limit. */
  maxTokens?: number;
  /** Ids that end the text. */
  stop?: Ids;
  /** Without it, or at 0, each token is the likeliest. */
  temperature?: number;
  /** Draws among so many of the likeliest; 0 for all. */
  topK?: number;
  /** Draws among the likeliest that together have this chance. */
  topP?: number;
  /** Above 1, tokens of the prompt and of the text so far become less likely. */
  repetitionPenalty?: number;
  /** Makes the draws repeatable on one device. */
  seed?: number;
  /** Changes the logits in place before each choice. `tokens` are those generated so far. */
  process?: (logits: Float32Array, tokens: number[]) => unknown;
  /** Is called before each token is given. */
  onToken?: (info: TokenInfo) => unknown;
  /** How many of the likeliest tokens `onToken` is told of; 0 by default. */
  topLogprobs?: number;
  /** Above 1, searches for the likeliest text among so many at a time. */
  beams?: number;
  /** A finished beam's log-probability is divided by its length to this power; 1 by default. */
  lengthPenalty?: number;
}

/** A prompt and its options, in copies that the caller's later changes do not reach. */
export interface Request {
  ids: number[];
  embed: AsyncModel | undefined;
  media: (Omit<Media, 'grid'> & { token: number; grid?: number[]; identity: string })[];
  feeds: Feeds;
  signal: AbortSignal | undefined;
  /** Lets go of the caller's kept tensors. */
  dispose(): void;
}

const isId = (id: unknown) =>
  (typeof id === 'bigint' || Number.isInteger(id)) && Number(id) >= 0 && Number(id) < 2 ** 31;
const number = (expected: string, fits: (value: number) => boolean): Rule => [
  expected,
  (value) => typeof value === 'number' && fits(value),
];

const COUNT = number('a whole number of 0 or more', (n) => n >= 0 && n === Math.floor(n));

const FUNCTION: Rule = ['a function', (value) => typeof value === 'function'];
const areIds = (ids: unknown) => isList(ids) && Array.from<unknown>(ids).every(isId);
const isModel = (model: unknown) =>
  typeof (model as AsyncModel | null)?.run === 'function' && !!(model as AsyncModel).inputs;

function isMedia(media: unknown): boolean {
  const { token, features, grid } = (media ?? {}) as Media;
  const hasGrid = grid === undefined || (areIds(grid) && grid.length === 3);
  return isId(token) && hasGrid && Array.isArray(features?.dims) && features.dims.length > 0;
}

const SCORE_RULES: Record<Exclude<keyof ScoreOptions, 'signal'>, Rule> = {
  embed: ['a loaded model', isModel],
  media: [
    'an array of { token, features: a tensor, grid?: [frames, height, width] }',
    (media) => Array.isArray(media) && media.every(isMedia),
  ],
  feeds: ['an object of feeds by input name', (feeds) => classOf(feeds) === 'Object'],
};

const GENERATE_RULES: Record<Exclude<keyof GenerateOptions, 'signal'>, Rule> = {
  maxTokens: COUNT,
  stop: ['an array of token ids', areIds],
  temperature: number('a number of 0 or more', (t) => t >= 0 && Math.fround(t) < Infinity),
  topK: COUNT,
  topP: number('a number from 0 to 1', (p) => p >= 0 && p <= 1),
  repetitionPenalty: number('a number above 0', (r) => r > 0 && Number.isFinite(r)),
  seed: number('a finite number', Number.isFinite),
  process: FUNCTION,
  onToken: FUNCTION,
  topLogprobs: COUNT,
  beams: number('a whole number from 1 to 256', (n) => Number.isInteger(n) && n >= 1 && n <= 256),
  lengthPenalty: number('a finite number', Number.isFinite),
  ...SCORE_RULES,
};

/** A copy, as numbers. `what` names it in a message. */
export function checkIds(what: string, ids: Prompt): number[] {
  const given: unknown = isList(ids) ? { data: ids } : (ids ?? {});
  const { data, dims = [] } = given as { data: Ids; dims?: readonly number[] };
  const refuse = (expected: string, got: string) =>
    fail('INVALID_INPUT', `${what}: expected ${expected}, but got ${got}`);
  if (!isList(data)) refuse('token ids, as a tokenizer gives them', show(ids));
  if (dims.slice(0, -1).some((dim) => dim !== 1)) refuse('one row', `dims [${dims.join(', ')}]`);
  return Array.from(data, (id, index) =>
    isId(id) ? Number(id) : refuse('token ids', `${show(id)} at index ${index}`),
  );
}

export function checkRequest(
  kind: 'generate' | 'score',
  model: AsyncModel,
  prompt: Prompt,
  options: ScoreOptions,
): Request {
  if (!isModel(model)) fail('INVALID_INPUT', `expected a loaded model, but got ${show(model)}`);
  checkRules(kind, options, kind === 'score' ? SCORE_RULES : GENERATE_RULES, ['signal']);
  const { embed, media = [], feeds = {}, signal } = options;
  checkSignal(signal);
  const ids = checkIds('the prompt', prompt);
  if (!ids.length) fail('INVALID_INPUT', 'the prompt: expected at least one token, but got none');

  const views: Kept[] = [];
  const copy = (feed: unknown) =>
    copyOfFeed(feed, (kept) => views[views.push((kept as Kept).view()) - 1]) as never;
  const given = Object.entries(feeds).filter(([, feed]) => feed !== undefined);
  return {
    ids,
    embed,
    media: media.map(({ token, features, grid }) => ({
      token: Number(token),
      features: copy(features),
      grid: grid && Array.from<number | bigint, number>(grid, Number),
      identity: identityOf(features),
    })),
    feeds: Object.fromEntries(given.map(([name, feed]) => [name, copy(feed)])),
    signal,
    dispose: () => views.forEach((view) => void view.dispose()),
  };
}
