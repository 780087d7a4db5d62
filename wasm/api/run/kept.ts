// Kept tensors: outputs that stay in the engine. Each is a handle to a reference-counted Hold, which
// belongs to the Keeper of its model, on this thread or in a worker.
import { classOf, fail } from '../error.js';
import type { KeptTensor, Tensor, TensorType } from '../types.js';

/** Where a tensor lies on a GPU. Its strides count elements. */
export interface GpuPlace {
  device: GPUDevice;
  buffer: GPUBuffer;
  offset: number;
  strides: number[];
}

/** The model's side of its kept tensors. */
export interface Keeper {
  read(hold: Hold): Promise<Tensor>;
  release(hold: Hold): void;
  /** For another model on this thread: a copy of a tensor of the host, or else its place. */
  lend?(hold: Hold): Tensor | GpuPlace;
  /** Frees the kept tensors that can be computed again, and says whether there were any. */
  evict?: () => boolean;
}

/** What a kept tensor stands for. A run that was fed it may outlast the tensor. */
export interface Hold {
  readonly keeper: Keeper;
  /** The keeper's name for it: a pointer, or a number that a worker gave. */
  readonly id: number;
  readonly type: TensorType;
  readonly dims: readonly number[];
  /** The engine's strings last for one run, so these are kept here. */
  readonly strings?: string[];
  /** Counts the handles, the pending runs and reads, and the models that have borrowed it. */
  users: number;
}

const CLASS_NAME = 'LinnetKeptTensor';

export function letGo(hold: Hold): void {
  if (!--hold.users) hold.keeper.release(hold);
}

const forgotten = new FinalizationRegistry((held: Hold | (() => void)) =>
  typeof held === 'function' ? held() : letGo(held),
);

/** Calls back in the same task that frees the kept tensors which are forgotten by now. */
export function afterNextCollection(callback: () => void): void {
  forgotten.register({}, callback);
}

/** Also for one that another entry of the package made. */
export function isKept(value: unknown): value is KeptTensor {
  return (value as Kept | null)?.[Symbol.toStringTag] === CLASS_NAME;
}

/** Each entry of the package has a copy of this class, so its members are reached by methods. */
export class Kept implements KeptTensor {
  readonly type: TensorType;
  readonly dims: number[];
  #hold: Hold | undefined;
  readonly #crop: readonly number[] | undefined;

  constructor(hold: Hold, crop?: readonly number[]) {
    this.type = hold.type;
    this.dims = [...(crop ?? hold.dims)];
    this.#hold = hold;
    this.#crop = crop;
    hold.users++;
    forgotten.register(this, hold, this);
  }

  /** What it stands for. `context` starts the message if it has been disposed of. */
  use(context = ''): { hold: Hold; crop: readonly number[] | undefined } {
    const hold = this.#hold ?? fail('DISPOSED', `${context}the kept tensor has been disposed of`);
    return { hold, crop: this.#crop };
  }

  /**
   * Another handle to the same elements, with a life of its own. With `crop`, it stands for the
   * leading part of each axis, and serves only as a feed of the same model.
   */
  view(crop = this.#crop): Kept {
    return new Kept(this.use().hold, crop);
  }

  async read(): Promise<Tensor> {
    const { hold } = this.use();
    return hold.keeper.read(hold);
  }

  dispose(): void {
    const hold = this.#hold;
    if (!hold) return;
    this.#hold = undefined;
    forgotten.unregister(this);
    letGo(hold);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Also keeps Vue from wrapping it in a proxy. */
  get [Symbol.toStringTag](): string {
    return CLASS_NAME;
  }
}

/** Replaces the tensors among outputs or feeds, in sequences too. */
export function mapTensors(values: unknown, change: (value: never) => unknown): never {
  if (classOf(values) !== 'Object') return values as never;
  const visit = (value: unknown): unknown =>
    Array.isArray(value) && typeof value[0] === 'object'
      ? value.map(visit)
      : change(value as never);
  const entries = Object.entries(values as object);
  return Object.fromEntries(entries.map(([name, value]) => [name, visit(value)])) as never;
}
