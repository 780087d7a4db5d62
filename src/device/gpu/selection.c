// Gather and scatter on the GPU. Both walk the selected elements, and look up where each lies in
// the data by its indices.
#include "device/gpu/dispatch.h"
#include "device/jobs/movement.h"

enum { WORKGROUP_SIZE = 64 };
enum { SELECTED, DATA, INDICES, LIST_COUNT };

typedef struct {
  const ln_tensor *selected, *indices;
  ln_walk walk;
  size_t depth;
  ptrdiff_t sizes[LN_WALK_RANK], steps[LN_WALK_RANK]; // of the data's axes that are indexed
  bool by_quads;  // each quad has one index, and is aligned in the data
  bool is_unique; // it is known that nothing is selected twice
} plan;

static bool check_on_host(plan *p) {
  size_t position, row = 0, previous = 0;
  for (size_t i = 0; i < p->indices->count; i++) {
    size_t component = i % p->depth, size = (size_t)p->sizes[component];
    if (!ln_resolve_at(p->indices, i, size, &position)) return false;
    row = (component ? row * size : 0) + position;
    if (component + 1 < p->depth) continue;
    p->is_unique &= row >= previous;
    previous = row + 1;
  }
  return true;
}

static bool can_plan(const ln_selection *selection, const ln_tensor *data,
                     const ln_tensor *selected) {
  size_t depth = ln_selection_depth(selection);
  return selected->count && data->count && depth && depth <= LN_WALK_RANK &&
         ln_long_axis_count(&selected->shape) <= LN_WALK_RANK;
}

static bool make_plan(plan *p, const ln_selection *selection, const ln_tensor *data,
                      const ln_tensor *selected) {
  const ln_tensor *indices = selection->indices;
  size_t axis = selection->axis, depth = ln_selection_depth(selection), rank = selected->shape.rank;

  *p = (plan){.selected = selected,
              .indices = indices,
              .depth = depth,
              .is_unique = ln_device_of(indices) == LN_CPU};
  ptrdiff_t lists[LIST_COUNT][LN_MAX_RANK] = {0}, of_data[LN_MAX_RANK], of_indices[LN_MAX_RANK];
  ln_tensor_strides(selected, lists[SELECTED]);
  ln_tensor_strides(data, of_data);
  ln_tensor_strides(indices, of_indices);
  // The axes from `axis` to `inner` take the place of those that are indexed.
  size_t inner = rank - (data->shape.rank - axis - depth);
  size_t first = selection->kind == LN_SELECT_ROWS ? axis : 0;
  size_t end = selection->kind == LN_SELECT_ELEMENTS ? rank : inner;
  for (size_t d = 0; d < rank; d++) {
    if (d < axis || d >= inner) lists[DATA][d] = of_data[d < axis ? d : d - inner + axis + depth];
    if (d >= first && d < end) lists[INDICES][d] = of_indices[d - first];
  }
  if (!ln_walk_strides(&p->walk, selected, lists, LIST_COUNT)) return false;
  const ptrdiff_t *strides = p->walk.strides[DATA];
  size_t unaligned = p->walk.dims[0];
  for (size_t i = 0; i < depth; i++) {
    p->sizes[i] = (ptrdiff_t)data->shape.dims[axis + i];
    unaligned |= (size_t)(p->steps[i] = of_data[axis + i]);
  }
  for (size_t i = 1; i < LN_WALK_RANK; i++) unaligned |= (size_t)strides[i];
  p->by_quads = unaligned % 4 == 0 && strides[0] == 1 && !p->walk.strides[INDICES][0];
  return ln_device_of(indices) == LN_GPU || check_on_host(p);
}

// All that shaders/movement/selection.wgsl needs.
static void begin(ln_dispatch *dispatch, const char *shader, const plan *p) {
  bool checks = ln_device_of(p->indices) == LN_GPU;
  ln_dispatch_begin(dispatch, shader);
  ln_dispatch_walk(dispatch, &p->walk);
  ln_dispatch_bind_strided(dispatch, "indices", p->indices, LN_READ, p->walk.strides[INDICES]);
  ln_dispatch_axes(dispatch, "strides", p->walk.strides[DATA]);
  ln_dispatch_axes(dispatch, "sizes", p->sizes);
  ln_dispatch_axes(dispatch, "steps", p->steps);
  ln_dispatch_constant(dispatch, "DEPTH", p->depth);
  ln_dispatch_constant(dispatch, "CHECKS", checks);
  if (!checks) return;
  for (size_t i = 0; i + 1 < p->depth; i++) ln_gpu_add_check(LN_BAD_INDEX, (size_t)p->sizes[i]);
  ln_dispatch_check(dispatch, LN_BAD_INDEX, (size_t)p->sizes[p->depth - 1]);
}

static bool run(ln_dispatch *dispatch, const plan *p) {
  return ln_dispatch_run(dispatch, ln_ceil_div(p->walk.quads, WORKGROUP_SIZE));
}

