// The kept tensors of a model on this thread: counts their bytes, lends them to other models, and
// brings in those that other models keep.
import { GpuPlaceLayout, type Pointer } from '../abi.js';
import {
  bytesOf,
  countOf,
  ELEMENT_TYPES,
  type ElementType,
  type NumberArray,
} from '../elements.js';
import type { Engine } from '../engine.js';
import { fail } from '../error.js';
import { blameGpu } from '../load/device.js';
import type { Tensor, TensorType } from '../types.js';
import type { Checked } from './feeds.js';
import { type GpuPlace, type Hold, type Keeper, Kept, letGo } from './kept.js';
import type { Run } from './plan.js';
import { collectGarbage, type Reclaim } from './reclaim.js';
import { readStrided, writeDims } from './values.js';

/** What a keeper needs of its model. */
interface Owner {
  /** Throws if the model is closed. */
  live(): Engine;
  ifLive(): Engine | undefined;
  /** Reads a tensor of the GPU, in turn with the model's runs. */
  fetch(hold: Hold): Promise<Tensor>;
}

/** Forgotten tensors are looked for when the kept bytes have doubled, and grown by this much too. */
const SLACK_BYTES = 128 * 2 ** 20;
/** What the engine needs for a tensor besides its elements, roughly. */
const OVERHEAD_BYTES = 256;

export class EngineKeeper implements Keeper {
  evict?: () => boolean;
  /** Set in a worker, where the handles are the page's. */
  reclaimElsewhere?: (method: Reclaim) => Promise<void>;
  readonly #owner: Owner;
  /** Waits for a tensor's late readback, and gives the tensor if it was part of that. */
  readonly #late = new WeakMap<Hold, () => Promise<Tensor | undefined>>();
  #count = 0;
  #bytes = 0;
  /** The fewest bytes that were kept at any time since the last collection. */
  #leastBytes = 0;

  constructor(owner: Owner) {
    this.#owner = owner;
  }

  /** Takes over a reference to a tensor in the engine. */
  hold(id: Pointer, type: TensorType, dims: readonly number[], strings?: string[]): Hold {
    const hold = { keeper: this, id, type, dims, strings, users: 0 };
    this.#count++;
    this.#bytes += OVERHEAD_BYTES + bytesOf(hold);
    return hold;
  }

  adopt(...tensor: Parameters<EngineKeeper['hold']>): Kept {
    return new Kept(this.hold(...tensor));
  }

  release(hold: Hold): void {
    this.#count--;
    this.#bytes -= OVERHEAD_BYTES + bytesOf(hold);
    this.#leastBytes = Math.min(this.#leastBytes, this.#bytes);
    this.#owner.ifLive()?.exports.releaseTensor(hold.id);
  }

  async read(hold: Hold): Promise<Tensor> {
    const late = this.#late.get(hold);
    if (!late) return this.#readFromHost(hold) ?? this.#owner.fetch(hold);
    // The handle may be disposed of in the meantime.
    hold.users++;
    try {
      return (await late()) ?? this.#readFromHost(hold) ?? (await this.#owner.fetch(hold));
    } finally {
      letGo(hold);
    }
  }

