// The CPU's 8-bit matmul and convolution jobs. This file packs the weights, puts the scales at the
// head of the epilogue, and calls the 8-bit GEMM for each matrix of a batch or each group of a
// convolution. A depthwise convolution has a kernel of its own.
#include <math.h>

#include "device/cpu/conv/kernels/quantized_depthwise.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/qgemm/kernels/qgemm.h"

// ---- Weights

static bool is_depthwise(const ln_shape *weights, size_t groups) {
  size_t taps = ln_shape_product(weights, 2, weights->rank);
  return weights->rank <= 4 && weights->dims[0] == groups && weights->dims[1] == 1 && groups >= 4 &&
         taps <= LN_MOST_EXACT_TAPS;
}

// A new reference to the weights as [taps, channels].
static ln_tensor *pack_taps(ln_call *call, ln_tensor *weights) {
  size_t channels = weights->shape.dims[0], taps = weights->count / channels;
  const ln_tensor *dense = ln_as_dense(call, weights);
  ln_tensor *packed = dense ? ln_tensor_new_packed(weights, weights->count) : NULL;
  for (size_t i = 0; packed && i < weights->count; i++) {
    ((uint8_t *)packed->data)[i % taps * channels + i / taps] = ((const uint8_t *)dense->data)[i];
  }
  return packed;
}

static ln_tensor *pack_filters(ln_call *call, ln_tensor *weights, size_t groups) {
  if (is_depthwise(&weights->shape, groups)) return pack_taps(call, weights);
  size_t n = weights->shape.dims[0] / groups,
         k = ln_shape_product(&weights->shape, 1, weights->shape.rank);
  size_t group_size = ln_qgemm_packed_size(k, n);
  const ln_tensor *matrix = ln_as_channels_last(call, weights);
  ln_tensor *packed =
      matrix ? ln_tensor_new_packed(weights, ln_size_mul(group_size, groups)) : NULL;
  for (size_t group = 0; packed && group < groups; group++) {
    ln_qgemm_pack((char *)packed->data + group * group_size,
                  (const char *)matrix->data + group * n * k, weights->type == LN_INT8, k, n, 1,
                  (ptrdiff_t)k);
  }
  return packed;
}

static ln_tensor *pack_matrix(const ln_tensor *b, bool transposed) {
  size_t k = b->shape.dims[transposed], n = b->shape.dims[!transposed];
  ln_tensor *packed = ln_tensor_new_packed(b, ln_qgemm_packed_size(k, n));
  if (!packed) return NULL;
  ptrdiff_t strides[2];
  ln_tensor_strides(b, strides);
  ln_qgemm_pack(packed->data, b->data, b->type == LN_INT8, k, n, strides[transposed],
                strides[!transposed]);
  return packed;
}

ln_tensor *ln_cpu_pack_integers(ln_call *call, const ln_pack_integers_job *job) {
  return job->groups ? pack_filters(call, job->weights, job->groups)
                     : pack_matrix(job->weights, job->transposed);
}

// ---- Matmuls

static int32_t zero_at(const ln_tensor *zeros, size_t index) {
  if (!zeros) return 0;
  return zeros->type == LN_INT8 ? ((const int8_t *)zeros->data)[index]
                                : ((const uint8_t *)zeros->data)[index];
}

// The part of the result from (row, column) on. `q` has the bias and the epilogue of the whole.
static bool multiply_part(ln_qgemm q, const ln_tensor *result, size_t row, size_t column) {
  ln_stage shifted_stages[LN_MAX_STAGES];
  if (q.bias) q.bias += column;
  q.c = (char *)result->data + (row * q.c_stride + column) * ln_type_size(result->type);
  if (row || column) q.epilogue = ln_stages_at(q.epilogue, row, column, shifted_stages);
  return ln_qgemm_run(&q);
}

