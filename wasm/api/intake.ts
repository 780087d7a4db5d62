// Streams a model, and then its external data, into an engine.
import { HEAD_SIZE, recognise } from './accidents.js';
import type { Description } from './description.js';
import type { Engine, Pointer } from './engine.js';
import { fail, LinnetError } from './error.js';
import { builtin, nextTurn, now, SLICE_MILLISECONDS } from './host.js';
import { isFile, openSource, type Reader } from './source.js';
import type { LoadOptions, Source } from './types.js';

const PIECE_SIZE = 256 * 1024;
const EXTERNAL_PIECE_SIZE = 16 * PIECE_SIZE;

/** An ln_external. */
interface Weight {
  offset: number;
  data: Pointer;
  size: number;
}

/** Reports progress, heeds the signal, and lets the event loop turn now and then. */
export class Pacer {
  readonly options: LoadOptions;
  total: number | null;
  #loaded = 0;
  #lastTurn = now();

  constructor(options: LoadOptions, total: number | null) {
    this.options = options;
    this.total = total;
  }

  /** The total from here on, once the rest is known. */
  expect(bytes: number): void {
    this.total = this.#loaded + bytes;
  }

  async advance(bytes: number): Promise<void> {
    this.#loaded += bytes;
    // Another origin's Content-Length may count compressed bytes without saying so.
    if (this.#loaded > (this.total ?? 0)) this.total = null;
    if (bytes) this.options.onProgress?.({ loaded: this.#loaded, total: this.total });
    if (now() - this.#lastTurn > SLICE_MILLISECONDS) {
      await nextTurn();
      this.#lastTurn = now();
    }
    this.options.signal?.throwIfAborted();
  }
}

export async function readModel(
  engine: Engine,
  reader: Reader,
  pacer: Pacer,
): Promise<Description> {
  const { exports } = engine;
  const pieceSize = Math.min(PIECE_SIZE, reader.size || PIECE_SIZE);
  const piece = engine.check(exports.allocate(pieceSize));
  const head: number[] = [];
  let position = 0;
  let accepted = true;
  // After a refusal, reading goes on only until the head is whole.
  while (accepted || position < HEAD_SIZE) {
    const size = await reader.read(engine.bytes(piece, pieceSize), position);
    if (!size) break;
    head.push(...engine.bytes(piece, Math.min(size, HEAD_SIZE - head.length)));
    position += size;
    accepted &&= !!exports.read(piece, size);
    await pacer.advance(size);
  }
  exports.release(piece);
  if (!accepted || !exports.parse()) {
    const impostor = recognise(head);
    const name = reader.place ?? 'the file';
    if (impostor) fail('INVALID_MODEL', `${name} is not an ONNX model: it is ${impostor}`);
    engine.check(0);
  }
  return JSON.parse(engine.text(engine.check(exports.describe())));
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

/** Where a file lies that the model names. A model may name nothing outside its own folder. */
function beside(model: string | URL | undefined, location: string): Source {
  const problem = `the external data "${location}"`;
  const advice = 'pass it in the `externalData` option';
  if (!model || /^(blob|data):/.test((model as URL).protocol)) {
    fail('FETCH_FAILED', `the model needs ${problem}, and has no folder to find it in: ${advice}`);
  }
  const steps = location.split(/[/\\]/);
  if (!steps[0] || steps.includes('..') || /^[a-z][\w+.-]*:/i.test(location)) {
    fail('INVALID_MODEL', `${problem} lies outside the model's folder: if you trust it, ${advice}`);
  }
  if (typeof model === 'string' && builtin && isFile(model)) {
    return builtin('node:path').join(model, '..', ...steps);
  }
  return new URL(steps.map(encodeURIComponent).join('/'), model);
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
      const target = engine.bytes(data + done, Math.min(size - done, EXTERNAL_PIECE_SIZE));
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
      await readWeights(engine, reader, weights, pacer);
    } catch (error) {
      if (!(error instanceof LinnetError)) throw error;
      fail(error.code, `external data "${location}": ${error.message}`, error.cause);
    } finally {
      reader?.close?.();
    }
  }
}
