// A decoder's state after some tokens: its KV caches and recurrent states, as kept tensors. These
// never change, so a copy costs nothing, and a run that fails leaves the cache as it was.
import { bytesOf } from '../elements.js';
import type { Kept } from '../run/kept.js';
import type { State } from './layout.js';

export class Cache {
  /** By input name. The feeds that go to every run are among them, once they are in the engine. */
  readonly tensors = new Map<string, Kept>();
  /** How many tokens of the text it holds, for each of how many sequences. */
  length = 0;
  batch = 1;
  /** The model's length switches when it read those tokens; see switches.ts. */
  switches: Float32Array | undefined;
  readonly #states: State[];

  constructor(states: State[]) {
    this.#states = states;
  }

  /** Whether it can go back to fewer tokens. A recurrent state cannot, nor a window that has slid. */
  get isCroppable(): boolean {
    return this.#states.every(
      ({ input, axis, isCross }) =>
        isCross || (axis !== undefined && this.tensors.get(input.name)?.dims[axis] === this.length),
    );
  }

  get bytes(): number {
    return [...this.tensors.values()].reduce((sum, tensor) => sum + bytesOf(tensor), 0);
  }

  set(name: string, tensor: Kept): void {
    this.tensors.get(name)?.dispose();
    this.tensors.set(name, tensor);
  }

  /** With a life of its own. Only a croppable one may be given a shorter `length`, other than 0. */
  copy(length = this.length): Cache {
    const copy = new Cache(this.#states);
    const { batch, switches } = this;
    Object.assign(copy, { length, batch, switches });
    const states = new Map(this.#states.map((state) => [state.input.name, state]));
    for (const [name, tensor] of this.tensors) {
      const state = states.get(name);
      if (state && !length) continue;
      const crops = state && !state.isCross && length < this.length;
      const crop = crops ? tensor.dims.with(state.axis as number, length) : undefined;
      copy.tensors.set(name, tensor.view(crop));
    }
    return copy;
  }

  dispose(): void {
    for (const tensor of this.tensors.values()) tensor.dispose();
    this.tensors.clear();
  }
}
