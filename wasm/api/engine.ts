// One instance of the binary, with its memory. It holds one model.
import { type ErrorCode, fail, messageOf } from './error.js';
import { decodeText, now } from './host.js';

/** Signed, as wasm returns it: `>>> 0` makes it an offset. */
export type Pointer = number;

/** The functions of wasm/exports.c. A failure returns 0. */
export interface Exports {
  _initialize?(): void;
  takeError(): number;
  errorMessage(): Pointer;
  limitMemory(bytes: number): void;
  allocate(bytes: number): Pointer;
  release(block: Pointer): void;
  setThreads(count: number): void;
  serve(index: number): void;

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

export class Engine {
  readonly exports: Exports;
  readonly memory: WebAssembly.Memory;
  #words: Uint32Array = new Uint32Array();

  constructor(exports: Exports, memory: WebAssembly.Memory) {
    this.exports = exports;
    this.memory = memory;
  }

  static async create(module: WebAssembly.Module, maxMemory = Infinity): Promise<Engine> {
    const shared = WebAssembly.Module.imports(module).some(({ name }) => name === 'wakeWorkers');
    // The engine counts what it allocates; the maximum bounds the gaps between the blocks too.
    const maximum = Math.min(MAX_PAGES, INITIAL_PAGES + Math.ceil((maxMemory * 2) / PAGE_SIZE));
    let memory: WebAssembly.Memory;
    try {
      memory = new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared });
    } catch (error) {
      const advice = 'dispose of models that are no longer needed';
      fail('OUT_OF_MEMORY', `no room for another model (${messageOf(error)}): ${advice}`, error);
    }
    const env = { memory, now, wakeWorkers() {} };
    const exports = (await WebAssembly.instantiate(module, { env })).exports as unknown as Exports;
    exports._initialize?.();
    exports.limitMemory(Math.min(maxMemory, 2 ** 32 - 1));
    return new Engine(exports, memory);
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

  /** Passes a call's result on, or throws the engine's error if it is 0. */
  check(result: number): number {
    if (result) return result;
    const code = CODES[this.exports.takeError() - 1] ?? 'RUN_FAILED';
    return fail(code, this.text(this.exports.errorMessage()));
  }
}
