import { compiled } from './binary.js';
import { type Description, modelInfo } from './description.js';
import { Engine } from './engine.js';
import { fail, show } from './error.js';
import { abortable } from './host.js';
import { Pacer, readExternalData, readModel } from './intake.js';
import { LoadedModel } from './model.js';
import { threadCount } from './pool.js';
import { openSource } from './source.js';
import type { Inspection, InspectOptions, LoadOptions, Model, Source } from './types.js';

function checkCount(options: LoadOptions, name: 'threads' | 'maxMemory'): void {
  const value = options[name];
  if (value !== undefined && !(typeof value === 'number' && value >= 1)) {
    fail('INVALID_INPUT', `option ${name}: expected a number of 1 or more, but got ${show(value)}`);
  }
}

async function open(
  source: Source,
  options: LoadOptions,
  inspectOnly: boolean,
): Promise<[Engine, Description]> {
  const { signal } = options;
  checkCount(options, 'threads');
  checkCount(options, 'maxMemory');
  signal?.throwIfAborted();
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
  const [, description] = await open(source, options, true);
  const info = modelInfo(description);
  const { operators, weightBytes } = description;
  const unsupported = operators.filter(({ supported }) => !supported);
  return { ...info, opsets: info.metadata.opsets, operators, unsupported, weightBytes };
}
