// The CPU's linear attention and causal convolution jobs. Each sets up the state that the last run
// left, and then calls its kernel. The convolution's state is the last few inputs, which are put in
// front of the new ones.
#include "device/cpu/attention/kernels/linear_attention.h"

#include <string.h>

#include "device/cpu/elementwise/kernels/stages.h"

bool ln_cpu_linear_attention(ln_call *call, const ln_linear_attention_job *job) {
  float *decay = NULL;
  if (job->log_decay) {
    size_t count = job->log_decay->count;
    if (!(decay = ln_scratch(call, count, sizeof *decay))) return false;
    ln_stage_map_row(&(ln_stage){LN_STAGE_EXP}, job->log_decay->data, decay, count);
  }
  if (job->past) {
    memcpy(job->state->data, job->past->data, ln_tensor_bytes(job->state));
  } else {
    memset(job->state->data, 0, ln_tensor_bytes(job->state));
  }
  ln_linear_attention_run(job, decay);
  return true;
}

// Part of the last axis of `padded`.
static ln_tensor *columns(ln_call *call, ln_tensor *padded, size_t first, size_t count) {
  const size_t *dims = padded->shape.dims;
  ptrdiff_t strides[3];
  ln_tensor_strides(padded, strides);
  return ln_hold(call, ln_tensor_view(padded, LN_SHAPE(dims[0], dims[1], count), strides,
                                      padded->count && count ? (ptrdiff_t)first : 0));
}

bool ln_cpu_causal_conv(ln_call *call, const ln_causal_conv_job *job) {
  const size_t *dims = job->x->shape.dims;
  size_t length = dims[2], carried = job->carried;
  ln_tensor *padded =
      ln_temporary(call, LN_FLOAT32, LN_SHAPE(dims[0], dims[1], ln_size_add(carried, length)));
  if (!padded) return false;
  ln_tensor *front = columns(call, padded, 0, carried);
  ln_tensor *back = columns(call, padded, carried, length);
  ln_tensor *y =
      job->y->layout == LN_DENSE ? job->y : ln_temporary(call, LN_FLOAT32, &job->y->shape);
  ln_tensor *state = columns(call, padded, length, carried);
  if (ln_failed()) return false;
  if (job->past) {
    ln_tensor_copy(front, job->past);
  } else {
    memset(padded->data, 0, ln_tensor_bytes(padded));
  }
  ln_tensor_copy(back, job->x);
  ln_tensor_copy(job->state, state);
  if (!y->count) return true;
  ln_causal_conv_run(&(ln_causal_conv){.rows = dims[0] * dims[1],
                                       .channels = dims[1],
                                       .length = length,
                                       .taps = job->taps,
                                       .dilation = job->dilation,
                                       .x = padded->data,
                                       .weights = job->weights->data,
                                       .bias = job->bias ? job->bias->data : NULL,
                                       .y = y->data});
  if (job->activated) {
    ln_stage_map_row(&(ln_stage){.kind = LN_STAGE_SWISH, .alpha = 1}, y->data, y->data, y->count);
  }
  return ln_store(call, job->y, y);
}
