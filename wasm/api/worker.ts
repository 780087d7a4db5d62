// linnet-onnx/worker: the same API, with each model in a worker of its own.
import { compile } from './binary.js';
import { classOf, fail, LinnetError, messageOf } from './error.js';
import { abortable } from './host.js';
import { loadFrom } from './load/cache-hook.js';
import { refuseGpu } from './load/device.js';
import { loadWithFallback } from './load/fallback.js';
import { type Files, SourceFiles } from './load/files.js';
import type { Reader } from './load/source.js';
import { checkLoadOptions, checkRunOptions, checkSignal } from './options.js';
import { DECODING, type DecodingOptions } from './run/decoding.js';
import { copyOfFeed } from './run/feeds.js';
import { type Hold, type Keeper, Kept, mapTensors } from './run/kept.js';
import { type AnyWorker, blobWorker, listen, nodeWorker } from './threads/spawn.js';
import type {
  AsyncModel,
  Feeds,
  Inspection,
  InspectOptions,
  LoadOptions,
  ModelInfo,
  RunOptions,
  Source,
} from './types.js';
import {
  Channel,
  type KeptName,
  type Message,
  type PageSide,
  type RemoteOptions,
  type WorkerSide,
} from './worker/channel.js';

export { type ErrorCode, LinnetError } from './error.js';
export { toFloat32 } from './run/to-float32.js';
export type * from './types.js';

/** For hosts without a bundler. Found by way of a binary, so that bundlers do not copy it twice. */
function hostScript(): URL {
  return new URL('worker-host.js', new URL('./linnet-simd.wasm', import.meta.url));
}

const LAUNCHERS: (() => AnyWorker)[] = [
  () =>
    nodeWorker(hostScript) ??
    // Bundlers recognise exactly this form.
    new Worker(new URL('./worker-host.js', import.meta.url), { type: 'module' }),
  () => blobWorker(`import ${JSON.stringify(hostScript())}`),
];

class Connection implements Keeper {
  #worker: AnyWorker | undefined;
  #channel!: Channel<WorkerSide>;
  #closed = false;
  #lastRun = 0;
  /** Kept tensors that the worker has yet to be told to dispose of. */
  readonly #released: number[] = [];

  async start(page: PageSide): Promise<void> {
    let failure: unknown;
    for (const launcher of LAUNCHERS) {
      try {
        if (!this.#closed) await this.#launch(launcher(), page);
        return;
      } catch (error) {
        this.#worker?.terminate();
        failure ??= error;
      }
    }
    fail('FETCH_FAILED', `the model's worker did not start: ${messageOf(failure)}`, failure);
  }

  #launch(worker: AnyWorker, page: PageSide): Promise<void> {
    const channel = new Channel<WorkerSide>(worker, page);
    this.#worker = worker;
    this.#channel = channel;
    return new Promise((resolve, reject) => {
      const onMessage = (message: Message | 0) => (message ? channel.receive(message) : resolve());
      listen(worker, onMessage, (reason) => {
        reject(reason);
        const message = `the model's worker died (${messageOf(reason)}); load the model again`;
        channel.close(new LinnetError('RUN_FAILED', message, { cause: reason }));
        worker.terminate();
      });
    });
  }