static bool multiply(ln_call *call, const ln_integer_matmul_job *job, ln_qgemm *q) {
  const ln_matmul_plan *plan = job->matrices;
  bool is_packed = job->b->layout == LN_PACKED;
  void *packed =
      is_packed ? job->b->data : ln_scratch(call, ln_qgemm_packed_size(plan->k, plan->n), 1);
  if (!packed) return false;
  ln_name_kernel(call, "qgemm");
  bool zero_for_each_row = job->a_zero && job->a_zero->count > 1;
  q->m = zero_for_each_row ? 1 : plan->m;
  q->n = plan->n;
  q->k = plan->k;
  q->a_stride = (size_t)plan->a.row_stride;
  q->b = packed;
  for (size_t batch = 0; batch < plan->batch_count; batch++) {
    if (!is_packed) {
      ln_qgemm_pack(packed,
                    plan->b.data + ln_batch_offset(&plan->batch, plan->b.batch_strides, batch),
                    q->b_signed, q->k, q->n, plan->b.row_stride, plan->b.column_stride);
    }
    if (job->b_zero) q->b_zeros = (const char *)job->b_zero->data + batch * q->n * q->b_zero_step;
    for (size_t row = 0; row < plan->m; row += q->m) {
      q->a = plan->a.data + ln_batch_offset(&plan->batch, plan->a.batch_strides, batch) +
             row * q->a_stride;
      if (zero_for_each_row) q->a_zero = zero_at(job->a_zero, batch * plan->m + row);
      if (!multiply_part(*q, job->result, batch * plan->m + row, 0)) return false;
    }
  }
  return true;
}

// Writes a bias as two rows of floats that add up to it, and returns how many of them it needs.
static size_t split_bias(const int32_t *bias, size_t count, float *parts) {
  enum { MOST_EXACT = 1 << 24, LOW_BITS = 256 };
  size_t needed = 1;
  for (size_t i = 0; i < count; i++) {
    int32_t whole = bias[i];
    int32_t first = whole < -MOST_EXACT || whole > MOST_EXACT ? whole % LOW_BITS : whole;
    parts[i] = (float)first;
    parts[count + i] = (float)(whole - first);
    if (first != whole) needed = 2;
  }
  return needed;
}

static bool convolve_depthwise(ln_call *call, const ln_integer_matmul_job *job, const ln_qgemm *q,
                               const ln_tensor *weights) {
  const ln_convolution *plan = job->convolution;
  size_t channels = plan->groups;
  float *taps = ln_scratch(call, weights->count, sizeof *taps);
  const ln_tensor *zeros = job->b_zero ? ln_as_type(call, job->b_zero, LN_FLOAT32) : NULL;
  float *bias = q->bias ? ln_scratch(call, 2 * channels, sizeof *bias) : NULL;
  if (ln_failed()) return false;
  ln_quantization quantization = ln_quantization_of(weights->type);
  ln_dequantize(&quantization, weights->data, taps, weights->count);
  if (zeros) {
    ln_stage shift = {.kind = LN_STAGE_SUB,
                      .operand = {.data = zeros->data, .step = zeros->count > 1}};
    ln_stages_apply(
        (ln_stages){&shift, 1},
        &(ln_tile){.data = taps, .row_stride = channels, .rows = plan->k, .columns = channels});
  }
  ln_quantized_depthwise depthwise = {
      .conv = {.images = plan->result.dims[0],
               .in_channels = channels,
               .out_channels = channels,
               .y = ln_window_axis_from_end(&plan->window, 1),
               .x = ln_window_axis_from_end(&plan->window, 0),
               .weights = taps,
               .epilogue = q->epilogue},
      .bias = bias,
      .bias_parts = bias ? split_bias(q->bias, channels, bias) : 0,
      .input = job->a->data,
      .from = ln_quantization_of(job->a->type),
      .to = ln_quantization_of(job->result->type == LN_INT8 ? LN_INT8 : LN_UINT8),
      .output = job->result->data,
      .type = job->result->type,
  };
  depthwise.from.zero_point = q->a_zero;
  depthwise.to.zero_point = q->c_zero;
  ln_name_kernel(call, "depthwise");
  return ln_quantized_depthwise_run(&depthwise);
}

