// Chooses tokens one at a time: the likeliest, or a draw by temperature, top-k and top-p. The
// engine's Sample operator does that where the logits lie, with a random number from here.
import { fail } from '../error.js';
import type { Tensor } from '../types.js';
import type { Conversation } from './conversation.js';
import { Lookahead } from './lookahead.js';
import {
  ALL_LOGITS,
  ALL_LOGPROBS,
  CHANGED,
  combine,
  LOGITS,
  LOGPROBS,
  logprobOf,
  logprobQuery,
  node,
  type Query,
  TOKEN,
  topOf,
  topQuery,
} from './nodes.js';
import type { GenerateOptions, TokenInfo } from './options.js';

/** Scrambles 32 bits, as MurmurHash3 does last. */
function scrambled(bits: number): number {
  const first = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

/** SplitMix32. Its numbers have only 24 bits, so that they stay below 1 as a float32. */
function randomNumbers(seed: number): (index: number) => number {
  const GOLDEN_RATIO = 0x9e3779b9;
  const [low = 0, high = 0] = new Uint32Array(Float64Array.of(seed).buffer);
  const start = scrambled(low ^ scrambled(high));
  return (index) => (scrambled((start + Math.imul(index + 1, GOLDEN_RATIO)) >>> 0) >>> 8) / 2 ** 24;
}

const [SEEN, SETTINGS] = ['linnet:seen', 'linnet:settings'];
const TOKEN_OF_CHANGED = 'linnet:token of changed';
const SAMPLE = [node('Sample', [LOGITS, SEEN, SETTINGS], TOKEN)];
const SAMPLE_CHANGED = [node('SampleOnCpu', [CHANGED, SEEN, SETTINGS], TOKEN_OF_CHANGED)];

export function failToChoose(length: number, { process }: GenerateOptions): never {
  const reason = process ? ', or `process` has forbidden every token' : '';
  return fail(
    'RUN_FAILED',
    `after ${length} tokens, the logits hold NaN or no number at all${reason}`,
  );
}

export async function* sample(
  conversation: Conversation,
  options: GenerateOptions,
): AsyncGenerator<TokenInfo> {
  const { maxTokens = Infinity, topK, topP = 1, repetitionPenalty = 1, topLogprobs } = options;
  const { process, onToken } = options;
  const { ids, decoder } = conversation;
  const start = ids.length;
  const stop = new Set(options.stop as number[]);
  // One candidate is the first of the likeliest, even on a tie.
  const temperature = topK === 1 ? 0 : (options.temperature ?? 0);
  const random = randomNumbers(options.seed ?? Math.random());
  const seen = new Set(repetitionPenalty === 1 ? [] : ids);
  const top = !!onToken && !!topLogprobs && topQuery(LOGPROBS, topLogprobs);

  const settings = (index: number) => ({
    [SEEN]: Int32Array.from(seen),
    [SETTINGS]: Float32Array.of(
      temperature,
      topK || Infinity,
      topP,
      repetitionPenalty,
      random(index),
    ),
  });
  const queryAt = (index: number): Query =>
    process
      ? combine(ALL_LOGITS, onToken && ALL_LOGPROBS, top)
      : combine(
          { nodes: SAMPLE, feeds: settings(index), outputs: [TOKEN] },
          onToken && logprobQuery(TOKEN),
          top,
        );
  // `process` and the penalty have to know each token before the next can be chosen.
  const mayLookAhead = !process && repetitionPenalty === 1;
  let lookahead: Lookahead | undefined;

  if (maxTokens) await conversation.prefill();
  try {
    for (let index = 0; index < maxTokens; index++) {
      const query = queryAt(index);
      const answers =
        (await lookahead?.read(
          ids,
          query,
          index + 1 < maxTokens ? queryAt(index + 1) : undefined,
        )) ?? (await decoder.read([ids], { count: 1, query }));
      if (!index && mayLookAhead) lookahead = await Lookahead.of(decoder);
      let token = answers[TOKEN]?.data[0] as number;
      let logprob = answers[logprobOf(TOKEN)]?.data[0] as number;
      if (process) {
        const logits = answers[LOGITS] as Tensor<'float32'>;
        await process(logits.data, ids.slice(start));
        const feeds = { ...settings(index), [CHANGED]: logits };
        const chosen = await decoder.ask({
          nodes: SAMPLE_CHANGED,
          feeds,
          outputs: [TOKEN_OF_CHANGED],
        });
        token = chosen[TOKEN_OF_CHANGED]?.data[0] as number;
        logprob = answers[LOGPROBS]?.data[token] as number;
      }
      if (token < 0) failToChoose(ids.length, options);
      if (stop.has(token)) return;
      ids.push(token);
      if (repetitionPenalty !== 1) seen.add(token);
      yield { token, logprob, top: (top && topOf(LOGPROBS, answers)[0]) || [] };
    }
  } finally {
    lookahead?.dispose();
  }
}
