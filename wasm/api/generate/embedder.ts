// Runs the embedding model of a decoder that comes in parts. Nodes appended to its graph put the
// media's rows in their places and convert to the decoder's types, all in the same run.
import { fail } from '../error.js';
import { isFixed } from '../run/feeds.js';
import { type AddedNode, EXTENSION, type InternalOptions } from '../run/internal.js';
import { isKept } from '../run/kept.js';
import type { AsyncModel, Feed, KeptTensor, Tensor, TensorFeed, ValueInfo } from '../types.js';
import { type Derived, derivedInputs, emptyTensor, IDS, listed, type Span } from './layout.js';
import type { Placement } from './media.js';
import { int64s, node } from './nodes.js';
import type { Text } from './text.js';

type OwnFeeds = Record<string, Feed | undefined>;

const isOnThisThreadsGpu = (model: AsyncModel) => model.device === 'gpu' && 'runSync' in model;

export class Embedder {
  readonly #model: AsyncModel;
  readonly #decoder: AsyncModel;
  /** The decoder's inputs that it gives, and the one of them that media go into. */
  readonly #embedded: ValueInfo[];
  readonly #embeddings: ValueInfo;
  readonly #derived: Derived;
  readonly #feeds: OwnFeeds = {};
  /** Whether the model would itself look for the media's tokens, and expect features for them. */
  #seeksMedia = false;
  /** Kept features that this model cannot borrow, which are read only once. */
  readonly #copies = new Map<Placement, Tensor>();

  constructor(model: AsyncModel, decoder: AsyncModel, embedded: ValueInfo[], text: Text) {
    this.#model = model;
    this.#decoder = decoder;
    this.#embedded = embedded;
    this.#embeddings =
      embedded.find(({ name }) => /embeds/.test(name)) ?? (embedded[0] as ValueInfo);
    this.#derived = derivedInputs(model);
    if (!model.inputs.some(({ name }) => IDS.test(name))) {
      fail(
        'INVALID_INPUT',
        `option embed: expected an input "input_ids" among ${listed(model.inputs)}`,
      );
    }
    for (const input of model.inputs) {
      this.#feeds[input.name] = text.feeds[input.name];
      // onnxruntime-genai's embedding models have such inputs, which may be empty.
      if (!input.name.endsWith('_features') || this.#feeds[input.name]) continue;
      this.#feeds[input.name] = emptyTensor(input);
      this.#seeksMedia = true;
    }
    const width = this.#embeddings.dims?.at(-1);
    for (const { features } of text.placements) {
      if (!isFixed(width) || features.dims.at(-1) === width) continue;
      const problem = `the decoder's embeddings have ${width} numbers, but the rows of features`;
      fail('INVALID_INPUT', `option media: ${problem} have ${features.dims.at(-1)}`);
    }
  }

  /** The decoder's feeds for a span. They are kept tensors if it can borrow them. */
  async run(span: Span, signal?: AbortSignal): Promise<Record<string, Tensor | KeptTensor>> {
    const nodes: AddedNode[] = [];
    const feeds = { ...this.#feeds };
    const rows = span.rows.map((row) => [...row]);
    const sources = this.#embedded.map(({ name }) => name);
    const target = this.#embedded.indexOf(this.#embeddings);
    for (const placement of span.text.placements) {
      const places = placement.places.map((place) => place - span.past);
      const inside = [...places.keys()].filter(
        (row) => rows[0]?.[places[row] as number] !== undefined,
      );
      if (!inside.length) continue;
      const own = inside.map((row) => places[row] as number);
      if (this.#seeksMedia) for (const row of rows) for (const place of own) row[place] = 0;
      const features = await this.#featuresOf(placement, inside);
      sources[target] = splice(nodes, feeds, sources[target] as string, features, own, rows.length);
    }
    for (const [name, derive] of this.#derived) feeds[name] = derive({ ...span, rows });
    const outputs = this.#embedded.map(({ name, type }, index) => {
      const source = sources[index] as string;
      const given = this.#model.outputs.find((output) => output.name === name);
      if (!type || type === given?.type) return source;
      feeds[`linnet:${type}`] = { type, dims: [0], data: [] } as TensorFeed;
      nodes.push(node('CastLike', [source, `linnet:${type}`], `${source} as ${type}`));
      return `${source} as ${type}`;
    });
    const keep = [this.#model, this.#decoder].every(isOnThisThreadsGpu) ? outputs : [];
    const options: InternalOptions = {
      outputs,
      keep,
      signal,
      [EXTENSION]: { nodes, late: span.idsOnGpu && [] },
    };
    const results = await this.#model.run(feeds, options);
    const named = this.#embedded.map(({ name }, index) => [
      name,
      results[outputs[index] as string],
    ]);
    return Object.fromEntries(named);
  }

  /**
   * Whether it can be run on ids that lie on the GPU, with no readback. Nobody would hear of an id
   * that is out of range then, so this tries the highest that the decoder can choose.
   */
  async takesIdsOnGpu(text: Text, vocabulary: number): Promise<boolean> {
    if (![this.#model, this.#decoder].every(isOnThisThreadsGpu)) return false;
    const span = { text, rows: [[vocabulary - 1]], past: text.ids.length, logitCount: 0 };
    const outputs = await this.run(span).catch(() => undefined);
    for (const tensor of Object.values(outputs ?? {})) (tensor as KeptTensor).dispose();
    return !!outputs;
  }

  /** A feed that holds these consecutive rows of the features, and their indices in it. */
  async #featuresOf(placement: Placement, rows: number[]): Promise<Rows> {
    let features = this.#copies.get(placement) ?? placement.features;
    if (isKept(features)) {
      if (isOnThisThreadsGpu(this.#model)) return { feed: features, rows };
      features = await features.read();
      this.#copies.set(placement, features as Tensor);
    }
    const width = features.dims.at(-1) as number;
    const first = rows[0] as number;
    const data = (features.data as Float32Array).subarray(
      first * width,
      (first + rows.length) * width,
    );
    return {
      feed: { type: features.type, dims: [rows.length, width], data },
      rows: [...rows.keys()],
    };
  }
}

interface Rows {
  feed: Placement['features'];
  rows: number[];
}

/** Adds nodes that write rows over places of `embeddings`, in every sequence. Returns their output. */
function splice(
  nodes: AddedNode[],
  feeds: OwnFeeds,
  embeddings: string,
  { feed, rows }: Rows,
  places: number[],
  batch: number,
): string {
  const slot = nodes.length;
  const own = (name: string) => `linnet:${name} ${slot}`;
  const sequences = [...Array(batch).keys()];
  const cells = sequences.flatMap((sequence) => places.flatMap((place) => [sequence, place]));
  feeds[own('features')] = feed;
  feeds[own('shape')] = int64s([-1, feed.dims.at(-1) as number]);
  feeds[own('indices')] = int64s(sequences.flatMap(() => rows));
  feeds[own('places')] = int64s(cells, [cells.length / 2, 2]);
  nodes.push(
    node('Reshape', [own('features'), own('shape')], own('table')),
    node('Gather', [own('table'), own('indices')], own('rows')),
    node('CastLike', [own('rows'), embeddings], own('cast')),
    node('ScatterND', [embeddings, own('places'), own('cast')], own('spliced')),
  );
  return own('spliced');
}
