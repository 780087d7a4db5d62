// The CPU's linear attention and causal convolution jobs. The convolution's state is the last few
// inputs. They are put in front of the new ones, and the rest is a plain depthwise convolution.
#include "device/cpu/attention/kernels/linear_attention.h"

#include <string.h>

#include "device/cpu/elementwise/kernels/stages.h"
#include "device/jobs/conv.h"

bool ln_cpu_linear_attention(ln_call *call, const ln_linear_attention_job *job) {
  float *decay = NULL;
  if (job->log_decay) {
    size_t count = job->log_decay->count;
    if (!(decay = ln_scratch(call, count, sizeof *decay))) return false;
    ln_stage_map_row(&(ln_stage){LN_STAGE_EXP}, job->log_decay->data, decay, count);
  }
  return ln_linear_attention_run(job, decay);
}

// Part of the last axis of `padded`.
static ln_tensor *columns(ln_call *call, ln_tensor *padded, size_t first, size_t count) {
  const size_t *dims = padded->shape.dims;
  ptrdiff_t strides[3];
  ln_tensor_strides(padded, strides);
  return ln_hold(call, ln_tensor_view(padded, LN_SHAPE(dims[0], dims[1], count), strides,
                                      padded->count && count ? (ptrdiff_t)first * strides[2] : 0));
}

bool ln_cpu_causal_conv(ln_call *call, const ln_causal_conv_job *job) {
  const size_t *dims = job->x->shape.dims;
  const size_t channels = dims[1], length = dims[2], carried = job->carried;
  const ln_window_axis axis = {.input = ln_size_add(carried, length),
                               .output = length,
                               .kernel = job->taps,
                               .stride = 1,
                               .dilation = job->dilation};
  const ln_convolution sizes = {.window = {.rank = 1, .axes = {axis}},
                                .order = {0, 2, 1},
                                .result = job->y->shape,
                                .groups = channels,
                                .pixels = dims[0] * length,
                                .k = job->taps,
                                .n = 1,
                                .in_channels = channels,
                                .out_channels = channels};
  ln_tensor *padded =
      ln_temporary_ordered(call, LN_FLOAT32, LN_SHAPE(dims[0], channels, axis.input), sizes.order);
  if (!padded) return false;
  ln_tensor *front = columns(call, padded, 0, carried);
  ln_tensor *back = columns(call, padded, carried, length);
  ln_tensor *state = columns(call, padded, length, carried);
  ln_tensor *y = ln_tensor_has_order(job->y, sizes.order)
                     ? job->y
                     : ln_temporary_ordered(call, LN_FLOAT32, &sizes.result, sizes.order);
  if (ln_failed()) return false;
  if (job->past) {
    ln_tensor_copy(front, job->past);
  } else {
    memset(padded->data, 0, ln_tensor_bytes(padded));
  }
  ln_tensor_copy(back, job->x);
  ln_tensor_copy(job->state, state);
  if (!y->count) return true;
  ln_chain chain = {0};
  if (job->bias) ln_chain_add_bias(&chain, job->bias);
  if (job->activated) ln_chain_add(&chain, (ln_stage){.kind = LN_STAGE_SWISH, .alpha = 1}, NULL);
  ln_chain_bind(&chain, &sizes.result, sizes.order);
  const ln_conv_job conv = {
      .sizes = &sizes, .input = padded, .weights = job->weights, .result = y, .chain = &chain};
  return ln_run_conv(call, &conv) && ln_store(call, job->y, y);
}
