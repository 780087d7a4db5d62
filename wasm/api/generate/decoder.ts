// Runs a decoder on a batch of sequences of equal length, and carries its cache from run to run. A
// prompt is prefilled in chunks. The result is always that of reading the whole text at once.
import { LinnetError } from '../error.js';
import { nextTurn, now, SLICE_MILLISECONDS } from '../host.js';
import { isFixed } from '../run/feeds.js';
import {
  type AddedNode,
  EXTENSION,
  type InternalOptions,
  LENGTH_SWITCHES,
} from '../run/internal.js';
import { isKept, type Kept } from '../run/kept.js';
import type { AsyncModel, Feed, Feeds, TensorFeed } from '../types.js';
import { Cache } from './cache.js';
import { checkEndOfContext } from './context-end.js';
import type { Embedder } from './embedder.js';
import { forget } from './history.js';
import { emptyState, type Layout, type Span } from './layout.js';
import { type Answers, combine, int32s, LOGITS, node, type Query } from './nodes.js';
import { firstSpanLength, switchesDiffer } from './switches.js';
import { plainText, type Text } from './text.js';

/** The tokens in one run of a prefill. It bounds the memory, and a matmul gains little from more. */
export const CHUNK = 256;

export interface Setup {
  model: AsyncModel;
  embed: AsyncModel | undefined;
  embedder: Embedder | undefined;
  layout: Layout;
  text: Text;
  signal: AbortSignal | undefined;
  /** When the event loop last turned. */
  lastTurn: number;
}

/** Asks about the logits of the last `count` tokens of each sequence. */
export interface Question {
  count: number;
  query: Query;
}

const NO_QUERY: Query = { nodes: [] };
const lengthOf = (rows: number[][]) => (rows[0] as number[]).length;
const held = (name: string) => `linnet:held ${name}`;

export class Decoder {
  readonly setup: Setup;
  cache: Cache;
  /** The feeds for every run: tensors, which stay in the engine after the first, and others. */
  readonly #tensorFeeds: string[] = [];
  readonly #otherFeeds: Record<string, Feed | undefined> = {};

  constructor(setup: Setup, cache: Cache) {
    this.setup = setup;
    this.cache = cache;
    const takes = (model: AsyncModel | undefined, name: string) =>
      model?.inputs.find((input) => input.name === name);
    for (const [name, feed] of Object.entries(setup.text.feeds)) {
      const input = takes(setup.model, name);
      if (!input && takes(setup.embed, name)) continue;
      if (input && !input.type?.includes('<')) this.#tensorFeeds.push(name);
      else this.#otherFeeds[name] = feed;
    }
  }

  /** One that goes on from the same cache by itself. */
  fork(): Decoder {
    return new Decoder(this.setup, this.cache.copy());
  }

  /** One for the same model at the start of a text, with no media and no starting state. */
  blank(): Decoder {
    const { layout, text } = this.setup;
    return new Decoder(
      { ...this.setup, text: plainText([], text.feeds) },
      new Cache(layout.states),
    );
  }

  dispose(): void {
    this.cache.dispose();
  }

  /** Reads all but the last token of each sequence. */
  async prefill(rows: number[][]): Promise<void> {
    await this.#recovering(() => this.#advance(rows, 1));
  }

