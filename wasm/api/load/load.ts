import { compiled } from '../binary.js';
import { Engine } from '../engine.js';
import { fail } from '../error.js';
import { abortable } from '../host.js';
import { checkLoadOptions } from '../options.js';
import { LoadedModel } from '../run/model.js';
import { threadCount } from '../threads/pool.js';
import type { Inspection, InspectOptions, LoadOptions, Model, Source } from '../types.js';
import { type Description, inspectionOf } from './description.js';
import { readExternalData } from './external-data.js';
import { Pacer, readModel } from './intake.js';
import { openSource } from './source.js';

export async function open(
  source: Source,
  options: LoadOptions,
  inspectOnly: boolean,
): Promise<[Engine, Description]> {
  checkLoadOptions(options);
  const { signal } = options;
  // The binary downloads and compiles while the model's request is under way.
  const threads = threadCount(options.threads);
  const module = compiled(options.wasm, threads > 1);
  const reader = await openSource(source, signal);
  let engine: Engine | undefined;
  try {
    engine = await Engine.create(await abortable(module, signal), threads, options.maxMemory);
    const pacer = new Pacer(options, reader.size);
    engine.check(engine.exports.open(inspectOnly));
    const description = await readModel(engine, reader, pacer);
    if (!inspectOnly) {
      await readExternalData(engine, reader.place, pacer);
      engine.check(engine.exports.prepare(options.optimize ?? true));
      await pacer.advance(0);
    }
    return [engine, description];
  } catch (error) {
    engine?.close();
    if (!engine || !(error instanceof WebAssembly.RuntimeError)) throw error;
    const reason = engine.crashReason(error);
    return fail('INVALID_MODEL', `the engine crashed on this model (${reason})`, error);
  } finally {
    reader.close?.();
  }
}

/** Reads a model and prepares it to run. */
export async function load(source: Source, options: LoadOptions = {}): Promise<Model> {
  return new LoadedModel(...(await open(source, options, false)));
}

/** Describes a model without keeping its weights, even one that cannot run here. */
export async function inspect(source: Source, options: InspectOptions = {}): Promise<Inspection> {
  const [engine, description] = await open(source, options, true);
  engine.close();
  return inspectionOf(description);
}
