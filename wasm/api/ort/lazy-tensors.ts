// Spares a session on the CPU from copying its KV cache out and in at each step. Once a program has
// fed an output back, later outputs of that name stay in the engine until their `data` is first read.
//
// Programs seldom dispose of these tensors, so the bound on memory cannot rest on that, nor on the
// garbage collector. The engine holds only the last run's feeds and outputs, and the rest is copied
// out. A cache that grows in place is copied out once, for all its lengths.
import type { Tensor } from 'onnxruntime-common';
import { bytesOf, countOf, type NumberArray } from '../elements.js';
import type { Kept } from '../run/kept.js';
import { LoadedModel } from '../run/model.js';
import { deferredTensor } from './deferred-tensor.js';

/** A smaller tensor is quicker to copy than to keep. */
const LEAST_BYTES = 2 ** 14;

/** The elements of one or more lazy tensors, each of which is a leading part of them. */
interface Backing {
  /** The longest of the tensors, in the engine or copied out. */
  whole: Kept | Dense;
  /** How many of the tensors are neither read nor disposed of. */
  unread: number;
}

interface Dense {
  dims: readonly number[];
  data: NumberArray;
}

/** What an unread tensor stands for. */
interface Part {
  backing: Backing;
  dims: readonly number[];
}

const isSameShape = (a: readonly number[], b: readonly number[]) => String(a) === String(b);

/** Copies the leading part of each axis. */
function crop(whole: Dense, dims: readonly number[]): NumberArray {
  const data = whole.data as Float32Array; // or another typed array
  const part = data.slice(0, countOf(dims));
  const copy = (axis: number, from: number, to: number) => {
    const wholeStride = countOf(whole.dims.slice(axis + 1));
    const stride = countOf(dims.slice(axis + 1));
    const length = dims[axis] as number;
    if (wholeStride === stride) {
      part.set(data.subarray(from, from + length * stride), to);
      return;
    }
    for (let i = 0; i < length; i++) {
      copy(axis + 1, from + i * wholeStride, to + i * stride);
    }
  };
  copy(0, 0, 0);
  return part;
}

/** The lazy tensors of one session. */
export class LazyTensors {
  readonly #model: LoadedModel;
  /** The output that each large tensor of this session came from. */
  readonly #origins = new WeakMap<Tensor, string>();
  readonly #fedBack = new Set<string>();
  readonly #parts = new WeakMap<Tensor, Part>();
  readonly #inEngine = new Set<Backing>();

  constructor(model: LoadedModel) {
    this.#model = model;
  }

  /** Notes an output that was copied out, in case it is fed back. */
  watch(name: string, tensor: Tensor): void {
    const { byteLength, length } = tensor.data as NumberArray;
    // Strings have no byteLength, and 4-bit numbers share their bytes.
    if (byteLength >= LEAST_BYTES && length === tensor.size) this.#origins.set(tensor, name);
  }

  isFedBack(name: string): boolean {
    return this.#fedBack.has(name);
  }

  /** Before a run: gives the kept tensors that stand for feeds, and copies out all others. */
  takeFeeds(feeds: Tensor[]): Map<Tensor, Kept> {
    const kept = new Map<Tensor, Kept>();
    const idle = new Set(this.#inEngine);
    for (const feed of feeds) {
      const origin = this.#origins.get(feed);
      if (origin !== undefined) this.#fedBack.add(origin);
      const part = this.#parts.get(feed);
      if (!part || 'data' in part.backing.whole) continue;
      const { whole } = part.backing;
      // Libraries reshape a tensor by changing its dims.
      if (!isSameShape(part.dims, whole.dims) || !isSameShape(part.dims, feed.dims)) continue;
      kept.set(feed, whole);
      idle.delete(part.backing);
    }
    for (const backing of idle) this.#copyOut(backing);
    return kept;
  }

  /** A tensor that owns `kept` from here on, unless that is too small. */
  wrap(kept: Kept): Tensor | undefined {
    if (bytesOf(kept) < LEAST_BYTES) return;
    const { type, dims } = kept;
    const part = { backing: this.#backingFor(kept), dims };
    const tensor = deferredTensor({
      type,
      dims,
      fetch: () => this.#read(part),
      settled: () => {
        this.#parts.delete(tensor);
        if (!--part.backing.unread) this.#release(part.backing);
      },
    });
    this.#parts.set(tensor, part);
    return tensor;
  }

  /** Tensors must outlive the session. */
  close(): void {
    for (const backing of this.#inEngine) this.#copyOut(backing);
  }

  /** That of the tensor which `kept` grew from in place, or else a new one. */
  #backingFor(kept: Kept): Backing {
    const [{ exports }] = LoadedModel.insideOf(this.#model);
    const { id } = kept.use().hold;
    for (const backing of this.#inEngine) {
      const shorter = backing.whole as Kept;
      if (!exports.isCropOf(shorter.use().hold.id, id)) continue;
      shorter.dispose();
      backing.whole = kept;
      backing.unread++;
      return backing;
    }
    const backing = { whole: kept, unread: 1 };
    this.#inEngine.add(backing);
    return backing;
  }

  #copyOf(kept: Kept): Dense {
    const [, keeper] = LoadedModel.insideOf(this.#model);
    return keeper.lend(kept.use().hold) as Dense;
  }

  #read({ backing: { whole }, dims }: Part): NumberArray {
    if ('data' in whole) return crop(whole, dims);
    const copy = this.#copyOf(whole);
    return isSameShape(copy.dims, dims) ? copy.data : crop(copy, dims);
  }

  #copyOut(backing: Backing): void {
    const copy = this.#copyOf(backing.whole as Kept);
    this.#release(backing);
    backing.whole = copy;
  }

  #release(backing: Backing): void {
    if (this.#inEngine.delete(backing)) (backing.whole as Kept).dispose();
  }
}
