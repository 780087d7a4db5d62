// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include "ops/quantize/quantize.h"

#include <math.h>

#include "core/threads.h"
#include "device/cpu/elementwise/stages.h"
#include "device/cpu/move/convert.h"

#define QUANTIZED_INTEGERS (LN_SMALL_INTEGERS | LN_TYPE(INT16) | LN_TYPE(UINT16))
#define QUANTIZED (QUANTIZED_INTEGERS | LN_FLOAT8S | LN_FLOAT6S | LN_TYPE(FLOAT4E2M1))

ln_quantization ln_quantization_of(ln_type type) {
  int32_t levels = 1 << ln_type_bits(type);
  int32_t low = ln_type_in(type, LN_SIGNED | LN_TYPE(INT4) | LN_TYPE(INT2)) ? -levels / 2 : 0;
  return (ln_quantization){1, 0, low, low + levels - 1};
}

bool ln_read_quantization(ln_tensor *const *scale_and_zero, ln_type type, ln_quantization *result) {
  const ln_tensor *scale = scale_and_zero[0], *zero = scale_and_zero[1];
  if (!scale) return ln_reject("a scale is missing");
  if (!ln_expect_count(scale, "a scale", 1) || !ln_expect_count(zero, "a zero point", 1) ||
      !ln_expect_type(zero, "a zero point", (ln_types)1 << type)) {
    return false;
  }
  *result = ln_quantization_of(type);
  result->scale = (float)ln_float_at(scale, 0);
  if (zero) result->zero = type == LN_INT8 ? *(int8_t *)zero->data : *(uint8_t *)zero->data;
  return true;
}

ln_tensor *ln_tensor_new_retyped(const ln_tensor *tensor, ln_type type) {
  size_t order[LN_MAX_RANK];
  if (tensor->layout == LN_DENSE) return ln_tensor_new(type, &tensor->shape);
  ln_tensor_order(tensor, order);
  return ln_tensor_new_ordered(type, &tensor->shape, order);
}

static bool configure(ln_config *config, void *params) {
  ln_quantize_params *attributes = params;
  attributes->axis = ln_attr_int(config, "axis", 1);
  attributes->block_size = ln_attr_size(config, "block_size", 0, 0, LN_MAX_ELEMENTS);
  attributes->output_type =
      ln_attr_type(config, "output_dtype", LN_UNDEFINED, config->variant ? LN_FLOATS : QUANTIZED);
  attributes->precision = ln_attr_type(config, "precision", LN_UNDEFINED, LN_FLOATS);
  attributes->saturate = ln_attr_int(config, "saturate", 1) != 0;
  return true;
}

enum { GROUP = 16, BLOCK = 256 };

// Neighbours in memory whose scales and zero points are the same (step 0) or neighbours too.
typedef struct {
  const void *x;
  void *y;
  size_t count, step;
  const float *scales, *zeros;
} stretch;

// In memory the elements are [outer, length, inner], with the quantised axis in the middle.
typedef struct mapping {
  const ln_tensor *x, *y;
  size_t length, inner, block_size;
  const float *scales, *zeros;
  ln_type precision;
  bool saturate, dequantizes;
  // Whether the kernels take these types.
  bool is_plain;
  ln_quantization range;
} mapping;

static void round_to(ln_type precision, double *values, size_t count) {
  double narrow[BLOCK];
  ln_convert(narrow, precision, values, LN_FLOAT64, count);
  ln_convert(values, LN_FLOAT64, narrow, precision, count);
}

// The elements over their scales, in the job's precision.
static void divide(const mapping *job, const stretch *part, double *values) {
  size_t count = part->count;
  if (job->precision == LN_FLOAT32) {
    float floats[BLOCK];
    ln_convert(floats, LN_FLOAT32, part->x, job->x->type, count);
    for (size_t i = 0; i < count; i++) values[i] = floats[i] / part->scales[i * part->step];
    return;
  }
  double scales[BLOCK];
  ln_convert(values, LN_FLOAT64, part->x, job->x->type, count);
  for (size_t i = 0; i < count; i++) scales[i] = part->scales[i * part->step];
  round_to(job->precision, values, count);
  round_to(job->precision, scales, count);
  for (size_t i = 0; i < count; i++) values[i] /= scales[i];
  round_to(job->precision, values, count);
}

static void store_integers(const mapping *job, const stretch *part, const double *values) {
  double low = job->range.low, high = job->range.high;
  bool is_wide = ln_type_size(job->y->type) == 2;
  for (size_t i = 0; i < part->count; i++) {
    double value = rint(values[i]) + (part->zeros ? part->zeros[i * part->step] : 0);
    int32_t level = (int32_t)(value > high ? high : value > low ? value : low);
    if (is_wide) {
      ((uint16_t *)part->y)[i] = (uint16_t)level;
    } else {
      ((uint8_t *)part->y)[i] = (uint8_t)level;
    }
  }
}

