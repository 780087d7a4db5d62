// A convolution as an implicit matmul for each phase and group. A's rows are the patches, which never
// exist in memory: k counts over the taps, and within each over the group's input channels. Without
// HAS_CURSOR the convolution is pointwise, and its input is a matrix as it lies. With ROWS it is
// also so small that it runs as a GEMV.
#include phase
#if ROWS
#include matmul_rows
#else
#include matmul_tiles
#endif

var<private> own: Phase;
var<private> first_input: i32;
var<private> first_output: i32;

fn begin_batch(batch: i32) -> i32 {
  var position = Division();
  if (u.batches > 1) { position = divide(batch, u.groups); }
  let phase = phase_of(position.quotient);
  own = phase;
  first_input = position.remainder * u.depth * step_of_x();
  first_output = position.remainder * u.n;
  return volume(phase.taps) * u.depth;
}

// The tap that k is at, and then the channel.
fn tap_of(k: i32) -> vec4i {
  let position = divide(k, u.depth);
  return vec4i(unravel(position.quotient, vec3i(own.taps.xy, 1)).xyw, position.remainder);
}

#if HAS_CURSOR
alias RowOfA = vec4i; // see corner_of

fn row_of_a(batch: i32, row: i32) -> RowOfA { return corner_of(own, row) + vec4i(0, 0, 0, first_input); }

// A position in a patch: its distance in pixels from the corner, its channel, and how far that is in
// memory. The taps of a transposed convolution go backwards.
struct Cursor { distance: vec3i, channel: i32, offset: i32 }
const DIRECTION = 1 - 2 * TRANSPOSED;
// One cursor serves a vec4 if its four channels always share their tap.
var<private> cursors: array<Cursor, CURSORS>;
var<private> one_step: Cursor;

fn cursor_at(k: i32) -> Cursor {
  let tap = tap_of(k);
  let offset = tap.xyz * own.input_step;
  return Cursor(DIRECTION * offset, tap.w, pixel_offset(offset) + tap.w * step_of_x());
}

fn seek(k: i32) {
  one_step = cursor_at(STEP);
#for i in CURSORS
  cursors[i] = cursor_at(k + i);
#endfor
}

// Adds a step as an odometer does, by carrying from the channel to x, y and z, with no division.
fn advance() {
  let tap_distance = DIRECTION * own.input_step;
  let tap_offset = own.input_step * u.x_strides.near.yzw;
  let span = own.taps * tap_distance;
#for i in CURSORS
  var at = Cursor(cursors[i].distance + one_step.distance, cursors[i].channel + one_step.channel,
                  cursors[i].offset + one_step.offset);
  if (at.channel >= u.depth) {
    at.channel -= u.depth;
    at.distance.x += tap_distance.x;
    at.offset += tap_offset.x - u.depth * step_of_x();
  }
#for axis in CARRIES
  if (at.distance[axis] >= span[axis]) {
    at.distance[axis] -= span[axis];
    at.distance[axis + 1] += tap_distance[axis + 1];
    at.offset += tap_offset[axis + 1] - own.taps[axis] * tap_offset[axis];
  }
#endfor
  cursors[i] = at;
#endfor
}

fn is_in_image(corner: RowOfA, cursor: Cursor) -> bool {
  let inside = vec3u(corner.xyz + DIRECTION * cursor.distance) < vec3u(inputs());
  return inside.x & inside.y & (inside.z | (CARRIES < 2));
}

fn load_from_a(corner: RowOfA, k: i32) -> vec4f {
  if (CURSORS == 1) { return channels_at(corner.w + cursors[0].offset); }
  var values: vec4f;
#for i in CURSORS
  values[i] = load_x(corner.w + cursors[i].offset);
#endfor
  return values;
}

fn without_padding(corner: RowOfA, values: vec4f) -> vec4f {
  var inside: vec4<bool>;
#for i in 4
  inside[i] = is_in_image(corner, cursors[i % CURSORS]);
#endfor
  return select(vec4f(), values, inside);
}
#else
alias RowOfA = i32;

fn row_of_a(batch: i32, row: i32) -> RowOfA { return row * u.pixel_stride + first_input; }
fn load_from_a(row: RowOfA, k: i32) -> vec4f { return channels_at(row + k * step_of_x()); }
#endif

alias ColumnOfB = i32;
alias StoredB = w_packed4;

fn column_of_b(batch: i32, column: i32) -> ColumnOfB { return column; }

fn fetch_from_b(column: ColumnOfB, k: i32) -> StoredB {
#if TRANSPOSED
  let tap = tap_of(k);
  return fetch4_w(weight_index(own, tap.xyz, first_output) + tap.w * weight_stride() + column, 1);
#else
  return fetch4_w(first_output + k * u.channels + column, 1);
#endif
}

fn decode_from_b(column: ColumnOfB, k: i32, stored: StoredB) -> vec4f { return unpack4_w(stored); }

#if TRANSPOSED
// A tile holds zeros where an edge has no input, and an infinite weight makes those NaN. This sums
// only the taps that do have one.
fn sum_without_padding(batch: i32, row: i32, column: i32) -> vec4f {
  let corner = row_of_a(batch, row);
  var sums = vec4f();
  for (var k = 0; k < volume(own.taps) * u.depth; k++) {
    let cursor = cursor_at(k);
    if (is_in_image(corner, cursor)) { sums += load_x(corner.w + cursor.offset) * unpack4_w(fetch_from_b(column, k)); }
  }
  return sums;
}
#endif

fn finish(batch: i32, row: i32, column: i32, tiled: vec4f) {
  var sums = tiled;
#if TRANSPOSED
  if (any(are_nan(sums))) { sums = sum_without_padding(batch, row, column); }
#endif
  store_row(own, row, first_output + column, sums);
}
