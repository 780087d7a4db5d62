// Calls between a page and the worker that holds its model, in both directions.
import { LinnetError, messageOf } from '../error.js';
import type { Reader } from '../load/source.js';
import type { InternalOptions } from '../run/internal.js';
import type { Reclaim } from '../run/reclaim.js';
import type {
  Device,
  Feeds,
  Inspection,
  LoadOptions,
  ModelInfo,
  Operator,
  Progress,
  Tensor,
} from '../types.js';

/** The page keeps the sources, and reads them for the worker. */
export interface RemoteOptions extends Pick<LoadOptions, 'threads' | 'optimize' | 'maxMemory'> {
  device?: Device | 'auto';
  wasm?: WebAssembly.Module;
  /** The functions stay on the page. */
  operatorKeys: string[];
}

/** What crosses in place of a kept tensor. */
export interface KeptName extends Partial<Pick<Tensor, 'type' | 'dims'>> {
  keptId: number;
  /** See `Kept.view`. */
  crop?: readonly number[];
}

export interface WorkerSide {
  load(options: RemoteOptions): Promise<ModelInfo>;
  inspect(options: RemoteOptions): Promise<Inspection>;
  run(id: number, method: 'run' | 'profile', feeds?: Feeds, options?: InternalOptions): unknown;
  abort(id: number): void;
  readKept(id: number): Promise<Tensor>;
  disposeKept(ids: number[]): void;
}

export interface PageSide {
  open(location: string | null): Promise<Pick<Reader, 'size' | 'place'>>;
  /** From the source that was opened last. */
  read(position: number, size: number): Promise<Uint8Array>;
  progress(progress: Progress): void;
  /** The page has the handles to the kept tensors, so only it can find those that are spare. */
  reclaim(method: Reclaim): Promise<void>;
  operate(key: string, ...parameters: Parameters<Operator>): ReturnType<Operator>;
}

/** Cloning an error would keep only its message. */
type SentError = Pick<LinnetError, 'code' | 'message' | 'fault'> & { feeds?: Feeds };

export type Message =
  | { id: number; method: string; parameters: unknown[] }
  | { id: number; result?: unknown; error?: SentError };

interface Port {
  postMessage(message: Message, transfer: ArrayBuffer[]): void;
}

type Methods<T> = { [Name in keyof T]: (...parameters: never[]) => unknown };

/** The buffers of the typed arrays in a message, which must own them whole. */
function buffersOf(value: unknown, found: Set<ArrayBuffer>): Set<ArrayBuffer> {
  if (ArrayBuffer.isView(value)) {
    found.add(value.buffer as ArrayBuffer);
  } else if (value && typeof value === 'object') {
    for (const item of Object.values(value)) buffersOf(item, found);
  }
  return found;
}

export class Channel<Remote extends Methods<Remote>> {
  readonly #port: Port;
  readonly #local: object;
  readonly #pending = new Map<number, [(result: never) => void, (error: unknown) => void]>();
  #lastId = 0;
  #closed: LinnetError | undefined;

  constructor(port: Port, local: WorkerSide | PageSide) {
    this.#port = port;
    this.#local = local;
  }

  get isIdle(): boolean {
    return !this.#pending.size;
  }

  /** Gives the typed arrays among the parameters away. */
  call<Name extends keyof Remote & string>(
    method: Name,
    ...parameters: Parameters<Remote[Name]>
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.#closed) return reject(this.#closed);
      const id = ++this.#lastId;
      this.#send({ id, method, parameters });
      this.#pending.set(id, [resolve, reject]);
    });
  }

  async receive(message: Message): Promise<void> {
    const { id } = message;
    if ('method' in message) {
      try {
        const method = Reflect.get(this.#local, message.method);
        this.#send({ id, result: await method(...message.parameters) });
      } catch (error) {
        const {
          code = 'RUN_FAILED',
          fault,
          feeds,
        }: Partial<SentError> = error instanceof LinnetError ? error : {};
        const details = fault && { fault, ...(feeds && { feeds }) };
        this.#send({ id, error: { code, message: messageOf(error), ...details } });
      }
    } else {
      const [resolve, reject] = this.#pending.get(id) ?? [];
      this.#pending.delete(id);
      if (!message.error) return resolve?.(message.result as never);
      const { code, message: text, ...details } = message.error;
      reject?.(Object.assign(new LinnetError(code, text), details));
    }
  }

  /** Rejects every call, pending or to come. */
  close(reason: LinnetError): void {
    this.#closed ??= reason;
    for (const [, reject] of this.#pending.values()) reject(reason);
    this.#pending.clear();
  }

  #send(message: Message): void {
    this.#port.postMessage(message, [...buffersOf(message, new Set())]);
  }
}