static void quantize_any(const mapping *job, const stretch *part) {
  double values[BLOCK];
  size_t count = part->count;
  divide(job, part, values);
  if (ln_type_in(job->y->type, QUANTIZED_INTEGERS)) {
    store_integers(job, part, values);
    return;
  }
  for (size_t i = 0; part->zeros && i < count; i++) {
    double zero = part->zeros[i * part->step];
    if (zero != 0) values[i] += zero; // adding 0 would lose the sign of -0
  }
  ln_convert_with(part->y, job->y->type, values, LN_FLOAT64, count,
                  (ln_convert_options){.overflow = !job->saturate});
}

static void dequantize_any(const mapping *job, const stretch *part) {
  float values[BLOCK];
  ln_convert(values, LN_FLOAT32, part->x, job->x->type, part->count);
  const ln_stage stages[] = {{LN_STAGE_SUB, .operand = {part->zeros, 0, part->step}},
                             {LN_STAGE_MUL, .operand = {part->scales, 0, part->step}}};
  ln_stages_apply((ln_stages){stages + !part->zeros, 2 - !part->zeros},
                  &(ln_tile){values, 0, 1, part->count});
  ln_convert(part->y, job->y->type, values, LN_FLOAT32, part->count);
}

// The longest stretch from element `first` on.
static stretch stretch_at(const mapping *job, size_t first) {
  size_t row = first / job->inner, column = first % job->inner;
  size_t position = row % job->length, index = position, block = job->block_size;
  stretch part = {.x = (char *)job->x->data + first * ln_type_size(job->x->type),
                  .y = (char *)job->y->data + first * ln_type_size(job->y->type),
                  .count = job->inner - column,
                  .step = (block != 0) == (job->inner > 1)};
  if (block) {
    size_t blocks_before = row / job->length * ln_ceil_div(job->length, block) + position / block;
    index = blocks_before * job->inner + column;
  }
  if (job->inner == 1) {
    part.count = ln_min(job->length - position, block ? block - position % block : SIZE_MAX);
  }
  part.scales = job->scales + index;
  part.zeros = job->zeros ? job->zeros + index : NULL;
  return part;
}

static void map_groups(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const mapping *job = context;
  ln_quantization quantization = job->range;
  for (size_t at = begin * GROUP, last = ln_min(end * GROUP, job->x->count); at < last;) {
    stretch part = stretch_at(job, at);
    part.count = ln_min(part.count, last - at);
    if (job->is_plain && !part.step) {
      quantization.scale = *part.scales;
      if (part.zeros) quantization.zero = (int32_t)*part.zeros;
      if (job->dequantizes) ln_dequantize(&quantization, part.x, part.y, part.count);
      if (!job->dequantizes) ln_quantize(&quantization, part.x, part.y, part.count);
    } else {
      part.count = ln_min(part.count, BLOCK);
      (job->dequantizes ? dequantize_any : quantize_any)(job, &part);
    }
    at += part.count;
  }
}

static void run_mapping(const mapping *job) {
  ln_parallel(ln_ceil_div(job->x->count, GROUP),
              job->dequantizes ? LN_DEQUANTIZE_COST : LN_QUANTIZE_COST, map_groups, job);
}

ln_tensor *ln_as_mapped(ln_call *call, ln_tensor *tensor, ln_type type,
                        const ln_quantization *quantization) {
  const ln_tensor *x = ln_as_gapless(call, tensor);
  ln_tensor *y = x ? ln_hold(call, ln_tensor_new_retyped(x, type)) : NULL;
  if (!y) return NULL;
  run_mapping(&(mapping){x, y, .length = 1, .inner = SIZE_MAX, .scales = &quantization->scale,
                         .dequantizes = type == LN_FLOAT32, .is_plain = true,
                         .range = *quantization});
  return y;
}

// Checks the scale's shape, and sets which elements share a scale.
static bool find_granularity(const ln_call *call, mapping *job) {
  const ln_quantize_params *params = call->params;
  const ln_tensor *x = job->x, *scale = call->in[1];
  job->length = 1;
  job->inner = SIZE_MAX;
  if (scale->count == 1) return true;
  size_t axis;
  if (!ln_resolve_axis(x->shape.rank == 1 ? 0 : params->axis, x->shape.rank, &axis)) return false;
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(x, strides);
  job->length = x->shape.dims[axis];
  job->inner = job->length > 1 ? (size_t)strides[axis]
                               : ln_shape_product(&x->shape, axis + 1, x->shape.rank);
  job->block_size = params->block_size;
  if (!job->block_size) return ln_expect_count(scale, "the scale", job->length);
  ln_shape blocks = x->shape;
  blocks.dims[axis] = ln_ceil_div(job->length, job->block_size);
  return ln_expect_shape(scale, "the scale", &blocks);
}

