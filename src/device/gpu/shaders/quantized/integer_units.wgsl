// The operands of a matmul in units of 16 bytes along k. That counts over u.taps, and then u.depth
// bytes, which zeros fill up to whole words.
#include byte_dots
#include integer_operands

fn words_per_tap() -> i32 { return (u.depth + 3) >> 2u; }
fn unit_count() -> i32 { return (words_per_tap() * u.taps + 3) >> 2u; }

struct Word { tap: i32, byte: i32, mask: u32 }

fn word_at(number: i32) -> Word {
#if WINDOW
  let position = divide(number, words_per_tap());
  let tap = position.quotient;
  let byte = 4 * position.remainder;
#else
  let tap = i32(number >= words_per_tap());
  let byte = 4 * number;
#endif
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
  return select(word_of_x(max(found.x, 0)), repeated(row.zero), found.y == 0) & word.mask;
}

fn unit_of_row(row: Row, unit: i32) -> vec4u {
#if x_VECTORS
  let found = find_in_row(row, word_at(4 * unit));
  let bytes = load4_x(max(found.x, 0) >> 2u) ^ vec4u(repeated(u.x_shift));
  return select(bytes, vec4u(repeated(row.zero)), found.y == 0);
#else
  return vec4u(word_of_row(row, 4 * unit), word_of_row(row, 4 * unit + 1),
               word_of_row(row, 4 * unit + 2), word_of_row(row, 4 * unit + 3));
#endif
}

fn start_of_column(batch: i32, column: i32) -> i32 {
  var start = min(column, u.n - 1) * u.w_strides.near.y;
  if (u.batches > 1) { start += index_w(place_of(batch)); }
  return start;
}

fn word_of_column(start: i32, number: i32) -> u32 {
#if w_BITS32
  // The taps are whole words, and follow one another.
  return select(0u, word_of_w(start + 4 * number), number < words_per_tap() * u.taps);
#else
  let word = word_at(number);
  return word_of_w(start + (word.tap * u.depth + word.byte) * u.w_strides.near.x) & word.mask;
#endif
}

fn unit_of_column(start: i32, unit: i32) -> vec4u {
#if w_VECTORS
  return load4_w((start >> 2u) + 4 * unit) ^ vec4u(repeated(u.w_shift));
#else
  return vec4u(word_of_column(start, 4 * unit), word_of_column(start, 4 * unit + 1),
               word_of_column(start, 4 * unit + 2), word_of_column(start, 4 * unit + 3));
#endif
}

// The sums of products less the zero points, from those of the bytes themselves.
fn corrected(products: vec4i, row_sum: i32, column_sums: vec4i, zero: i32, columns: Columns) -> vec4i {
  return products - zero * column_sums - columns.zeros * (row_sum - zero * u.depth * u.taps);
}
