// A loaded model. A run is a loop that resumes the engine, and waits whenever that returns early:
// for the event loop, the GPU or an operator in JavaScript.

import { Step } from '../abi.js';
import { Engine } from '../engine.js';
import { fail, LinnetError, messageOf } from '../error.js';
import { abortable, nextTurn, now, SLICE_MILLISECONDS } from '../host.js';
import { type Description, modelInfo } from '../load/description.js';
import { blameGpu, isGpuFailure } from '../load/device.js';
import { checkSignal } from '../options.js';
import { isStarting } from '../threads/pool.js';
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
import { EngineKeeper } from './keeper.js';
import { type Hold, type Kept, letGo } from './kept.js';
import { OperatorCall, type Operators } from './operators.js';
import { newRun, Planner, type Run } from './plan.js';
import { Queue } from './queue.js';
import { copyFeeds, holdFeeds, holdFeedsInEngine, mayRestart, readFeeds } from './restart.js';
import { beginRun, collectResults } from './transfer.js';
import { readValue } from './values.js';

export class LoadedModel implements Model {
  declare readonly inputs: ValueInfo[];
  declare readonly outputs: ValueInfo[];
  declare readonly metadata: Metadata;
  readonly device: Device;

  /** Once the model is disposed of or broken, the reason why instead. */
  #engine: Engine | LinnetError;
  readonly #planner: Planner;
  readonly #operators: Operators;
  readonly #keeper = new EngineKeeper({
    live: () => this.#live(),
    ifLive: () => (this.#engine instanceof Engine ? this.#engine : undefined),
    fetch: (hold) => this.#fetch(hold),
  });
  readonly #queue = new Queue();
  /** Ends the current run's wait for an operator, which may never settle. */
  #stopWaiting: (() => void) | undefined;

  constructor(engine: Engine, description: Description, operators: Operators) {
    Object.assign(this, modelInfo(description));
    this.device = engine.player ? 'gpu' : 'cpu';
    this.#engine = engine;
    this.#operators = operators;
    this.#planner = new Planner(description, engine);
  }

  /** For linnet-onnx/ort's own GPU buffers, and for the worker, whose page has the handles. */
  static insideOf(model: LoadedModel): [Engine, EngineKeeper] {
    return [model.#live(), model.#keeper];
  }

  run<Result>(feeds?: Feeds, options?: RunOptions): Promise<Result> {
    return this.#planAndRun(feeds, options, false) as Promise<Result>;
  }

  profile(feeds?: Feeds, options?: RunOptions): Promise<NodeProfile[]> {
    return this.#planAndRun(feeds, options, true) as Promise<NodeProfile[]>;
  }

  runSync<Result>(feeds?: Feeds, options?: RunSyncOptions): Result {
    const run = this.#planner.plan(this.#live(), feeds, options);
    if (this.device === 'gpu') fail('UNSUPPORTED', 'runSync cannot wait for the GPU: use run()');
    if (this.#queue.busy) fail('RUN_FAILED', 'runSync cannot wait for the run() that is under way');
    // An operator may call the model too.
    this.#queue.busy = true;
    try {
      this.#keeper.takeKeptFeeds(run, false);
      for (;;) {
        try {
          beginRun(this.#live(), run, true);
          while (this.#resume(run, Infinity) === Step.HostCall) this.#callOperatorSync();
          return this.#collect(run) as Result;
        } catch (error) {
          if (!mayRestart(run, error, this.#keeper, () => this.#end(), false)) throw error;
        }
      }
    } catch (error) {
      throw this.#explain(error);
    } finally {
      this.#finish(run);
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
      const run = this.#planner.plan(this.#live(), feeds, options);
      run.profile = profile;
      const result = this.#runInTurn(run, options?.signal);
      return run.kept.size ? result.then((outputs) => this.#keeper.tidy(outputs)) : result;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #fetch(hold: Hold): Promise<Tensor> {
    hold.users++;
    return this.#runInTurn({ ...newRun(), holds: [hold], fetches: hold }) as Promise<Tensor>;
  }

  /** Up to its first wait, this runs within the call. A short run on the CPU never waits. */
  async #runInTurn(run: Run, signal?: AbortSignal): Promise<unknown> {
    let reads: Promise<unknown> | undefined;
    try {
      reads = this.#keeper.takeKeptFeeds(run, true);
      if (reads || this.#queue.busy) copyFeeds(run);
      if (this.#queue.busy) await this.#queue.wait(signal);
    } catch (error) {
      run.holds.forEach(letGo);
      throw error;
    }
    this.#queue.busy = true;
    /** What still writes to the engine's memory, even if the run has been aborted. */
    let playing: Promise<void> | undefined;
    try {
      if (reads) await abortable(reads, signal);
      let step: Step | undefined;
      for (let lastTurn = now(); step !== Step.Done; ) {
        try {
          step ??= this.#begin(run);
          if (step) holdFeeds(run, this.#live());
          if (step === Step.GpuWait) {
            playing = this.#play(run);
            await abortable(playing, signal);
            playing = undefined;
          }
          if (step === Step.HostCall) await this.#callOperator(signal);
          // Operators that answer at once would never let the event loop turn.
          const isLong = step === Step.HostCall && now() - lastTurn > SLICE_MILLISECONDS;
          if (step === Step.Paused || isLong) {
            await nextTurn();
            lastTurn = now();
          }
          signal?.throwIfAborted();
          step = this.#resume(run, SLICE_MILLISECONDS);
        } catch (error) {
          const restart =
            !signal?.aborted && mayRestart(run, error, this.#keeper, () => this.#end(), true);
          if (!restart || !(await restart)) throw error;
          step = undefined;
        }
      }
      return this.#collect(run);
    } catch (error) {
      if (signal?.aborted && error === signal.reason) throw error;
      if (run.returnsFeeds && isGpuFailure(error)) {
        Object.assign(error, { feeds: readFeeds(run, this.#live()) });
      }
      throw this.#explain(error);
    } finally {
      const end = () => this.#finish(run);
      if (playing && signal?.aborted) playing.then(end, end);
      else end();
    }
  }

  /** Gives Step.Paused if the run should first let the worker threads start. */
  #begin(run: Run): Step | undefined {
    const engine = this.#live();
    const pauses = isStarting();
    if (engine.player) holdFeedsInEngine(run, engine, this.#keeper);
    beginRun(engine, run, !pauses);
    return pauses ? Step.Paused : undefined;
  }

  #collect(run: Run): unknown {
    const results = collectResults(this.#live(), run, this.#planner.outputNames.all, this.#keeper);
    if (run.late)
      this.#keeper.readLate(
        run.late.map((name) => (results as Record<string, Kept>)[name] as Kept),
      );
    return results;
  }

  #callOperatorSync(): void {
    const call = new OperatorCall(this.#live(), this.#operators);
    this.#live();
    if ((call.result as Promise<unknown> | undefined)?.then) {
      Promise.resolve(call.result).catch(() => {});
      call.blame('its function returned a promise, which runSync cannot wait for: use run()');
    }
    call.answer(call.result);
  }

  async #callOperator(signal: AbortSignal | undefined): Promise<void> {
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

  async #play(run: Run): Promise<void> {
    try {
      await this.#live().player?.play(!!run.late);
    } catch (error) {
      this.#live();
      blameGpu(error as Error);
    }
  }

  /** Resumes the engine, and copies the outputs that it hands over on the way. */
  #resume(run: Run, milliseconds: number): Step {
    const engine = this.#live();
    for (;;) {
      const step = engine.resume(milliseconds, run);
      if (step !== Step.EarlyOutput) return step;
      const index = engine.exports.earlyOutput();
      run.early.set(index, readValue(engine, engine.exports.output(index)));
    }
  }

  #end(): void {
    if (!(this.#engine instanceof Engine)) return;
    this.#engine.exports.end();
    this.#engine.player?.endRun();
  }

  #finish(run: Run): void {
    // In this order, the GPU buffers of the feeds are free for the next run's uploads.
    run.holds.forEach(letGo);
    this.#end();
    this.#queue.startNext();
  }

  /** After a trap the engine's state is unknown, so the model runs no more. */
  #explain(error: unknown): LinnetError {
    if (error instanceof LinnetError) return error;
    const message = `the engine crashed (${this.#live().crashReason(error)}); load the model again`;
    const crash = new LinnetError('RUN_FAILED', message, { cause: error });
    this.#close(crash);
    return crash;
  }
}
