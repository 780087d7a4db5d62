// Outputs that stay in the engine, for a model on this thread or in a worker.
import { classOf, fail } from '../error.js';
import type { KeptTensor, Tensor, TensorType } from '../types.js';

/** The model's side of its kept tensors. */
export interface Keeper {
  read(hold: Hold): Promise<Tensor>;
  release(hold: Hold): void;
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
  /** The kept tensor, and each run or read that needs it. */
  users: number;
}

const CLASS_NAME = 'LinnetKeptTensor';

export function letGo(hold: Hold): void {
  if (!--hold.users) hold.keeper.release(hold);
}

const forgotten = new FinalizationRegistry(letGo);

/** Also for one that another entry of the package made. */
export function isKept(value: unknown): value is KeptTensor {
  return (value as Kept | null)?.[Symbol.toStringTag] === CLASS_NAME;
}

export class Kept implements KeptTensor {
  readonly type: TensorType;
  readonly dims: number[];
  #hold: Hold | undefined;

  constructor(hold: Hold) {
    this.type = hold.type;
    this.dims = [...hold.dims];
    this.#hold = hold;
    forgotten.register(this, hold, this);
  }

  /** The hold of a kept tensor that is fed to input `name` of the keeper's model. */
  static fed(name: string, tensor: KeptTensor, keeper: Keeper): Hold {
    const own = #hold in tensor;
    if (own && !tensor.#hold)
      fail('DISPOSED', `input "${name}": the kept tensor has been disposed of`);
    if (own && tensor.#hold?.keeper === keeper) return tensor.#hold;
    const advice = 'feed what its read() gives instead';
    return fail('INVALID_INPUT', `input "${name}": another model keeps this tensor; ${advice}`);
  }

  async read(): Promise<Tensor> {
    const hold = this.#hold ?? fail('DISPOSED', 'the kept tensor has been disposed of');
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
