// Linear attention and causal convolution on the GPU, one dispatch each. Linear attention keeps its
// state in registers while it loops over the tokens.
#include "device/jobs/recurrence.h"

#include "device/gpu/dispatch.h"

enum { SLAB = 16, MOST_ROWS = 32 };

bool ln_gpu_supports_linear_attention(const ln_linear_attention_job *job) {
  return job->head_size && job->head_size <= (size_t)SLAB * MOST_ROWS &&
         ln_gpu_can_bind(&(ln_bindings){
             .written = {job->results, job->state, job->states},
             .read = {job->q, job->k, job->v, job->log_decay, job->beta, job->past}});
}

bool ln_gpu_linear_attention(ln_call *call, const ln_linear_attention_job *job) {

  size_t rows = ln_ceil_div(job->head_size, SLAB);

  ln_name_kernel(call, "linear attention");
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "linear_attention");
  ln_dispatch_constant(&dispatch, "ROWS", rows);
  const size_t values[] = {job->batch,           job->length,        job->heads,
                           job->group,           job->head_size,     job->value_size,
                           job->heads_per_query, job->heads_per_key, job->decay_by_channel,
                           job->beta_by_head};
  static const char *const names[] = {"batch",           "length",        "heads",
                                      "group",           "head_size",     "value_size",
                                      "heads_per_query", "heads_per_key", "decay_by_channel",
                                      "beta_by_head"};
  for (size_t i = 0; i < LN_COUNT_OF(names); i++) ln_dispatch_int(&dispatch, names[i], values[i]);
  ln_dispatch_float(&dispatch, "scale", job->scale);
  unsigned vectors = job->value_size % 4 ? 0 : LN_VECTORS;
  ln_dispatch_bind(&dispatch, "q", job->q, LN_READ);
  ln_dispatch_bind(&dispatch, "k", job->k, LN_READ);
  ln_dispatch_bind(&dispatch, "v", job->v, vectors);
  ln_dispatch_bind(&dispatch, "y", job->results, LN_WRITE | vectors);
  ln_dispatch_bind(&dispatch, "state", job->state, LN_WRITE | vectors);
  if (job->log_decay) ln_dispatch_bind(&dispatch, "log_decay", job->log_decay, LN_READ);
  if (job->beta) ln_dispatch_bind(&dispatch, "beta", job->beta, LN_READ);
  if (job->past) ln_dispatch_bind(&dispatch, "past", job->past, vectors);
  if (job->states) ln_dispatch_bind(&dispatch, "states", job->states, LN_WRITE | vectors);
  return ln_dispatch_run(&dispatch,
                         (uint64_t)job->batch * job->heads * ln_ceil_div(job->value_size, SLAB));
}

// Its places are (time, channel, sample).
static void bind_series(ln_dispatch *dispatch, const char *name, const ln_tensor *tensor,
                        unsigned how) {
  if (!tensor || (how & LN_WRITE && !tensor->count)) return;
  ptrdiff_t own[3];
  ln_tensor_strides(tensor, own);
  ln_dispatch_bind_strided(dispatch, name, tensor, how,
                           (const ptrdiff_t[LN_WALK_RANK]){own[2], own[1], own[0]});
}

bool ln_gpu_supports_causal_conv(const ln_causal_conv_job *job) {
  return ln_gpu_can_bind(&(ln_bindings){.written = {job->y, job->state},
                                        .read = {job->x, job->past, job->weights, job->bias}});
}

bool ln_gpu_causal_conv(ln_call *call, const ln_causal_conv_job *job) {
  const size_t *dims = job->x->shape.dims;
  ln_name_kernel(call, "causal conv");
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "causal_conv");
  const size_t values[] = {dims[0],   dims[1],       dims[2],        job->carried,
                           job->taps, job->dilation, job->activated, job->channels_last};
  static const char *const names[] = {"batch", "channels", "length",    "carried",
                                      "taps",  "dilation", "activated", "channels_last"};
  for (size_t i = 0; i < LN_COUNT_OF(names); i++) ln_dispatch_int(&dispatch, names[i], values[i]);
  bind_series(&dispatch, "x", job->x, LN_READ);
  bind_series(&dispatch, "past", job->past, LN_READ);
  bind_series(&dispatch, "y", job->y, LN_WRITE);
  bind_series(&dispatch, "state", job->state, LN_WRITE);
  ln_dispatch_bind(&dispatch, "weights", job->weights, LN_READ);
  if (job->bias) ln_dispatch_bind(&dispatch, "bias", job->bias, LN_READ);
  return ln_dispatch_run(&dispatch, ln_ceil_div(job->y->count + job->state->count, 64));
}
