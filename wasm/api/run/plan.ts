// Checks a caller's feeds and options, and turns them into a Run.
import type { Engine } from '../engine.js';
import { classOf, fail, show } from '../error.js';
import type { Declaration, Description } from '../load/description.js';
import { checkRunOptions } from '../options.js';
import type { Feeds, Value } from '../types.js';
import { type Checked, checkFeed } from './feeds.js';
import {
  addNode,
  EXTENSION,
  type InternalOptions,
  LENGTH_SWITCHES,
  RETURN_FEEDS,
} from './internal.js';
import type { Hold } from './kept.js';
import type { Remedy } from './restart.js';

/** All the state of one run, from its call to its result. It outlasts a restart. */
export interface Run {
  feeds: { index: number; name: string; value: Checked }[];
  /**
   * 'borrowed' feeds are the caller's own arrays, which no other code has had a chance to change.
   * Once the run has let other code in, they are either 'held' in a copy, or 'lost' for a restart.
   */
  feedsAre: 'borrowed' | 'held' | 'lost';
  /** The kept tensors among the feeds, of any model. */
  keptFeeds: [feed: Checked, hold: Hold][];
  /** What it has a reference to, and lets go at its end. */
  holds: Hold[];
  outputs: number[];
  /** Those of `outputs` that stay in the engine. */
  kept: ReadonlySet<number>;
  /** The outputs that the engine has handed over before the end of the run. */
  early: Map<number, Value>;
  /** What has been tried after each failure so far; see restart.ts. */
  remedies: Set<Remedy>;
  profile?: boolean;
  /** See Extension. */
  late?: string[];
  /** See RETURN_FEEDS. */
  returnsFeeds?: boolean;
  /** Instead of running the model, it brings this tensor from the GPU. */
  fetches?: Hold;
}

const NOTHING_KEPT: ReadonlySet<number> = new Set();

export const newRun = (): Run => ({
  feeds: [],
  feedsAre: 'borrowed',
  keptFeeds: [],
  holds: [],
  outputs: [],
  kept: NOTHING_KEPT,
  early: new Map(),
  remedies: new Set(),
});

/** A model's inputs or its outputs, followed by those that were added to its graph. */
export class Names {
  /** By index. */
  readonly all: string[];
  readonly #kind: string;
  readonly #values: Declaration[];
  readonly #indices: Map<string, number>;

  constructor(kind: string, values: Declaration[]) {
    this.all = values.map(({ name }) => name);
    this.#kind = kind;
    this.#values = values;
    this.#indices = new Map(values.map(({ name }, index) => [name, index]));
  }

  has(name: string): boolean {
    return this.#indices.has(name);
  }

  add(name: string): void {
    this.#indices.set(name, this.all.push(name) - 1);
  }

  indexOf(name: string): number {
    const index = this.#indices.get(name);
    if (index !== undefined) return index;
    const kind = this.#kind;
    const listed = this.#values.filter(({ hasDefault }) => kind === 'output' || !hasDefault);
    const names = listed.map((value) => `"${value.name}"`).join(', ') || 'none';
    return fail('INVALID_INPUT', `the model has no ${kind} "${name}"; its ${kind}s are ${names}`);
  }

  indicesOf(option: string, names: readonly string[]): number[] {
    if (!Array.isArray(names)) {
      fail('INVALID_INPUT', `expected an array of names as ${option}, but got ${show(names)}`);
    }
    return names.map((name) => this.indexOf(name));
  }
}

export class Planner {
  readonly outputNames: Names;
  readonly #inputs: Declaration[];
  readonly #inputNames: Names;
  readonly #required: number[];
  readonly #allOutputs: number[];

  constructor({ inputs, outputs }: Description, engine: Engine) {
    this.#inputs = inputs;
    this.#inputNames = new Names('input', inputs);
    this.outputNames = new Names('output', outputs);
    if (engine.exports.outputCount() > outputs.length) this.outputNames.add(LENGTH_SWITCHES);
    this.#required = [...inputs.keys()].filter((index) => !inputs[index]?.hasDefault);
    this.#allOutputs = [...outputs.keys()];
  }

  plan(engine: Engine, feeds: Feeds = {}, options?: InternalOptions): Run {
    checkRunOptions(options);
    if (classOf(feeds) !== 'Object') {
      fail('INVALID_INPUT', `expected an object of feeds by input name, but got ${show(feeds)}`);
    }
    const { outputs: names, keep, [EXTENSION]: extension } = options ?? {};
    const { outputNames } = this;
    for (const node of extension?.nodes ?? []) addNode(engine, node, this.#inputNames, outputNames);

    const run = newRun();
    const addFeed = (name: string, feed: unknown) => {
      const index = this.#inputNames.indexOf(name);
      const type = this.#inputs[index]?.type ?? null;
      const value = checkFeed(name, feed, type, (...kept) => run.keptFeeds.push(kept));
      run.feeds.push({ index, name, value });
    };
    for (const name of Object.keys(feeds)) {
      if (feeds[name] !== undefined) addFeed(name, feeds[name]);
    }

    run.outputs = names ? outputNames.indicesOf('outputs', names) : this.#allOutputs;
    if (keep) run.kept = new Set(outputNames.indicesOf('keep', keep));
    if (names && keep) run.outputs = [...new Set([...run.outputs, ...run.kept])];
    if (extension?.wantsSwitches && outputNames.has(LENGTH_SWITCHES)) {
      run.outputs = [...run.outputs, outputNames.indexOf(LENGTH_SWITCHES)];
    }

    for (const index of this.#required) {
      const { name, type } = this.#inputs[index] as Declaration;
      if (Object.hasOwn(feeds, name) && feeds[name] !== undefined) continue;
      if (type && 'optional' in type) addFeed(name, null);
      // Chosen outputs may not need it, which only the engine knows.
      else if (!names) fail('INVALID_INPUT', `input "${name}" is missing`);
    }
    run.late = extension?.late;
    run.returnsFeeds = options?.[RETURN_FEEDS];
    return run;
  }
}
