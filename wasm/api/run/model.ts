// A loaded model: the order of its runs, and the steps of each.

import { Engine, STALLED } from '../engine.js';
import { classOf, fail, LinnetError, messageOf, show } from '../error.js';
import { abortable, nextTurn, SLICE_MILLISECONDS } from '../host.js';
import { type Declaration, type Description, modelInfo } from '../load/description.js';
import { blameGpu } from '../load/device.js';
import { checkRunOptions, checkSignal } from '../options.js';
import { isStarting } from '../threads/pool.js';
import { type Attempt, holdFeeds } from '../threads/stall.js';
import type {
  Device,
  Feeds,
  Metadata,
  Model,
  NodeProfile,
  RunOptions,
  RunSyncOptions,
  ValueInfo,
} from '../types.js';
import { type Checked, checkFeed, snapshot } from './feeds.js';
import { readValue, writeValue } from './values.js';

/** An ln_step that is no failure. */
enum Step {
  Paused = 1,
  Done,
  Waiting,
}

interface Job extends Attempt {
  feeds: [input: number, value: Checked][];
  outputs: number[];
  profile: boolean;
}

function indexByName(values: Declaration[]): Map<string, number> {
  return new Map(values.map(({ name }, index) => [name, index]));
}

function refuseName(kind: string, name: string, known: ValueInfo[]): never {
  const names = known.map((value) => `"${value.name}"`).join(', ') || 'none';
  return fail('INVALID_INPUT', `the model has no ${kind} "${name}"; its ${kind}s are ${names}`);
}

export class LoadedModel implements Model {
  declare readonly inputs: ValueInfo[];
  declare readonly outputs: ValueInfo[];
  declare readonly metadata: Metadata;
  readonly device: Device;

  /** Once the model is disposed of or broken, the reason why instead. */
  #engine: Engine | LinnetError;
  readonly #inputs: Declaration[];
  readonly #outputs: Declaration[];
  readonly #inputIndex: Map<string, number>;
  readonly #outputIndex: Map<string, number>;
  readonly #required: number[];
  readonly #allOutputs: number[];
  /** Whether a run has begun and not ended. */
  #busy = false;
  /** Starts each of the runs that wait for that one. */
  readonly #queue = new Set<() => void>();

  constructor(engine: Engine, description: Description) {
    Object.assign(this, modelInfo(description));
    const { inputs, outputs } = description;
    this.device = engine.player ? 'gpu' : 'cpu';
    this.#engine = engine;
    this.#inputs = inputs;
    this.#outputs = outputs;
    this.#inputIndex = indexByName(inputs);
    this.#outputIndex = indexByName(outputs);
    this.#required = [...inputs.keys()].filter((index) => !inputs[index]?.hasDefault);
    this.#allOutputs = [...outputs.keys()];
  }

  run<Result>(feeds?: Feeds, options?: RunOptions): Promise<Result> {
    return this.#runInSlices(feeds, options, false) as Promise<Result>;
  }

  profile(feeds?: Feeds, options?: RunOptions): Promise<NodeProfile[]> {
    return this.#runInSlices(feeds, options, true) as Promise<NodeProfile[]>;
  }