  /** At the end of a run: begins one readback of those of its outputs that lie on the GPU. */
  readLate(outputs: Kept[]): void {
    const { exports, player } = this.#owner.live();
    if (!player || !outputs.length) return;
    const places = outputs.map((output) => {
      const { hold } = output.use();
      const place = exports.tensorData(hold.id) ? undefined : this.#placeOf(hold);
      const fits = place && player.late.fits(place.offset, bytesOf(hold));
      return [
        hold,
        fits ? player.late.add(place.buffer, place.offset, bytesOf(hold)) : -1,
      ] as const;
    });
    const arrival = player.late.finish();
    arrival.catch(() => {}); // the outputs may never be read
    for (const [hold, start] of places) {
      this.#late.set(hold, async () => {
        const bytes = await arrival.catch(blameGpu);
        if (start < 0) return;
        const { type, dims } = hold;
        const { array } = ELEMENT_TYPES.find(({ name }) => name === type) as ElementType;
        return {
          type,
          dims: [...dims],
          data: new array(bytes, start, countOf(dims)).slice(),
        } as never;
      });
    }
  }

  lend(hold: Hold): Tensor | GpuPlace {
    return this.#readFromHost(hold) ?? this.#placeOf(hold);
  }

  #readFromHost({ id, type, dims, strings }: Hold): Tensor | undefined {
    const engine = this.#owner.live();
    if (strings) return { type, dims: [...dims], data: [...strings] };
    return engine.exports.tensorData(id) ? readStrided(engine, id) : undefined;
  }

  #placeOf({ id, dims }: Hold): GpuPlace {
    const engine = this.#owner.live();
    const player = engine.player as NonNullable<Engine['player']>;
    const place = engine.struct(engine.exports.tensorPlace(id));
    return {
      device: player.device,
      buffer: player.buffer(place(GpuPlaceLayout.Buffer)),
      offset: place(GpuPlaceLayout.Offset),
      strides: dims.map((_, axis) => place(GpuPlaceLayout.Strides + axis) | 0),
    };
  }

  /**
   * Makes the kept feeds of a run readable by this engine, and holds them until the run ends. Those
   * of another model are borrowed on the same GPU, and copied otherwise. A copy that takes time
   * starts now, so that two models never wait for each other; the result settles when all are done.
   */
  takeKeptFeeds(run: Run, mayWait: boolean): Promise<unknown> | undefined {
    const reads: Promise<unknown>[] = [];
    for (const [feed, source] of run.keptFeeds) {
      const fill = ({ data }: Tensor) => (feed.data = data as NumberArray);
      const lent = source.keeper === this ? undefined : source.keeper.lend?.(source);
      if (source.keeper === this) {
        this.feed(run, feed, source);
      } else if (lent && 'data' in lent) {
        fill(lent);
      } else if (lent && lent.device === this.#owner.live().player?.device) {
        this.feed(run, feed, this.#borrow(feed.type, source, lent));
      } else {
        if (!mayWait) fail('UNSUPPORTED', "runSync cannot wait for another model's kept tensor");
        const read = source.keeper.read(source).then(fill);
        read.catch(() => {}); // it is awaited in the run's turn, if that comes
        reads.push(read);
      }
    }
    if (!reads.length) return;
    const all = Promise.all(reads);
    all.catch(() => {});
    return all;
  }

  /** Points a feed at one of this keeper's tensors, which then lasts as long as the run. */
  feed(run: Run, feed: Checked, hold: Hold): void {
    hold.users++;
    run.holds.push(hold);
    feed.kept = hold.id;
  }

  #borrow(type: number, source: Hold, { buffer, offset, strides }: GpuPlace): Hold {
    const engine = this.#owner.live();
    const { exports } = engine;
    const player = engine.player as NonNullable<Engine['player']>;
    source.users++;
    const id = player.borrowBuffer(buffer, () => letGo(source));
    const place = exports.nextPlace() >>> 2;
    engine.words[place + GpuPlaceLayout.Buffer] = id;
    engine.words[place + GpuPlaceLayout.Offset] = offset;
    engine.words.set(strides, place + GpuPlaceLayout.Strides);
    writeDims(engine, source.dims);
    const tensor = exports.borrowTensor(type, source.dims.length, buffer.size);
    if (!tensor) player.destroyBuffer(id, 0);
    return this.hold(engine.check(tensor), source.type, source.dims);
  }

  /** Whether it keeps any tensor that a run does not need. */
  hasOthers(run: Run): boolean {
    return this.#count > new Set(run.holds).size;
  }

  /** Resolves to whether any memory came back. */
  async reclaim(method: Reclaim): Promise<boolean> {
    const before = this.#bytes;
    if (this.reclaimElsewhere) await this.reclaimElsewhere(method);
    else if (method === 'evict') this.evict?.();
    else await collectGarbage();
    if (method === 'collect') this.#leastBytes = this.#bytes;
    return this.#bytes < before;
  }

  /** Passes on a run's outputs, after a collection if kept tensors have piled up. */
  tidy<Outputs>(outputs: Outputs): Outputs | Promise<Outputs> {
    if (this.#bytes < 2 * this.#leastBytes + SLACK_BYTES) return outputs;
    return this.reclaim('collect').then(() => outputs);
  }
}
