// A model's file and its files of weights, opened on the caller's side in both entries.
import { fail, LinnetError } from '../error.js';
import type { LoadOptions, ReadySource, Source } from '../types.js';
import { ADVICE, placesOfExternal, withoutQuery } from './external-location.js';
import { type Origin, openSource, type Reader, settle } from './source.js';

/** What a load reads from. It reads the model first, and then one file at a time. */
export interface Files {
  /** The file of weights at this location, or the model for null. */
  open(location: string | null, signal?: AbortSignal): Promise<Reader>;
}

/** Runs one step of reading a file of weights, and names the file if that fails. */
export async function naming<T>(location: string, step: () => Promise<T>): Promise<T> {
  try {
    return await step();
  } catch (error) {
    if (!(error instanceof LinnetError)) throw error;
    return fail(error.code, `external data "${location}": ${error.message}`, error.cause);
  }
}

/** A location, as the keys of options are compared with it. */
export const plain = (location: string) => location.replace(/^\.\//, '');

function hintFor({ place, response }: Origin): string {
  if (response?.redirected && response.url === String(place)) {
    return 'A Response does not say where it was redirected from: load the URL, or a Request';
  }
  return (place as URL).search ? `If it needs a query other than the model's, ${ADVICE}` : '';
}

/** Opens the file at a location from one source. The cache has its own, which stores what it reads. */
type Opener = (
  source: Source,
  signal: AbortSignal | undefined,
  location: string | null,
) => Promise<Reader>;

export class SourceFiles implements Files {
  readonly #source: Source;
  readonly #supply: (location: string) => Source | PromiseLike<ReadySource | undefined> | undefined;
  readonly #open: Opener;
  #model: Origin = {};

  constructor(source: Source, { externalData = {} }: LoadOptions, open: Opener = openSource) {
    this.#source = source;
    this.#open = open;
    const byKey = new Map(Object.entries(externalData).map(([key, file]) => [plain(key), file]));
    this.#supply =
      typeof externalData === 'function' ? externalData : (location) => byKey.get(plain(location));
  }

  /** What the `externalData` option gives for a location. */
  given(location: string, signal?: AbortSignal): Promise<ReadySource | undefined> {
    return settle((async () => this.#supply(location))(), signal);
  }

  async open(location: string | null, signal?: AbortSignal): Promise<Reader> {
    if (location === null) {
      const reader = await this.#open(this.#source, signal, null);
      this.#model = reader;
      return reader;
    }
    const given = await naming(location, () => this.given(location, signal));
    if (given != null) return naming(location, () => this.#open(given, signal, location));
    const places = placesOfExternal(this.#model, location);
    return naming(location, () => this.#openBeside(location, places, signal));
  }

  async #openBeside(
    location: string,
    [first, second]: ReadySource[],
    signal?: AbortSignal,
  ): Promise<Reader> {
    try {
      return await this.#open(first as ReadySource, signal, location);
    } catch (error) {
      if (!(error instanceof LinnetError)) throw error;
      // A signature for the model alone spoils a request that would do without one.
      const other = /HTTP 40[13]/.test(error.message)
        ? withoutQuery(first as URL | Request)
        : /HTTP 404/.test(error.message) && second;
      if (other) {
        const found = await this.#open(other, signal, location).catch(() => null);
        signal?.throwIfAborted();
        if (found) return found;
      }
      const hint = hintFor(this.#model);
      throw hint ? new LinnetError(error.code, `${error.message}. ${hint}`, error) : error;
    }
  }
}
