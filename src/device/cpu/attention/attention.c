// The CPU's attention, rotary embedding and KV cache quantisation jobs. An attention job is
// described as a list of heads, each with pointers to its own matrices, and handed to one of three
// kernels: decode for a few queries, prefill for many, or a plain loop for float64.
#include "device/cpu/attention/kernels/attention.h"

#include <math.h>

#include "device/cpu/attention/kernels/quantized_cache.h"
#include "device/cpu/attention/kernels/rotary.h"
#include "device/cpu/move/kernels/convert.h"

// Reads the cosines, then the sines, of one row. Only these few are converted, of a long table.
static void read_angles(const ln_rotation *rotation, size_t row, float *angles) {
  for (size_t i = 0; i < 2; i++) {
    const ln_tensor *table = i ? rotation->sines : rotation->cosines;
    size_t bytes = table->shape.dims[table->shape.rank - 1] * ln_type_size(table->type);
    ln_convert(angles + i * rotation->pairs, LN_FLOAT32, (char *)table->data + row * bytes,
               table->type, rotation->pairs);
  }
}

bool ln_cpu_rotate(ln_call *call, const ln_rotate_job *job) {
  const ln_rotation *rotation = job->rotation;
  const size_t *dims = job->x->shape.dims;
  size_t pairs = rotation->pairs, length = dims[2];
  float *angles = ln_scratch(call, pairs, 2 * sizeof *angles);
  if (!angles || !ln_tensor_copy(job->y, job->x)) return false;
  const uint32_t *rows = rotation->rows ? rotation->rows->data : NULL;
  ptrdiff_t strides[4];
  ln_tensor_strides(job->y, strides);
  for (size_t token = 0; token < dims[0] * length; token++) {
    read_angles(rotation, rows ? rows[token] : rotation->first_row + token % length, angles);
    float *first = (float *)job->y->data + token / length * (size_t)strides[0] +
                   token % length * (size_t)strides[2];
    for (size_t head = 0; head < dims[1]; head++) {
      ln_apply_rotary(first + head * (size_t)strides[1], angles, angles + pairs, pairs,
                      rotation->interleaved);
    }
  }
  return true;
}

// Sets the strides of one of the kernel's matrices, and where it lies for each head.
static void locate(ln_attention *work, ln_attention_head *heads, size_t matrix, ln_stack stack) {
  const ln_shape *shape = ln_stack_shape(stack);
  size_t batch_rank = shape->rank - 2, sharing = work->sizes.heads / ln_matrix_count(shape);
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_broadcast_strides(stack.tensor, shape->rank, strides);
  work->strides[matrix].row = strides[batch_rank];
  work->strides[matrix].column = strides[batch_rank + 1];
  for (size_t head = 0; head < work->sizes.heads; head++) {
    ptrdiff_t offset = 0;
    for (size_t axis = batch_rank, rest = head / sharing; axis--; rest /= shape->dims[axis]) {
      offset += (ptrdiff_t)(rest % shape->dims[axis]) * strides[axis];
    }
    ptrdiff_t size = stack.tensor->count ? (ptrdiff_t)ln_type_size(stack.tensor->type) : 0;
    heads[head].data[matrix] = (char *)stack.tensor->data + offset * size;
  }
}

static bool can_widen(const ln_attention *work, size_t matrix, size_t size) {
  const ln_type type = work->caches[matrix - LN_KEYS].type;
  return type == LN_FLOAT32 || (work->strides[matrix].column == 1 &&
                                (size_t)work->strides[matrix].row == size >> (type == LN_UINT8));
}

bool ln_cpu_attention(ln_call *call, const ln_attention_job *given) {
  ln_attention_job own = *given, *job = &own;
  if (job->new_kv[0] && !ln_attention_append(call, job)) return false;
  ln_attention_head *heads = ln_scratch(call, job->sizes.heads, sizeof *heads);
  const ln_tensor *sinks = job->sinks ? ln_as_type(call, job->sinks, LN_FLOAT32) : NULL;
  if (ln_failed()) return false;
  for (size_t i = 0; i < job->sizes.heads; i++) {
    heads[i] = (ln_attention_head){
        .span = job->spans ? job->spans[i / job->scores_shape.dims[1]] : job->span,
        .sink = sinks ? ((const float *)sinks->data)[i % sinks->count] : -INFINITY};
  }
  ln_attention work = {.heads = heads, .sizes = job->sizes, .settings = job->settings};
  ln_type type = job->stacks[LN_RESULTS].tensor->type;
  for (size_t i = 0; i < 2; i++) {
    ln_stack stack = job->stacks[LN_KEYS + i];
    const ln_tensor *scales = job->kv_scales[i];
    work.caches[i].type = stack.tensor->type;
    if (scales) {
      work.caches[i] = (ln_cache_form){.type = stack.tensor->type,
                                       .scales = scales->data,
                                       .heads = stack.tensor->shape.dims[1],
                                       .by_channel = scales->count > 1};
    }
    locate(&work, heads, LN_KEYS + i, stack);
  }
  // The float32 kernels widen a float16 or quantised cache a head at a time, or less.
  bool reads_cache_in_place = type == LN_FLOAT32 &&
                              can_widen(&work, LN_KEYS, job->sizes.head_size) &&
                              can_widen(&work, LN_VALUES, job->sizes.value_size);
  if (!reads_cache_in_place) {
    if (!ln_attention_dequantize(call, job)) return false;
    work.caches[0] = work.caches[1] = (ln_cache_form){type};
  }
  for (size_t matrix = 0; matrix < LN_MATRIX_COUNT; matrix++) {
    ln_stack stack = job->stacks[matrix];
    if (!stack.tensor || (reads_cache_in_place && (matrix == LN_KEYS || matrix == LN_VALUES)))
      continue;
    if (stack.tensor->type != type && stack.tensor->type != LN_BOOL) {
      if (!(stack.tensor = ln_as_type(call, stack.tensor, type))) return false;
    }
    locate(&work, heads, matrix, stack);
  }
  if (type == LN_FLOAT64) return ln_attention_f64(&work);
  bool is_decode = ln_attention_suits_decode(&work);
  ln_name_kernel(call, is_decode ? "few rows" : "packed");
  return (is_decode ? ln_attention_decode : ln_attention_prefill)(&work);
}

bool ln_cpu_kv_quantize(ln_call *call, const ln_kv_quantize_job *job) {
  (void)call;
  const size_t *dims = job->numbers->shape.dims;
  const ln_kv_quantize quantized = {.batch = dims[0],
                                    .heads = dims[1],
                                    .length = dims[2],
                                    .size = dims[3],
                                    .type = job->quantized->type,
                                    .scales = job->scales->data,
                                    .by_channel = job->scales->count > 1,
                                    .numbers = job->numbers->data,
                                    .quantized = job->quantized->data};
  (job->quantizes ? ln_kv_quantize_rows : ln_kv_dequantize_rows)(&quantized);
  return true;
}
