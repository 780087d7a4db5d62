// Performs InferenceSession.run. It converts onnxruntime's Tensors to feeds, runs the model, and
// converts the outputs back: into new Tensors or those that the caller preallocated, on the CPU or
// on the GPU as `preferredOutputLocation` asks.
import { type InferenceSession, type SessionHandler, Tensor } from 'onnxruntime-common';
import { fail } from '../error.js';
import { isKept, mapTensors } from '../run/kept.js';
import type { AsyncModel, Feed, KeptTensor, Value } from '../types.js';
import { GPU_TYPES, type GpuTensors } from './gpu-tensors.js';

type Locations = InferenceSession.SessionOptions['preferredOutputLocation'];

const isOnGpu = (tensor: Tensor | null | undefined) => tensor?.location === 'gpu-buffer';

function checkFit(name: string, value: { type: string; dims: number[] }, target: Tensor): void {
  const [expected, got] = [value, target].map(({ type, dims }) => `${type} [${dims.join(', ')}]`);
  if (expected !== got) {
    fail('INVALID_INPUT', `output "${name}": expected a tensor of ${expected}, but got ${got}`);
  }
}

export class Runner {
  readonly #model: AsyncModel;
  readonly #locations: Locations;
  readonly #gpu: GpuTensors | undefined;

  constructor(model: AsyncModel, locations: Locations, gpu: GpuTensors | undefined) {
    this.#model = model;
    this.#locations = locations;
    this.#gpu = gpu;
  }

  async run(
    feeds: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
  ): Promise<SessionHandler.ReturnType> {
    const outputs = Object.keys(fetches);
    const keep = outputs.filter((name) => this.#staysOnGpu(name, fetches[name]));
    /** Disposed of at the end, unless a Tensor has taken it over. */
    const made: KeptTensor[] = [];
    try {
      const fed = Object.entries(feeds).map(([name, feed]): [string, Feed] => [
        name,
        (isOnGpu(feed) ? this.#gpuFor(`input "${name}"`).feed(name, feed, made) : feed) as Feed,
      ]);
      const values = await this.#model.run<Record<string, Value | KeptTensor>>(
        Object.fromEntries(fed),
        { outputs, keep },
      );
      if (keep.length) mapTensors(values, (value) => isKept(value) && made.push(value));
      const tensors: [string, Tensor][] = [];
      for (const name of outputs) {
        tensors.push([name, await this.#toTensor(name, values[name], fetches[name], made)]);
      }
      return Object.fromEntries(tensors);
    } finally {
      for (const tensor of made) tensor.dispose();
    }
  }

  #gpuFor(what: string): GpuTensors {
    const reason = 'only a "webgpu" session without a proxy takes a tensor on the GPU';
    return this.#gpu ?? fail('INVALID_INPUT', `${what}: ${reason}`);
  }

  #staysOnGpu(name: string, target: Tensor | null | undefined): boolean {
    if (target) return isOnGpu(target) && !!this.#gpuFor(`output "${name}"`);
    const locations = this.#locations;
    const location = typeof locations === 'string' ? locations : locations?.[name];
    return !!this.#gpu && location === 'gpu-buffer';
  }

  /** A new Tensor, or the one that the caller gave to be filled. */
  async #toTensor(
    name: string,
    value: Value | KeptTensor | undefined,
    target: Tensor | null | undefined,
    made: KeptTensor[],
  ): Promise<Tensor> {
    if (!value || !('dims' in value)) {
      fail('UNSUPPORTED', `output "${name}" is not a tensor: fetch the others, or use linnet-onnx`);
    }
    if (target) checkFit(name, value, target);
    if (isKept(value) && this.#gpu) {
      if (target) return this.#gpu.fill(name, target, value).then(() => target);
      if (GPU_TYPES.test(value.type)) {
        made.splice(made.indexOf(value), 1);
        return this.#gpu.wrap(value);
      }
    }
    const { type, data, dims } = isKept(value) ? await value.read() : value;
    const tensor = new Tensor(type as Tensor.Type, data, dims);
    if (!target) return tensor;
    if (Array.isArray(target.data)) Object.assign(target.data, tensor.data);
    else (target.data as Float32Array).set(tensor.data as Float32Array);
    return target;
  }
}
