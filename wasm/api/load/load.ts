// `load` and `inspect`. A load goes through these steps, and `inspect` stops after the second:
//
// - Compile the binary while the model's request is under way, and create an engine.
// - Stream the model's file into the engine, which parses the graph.
// - Choose the device, and allocate each remaining weight on it.
// - Stream those weights, from external files or from where spool.ts has held them.
// - Have the engine prepare the graph, which runs the passes.
import { compiled } from '../binary.js';
import { Engine } from '../engine.js';
import { fail } from '../error.js';
import { abortable } from '../host.js';
import { checkLoadOptions } from '../options.js';
import { LoadedModel } from '../run/model.js';
import { addShipped, declareOperators, type Operators } from '../run/operators.js';
import { threadCount } from '../threads/pool.js';
import type { Inspection, InspectOptions, LoadOptions, Model, Source } from '../types.js';
import { loadFrom } from './cache-hook.js';
import { type Description, inspectionOf } from './description.js';
import { mayUseGpu, openGpu, openGpuIfFaster, placeWeights } from './device.js';
import { loadWithFallback } from './fallback.js';
import { type Files, SourceFiles } from './files.js';
import { LoadProgress, readModel } from './read-model.js';
import { Spool } from './spool.js';
import { awaitGpu, WeightStream } from './weights.js';

export async function open(
  files: Files,
  options: LoadOptions,
  inspectOnly: boolean,
): Promise<[Engine, Description, Operators]> {
  const { signal } = options;
  // The binary downloads and compiles while the model's request is under way.
  const threads = threadCount(options.threads);
  const module = compiled(options.wasm, threads > 1);
  const unthreaded = options.wasm ? undefined : () => abortable(compiled(undefined, false), signal);
  const onGpu =
    !inspectOnly && options.device && options.device !== 'cpu' && options.device !== 'auto';
  const gpu = onGpu ? openGpu(options) : undefined;
  gpu?.catch(() => {}); // it is awaited below
  const reader = await files.open(null, signal);
  let engine: Engine | undefined;
  try {
    engine = await Engine.create(
      await abortable(module, signal),
      threads,
      options.maxMemory,
      unthreaded,
    );
    const progress = new LoadProgress(options, reader.size);
    engine.check(engine.exports.open(inspectOnly));
    const operators = declareOperators(engine, options);
    if (gpu) (await abortable(gpu, signal))(engine);
    const hasHardware =
      !inspectOnly &&
      options.device === 'auto' &&
      (await abortable(mayUseGpu(reader.size), signal));
    if (gpu || hasHardware) engine.exports.deferWeights();
    const spool = new Spool();
    const description = await readModel(engine, reader, progress, spool);
    if (!inspectOnly) {
      await abortable(addShipped(operators, description), signal);
      if (options.device === 'auto') {
        (await abortable(openGpuIfFaster(description, options), signal))?.(engine);
      }
      const weights = new WeightStream(engine, progress);
      await placeWeights(engine, description, options);
      await weights.read(files, spool);
      engine.check(engine.exports.prepare(options.optimize ?? true));
      await awaitGpu(engine, signal);
      await progress.advance(0);
    }
    return [engine, description, operators];
  } catch (error) {
    engine?.close();
    if (!engine || !(error instanceof WebAssembly.RuntimeError)) throw error;
    const reason = engine.crashReason(error);
    return fail('INVALID_MODEL', `the engine crashed on this model (${reason})`, error);
  } finally {
    reader.close?.();
  }
}

export async function loadFiles(files: Files, options: LoadOptions): Promise<Model> {
  return new LoadedModel(...(await open(files, options, false)));
}

export async function inspectFiles(files: Files, options: InspectOptions): Promise<Inspection> {
  const [engine, description] = await open(files, options, true);
  engine.close();
  return inspectionOf(description);
}

/** Reads a model and prepares it to run. */
export async function load(source: Source, options: LoadOptions = {}): Promise<Model> {
  checkLoadOptions(options);
  return loadWithFallback(source, options, (from, chosen) => loadFrom(from, chosen, loadFiles));
}

/** Describes a model without keeping its weights, even one that cannot run here. */
export async function inspect(source: Source, options: InspectOptions = {}): Promise<Inspection> {
  checkLoadOptions(options);
  return inspectFiles(new SourceFiles(source, options), options);
}
