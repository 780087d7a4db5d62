// Loads a model from its stored copy if that is current, and else downloads and stores it.
// Whatever goes wrong with the store costs a download, never the load.
import { fail, type LinnetError, messageOf } from '../error.js';
import { abortable } from '../host.js';
import { beside } from '../load/beside.js';
import type { Attempt } from '../load/cache-hook.js';
import { type Files, SourceFiles } from '../load/files.js';
import { isFile, originOf, settle } from '../load/source.js';
import { warnOnce } from '../options.js';
import type { LoadOptions, ReadySource, Source } from '../types.js';
import { Copy, type StoredFile } from './copy.js';
import { Recording } from './recording.js';
import { openStore, type Store } from './store.js';
import { canTellChange, isUnchanged, keyOf, probe } from './version.js';

interface Loaded {
  dispose(): void;
}

const warnUnkept = (error: unknown) => warnOnce(`a model is not cached: ${messageOf(error)}`);

/** The browser's own cache could answer with an older version of one of the files. */
function bypassingHttpCache(source: ReadySource): ReadySource {
  const { place, request, response } = originOf(source);
  if (response || !keyOf(source)) return source;
  return new Request(request ?? (place as URL), { cache: 'no-store' });
}

class CachedLoad<Model extends Loaded> {
  readonly #source: ReadySource;
  readonly #signal: AbortSignal | undefined;
  readonly #attempt: Attempt<Model>;
  readonly #callers: SourceFiles;
  readonly #network: SourceFiles;
  /** What `externalData` has given and nothing has read yet. */
  readonly #unread = new Map<string, Promise<ReadySource | undefined>>();

  constructor(source: ReadySource, options: LoadOptions, attempt: Attempt<Model>) {
    this.#source = source;
    this.#signal = options.signal;
    this.#attempt = attempt;
    this.#callers = new SourceFiles(source, options);
    this.#network = new SourceFiles(bypassingHttpCache(source), {
      externalData: async (location) => {
        const given = await this.#given(location).finally(() => this.#unread.delete(location));
        return given && bypassingHttpCache(given);
      },
    });
  }

  #given(location: string): Promise<ReadySource | undefined> {
    const given = this.#unread.get(location) ?? this.#callers.given(location, this.#signal);
    this.#unread.set(location, given);
    return given;
  }

  /** Whether no server that answers has another version of any of the files. */
  async #isCurrent({ files: [model, ...weights] }: Copy): Promise<boolean> {
    const answer = await probe(this.#source, model.version, this.#signal);
    if (answer && !isUnchanged(answer, model.version)) return false;
    const origin = { ...originOf(this.#source), response: answer };
    const check = async ({ location, url, version }: StoredFile) => {
      const given = await this.#given(location as string);
      if (given && keyOf(given) !== url) return false;
      if (!answer) return true;
      const source = given ?? beside(origin, location as string).find((at) => keyOf(at) === url);
      if (!source) return false;
      const response = await probe(source, version, this.#signal);
      return !response || isUnchanged(response, version);
    };
    // A function that needs the network to give a source fails while offline.
    const verdicts = await Promise.all(weights.map((file) => check(file).catch(() => true)));
    this.#signal?.throwIfAborted();
    return verdicts.every(Boolean);
  }

  /** Null if the copy is out of date, damaged or partly gone. */
  async fromCopy(copy: Copy): Promise<Model | null> {
    if (!(await this.#isCurrent(copy))) return null;
    let isDamaged = false;
    const damaged = (error: unknown): never => {
      isDamaged = true;
      throw error;
    };
    const byLocation = new Map(copy.files.map((file) => [file.location, file]));
    const open: Files['open'] = async (location, signal) => {
      const file = byLocation.get(location);
      if (!file) {
        const given = await this.#given(location as string);
        if (given && !keyOf(given)) return this.#network.open(location, signal);
        return damaged(new Error(`the copy lacks ${location}`));
      }
      const stored = await copy.open(file, signal).catch(damaged);
      const read = async (target: Uint8Array, position: number) => {
        const count = await stored.read(target, position);
        return count || position >= file.size ? count : fail('FETCH_FAILED', 'the copy is cut off');
      };
      return { size: file.size, close: stored.close, read: (...at) => read(...at).catch(damaged) };
    };
    try {
      const model = await this.#attempt({ open });
      for (const pending of [this.#source, ...this.#unread.values()]) {
        (async () => originOf((await pending) ?? '').response?.body?.cancel())().catch(() => {});
      }
      return model;
    } catch (error) {
      this.#signal?.throwIfAborted();
      if (isDamaged || (error as LinnetError)?.code === 'INVALID_MODEL') return null;
      throw error;
    }
  }

  /** Whether the server replaced the model while its weights were on their way. */
  async #wasOvertaken({ files: [model, ...weights] }: Copy): Promise<boolean> {
    if (!weights.length || !canTellChange(model.version)) return false;
    const answer = await probe(this.#source, model.version, this.#signal);
    return !!answer?.ok && !isUnchanged(answer, model.version);
  }

  async fromNetwork(store: Store, key: string, isRetry = false): Promise<Model> {
    const copy = await Copy.create(store, key).catch(warnUnkept);
    if (!copy) return this.#attempt(this.#network);
    const recording = new Recording(this.#network, copy);
    let model: Model | undefined;
    let finished: Promise<void> | undefined;
    try {
      model = await this.#attempt(recording);
      const isMixed = await this.#wasOvertaken(copy);
      finished = recording.finish(!isMixed).catch(warnUnkept);
      await abortable(finished, this.#signal);
      // Twice in a row, it is more likely that the server's ETags are never the same.
      if (!isMixed || isRetry) return model;
      model.dispose();
    } catch (error) {
      model?.dispose();
      const isMixed = !model && !isRetry && (await this.#wasOvertaken(copy).catch(() => false));
      if (!finished) await recording.finish(false).catch(() => {});
      if (!isMixed) throw error;
    }
    return this.fromNetwork(store, key, true);
  }
}

export async function loadThroughCache<Model extends Loaded>(
  pending: Source,
  options: LoadOptions,
  attempt: Attempt<Model>,
): Promise<Model> {
  const source = await settle(pending, options.signal);
  const key = keyOf(source);
  const { place } = originOf(source);
  if (!key && !(place && isFile(place))) warnUnkept('it does not come from an HTTP GET');
  const store = key && (await openStore().catch(warnUnkept));
  if (!key || !store) return attempt(new SourceFiles(source, options));
  const load = new CachedLoad(source, options, attempt);
  const [copy] = await Copy.all(store, key).catch(() => []);
  return (copy && (await load.fromCopy(copy))) ?? load.fromNetwork(store, key);
}
