// Plays the tapes that one model's engine records: encodes their dispatches, submits them, and
// reads the results back.
import { WorkLimit } from '../abi.js';
import type { Engine, Pointer } from '../engine.js';
import { ErrorScopes, failure } from './error-scopes.js';
import { LateReadbacks } from './late-readback.js';
import { type Pipeline, pipelineFor, UNIFORM_BYTES } from './pipelines.js';
import { Readback } from './readback.js';
import { Stopwatch } from './stopwatch.js';
import { Storage } from './storage.js';
import { bindingsOf, type Command, type Download, readTape, shaderOf } from './tape.js';
import { Throttle } from './throttle.js';
import { ROW_OF_WORKGROUPS, roundUp, Usage } from './usage.js';

/** A command of an earlier tape, ready to be encoded again. */
interface Step {
  words: Uint32Array;
  pipeline: Pipeline;
  group: GPUBindGroup;
}

function sameWords(a: Uint32Array, b: Uint32Array): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

/** Where the submission that starts at `first` must end, to stay within the limit on work. */
function endOfSubmission(commands: Command[], first: number): number {
  let work = 0;
  for (let end = first; end < commands.length; end++) {
    work += (commands[end] as Command).work;
    if (work > WorkLimit.MostWork) return end;
  }
  return commands.length;
}

export class Player {
  readonly device: GPUDevice;
  /** Each node's milliseconds, in a profiled run on a device that has timestamps. */
  times: Map<Pointer, number> | undefined;
  readonly late: LateReadbacks;
  readonly #engine: Engine;
  readonly #errors: ErrorScopes;
  /** It never uses an id twice, so a step whose words match has live buffers. */
  readonly #storage: Storage;
  readonly #throttle: Throttle;
  readonly #readback: Readback;
  #uniforms: GPUBuffer | undefined;
  readonly #pipelines = new Map<string, Pipeline>();
  /** Those of the latest run, by their place in it. */
  #steps: Step[] = [];
  #played = 0;
  #closed = false;

  constructor(device: GPUDevice, engine: Engine, stagingBytes: number) {
    this.device = device;
    this.#engine = engine;
    this.#errors = new ErrorScopes(device);
    this.#storage = new Storage(device, this.#errors);
    this.#throttle = new Throttle(device);
    this.late = new LateReadbacks(device, this.#errors, this.#throttle);
    this.#readback = new Readback(
      device,
      this.#errors,
      this.#storage,
      this.#throttle,
      stagingBytes,
    );
  }

  createBuffer(size: number): number {
    return this.#storage.add(size >>> 0);
  }

  /** Gives another model's buffer an id here. `giveBack` is called when that id is destroyed. */
  borrowBuffer(buffer: GPUBuffer, giveBack: () => void): number {
    return this.#storage.borrow(buffer, giveBack);
  }

  writeBuffer(id: number, offset: number, source: Pointer, size: number): void {
    this.#storage.write(id, offset >>> 0, this.#engine.bytes(source, roundUp(size >>> 0, 4)));
  }

  destroyBuffer(id: number, afterCommands: number): void {
    this.#storage.destroy(id, afterCommands);
  }

  /** Says that the next tape is the first of a run. */
  rewind(profile: boolean): void {
    this.times = profile && this.device.features.has('timestamp-query') ? new Map() : undefined;
    this.late.rewind();
    this.#played = 0;
  }

  /** Says that a run has ended, which may have dropped its last tape unplayed. */
  endRun(): void {
    this.#storage.advanceTo(Infinity);
    this.#readback.shrink();
  }

