// Loads a model from a stored copy if one may answer, and else downloads and stores it.
// Whatever goes wrong with the store costs a download, never the load.
import { fail, LinnetError, messageOf } from '../error.js';
import type { Attempt, Loaded } from '../load/cache-hook.js';
import { eitherSignal } from '../load/download.js';
import { type Files, SourceFiles } from '../load/files.js';
import { isFile, openSource, originOf, settle } from '../load/source.js';
import { warnOnce } from '../options.js';
import type { LoadOptions, Progress, ReadySource, Source } from '../types.js';
import { addressOf } from './address.js';
import { admit, standingIn } from './audience.js';
import { Copy, type StoredCopy, timeOf } from './copy.js';
import { FirstFormCopy, firstFormAddressOf } from './first-form.js';
import { digestOf } from './hash.js';
import { Integrity, type VerifiedReader } from './integrity.js';
import { type Answered, Recording } from './recording.js';
import { type Confirmations, ModelRequest } from './request.js';
import { takeTurn } from './sharing.js';
import { type Store, storeOf } from './store.js';
import { enforceBudget, tidy, unlessLocked } from './upkeep.js';

/** How often a model is downloaded while its server keeps replacing it. */
const DOWNLOADS = 4;

const warnUnkept = (error: unknown) => warnOnce(`a model is not cached: ${messageOf(error)}`);
const ignore = () => {};
const codeOf = (error: unknown) => (error instanceof LinnetError ? error.code : null);

class CachedLoad<Model extends Loaded> {
  readonly #store: Store = storeOf('v2');
  readonly #request: ModelRequest;
  readonly #address: string;
  /** The name of its lock, and the start of the ids of its copies. */
  readonly #model: string;
  readonly #options: LoadOptions;
  readonly #integrity: Integrity;
  readonly #guarded: Attempt<Model>;
  /** The bytes of another tab's download that have been reported. */
  #awaited = 0;

  constructor(
    source: ReadySource,
    options: LoadOptions,
    integrity: Integrity,
    attempt: Attempt<Model>,
  ) {
    this.#request = new ModelRequest(source, options, integrity);
    this.#address = addressOf(source) as string;
    this.#model = digestOf(this.#address);
    this.#options = options;
    this.#integrity = integrity;
    this.#guarded = attempt;
  }

