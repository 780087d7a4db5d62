// Linear attention and causal convolution on the GPU. Linear attention keeps its state in registers
// while it loops over the tokens, and a long prompt takes a dispatch for each stretch of them.
#include "device/jobs/recurrence.h"

#include "device/gpu/dispatch.h"

// A workgroup has a slab of the state's columns. Its invocations hold runs of four rows, and so
// many rows have one run in each.
enum { SLAB = 16, RUN_ROWS = 64, LARGEST_HEAD = 512 };

bool ln_gpu_supports_linear_attention(const ln_linear_attention_job *job) {
  return job->head_size && job->head_size <= LARGEST_HEAD &&
         ln_gpu_can_bind(&(ln_bindings){
             .written = {job->results, job->state, job->states},
             .read = {job->q, job->k, job->v, job->log_decay, job->beta, job->past}});
}

static void describe_linear_attention(ln_dispatch *dispatch, const ln_linear_attention_job *job,
                                      unsigned value_vectors) {
  ln_dispatch_begin(dispatch, "linear_attention");
  ln_dispatch_constant(dispatch, "ROWS", 4 * ln_ceil_div(job->head_size, RUN_ROWS));
  ln_dispatch_constant(dispatch, "PADS_HEADS", job->head_size % RUN_ROWS != 0);
  ln_dispatch_constant(dispatch, "GROUP", job->group);
  ln_dispatch_constant(dispatch, "DECAY_BY_CHANNEL", job->decay_by_channel);
  const size_t values[] = {job->batch,
                           job->length,
                           job->heads,
                           job->head_size,
                           job->value_size,
                           job->heads_per_query,
                           job->heads / job->heads_per_query,
                           job->heads_per_key,
                           job->heads / job->heads_per_key,
                           job->beta_by_head};
  static const char *const names[] = {
      "batch",           "length",      "heads",         "head_size", "value_size",
      "heads_per_query", "query_heads", "heads_per_key", "key_heads", "beta_by_head"};
  for (size_t i = 0; i < LN_COUNT_OF(names); i++) ln_dispatch_int(dispatch, names[i], values[i]);
  ln_dispatch_float(dispatch, "scale", job->scale);
  unsigned key_vectors = job->head_size % 4 ? 0 : LN_VECTORS;
  ln_dispatch_bind(dispatch, "q", job->q, key_vectors);
  ln_dispatch_bind(dispatch, "k", job->k, key_vectors);
  ln_dispatch_bind(dispatch, "v", job->v, value_vectors);
  ln_dispatch_bind(dispatch, "y", job->results, LN_WRITE | value_vectors);
  if (job->log_decay) ln_dispatch_bind(dispatch, "log_decay", job->log_decay, LN_READ);
  if (job->beta) ln_dispatch_bind(dispatch, "beta", job->beta, LN_READ);
  if (job->states) ln_dispatch_bind(dispatch, "states", job->states, LN_WRITE | value_vectors);
}

bool ln_gpu_linear_attention(ln_call *call, const ln_linear_attention_job *job) {
  // A system resets a GPU on which one dispatch takes seconds, and a workgroup cannot be cut short.
  enum { MOST_TOKENS = 1024 };
  unsigned vectors = job->value_size % 4 ? 0 : LN_VECTORS;
  size_t stretches = ln_max(ln_ceil_div(job->length, MOST_TOKENS), 1);
  ln_name_kernel(call, "linear attention");
  ln_dispatch common;
  describe_linear_attention(&common, job, vectors);

  // The state goes back and forth between the result and a spare, so as to end in the result.
  const ln_tensor *past = job->past, *states[2] = {job->state};
  if (stretches > 1 && !(states[1] = ln_temporary(call, LN_FLOAT32, &job->state->shape)))
    return false;
  for (size_t i = 0; i < stretches; i++) {
    size_t first = i * MOST_TOKENS, end = ln_min(job->length, first + MOST_TOKENS);
    ln_dispatch dispatch = common;
    ln_dispatch_int(&dispatch, "first_token", (int64_t)first);
    ln_dispatch_int(&dispatch, "end_token", (int64_t)end);
    if (past) ln_dispatch_bind(&dispatch, "past", past, vectors);
    past = states[(stretches - 1 - i) % 2];
    ln_dispatch_bind(&dispatch, "state", past, LN_WRITE | vectors);
    // A token decays each number of the state, reads it by its key, updates it, and reads it by
    // each query.
    ln_dispatch_work(&dispatch, (uint64_t)past->count * (end - first) * (3 + job->group));
    if (!ln_dispatch_run(&dispatch,
                         (uint64_t)job->batch * job->heads * ln_ceil_div(job->value_size, SLAB)))
      return false;
  }
  return true;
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
  ln_dispatch_work(&dispatch, (uint64_t)job->y->count * job->taps);
  return ln_dispatch_run(&dispatch, ln_ceil_div(job->y->count + job->state->count, 64));
}
