// Random shapes that reach the different loops of a kernel.

/** Small dims, of which one may span several vectors and end in a part of one. */
export function raggedDims(random, rank = random.int(0, 4)) {
  const dims = random.dims(rank, 1, 4);
  return rank ? dims.with(random.int(0, rank - 1), random.int(1, 40)) : dims;
}

/** Dims that broadcast to `dims`. */
export function broadcastable(random, dims) {
  if (random.bool(0.4)) return dims;
  return dims.slice(random.int(0, dims.length)).map((dim) => (random.bool(0.3) ? 1 : dim));
}

/** Some of the axes of a tensor, in any order and counted from either end. */
export function someAxes(random, rank, count = random.int(0, rank)) {
  const axes = Array.from({ length: rank }, (_, axis) => (random.bool() ? axis : axis - rank));
  return random.shuffle(axes).slice(0, count);
}

/** `make(0)`, `make(1)` and so on, or the indices themselves. */
export const range = (length, make = (index) => index) =>
  Array.from({ length }, (_, index) => make(index));