bool ln_gpu_supports_gather(const ln_gather_job *job) {
  const ln_tensor *indices = job->selection.indices;
  if (!job->output->count && !indices->count) return true;
  return can_plan(&job->selection, job->data, job->output) && ln_gpu_can_upload(job->data) &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {job->output}, .read = {indices}, .as_bits = true});
}

bool ln_gpu_gather(ln_call *call, const ln_gather_job *job) {
  enum { ALIGNMENT_ROOM = 512 };
  const ln_tensor *data = job->data;
  plan p;
  if (!job->output->count && !job->selection.indices->count) return true;
  if (!make_plan(&p, &job->selection, data, job->output)) return false;
  ln_name_kernel(call, "gather");
  // Each dispatch takes what lies in one binding's worth of the data.
  ptrdiff_t size = (ptrdiff_t)ln_type_size(data->type);
  ln_reach reach = ln_reach_of_tensor(data);
  int64_t most = (int64_t)(ln_gpu.binding_bytes / ALIGNMENT_ROOM - 1) * ALIGNMENT_ROOM;
  unsigned how = LN_AS_BITS | (p.by_quads ? LN_VECTORS : 0);
  for (int64_t at = reach.begin; at < reach.end; at += most) {
    ln_tensor range = *data;
    range.layout = LN_DENSE;
    range.shape = *LN_SHAPE((size_t)((reach.end - at < most ? reach.end - at : most) / size));
    ln_tensor_advance(&range, (ptrdiff_t)(at / size));
    ln_dispatch dispatch;
    begin(&dispatch, "gather", &p);
    ln_dispatch_constant(&dispatch, "BY_QUADS", p.by_quads);
    ln_dispatch_bind_strided(&dispatch, "y", job->output, how | LN_WRITE, p.walk.strides[SELECTED]);
    ln_dispatch_bind(&dispatch, "x", &range, how);
    ln_dispatch_int(&dispatch, "first", at / size);
    ln_dispatch_int(&dispatch, "span", (int64_t)range.shape.dims[0]);
    if (!run(&dispatch, &p)) return false;
  }
  return true;
}

// Shaders reach bytes that they write through atomics.
static void bind_atomic(ln_dispatch *dispatch, const char *name, const ln_tensor *words) {
  ln_tensor bytes = *words;
  bytes.type = LN_UINT8;
  bytes.shape = *LN_SHAPE(ln_tensor_bytes(words));
  ln_dispatch_bind(dispatch, name, &bytes, LN_WRITE);
}

bool ln_gpu_supports_scatter(const ln_scatter_job *job) {
  const ln_tensor *indices = job->selection.indices, *data = job->data, *updates = job->updates;
  if (!updates->count && !indices->count) return true;
  bool reduces = job->kind != LN_SCATTER_REPLACE;
  // WGSL's atomics have 32 bits.
  if (job->kind == LN_SCATTER_MEAN || (reduces && ln_type_size(data->type) != sizeof(uint32_t)) ||
      !can_plan(&job->selection, data, updates))
    return false;
  size_t row_length = updates->count / (indices->count / ln_selection_depth(&job->selection));
  return ln_gpu_can_bind(
      &(ln_bindings){.written = {data},
                     .read = {indices, updates},
                     .temporary_bytes = (uint64_t)(data->count / row_length) * sizeof(uint32_t),
                     .as_bits = true});
}

bool ln_gpu_scatter(ln_call *call, const ln_scatter_job *job) {
  // Where a row may be replaced twice, two passes first settle which update is its last.
  enum { CLEAR, CLAIM, WRITE };
  const ln_tensor *data = job->data, *owners = NULL;
  bool reduces = job->kind != LN_SCATTER_REPLACE;
  plan p;
  if (!job->updates->count && !job->selection.indices->count) return true;

  if (!make_plan(&p, &job->selection, data, job->updates)) return false;
  size_t tuples = p.indices->count / p.depth, row_length = job->updates->count / tuples;
  if (!reduces && !p.is_unique && tuples > 1 &&
      !(owners = ln_temporary(call, LN_UINT32, LN_SHAPE(data->count / row_length)))) {
    return false;
  }
  ln_name_kernel(call, "scatter");
  for (size_t pass = owners ? CLEAR : WRITE; pass <= WRITE; pass++) {
    ln_dispatch dispatch;
    begin(&dispatch, "scatter", &p);
    ln_dispatch_int(&dispatch, "phase", (int64_t)pass);
    ln_dispatch_int(&dispatch, "row_length", (int64_t)row_length);
    ln_dispatch_constant(&dispatch, "REDUCTION", job->kind);
    ln_dispatch_bind_strided(&dispatch, "x", job->updates,
                             reduces ? LN_VECTORS : LN_VECTORS | LN_AS_BITS,
                             p.walk.strides[SELECTED]);
    if (owners) bind_atomic(&dispatch, "owners", owners);
    if (reduces) {
      bind_atomic(&dispatch, "y", data);
    } else {
      ln_dispatch_bind(&dispatch, "y", data, LN_WRITE | LN_AS_BITS);
    }
    if (!run(&dispatch, &p)) return false;
  }
  return true;
}
