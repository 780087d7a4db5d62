// Finds the files of weights that a model names, and streams them into its engine.

import type { Engine, Pointer } from '../engine.js';
import { fail, LinnetError } from '../error.js';
import { builtin } from '../host.js';
import type { Source } from '../types.js';
import { HEAD_SIZE, NOT_WEIGHTS, recognise } from './accidents.js';
import type { Pacer } from './intake.js';
import { isFile, openSource, type Reader } from './source.js';

const PIECE_SIZE = 4 * 2 ** 20;

/** An ln_external. */
interface Weight {
  offset: number;
  data: Pointer;
  size: number;
}

function externalWeights(engine: Engine): Map<string, Weight[]> {
  const files = new Map<string, Weight[]>();
  for (let index = 0; ; index++) {
    const at = engine.exports.external(index) >>> 2;
    if (!at) return files;
    const [low = 0, high = 0, name = 0, data = 0, size = 0] = engine.words.subarray(at, at + 5);
    const location = engine.text(name);
    const weights = files.get(location) ?? [];
    files.set(location, weights);
    weights.push({ offset: high * 2 ** 32 + low, data, size });
  }
}

/**
 * Whether links lead from a model's folder to a file elsewhere. If the model is a link itself, as
 * in Hugging Face's cache, the folder that it leads to counts as its own.
 */
function isLinkedAway(model: string, file: string, modules: NonNullable<typeof builtin>): boolean {
  const { existsSync, realpathSync } = modules('node:fs');
  const { dirname, join, sep } = modules('node:path');
  if (!existsSync(file)) return false;
  const target = realpathSync(file);
  const homes = [realpathSync(dirname(model)), dirname(realpathSync(model))];
  return !homes.some((home) => target.startsWith(join(home, sep)));
}

/** Where a file lies that the model names. A model may name nothing outside its own folder. */
function beside(model: string | URL | undefined, location: string): Source {
  const problem = `the external data "${location}"`;
  const advice = 'pass it in the `externalData` option';
  if (!model || /^(blob|data):/.test((model as URL).protocol)) {
    fail('FETCH_FAILED', `the model needs ${problem}, and has no folder to find it in: ${advice}`);
  }
  const refuse = () =>
    fail('INVALID_MODEL', `${problem} lies outside the model's folder: if you trust it, ${advice}`);
  const steps = location.split(/[/\\]/);
  if (!steps[0] || steps.includes('..') || /^[a-z][\w+.-]*:/i.test(location)) refuse();
  if (!builtin || !isFile(model)) return new URL(steps.map(encodeURIComponent).join('/'), model);
  const path = typeof model === 'string' ? model : builtin('node:url').fileURLToPath(model);
  const file = builtin('node:path').join(path, '..', ...steps);
  return isLinkedAway(path, file, builtin) ? refuse() : file;
}

/** A server that lacks a file may answer with a page, which may be long enough to pass for it. */
async function checkHead(reader: Reader): Promise<void> {
  const head = new Uint8Array(HEAD_SIZE);
  await reader.read(head, 0);
  const impostor = recognise(head, NOT_WEIGHTS);
  if (impostor) fail('INVALID_MODEL', `the file is ${impostor}`);
}

async function readWeights(engine: Engine, reader: Reader, weights: Weight[], pacer: Pacer) {
  // Weights may overlap in the file, and a download cannot go back, so repeats come from this one.
  let furthest: Weight = { offset: 0, data: 0, size: 0 };
  for (const weight of weights.sort((a, b) => a.offset - b.offset)) {
    const { offset, data, size } = weight;
    let done = Math.max(0, Math.min(size, furthest.offset + furthest.size - offset));
    if (done) {
      engine.bytes(data).set(engine.bytes(furthest.data + offset - furthest.offset, done));
      await pacer.advance(done);
    }
    if (done < size) furthest = weight;
    while (done < size) {
      const target = engine.bytes(data + done, Math.min(size - done, PIECE_SIZE));
      const count = await reader.read(target, offset + done);
      if (!count) {
        fail('INVALID_MODEL', `the file is too short: a weight ends at byte ${offset + size}`);
      }
      done += count;
      await pacer.advance(count);
    }
  }
}

export async function readExternalData(engine: Engine, model: Reader['place'], pacer: Pacer) {
  const files = externalWeights(engine);
  pacer.expect([...files.values()].flat().reduce((sum, { size }) => sum + size, 0));
  const { externalData = {}, signal } = pacer.options;
  const plain = (location: string) => location.replace(/^\.\//, '');
  const given = new Map(Object.entries(externalData).map(([key, source]) => [plain(key), source]));
  for (const [location, weights] of files) {
    const source = given.get(plain(location)) ?? beside(model, location);
    let reader: Reader | undefined;
    try {
      reader = await openSource(source, signal);
      await checkHead(reader);
      await readWeights(engine, reader, weights, pacer);
    } catch (error) {
      if (!(error instanceof LinnetError)) throw error;
      fail(error.code, `external data "${location}": ${error.message}`, error.cause);
    } finally {
      reader?.close?.();
    }
  }
}
