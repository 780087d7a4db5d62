// Implements onnxruntime's tensors whose location is 'gpu-buffer' (IO binding) with Linnet's kept
// tensors. An output stays a kept tensor for as long as it is only fed back, so a KV cache grows in
// place. It is copied to a GPUBuffer of its own only when the program asks for `gpuBuffer`.
import { Tensor } from 'onnxruntime-common';
import { bytesOf, countOf, ELEMENT_TYPES, type ElementType } from '../elements.js';
import { fail } from '../error.js';
import type { View } from '../gpu/buffers.js';
import type { Player } from '../gpu/player.js';
import { blameGpu } from '../load/device.js';
import type { GpuPlace, Kept } from '../run/kept.js';
import { LoadedModel } from '../run/model.js';
import { writeDims } from '../run/values.js';
import type { KeptTensor } from '../types.js';

type GpuCode = typeof import('../gpu.js');

/** The element types that a Tensor on the GPU may have, apart from the 4-bit ones. */
const GPU_TYPES = /^(float(16|32)|int(32|64)|uint(8|32)|bool)$/;

/** Where an output's elements are: at most one of the two, and neither once it is disposed of. */
interface Place {
  kept?: KeptTensor;
  buffer?: GPUBuffer;
}

const typeOf = ({ type }: { type: string }) =>
  ELEMENT_TYPES.find(({ name }) => name === type) as ElementType;

/** The GPU tensors of one session. */
export class GpuTensors {
  readonly #model: LoadedModel;
  readonly #gpu: GpuCode;
  readonly #player: Player;
  readonly #places = new WeakMap<Tensor, Place>();
  /** The outputs that are still kept tensors, and so would be lost with the model. */
  readonly #dependent = new Set<Place>();
  readonly #forgotten = new FinalizationRegistry((place: Place) => this.#dispose(place, false));

  constructor(model: LoadedModel, gpu: GpuCode) {
    this.#model = model;
    this.#gpu = gpu;
    this.#player = LoadedModel.insideOf(model)[0].player as Player;
  }

  /** What to feed for a tensor on the GPU. Adds it to `made` if it is a copy. */
  feed(name: string, tensor: Tensor, made: KeptTensor[]): KeptTensor | Tensor {
    const { kept } = this.#places.get(tensor) ?? {};
    // Libraries reshape a tensor by changing its dims.
    if (kept && String(kept.dims) === String(tensor.dims)) return kept;
    const { type, dims } = tensor;
    if (!tensor.size) return new Tensor(type, new (typeOf(tensor).array)(0) as never, dims);
    const buffer = this.#bufferOf(`input "${name}"`, tensor);
    const [engine, keeper] = LoadedModel.insideOf(this.#model);
    writeDims(engine, dims);
    const id = engine.check(engine.exports.newGpuTensor(typeOf(tensor).code, dims.length));
    const copy = keeper.adopt(id, type, [...dims]);
    made.push(copy);
    const bytes = bytesOf(tensor);
    const source: View = { buffer, offset: 0, bytes, axes: [[bytes, 1]] };
    const { buffer: target } = keeper.lend(copy.use().hold) as GpuPlace;
    this.#player.watched(() => this.#gpu.copyView(this.#player.device, source, target));
    return copy;
  }

  /** Copies an output into a tensor that the program gave for it. */
  async fill(name: string, target: Tensor, kept: KeptTensor): Promise<void> {
    const buffer = this.#bufferOf(`output "${name}"`, target);
    this.#player.watched(() => this.#copy(kept, buffer));
    await this.#player.checkErrors().catch(blameGpu);
  }

  /** A tensor that owns `kept` from here on, unless its type must be on the CPU. */
  wrap(kept: KeptTensor): Tensor | undefined {
    const { type, dims } = kept;
    if (!GPU_TYPES.test(type)) return;
    const place: Place = { kept };
    const download = async () => {
      const data = place.kept
        ? (await place.kept.read()).data
        : await this.#gpu
            .readBytes(this.#player.device, place.buffer as GPUBuffer, bytesOf(kept))
            .then((bytes) => new (typeOf(kept).array)(bytes, 0, countOf(dims)), blameGpu);
      // Tensor's constructor picks the array class that this host uses for float16.
      return new Tensor(type as Tensor.Type, data as never, dims).data;
    };
    const dispose = () => this.#dispose(place, true);
    const options = { dataType: type, dims: [...dims], download, dispose };
    const tensor: Tensor = Tensor.fromGpuBuffer(undefined as never, options as never);
    Object.defineProperty(tensor, 'gpuBuffer', {
      get: () =>
        this.#detach(place) ?? fail('DISPOSED', "the tensor's buffer has been disposed of"),
    });
    this.#places.set(tensor, place);
    this.#dependent.add(place);
    this.#forgotten.register(tensor, place);
    return tensor;
  }

  /** Copies the remaining outputs to their own buffers, since they must outlive the session. */
  close(): void {
    for (const place of this.#dependent) this.#detach(place);
  }

  #bufferOf(what: string, tensor: Tensor): GPUBuffer {
    if (!GPU_TYPES.test(tensor.type)) {
      fail('UNSUPPORTED', `${what}: a tensor of ${tensor.type} must be on the CPU`);
    }
    const buffer = tensor.gpuBuffer as GPUBuffer;
    const needed = Math.ceil(bytesOf(tensor) / 4) * 4;
    if (buffer.size >= needed) return buffer;
    const expected = `expected a GPUBuffer of at least ${needed} bytes`;
    return fail('INVALID_INPUT', `${what}: ${expected}, but got ${buffer.size}`);
  }

  #viewOf(kept: KeptTensor, { buffer, offset, strides }: GpuPlace): View {
    const size = bytesOf({ type: kept.type, dims: [] });
    const axes = kept.dims.map((length, axis) => [length, (strides[axis] ?? 0) * size]);
    const bytes = bytesOf(kept);
    return { buffer, offset, bytes, axes: [[size, 1], ...axes.reverse()] as View['axes'] };
  }

  #copy(kept: KeptTensor, target: GPUBuffer): void {
    const [, keeper] = LoadedModel.insideOf(this.#model);
    const source = keeper.lend((kept as Kept).use().hold);
    const { device } = this.#player;
    if ('data' in source) this.#gpu.writeBytes(device, target, source.data as ArrayBufferView);
    else this.#gpu.copyView(device, this.#viewOf(kept, source), target);
  }

  /**
   * Copies a kept tensor to its own GPUBuffer and disposes of it. The program may write to the
   * buffer, so from here on only the buffer counts.
   */
  #detach(place: Place): GPUBuffer | undefined {
    if (place.kept) {
      const buffer = this.#gpu.createBuffer(this.#player.device, bytesOf(place.kept));
      this.#copy(place.kept, buffer);
      this.#dispose(place, false);
      place.buffer = buffer;
    }
    return place.buffer;
  }

  /** A program that has dropped a tensor may still hold its buffer. */
  #dispose(place: Place, withBuffer: boolean): void {
    place.kept?.dispose();
    if (withBuffer) place.buffer?.destroy();
    place.kept = place.buffer = undefined;
    this.#dependent.delete(place);
  }
}
