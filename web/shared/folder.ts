// The files of a published model, which a visitor may bring a few at a time.
import { type AsyncModel, type Device, inspect, load } from 'linnet-onnx/worker';
import { matchFiles } from './model-files.ts';
import { reportProgress } from './status.ts';

export class Folder {
  #files: File[] = [];

  add(files: File[]): void {
    const kept = this.#files.filter((old) => !files.some(({ name }) => name === old.name));
    this.#files = [...files, ...kept];
  }

  /** The newest file whose name fits. */
  find(pattern: RegExp): File | undefined {
    return this.#files.find(({ name }) => pattern.test(name));
  }

  /** A file for each pattern, or an error that lists all that are missing. */
  need<Key extends string>(patterns: Record<Key, [RegExp, words: string]>): Record<Key, File> {
    const wanted = Object.entries<[RegExp, string]>(patterns);
    const missing = wanted.filter(([, [pattern]]) => !this.find(pattern));
    if (missing.length) {
      const list = new Intl.ListFormat('en').format(missing.map(([, [, words]]) => words));
      throw new Error(`Also choose ${list}.`);
    }
    const found = wanted.map(([key, [pattern]]) => [key, this.find(pattern)]);
    return Object.fromEntries(found) as Record<Key, File>;
  }

  /** In a worker, with its external data. */
  async load(file: File, device: Device, signal: AbortSignal): Promise<AsyncModel> {
    const externalData = matchFiles((await inspect(file, { signal })).externalData, this.#files);
    return load(file, { device, externalData, signal, onProgress: reportProgress });
  }
}

/** Throws unless one of the files is a model, its weights, or has one of the `other` names. */
export function refuseStrays(files: File[], other: RegExp): void {
  if (files.some(({ name }) => /\.onnx([._]data.*)?$/i.test(name) || other.test(name))) return;
  const names = new Intl.ListFormat('en').format(files.map(({ name }) => name));
  throw new Error(`This page has no use for ${names}.`);
}

/** Makes something of a JSON file, and names the file if that fails. */
export async function fromJson<Result>(file: File, make: (json: never) => Result): Promise<Result> {
  try {
    return make(JSON.parse(await file.text()) as never);
  } catch (error) {
    throw new Error(`${file.name} could not be read: ${(error as Error).message}`);
  }
}