  /** Reads the sequences to their end, and answers a question about their last logits. */
  read(rows: number[][], question: Question): Promise<Answers> {
    return this.#recovering(() =>
      this.#advance(rows, question.count, question),
    ) as Promise<Answers>;
  }

  /** A model that has moved to the CPU has lost its caches with its GPU, and reads the text again. */
  async #recovering<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      if ((error as LinnetError | undefined)?.fault !== 'gpu') throw error;
      const { model, layout } = this.setup;
      const { batch } = this.cache;
      forget(model);
      this.#replace(new Cache(layout.states));
      if (model.device !== 'cpu') throw error;
      await this.select(Array(batch).fill(0));
      return work();
    }
  }

  #replace(cache: Cache): void {
    this.cache.dispose();
    this.cache = cache;
  }

  /**
   * Prefills all but the last `spared` tokens, and reads those too if there is a question. Keys that
   * were cached under other length switches than the whole text's are stale, so then it starts again.
   */
  async #advance(rows: number[][], spared: number, question?: Question) {
    const { states, stepsAfterFirst, stepsAlways } = this.setup.layout;
    const length = lengthOf(rows);
    let lead = states.length ? length - spared : 0;
    /** How long a first span must be to have the switches of the whole text, once that is known. */
    let least: number | undefined;
    for (;;) {
      const { length: past, switches: before } = this.cache;
      const isLast = past >= lead;
      if (isLast && !question) return;
      const hasPast = past + this.setup.text.earlierMask.length > 0;
      const most = stepsAlways || (stepsAfterFirst && hasPast) ? 1 : stepsAfterFirst ? lead : CHUNK;
      const end = isLast ? length : Math.max(Math.min(past + most, lead), past ? 0 : (least ?? 0));
      const answers = await this.#explained(rows, end, isLast ? question : undefined);
      const { switches } = this.cache;
      let isStale = false;
      if (switches && !stepsAlways) {
        isStale = past > 0 && (await switchesDiffer(this, switches, before as Float32Array));
        // Looking ahead spares a long prompt the chunks before the switch.
        if (!isStale && least === undefined && lead - end > CHUNK) {
          isStale = await switchesDiffer(this, switches, await this.probe(rows, length));
          if (!isStale) least = 0;
        }
      }
      if (isStale || (end > lead && !isLast && !this.cache.isCroppable)) {
        this.#replace(this.cache.copy(0));
        // If a longer first span has not helped, the text is read in one run, with all its logits.
        if (least) lead = 0;
        else least = await firstSpanLength(this, rows, lead);
      } else if (isLast) {
        return answers;
      } else if (end > lead) {
        // Reading the last tokens twice spares the logits of all the others.
        this.#replace(this.cache.copy(lead));
      }
    }
  }

  async #explained(rows: number[][], end: number, question?: Question): Promise<Answers> {
    try {
      return await this.step(rows, end, question);
    } catch (error) {
      const isNodesFailure =
        error instanceof LinnetError && error.code === 'RUN_FAILED' && !error.fault;
      if (isNodesFailure) await checkEndOfContext(this, rows, end, error);
      throw error;
    }
  }

  /** One run, which reads from the end of the cache to `end`. Only a question computes logits. */
  async step(rows: number[][], end: number, question?: Question): Promise<Answers> {
    const { logits, states } = this.setup.layout;
    const { cache } = this;
    const lastLogits = question && {
      nodes: [node('LastLogits', [logits, 'linnet:count', 'linnet:batch'], LOGITS)],
      feeds: { 'linnet:count': int32s([question.count]), 'linnet:batch': int32s([rows.length]) },
    };
    const isFirst = !cache.length && !this.setup.text.earlierMask.length;
    const changing = states.filter(({ isCross }) => !isCross || isFirst);
    const keep = new Map(changing.map(({ input, output }) => [input.name, output]));
    const query = { ...question?.query, ...combine(this.#hold(keep), lastLogits, question?.query) };
    const answers = await this.#run(rows, end, question?.count ?? 0, query, [
      ...keep.values(),
      ...(query.keep ?? []),
    ]);
    for (const [input, output] of keep) cache.set(input, answers[output] as never as Kept);
    // Without a cache, each run reads the whole text again.
    if (states.length) cache.length = end;
    cache.switches = answers[LENGTH_SWITCHES]?.data;
    return answers;
  }

  /** The length switches of a run to `end`. The engine computes nothing else that they do not need. */
  async probe(rows: number[][], end: number, cache = this.cache.copy(0)): Promise<Float32Array> {
    const other = new Decoder(this.setup, cache);
    const answers = await other.#run(rows, end, 0, NO_QUERY, []).finally(() => other.dispose());
    return answers[LENGTH_SWITCHES]?.data as Float32Array;
  }

  /** Adds to `keep` the tensor feeds that are not in the engine yet, as outputs of Identity nodes. */
  #hold(keep: Map<string, string>): Query {
    const names = this.#tensorFeeds.filter((name) => !this.cache.tensors.has(name));
    for (const name of names) keep.set(name, held(name));
    return { nodes: names.map((name) => node('Identity', [name], held(name))) };
  }

  async #run(rows: number[][], end: number, logitCount: number, query: Query, keep: string[]) {
    const { model, embedder, layout, text, signal } = this.setup;
    // Short runs never let the event loop turn by themselves, so no page would show their tokens.
    if (now() - this.setup.lastTurn >= SLICE_MILLISECONDS) {
      await nextTurn();
      this.setup.lastTurn = now();
    }
    const { length: past, tensors } = this.cache;
    const span: Span = {
      text,
      rows: rows.map((row) => row.slice(past, end)),
      past,
      logitCount,
      idsOnGpu: query.idsOnGpu,
    };
    const feeds = { ...this.#otherFeeds, ...query.feeds };
    for (const [name, derive] of layout.derived) feeds[name] = derive(span);
    for (const name of this.#tensorFeeds) feeds[name] = tensors.get(name) ?? text.feeds[name];
    for (const state of layout.states) {
      const { name } = state.input;
      feeds[name] = tensors.get(name) ?? text.startingState[name] ?? emptyState(state, rows.length);
    }
    const embeddings = embedder && (await embedder.run(span, signal));
    const extension = { nodes: query.nodes, wantsSwitches: true, late: query.late };
    const options: InternalOptions = {
      outputs: query.outputs ?? [],
      keep,
      signal,
      [EXTENSION]: extension,
    };
    try {
      return await model.run<Answers>(Object.assign(feeds, embeddings), options);
    } finally {
      for (const tensor of Object.values(embeddings ?? {})) if (isKept(tensor)) tensor.dispose();
    }
  }

  /** Runs added nodes alone, on what they are fed. */
  ask({ nodes, feeds, outputs = [] }: Query, keep: string[] = []): Promise<Answers> {
    const { model, signal } = this.setup;
    const options: InternalOptions = { outputs, keep, signal, [EXTENSION]: { nodes } };
    return model.run<Answers>(feeds, options);
  }

  /** The same, for outputs that stay in the engine. Gives them in the order of their names. */
  async keep(nodes: AddedNode[], feeds: Feeds, names: string[]): Promise<Kept[]> {
    const results = await this.ask({ nodes, feeds }, names);
    return names.map((name) => results[name] as never);
  }

  /** Makes a batch whose sequence i goes on from sequence `parents[i]` of this one. */
  async select(parents: number[]): Promise<void> {
    const { cache } = this;
    const { model, layout, text } = this.setup;
    const isResized = parents.length !== cache.batch;
    if (!isResized && parents.every((parent, index) => parent === index)) return;
    // What all sequences share changes only with their number.
    const axes = layout.states
      .filter(({ input, isCross }) => cache.tensors.has(input.name) && (isResized || !isCross))
      .map(({ input, batchAxis }): [string, number] => [input.name, batchAxis]);
    for (const { name, dims } of isResized ? model.inputs : []) {
      const given = (cache.tensors.get(name) ?? text.feeds[name]) as TensorFeed | undefined;
      const hasBatch = dims?.length && !isFixed(dims[0]) && (given?.dims?.[0] ?? 1) === cache.batch;
      if (hasBatch && this.#tensorFeeds.includes(name)) axes.push([name, 0]);
    }
    if (!axes.length) {
      cache.batch = parents.length;
      return;
    }
    const selected = (name: string) => `linnet:selected ${name}`;
    const feeds: Feeds = Object.fromEntries([
      ['linnet:parents', int32s(parents)],
      ...axes.map(([name]) => [name, cache.tensors.get(name) ?? text.feeds[name]]),
    ]);
    const nodes = axes.map(([name, axis]) =>
      node('Gather', [name, 'linnet:parents'], selected(name), axis),
    );
    const names = axes.map(([name]) => name);
    const results = await this.keep(nodes, feeds, names.map(selected));
    for (const [index, tensor] of results.entries()) cache.set(names[index] as string, tensor);
    cache.batch = parents.length;
  }
}
