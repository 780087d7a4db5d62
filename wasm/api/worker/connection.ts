// The page's end of a model in a worker: starts the worker, sends it runs, and stands in for the
// keeper of its kept tensors, which cross as numbers.
import { classOf, fail, LinnetError, messageOf } from '../error.js';
import { abortable } from '../host.js';
import { checkRunOptions, checkSignal } from '../options.js';
import { copyOfFeed } from '../run/feeds.js';
import { EXTENSION, type InternalOptions, RETURN_FEEDS } from '../run/internal.js';
import { type Hold, type Keeper, Kept, letGo, mapTensors } from '../run/kept.js';
import { collectGarbage, type Reclaim } from '../run/reclaim.js';
import { type AnyWorker, blobWorker, listen, nodeWorker } from '../threads/spawn.js';
import type { Feeds, KeptTensor } from '../types.js';
import { Channel, type KeptName, type Message, type PageSide, type WorkerSide } from './channel.js';

/** For hosts without a bundler. Found by way of a binary, so that bundlers do not copy it twice. */
function hostScript(): URL {
  return new URL('worker-host.js', new URL('./linnet-simd.wasm', import.meta.url));
}

const LAUNCHERS: (() => AnyWorker)[] = [
  () =>
    nodeWorker(hostScript) ??
    // Bundlers recognise exactly this form.
    new Worker(new URL('./worker-host.js', import.meta.url), { type: 'module' }),
  // On an isolated page, WebKit lets a worker import from another origin only dynamically.
  () => blobWorker(`import(${JSON.stringify(hostScript())}).catch(reportError)`),
];

export class Connection implements Keeper {
  evict?: () => boolean;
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

  #adopt(
    output: Required<Omit<KeptName, 'crop'>> | null,
    signal: AbortSignal | undefined,
  ): unknown {
    if (!output?.keptId) return output;
    const { keptId: id, type, dims } = output;
    const kept = new Kept({ keeper: this, id, type, dims, users: 0 });
    // The run ended before the worker heard of that, and nobody will see its outputs.
    if (signal?.aborted) kept.dispose();
    return kept;
  }

  /** The worker has heard of all that this frees by the time that it gets the answer. */
  async reclaim(method: Reclaim): Promise<void> {
    if (method === 'evict') this.evict?.();
    else await collectGarbage();
    this.#sendReleased();
  }

  /**
   * Copies the feeds, with a name in place of each of this model's kept tensors. Those of other
   * models are read, and their places are filled once `reads` have settled.
   */
  #encode(feeds: Feeds, holds: Hold[], reads: Promise<unknown>[]): Feeds {
    const encodeKept = (name: string, tensor: KeptTensor) => {
      const { hold, crop } = (tensor as Kept).use(`input "${name}": `);
      if (hold.keeper === this) {
        hold.users++;
        holds.push(hold);
        return { keptId: hold.id, crop };
      }
      const copy = {};
      const read = tensor.read().then((elements) => Object.assign(copy, elements));
      read.catch(() => {}); // a later feed may be refused before this is awaited
      reads.push(read);
      return copy;
    };
    // The worker says what is wrong with anything but an object.
    if (classOf(feeds) !== 'Object') return copyOfFeed(feeds) as Feeds;
    return Object.fromEntries(
      Object.entries(feeds).map(([name, feed]) => [
        name,
        copyOfFeed(feed, (tensor) => encodeKept(name, tensor)) as never,
      ]),
    );
  }

  async run(method: 'run' | 'profile', feeds: Feeds = {}, options?: InternalOptions) {
    const {
      signal,
      outputs,
      keep,
      [EXTENSION]: extension,
      [RETURN_FEEDS]: returns,
    } = options ?? {};
    checkRunOptions(options);
    checkSignal(signal);
    const id = ++this.#lastRun;
    const holds: Hold[] = [];
    const reads: Promise<unknown>[] = [];
    try {
      const sent = this.#encode(feeds, holds, reads);
      if (reads.length) await abortable(Promise.all(reads), signal);
      this.#sendReleased();
      const remote = { outputs, keep, [EXTENSION]: extension, [RETURN_FEEDS]: returns };
      const result = this.call('run', id, method, sent, remote).then((values) =>
        mapTensors(values, (output) => this.#adopt(output, signal)),
      );
      return (await abortable(result, signal)) as never;
    } catch (error) {
      if (signal?.aborted) this.call('abort', id).catch(() => {});
      if (signal?.aborted || error instanceof LinnetError) throw error;
      return fail('INVALID_INPUT', `the feeds cannot be sent: ${messageOf(error)}`, error);
    } finally {
      holds.forEach(letGo);
    }
  }

  close = (): void => {
    this.#closed = true;
    this.#channel?.close(new LinnetError('DISPOSED', 'the model has been disposed of'));
    this.#worker?.terminate();
  };
}