  /**
   * Does what the engine waits for. The run may not end before this has settled. With `defersReport`,
   * the engine is told that no shader has found a fault, and `late.finish` tells if one has.
   */
  async play(defersReport = false): Promise<void> {
    const { commands, uniforms, downloads, isPartial, isOnlyReport } = readTape(this.#engine);
    const defers = defersReport && isOnlyReport && this.late.fits(0, downloads[0]?.size ?? 0);
    const reports = defers ? downloads.splice(0) : [];
    try {
      if (commands.length) this.#writeUniforms(uniforms);
      let first = 0;
      do {
        const end = Math.min(endOfSubmission(commands, first), this.#storage.nextPosition);
        await this.#submit(commands.slice(first, end), end === commands.length ? downloads : []);
        if (end === this.#storage.nextPosition) {
          // A destroyed buffer holds its memory until the work that uses it is done.
          await this.#throttle.drain();
          this.#storage.advanceTo(end);
        }
        first = end;
      } while (first < commands.length);
      for (const { buffer, offset, size } of reports)
        this.late.addReport(this.buffer(buffer), offset, size);
      if (isPartial) return;
    } catch (error) {
      // What the device says of itself explains any other error.
      await this.checkErrors();
      throw error;
    }
    await this.checkErrors();
  }

  /**
   * While a model loads: plays the tape, and waits until the GPU has done that and every write.
   * Even an empty tape is submitted, since wgpu holds writes back until a submission.
   */
  async drain(): Promise<void> {
    await this.play();
    await this.#throttle.drain();
    this.#played = 0;
  }

  /** Throws if the device is lost, or has refused anything since the last call. */
  checkErrors(): Promise<void> {
    return this.#errors.check();
  }

  close(): void {
    this.#closed = true;
    this.#storage.close();
    this.#readback.close();
    this.late.close();
    this.#uniforms?.destroy();
    this.#steps = [];
    // Dawn frees destroyed buffers only with a submission.
    this.device.queue.submit([]);
  }

  buffer(id: number): GPUBuffer {
    return this.#storage.get(id);
  }

  watched<Result>(work: () => Result): Result {
    return this.#errors.watch(work);
  }

  async #submit(commands: Command[], downloads: Download[]): Promise<void> {
    const { times } = this;
    const steps = await this.#stepsOf(commands);
    const encoder = this.device.createCommandEncoder();
    const stopwatch = this.watched(() =>
      times && commands.length ? new Stopwatch(this.device, commands) : undefined,
    );
    try {
      this.#encode(encoder, commands, steps, stopwatch);
      await this.#readback.submit(encoder, downloads, this.#engine);
      if (downloads.length) this.#throttle.caughtUp();
      else await this.#throttle.submitted(commands);
      if (times) await stopwatch?.addTo(times);
    } finally {
      stopwatch?.close();
    }
  }

  #writeUniforms(words: Uint32Array<ArrayBuffer>): void {
    const size = words.byteLength + UNIFORM_BYTES;
    if (!this.#uniforms || this.#uniforms.size < size) {
      this.#uniforms?.destroy();
      this.#uniforms = this.#errors.createBuffer(2 * size, Usage.Uniform | Usage.CopyTarget);
      this.#steps = [];
    }
    this.watched(() => this.device.queue.writeBuffer(this.#uniforms as GPUBuffer, 0, words));
  }

  /** While shapes repeat, so do the commands, and nothing is made anew. */
  async #stepsOf(commands: Command[]): Promise<Step[]> {
    const first = this.#played;
    const steps = commands.map((_, index) => this.#steps[first + index] as Step);
    const changed = [...commands.entries()].filter(
      ([index, { words }]) => !steps[index] || !sameWords(steps[index].words, words),
    );
    const variants = changed.map(([, { words, bindingsAt }]) =>
      words.subarray(0, bindingsAt).join(),
    );
    await this.#compile(new Map(changed.map(([, command], i) => [variants[i] as string, command])));
    // From here on it would make buffers that nothing destroys.
    if (this.#closed) throw failure('the model was disposed of');
    this.watched(() => {
      for (const [i, [index, command]] of changed.entries()) {
        const pipeline = this.#pipelines.get(variants[i] as string) as Pipeline;
        steps[index] = {
          words: command.words.slice(),
          pipeline,
          group: this.#bind(command, pipeline),
        };
      }
    });
    // A long Loop plays tape after tape, and remembering them all would take ever more memory.
    const MOST_STEPS = 8192;
    if (first + steps.length > MOST_STEPS) return steps;
    for (const step of steps) this.#steps[this.#played++] = step;
    return steps;
  }

  /** All at once, and off this thread. */
  async #compile(variants: Map<string, Command>): Promise<void> {
    const missing = [...variants].filter(([variant]) => !this.#pipelines.has(variant));
    const compile = async ([variant, command]: [string, Command]) => {
      const pipeline = pipelineFor(this.device, ...shaderOf(this.#engine, command));
      this.#pipelines.set(variant, await pipeline);
    };
    if (!missing.length) return;
    // The pipeline's own rejection says more than what the scope catches.
    this.device.pushErrorScope('validation');
    const compiled = Promise.all(missing.map(compile));
    this.device.popErrorScope().catch(() => null);
    await compiled;
  }

  #bind(command: Command, { layout }: Pipeline): GPUBindGroup {
    const resources = [
      { buffer: this.#uniforms as GPUBuffer, size: UNIFORM_BYTES },
      ...bindingsOf(command).map(([id, offset, size]) => ({
        buffer: this.buffer(id),
        offset,
        size,
      })),
    ];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    return this.device.createBindGroup({ layout, entries });
  }

  #encode(
    encoder: GPUCommandEncoder,
    commands: Command[],
    steps: Step[],
    stopwatch: Stopwatch | undefined,
  ): void {
    let pass = encoder.beginComputePass(stopwatch?.nextPass());
    let current: Pipeline | undefined;
    for (const [index, { label, workgroups, uniformsAt }] of commands.entries()) {
      if (stopwatch && index && label !== commands[index - 1]?.label) {
        pass.end();
        pass = encoder.beginComputePass(stopwatch.nextPass());
        current = undefined;
      }
      const { pipeline, group } = steps[index] as Step;
      if (pipeline !== current) pass.setPipeline(pipeline.compute);
      current = pipeline;
      pass.setBindGroup(0, group, [uniformsAt]);
      const rows = Math.ceil(workgroups / ROW_OF_WORKGROUPS);
      pass.dispatchWorkgroups(Math.min(workgroups, ROW_OF_WORKGROUPS), rows);
    }
    pass.end();
    stopwatch?.stop(encoder);
  }
}