  async load(): Promise<Model> {
    const model = await this.#fromCopyOrNetwork();
    await tidy(this.#store).catch(ignore);
    const { signal } = this.#options;
    if (signal?.aborted) model.dispose();
    signal?.throwIfAborted();
    return model;
  }

  async #fromCopyOrNetwork(): Promise<Model> {
    const known = new Set<string>();
    const unknown = async () =>
      (await this.#copies()).filter((copy) => copy.isWhole && !known.has(copy.id));
    let copies = await unknown();
    for (let isNew = false; ; isNew = true) {
      for (const { id } of copies) known.add(id);
      const chosen = await this.#request.choose(copies, isNew);
      const model = chosen && (await this.#fromCopy(...chosen));
      if (model) return model;
      const release = await this.#takeTurn();
      try {
        copies = await unknown();
        if (!copies.length) return await this.#fromNetwork(!!release);
      } finally {
        await release?.();
      }
    }
  }

  /** The copies of this address, newest first. */
  async #copies(): Promise<StoredCopy[]> {
    const address = firstFormAddressOf(this.#request.source);
    const [current, first] = await Promise.all([
      Copy.all(this.#store, this.#model).catch(() => []),
      FirstFormCopy.all().catch(() => []),
    ]);
    return [...current, ...first.filter(({ files }) => files[0]?.url === address)];
  }

  /** Whether a copy is of the variant that this load asks for, as far as can be told. */
  #isOwn({ files }: StoredCopy): boolean {
    const audience = files[0]?.audience;
    return !audience || standingIn(audience, originOf(this.#request.source)) !== 'outsider';
  }

  #takeTurn() {
    const signal = eitherSignal(this.#request.source as Request, this.#options.signal);
    return takeTurn(this.#store, this.#model, signal, (progress) => {
      this.#report(progress);
      this.#awaited = Math.max(this.#awaited, progress.loaded);
    });
  }

  /** Progress does not start again when the load reads what it has waited for. */
  readonly #report = (progress: Progress): void => {
    if (progress.loaded >= this.#awaited) this.#options.onProgress?.(progress);
  };

  #attempt(files: Files): Promise<Model> {
    return this.#guarded(files, { ...this.#options, onProgress: this.#report });
  }

  /** Notes the hashes that a copy's files have just passed, and says whether any is new. */
  #noteIntegrity({ files }: Copy): boolean {
    const before = files.map((file) => file.integrity).join();
    for (const file of files) file.integrity = this.#integrity.of(file.location) ?? file.integrity;
    return before !== files.map((file) => file.integrity).join();
  }

  /** Null if the copy is damaged or partly gone. */
  async #fromCopy(copy: StoredCopy, confirmations: Confirmations): Promise<Model | null> {
    if (copy instanceof Copy) {
      for (const [index, { audience }] of copy.files.entries()) {
        const confirmed = confirmations[index];
        if (confirmed) admit(audience, originOf(confirmed.source));
      }
      await copy.save().catch(ignore);
    }
    const model = await this.#read(copy);
    if (!model) return null;
    this.#request.hangUpUnread();
    if (copy instanceof Copy) {
      if (this.#noteIntegrity(copy)) await copy.save().catch(ignore);
    } else if (confirmations.every((confirmed) => !!confirmed)) {
      await unlessLocked(this.#store, this.#model, () => this.#migrate(copy, confirmations)).catch(
        ignore,
      );
    }
    return model;
  }

  async #read(copy: StoredCopy): Promise<Model | null> {
    let isDamaged = false;
    const damaged = (error: unknown): never => {
      isDamaged = true;
      throw error;
    };
    const open: Files['open'] = async (location, signal): Promise<VerifiedReader> => {
      const file = copy.files.find((stored) => stored.location === location);
      if (!file) {
        const given = await this.#request.given(location as string);
        if (!given || addressOf(given)) return damaged(new Error(`the copy lacks ${location}`));
        return openSource((await this.#request.take(location as string)) as ReadySource, signal);
      }
      const stored = await copy.open(file, signal).catch(damaged);
      const read = async (target: Uint8Array, position: number) => stored.read(target, position);
      return { ...stored, integrity: file.integrity, read: (...at) => read(...at).catch(damaged) };
    };
    try {
      return await this.#attempt({ open });
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      if (isDamaged || codeOf(error) === 'INVALID_MODEL') return null;
      throw error;
    }
  }

  /** If there is no room for both forms at once, the old one stays. */
  async #migrate(old: StoredCopy, answers: Answered[]): Promise<void> {
    const recording = new Recording(Copy.create(this.#store, this.#address, [], timeOf(old.id)));
    try {
      await recording.migrate(old, answers, this.#options.signal);
    } catch {
      return recording.discard();
    }
    this.#noteIntegrity(recording.copy);
    await recording.commit();
    await old.remove();
  }

  /** A partial copy may be continued only by the holder of the lock. */
  async #startRecording(holdsLock: boolean): Promise<Recording> {
    const copies = await this.#copies();
    const partial = holdsLock && copies.find((copy) => !copy.isWhole && this.#isOwn(copy));
    return new Recording((partial as Copy) || Copy.create(this.#store, this.#address, copies));
  }

  /**
   * A release on the server may fall between two of a model's files, and pair one version's graph
   * with another's weights. So each file's version is checked again at the end.
   */
  async #fromNetwork(holdsLock: boolean): Promise<Model> {
    const { source, take } = this.#request;
    const { signal } = this.#options;
    let previous: string | undefined;
    for (let count = 1; ; count++) {
      const recording = await this.#startRecording(holdsLock);
      const isLast = count === DOWNLOADS || !!originOf(source).response;
      let model: Model | undefined;
      try {
        model = await this.#attempt(
          new SourceFiles(source, { externalData: take }, recording.open),
        );
        const content = await recording.finish();
        // The same bytes twice in a row show a server whose validators differ for no reason.
        const isSound = recording.fileCount < 2 || content === previous;
        if (isSound || !(await recording.wasOvertaken(signal))) {
          await this.#keep(recording).catch(warnUnkept);
          return model;
        }
        previous = content;
      } catch (error) {
        model?.dispose();
        if ((await this.#recover(recording, error)) && !isLast) continue;
        throw error;
      }
      await recording.discard();
      model.dispose();
      if (isLast) fail('FETCH_FAILED', `${this.#address} kept changing while it was downloaded`);
    }
  }

  /** Keeps or discards a download that has failed, and says whether another might succeed. */
  async #recover(recording: Recording, error: unknown): Promise<boolean> {
    const { signal } = this.#options;
    const code = codeOf(error);
    const isSpoilt = recording.isDamaged || (recording.hasResumed && code === 'INVALID_MODEL');
    const blamesFiles = code === 'FETCH_FAILED' || code === 'INVALID_MODEL';
    const mayRetry =
      isSpoilt || (blamesFiles && (await recording.wasOvertaken(signal).catch(ignore)));
    const wasInterrupted = code === 'FETCH_FAILED' || !code;
    await (wasInterrupted && !mayRetry ? recording.suspend() : recording.discard());
    signal?.throwIfAborted();
    return !!mayRetry;
  }

  /** Commits a download, and then removes the copies that it replaces or crowds out. */
  async #keep(recording: Recording): Promise<void> {
    const { copy } = recording;
    this.#noteIntegrity(copy);
    await recording.commit();
    for (const old of await this.#copies()) {
      const isOlder = timeOf(old.id) < timeOf(copy.id) || old instanceof FirstFormCopy;
      if (old.isWhole && isOlder && this.#isOwn(old)) await old.remove().catch(ignore);
    }
    await enforceBudget(copy, Object(this.#options.cache).maxBytes).catch(ignore);
  }
}

/** A load with the `cache` option, the `integrity` option or both. */
export async function loadThroughCache<Model extends Loaded>(
  pending: Source,
  options: LoadOptions,
  attempt: Attempt<Model>,
): Promise<Model> {
  const source = await settle(pending, options.signal);
  const integrity = new Integrity(options);
  const guarded = integrity.guard(attempt);
  if (options.cache) {
    const { place } = originOf(source);
    if (!addressOf(source)) {
      if (!(place && isFile(place))) warnUnkept('it does not come from an HTTP GET');
    } else if (await storeOf('v2').names().catch(warnUnkept)) {
      return new CachedLoad(source, options, integrity, guarded).load();
    }
  }
  return guarded(new SourceFiles(source, options), options);
}
