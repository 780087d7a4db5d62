// Reorders the beams of a batch without copying the prompt's part of their KV cache, which is the
// same in all of them. Only the rows after the prompt are gathered. They are then appended to the
// prompt's rows again, in place, since no longer tensor is left that claims the spare room there.
import type { Feed } from '../types.js';
import type { Cache } from './cache.js';
import type { Decoder } from './decoder.js';
import { int32s, int64s, node } from './nodes.js';

/** A shorter prompt costs less to copy than the second run does. */
const LEAST_TOKENS = 32;

export class SharedPrompt {
  readonly #decoder: Decoder;
  /** The batch's cache at the end of the prompt, and the one that has grown from it. */
  #prompt: Cache | undefined;
  #grown: Cache | undefined;

  constructor(decoder: Decoder) {
    this.#decoder = decoder;
  }

  /** As `Decoder.select`. The first call comes at the end of the prompt. */
  async select(parents: number[]): Promise<void> {
    const decoder = this.#decoder;
    const { cache } = decoder;
    const isFirst = !this.#grown;
    // A decoder that has read the text again has another cache.
    const hasGrown = cache === this.#grown && cache.isCroppable && parents.length === cache.batch;
    if (this.#prompt && hasGrown) {
      if (parents.some((parent, index) => parent !== index))
        await this.#rebuild(this.#prompt, parents);
      return;
    }
    this.dispose();
    this.#grown = cache;
    await decoder.select(parents);
    if (!isFirst || cache.length < LEAST_TOKENS || !cache.isCroppable) return;
    // Appending its last row anew gives the prompt's cache room to grow.
    const start = cache.copy(cache.length - 1);
    await this.#rebuild(start, [...parents.keys()]).finally(() => start.dispose());
    this.#prompt = cache.copy();
  }

  /** Makes the decoder's cache `start`, followed by the later rows of each parent. */
  async #rebuild(start: Cache, parents: number[]): Promise<void> {
    const decoder = this.#decoder;
    const { cache } = decoder;
    const states = decoder.setup.layout.states.filter(({ isCross }) => !isCross);
    const feeds: Record<string, Feed | undefined> = {
      'linnet:parents': int32s(parents),
      'linnet:from': int64s([start.length]),
      'linnet:to': int64s([cache.length]),
    };
    const gathers = states.flatMap(({ input: { name }, axis, batchAxis }) => {
      const axes = `linnet:axis ${axis}`;
      Object.assign(feeds, { [name]: cache.tensors.get(name), [axes]: int64s([axis as number]) });
      return [
        node('Slice', [name, 'linnet:from', 'linnet:to', axes], `linnet:tail ${name}`),
        node(
          'Gather',
          [`linnet:tail ${name}`, 'linnet:parents'],
          `linnet:chosen ${name}`,
          batchAxis,
        ),
      ];
    });
    const names = states.map(({ input }) => input.name);
    const tails = await decoder.keep(
      gathers,
      feeds,
      names.map((name) => `linnet:chosen ${name}`),
    );

    const parts: typeof feeds = {};
    const joins = states.map(({ input: { name }, axis }, index) => {
      cache.tensors.get(name)?.dispose();
      Object.assign(parts, {
        [name]: start.tensors.get(name),
        [`linnet:rest ${name}`]: tails[index],
      });
      return node('Concat', [name, `linnet:rest ${name}`], `linnet:joined ${name}`, axis);
    });
    try {
      const joined = await decoder.keep(
        joins,
        parts,
        names.map((name) => `linnet:joined ${name}`),
      );
      for (const [index, tensor] of joined.entries()) cache.set(names[index] as string, tensor);
    } finally {
      for (const tensor of tails) tensor.dispose();
    }
  }

  dispose(): void {
    this.#prompt?.dispose();
    this.#prompt = undefined;
  }
}
