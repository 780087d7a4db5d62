#include "ops/linear/integer.h"

#include "device/cpu/conv/quantized_depthwise.h"
#include "device/cpu/qgemm/qgemm.h"
#include "ops/linear/product.h"
#include "ops/quantize/quantize.h"

bool ln_integer_pack_matrix(ln_call *call, size_t input, bool transposed) {
  ln_tensor *b = call->in[input];
  if (!b || b->shape.rank != 2 || !b->count) return true;
  size_t k = b->shape.dims[transposed], n = b->shape.dims[!transposed];
  ln_tensor *packed =
      ln_output_take(call, input, ln_tensor_new_packed(b, ln_qgemm_packed_size(k, n)));
  if (!packed) return false;
  ptrdiff_t strides[2];
  ln_tensor_strides(b, strides);
  ln_qgemm_pack(packed->data, b->data, b->type == LN_INT8, k, n, strides[transposed],
                strides[!transposed]);
  return true;
}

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

bool ln_integer_pack_filters(ln_call *call, size_t input, size_t groups) {
  return !ln_conv_weights_fit(call->in[input], groups) ||
         ln_output_take(call, input, pack_filters(call, call->in[input], groups));
}

// Makes the result, binds the stages and fills in what every part of the product has in common.
static ln_tensor *begin(ln_call *call, ln_integer_product *p, ln_qgemm *q, const ln_shape *shape,
                        const size_t *order, size_t columns) {
  if (!ln_expect_type(p->a_zero, "the input's zero point", 1U << p->a->type) ||
      !ln_expect_type(p->b_zero, "the weights' zero point", 1U << p->b->type) ||
      !ln_expect_type(p->bias, "the bias", LN_TYPE(INT32)) ||
      !ln_expect_count(p->bias, "the bias", columns)) {
    return NULL;
  }
  ln_tensor *result = ln_hold(call, order ? ln_tensor_new_ordered(p->type, shape, order)
                                          : ln_tensor_new(p->type, shape));
  // Without a column axis, the result's last axis is not the kernel's columns.
  bool bindable = order || p->b->shape.rank > 1;
  ln_tensor matrix = {.shape = *shape};
  if (!bindable) matrix.shape = *LN_SHAPE(ln_shape_product(shape, 0, shape->rank), 1);
  if (!result ||
      !ln_epilogue_bind(call, &p->chain, bindable || p->type != LN_FLOAT32 ? &matrix : NULL, order))
    return NULL;
  if (p->type != LN_FLOAT32 && p->chain.bound < p->chain.count) {
    ln_error_set(LN_RUN_FAILED, "a scale of shape %s does not fit the result %s",
                 LN_SHOW(&p->chain.operands[p->chain.bound]->shape), LN_SHOW(shape));
    return NULL;
  }
  *q = (ln_qgemm){
      .a_signed = p->a->type == LN_INT8,
      .b_signed = p->b->type == LN_INT8,
      .b_zero_step = p->b_zero && p->b_zero->count > 1,
      .output = p->type == LN_INT32     ? LN_QGEMM_INT32
                : p->type == LN_FLOAT32 ? LN_QGEMM_FLOAT32
                : p->type == LN_UINT8   ? LN_QGEMM_UINT8
                                        : LN_QGEMM_INT8,
      .c_stride = columns,
      .c_zero = p->c_zero,
  };
  return result;
}

// The part of the result from (row, column) on.
static bool multiply_part(const ln_integer_product *p, ln_qgemm q, ln_tensor *result, size_t row,
                          size_t column) {
  ln_stage room[LN_MAX_STAGES];
  q.bias = p->bias ? (const int32_t *)p->bias->data + column : NULL;
  q.c = (char *)result->data + (row * q.c_stride + column) * ln_type_size(result->type);
  q.epilogue = ln_chain_stages(&p->chain, row, column, room);
  return ln_qgemm_run(&q);
}

