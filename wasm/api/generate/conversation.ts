// One call of `generate` or `score`: its text, and a decoder whose cache comes from the model's
// history and goes back there.
import { fail } from '../error.js';
import { now } from '../host.js';
import type { AsyncModel } from '../types.js';
import { Cache } from './cache.js';
import { Decoder } from './decoder.js';
import { Embedder } from './embedder.js';
import { type Key, recall, remember } from './history.js';
import { layoutOf, POSITIONS } from './layout.js';
import type { Request } from './options.js';
import { textOf } from './prompt.js';
import type { Text } from './text.js';

/** What the prompt's tokens are read as, or nothing if its cache depends on more than those. */
function keysOf(text: Text, request: Request): Key[] | undefined {
  const isOpaque = (name: string) =>
    name in text.feeds || name in text.startingState || POSITIONS.test(name);
  if (Object.keys(request.feeds).some(isOpaque)) return;
  if ([...text.tokenTypes.values()].some((types) => types.some(Boolean))) return;
  const keys: Key[] = [...text.ids];
  for (const { identity, places } of text.placements) {
    for (const [row, place] of places.entries()) keys[place] = `${keys[place]} ${row} ${identity}`;
  }
  // After a long video, generated tokens have other positions than they would in a later prompt.
  const last = text.positions?.[0]?.at(-1);
  return last === undefined || last + 1 === text.nextPosition ? keys : undefined;
}

export class Conversation {
  /** The prompt, followed by the tokens that `decoder` has been given since. */
  readonly ids: number[];
  readonly decoder: Decoder;
  readonly #request: Request;
  readonly #keys: Key[] | undefined;

  private constructor(decoder: Decoder, request: Request, keys: Key[] | undefined) {
    this.ids = [...decoder.setup.text.ids];
    this.decoder = decoder;
    this.#request = request;
    this.#keys = keys;
  }

  static async open(model: AsyncModel, request: Request): Promise<Conversation> {
    try {
      const { embed, media, feeds, signal } = request;
      if (media.length && !embed)
        fail('INVALID_INPUT', 'option media: it needs the option embed too');
      const layout = layoutOf(model, feeds, embed);
      const text = await textOf(model, layout, request);
      const embedder = embed && new Embedder(embed, model, layout.embedded, text);
      const keys = layout.states.length ? keysOf(text, request) : undefined;
      // One run of many tokens takes about as long as a quarter as many runs of one.
      const least = layout.stepsAfterFirst ? (3 / 4) * text.ids.length : 0;
      // The last token is always read again, for its logits.
      const recalled = keys && recall(model, embed, keys.slice(0, -1), least);
      const setup = { model, embed, embedder, layout, text, signal, lastTurn: now() };
      return new Conversation(
        new Decoder(setup, recalled ?? new Cache(layout.states)),
        request,
        keys,
      );
    } catch (error) {
      request.dispose();
      throw error;
    }
  }

  /** Reads all of the prompt but its last token, for which the caller will ask the logits. */
  async prefill(): Promise<void> {
    await this.decoder.prefill([this.ids]);
    // A cache that cannot go back is remembered here too, for a turn that changes the answer.
    if (!this.decoder.cache.isCroppable) this.#remember();
  }

  #remember(): void {
    const { cache, setup } = this.decoder;
    if (!this.#keys || !cache.length) return;
    const keys = [...this.#keys, ...this.ids.slice(this.#keys.length)];
    remember(setup.model, setup.embed, keys, cache.copy());
  }

  close(): void {
    this.#remember();
    this.decoder.dispose();
    this.#request.dispose();
  }
}
