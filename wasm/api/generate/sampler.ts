// What the engine needs to choose each token of one generation.
import type { Sampling } from '../run/decoding.js';
import type { GenerateOptions } from './options.js';

/** Scrambles 32 bits, as MurmurHash3 does last. */
function scrambled(bits: number): number {
  const first = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

const GOLDEN_RATIO = 0x9e3779b9;

export class Sampler {
  readonly #settings: Omit<Sampling, 'random' | 'seen'>;
  /** Stays empty without a penalty. */
  readonly #seen = new Set<number>();
  #counter: number;

  constructor(options: GenerateOptions, prompt: number[]) {
    const {
      temperature = 0,
      topK,
      topP = 1,
      repetitionPenalty = 1,
      seed = Math.random(),
    } = options;
    this.#settings = {
      // One candidate is the first of the likeliest, even on a tie.
      temperature: topK === 1 ? 0 : temperature,
      topK: Math.min(topK || Infinity, 2 ** 31 - 1),
      topP,
      penalty: repetitionPenalty,
    };
    const [low = 0, high = 0] = new Uint32Array(Float64Array.of(seed).buffer);
    this.#counter = scrambled(low ^ scrambled(high));
    for (const token of prompt) this.note(token);
  }

  note(token: number): void {
    if (this.#settings.penalty !== 1) this.#seen.add(token);
  }

  next(): Sampling {
    this.#counter = (this.#counter + GOLDEN_RATIO) >>> 0;
    // Only 24 bits, so that it stays below 1 as a float32.
    const random = (scrambled(this.#counter) >>> 8) / 2 ** 24;
    return { ...this.#settings, random, seen: Int32Array.from(this.#seen) };
  }
}
