// The factors of a matmul in units of 16 bytes along k. That counts over u.taps, and then u.depth
// bytes, which zeros fill up to whole words.
#if BYTE_DOTS
requires packed_4x8_integer_dot_product;
#endif
#include integer_ends

fn words_per_tap() -> i32 { return (u.depth + 3) >> 2u; }
fn unit_count() -> i32 { return (words_per_tap() * u.taps + 3) >> 2u; }

struct Word { tap: i32, byte: i32, mask: u32 }

fn word_at(number: i32) -> Word {
#if WINDOW
  let tap = i32(u32(number) / u32(words_per_tap()));
#else
  let tap = i32(number >= words_per_tap());
#endif
  let byte = 4 * (number - tap * words_per_tap());
  return Word(tap, byte, select(0u, 0xffffffffu >> u32(8 * max(byte + 4 - u.depth, 0)), tap < u.taps));
}

// Where a word of a row lies, and whether that is not padding.
fn find_in_row(row: Row, word: Word) -> vec2i {
#if WINDOW
  let start = index_of_tap(row, unravel(word.tap, kernel()).xyz);
  return vec2i(start + word.byte, i32(start >= 0));
#else
  return vec2i(row.start + word.byte, 1);
#endif
}

fn word_of_row(row: Row, number: i32) -> u32 {
  let word = word_at(number);
  let found = find_in_row(row, word);
  if (found.y == 0) { return repeated(row.zero) & word.mask; }
  return word_of_x(found.x) & word.mask;
}

fn unit_of_row(row: Row, unit: i32) -> vec4u {
#if x_VECTORS
  let found = find_in_row(row, word_at(4 * unit));
  if (found.y == 0) { return vec4u(repeated(row.zero)); }
  return load4_x(found.x >> 2u) ^ vec4u(repeated(u.x_shift));
#else
  return vec4u(word_of_row(row, 4 * unit), word_of_row(row, 4 * unit + 1),
               word_of_row(row, 4 * unit + 2), word_of_row(row, 4 * unit + 3));
#endif
}

fn start_of_column(batch: i32, column: i32) -> i32 {
  return index_w(place_of(batch)) + min(column, u.n - 1) * u.w_strides.near.y;
}

fn word_of_column(start: i32, number: i32) -> u32 {
  let word = word_at(number);
  return word_of_w(start + (word.tap * u.depth + word.byte) * u.w_strides.near.x) & word.mask;
}

fn unit_of_column(start: i32, unit: i32) -> vec4u {
#if w_VECTORS
  return load4_w((start >> 2u) + 4 * unit) ^ vec4u(repeated(u.w_shift));
#else
  return vec4u(word_of_column(start, 4 * unit), word_of_column(start, 4 * unit + 1),
               word_of_column(start, 4 * unit + 2), word_of_column(start, 4 * unit + 3));
#endif
}

#if BYTE_DOTS
fn dot_units(a: vec4u, b: vec4u) -> i32 {
  return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}
#else
// Floats hold these sums exactly, and multiply at a higher rate than integers.
fn dot_words(a: u32, b: u32) -> f32 { return dot(vec4f(unpacked(a)), vec4f(unpacked(b))); }
fn dot_units(a: vec4u, b: vec4u) -> i32 {
  return i32(dot_words(a.x, b.x) + dot_words(a.y, b.y) + dot_words(a.z, b.z) + dot_words(a.w, b.w));
}
#endif

alias Units = array<vec4u, 4>;
const ONES = vec4u(0x01010101u);

fn dots(a: vec4u, b: Units) -> vec4i {
  return vec4i(dot_units(a, b[0]), dot_units(a, b[1]), dot_units(a, b[2]), dot_units(a, b[3]));
}

// The sums of matmuls less the zero points, from those of the bytes themselves.
fn corrected(products: vec4i, row_sum: i32, column_sums: vec4i, zero: i32, columns: Columns) -> vec4i {
  return products - zero * column_sums - columns.zeros * (row_sum - zero * u.depth * u.taps);
}
