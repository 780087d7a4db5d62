// Sums the log-probabilities of given continuations, by teacher forcing. One run gives those of all
// their first tokens. The rest go on from the prompt's cache in batches, padded at their ends, where
// a causal model's earlier tokens do not see the padding.
import type { Conversation } from './conversation.js';
import { CHUNK, type Decoder } from './decoder.js';
import { combine, int32s, logprobOf, logprobQuery } from './nodes.js';

/** Each sequence of a batch has its own copy of the prompt's cache. This bounds them together. */
const MOST_CACHE_BYTES = 256 * 2 ** 20;
const TARGETS = 'linnet:targets';

/** Reads the rows, and shares the targets out among the last `count` tokens of each. */
async function logprobsOf(decoder: Decoder, rows: number[][], count: number, targets: number[]) {
  const places = rows.length * count;
  const feeds = { [TARGETS]: int32s(targets, [places, targets.length / places]) };
  const query = combine(logprobQuery(TARGETS), { nodes: [], feeds });
  const answers = await decoder.read(rows, { count, query });
  return answers[logprobOf(TARGETS)]?.data as Float32Array;
}

/** The sums for all tokens but the first of each text. `texts` has the longest first. */
async function scoreBatch(decoder: Decoder, prompt: number[], texts: number[][]) {
  const { stepsAfterFirst, stepsAlways, hasLastLogitsOnly } = decoder.setup.layout;
  const { length } = texts[0] as number[];
  const padded = texts.map((ids) =>
    Array.from({ length }, (_, at) => ids[at] ?? (ids[0] as number)),
  );
  const most = stepsAfterFirst || stepsAlways || hasLastLogitsOnly ? 1 : CHUNK;
  const sums = texts.map(() => 0);
  await decoder.select(texts.map(() => 0));
  for (let done = 1; done < length; done += most) {
    const count = Math.min(most, length - done);
    const rows = padded.map((ids) => [...prompt, ...ids.slice(0, done + count - 1)]);
    const targets = padded.flatMap((ids) => ids.slice(done, done + count));
    for (const [at, logprob] of (await logprobsOf(decoder, rows, count, targets)).entries()) {
      const row = Math.floor(at / count);
      if (done + (at % count) < (texts[row] as number[]).length) (sums[row] as number) += logprob;
    }
  }
  return sums;
}

export async function scoreContinuations(conversation: Conversation, texts: number[][]) {
  const { ids, decoder } = conversation;
  if (!texts.some(({ length }) => length)) return texts.map(() => 0);
  await conversation.prefill();
  const firsts = await logprobsOf(
    decoder,
    [ids],
    1,
    texts.map(([first = 0]) => first),
  );
  const scores = texts.map(({ length }, index) => (length ? (firsts[index] as number) : 0));

  const restOf = (index: number | undefined) => (texts[index as number] as number[]).length - 1;
  const waiting = [...texts.keys()]
    .filter((index) => restOf(index) > 0)
    .sort((a, b) => restOf(b) - restOf(a));
  const { takesBatch } = decoder.setup.layout;
  const fitting = takesBatch ? Math.floor(MOST_CACHE_BYTES / decoder.cache.bytes) : 1;
  while (waiting.length) {
    const longest = restOf(waiting[0]);
    // Padding must not take a text past a length switch.
    const alike = decoder.cache.switches
      ? waiting.filter((index) => restOf(index) === longest)
      : waiting;
    // A model without a cache reads the prompt again for each sequence.
    const perSequence = ids.length - decoder.cache.length + longest;
    const size = Math.max(1, Math.min(alike.length, fitting, Math.floor(CHUNK / perSequence)));
    const batch = waiting.splice(0, size);
    const fork = decoder.fork();
    const own = batch.map((index) => texts[index] as number[]);
    const sums = await scoreBatch(fork, ids, own).finally(() => fork.dispose());
    for (const [row, index] of batch.entries()) (scores[index] as number) += sums[row] as number;
  }
  return scores;
}
