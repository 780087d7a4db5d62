// The files that a visitor brings to Race or Playground: a model, or values for its inputs.
import { inspect, type Tensor, type ValueInfo } from 'linnet-onnx/worker';
import { readNpy } from '../../wasm/cli/npy.ts';
import type { Files } from '../shared/dom.ts';
import { counted } from '../shared/format.ts';
import { allows } from './presets.ts';

export const isNpy = ({ name }: File): boolean => /\.npy$/i.test(name);

/** Whether the file is a value for an input, and no part of a model. */
export const isValue = (file: File): boolean =>
  isNpy(file) ||
  file.type.startsWith('image/') ||
  /\.(png|jpe?g|webp|gif|avif|bmp|svg)$/i.test(file.name);

/** Rejects if the files are neither a model nor values, so that a slip does not close the open model. */
export async function holdsModel(files: Files, signal: AbortSignal): Promise<boolean> {
  if (files.some(({ name }) => /\.onnx$/i.test(name))) return true;
  const other = files.find((file) => !isValue(file));
  if (!other) return false;
  if (/\.npz$/i.test(other.name)) {
    throw new Error(`${other.name} is an archive of arrays. Unzip it, and drop its .npy files.`);
  }
  await inspect(other, { signal });
  return true;
}

/** `type` is that of the input which the array is for. */
export async function readArray(file: File, type: string | null): Promise<Tensor> {
  try {
    return readNpy(new Uint8Array(await file.arrayBuffer()), type);
  } catch (error) {
    throw new Error(`${file.name} cannot be read as a .npy file: ${(error as Error).message}`);
  }
}

/** Gives each file an input of its own: the one of its name, or else the first that suits it. */
export async function matchValues(
  files: File[],
  inputs: ValueInfo[],
): Promise<Map<ValueInfo, File>> {
  if (files.length > inputs.length) {
    const [given, wanted] = [counted(files.length, 'file'), counted(inputs.length, 'input')];
    throw new Error(`That is ${given} of values, for a model with ${wanted}.`);
  }
  const matches = new Map<ValueInfo, File>();
  const free = () => inputs.filter((input) => !matches.has(input));
  const unnamed = files.filter((file) => {
    const input = free().find(({ name }) => name === file.name.replace(/\.\w+$/, ''));
    return !(input && matches.set(input, file));
  });
  for (const file of unnamed) {
    const array = isNpy(file) ? await readArray(file, null).catch(() => undefined) : undefined;
    const suits = (input: ValueInfo) =>
      array ? allows(input, array.dims) : (input.dims?.length ?? 0) > 2;
    const suited = free().filter(suits);
    const input = suited.find(({ type }) => type === array?.type) ?? suited[0] ?? free()[0];
    matches.set(input as ValueInfo, file);
  }
  return matches;
}
