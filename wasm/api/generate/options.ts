// Checks what a caller gives to `generate`.
import { classOf, fail, show } from '../error.js';
import { checkRules, checkSignal, type Rule } from '../options.js';
import { isList } from '../run/feeds.js';
import type { AsyncModel, Feeds } from '../types.js';

type Ids = ArrayLike<number | bigint>;

/** Token ids, or a tensor of one row of them. */
export type Prompt = Ids | { data: Ids; dims?: readonly number[] };

export interface GenerateOptions {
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
  /** The model's other inputs, such as an encoder's states. */
  feeds?: Feeds;
  signal?: AbortSignal;
}

const isId = (id: unknown) =>
  (typeof id === 'bigint' || Number.isInteger(id)) && Number(id) >= 0 && Number(id) < 2 ** 31;
const number = (expected: string, fits: (value: number) => boolean): Rule => [
  expected,
  (value) => typeof value === 'number' && fits(value),
];

const COUNT = number('a whole number of 0 or more', (n) => n >= 0 && n === Math.floor(n));

const RULES: Record<Exclude<keyof GenerateOptions, 'signal'>, Rule> = {
  maxTokens: COUNT,
  stop: ['an array of token ids', (ids) => isList(ids) && Array.from<unknown>(ids).every(isId)],
  temperature: number('a number of 0 or more', (t) => t >= 0 && Math.fround(t) < Infinity),
  topK: COUNT,
  topP: number('a number from 0 to 1', (p) => p >= 0 && p <= 1),
  repetitionPenalty: number('a number above 0', (r) => r > 0 && Number.isFinite(r)),
  seed: number('a finite number', Number.isFinite),
  feeds: ['an object of feeds by input name', (feeds) => classOf(feeds) === 'Object'],
};

export function checkOptions(model: AsyncModel, options: GenerateOptions): void {
  if (typeof model?.run !== 'function' || !model.inputs) {
    fail('INVALID_INPUT', `expected a loaded model, but got ${show(model)}`);
  }
  checkRules('generate', options, RULES, ['signal']);
  checkSignal(options.signal);
}

/** A copy, as numbers. */
export function checkPrompt(prompt: Prompt): number[] {
  const given: unknown = isList(prompt) ? { data: prompt } : (prompt ?? {});
  const { data, dims = [] } = given as { data: Ids; dims?: readonly number[] };
  const refuse = (expected: string, got: string) =>
    fail('INVALID_INPUT', `the prompt: expected ${expected}, but got ${got}`);
  if (!isList(data)) refuse('token ids, as a tokenizer gives them', show(prompt));
  if (dims.slice(0, -1).some((dim) => dim !== 1)) refuse('one row', `dims [${dims.join(', ')}]`);
  if (!data.length) refuse('at least one token', 'none');
  return Array.from(data, (id, index) =>
    isId(id) ? Number(id) : refuse('token ids', `${show(id)} at index ${index}`),
  );
}