static bool map_elements(ln_call *call, mapping *job, ln_type output_type) {
  const ln_quantize_params *params = call->params;
  ln_tensor *x = (params->block_size ? ln_as_dense : ln_as_gapless)(call, call->in[0]);
  ln_tensor *scale = ln_as_type(call, call->in[1], LN_FLOAT32), *zero = call->in[2];
  if (!(job->x = x) || !scale || !find_granularity(call, job)) return false;
  if (!ln_expect_count(zero, "the zero point", scale->count)) return false;
  if (zero && !(zero = ln_as_type(call, zero, LN_FLOAT32))) return false;
  job->scales = scale->data;
  job->zeros = zero ? zero->data : NULL;
  job->y = ln_output_take(call, 0, ln_tensor_new_retyped(x, output_type));
  if (!job->y) return false;
  ln_type real = job->dequantizes ? output_type : x->type;
  ln_type quantized = job->dequantizes ? x->type : output_type;
  if (ln_type_in(quantized, QUANTIZED_INTEGERS)) job->range = ln_quantization_of(quantized);
  job->is_plain = real == LN_FLOAT32 && job->precision == LN_FLOAT32 &&
                  ln_type_in(quantized, LN_SMALL_INTEGERS);
  if (job->is_plain) call->kernel = "simd";
  run_mapping(job);
  return true;
}

static bool quantize(ln_call *call) {
  const ln_quantize_params *params = call->params;
  const ln_tensor *scale = call->in[1], *zero = call->in[2];
  ln_type type = params->output_type ? params->output_type : zero ? zero->type : LN_UINT8;
  // Only from opset 23 does the scale's type set the precision of the division.
  bool is_half = call->opset >= 23 && ln_type_in(scale->type, LN_HALVES);
  mapping job = {.precision = params->precision ? params->precision
                              : is_half         ? scale->type
                                                : LN_FLOAT32,
                 .saturate = params->saturate};
  return ln_expect_type(zero, "the zero point", (ln_types)1 << type) &&
         map_elements(call, &job, type);
}

static bool dequantize(ln_call *call) {
  const ln_quantize_params *params = call->params;
  ln_type type = params->output_type ? params->output_type : call->in[1]->type;
  mapping job = {.precision = LN_FLOAT32, .dequantizes = true};
  return map_elements(call, &job, ln_type_in(type, LN_FLOATS) ? type : LN_FLOAT32);
}

bool ln_dynamic_quantize(ln_call *call, ln_tensor *input, ln_tensor *results[3]) {
  const ln_tensor *x = ln_as_gapless(call, input);
  ln_tensor *y = results[0] = x ? ln_hold(call, ln_tensor_new_retyped(x, LN_UINT8)) : NULL;
  ln_tensor *scale = results[1] = ln_temporary(call, LN_FLOAT32, &ln_scalar_shape);
  ln_tensor *zero = results[2] = ln_temporary(call, LN_UINT8, &ln_scalar_shape);
  if (!y || !scale || !zero) return false;
  ln_quantization chosen = ln_quantize_dynamic(x->data, y->data, x->count);
  *(float *)scale->data = chosen.scale;
  *(uint8_t *)zero->data = (uint8_t)chosen.zero;
  return true;
}

static bool dynamic_quantize(ln_call *call) {
  ln_tensor *results[3];
  if (!ln_dynamic_quantize(call, call->in[0], results)) return false;
  for (size_t i = 0; i < call->output_count; i++) ln_output_share(call, i, results[i]);
  call->kernel = "simd";
  return true;
}

#define QUANTIZE_FIELDS                                                                            \
  .types = LN_FLOATS | LN_TYPE(INT32), .second_types = QUANTIZED, .traits = LN_FOLDS,              \
  .strided = LN_FIRST_INPUT, LN_PARAMS(ln_quantize_params, configure)
#define DEQUANTIZE_FIELDS                                                                          \
  .types = QUANTIZED | LN_TYPE(INT32), .variant = 1, .traits = LN_FOLDS,                           \
  .strided = LN_FIRST_INPUT, LN_PARAMS(ln_quantize_params, configure)

LN_FAMILY(quantize,
          LN_OP(QuantizeLinear, 10, LN_LATEST, "Tn|U", quantize, QUANTIZE_FIELDS,
                .id = LN_ID_QUANTIZE),
          LN_OP(QuantizeLinear, 1, LN_LATEST, "Tn|U", quantize, QUANTIZE_FIELDS,
                .domain = LN_MICROSOFT, .id = LN_ID_QUANTIZE),
          LN_OP(DequantizeLinear, 10, LN_LATEST, "Tn|T", dequantize, DEQUANTIZE_FIELDS,
                .id = LN_ID_DEQUANTIZE),
          LN_OP(DequantizeLinear, 1, LN_LATEST, "Tn|T", dequantize, DEQUANTIZE_FIELDS,
                .domain = LN_MICROSOFT, .id = LN_ID_DEQUANTIZE),
          LN_OP(DynamicQuantizeLinear, 11, LN_LATEST, "f", dynamic_quantize, .outputs = 3,
                .strided = LN_FIRST_INPUT, .traits = LN_FOLDS));
