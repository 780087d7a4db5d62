// Reads the feeds that the command line gives, as inline JSON or as .json, .npy or .pb files, and
// matches them to the model's inputs. It also saves outputs to files.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { fail, messageOf } from '../api/error.js';
import type { Feed, Tensor, Value, ValueInfo } from '../api/types.js';
import { elementsOf, feedOf, parseJson, toJson } from './json.js';
import { readNpy, writeNpy } from './npy.js';
import { UsageError } from './options.js';
import { readTensorProto } from './tensor-proto.js';

const extensionOf = (path: string) => extname(path).toLowerCase();

const readJson = async (path: string) =>
  parseJson(new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path)));

/** `source` is a file's path, or else JSON. */
async function readValue(source: string, type: string | null): Promise<Feed> {
  const extension = extensionOf(source);
  if (extension === '.json') return feedOf(await readJson(source), type);
  if (extension !== '.npy' && extension !== '.pb') {
    return feedOf(parseJson(source, 'neither a .npy, .pb or .json file nor valid JSON'), type);
  }
  if (/sequence|map/.test(type ?? '')) fail('INVALID_INPUT', `use JSON for a ${type}`);
  if (extension === '.pb') return readTensorProto(await readFile(source));
  // NumPy makes float64 and int64 unless told otherwise, so an array is converted as numbers are.
  const array = readNpy(await readFile(source), type);
  return !type || type === array.type ? array : { dims: array.dims, data: elementsOf(array) };
}

async function readArgument(argument: string, inputs: ValueInfo[], feeds: Map<string, Feed>) {
  const typeOf = (name: string) => inputs.find((input) => input.name === name)?.type ?? null;
  // A declared name may hold "=" itself. One that is not declared may override an initializer.
  const name =
    inputs.find((input) => argument.startsWith(`${input.name}=`))?.name ??
    /^(.+?)=/.exec(argument)?.[1];
  if (name !== undefined) {
    feeds.set(name, await readValue(argument.slice(name.length + 1), typeOf(name)));
  } else if (extensionOf(argument) === '.json') {
    const values = await readJson(argument);
    if (values?.constructor !== Object) fail('INVALID_INPUT', 'expected values by input name');
    for (const [key, value] of Object.entries(values)) feeds.set(key, feedOf(value, typeOf(key)));
  } else {
    if (!/\.(npy|pb)$/i.test(argument)) throw new UsageError(`"${argument}" is not a feed`);
    const next = inputs.find((input) => !feeds.has(input.name));
    if (!next) throw new UsageError(`no input is left for ${argument}`);
    feeds.set(next.name, await readValue(argument, next.type));
  }
}

export async function readFeeds(given: string[], inputs: ValueInfo[]): Promise<Map<string, Feed>> {
  const feeds = new Map<string, Feed>();
  for (const argument of given) {
    await readArgument(argument, inputs, feeds).catch((error) => {
      if (error instanceof UsageError) throw error;
      fail('INVALID_INPUT', `${argument}: ${messageOf(error)}`, error);
    });
  }
  return feeds;
}

/** Gives each output's path. Names come from the model, so only their plain characters are kept. */
export async function saveOutputs(outputs: Record<string, Value>, folder: string) {
  await mkdir(folder, { recursive: true });
  const paths = new Map<string, string>();
  const taken = new Set<string>(); // in lower case, as some file systems compare names
  for (const [name, value] of Object.entries(outputs)) {
    const plain = name.replace(/^\.|[^\w.-]/g, '_').slice(0, 100) || '_';
    let stem = plain;
    for (let n = paths.size + 1; taken.has(stem.toLowerCase()); n++) stem = `${plain}-${n}`;
    taken.add(stem.toLowerCase());
    const npy = value && 'data' in value ? writeNpy(value as Tensor) : undefined;
    const path = join(folder, `${stem}.${npy ? 'npy' : 'json'}`);
    await writeFile(path, npy ?? toJson(value));
    paths.set(name, path);
  }
  return paths;
}
