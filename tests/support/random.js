// Seeded random numbers, shapes and tensors.
import { TYPES, tensor } from './types.js';

const WORDS = ['', 'a', 'linnet', 'Two words', 'größe', '猫', 'more than thirty-two bytes of text'];

/**
 *     const random = createRandom(7);
 *     random.tensor(random.pick(['float32', 'int64']), random.dims(random.int(0, 4)));
 */
export function createRandom(seed) {
  let state = seed >>> 0;

  /** In [min, max). A Weyl sequence through MurmurHash3's finaliser. */
  function float(min = 0, max = 1) {
    state = (state + 0x9e3779b9) >>> 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return min + (((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32) * (max - min);
  }

  /** In [min, max], both ends included. */
  const int = (min, max) => Math.floor(float(min, max + 1));
  const bool = (probability = 0.5) => float() < probability;
  const pick = (items) => items[int(0, items.length - 1)];
  const dims = (rank, min = 1, max = 5) => Array.from({ length: rank }, () => int(min, max));

  const shuffle = (items) =>
    items
      .map((item) => [float(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);

  /**
   * Floats lie in [min, max), by default [-1, 1). Integers lie in [min, max], by default the whole
   * range of a type of up to 8 bits, and at most 100 from zero for a wider one.
   */
  function randomTensor(type, shape, { min, max } = {}) {
    const info = TYPES[type];
    if (type === 'string') return tensor(type, shape, () => pick(WORDS));
    if (info.float) return tensor(type, shape, () => float(min ?? -1, max ?? 1));
    const reach = info.bits > 8 ? 100 : Infinity;
    const [low, high] = [min ?? Math.max(info.min, -reach), max ?? Math.min(info.max, reach)];
    return tensor(type, shape, () => int(low, high));
  }

  return { float, int, bool, pick, dims, shuffle, tensor: randomTensor };
}
