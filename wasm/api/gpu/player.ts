// Holds one model's buffers on a device, and plays the tapes that its engine records.
import type { Engine, Pointer } from '../engine.js';
import { type Pipeline, pipelineFor, UNIFORM_BYTES } from './pipelines.js';
import { Stopwatch } from './stopwatch.js';
import { bindingsOf, type Command, type Download, readTape, shaderOf } from './tape.js';
import { MAP_READ, ROW_OF_WORKGROUPS, roundUp, Usage } from './usage.js';

/** A command of an earlier tape, ready to be encoded again. */
interface Step {
  words: Uint32Array;
  pipeline: Pipeline;
  group: GPUBindGroup;
}

/** An Error whose `code` is that of the LinnetError which the model makes of it. */
function failure(reason: string, code = 'RUN_FAILED'): Error {
  return Object.assign(new Error(reason), { code });
}

function sameWords(a: Uint32Array, b: Uint32Array): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

export class Player {
  readonly device: GPUDevice;
  /** Each node's milliseconds, in a profiled run on a device that has timestamps. */
  times: Map<Pointer, number> | undefined;
  readonly #engine: Engine;
  /** An id is never used twice, so a step whose words match has live buffers. */
  readonly #buffers = new Map<number, GPUBuffer>();
  #lastId = 0;
  #uniforms: GPUBuffer | undefined;
  #staging: GPUBuffer | undefined;
  readonly #pipelines = new Map<string, Pipeline>();
  /** Those of the latest run, by their place in it. */
  #steps: Step[] = [];
  #played = 0;
  /** Verdicts on what was done since the last tape ended. */
  #verdicts: Promise<GPUError | null>[] = [];
  #loss: string | undefined;
  #closed = false;

  constructor(device: GPUDevice, engine: Engine) {
    this.device = device;
    this.#engine = engine;
    // The device outlives its models, and must not keep them alive.
    const player = new WeakRef(this);
    device.lost.then(Player.#noteLoss.bind(null, player));
  }

  static #noteLoss(reference: WeakRef<Player>, { message, reason }: GPUDeviceLostInfo): void {
    const player = reference.deref();
    if (player) player.#loss = message || reason;
  }

  createBuffer(size: number): number {
    const usage = Usage.Storage | Usage.CopySource | Usage.CopyTarget;
    this.#buffers.set(++this.#lastId, this.#create(size >>> 0, usage));
    return this.#lastId;
  }

  writeBuffer(id: number, source: Pointer, size: number): void {
    const bytes = this.#engine.bytes(source, roundUp(size >>> 0, 4));
    this.watched(() => this.device.queue.writeBuffer(this.buffer(id), 0, bytes));
  }

  destroyBuffer(id: number): void {
    this.#buffers.get(id)?.destroy();
    this.#buffers.delete(id);
  }

  /** Says that the next tape is the first of a run. */
  rewind(profile: boolean): void {
    this.times = profile && this.device.features.has('timestamp-query') ? new Map() : undefined;
    this.#played = 0;
  }

  /** Does what the engine waits for. The run may not end before this has settled. */
  async play(): Promise<void> {
    const { commands, uniforms, downloads } = readTape(this.#engine);
    const { times } = this;
    let stopwatch: Stopwatch | undefined;
    try {
      this.#reserveUniforms(uniforms.byteLength + UNIFORM_BYTES);
      const steps = await this.#stepsOf(commands);
      const staged = this.watched(() => {
        this.device.queue.writeBuffer(this.#uniforms as GPUBuffer, 0, uniforms);
        const encoder = this.device.createCommandEncoder();
        if (times && commands.length) stopwatch = new Stopwatch(this.device, commands);
        this.#encode(encoder, commands, steps, stopwatch);
        const places = this.#stage(encoder, downloads);
        this.device.queue.submit([encoder.finish()]);
        return places;
      });
      await this.#receive(downloads, staged);
      if (times) await stopwatch?.addTo(times);
    } finally {
      stopwatch?.close();
      // What the device says of itself explains any other error.
      await this.judge();
    }
  }

  /** Throws if the device is lost, or has refused anything since the last call. */
  async judge(): Promise<void> {
    const errors = (await Promise.all(this.#verdicts.splice(0))).filter((error) => error !== null);
    if (this.#loss !== undefined) throw failure(`it was lost (${this.#loss})`);
    const lack = errors.find((error) => error.constructor.name === 'GPUOutOfMemoryError');
    if (lack) throw failure(`it is out of memory (${lack.message})`, 'OUT_OF_MEMORY');
    if (errors[0]) throw failure(errors[0].message);
  }

  close(): void {
    this.#closed = true;
    for (const buffer of [...this.#buffers.values(), this.#uniforms, this.#staging]) {
      buffer?.destroy();
    }
    this.#buffers.clear();
    this.#steps = [];
  }

  buffer(id: number): GPUBuffer {
    return this.#buffers.get(id) as GPUBuffer;
  }

  /** Error scopes belong to the device, which others share, so none stays open over an await. */
  watched<Result>(work: () => Result, filter: GPUErrorFilter = 'validation'): Result {
    this.device.pushErrorScope(filter);
    try {
      return work();
    } finally {
      this.#verdicts.push(this.device.popErrorScope().catch(() => null));
    }
  }

  #create(size: number, usage: number): GPUBuffer {
    return this.watched(() => this.device.createBuffer({ size, usage }), 'out-of-memory');
  }

  #reserveUniforms(size: number): void {
    if (this.#uniforms && this.#uniforms.size >= size) return;
    this.#uniforms?.destroy();
    this.#uniforms = this.#create(2 * size, Usage.Uniform | Usage.CopyTarget);
    this.#steps = [];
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
    // It would make buffers that nothing destroys.
    if (this.#closed) throw failure('the model was disposed of');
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

  /** Copies all the downloads into one buffer. Returns where each starts, and then the end. */
  #stage(encoder: GPUCommandEncoder, downloads: Download[]): number[] {
    // Copies are of whole words.
    const lengths = downloads.map(({ offset, size }) => roundUp((offset % 4) + size, 4));
    const total = lengths.reduce((sum, length) => sum + length, 0);
    if (total > (this.#staging?.size ?? 0)) {
      this.#staging?.destroy();
      const size = Math.min(roundUp(total * 1.25, 4), this.device.limits.maxBufferSize);
      this.#staging = this.#create(Math.max(size, total), Usage.MapRead | Usage.CopyTarget);
    }
    let end = 0;
    const places = downloads.map(({ buffer, offset }, index) => {
      const [at, length] = [end, lengths[index] as number];
      const staging = this.#staging as GPUBuffer;
      encoder.copyBufferToBuffer(this.buffer(buffer), offset - (offset % 4), staging, at, length);
      end += length;
      return at + (offset % 4);
    });
    return [...places, end];
  }

  async #receive(downloads: Download[], places: number[]): Promise<void> {
    if (!downloads.length) return;
    const [staging, end] = [this.#staging as GPUBuffer, places.at(-1)];
    await staging.mapAsync(MAP_READ, 0, end);
    const mapped = staging.getMappedRange(0, end);
    for (const [index, { size, target }] of downloads.entries()) {
      this.#engine.bytes(target).set(new Uint8Array(mapped, places[index], size));
    }
    staging.unmap();
  }
}