// Zero points that are not one number, laid out as `shape`. A list has one for each row of A.
static bool spread_zeros(ln_call *call, ln_tensor **zeros, const ln_shape *shape, bool for_rows) {
  if (!*zeros || (*zeros)->count == 1) return true;
  ln_tensor source = **zeros;
  if (for_rows && source.shape.rank == 1) source.shape = *LN_SHAPE(source.count, 1);
  if (!ln_shape_broadcasts_to(&source.shape, shape)) {
    return ln_reject("a zero point has shape %s, expected one number or %s",
                     LN_SHOW(&(*zeros)->shape), LN_SHOW(shape));
  }
  if ((*zeros)->count == ln_shape_product(shape, 0, shape->rank)) return true;
  *zeros = ln_temporary(call, source.type, shape);
  if (*zeros) ln_tensor_copy(*zeros, &source);
  return *zeros;
}

static bool spread_matmul_zeros(ln_call *call, ln_integer_product *p, const ln_product *plan) {
  ln_shape rows = plan->batch, columns = plan->batch;
  size_t rank = rows.rank;
  rows.rank = columns.rank = rank + 2;
  rows.dims[rank] = p->a->shape.rank > 1 ? p->a->shape.dims[p->a->shape.rank - 2] : 1;
  rows.dims[rank + 1] = columns.dims[rank] = 1;
  columns.dims[rank + 1] = plan->n;
  for (size_t i = 0; plan->batch_count == 1 && i < rank; i++) columns.dims[i] = 1;
  return spread_zeros(call, &p->a_zero, &rows, true) &&
         spread_zeros(call, &p->b_zero, &columns, false);
}

bool ln_integer_matmul(ln_call *call, ln_integer_product *p, bool b_transposed) {
  ln_product plan;
  ln_qgemm q;
  if (!ln_product_plan(call, &plan, p->a, p->b, b_transposed) ||
      !spread_matmul_zeros(call, p, &plan))
    return false;
  ln_tensor *result = begin(call, p, &q, &plan.result, NULL, plan.n);
  if (!result) return false;
  void *packed = p->b->layout == LN_PACKED || !result->count
                     ? p->b->data
                     : ln_scratch(call, ln_qgemm_packed_size(plan.k, plan.n), 1);
  if (!packed) return false;
  call->kernel = "qgemm";
  bool zero_for_each_row = p->a_zero && p->a_zero->count > 1;
  q.m = zero_for_each_row ? 1 : plan.m;
  q.n = plan.n;
  q.k = plan.k;
  q.a_stride = (size_t)plan.a.row_stride;
  q.b = packed;
  for (size_t batch = 0; result->count && batch < plan.batch_count; batch++) {
    if (p->b->layout != LN_PACKED) {
      ln_qgemm_pack(packed, plan.b.data + ln_batch_offset(&plan.batch, plan.b.batch_strides, batch),
                    q.b_signed, q.k, q.n, plan.b.row_stride, plan.b.column_stride);
    }
    if (p->b_zero) q.b_zeros = (const char *)p->b_zero->data + batch * q.n * q.b_zero_step;
    for (size_t row = 0; row < plan.m; row += q.m) {
      q.a = plan.a.data + ln_batch_offset(&plan.batch, plan.a.batch_strides, batch) +
            row * q.a_stride;
      if (p->a_zero)
        q.a_zero = (int32_t)ln_int_at(p->a_zero, zero_for_each_row ? batch * plan.m + row : 0);
      if (!multiply_part(p, q, result, batch * plan.m + row, 0)) return false;
    }
  }
  return ln_epilogue_complete(call, &p->chain, result);
}

// Writes a bias as two rows of floats that add up to it, and returns how many of them it needs.
static size_t split_bias(const ln_tensor *bias, float *parts) {
  enum { MOST_EXACT = 1 << 24, LOW_BITS = 256 };
  size_t needed = 1;
  for (size_t i = 0; i < bias->count; i++) {
    int32_t whole = ((const int32_t *)bias->data)[i];
    int32_t first = whole < -MOST_EXACT || whole > MOST_EXACT ? whole % LOW_BITS : whole;
    parts[i] = (float)first;
    parts[bias->count + i] = (float)(whole - first);
    if (first != whole) needed = 2;
  }
  return needed;
}

