// Conversion, concatenation, padding, triangular masks and one-hot encoding on the GPU. Each shader
// walks the output, four elements to an invocation, and works out where each comes from.
#include "device/jobs/movement.h"

#include "device/box.h"
#include "device/gpu/dispatch.h"
#include "device/jobs/map.h"

enum { WORKGROUP_SIZE = 64 };

bool ln_gpu_supports_convert(const ln_convert_job *job) {
  return ln_gpu_supports_copy(job->result, job->input);
}

bool ln_gpu_convert(ln_call *call, const ln_convert_job *job) {
  (void)call;
  return ln_gpu_copy(job->result, job->input);
}

// Whether a shader can walk `y` without joining its axes, and move bits to it from `x`.
static bool can_move(const ln_tensor *y, const ln_tensor *x) {
  return ln_long_axis_count(&y->shape) <= LN_WALK_RANK &&
         ln_gpu_can_bind(&(ln_bindings){.written = {y}, .read = {x}, .as_bits = true});
}

// Starts a shader that writes the bits of `y`, whose strides are the walk's first.
static void begin(ln_dispatch *dispatch, const char *shader, const ln_walk *walk,
                  const ln_tensor *y) {
  ln_dispatch_begin(dispatch, shader);
  ln_dispatch_walk(dispatch, walk);
  ln_dispatch_bind_strided(dispatch, "y", y, LN_AS_BITS | ln_walk_writes(walk), walk->strides[0]);
}

static bool run(ln_dispatch *dispatch, const ln_walk *walk) {
  return ln_dispatch_run(dispatch, ln_ceil_div(walk->quads, WORKGROUP_SIZE));
}

enum { MOST_PARTS = LN_MOST_BINDINGS - 1 };

// `starts` ends with the length of `box` along the axis.
static bool join_parts(const ln_tensor *box, size_t axis, const ln_tensor *const *parts,
                       size_t count, const ptrdiff_t starts[LN_WALK_RANK]) {
  enum { OUTPUT, ALONG, PARTS };
  static const char names[MOST_PARTS][3] = {"x0", "x1", "x2", "x3", "x4", "x5", "x6"};
  ptrdiff_t lists[PARTS + MOST_PARTS][LN_MAX_RANK] = {0}, unaligned = 0;
  ln_tensor_strides(box, lists[OUTPUT]);
  lists[ALONG][axis] = 1;
  for (size_t i = 0; i < count; i++) {
    ln_tensor_strides(parts[i], lists[PARTS + i]);
    unaligned |= starts[i];
  }
  ln_walk walk;
  if (!ln_walk_strides(&walk, box, lists, PARTS + count)) return false;
  bool splits_quads = walk.strides[ALONG][0] && unaligned % 4;
  ln_dispatch dispatch;
  begin(&dispatch, "join", &walk, box);
  ln_dispatch_constant(&dispatch, "SPLITS_QUADS", splits_quads);
  ln_dispatch_axes(&dispatch, "along", walk.strides[ALONG]);
  ln_dispatch_axes(&dispatch, "starts", starts);
  for (size_t i = 0; i < count; i++) {
    ln_dispatch_bind_strided(&dispatch, names[i], parts[i],
                             splits_quads ? LN_AS_BITS : LN_AS_BITS | LN_VECTORS,
                             walk.strides[PARTS + i]);
  }
  return run(&dispatch, &walk);
}

bool ln_gpu_supports_join(const ln_tensor *target, ln_tensor *const *parts, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (parts[i]->count && !can_move(target, parts[i])) return false;
  }
  return true;
}

bool ln_gpu_join(ln_tensor *target, ln_tensor *const *parts, size_t count, size_t axis) {
  for (size_t next = 0, done = 0; next < count;) {
    const ln_tensor *group[MOST_PARTS];
    ptrdiff_t starts[LN_WALK_RANK] = {0};
    size_t taken = 0;
    for (; next < count && taken < MOST_PARTS; next++) {
      if (!parts[next]->count) continue;
      group[taken] = parts[next];
      starts[taken + 1] = starts[taken] + (ptrdiff_t)group[taken]->shape.dims[axis];
      taken++;
    }
    ln_tensor box;
    ln_box_whole(&box, target);
    ln_box_narrow(&box, axis, done, (size_t)starts[taken]);
    if (taken && !join_parts(&box, axis, group, taken, starts)) return false;
    done += (size_t)starts[taken];
  }
  return true;
}

bool ln_gpu_supports_pad(const ln_pad_job *job) { return can_move(job->output, job->input); }