  runSync<Result>(feeds?: Feeds, options?: RunSyncOptions): Result {
    const job = this.#plan(feeds, options, false);
    if (this.device === 'gpu') fail('UNSUPPORTED', 'runSync cannot wait for the GPU: use run()');
    if (this.#busy) fail('RUN_FAILED', 'runSync cannot wait for the run() that is under way');
    try {
      this.#begin(job);
      while (this.#resume(job, Infinity) !== Step.Done);
      return this.#collect(job) as Result;
    } catch (error) {
      throw this.#explain(error);
    } finally {
      this.#end();
    }
  }

  dispose(): void {
    this.#close(new LinnetError('DISPOSED', 'the model has been disposed of'));
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Also keeps Vue from wrapping a model in a proxy, through which private fields do not work. */
  get [Symbol.toStringTag](): string {
    return 'LinnetModel';
  }

  #close(reason: LinnetError): void {
    if (this.#engine instanceof Engine) this.#engine.close();
    this.#engine = reason;
  }

  #live(): Engine {
    const engine = this.#engine;
    return engine instanceof Engine ? engine : fail(engine.code, engine.message, engine.cause);
  }

  async #runInSlices(feeds: Feeds | undefined, options: RunOptions | undefined, profile: boolean) {
    const signal = options?.signal;
    checkSignal(signal);
    const job = this.#plan(feeds, options, profile);
    if (this.#busy) {
      for (const feed of job.feeds) feed[1] = snapshot(feed[1]);
      job.feedsAre = 'copied';
      await this.#waitInQueue(signal);
    }
    this.#busy = true;
    /** What still writes to the engine's memory, even if the run has been aborted. */
    let playing: Promise<void> | undefined;
    try {
      this.#begin(job);
      for (let step = isStarting() ? Step.Paused : undefined; step !== Step.Done; ) {
        if (step) {
          if (this.#live().isThreaded) holdFeeds(job);
          playing = step === Step.Waiting ? this.#play() : undefined;
          await (playing ? abortable(playing, signal) : nextTurn());
          playing = undefined;
        }
        signal?.throwIfAborted();
        step = this.#resume(job, SLICE_MILLISECONDS);
      }
      return this.#collect(job);
    } catch (error) {
      throw signal?.aborted && error === signal.reason ? error : this.#explain(error);
    } finally {
      const end = () => {
        this.#end();
        this.#startNext();
      };
      if (playing && signal?.aborted) playing.then(end, end);
      else end();
    }
  }

  async #play(): Promise<void> {
    try {
      await this.#live().player?.play();
    } catch (error) {
      this.#live();
      blameGpu(error as Error);
    }
  }

  async #waitInQueue(signal: AbortSignal | undefined): Promise<void> {
    let start!: () => void;
    const turn = new Promise<void>((resolve) => (start = resolve));
    this.#queue.add(start);
    try {
      await abortable(turn, signal);
    } catch (reason) {
      // If its turn had just come, pass that on.
      if (!this.#queue.delete(start)) this.#startNext();
      throw reason;
    }
  }

  #startNext(): void {
    this.#busy = this.#queue.size > 0;
    for (const start of this.#queue) {
      this.#queue.delete(start);
      start();
      break;
    }
  }

  #plan(feeds: Feeds = {}, options: RunSyncOptions | undefined, profile: boolean): Job {
    this.#live();
    checkRunOptions(options);
    if (classOf(feeds) !== 'Object') {
      fail('INVALID_INPUT', `expected an object of feeds by input name, but got ${show(feeds)}`);
    }
    const checked: Job['feeds'] = [];
    for (const name of Object.keys(feeds)) {
      const feed = feeds[name];
      if (feed === undefined) continue;
      const index = this.#inputIndex.get(name) ?? refuseName('input', name, this.inputs);
      checked.push([index, checkFeed(name, feed, (this.#inputs[index] as Declaration).type)]);
    }
    const names = options?.outputs;
    if (names && !Array.isArray(names)) {
      fail('INVALID_INPUT', `expected an array of names as outputs, but got ${show(names)}`);
    }
    for (const index of this.#required) {
      const { name, type } = this.#inputs[index] as Declaration;
      if (Object.hasOwn(feeds, name) && feeds[name] !== undefined) continue;
      if (type && 'optional' in type) checked.push([index, checkFeed(name, null, type)]);
      // Chosen outputs may not need it, which only the engine knows.
      else if (!names) fail('INVALID_INPUT', `input "${name}" is missing`);
    }
    const outputs = names?.map(
      (name) => this.#outputIndex.get(name) ?? refuseName('output', name, this.outputs),
    );
    return { feeds: checked, outputs: outputs ?? this.#allOutputs, profile };
  }

  #begin({ feeds, outputs, profile }: Job): void {
    const engine = this.#live();
    for (const [input, value] of feeds) engine.exports.feed(input, writeValue(engine, value));
    for (const output of outputs) engine.exports.want(output);
    engine.player?.rewind();
    engine.check(engine.exports.start(profile));
  }

  #resume(job: Job, milliseconds: number): Step {
    const step = this.#live().resume(milliseconds, job);
    if (step !== STALLED) return step;
    this.#end();
    this.#begin(job);
    return Step.Paused;
  }

  #collect({ outputs, profile }: Job): unknown {
    const engine = this.#live();
    if (profile) return JSON.parse(engine.text(engine.check(engine.exports.profile())));
    return Object.fromEntries(
      outputs.map((index) => [
        (this.#outputs[index] as Declaration).name,
        readValue(engine, engine.check(engine.exports.output(index))),
      ]),
    );
  }

  #end(): void {
    if (this.#engine instanceof Engine) this.#engine.exports.end();
  }

  /** After a trap the engine's state is unknown, so the model runs no more. */
  #explain(error: unknown): LinnetError {
    if (error instanceof LinnetError) return error;
    const options = { cause: error };
    if (/alloc|memory$/i.test(messageOf(error))) {
      return new LinnetError(
        'OUT_OF_MEMORY',
        `no room for the outputs: ${messageOf(error)}`,
        options,
      );
    }
    const message = `the engine crashed (${this.#live().crashReason(error)}); load the model again`;
    const crash = new LinnetError('RUN_FAILED', message, options);
    this.#close(crash);
    return crash;
  }
}
