// Performs InferenceSession.run. It converts onnxruntime's Tensors to feeds, runs the model, and
// converts the outputs back: into new Tensors or those that the caller preallocated, on the CPU or
// on the GPU as `preferredOutputLocation` asks.
import { type InferenceSession, type SessionHandler, Tensor } from 'onnxruntime-common';
import { fail } from '../error.js';
import { isKept, type Kept, mapTensors } from '../run/kept.js';
import type { AsyncModel, Feed, KeptTensor, Value } from '../types.js';
import type { GpuTensors } from './gpu-tensors.js';
import type { LazyTensors } from './lazy-tensors.js';

type Locations = InferenceSession.SessionOptions['preferredOutputLocation'];

/** How a session leaves outputs in the engine, by its device. One with a proxy has neither. */
export interface KeptOutputs {
  gpu?: GpuTensors;
  lazy?: LazyTensors;
}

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
  readonly #lazy: LazyTensors | undefined;

  constructor(model: AsyncModel, locations: Locations, { gpu, lazy }: KeptOutputs) {
    this.#model = model;
    this.#locations = locations;
    this.#gpu = gpu;
    this.#lazy = lazy;
  }

  async run(
    feeds: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
  ): Promise<SessionHandler.ReturnType> {
    const outputs = Object.keys(fetches);
    const unread = this.#lazy?.takeFeeds(Object.values(feeds));
    const keep = outputs.filter((name) => this.#isToKeep(name, fetches[name]));
    /** Disposed of at the end, unless a Tensor has taken it over. */
    const made: KeptTensor[] = [];
    try {
      const fed = Object.entries(feeds).map(([name, feed]): [string, Feed] => [
        name,
        (isOnGpu(feed)
          ? this.#gpuFor(`input "${name}"`).feed(name, feed, made)
          : (unread?.get(feed) ?? feed)) as Feed,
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

  #isToKeep(name: string, target: Tensor | null | undefined): boolean {
    if (target) return isOnGpu(target) && !!this.#gpuFor(`output "${name}"`);
    if (this.#lazy) return this.#lazy.isFedBack(name);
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
    if (isKept(value)) {
      if (target && this.#gpu) return this.#gpu.fill(name, target, value).then(() => target);
      const owner = (this.#gpu ?? this.#lazy)?.wrap(value as Kept);
      if (owner) {
        made.splice(made.indexOf(value), 1);
        return owner;
      }
    }

    const { type, data, dims } = isKept(value) ? await value.read() : value;
    const tensor = new Tensor(type as Tensor.Type, data, dims);
    if (!target) {
      this.#lazy?.watch(name, tensor);
      return tensor;
    }
    if (Array.isArray(target.data)) Object.assign(target.data, tensor.data);
    else (target.data as Float32Array).set(tensor.data as Float32Array);
    return target;
  }
}
