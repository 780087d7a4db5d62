// Implements InferenceSession.create. It maps onnxruntime's session options to those of `load`, and
// wraps the model in the InferenceSessionHandler that onnxruntime-common calls.
import {
  env,
  type InferenceSession,
  type InferenceSessionHandler,
  type SessionHandler,
  type Tensor,
} from 'onnxruntime-common';
import { fail } from '../error.js';
import { importGpu } from '../load/device.js';
import { load } from '../load/load.js';
import { LoadedModel } from '../run/model.js';
import type { AsyncModel, Source, ValueInfo } from '../types.js';
import { load as loadInWorker } from '../worker.js';
import { GpuTensors } from './gpu-tensors.js';
import { LazyTensors } from './lazy-tensors.js';
import { type KeptOutputs, Runner } from './runner.js';
import { deviceFor } from './webgpu.js';

type Overrides = NonNullable<InferenceSession.SessionOptions['freeDimensionOverrides']>;

function metadataOf(info: ValueInfo, overrides: Overrides): InferenceSession.ValueMetadata {
  const { name, type, dims } = info;
  if (!type || type.includes('<')) return { name, isTensor: false };
  const shape = (dims ?? []).map((dim) =>
    typeof dim === 'string' && Object.hasOwn(overrides, dim) ? overrides[dim] : dim,
  );
  return { name, isTensor: true, type: type as Tensor.Type, shape: shape.map((dim) => dim ?? '') };
}

function checkOverrides({ name, dims }: ValueInfo, feed: Tensor, overrides: Overrides): void {
  dims?.forEach((dim, axis) => {
    const size = feed.dims?.[axis];
    if (typeof dim === 'string' && Object.hasOwn(overrides, dim) && overrides[dim] !== size) {
      const expected = `${dim} = ${overrides[dim]}, as freeDimensionOverrides says`;
      fail('INVALID_INPUT', `input "${name}": expected ${expected}, but got ${size}`);
    }
  });
}

function handlerOf(
  model: AsyncModel,
  options: InferenceSession.SessionOptions,
  kept: KeptOutputs,
): InferenceSessionHandler {
  const overrides = options.freeDimensionOverrides ?? {};
  const runner = new Runner(model, options.preferredOutputLocation, kept);
  return {
    inputNames: model.inputs.map(({ name }) => name),
    outputNames: model.outputs.map(({ name }) => name),
    inputMetadata: model.inputs.map((info) => metadataOf(info, overrides)),
    outputMetadata: model.outputs.map((info) => metadataOf(info, overrides)),

    async run(feeds, fetches, { terminate }): Promise<SessionHandler.ReturnType> {
      if (terminate) fail('RUN_FAILED', 'the run was told to terminate');
      for (const input of model.inputs) {
        checkOverrides(input, feeds[input.name] as Tensor, overrides);
      }
      return runner.run(feeds, fetches);
    },

    async dispose() {
      try {
        (kept.gpu ?? kept.lazy)?.close();
      } finally {
        model.dispose();
      }
    },
    // Profiles come from the main API's `profile`.
    startProfiling() {},
    endProfiling() {},
  };
}

async function keptOutputsOf(model: AsyncModel): Promise<KeptOutputs> {
  if (!(model instanceof LoadedModel)) return {};
  if (model.device === 'cpu') return { lazy: new LazyTensors(model) };
  return { gpu: new GpuTensors(model, await importGpu()) };
}

export async function createSession(
  source: string | Uint8Array,
  options: InferenceSession.SessionOptions = {},
): Promise<InferenceSessionHandler> {
  const files = (options.externalData ?? []).map((file): [string, Source] =>
    typeof file === 'string' ? [file, file] : [file.path, file.data],
  );
  const model = await (env.wasm.proxy ? loadInWorker : load)(source, {
    device: await deviceFor(options),
    // onnxruntime-web uses its default for any value that is not a positive number.
    threads: [options.intraOpNumThreads, env.wasm.numThreads].map(Number).find((n) => n >= 1),
    optimize: options.graphOptimizationLevel !== 'disabled',
    externalData: Object.fromEntries(files),
  });
  return handlerOf(model, options, await keptOutputsOf(model));
}
