// Normalisations and embedding sums on the GPU. Layer norm takes its mean and variance in one pass
// along each line, and group norm is that same shader on a view of the groups.
#include "device/jobs/norm.h"

#include "device/gpu/lines.h"

enum { WORKGROUP_SIZE = 64 };

bool ln_gpu_supports_layer_norm(const ln_layer_norm_job *job) {
  return ln_gpu_supports_lines(
      UINT32_MAX << job->first_axis,
      &(ln_bindings){.written = {job->result, job->sum, job->mean, job->inverse_std},
                     .read = {job->x, job->skip, job->bias, job->scale, job->shift}});
}

bool ln_gpu_layer_norm(ln_call *call, const ln_layer_norm_job *job) {
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "layer_norm");
  ln_dispatch_constant(&dispatch, "CENTERED", job->centered);
  ln_dispatch_float(&dispatch, "epsilon", job->epsilon);
  const ln_line_tensor tensors[] = {{"x", job->x},
                                    {"skip", job->skip},
                                    {"bias", job->bias},
                                    {"scale", job->scale},
                                    {"shift", job->shift},
                                    {"y", job->result, .is_written = true},
                                    {"sum", job->sum, .is_written = true},
                                    {"mean", job->mean, .is_written = true},
                                    {"factor", job->inverse_std, .is_written = true}};
  return ln_dispatch_lines(call, &dispatch, UINT32_MAX << job->first_axis, LN_FOR_EACH_ELEMENT,
                           tensors, LN_COUNT_OF(tensors));
}

// A view of [N, C, ...] as [N, groups, C / groups, ...].
static ln_tensor *grouped(ln_call *call, ln_tensor *tensor, size_t groups) {
  ln_shape shape = {tensor->shape.rank + 1, {tensor->shape.dims[0], groups}};
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(tensor, strides + 1);
  for (size_t i = 2; i < shape.rank; i++) shape.dims[i] = tensor->shape.dims[i - 1];
  shape.dims[2] /= groups;
  strides[0] = strides[1];
  strides[1] = strides[2] * (ptrdiff_t)shape.dims[2];
  return ln_hold(call, ln_tensor_view(tensor, &shape, strides, 0));
}

// A view of a dense tensor as [groups, the rest, 1, ...].
static ln_tensor *by_group(ln_call *call, ln_tensor *terms, size_t groups, size_t rank) {
  ln_shape shape = {rank, {groups, terms->count / groups}};
  for (size_t i = 2; i < rank; i++) shape.dims[i] = 1;
  return ln_hold(call, ln_tensor_view(terms, &shape, NULL, 0));
}

static bool with_given_statistics(ln_call *call, const ln_channel_norm_job *job) {
  static const char *const names[] = {"y", "x", "scale", "shift", "mean", "variance"};
  ln_tensor *tensors[] = {job->result, job->x, job->scale, job->shift, job->mean, job->variance};
  for (size_t i = 2; i < LN_COUNT_OF(tensors); i++) {
    if (!(tensors[i] = by_group(call, tensors[i], 1, job->x->shape.rank))) return false;
  }
  ln_walk walk;
  if (!ln_walk_plan(&walk, (const ln_tensor *const *)tensors, LN_COUNT_OF(tensors))) return false;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "batch_norm");
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_float(&dispatch, "epsilon", job->epsilon);
  for (size_t i = 0; i < LN_COUNT_OF(tensors); i++) {
    ln_dispatch_bind_strided(&dispatch, names[i], tensors[i],
                             i ? LN_VECTORS : ln_walk_writes(&walk), walk.strides[i]);
  }
  return ln_dispatch_run(&dispatch, ln_ceil_div(walk.quads, WORKGROUP_SIZE));
}

bool ln_gpu_supports_channel_norm(const ln_channel_norm_job *job) {
  // A group's line runs along its channels and up to three axes of the image.
  enum { MOST_MEASURED_RANK = 5 };
  const ln_shape *shape = &job->x->shape;
  bool has_shader = job->mean ? ln_long_axis_count(shape) <= LN_WALK_RANK
                              : job->groups && shape->rank <= MOST_MEASURED_RANK;
  return has_shader && ln_gpu_can_bind(&(ln_bindings){
                           .written = {job->result, job->measured_mean},
                           .read = {job->x, job->scale, job->shift, job->mean, job->variance}});
}

