// A model, in the shape that onnxruntime-common's InferenceSession drives.
import {
  env,
  type InferenceSession,
  type InferenceSessionHandler,
  type SessionHandler,
  Tensor,
} from 'onnxruntime-common';
import { fail } from '../error.js';
import { load } from '../load/load.js';
import type { AsyncModel, Feeds, Source, Value, ValueInfo } from '../types.js';
import { load as loadInWorker } from '../worker.js';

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

/** An output as a Tensor: a new one, or the one that the caller gave to be filled. */
function toTensor(name: string, value: Value, target: Tensor | null | undefined): Tensor {
  if (!value || !('dims' in value)) {
    fail('UNSUPPORTED', `output "${name}" is not a tensor: fetch the others, or use linnet-onnx`);
  }
  const tensor = new Tensor(value.type as Tensor.Type, value.data, value.dims);
  if (!target) return tensor;
  const [expected, got] = [tensor, target].map(({ type, dims }) => `${type} [${dims.join(', ')}]`);
  if (expected !== got) {
    fail('INVALID_INPUT', `output "${name}": expected a tensor of ${expected}, but got ${got}`);
  }
  if (Array.isArray(target.data)) Object.assign(target.data, tensor.data);
  else (target.data as Float32Array).set(tensor.data as Float32Array);
  return target;
}

function handlerOf(model: AsyncModel, overrides: Overrides): InferenceSessionHandler {
  return {
    inputNames: model.inputs.map(({ name }) => name),
    outputNames: model.outputs.map(({ name }) => name),
    inputMetadata: model.inputs.map((info) => metadataOf(info, overrides)),
    outputMetadata: model.outputs.map((info) => metadataOf(info, overrides)),

    async run(feeds, fetches, options): Promise<SessionHandler.ReturnType> {
      if (options.terminate) fail('RUN_FAILED', 'the run was told to terminate');
      for (const input of model.inputs) {
        checkOverrides(input, feeds[input.name] as Tensor, overrides);
      }
      const outputs = Object.keys(fetches);
      const values = await model.run<Record<string, Value>>(feeds as Feeds, { outputs });
      return Object.fromEntries(
        outputs.map((name) => [name, toTensor(name, values[name] as Value, fetches[name])]),
      );
    },

    dispose: async () => model.dispose(),
    // Profiles come from the main API's `profile`.
    startProfiling() {},
    endProfiling() {},
  };
}

export async function createSession(
  source: string | Uint8Array,
  options: InferenceSession.SessionOptions = {},
): Promise<InferenceSessionHandler> {
  const files = (options.externalData ?? []).map((file): [string, Source] =>
    typeof file === 'string' ? [file, file] : [file.path, file.data],
  );
  const model = await (env.wasm.proxy ? loadInWorker : load)(source, {
    // onnxruntime-web takes whatever is no count for its default.
    threads: [options.intraOpNumThreads, env.wasm.numThreads].map(Number).find((n) => n >= 1),
    optimize: options.graphOptimizationLevel !== 'disabled',
    externalData: Object.fromEntries(files),
  });
  return handlerOf(model, options.freeDimensionOverrides ?? {});
}
