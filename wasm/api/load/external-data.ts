// Streams the files of weights that a model names into its engine.

import { ExternalLayout } from '../abi.js';
import type { Engine, Pointer } from '../engine.js';
import { fail } from '../error.js';
import { HEAD_SIZE, NOT_WEIGHTS, recognise } from './accidents.js';
import { type Files, naming } from './files.js';
import type { Pacer } from './intake.js';
import type { Reader } from './source.js';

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
    const at = engine.exports.external(index);
    if (!at) return files;
    const field = engine.struct(at);
    const location = engine.text(field(ExternalLayout.Location));
    const weights = files.get(location) ?? [];
    files.set(location, weights);
    const offset = field(ExternalLayout.Offset) + field(ExternalLayout.Offset + 1) * 2 ** 32;
    weights.push({ offset, data: field(ExternalLayout.Data), size: field(ExternalLayout.Size) });
  }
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

export async function readExternalData(engine: Engine, files: Files, pacer: Pacer) {
  const byLocation = externalWeights(engine);
  pacer.expect([...byLocation.values()].flat().reduce((sum, { size }) => sum + size, 0));
  for (const [location, weights] of byLocation) {
    const reader = await files.open(location, pacer.options.signal);
    await naming(location, async () => {
      await checkHead(reader);
      await readWeights(engine, reader, weights, pacer);
    }).finally(reader.close);
  }
}