bool ln_gpu_pad(ln_call *call, const ln_pad_job *job) {
  enum { OUTPUT, INPUT, STARTS, LENGTHS, APART, LIST_COUNT };
  const ln_shape *shape = &job->input->shape;
  size_t count = ln_shape_product(shape, 0, shape->rank);
  if (count == job->output->count) return ln_gpu_copy(job->output, job->input);
  ptrdiff_t lists[LIST_COUNT][LN_MAX_RANK];
  ln_tensor_strides(job->output, lists[OUTPUT]);
  ln_tensor_strides(job->input, lists[INPUT]);
  for (size_t d = 0; d < shape->rank; d++) {
    lists[STARTS][d] = (ptrdiff_t)job->starts[d];
    lists[LENGTHS][d] = count ? (ptrdiff_t)shape->dims[d] : 0;
    lists[APART][d] = 1; // keeps the walk from joining axes
  }
  ln_walk walk;
  if (!ln_walk_strides(&walk, job->output, lists, LIST_COUNT)) return false;
  bool pads_first = walk.strides[LENGTHS][0] != (ptrdiff_t)walk.dims[0];
  ln_name_kernel(call, "pad");
  ln_dispatch dispatch;
  begin(&dispatch, "pad", &walk, job->output);
  ln_dispatch_bind_strided(&dispatch, "x", job->input,
                           pads_first ? LN_AS_BITS : LN_AS_BITS | LN_VECTORS, walk.strides[INPUT]);
  ln_dispatch_constant(&dispatch, "MODE", job->mode);
  ln_dispatch_axes(&dispatch, "starts", walk.strides[STARTS]);
  ln_dispatch_axes(&dispatch, "lengths", walk.strides[LENGTHS]);
  ln_dispatch_bits(&dispatch, "value", job->value, ln_type_size(job->input->type));
  return run(&dispatch, &walk);
}

bool ln_gpu_supports_triangle(const ln_triangle_job *job) {
  return can_move(job->result, job->input);
}

// A selection by a mask that has one element for each diagonal.
bool ln_gpu_triangle(ln_call *call, const ln_triangle_job *job) {
  const ln_shape *shape = &job->input->shape;
  size_t rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
  ln_tensor *zero = ln_hold(call, ln_tensor_new(job->input->type, &ln_scalar_shape));
  ln_tensor *kept = ln_hold(call, ln_tensor_new(LN_BOOL, LN_SHAPE(rows + columns)));
  if (!zero || !kept) return false;
  ln_tensor_fill(zero, NULL);
  for (size_t i = 0; i < kept->count; i++) {
    ((uint8_t *)kept->data)[i] = ((int64_t)i - (int64_t)rows >= job->diagonal) == job->keeps_right;
  }
  ln_tensor *mask = ln_hold(
      call, ln_tensor_view(kept, LN_SHAPE(rows, columns), (ptrdiff_t[]){-1, 1}, (ptrdiff_t)rows));
  const ln_map_job select = {.kind = LN_MAP_SELECT,
                             .inputs = (ln_tensor *[]){mask, job->input, zero},
                             .input_count = 3,
                             .result = job->result};
  return mask && ln_run_map(call, &select);
}

bool ln_gpu_supports_one_hot(const ln_one_hot_job *job) {
  const ln_tensor *indices = job->indices;
  uint64_t as_integers =
      ln_type_in(indices->type, LN_INTEGERS) ? 0 : (uint64_t)indices->count * sizeof(int64_t);
  return can_move(job->output, job->values) &&
         ln_gpu_can_bind(&(ln_bindings){.read = {indices}, .temporary_bytes = as_integers});
}

bool ln_gpu_one_hot(ln_call *call, const ln_one_hot_job *job) {
  enum { OUTPUT, INDICES, ALONG, LIST_COUNT };
  const ln_tensor *indices = job->indices;
  if (!ln_type_in(indices->type, LN_INTEGERS) &&
      !(indices = ln_as_type(call, job->indices, LN_INT64)))
    return false;
  ptrdiff_t lists[LIST_COUNT][LN_MAX_RANK] = {0}, strides[LN_MAX_RANK];
  ln_tensor_strides(job->output, lists[OUTPUT]);
  ln_tensor_strides(indices, strides);
  for (size_t d = 0; d < indices->shape.rank; d++)
    lists[INDICES][d + (d >= job->axis)] = strides[d];
  lists[ALONG][job->axis] = 1;
  ln_walk walk;
  if (!ln_walk_strides(&walk, job->output, lists, LIST_COUNT)) return false;
  ln_dispatch dispatch;
  begin(&dispatch, "one_hot", &walk, job->output);
  ln_dispatch_bind_strided(&dispatch, "x", indices, LN_READ, walk.strides[INDICES]);
  ln_dispatch_bind(&dispatch, "values", job->values, LN_AS_BITS);
  ln_dispatch_axes(&dispatch, "along", walk.strides[ALONG]);
  ln_dispatch_int(&dispatch, "depth", (int64_t)job->output->shape.dims[job->axis]);
  return run(&dispatch, &walk);
}