static bool convolve_depthwise(ln_call *call, const ln_integer_product *p,
                               const ln_convolution *plan, const ln_tensor *weights,
                               const ln_tensor *result) {
  size_t channels = plan->groups;
  float *taps = ln_scratch(call, weights->count, sizeof *taps);
  const ln_tensor *zeros = p->b_zero ? ln_as_type(call, p->b_zero, LN_FLOAT32) : NULL;
  float *bias = p->bias ? ln_scratch(call, 2 * channels, sizeof *bias) : NULL;
  if (ln_failed()) return false;
  ln_quantization levels = ln_quantization_of(weights->type);
  ln_dequantize(&levels, weights->data, taps, weights->count);
  if (zeros) {
    ln_stage shift = {LN_STAGE_SUB, .operand = {zeros->data, 0, zeros->count > 1}};
    ln_stages_apply((ln_stages){&shift, 1}, &(ln_tile){taps, channels, plan->k, channels});
  }
  const ln_window_axis *axes = plan->window.axes;
  ln_quantized_depthwise job = {
      .conv = {plan->result.dims[0], channels, channels,
               plan->window.rank > 1 ? axes[0] : (ln_window_axis){1, 1, 1, 1, 1},
               axes[plan->window.rank - 1], .weights = taps,
               .epilogue = {p->chain.stages, p->chain.bound}},
      .bias = bias,
      .bias_parts = bias ? split_bias(p->bias, bias) : 0,
      .input = p->a->data,
      .from = ln_quantization_of(p->a->type),
      .to = ln_quantization_of(p->type == LN_INT8 ? LN_INT8 : LN_UINT8),
      .output = result->data,
      .type = p->type,
  };
  job.from.zero = p->a_zero ? (int32_t)ln_int_at(p->a_zero, 0) : 0;
  job.to.zero = p->c_zero;
  call->kernel = "depthwise";
  return ln_quantized_depthwise_run(&job);
}

bool ln_integer_conv(ln_call *call, ln_integer_product *p, const ln_conv_params *params) {
  ln_convolution plan;
  ln_qgemm q;
  if (!ln_convolution_plan(&plan, params, &p->a->shape, &p->b->shape) ||
      !(p->a = ln_as_channels_last(call, p->a)) ||
      !ln_expect_count(p->a_zero, "the input's zero point", 1) ||
      !ln_expect_count(p->b_zero, "the weights' zero point",
                       p->b_zero && p->b_zero->count == 1 ? 1 : plan.out_channels)) {
    return false;
  }
  ln_tensor *result = begin(call, p, &q, &plan.result, plan.order, plan.out_channels),
            *weights = p->b;
  if (!result) return false;
  if (result->count && weights->layout != LN_PACKED &&
      !(weights = ln_hold(call, pack_filters(call, weights, plan.groups))))
    return false;
  if (result->count && is_depthwise(&weights->shape, plan.groups)) {
    return convolve_depthwise(call, p, &plan, weights, result) &&
           ln_epilogue_complete(call, &p->chain, result);
  }
  call->kernel = plan.is_pointwise ? "qgemm" : "qgemm on patches";
  const ln_patches patches = ln_patches_of(&plan);
  q.m = plan.pixels;
  q.n = plan.n;
  q.k = plan.k;
  q.a_stride = plan.in_channels;
  q.patches = plan.is_pointwise ? NULL : &patches;
  q.a_zero = p->a_zero ? (int32_t)ln_int_at(p->a_zero, 0) : 0;
  for (size_t group = 0; result->count && group < plan.groups; group++) {
    q.a = (const char *)p->a->data + group * patches.channels;
    q.b = (const char *)weights->data + group * ln_qgemm_packed_size(q.k, q.n);
    if (p->b_zero) q.b_zeros = (const char *)p->b_zero->data + group * q.n * q.b_zero_step;
    if (!multiply_part(p, q, result, 0, group * q.n)) return false;
  }
  return ln_epilogue_complete(call, &p->chain, result);
}

// ---- MatMulInteger and ConvInteger. An epilogue starts with the Cast to float32, or an Add before
// it.

typedef bool multiplier(ln_call *call, ln_integer_product *product);

