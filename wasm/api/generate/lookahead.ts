// Keeps a GPU busy between tokens. The run that reads a token is submitted before that token has been
// read back, and is fed it on the GPU. Such runs go on forks of the decoder, whose own cache moves on
// only once their results have arrived. So a stop token or a `break` just drops the last fork.
import { isFixed } from '../run/feeds.js';
import type { Kept } from '../run/kept.js';
import type { TensorFeed, ValueInfo } from '../types.js';
import type { Decoder } from './decoder.js';
import { IDS } from './layout.js';
import { type Answers, node, type Query, TOKEN } from './nodes.js';

/** The chosen token in the type of the model's ids, and an empty tensor of that type. */
const [NEXT_IDS, ID_TYPE] = ['linnet:next ids', 'linnet:id type'];

/** A run that has been submitted: the decoder after it, and its outputs, which are kept. */
interface Submitted {
  decoder: Decoder;
  outputs: Record<string, Kept>;
}

function discard(run: Submitted | undefined): void {
  run?.decoder.dispose();
  for (const tensor of Object.values(run?.outputs ?? {})) tensor.dispose();
}

export class Lookahead {
  readonly #decoder: Decoder;
  /** The input that takes the ids, of the decoder or of its embedding model. */
  readonly #input: ValueInfo;
  #hasFailed = false;
  #ahead: Submitted | undefined;

  private constructor(decoder: Decoder, input: ValueInfo) {
    this.#decoder = decoder;
    this.#input = input;
  }

  /** One for a decoder on the GPU whose steps need nothing from the host. It has read its prompt. */
  static async of(decoder: Decoder): Promise<Lookahead | undefined> {
    const { model, embed, embedder, layout, text } = decoder.setup;
    if (model.device !== 'gpu' || !layout.states.length || decoder.cache.switches) return;
    const inputs = [
      ...model.inputs.filter(({ name }) => layout.derived.has(name)),
      ...(embed?.inputs ?? []),
    ];
    const [input, ...others] = inputs.filter(({ name }) => IDS.test(name));
    if (input?.dims?.length !== 2 || others.length) return;
    const vocabulary = model.outputs.find(({ name }) => name === layout.logits)?.dims?.at(-1);
    if (embedder && !(isFixed(vocabulary) && (await embedder.takesIdsOnGpu(text, vocabulary))))
      return;
    return new Lookahead(decoder, input);
  }

  /**
   * As `Decoder.read`, for one more token and a query that chooses the next. `following` is the query
   * for the token after that. On any failure it gives nothing, and the caller reads the token in the
   * plain way, which recovers or explains.
   */
  async read(
    ids: number[],
    query: Query,
    following: Query | undefined,
  ): Promise<Answers | undefined> {
    const decoder = this.#decoder;
    decoder.setup.signal?.throwIfAborted();
    const run = this.#ahead ?? (await this.#submit(decoder, ids, query));
    this.#ahead = undefined;
    if (!run) return;
    try {
      const idsOnGpu = run.outputs[NEXT_IDS];
      this.#ahead =
        following && (await this.#submit(run.decoder, [...ids, 0], { ...following, idsOnGpu }));
      const reads = (query.outputs ?? []).map(async (name) => [
        name,
        await run.outputs[name]?.read(),
      ]);
      const answers = Object.fromEntries(await Promise.all(reads));
      [decoder.cache, run.decoder.cache] = [run.decoder.cache, decoder.cache];
      return answers;
    } catch {
      this.dispose();
      return;
    } finally {
      discard(run);
    }
  }

  async #submit(from: Decoder, ids: number[], query: Query): Promise<Submitted | undefined> {
    if (this.#hasFailed) return;
    const decoder = from.fork();
    const nodes = [...query.nodes, node('CastLike', [TOKEN, ID_TYPE], NEXT_IDS)];
    const feeds = {
      ...query.feeds,
      [ID_TYPE]: { type: this.#input.type, dims: [0], data: [] } as TensorFeed,
    };
    const keep = [...(query.outputs ?? []), NEXT_IDS];
    try {
      const late = { ...query, nodes, feeds, keep, late: query.outputs };
      const results = await decoder.step([ids], ids.length, { count: 1, query: late });
      return {
        decoder,
        outputs: Object.fromEntries(keep.map((name) => [name, results[name] as never])),
      };
    } catch {
      decoder.dispose();
      this.#hasFailed = true;
      return;
    }
  }

  dispose(): void {
    discard(this.#ahead);
    this.#ahead = undefined;
    this.#hasFailed = true;
  }
}
