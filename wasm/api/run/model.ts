// A loaded model, and the steps of each of its runs.

import { Engine, STALLED } from '../engine.js';
import { fail, LinnetError, messageOf } from '../error.js';
import { abortable, nextTurn, now, SLICE_MILLISECONDS } from '../host.js';
import { type Description, modelInfo } from '../load/description.js';
import { blameGpu } from '../load/device.js';
import { checkSignal } from '../options.js';
import { isStarting } from '../threads/pool.js';
import { holdFeeds } from '../threads/stall.js';
import type {
  Device,
  Feeds,
  Metadata,
  Model,
  NodeProfile,
  RunOptions,
  RunSyncOptions,
  Tensor,
  ValueInfo,
} from '../types.js';
import { snapshot } from './feeds.js';
import { type Hold, type Keeper, letGo } from './kept.js';
import { OperatorCall, type Operators } from './operators.js';
import { type Job, NOTHING_KEPT, Planner } from './plan.js';
import { Queue } from './queue.js';
import { beginJob, collectJob } from './transfer.js';
import { readStrided, readValue } from './values.js';

/** An ln_step that is no failure. */
enum Step {
  Paused = 1,
  Done,
  Waiting,
  Asking,
  Offering,
}

export class LoadedModel implements Model {
  declare readonly inputs: ValueInfo[];
  declare readonly outputs: ValueInfo[];
  declare readonly metadata: Metadata;
  readonly device: Device;

  /** Once the model is disposed of or broken, the reason why instead. */
  #engine: Engine | LinnetError;
  readonly #outputNames: string[];
  readonly #planner: Planner;
  readonly #operators: Operators;
  readonly #keeper: Keeper = {
    read: (hold) => this.#read(hold),
    release: ({ id }) => {
      if (this.#engine instanceof Engine) this.#engine.exports.releaseTensor(id);
    },
  };
  readonly #queue = new Queue();
  /** Ends the current run's wait for an operator, which may never settle. */
  #stopWaiting: (() => void) | undefined;

  constructor(engine: Engine, description: Description, operators: Operators) {
    Object.assign(this, modelInfo(description));
    this.device = engine.player ? 'gpu' : 'cpu';
    this.#engine = engine;
    this.#outputNames = description.outputs.map(({ name }) => name);
    this.#operators = operators;
    this.#planner = new Planner(description, this.#keeper);
  }

