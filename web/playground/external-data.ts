// Matching the files that were dropped with a model to the external data that it names.
import { type AsyncModel, type LoadOptions, load } from 'linnet-onnx/worker';
import { explain } from '../shared/status.ts';

/** A dropped file has lost its folder, so a location that has one is learnt from the error. */
export async function loadWithFiles(
  model: File,
  files: File[],
  options: LoadOptions,
): Promise<AsyncModel> {
  const given = new Map(files.map((file) => [file.name, file]));
  for (;;) {
    try {
      return await load(model, { ...options, externalData: Object.fromEntries(given) });
    } catch (error) {
      const [, location] = /needs the external data "(.*)"/s.exec(explain(error)) ?? [];
      if (location === undefined || given.has(location)) throw error;
      const file = given.get(location.split(/[/\\]/).at(-1) as string);
      if (!file) {
        throw new Error(`This model keeps weights in "${location}". Choose both files together.`);
      }
      // The others most likely lie in the same folder.
      const folder = location.slice(0, -file.name.length);
      for (const other of files) given.set(folder + other.name, other);
    }
  }
}
