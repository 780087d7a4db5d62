// Sorting the files that a visitor chose into a model and the external data that it names.
import type { Files } from './dom.ts';

export const modelAmong = (files: Files): File =>
  files.find(({ name }) => /\.onnx$/i.test(name)) ?? files[0];

/** A dropped file has lost its folder, so only the last step of a location counts. */
const nameOf = (location: string) => location.split(/[/\\]/).at(-1);

export function matchFiles(locations: string[], files: File[]): Record<string, File> {
  const matches = locations.map((location) => {
    const name = nameOf(location);
    if (locations.some((other) => other !== location && nameOf(other) === name)) {
      throw new Error(
        `This model has several files named "${name}", which a page cannot tell apart.`,
      );
    }
    return [location, files.find((file) => file.name === name)] as const;
  });
  const missing = matches.filter(([, file]) => !file).map(([location]) => `"${location}"`);
  if (missing.length) {
    throw new Error(
      `This model keeps weights in ${missing.join(', ')}. Choose all its files together.`,
    );
  }
  return Object.fromEntries(matches) as Record<string, File>;
}
