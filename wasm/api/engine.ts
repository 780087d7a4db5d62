// One instance of the WebAssembly binary, with its memory. It holds one model.
import {
  type Imports,
  type Exports as OwnExports,
  type Pointer,
  Status,
  type Step,
} from './abi.js';
import { type ErrorCode, fail, failBy, messageOf } from './error.js';
import type { Player } from './gpu/player.js';
import { decodeText, encodeText, hastenCollection, now } from './host.js';
import { createMemory, writeNumbers } from './memory.js';
import { parseNumber } from './number.js';
import type { Checked } from './run/feeds.js';
import type { Run } from './run/plan.js';
import {
  detachWorkers,
  giveUpOnWorkers,
  type ModelInstance,
  newModelInstance,
  wake,
} from './threads/pool.js';
import { awaitPieces, Stall } from './threads/stall.js';

export type { Pointer };

/** With the two functions that Emscripten's linker adds. */
export interface Exports extends OwnExports {
  _initialize?(): void;
  _emscripten_stack_restore(top: Pointer): void;
}

const ERROR_CODES: Partial<Record<Status, ErrorCode>> = {
  [Status.InvalidModel]: 'INVALID_MODEL',
  [Status.Unsupported]: 'UNSUPPORTED',
  [Status.InvalidInput]: 'INVALID_INPUT',
  [Status.OutOfMemory]: 'OUT_OF_MEMORY',
  [Status.Limit]: 'LIMIT',
};

/** Of each worker. Pages that are never touched cost nothing. */
const STACK_SIZE = 256 * 1024;
/** A memory above this size is worth a garbage collection of its own. */
const LARGE_MEMORY = 32 * 2 ** 20;
/** Where a shared memory cannot be this large, one thread is better than a model that may not fit. */
const LEAST_SHARED_MEMORY = 2 ** 30;

/** Workers hold on to the memory of a model that was dropped without being disposed of. */
const dropped = new FinalizationRegistry(detachWorkers);

/** Weakly, as the pool holds the instance, and would keep a dropped model alive. */
const players = new WeakMap<ModelInstance, WeakRef<Player>>();

function importsOf(instance: ModelInstance): WebAssembly.Imports {
  const player = () => players.get(instance)?.deref();
  const env: Imports & { memory: WebAssembly.Memory } = {
    memory: instance.memory,
    now,
    wakeWorkers: () => wake(instance),
    awaitWorkers: awaitPieces.bind(undefined, instance),
    writeFeed(input: number, start: Pointer) {
      const feed = instance.run?.feeds.find(({ index }) => index === input);
      writeNumbers(instance.memory, start, feed?.value as Checked);
    },
    parseNumber(text: Pointer, size: number, value: Pointer) {
      const { buffer } = instance.memory;
      const number = parseNumber(decodeText(new Uint8Array(buffer, text >>> 0, size)));
      new DataView(buffer).setFloat64(value >>> 0, number ?? 0, true);
      return number !== undefined;
    },
    createBuffer: (size: number) => player()?.createBuffer(size) ?? 0,
    writeBuffer: (id: number, offset: number, source: Pointer, size: number) =>
      player()?.writeBuffer(id, offset, source, size),
    destroyBuffer: (id: number, afterCommands: number) =>
      player()?.destroyBuffer(id, afterCommands),
  };
  return { env: { ...env } };
}

export class Engine {
  /** These two are replaced when the engine moves. Pointers stay good. */
  exports!: Exports;
  memory!: WebAssembly.Memory;
  /** Holds the buffers of a model that is on the GPU. */
  player: Player | undefined;
  #instance!: ModelInstance;
  #words: Uint32Array = new Uint32Array();

  constructor(instance: ModelInstance) {
    this.#useInstance(instance);
  }

