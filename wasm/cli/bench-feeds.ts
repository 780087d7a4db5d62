// Makes up feeds for `linnet bench`, for the inputs that were given none. Shapes come from the
// model's declarations and from --dim and --shape. The values are the same every time.
import { countOf, ELEMENT_TYPES } from '../api/elements.js';
import { fail } from '../api/error.js';
import type { Dimension, Feed, ValueInfo } from '../api/types.js';
import { type Flags, settings, UsageError, wholeNumber } from './options.js';
import { showDims } from './text.js';

const MAX_ELEMENTS = 2 ** 28;

/** Evenly spread over [0, 1), and the same every time: the fractions of the golden ratio's multiples. */
const spread = (index: number) => (index * 0.6180339887498949) % 1;

/** Integers are 1, which suits most masks, token ids and lengths. */
function generate({ name, type: declared }: ValueInfo, dims: number[]): Feed {
  if (declared?.startsWith('optional')) return null;
  const type = ELEMENT_TYPES.find((known) => known.name === (declared ?? 'float32'));
  if (!type) throw new UsageError(`input "${name}" is a ${declared}, so it needs a feed`);
  const length = countOf(dims) * Math.ceil(type.width);
  if (length > MAX_ELEMENTS) {
    fail('LIMIT', `input "${name}": ${showDims(dims)} is over the limit of 2^28 generated values`);
  }
  if (type.name === 'string') return { dims, data: new Array(length).fill('linnet') };
  const fill = /float|complex/.test(type.name) ? spread : () => 1;
  return { dims, data: new Float32Array(length).map((_, index) => fill(index)) };
}

/** Adds a value for each input that `feeds` lacks, and gives the dims of those by name. */
export function addGeneratedFeeds(feeds: Map<string, Feed>, inputs: ValueInfo[], flags: Flags) {
  const symbols = inputs.flatMap(({ dims }) => dims ?? []).filter((dim) => typeof dim === 'string');
  const names = inputs.map(({ name }) => name);
  const sizes = settings(flags.dim, 'dim', symbols);
  const shapes = settings(flags.shape, 'shape', names);
  const sizeOf = (dim: Dimension) =>
    typeof dim === 'string' ? wholeNumber(sizes.get(dim) ?? '1', 'dim', 0) : dim || 1;

  const generated = new Map<string, number[]>();
  for (const input of inputs.filter(({ name }) => !feeds.has(name))) {
    const stated = shapes.get(input.name)?.split('x');
    const dims = stated?.map((dim) => wholeNumber(dim, 'shape', 0)) ?? input.dims?.map(sizeOf);
    if (!dims) throw new UsageError(`input "${input.name}" declares no shape, so it needs --shape`);
    feeds.set(input.name, generate(input, dims));
    generated.set(input.name, dims);
  }
  return generated;
}
