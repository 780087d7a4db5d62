// What the shaders of ln_integer_matmul_job share: the loads of its operands, x and w, and the
// epilogue, which adds the bias to the int32 sums, and dequantises or requantises them.
// Bytes are made signed, by flipping the top bit of unsigned ones, and zero points shift to match.
// A batch is a matrix of a matmul, or a group of a convolution.
#include exact_rounding
#if WINDOW
#include window
#endif

fn repeated(byte: i32) -> u32 { return (u32(byte) & 0xffu) * 0x01010101u; }
fn packed(bytes: vec4u) -> u32 { return dot(bytes, vec4u(1u, 0x100u, 0x10000u, 0x1000000u)); }
fn unpacked(word: u32) -> vec4i { return bitcast<vec4i>(vec4u(word) << vec4u(24, 16, 8, 0)) >> vec4u(24); }

// Indices count bytes, even where an operand is so aligned that it is bound as words.
fn word_of_x(index: i32) -> u32 {
#if x_BITS32
  return load_x(index >> 2u) ^ repeated(u.x_shift);
#else
  return packed(gather4_x(index, u.x_strides.near.x)) ^ repeated(u.x_shift);
#endif
}

fn word_of_w(index: i32) -> u32 {
#if w_BITS32
  return load_w(index >> 2u) ^ repeated(u.w_shift);
#else
  return packed(gather4_w(index, u.w_strides.near.x)) ^ repeated(u.w_shift);
#endif
}

// A row of x. That of a convolution is a window, and starts with its image.
struct Row { start: i32, corner: vec3i, zero: i32 }

fn zero_of_row(batch: i32, row: i32) -> i32 {
#if x_zero_BITS8
  return i32(load_x_zero((batch * u.m + row) * u.x_zero)) - u.x_shift;
#else
  return i32(u.x_zero) - u.x_shift;
#endif
}

fn row_of(batch: i32, row: i32) -> Row {
  var start = 0;
  if (u.batches > 1) { start = index_x(place_of(batch)); }
#if WINDOW
  let at = unravel(row, outputs());
  return Row(start + at.w * volume(inputs()) * u.x_strides.near.y, at.xyz * strides() - pads(),
             zero_of_row(batch, row));
#else
  return Row(start + row * u.x_strides.near.y, vec3i(), zero_of_row(batch, row));
#endif
}

#if WINDOW
// Where a tap's channels start, or -1 in the padding.
fn index_of_tap(row: Row, tap: vec3i) -> i32 {
  let at = row.corner + tap * dilations();
  let pixel = (at.z * inputs().y + at.y) * inputs().x + at.x;
  return select(-1, row.start + pixel * u.x_strides.near.y, is_inside(at));
}
#endif

// Four columns, which are those from `first` on of the result.
struct Columns { first: i32, count: i32, zeros: vec4i, bias: vec4i, scales: vec4f }

fn zeros_of_columns(batch: i32, column: i32) -> vec4i {
#if w_zero_BITS8
  return vec4i(gather4_w_zero((batch * u.n + column) * u.w_zero, u.w_zero)) - u.w_shift;
#else
  return vec4i(i32(u.w_zero) - u.w_shift);
#endif
}

fn columns_of(batch: i32, column: i32) -> Columns {
  let first = batch * u.batch_columns + column;
#if x_scale_FLOAT
  let factor = settled(vec4f(u.factor * load_x_scale(0)));
#else
  let factor = settled(vec4f(u.factor * u.x_scale));
#endif
#if w_scale_FLOAT
  var scales = gather4_w_scale(first * u.w_scale, u.w_scale) * factor;
#else
  var scales = u.w_scale * factor;
#endif
  if (u.divisor != 1.0) { scales = divided4(scales, vec4f(u.divisor)); }
#if bias_FLOAT
  let steps = floor(divided4(gather4_bias(first, 1), scales));
  let bias = select(select(vec4i(steps), vec4i(0x7fffffff), steps >= vec4f(0x1p31f)), vec4i(), are_nan(steps));
#elif bias_BITS32
  let bias = gather4_bias(first, 1);
#else
  let bias = vec4i();
#endif
  return Columns(first, min(4, u.n - column), zeros_of_columns(batch, column), bias, scales);
}

fn finish(batch: i32, row_in_batch: i32, columns: Columns, products: vec4i) {
  let row = batch * u.batch_rows + row_in_batch;
  let at = row * u.width + columns.first;
  let sums = products + columns.bias;
#if y_BITS32 && y_SIGNED
  store4_y(at, sums, columns.count);
#else
  var numbers = settled(vec4f(sums) * columns.scales);
#if ODD_GROUPS
  for (var i = 0; i < columns.count; i++) { numbers[i] = stages(numbers[i], cell(row, columns.first + i)); }
#else
  numbers = stages4(numbers, cell(row, columns.first));
#endif
#if y_FLOAT
  store4_y(at, numbers, columns.count);
#elif y_SIGNED
  store4_y(at, levels_of(numbers, vec4i(u.y_zero), -128, 127), columns.count);
#else
  store4_y(at, vec4u(levels_of(numbers, vec4i(u.y_zero), 0, 255)), columns.count);
#endif
#endif
}
