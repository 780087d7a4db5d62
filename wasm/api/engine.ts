// One instance of the binary, with its memory. It holds one model.
import { type ErrorCode, fail, messageOf } from './error.js';
import { decodeText, hastenCollection, now } from './host.js';
import { leave, type Member, wake } from './threads/pool.js';

/** Signed, as wasm returns it: `>>> 0` makes it an offset. */
export type Pointer = number;

/** The functions of wasm/binding/exports.c. A failure returns 0. */
export interface Exports {
  _initialize?(): void;
  _emscripten_stack_restore(top: Pointer): void;
  takeError(): number;
  errorMessage(): Pointer;
  limitMemory(bytes: number): void;
  allocate(bytes: number): Pointer;
  release(block: Pointer): void;
  setThreads(count: number): void;
  serve(index: number): void;
  abandon(): void;

  nextDims(): Pointer;
  newTensor(type: number, rank: number): Pointer;
  releaseTensor(tensor: Pointer): void;
  tensorType(tensor: Pointer): number;
  tensorRank(tensor: Pointer): number;
  tensorDims(tensor: Pointer): Pointer;
  tensorData(tensor: Pointer): Pointer;
  decodeTensor(tensor: Pointer): void;
  encodeTensor(tensor: Pointer): Pointer;
  roundTensor(tensor: Pointer, type: number): Pointer;
  newString(size: number): Pointer;

  open(inspectOnly: boolean): number;
  read(bytes: Pointer, size: number): number;
  parse(): number;
  describe(): Pointer;
  external(index: number): Pointer;
  prepare(optimize: boolean): number;

  feed(input: number, tensor: Pointer): void;
  want(output: number): void;
  start(profile: boolean): number;
  resume(milliseconds: number): number;
  output(output: number): Pointer;
  profile(): Pointer;
  end(): void;
}

// In the order of ln_status, from 1.
const CODES: ErrorCode[] = [
  'INVALID_MODEL',
  'UNSUPPORTED',
  'INVALID_INPUT',
  'RUN_FAILED',
  'OUT_OF_MEMORY',
  'LIMIT',
];

const PAGE_SIZE = 65536;
const INITIAL_PAGES = 16;
const MAX_PAGES = 65536;
/** Of each worker. Pages that are never touched cost nothing. */
const STACK_SIZE = 256 * 1024;
/** A memory above this size is worth a garbage collection of its own. */
const LARGE_MEMORY = 32 * 2 ** 20;

function createMemory(maxBytes: number, shared: boolean): WebAssembly.Memory {
  // The engine counts what it allocates; the maximum bounds the gaps between the blocks too.
  const maximum = Math.min(MAX_PAGES, INITIAL_PAGES + Math.ceil((maxBytes * 2) / PAGE_SIZE));
  return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared });
}

/** Workers hold on to the memory of a model that was dropped without being disposed of. */
const dropped = new FinalizationRegistry(leave);

export class Engine {
  readonly exports: Exports;
  readonly memory: WebAssembly.Memory;
  readonly #member: Member;
  #words: Uint32Array = new Uint32Array();

  constructor(member: Member) {
    this.exports = member.exports;
    this.memory = member.memory;
    this.#member = member;
    if (member.stackTops.length) dropped.register(this, member, this);
  }

  static async create(module: WebAssembly.Module, threads: number, maxMemory = Infinity) {
    const shared = WebAssembly.Module.imports(module).some(({ name }) => name === 'wakeWorkers');
    const workers = shared ? threads - 1 : 0;
    const limit = maxMemory + workers * STACK_SIZE;
    const member = { module, stackTops: [] as number[] } as Member;
    try {
      member.memory = createMemory(limit, shared);
      const env = { memory: member.memory, now, wakeWorkers: () => wake(member) };
      member.exports = (await WebAssembly.instantiate(module, { env })).exports as never;
      member.exports._initialize?.();
      member.exports.setThreads(workers + 1);
    } catch (error) {
      const reason = messageOf(error);
      if (error instanceof RangeError || /memory$/.test(reason)) {
        const advice = 'dispose of models that are no longer needed';
        fail('OUT_OF_MEMORY', `no room for another model (${reason}): ${advice}`, error);
      }
      fail('UNSUPPORTED', `the binary is not Linnet's, or cannot run here: ${reason}`, error);
    }
    const { exports, stackTops } = member;
    while (stackTops.length < workers) {
      const stack = exports.allocate(STACK_SIZE) || fail('OUT_OF_MEMORY', 'no room for threads');
      stackTops.push(stack + STACK_SIZE);
    }
    exports.limitMemory(Math.min(limit, 2 ** 32 - 1));
    return new Engine(member);
  }

  /** Lets go of the memory, which the garbage collector then gives back. */
  close(): void {
    dropped.unregister(this);
    leave(this.#member);
    if (this.memory.buffer.byteLength > LARGE_MEMORY) hastenCollection();
  }

  /** The memory as 32-bit words, good until the next call that may allocate. */
  get words(): Uint32Array {
    const { buffer } = this.memory;
    if (this.#words.buffer !== buffer) this.#words = new Uint32Array(buffer);
    return this.#words;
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
    const code = CODES[this.exports.takeError() - 1] ?? 'RUN_FAILED';
    return fail(code, this.text(this.exports.errorMessage()));
  }
}
