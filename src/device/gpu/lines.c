// Plans the shaders that reduce along axes, such as softmax and the norms: how many invocations
// share a line, and whether a few long lines are split over workgroups and merged by a second
// dispatch.
#include "device/gpu/lines.h"

enum {
  WORKGROUP_SIZE = 256,
  HALF_RANK = LN_WALK_RANK / 2, // a Place has so many axes along a line, and then as many across
  MOST_TENSORS = LN_MOST_BINDINGS + 1,
  ENOUGH_WORKGROUPS = 128, // to keep a large GPU busy
  LONGEST_LOOP = 64,       // in quads; where workgroups are few, a second dispatch is then sooner
};

typedef struct {
  ln_walk walk; // its quads are those of one line
  ptrdiff_t strides[MOST_TENSORS][LN_WALK_RANK];
  size_t lines;
  bool are_rows; // a line's neighbouring elements are neighbours in memory
} layout;

// Returns whether few enough axes remain, once neighbours are joined.
static bool lay_out(layout *l, uint32_t axes, const ln_line_tensor *tensors, size_t count) {
  const ln_tensor *x = tensors->tensor;
  size_t order[LN_MAX_RANK], used[2] = {0}, *dims = l->walk.dims;
  ptrdiff_t strides[MOST_TENSORS][LN_MAX_RANK] = {0};
  ln_tensor_order(x, order);
  *l = (layout){.walk = {LN_WALK_RANK, {1, 1, 1, 1, 1, 1, 1, 1}}, .lines = 1};
  for (size_t i = 0; i < count; i++) {
    if (tensors[i].tensor)
      ln_tensor_broadcast_strides(tensors[i].tensor, x->shape.rank, strides[i]);
  }
  for (size_t d = x->shape.rank; d--;) {
    size_t axis = order[d], dim = x->shape.dims[axis], across = !(axes >> axis & 1);
    if (dim == 1) continue;
    if (across) l->lines *= dim;
    l->are_rows |= l->lines == 1;
    size_t next = across * HALF_RANK + used[across];
    bool joins = used[across];
    for (size_t i = 0; joins && i < count; i++) {
      joins = strides[i][axis] == (int64_t)dims[next - 1] * l->strides[i][next - 1];
    }
    if (joins) {
      dims[next - 1] *= dim;
      continue;
    }
    if (used[across]++ == HALF_RANK) return false;
    dims[next] = dim;
    for (size_t i = 0; i < count; i++) l->strides[i][next] = strides[i][axis];
  }
  l->walk.quads = ln_ceil_div(dims[0], 4) * dims[1] * dims[2] * dims[3];
  return true;
}

bool ln_gpu_supports_lines(uint32_t axes, const ln_bindings *bindings) {
  const ln_tensor *x = bindings->read[0];
  if (!x->count || !ln_gpu_can_bind(bindings)) return false;
  if (x->shape.rank <= HALF_RANK) return true;
  ln_line_tensor tensors[MOST_TENSORS];
  size_t count = 0;
  for (size_t i = 0; i < LN_MOST_BINDINGS + LN_MOST_WRITTEN; i++) {
    const ln_tensor *tensor =
        i < LN_MOST_BINDINGS ? bindings->read[i] : bindings->written[i - LN_MOST_BINDINGS];
    if (tensor) tensors[count++].tensor = tensor;
  }
  layout l;
  return lay_out(&l, axes, tensors, count);
}

// How many invocations share a line. Columns leave room for the neighbours that one access brings.
static size_t lanes_for(const layout *l) {
  enum { ROW_LOOP = 4, COLUMN_LOOP = 16, NEIGHBOURS = 16 };
  size_t lanes = 1, quads = l->walk.quads, loop = l->are_rows ? ROW_LOOP : COLUMN_LOOP;
  size_t neighbours = l->are_rows ? 1 : ln_min(l->lines, NEIGHBOURS);
  while (lanes < quads && 2 * lanes * neighbours <= WORKGROUP_SIZE &&
         (lanes * loop < quads || l->lines < (size_t)ENOUGH_WORKGROUPS * WORKGROUP_SIZE / lanes)) {
    lanes *= 2;
  }
  return lanes;
}

