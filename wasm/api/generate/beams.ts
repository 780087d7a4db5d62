// Beam search, by the rules of Hugging Face's Transformers with its default `early_stopping`. The
// beams run as one batch. The engine gives each beam's likeliest tokens, which are ranked here.
import { fail } from '../error.js';
import type { Tensor } from '../types.js';
import type { Conversation } from './conversation.js';
import type { Decoder } from './decoder.js';
import { ALL_LOGPROBS, CHANGED, combine, LOGPROBS, topOf, topQuery } from './nodes.js';
import type { GenerateOptions, TokenInfo } from './options.js';
import { failToChoose } from './sample.js';
import { SharedPrompt } from './shared-prompt.js';

interface Beam {
  /** The tokens after the prompt. Beams that have a past in common share these objects. */
  tokens: TokenInfo[];
  /** The sum of their scores; for a finished beam, divided by its length to the penalty's power. */
  score: number;
}

/** A beam's next token, and its log-probability after the repetition penalty and `process`. */
type Choice = [info: TokenInfo, score: number];

const byScore = (a: Beam, b: Beam) => b.score - a.score;

/** The `count` best choices for each of the sequences that a decoder holds. */
async function choicesOf(
  decoder: Decoder,
  rows: number[][],
  count: number,
  options: GenerateOptions,
): Promise<Choice[][]> {
  const { process, repetitionPenalty = 1, onToken } = options;
  const topLogprobs = onToken ? (options.topLogprobs ?? 0) : 0;
  const changes = !!process || repetitionPenalty !== 1;
  const query = combine(topQuery(LOGPROBS, Math.max(count, topLogprobs)), changes && ALL_LOGPROBS);
  const answers = await decoder.read(rows, { count: 1, query });
  const likeliest = topOf(LOGPROBS, answers);
  let best = likeliest;
  const own = answers[LOGPROBS] as Tensor<'float32'>;
  const vocabulary = own?.dims[1] as number;
  if (changes) {
    const data = own.data.slice();
    for (const [index, row] of rows.entries()) {
      const scores = data.subarray(index * vocabulary, (index + 1) * vocabulary);
      for (const token of new Set(row)) (scores[token] as number) *= repetitionPenalty;
      await process?.(scores, row.slice(decoder.setup.text.ids.length));
    }
    const changed = { nodes: [], feeds: { [CHANGED]: { ...own, data } } };
    best = topOf(CHANGED, await decoder.ask(combine(changed, topQuery(CHANGED, count))));
  }
  return best.map((choices, index) => {
    const top = likeliest[index]?.slice(0, topLogprobs) ?? [];
    return choices.map(({ token, logprob: score }): Choice => {
      const logprob = changes ? (own.data[index * vocabulary + token] as number) : score;
      return [{ token, logprob, top }, score];
    });
  });
}

/** The decoders of the running beams: one for all, or one for each if the model takes no batch. */
class Decoders {
  #all: Decoder[];
  readonly #batch: SharedPrompt | undefined;

  constructor(first: Decoder) {
    this.#all = [first];
    if (first.setup.layout.takesBatch) this.#batch = new SharedPrompt(first);
  }

  async select(parents: number[]): Promise<void> {
    if (this.#batch) return this.#batch.select(parents);
    const before = this.#all;
    this.#all = parents.map((parent) => (before[parent] as Decoder).fork());
    for (const decoder of before) decoder.dispose();
  }

  async choices(rows: number[][], count: number, options: GenerateOptions): Promise<Choice[][]> {
    const size = rows.length / this.#all.length;
    const choices: Choice[][] = [];
    for (const [index, decoder] of this.#all.entries()) {
      choices.push(
        ...(await choicesOf(decoder, rows.slice(index * size, (index + 1) * size), count, options)),
      );
    }
    return choices;
  }

  dispose(): void {
    this.#batch?.dispose();
    for (const decoder of this.#all) decoder.dispose();
  }
}

export async function* searchBeams(
  conversation: Conversation,
  options: GenerateOptions,
): AsyncGenerator<TokenInfo> {
  const { beams: width = 1, lengthPenalty = 1, maxTokens = Infinity, temperature } = options;
  if (temperature)
    fail('INVALID_INPUT', 'option beams: beam search draws nothing, so it takes no temperature');
  if (!maxTokens) return;
  const stop = new Set(options.stop as number[]);
  // Enough that `width` go on, even if each beam's best tokens all end it.
  const candidateCount = Math.max(2, 1 + stop.size) * width;
  await conversation.prefill();
  const decoders = new Decoders(conversation.decoder.fork());
  let running: Beam[] = [{ tokens: [], score: 0 }];
  let finished: Beam[] = [];
  let given = 0;
  try {
    for (let length = 1; ; length++) {
      const rows = running.map(({ tokens }) => [
        ...conversation.ids,
        ...tokens.map(({ token }) => token),
      ]);
      const choices = await decoders.choices(rows, candidateCount, options);
      const all = choices.flatMap((own, parent) =>
        own.map(([info, score]) => ({
          parent,
          info,
          score: (running[parent] as Beam).score + score,
        })),
      );
      const possible = all
        .filter(({ score }) => score > -Infinity)
        .sort((a, b) => b.score - a.score);
      if (all.some(({ score }) => Number.isNaN(score)) || !(possible.length || finished.length)) {
        failToChoose((rows[0] as number[]).length, options);
      }
      const normalized = (score: number) => score / length ** lengthPenalty;
      const next: (Beam & { parent: number })[] = [];
      for (const [rank, { parent, info, score }] of possible.slice(0, candidateCount).entries()) {
        const stops = stop.has(info.token);
        const tokens = () => [...(running[parent] as Beam).tokens, ...(stops ? [] : [info])];
        if (stops || length >= maxTokens) {
          if (rank < width) finished.push({ tokens: tokens(), score: normalized(score) });
        } else if (next.length < width) {
          next.push({ tokens: tokens(), score, parent });
        }
      }
      finished = finished.sort(byScore).slice(0, width);
      running = next;

      const worst = finished.length < width ? -Infinity : (finished.at(-1) as Beam).score;
      const isDone = !running[0] || normalized(running[0].score) <= worst;
      // Of the finished beams only the best can still win.
      const [{ tokens }, ...others] = [...finished.slice(0, 1), ...(isDone ? [] : running)] as [
        Beam,
        ...Beam[],
      ];
      while (tokens[given] && others.every((beam) => beam.tokens[given] === tokens[given])) {
        yield tokens[given++] as TokenInfo;
      }
      if (isDone) return;
      await decoders.select(next.map(({ parent }) => parent));
    }
  } finally {
    decoders.dispose();
  }
}
