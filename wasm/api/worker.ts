// linnet-onnx/worker: the same API, with each model in a worker of its own.
import { compile } from './binary.js';
import { fail, LinnetError } from './error.js';
import { abortable } from './host.js';
import { loadFrom } from './load/cache-hook.js';
import { refuseGpu } from './load/device.js';
import { loadWithFallback } from './load/fallback.js';
import { type Files, SourceFiles } from './load/files.js';
import type { Reader } from './load/source.js';
import { checkLoadOptions, checkSignal } from './options.js';
import { copyOfFeed } from './run/feeds.js';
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
import type { PageSide, RemoteOptions } from './worker/channel.js';
import { Connection } from './worker/connection.js';

export { type ErrorCode, LinnetError } from './error.js';
export { toFloat32 } from './run/to-float32.js';
export type * from './types.js';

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
    reclaim: (method) => connection.reclaim(method),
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
