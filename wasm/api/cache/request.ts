// What one load asks for: a model's source, and those of its external data. It finds out which
// stored copies may answer that.

import { cancelBody } from '../load/download.js';
import { placesOfExternal, withoutQuery } from '../load/external-location.js';
import { SourceFiles } from '../load/files.js';
import { originOf } from '../load/source.js';
import type { LoadOptions, ReadySource } from '../types.js';
import { namesCommit } from './address.js';
import type { StoredCopy, StoredFile } from './copy.js';
import { isAnswer, mayServe, probe } from './freshness.js';
import type { Integrity } from './integrity.js';
import type { Answered } from './recording.js';

/** For each file of a copy, the server's confirmation, or null if it is used without one. */
export type Confirmations = (Answered | null)[];

export class ModelRequest {
  readonly source: ReadySource;
  readonly #signal: AbortSignal | undefined;
  readonly #integrity: Integrity;
  readonly #callers: SourceFiles;
  /** What `externalData` has given and nothing has read yet. */
  readonly #unread = new Map<string, Promise<ReadySource | undefined>>();

  constructor(source: ReadySource, options: LoadOptions, integrity: Integrity) {
    this.source = source;
    this.#signal = options.signal;
    this.#integrity = integrity;
    this.#callers = new SourceFiles(source, options);
  }

  /** What `externalData` gives for a location. A function is called once for each reading. */
  given(location: string): Promise<ReadySource | undefined> {
    const given = this.#unread.get(location) ?? this.#callers.given(location, this.#signal);
    this.#unread.set(location, given);
    return given;
  }

  /** The same, for a caller that will read it. */
  readonly take = (location: string): Promise<ReadySource | undefined> =>
    this.given(location).finally(() => this.#unread.delete(location));

  /** Hangs up on the caller's own Responses, when a copy has made them needless. */
  hangUpUnread(): void {
    for (const pending of [this.source, ...this.#unread.values()]) {
      Promise.resolve(pending)
        .then((source) => source && cancelBody(originOf(source).response))
        .catch(() => {});
    }
  }

  /** The first of the copies that may answer. `isNew` says that they were stored during this load. */
  async choose(copies: StoredCopy[], isNew: boolean): Promise<[StoredCopy, Confirmations] | null> {
    let probing: Promise<Response | undefined> | undefined;
    for (const copy of copies) {
      let confirmations = this.#isImmutable(copy) && (await this.#check(copy, undefined, isNew));
      if (!confirmations) {
        probing ??= probe(this.source, (copy.files[0] as StoredFile).version, this.#signal);
        confirmations = await this.#check(copy, await probing, isNew);
      }
      if (confirmations) return [copy, confirmations];
    }
    return null;
  }

  /** Whether a commit or a hash fixes the content of each file, so that no server need be asked. */
  #isImmutable({ files }: StoredCopy): boolean {
    const isFixed = ({ location, url, integrity, audience }: StoredFile) =>
      audience && (namesCommit(url) || (integrity && integrity === this.#integrity.of(location)));
    return !originOf(this.source).response && files.every(isFixed);
  }

  /** False if the copy may not answer, given the server's response about the model. */
  async #check(copy: StoredCopy, response: Response | undefined, isNew: boolean) {
    const [model, ...weights] = copy.files as [StoredFile, ...StoredFile[]];
    if (!mayServe(model, this.source, response, { isNew })) return false;
    const answer = isAnswer(response) ? response : undefined;
    const verdicts = await Promise.all(
      weights.map((file) => this.#checkWeights(copy, file, answer, isNew)),
    );
    this.#signal?.throwIfAborted();
    if (verdicts.includes(false)) return false;
    return [
      answer ? { source: this.source, response: answer } : null,
      ...verdicts,
    ] as Confirmations;
  }

  async #checkWeights(
    copy: StoredCopy,
    file: StoredFile,
    model: Response | undefined,
    isNew: boolean,
  ): Promise<Answered | null | false> {
    const location = file.location as string;
    let sources: ReadySource[];
    try {
      const given = await this.given(location);
      if (given && copy.addressOf(given) !== file.url) return false;
      const places = given
        ? []
        : placesOfExternal({ ...originOf(this.source), response: model }, location);
      const fallbacks = places.flatMap((place) => withoutQuery(place as URL | Request) ?? []);
      sources = given ? [given] : [...places, ...fallbacks];
    } catch {
      return null; // A function that needs the network to give a source fails while offline.
    }
    sources = sources.filter((source) => copy.addressOf(source) === file.url);
    // While offline, a file that lay beside the target of a redirect cannot be located.
    if (!sources.length) return model ? false : null;
    for (const source of sources) {
      const response = model && (await probe(source, file.version, this.#signal));
      if (mayServe(file, source, response, { isNew }))
        return isAnswer(response) ? { source, response } : null;
      if (response?.ok) break;
    }
    return false;
  }
}