// Whether `addend` has one number for each of the `columns` along the result's axis `from_end`,
// where the last is 1, and none that could overflow.
static bool is_bias(const ln_call *call, const ln_tensor *addend, size_t columns, size_t from_end) {
  const ln_shape *shape = &addend->shape;
  if (!from_end || shape->rank < from_end || shape->rank > call->in[0]->shape.rank ||
      addend->count != columns || shape->dims[shape->rank - from_end] != columns) {
    return false;
  }
  const int32_t *numbers = addend->data;
  for (size_t i = 0; i < columns; i++) {
    if (numbers[i] < INT32_MIN / 2 || numbers[i] > INT32_MAX / 2) return false;
  }
  return true;
}

// Each step over the whole result in turn.
static bool multiply_then_add(ln_call *call, multiplier *multiply, ln_integer_product *product,
                              const ln_tensor *addend) {
  const ln_epilogue *epilogue = call->epilogue;
  call->epilogue = NULL;
  product->type = LN_INT32;
  bool multiplied = multiply(call, product);
  call->epilogue = epilogue;
  ln_shape shape = addend->shape;
  if (!multiplied || !ln_shape_broadcast(&shape, &call->out[0]->shape)) return false;
  ln_tensor *sums = ln_temporary(call, LN_INT32, &shape),
            *added = ln_temporary(call, LN_INT32, &shape);
  if (!sums || !added) return false;
  ln_tensor_copy(sums, call->out[0]);
  ln_tensor_copy(added, addend);
  for (size_t i = 0; i < sums->count; i++)
    ((uint32_t *)sums->data)[i] += ((uint32_t *)added->data)[i];
  ln_tensor *floats = ln_as_type(call, sums, LN_FLOAT32);
  return floats && ln_epilogue_bind(call, &product->chain, NULL, NULL) &&
         ln_epilogue_complete(call, &product->chain, floats);
}

static bool sum_integers(ln_call *call, multiplier *multiply, size_t columns, size_t from_end) {
  ln_tensor **in = call->in;
  ln_integer_product product = {in[0], in[1], in[2], in[3],
                                .type = call->epilogue ? LN_FLOAT32 : LN_INT32};
  if (!call->epilogue || !call->epilogue->adds_integers) return multiply(call, &product);
  ln_tensor *addend = in[call->input_count];
  if (!ln_expect_type(addend, "an operand fused into it", LN_TYPE(INT32)) ||
      !(addend = ln_as_dense(call, addend))) {
    return false;
  }
  if (!is_bias(call, addend, columns, from_end))
    return multiply_then_add(call, multiply, &product, addend);
  product.bias = addend;
  return multiply(call, &product);
}

static bool multiply_matrices(ln_call *call, ln_integer_product *product) {
  return ln_integer_matmul(call, product, false);
}

static bool convolve(ln_call *call, ln_integer_product *product) {
  return ln_integer_conv(call, product, call->params);
}

static bool matmul_integer(ln_call *call) {
  const ln_shape *b = &call->in[1]->shape;
  return sum_integers(call, multiply_matrices, b->rank ? b->dims[b->rank - 1] : 0, b->rank > 1);
}

static bool conv_integer(ln_call *call) {
  const ln_shape *weights = &call->in[1]->shape;
  return sum_integers(call, convolve, weights->dims[0], weights->rank ? weights->rank - 1 : 0);
}

static bool pack_matmul_integer(ln_call *call) { return ln_integer_pack_matrix(call, 1, false); }

static bool pack_conv_integer(ln_call *call) {
  return ln_integer_pack_filters(call, 1, ((const ln_conv_params *)call->params)->groups);
}

LN_FAMILY(integer,
          LN_OP(MatMulInteger, 10, LN_LATEST, "TU|TU", matmul_integer, .types = LN_BYTES,
                .second_types = LN_BYTES, .strided = LN_INPUT(0) | LN_INPUT(1),
                .pack = pack_matmul_integer, .traits = LN_SUMS_INTEGERS),
          LN_OP(ConvInteger, 10, LN_LATEST, "TU|TU", conv_integer, .types = LN_BYTES,
                .second_types = LN_BYTES, .strided = LN_FIRST_INPUT, .pack = pack_conv_integer,
                LN_PARAMS(ln_conv_params, ln_conv_configure), .traits = LN_SUMS_INTEGERS));
