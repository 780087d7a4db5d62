// Moves a model that was loaded with device 'auto' to the CPU if its GPU fails, during the load or
// later. The weights were only on that GPU, so the model is loaded again from its source. The
// caller holds a wrapper, which forwards to whichever model is current and retries the run that
// failed.
import { classOf, fail, failBy, LinnetError, messageOf } from '../error.js';
import { abortable } from '../host.js';
import { warnOnce } from '../options.js';
import { copyOfFeed } from '../run/feeds.js';
import { RETURN_FEEDS } from '../run/internal.js';
import { isKept, type Kept, mapTensors } from '../run/kept.js';
import type { AsyncModel, Feeds, LoadOptions, Model, RunOptions, Source } from '../types.js';
import { isGpuFailure } from './device.js';

type Loader<Loaded> = (source: Source, options: LoadOptions) => Promise<Loaded>;

/**
 * Whether a source can be read again later. Bytes cannot: the caller may reuse them once the load
 * has settled, and keeping a copy would double the memory.
 */
const canBeReadAgain = (source: unknown) =>
  /^(String|URL|Request|Blob|File)$/.test(classOf(source));

/** A Response can be read only once, so its URL takes its place. */
async function forRereading(pending: Source): Promise<Source> {
  const source = await pending;
  return (classOf(source) === 'Response' && (source as Response).url) || source;
}

async function onCpu<Loaded>(failure: LinnetError, load: () => Promise<Loaded>): Promise<Loaded> {
  warnOnce(`${failure.message}; the model moves to the CPU`);
  return load().catch((error) => {
    if (!(error instanceof LinnetError)) throw error;
    const message = `${failure.message}, and the model did not load again: ${messageOf(error)}`;
    return fail(failure.code, message, error);
  });
}

function withFallback<Loaded extends AsyncModel>(
  onGpu: Loaded,
  reload: () => Promise<Loaded>,
): Loaded {
  let current = onGpu;
  let failure: LinnetError | undefined;
  let moving: Promise<void> | undefined;
  let disposed = false;
  const keptOnGpu = new WeakSet<object>();
  const pending = new Set<Promise<unknown>>();

  async function move(cause: LinnetError): Promise<void> {
    // The runs that are still queued on the GPU must fail by themselves, to give their feeds back.
    Promise.allSettled(pending).then(() => onGpu.dispose());
    const model = await onCpu(cause, async () => {
      const again = await reload();
      const [before, now] = [onGpu, again].map(({ inputs, outputs, metadata }) =>
        JSON.stringify([inputs, outputs, metadata]),
      );
      if (before === now) return again;
      again.dispose();
      return fail('INVALID_MODEL', 'its file has changed');
    });
    if (disposed) model.dispose();
    else current = model;
  }

  async function call(method: 'run' | 'profile', given?: Feeds, options?: RunOptions) {
    // A retry needs the feeds as they were, though the caller may have changed its arrays since. A
    // failed run returns the feeds that its engine had copied, so only plain arrays are copied here
    // while the GPU is healthy.
    const copy = (feed: unknown) => (failure || Array.isArray(feed) ? copyOfFeed(feed) : feed);
    const copies = (feeds: Feeds) =>
      Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, copy(feed)])) as Feeds;
    let feeds = current === onGpu && classOf(given) === 'Object' ? copies(given as Feeds) : given;
    if (!failure) {
      const run = onGpu[method](feeds, { ...options, [RETURN_FEEDS]: true } as RunOptions);
      pending.add(run);
      try {
        const outputs = await run;
        mapTensors(outputs, (value: Kept) => isKept(value) && keptOnGpu.add(value.use().hold));
        return outputs;
      } catch (error) {
        if (!isGpuFailure(error)) throw error;
        failure ??= new LinnetError(error.code, error.message);
        feeds = { ...feeds, ...(error as { feeds?: Feeds }).feeds };
      } finally {
        pending.delete(run);
      }
    }
    if (current === onGpu && !disposed) {
      // If the network fails too, the next run tries again.
      moving ??= move(failure).finally(() => (moving = undefined));
      await abortable(moving, options?.signal);
    }
    const { code, message } = failure;
    mapTensors(feeds, (feed: Kept) => {
      if (!isKept(feed) || !keptOnGpu.has(feed.use().hold)) return;
      failBy('gpu', code, `${message}, and took the kept tensors with it`);
    });
    return current[method](feeds, options);
  }

  function dispose(): void {
    disposed = true;
    onGpu.dispose();
    current.dispose();
  }

  const { inputs, outputs, metadata } = onGpu;
  const runSync: Model['runSync'] = (feeds?: Feeds, options?: RunOptions) =>
    (current as AsyncModel as Model).runSync(feeds, options) as never;
  return {
    inputs,
    outputs,
    metadata,
    ...('runSync' in onGpu && { runSync }),
    get device() {
      return current.device;
    },
    run: call.bind(null, 'run'),
    profile: call.bind(null, 'profile'),
    dispose,
    [Symbol.dispose]: dispose,
  } as AsyncModel as Loaded;
}

export async function loadWithFallback<Loaded extends AsyncModel>(
  pending: Source,
  options: LoadOptions,
  load: Loader<Loaded>,
): Promise<Loaded> {
  if (options.device !== 'auto') return load(pending, options);
  let model: Loaded;
  try {
    model = await load(pending, options);
  } catch (error) {
    if (!isGpuFailure(error)) throw error;
    const source = await forRereading(pending);
    return onCpu(error, () => load(source, { ...options, device: 'cpu' }));
  }
  const source = await forRereading(pending);
  const sources = [source, ...Object.values(options.externalData ?? {})];
  if (model.device === 'cpu' || !sources.every(canBeReadAgain)) return model;
  const later: LoadOptions = {
    ...options,
    device: 'cpu',
    signal: undefined,
    onProgress: undefined,
  };
  return withFallback(model, () => load(source, later));
}