  /** Node waits for the worker only while there is a call to answer. */
  call: Channel<WorkerSide>['call'] = (method, ...parameters) => {
    const worker = this.#worker as AnyWorker;
    if ('ref' in worker) worker.ref();
    return this.#channel.call(method, ...parameters).finally(() => {
      if ('ref' in worker && this.#channel.isIdle) worker.unref();
    });
  };

  read({ id }: Hold) {
    return this.call('readKept', id);
  }

  /** A step of a language model releases dozens, and one message serves them all. */
  release({ id }: Hold): void {
    if (this.#released.push(id) === 1) Promise.resolve().then(() => this.#sendReleased());
  }

  #sendReleased(): void {
    if (this.#released.length) this.call('disposeKept', this.#released.splice(0)).catch(() => {});
  }

  #adopt(output: Required<KeptName> | null, signal: AbortSignal | undefined): unknown {
    if (!output?.keptId) return output;
    const { keptId: id, type, dims } = output;
    const kept = new Kept({ keeper: this, id, type, dims, users: 1 });
    // The run ended before the worker heard of that, and nobody will see its outputs.
    if (signal?.aborted) kept.dispose();
    return kept;
  }

  async run(method: 'run' | 'profile', feeds: Feeds = {}, options?: DecodingOptions) {
    const { signal, outputs, keep, [DECODING]: decoding } = options ?? {};
    checkRunOptions(options);
    checkSignal(signal);
    const id = ++this.#lastRun;
    const copies = Object.entries(feeds ?? {}).map(([name, feed]) => [
      name,
      copyOfFeed(feed, (tensor) => ({ keptId: Kept.fed(name, tensor, this).id })),
    ]);
    // The worker says what is wrong with anything but an object.
    const sent = classOf(feeds) === 'Object' ? Object.fromEntries(copies) : copyOfFeed(feeds);
    this.#sendReleased();
    try {
      const result = this.call('run', id, method, sent, {
        outputs,
        keep,
        [DECODING]: decoding,
      }).then((values) => mapTensors(values, (output) => this.#adopt(output, signal)));
      return (await abortable(result, signal)) as never;
    } catch (error) {
      if (signal?.aborted) this.call('abort', id).catch(() => {});
      if (signal?.aborted || error instanceof LinnetError) throw error;
      return fail('INVALID_INPUT', `the feeds cannot be sent: ${messageOf(error)}`, error);
    }
  }

  close = (): void => {
    this.#closed = true;
    this.#channel?.close(new LinnetError('DISPOSED', 'the model has been disposed of'));
    this.#worker?.terminate();
  };
}

/** A worker of Node's brings its own Dawn, but only for a program that has given itself a GPU. */
function deviceInWorker({ device }: LoadOptions): RemoteOptions['device'] {
  if (globalThis.navigator?.gpu) return device as RemoteOptions['device'];
  return device === 'gpu' ? refuseGpu('this host has no navigator.gpu') : 'cpu';
}

/** Starts a worker, and hands it the model piece by piece. */
async function open(method: 'load' | 'inspect', files: Files, options: LoadOptions) {
  checkSignal(options.signal);
  const { signal, onProgress, wasm, threads, optimize, maxMemory } = options;
  const operators = { ...options.operators };
  const loading = new AbortController();
  const abort = () => loading.abort(signal?.reason);
  signal?.addEventListener('abort', abort);
  // The download begins while the worker starts.
  let reader = files.open(null, loading.signal);
  const closeReader = () => reader.then((done: Reader) => done.close?.()).catch(() => {});

  // The worker would pass on only the text of an error, but a Request aborts with any reason.
  const stop = (error: unknown): never => {
    if (!(error instanceof LinnetError)) loading.abort(error);
    throw error;
  };

  const page: PageSide = {
    async open(location) {
      if (location !== null) {
        closeReader();
        reader = files.open(location, loading.signal);
      }
      const { size, place } = await reader.catch(stop);
      return { size, place: place?.toString() };
    },
    async read(position, size) {
      const piece = new Uint8Array(size);
      return piece.subarray(0, await reader.then((file) => file.read(piece, position)).catch(stop));
    },
    operate: async (key, ...parameters) =>
      copyOfFeed(await operators[key]?.(...parameters)) as never,
    progress(progress) {
      try {
        if (!loading.signal.aborted) onProgress?.(progress);
      } catch (error) {
        loading.abort(error);
      }
    },
  };

  const connection = new Connection();
  try {
    const started = Promise.all([wasm && compile(wasm), connection.start(page), reader]);
    const [module] = await abortable(started, loading.signal);
    const remote: RemoteOptions = {
      operatorKeys: Object.keys(operators),
      threads,
      optimize,
      maxMemory,
    };
    if (method === 'load') remote.device = deviceInWorker(options);
    const result = connection.call(method, { ...remote, wasm: module || undefined });
    return [connection, await abortable(result, loading.signal)] as const;
  } catch (error) {
    connection.close();
    throw error;
  } finally {
    signal?.removeEventListener('abort', abort);
    closeReader();
  }
}

async function loadFiles(files: Files, options: LoadOptions): Promise<AsyncModel> {
  const [connection, info] = await open('load', files, options);
  return {
    ...(info as ModelInfo & Pick<AsyncModel, 'device'>),
    run: (feeds?: Feeds, runOptions?: RunOptions) => connection.run('run', feeds, runOptions),
    profile: (feeds, runOptions) => connection.run('profile', feeds, runOptions),
    dispose: connection.close,
    [Symbol.dispose]: connection.close,
  };
}

/** Reads a model into a new worker, which lives until the model is disposed of. */
export async function load(source: Source, options: LoadOptions = {}): Promise<AsyncModel> {
  checkLoadOptions(options);
  if (typeof options.device === 'object') {
    const advice = "pass 'gpu', or load the model on this thread";
    fail('INVALID_INPUT', `option device: a GPUDevice cannot be sent to a worker; ${advice}`);
  }
  return loadWithFallback(source, options, (from, chosen) => loadFrom(from, chosen, loadFiles));
}

/** Describes a model without keeping its weights, even one that cannot run here. */
export async function inspect(source: Source, options: InspectOptions = {}): Promise<Inspection> {
  checkLoadOptions(options);
  const [connection, inspection] = await open('inspect', new SourceFiles(source, options), options);
  connection.close();
  return inspection as Inspection;
}
