// The steps around attention that a device may run as jobs of their own: rotary embedding,
// appending to the KV cache, and dequantising that cache.
#include "device/jobs/attention.h"

ln_tensor *ln_rotated(ln_call *call, ln_tensor *x, const ln_rotation *rotation, bool merged) {
  if (x->type != LN_FLOAT32 && !(x = ln_as_type(call, x, LN_FLOAT32))) return NULL;
  const size_t order[] = {0, merged ? 2 : 1, merged ? 1 : 2, 3};
  if (!rotation->pairs || !x->count) return ln_as_ordered(call, x, order);
  ln_tensor *y = ln_temporary_ordered(call, LN_FLOAT32, &x->shape, order);
  return y && ln_run_rotate(call, &(ln_rotate_job){.rotation = rotation, .x = x, .y = y}) ? y
                                                                                          : NULL;
}

static bool write_last_rows(ln_call *call, ln_tensor *cache, ln_tensor *added) {
  if (!added->count) return true;
  if (added->type != cache->type && !(added = ln_as_type(call, added, cache->type))) return false;
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(cache, strides);
  ptrdiff_t first = (ptrdiff_t)(cache->shape.dims[2] - added->shape.dims[2]);
  ln_tensor *rows =
      ln_hold(call, ln_tensor_view(cache, &added->shape, strides, first * strides[2]));
  return rows && ln_tensor_copy(rows, added);
}

bool ln_attention_append(ln_call *call, ln_attention_job *job) {
  ln_tensor **q = &job->stacks[LN_QUERIES].tensor, *k = job->new_kv[0], *v = job->new_kv[1];
  if (job->rotation) {
    *q = ln_rotated(call, *q, job->rotation, false);
    k = ln_rotated(call, k, job->rotation, false);
  }
  job->new_kv[0] = job->new_kv[1] = NULL;
  job->rotation = NULL;
  return *q && k && write_last_rows(call, job->stacks[LN_KEYS].tensor, k) &&
         write_last_rows(call, job->stacks[LN_VALUES].tensor, v);
}

size_t ln_attention_row_size(const ln_attention_job *job, size_t matrix) {
  ln_stack stack = job->stacks[matrix];
  const ln_shape *shape = ln_stack_shape(stack);
  bool in_pairs =
      matrix != LN_QUERIES && job->kv_scales[matrix - LN_KEYS] && stack.tensor->type == LN_UINT8;
  return shape->dims[shape->rank - 1] << in_pairs;
}

bool ln_attention_dequantize(ln_call *call, ln_attention_job *job) {
  for (size_t i = 0; i < 2; i++) {
    if (!job->kv_scales[i]) continue;
    ln_tensor **quantized = &job->stacks[LN_KEYS + i].tensor;
    ln_shape shape = (*quantized)->shape;
    shape.dims[3] = ln_attention_row_size(job, LN_KEYS + i);
    ln_kv_quantize_job dequantizing = {.numbers = ln_temporary(call, LN_FLOAT32, &shape),
                                       .quantized = ln_as_dense(call, *quantized),
                                       .scales = job->kv_scales[i]};
    if (ln_failed() || (dequantizing.quantized->count && !ln_run_kv_quantize(call, &dequantizing)))
      return false;
    *quantized = dequantizing.numbers;
    job->kv_scales[i] = NULL;
  }
  return true;
}