bool ln_gpu_channel_norm(ln_call *call, const ln_channel_norm_job *job) {
  size_t groups = job->groups, rank = job->x->shape.rank;

  if (job->mean) return with_given_statistics(call, job);
  const ln_layer_norm_job norm = {.x = grouped(call, job->x, groups),
                                  .scale = by_group(call, job->scale, groups, rank),
                                  .shift = by_group(call, job->shift, groups, rank),
                                  .first_axis = 2,
                                  .epsilon = job->epsilon,
                                  .centered = true,
                                  .result = grouped(call, job->result, groups)};
  return !ln_failed() && ln_gpu_layer_norm(call, &norm);
}

bool ln_gpu_supports_lp_norm(const ln_lp_norm_job *job) {
  return ln_gpu_supports_lines(1U << job->axis,
                               &(ln_bindings){.written = {job->result}, .read = {job->x}});
}

bool ln_gpu_lp_norm(ln_call *call, const ln_lp_norm_job *job) {

  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "lp_norm");
  ln_dispatch_constant(&dispatch, "POWER", 1 + job->is_euclidean);
  const ln_line_tensor tensors[] = {{"x", job->x}, {"y", job->result, .is_written = true}};
  return ln_dispatch_lines(call, &dispatch, 1U << job->axis, LN_FOR_EACH_ELEMENT, tensors, 2);
}

bool ln_gpu_supports_embed(const ln_embed_job *job) {
  ln_bindings bindings = {.written = {job->sum}};
  for (size_t i = 0; i < job->count; i++) {
    bindings.read[2 * i] = job->embeddings[i].table;
    bindings.read[2 * i + 1] = job->embeddings[i].ids;
  }
  return ln_gpu_can_bind(&bindings);
}

bool ln_gpu_embed(ln_call *call, const ln_embed_job *job) {
  (void)call;
  static const char *const names[LN_MOST_EMBEDDINGS][6] = {
      {"table0", "ids0", "id_count0", "entries0", "zero0", "scale0"},
      {"table1", "ids1", "id_count1", "entries1", "zero1", "scale1"},
      {"table2", "ids2", "id_count2", "entries2", "zero2", "scale2"}};
  if (!job->sum->count) return true;
  const size_t *dims = job->sum->shape.dims, quads = dims[0] * dims[1] * ln_ceil_div(dims[2], 4);
  unsigned vectors = dims[2] % 4 ? 0 : LN_VECTORS;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "embed");
  ln_dispatch_int(&dispatch, "hidden", (int64_t)dims[2]);
  ln_dispatch_int(&dispatch, "quads", (int64_t)quads);
  ln_dispatch_constant(&dispatch, "TABLES", job->count);
  ln_dispatch_bind(&dispatch, "y", job->sum, LN_WRITE | vectors);
  for (size_t i = 0; i < job->count; i++) {
    const ln_embedding *embedding = &job->embeddings[i];
    size_t entries = embedding->table->shape.dims[0];

    ln_dispatch_bind(&dispatch, names[i][0], embedding->table, vectors);
    if (embedding->ids) ln_dispatch_bind(&dispatch, names[i][1], embedding->ids, LN_READ);
    ln_dispatch_int(&dispatch, names[i][2],
                    (int64_t)(embedding->ids ? embedding->ids->count : dims[1]));
    ln_dispatch_int(&dispatch, names[i][3], (int64_t)entries);
    ln_dispatch_float(&dispatch, names[i][4], embedding->zero_point);
    ln_dispatch_float(&dispatch, names[i][5], embedding->scale);
    if (i + 1 < job->count) {
      ln_gpu_add_check(embedding->fault, entries);
    } else {
      ln_dispatch_check(&dispatch, embedding->fault, entries);
    }
  }
  return ln_dispatch_run(&dispatch, ln_ceil_div(quads, WORKGROUP_SIZE));
}
