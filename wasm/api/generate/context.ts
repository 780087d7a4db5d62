// A model's cache, and the tokens that it holds.
import { DECODING, type Decoding, heldName, type Sampling } from '../run/decoding.js';
import { isKept } from '../run/kept.js';
import type { AsyncModel, Feed, Feeds, KeptTensor, Tensor } from '../types.js';
import { type Layout, layoutOf } from './layout.js';

/** Of a prompt, in one run. It bounds the memory, and products gain little from more rows. */
const CHUNK = 256;

export class Context {
  readonly #model: AsyncModel;
  readonly #layout: Layout;
  /** The caller's feeds. Those that are tensors stay in the engine after the first run. */
  readonly #feeds: Record<string, Feed | undefined>;
  /** By input name. */
  readonly #kept = new Map<string, KeptTensor>();
  #tokens: number[] = [];
  /** Whether the kept caches are longer than `#tokens`. */
  #isCut = false;

  constructor(model: AsyncModel, feeds: Feeds) {
    this.#model = model;
    this.#layout = layoutOf(model, feeds);
    this.#feeds = { ...feeds };
  }

  dispose(): void {
    for (const tensor of this.#kept.values()) tensor.dispose();
    this.#kept.clear();
    this.#tokens = [];
    this.#isCut = false;
  }

  /** No logits are wanted for these tokens, so the engine computes none. */
  async readAllButLast(ids: number[], signal: AbortSignal | undefined): Promise<void> {
    const { states, stepsAfterFirst, stepsAlways } = this.#layout;
    if (!states.length) return;
    const end = ids.length - 1;
    this.#rewind(ids, end);
    for (let past = this.#tokens.length; past < end; past = this.#tokens.length) {
      const most = stepsAlways || (stepsAfterFirst && past) ? 1 : stepsAfterFirst ? end : CHUNK;
      await this.#run(ids.slice(past, Math.min(past + most, end)), undefined, signal);
    }
  }

  /** Reads the rest of `ids`, and chooses the token after them. */
  async predict(ids: number[], sampling: Sampling, signal: AbortSignal | undefined) {
    const outputs = await this.#run(ids.slice(this.#tokens.length), sampling, signal);
    return Number((outputs[this.#layout.logits] as Tensor).data[0]);
  }

  /** Goes back to the tokens that are shared with the first `end` of `ids`, or else to none. */
  #rewind(ids: number[], end: number): void {
    const { states, stepsAfterFirst } = this.#layout;
    const held = this.#tokens.length;
    let shared = 0;
    while (shared < end && this.#tokens[shared] === ids[shared]) shared++;
    // A recurrent state cannot go back, nor can a window that has slid.
    const mayCut = states.every(
      ({ input, axis }) => axis !== undefined && this.#kept.get(input)?.dims[axis] === held,
    );
    // One run of many tokens takes about as long as a quarter as many runs of one.
    const pays = !stepsAfterFirst || end - shared < end / 4;
    if (!shared || !pays || (shared < held && !mayCut)) {
      this.dispose();
    } else if (shared < held) {
      this.#tokens.length = shared;
      this.#isCut = true;
    }
  }

  async #run(ids: number[], sampling: Sampling | undefined, signal: AbortSignal | undefined) {
    const { logits, states, derived } = this.#layout;
    const past = this.#tokens.length;
    const feeds = { ...this.#feeds };
    for (const [name, derive] of derived) feeds[name] = derive({ ids, past });
    for (const { input, initial } of states) feeds[input] = initial;
    for (const [name, tensor] of this.#kept) feeds[name] = tensor;

    const changing = states.filter(({ isCross }) => !isCross || !past);
    const hold = Object.keys(this.#feeds).filter(
      (name) => (feeds[name] as Tensor | undefined)?.data && !isKept(feeds[name]),
    );
    const decoding: Decoding = { hold, sample: sampling && [logits, sampling] };
    if (this.#isCut) {
      const cuts = changing.map(({ input, axis }) => [input, [axis, past]]);
      decoding.shorten = Object.fromEntries(cuts);
    }
    const keep = changing.map(({ output }) => output);
    const options = { outputs: sampling ? [logits] : [], keep, signal, [DECODING]: decoding };
    const outputs = await this.#model.run(feeds, options);

    const replace = (input: string, output: string) => {
      this.#kept.get(input)?.dispose();
      this.#kept.set(input, outputs[output] as KeptTensor);
    };
    for (const { input, output } of changing) replace(input, output);
    for (const input of hold) replace(input, heldName(input));
    this.#isCut = false;
    // Without a cache, each run reads the whole text again.
    if (states.length) for (const id of ids) this.#tokens.push(id);
    return outputs;
  }
}