static bool convolve(ln_call *call, const ln_integer_matmul_job *job, ln_qgemm *q) {
  const ln_convolution *plan = job->convolution;
  ln_tensor *weights = job->b;
  if (weights->layout != LN_PACKED &&
      !(weights = ln_hold(call, pack_filters(call, weights, plan->groups))))
    return false;
  if (is_depthwise(&weights->shape, plan->groups)) return convolve_depthwise(call, job, q, weights);
  ln_name_kernel(call, plan->is_pointwise ? "qgemm" : "qgemm on patches");
  const ln_im2col im2col = ln_im2col_of(plan);
  ln_qgemm part = *q;
  part.m = plan->pixels;
  part.n = plan->n;
  part.k = plan->k;
  part.a_stride = plan->in_channels;
  part.im2col = plan->is_pointwise ? NULL : &im2col;
  for (size_t group = 0; group < plan->groups; group++) {
    part.a = (const char *)job->a->data + group * im2col.channels;
    part.b = (const char *)weights->data + group * ln_qgemm_packed_size(part.k, part.n);
    if (job->b_zero)
      part.b_zeros = (const char *)job->b_zero->data + group * part.n * q->b_zero_step;
    if (!multiply_part(part, job->result, 0, group * part.n)) return false;
  }
  return true;
}

// Puts the scale ahead of the epilogue, and brings a bias of floats to its units.
static bool apply_scale(ln_call *call, const ln_integer_matmul_job *job, ln_qgemm *q,
                        ln_stage stages[LN_MAX_STAGES]) {
  size_t count = job->b_scale->count, step = count > 1, columns = q->c_stride;
  float *scales = ln_scratch(call, count, sizeof *scales);
  if (!scales) return false;
  float factor = job->a_scale ? job->factor * *(const float *)job->a_scale->data : job->factor;
  const ln_stage rescale[] = {{.kind = LN_STAGE_MUL, .operand = {&factor}},
                              {.kind = LN_STAGE_DIV, .operand = {&job->divisor}}};
  ln_stages_map((ln_stages){rescale, job->divisor == 1 ? 1 : 2},
                (ln_operand){.data = job->b_scale->data, .step = 1},
                &(ln_tile){.data = scales, .rows = 1, .columns = count});
  stages[0] = (ln_stage){.kind = LN_STAGE_MUL, .operand = {.data = scales, .step = step}};
  for (size_t i = 0; i < q->epilogue.count; i++) stages[1 + i] = q->epilogue.stages[i];
  q->epilogue = (ln_stages){stages, 1 + q->epilogue.count};
  if (!job->bias || job->bias->type == LN_INT32) return true;

  float *floors = ln_scratch(call, columns, sizeof *floors);
  int32_t *bias = ln_scratch(call, columns, sizeof *bias);
  if (!floors || !bias) return false;
  for (size_t i = 0; i < columns; i++)
    floors[i] = floorf(((const float *)job->bias->data)[i] / scales[i * step]);
  ln_convert(bias, LN_INT32, floors, LN_FLOAT32, columns);
  q->bias = bias;
  return true;
}

bool ln_cpu_integer_matmul(ln_call *call, const ln_integer_matmul_job *job) {
  ln_type type = job->result->type;
  ln_qgemm q = {
      .a_signed = job->a->type == LN_INT8,
      .a_zero = zero_at(job->a_zero, 0),
      .b_signed = job->b->type == LN_INT8,
      .b_zero_step = job->b_zero && job->b_zero->count > 1,
      .bias = job->bias ? job->bias->data : NULL,
      .output = type == LN_INT32     ? LN_QGEMM_INT32
                : type == LN_FLOAT32 ? LN_QGEMM_FLOAT32
                : type == LN_UINT8   ? LN_QGEMM_UINT8
                                     : LN_QGEMM_INT8,
      .c_stride = job->matrices ? job->matrices->n : job->convolution->out_channels,
      .c_zero = job->result_zero,
      .epilogue = {job->chain.stages, job->chain.bound},
  };
  ln_stage stages[LN_MAX_STAGES];
  if (job->b_scale && !apply_scale(call, job, &q, stages)) return false;
  return job->matrices ? multiply(call, job, &q) : convolve(call, job, &q);
}
