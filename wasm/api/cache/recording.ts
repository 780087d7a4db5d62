// Writes a model's files into a new copy while the load reads them, so nothing is held or read twice.
import { abortable } from '../host.js';
import type { Files } from '../load/files.js';
import type { Reader } from '../load/source.js';
import type { Copy } from './copy.js';
import { keyOf, versionOf } from './version.js';

export class Recording implements Files {
  readonly #files: Files;
  readonly #copy: Copy;
  /** Aborts when the store fails. The load goes on without it. */
  readonly #failure = new AbortController();
  readonly #endings: (() => Promise<void>)[] = [];

  constructor(files: Files, copy: Copy) {
    this.#files = files;
    this.#copy = copy;
  }

  async open(location: string | null, signal?: AbortSignal): Promise<Reader> {
    const reader = await this.#files.open(location, signal);
    const { place, request, response, close } = reader;
    const url = place && keyOf(request ?? place);
    const failed = this.#failure.signal;
    if (!url || !response || failed.aborted) return reader;

    const file = { location, url, version: versionOf(response), size: 0 };
    const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
    const writer = writable.getWriter();
    const written = this.#copy.add(file, readable).catch((error) => this.#failure.abort(error));
    const end = () => {
      writer.close().catch(() => {});
      return written;
    };
    this.#endings.push(end);
    reader.tap = async (chunk) => {
      file.size += chunk.length;
      if (!failed.aborted) await Promise.allSettled([abortable(writer.write(chunk), failed)]);
    };
    reader.close = () => {
      close?.();
      end();
    };
    return reader;
  }

  /** Rejects with the store's error if the copy could not be kept. */
  async finish(keep: boolean): Promise<void> {
    await Promise.all(this.#endings.map((end) => end()));
    try {
      this.#failure.signal.throwIfAborted();
      if (keep) await this.#copy.commit();
    } finally {
      await this.#copy.tidy();
    }
  }
}
