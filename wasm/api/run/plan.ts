// Turns a caller's feeds and options into what the engine is to do.
import { classOf, fail, show } from '../error.js';
import type { Declaration, Description } from '../load/description.js';
import { checkRunOptions } from '../options.js';
import type { Attempt } from '../threads/stall.js';
import type { Feeds, KeptTensor, RunSyncOptions, Value } from '../types.js';
import {
  DECODING,
  type Decoding,
  type DecodingOptions,
  heldName,
  type Sampling,
} from './decoding.js';
import { checkFeed } from './feeds.js';
import { type Hold, type Keeper, Kept } from './kept.js';

export interface Job extends Attempt {
  outputs: number[];
  /** Those of `outputs` that stay in the engine. */
  kept: ReadonlySet<number>;
  /** The kept tensors that it needs. */
  holds: Hold[];
  /** The outputs that the engine has handed over before the end of the run. */
  early?: Map<number, Value>;
  profile?: boolean;
  /** Instead of running the model, it brings this from the GPU. */
  fetches?: Hold;
  /** Set once it has run out of memory while it gave kept outputs room to grow. */
  frugal?: boolean;
  /** A Decoding's members, by the numbers of inputs and outputs. */
  cuts?: Map<number, [axis: number, length: number]>;
  held?: Map<number, string>;
  sample?: [output: number, sampling: Sampling];
}

export const NOTHING_KEPT: ReadonlySet<number> = new Set();

/** A model's inputs or its outputs. */
class Names {
  readonly #kind: string;
  readonly #values: Declaration[];
  readonly #indices: Map<string, number>;

  constructor(kind: string, values: Declaration[]) {
    this.#kind = kind;
    this.#values = values;
    this.#indices = new Map(values.map(({ name }, index) => [name, index]));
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
  readonly #keeper: Keeper;
  readonly #inputs: Declaration[];
  readonly #inputNames: Names;
  readonly #outputNames: Names;
  readonly #required: number[];
  readonly #allOutputs: number[];

  constructor({ inputs, outputs }: Description, keeper: Keeper) {
    this.#keeper = keeper;
    this.#inputs = inputs;
    this.#inputNames = new Names('input', inputs);
    this.#outputNames = new Names('output', outputs);
    this.#required = [...inputs.keys()].filter((index) => !inputs[index]?.hasDefault);
    this.#allOutputs = [...outputs.keys()];
  }

  plan(feeds: Feeds = {}, options: RunSyncOptions | undefined, profile: boolean): Job {
    checkRunOptions(options);
    if (classOf(feeds) !== 'Object') {
      fail('INVALID_INPUT', `expected an object of feeds by input name, but got ${show(feeds)}`);
    }
    const holds: Hold[] = [];
    const holdOf = (name: string, tensor: KeptTensor) =>
      holds[holds.push(Kept.fed(name, tensor, this.#keeper)) - 1] as Hold;
    const checked: Job['feeds'] = [];
    for (const name of Object.keys(feeds)) {
      const feed = feeds[name];
      if (feed === undefined) continue;
      const index = this.#inputNames.indexOf(name);
      const { type } = this.#inputs[index] as Declaration;
      checked.push([index, checkFeed(name, feed, type, holdOf)]);
    }

    const { outputs: names, keep } = options ?? {};
    let outputs = names ? this.#outputNames.indicesOf('outputs', names) : this.#allOutputs;
    const kept = keep ? new Set(this.#outputNames.indicesOf('keep', keep)) : NOTHING_KEPT;
    if (names && keep) outputs = [...new Set([...outputs, ...kept])];

    for (const index of this.#required) {
      const { name, type } = this.#inputs[index] as Declaration;
      if (Object.hasOwn(feeds, name) && feeds[name] !== undefined) continue;
      if (type && 'optional' in type) checked.push([index, checkFeed(name, null, type, holdOf)]);
      // Chosen outputs may not need it, which only the engine knows.
      else if (!names) fail('INVALID_INPUT', `input "${name}" is missing`);
    }
    const job = { feeds: checked, outputs, kept, holds, profile };
    const decoding = (options as DecodingOptions | undefined)?.[DECODING];
    return decoding ? { ...job, ...this.#planDecoding(decoding) } : job;
  }

  #planDecoding({ shorten = {}, hold = [], sample }: Decoding): Partial<Job> {
    const inputs = this.#inputNames;
    return {
      cuts: new Map(Object.entries(shorten).map(([name, cut]) => [inputs.indexOf(name), cut])),
      held: new Map(hold.map((name) => [inputs.indexOf(name), heldName(name)])),
      sample: sample && [this.#outputNames.indexOf(sample[0]), sample[1]],
    };
  }
}