static bool run_over_parts(ln_dispatch *dispatch, const layout *l, size_t groups, size_t parts) {
  ln_dispatch_int(dispatch, "part_quads", (int64_t)ln_ceil_div(l->walk.quads, parts));
  ln_dispatch_int(dispatch, "groups", (int64_t)groups);
  ln_dispatch_int(dispatch, "parts", (int64_t)parts);
  return ln_dispatch_run(dispatch, (uint64_t)groups * parts);
}

bool ln_dispatch_lines(ln_call *call, ln_dispatch *dispatch, uint32_t axes, ln_line_results results,
                       const ln_line_tensor *tensors, size_t count) {
  layout l;
  lay_out(&l, axes, tensors, count);
  size_t lanes = lanes_for(&l), groups = ln_ceil_div(l.lines, WORKGROUP_SIZE / lanes);
  size_t loop = l.walk.quads / lanes, parts = 1, bindings = dispatch->binding_count;
  for (size_t i = 0; i < count; i++) bindings += tensors[i].tensor != NULL;
  bool may_split = results != LN_FROM_WHOLE_LINES && bindings < LN_MOST_BINDINGS;
  if (may_split && loop > LONGEST_LOOP && groups < ENOUGH_WORKGROUPS)
    parts = ln_min(loop / 8, (size_t)4 * ENOUGH_WORKGROUPS / groups);
  ln_name_kernel(call, parts > 1 ? "split lines" : l.are_rows ? "rows" : "columns");

  // Whether there is more than one axis along the lines, and across them.
  ln_dispatch_constant(dispatch, "AXES_ALONG", l.walk.dims[1] > 1);
  ln_dispatch_constant(dispatch, "AXES_ACROSS", l.walk.dims[HALF_RANK + 1] > 1);
  ln_dispatch_constant(dispatch, "WHOLE_QUADS", l.are_rows && l.walk.dims[0] % 4 == 0);
  ln_dispatch_walk(dispatch, &l.walk);
  ln_dispatch_work(dispatch, tensors->tensor->count);
  ln_dispatch_int(dispatch, "lines", (int64_t)l.lines);
  ln_dispatch_int(dispatch, "lanes", (int64_t)lanes);
  ln_dispatch_int(dispatch, "lane_bits", __builtin_ctz(lanes));
  ln_dispatch_int(dispatch, "lane_step", (int64_t)(l.are_rows ? 1 : WORKGROUP_SIZE / lanes));
  unsigned writes = results == LN_FOR_EACH_ELEMENT ? ln_walk_writes(&l.walk) : LN_WRITE;
  for (size_t i = 0; i < count; i++) {
    if (!tensors[i].tensor) continue;
    unsigned how = tensors[i].is_written ? writes : LN_VECTORS;
    ln_dispatch_bind_strided(dispatch, tensors[i].name, tensors[i].tensor, how, l.strides[i]);
  }
  if (parts == 1) return run_over_parts(dispatch, &l, groups, 1);

  const ln_tensor *summaries = ln_temporary(call, LN_UINT32, LN_SHAPE(l.lines, parts, 4));
  if (!summaries) return false;
  ln_dispatch first = *dispatch;
  ln_dispatch_bind(&first, "summaries", summaries, LN_WRITE | LN_VECTORS);
  ln_dispatch_bind(dispatch, "summaries", summaries, LN_VECTORS);
  ln_dispatch_int(dispatch, "summary_count", (int64_t)parts);
  return run_over_parts(&first, &l, groups, parts) &&
         run_over_parts(dispatch, &l, groups, results == LN_FOR_EACH_LINE ? 1 : parts);
}