  /** For linnet-onnx/ort, whose tensors lie in a program's own GPU buffers too. */
  static insideOf(model: LoadedModel): [Engine, Keeper] {
    return [model.#live(), model.#keeper];
  }

  run<Result>(feeds?: Feeds, options?: RunOptions): Promise<Result> {
    return this.#planAndRun(feeds, options, false) as Promise<Result>;
  }

  profile(feeds?: Feeds, options?: RunOptions): Promise<NodeProfile[]> {
    return this.#planAndRun(feeds, options, true) as Promise<NodeProfile[]>;
  }

  runSync<Result>(feeds?: Feeds, options?: RunSyncOptions): Result {
    this.#live();
    const job = this.#planner.plan(feeds, options, false);
    if (this.device === 'gpu') fail('UNSUPPORTED', 'runSync cannot wait for the GPU: use run()');
    if (this.#queue.busy) fail('RUN_FAILED', 'runSync cannot wait for the run() that is under way');
    // An operator may call the model too.
    this.#queue.busy = true;
    for (const hold of job.holds) hold.users++;
    try {
      beginJob(this.#live(), job, true);
      for (let step = Step.Paused; step !== Step.Done; ) {
        step = this.#resume(job, Infinity);
        if (step === Step.Asking) this.#answerAtOnce();
      }
      return collectJob(this.#live(), job, this.#outputNames, this.#keeper) as Result;
    } catch (error) {
      throw this.#explain(error);
    } finally {
      this.#finish(job);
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
    this.#stopWaiting?.();
  }

  #live(): Engine {
    const engine = this.#engine;
    return engine instanceof Engine ? engine : fail(engine.code, engine.message, engine.cause);
  }

  #planAndRun(feeds: Feeds | undefined, options: RunOptions | undefined, profile: boolean) {
    try {
      checkSignal(options?.signal);
      this.#live();
      return this.#runInSlices(this.#planner.plan(feeds, options, profile), options?.signal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Only a tensor on the GPU has to wait for its turn. */
  async #read(hold: Hold): Promise<Tensor> {
    const engine = this.#live();
    const { id, type, dims, strings } = hold;
    if (strings) return { type, dims: [...dims], data: [...strings] };
    if (!engine.exports.tensorData(id)) {
      const job = { feeds: [], outputs: [], kept: NOTHING_KEPT, holds: [hold], fetches: hold };
      return this.#runInSlices(job) as Promise<Tensor>;
    }
    try {
      return readStrided(engine, id);
    } catch (error) {
      throw this.#explain(error);
    }
  }

  async #runInSlices(job: Job, signal?: AbortSignal): Promise<unknown> {
    for (const hold of job.holds) hold.users++;
    if (this.#queue.busy) {
      for (const feed of job.feeds) feed[1] = snapshot(feed[1]);
      job.feedsAre = 'copied';
      await this.#queue.wait(signal, () => job.holds.forEach(letGo));
    }
    this.#queue.busy = true;
    /** What still writes to the engine's memory, even if the run has been aborted. */
    let playing: Promise<void> | undefined;
    try {
      let step = isStarting() ? Step.Paused : undefined;
      beginJob(this.#live(), job, !step);
      for (let lastTurn = now(); step !== Step.Done; ) {
        if (step && (this.#live().isThreaded || job.kept.size)) holdFeeds(job);
        if (step === Step.Waiting) {
          playing = this.#play();
          await abortable(playing, signal);
          playing = undefined;
        }
        if (step === Step.Asking) await this.#answer(signal);
        // Operators that answer at once would never let the event loop turn.
        if (
          step === Step.Paused ||
          (step === Step.Asking && now() - lastTurn > SLICE_MILLISECONDS)
        ) {
          await nextTurn();
          lastTurn = now();
        }
        signal?.throwIfAborted();
        step = this.#resume(job, SLICE_MILLISECONDS);
      }
      return collectJob(this.#live(), job, this.#outputNames, this.#keeper);
    } catch (error) {
      throw signal?.aborted && error === signal.reason ? error : this.#explain(error);
    } finally {
      const end = () => this.#finish(job);
      if (playing && signal?.aborted) playing.then(end, end);
      else end();
    }
  }

  #answerAtOnce(): void {
    const call = new OperatorCall(this.#live(), this.#operators);
    this.#live();
    if ((call.result as Promise<unknown> | undefined)?.then) {
      Promise.resolve(call.result).catch(() => {});
      call.blame('its function returned a promise, which runSync cannot wait for: use run()');
    }
    call.answer(call.result);
  }

  async #answer(signal: AbortSignal | undefined): Promise<void> {
    let stop = () => {};
    const stopped = new Promise<void>((resolve) => (stop = resolve));
    this.#stopWaiting = stop;
    signal?.addEventListener('abort', stop);
    try {
      const call = new OperatorCall(this.#live(), this.#operators);
      const outputs = await Promise.race([call.result, stopped]).catch((error) => {
        signal?.throwIfAborted();
        call.blame(messageOf(error), error);
      });
      signal?.throwIfAborted();
      this.#live();
      call.answer(outputs);
    } finally {
      signal?.removeEventListener('abort', stop);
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

  /** Begins again if a worker has stalled, or if room to grow may be what used up the memory. */
  #resume(job: Job, milliseconds: number): Step {
    try {
      const engine = this.#live();
      let step = engine.resume(milliseconds, job);
      for (; step === Step.Offering; step = engine.resume(milliseconds, job)) {
        const index = engine.exports.offer();
        job.early ??= new Map();
        job.early.set(index, readValue(engine, engine.exports.output(index)));
      }
      if (step !== STALLED) return step;
    } catch (error) {
      const mayFit = job.kept.size && !job.frugal && job.feedsAre !== 'lost';
      if (!mayFit || (error as LinnetError).code !== 'OUT_OF_MEMORY') throw error;
      job.frugal = true;
    }
    this.#end();
    job.early?.clear();
    beginJob(this.#live(), job, false);
    return Step.Paused;
  }

  #end(): void {
    if (!(this.#engine instanceof Engine)) return;
    this.#engine.exports.end();
    this.#engine.player?.endRun();
  }

  #finish(job: Job): void {
    this.#end();
    job.holds.forEach(letGo);
    this.#queue.startNext();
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