  /** `unthreaded` gives the binary to use where the host refuses the memory that threads need. */
  static async create(
    module: WebAssembly.Module,
    threads: number,
    maxMemory = Infinity,
    unthreaded?: () => WebAssembly.Module | Promise<WebAssembly.Module>,
  ): Promise<Engine> {
    const shared = WebAssembly.Module.imports(module).some(({ name }) => name === 'wakeWorkers');
    const workers = shared ? threads - 1 : 0;
    const limit = maxMemory + workers * STACK_SIZE;
    let instance: ModelInstance | undefined;
    try {
      const least = shared && unthreaded ? LEAST_SHARED_MEMORY : undefined;
      instance = newModelInstance(module, createMemory(limit, shared, least), limit, workers);
      instance.exports = (await WebAssembly.instantiate(module, importsOf(instance)))
        .exports as never;
      instance.exports._initialize?.();
      instance.exports.setThreads(1);
    } catch (error) {
      if (!instance && shared && unthreaded) return Engine.create(await unthreaded(), 1, maxMemory);
      const reason = messageOf(error);
      // Only a wrong binary fails to link, or lacks an export. Hosts differ in what else they throw.
      const isWrongBinary = [WebAssembly.LinkError, WebAssembly.RuntimeError, TypeError].some(
        (kind) => error instanceof kind,
      );
      if (!instance || !isWrongBinary) {
        const advice = 'dispose of models that are no longer needed';
        fail('OUT_OF_MEMORY', `no room for another model (${reason}): ${advice}`, error);
      }
      fail('UNSUPPORTED', `the binary is not Linnet's, or cannot run here: ${reason}`, error);
    }
    const { exports, stackTops } = instance;
    while (stackTops.length < workers) {
      const stack = exports.allocate(STACK_SIZE) || fail('OUT_OF_MEMORY', 'no room for threads');
      stackTops.push(stack + STACK_SIZE);
    }
    exports.limitMemory(Math.min(limit, 2 ** 32 - 1));
    return new Engine(instance);
  }

  attach(player: Player): void {
    this.player = player;
    players.set(this.#instance, new WeakRef(player));
  }

  #useInstance(instance: ModelInstance): void {
    this.exports = instance.exports;
    this.memory = instance.memory;
    this.#instance = instance;
    if (this.isThreaded) dropped.register(this, instance, this);
  }

  get isThreaded(): boolean {
    return this.#instance.stackTops.length > 0;
  }

  /**
   * Goes on with a run. Worker threads help only within this call, because a run can be started
   * again if one of them stalls, and a load cannot.
   */
  resume(milliseconds: number, run: Run): Step {
    const instance = this.#instance;
    const { exports, stackTops } = instance;
    instance.run = run;
    exports.setThreads(run.remedies.has('one thread') ? 1 : stackTops.length + 1);
    try {
      return this.check(exports.resume(milliseconds));
    } catch (error) {
      if (!(error instanceof Stall)) throw error;
      this.#move(error.copy);
      return failBy('thread', 'RUN_FAILED', 'a worker thread stopped in this run; run it again');
    } finally {
      instance.run = undefined;
      this.exports.setThreads(1);
    }
  }

  /** Leaves the old memory to a worker that may still write to it. */
  #move(copy: WebAssembly.Memory): void {
    const { module, limit, stackTops } = this.#instance;
    const instance = { ...newModelInstance(module, copy, limit, stackTops.length), stackTops };
    instance.exports = new WebAssembly.Instance(module, importsOf(instance)).exports as never;
    instance.exports.resetThreads();
    giveUpOnWorkers(this.#instance);
    this.#detachWorkers();
    this.#useInstance(instance);
    if (this.player) this.attach(this.player);
  }

  close(): void {
    this.player?.close();
    this.#detachWorkers();
  }

  /** Lets go of the memory, which the garbage collector then gives back. */
  #detachWorkers(): void {
    dropped.unregister(this);
    detachWorkers(this.#instance);
    if (this.memory.buffer.byteLength > LARGE_MEMORY) hastenCollection();
  }

  /** The memory as 32-bit words, good until the next call that may allocate. */
  get words(): Uint32Array {
    const { buffer } = this.memory;
    if (this.#words.buffer !== buffer) this.#words = new Uint32Array(buffer);
    return this.#words;
  }

  /** A reader of the struct at an address, whose fields are named by the layouts of abi.ts. */
  struct(start: Pointer): (field: number) => number {
    return (field) => this.words[(start >>> 2) + field] as number;
  }

  /** Passes a C string to `use`, and frees it afterwards. */
  withText<Result>(text: string, use: (start: Pointer) => Result): Result {
    const bytes = encodeText(`${text}\0`);
    const start = this.check(this.exports.allocate(bytes.length));
    this.bytes(start).set(bytes);
    try {
      return use(start);
    } finally {
      this.exports.release(start);
    }
  }

  bytes(start: Pointer, size?: number): Uint8Array {
    return new Uint8Array(this.memory.buffer, start >>> 0, size);
  }

  text(start: Pointer): string {
    const bytes = this.bytes(start);
    return decodeText(bytes.subarray(0, bytes.indexOf(0)));
  }

  /** Why the engine trapped. It leaves an error if it did so on purpose. */
  crashReason(trap: unknown): string {
    return this.exports.takeError() ? this.text(this.exports.errorMessage()) : messageOf(trap);
  }

  /** Passes a call's result on, or throws the engine's error if it is 0. */
  check(result: number): number {
    if (result) return result;
    const code = ERROR_CODES[this.exports.takeError()] ?? 'RUN_FAILED';
    return fail(code, this.text(this.exports.errorMessage()));
  }
}
