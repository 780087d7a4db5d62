// Sums the log-probabilities of given continuations, by teacher forcing. They go on from the prompt's
// cache in batches, padded at their ends, where a causal model's earlier tokens do not see it.
import type { Conversation } from './conversation.js';
import { CHUNK, type Decoder } from './decoder.js';
import { combine, int32s, logprobOf, logprobQuery } from './nodes.js';

/** Each sequence of a batch has its own copy of the prompt's cache. This bounds them together. */
const MOST_CACHE_BYTES = 256 * 2 ** 20;
const TARGETS = 'linnet:targets';

/** `texts` has the longest first. */
async function scoreBatch(decoder: Decoder, prompt: number[], texts: number[][]) {
  const { stepsAfterFirst, stepsAlways, hasLastLogitsOnly } = decoder.setup.layout;
  const { length } = texts[0] as number[];
  const padded = texts.map((ids) =>
    Array.from({ length }, (_, at) => ids[at] ?? (ids[0] as number)),
  );
  const most =
    stepsAfterFirst || stepsAlways || hasLastLogitsOnly ? 1 : Math.ceil(CHUNK / texts.length);
  const sums = texts.map(() => 0);
  await decoder.select(texts.map(() => 0));
  for (let done = 0; done < length; done += most) {
    const count = Math.min(most, length - done);
    const rows = padded.map((ids) => [...prompt, ...ids.slice(0, done + count - 1)]);
    const targets = padded.flatMap((ids) => ids.slice(done, done + count));
    const feeds = { [TARGETS]: int32s(targets, [targets.length, 1]) };
    const query = combine(logprobQuery(TARGETS), { nodes: [], feeds });
    const answers = await decoder.read(rows, { count, query });
    for (const [at, logprob] of answers[logprobOf(TARGETS)]?.data.entries() ?? []) {
      const row = Math.floor(at / count);
      if (done + (at % count) < (texts[row] as number[]).length) (sums[row] as number) += logprob;
    }
  }
  return sums;
}

export async function scoreContinuations(conversation: Conversation, texts: number[][]) {
  const scores = texts.map(() => 0);
  const lengthOf = (index: number | undefined) => texts[index as number]?.length ?? 0;
  const waiting = [...texts.keys()].filter(lengthOf).sort((a, b) => lengthOf(b) - lengthOf(a));
  if (waiting.length) await conversation.prefill();
  const { ids, decoder } = conversation;
  const { takesBatch } = decoder.setup.layout;
  const fitting = takesBatch ? Math.floor(MOST_CACHE_BYTES / decoder.cache.bytes) : 1;
  while (waiting.length) {
    const longest = lengthOf(waiting[0]);
    // Padding must not take a text past a length switch.
    const alike = decoder.cache.switches
      ? waiting.filter((index) => lengthOf(index) === longest)
      : waiting;
    const size = Math.max(1, Math.min(alike.length, fitting, Math.floor(CHUNK / longest)));
    const batch = waiting.splice(0, size);
    const fork = decoder.fork();
    const own = batch.map((index) => texts[index] as number[]);
    const sums = await scoreBatch(fork, ids, own).finally(() => fork.dispose());
    for (const [row, index] of batch.entries()) scores[index] = sums[row] as number;
  }
  return scores;
}
