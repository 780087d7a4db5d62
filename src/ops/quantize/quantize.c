// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. Each works out whether a scale covers
// the tensor, an axis or a block, and runs one job.
#include "ops/quantize/quantize.h"

#define QUANTIZED (LN_QUANTIZED_INTEGERS | LN_FLOAT8S | LN_FLOAT6S | LN_TYPE(FLOAT4E2M1))

bool ln_read_quantization(ln_tensor *const *scale_and_zero, ln_type type, ln_quantization *result) {
  const ln_tensor *scale = scale_and_zero[0], *zero = scale_and_zero[1];
  if (!scale) return ln_reject("a scale is missing");
  if (!ln_expect_count(scale, "a scale", 1) || !ln_expect_count(zero, "a zero point", 1) ||
      !ln_expect_type(zero, "a zero point", (ln_types)1 << type)) {
    return false;
  }
  if (!ln_require_support(ln_device_of(scale) == LN_CPU && (!zero || ln_device_of(zero) == LN_CPU)))
    return false;
  *result = ln_quantization_of(type);
  result->scale = (float)ln_float_at(scale, 0);
  if (zero) result->zero_point = type == LN_INT8 ? *(int8_t *)zero->data : *(uint8_t *)zero->data;
  return true;
}

ln_tensor *ln_temporary_of_type(ln_call *call, const ln_tensor *tensor, ln_type type) {
  return tensor ? ln_temporary_like(call, tensor, type, &tensor->shape) : NULL;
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

ln_tensor *ln_as_mapped(ln_call *call, ln_tensor *tensor, ln_type type,
                        const ln_quantization *quantization) {
  const ln_tensor *x = ln_as_gapless(call, tensor);
  ln_tensor *y = ln_temporary_of_type(call, x, type);
  ln_quantize_job job = {.x = x,
                         .y = y,
                         .dequantizes = type == LN_FLOAT32,
                         .uniform = *quantization,
                         .precision = LN_FLOAT32};
  return y && (!y->count || ln_run_quantize(call, &job)) ? y : NULL;
}

// Checks the scale's shape, and sets which elements share a scale.
static bool find_granularity(const ln_call *call, ln_quantize_job *job) {
  const ln_quantize_params *params = call->params;
  const ln_tensor *x = job->x, *scale = call->in[1];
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

static bool map_elements(ln_call *call, ln_quantize_job *job, ln_type output_type) {
  const ln_quantize_params *params = call->params;
  job->x = (params->block_size ? ln_as_dense : ln_as_gapless)(call, call->in[0]);
  job->scales = call->in[1];
  job->zeros = call->in[2];
  if (!job->x || !find_granularity(call, job) ||
      !ln_expect_count(job->zeros, "the zero point", job->scales->count)) {
    return false;
  }
  ln_type quantized = job->dequantizes ? job->x->type : output_type;
  if (ln_type_in(quantized, LN_QUANTIZED_INTEGERS)) job->uniform = ln_quantization_of(quantized);
  job->y = ln_output_share(call, 0, ln_temporary_of_type(call, job->x, output_type));
  return job->y && (!job->y->count || ln_run_quantize(call, job));
}

static bool quantize(ln_call *call) {
  const ln_quantize_params *params = call->params;
  const ln_tensor *scale = call->in[1], *zero = call->in[2];
  ln_type type = params->output_type ? params->output_type : zero ? zero->type : LN_UINT8;
  // Only from opset 23 does the scale's type set the precision of the division.
  bool is_half = call->opset >= 23 && ln_type_in(scale->type, LN_HALF_FLOATS);
  ln_quantize_job job = {.precision = params->precision ? params->precision
                                      : is_half         ? scale->type
                                                        : LN_FLOAT32,
                         .overflows = !params->saturate};
  return ln_expect_type(zero, "the zero point", (ln_types)1 << type) &&
         map_elements(call, &job, type);
}

static bool dequantize(ln_call *call) {
  const ln_quantize_params *params = call->params;
  ln_type type = params->output_type ? params->output_type : call->in[1]->type;
  ln_quantize_job job = {.precision = LN_FLOAT32, .dequantizes = true};
  return map_elements(call, &job, ln_type_in(type, LN_FLOATS) ? type : LN_FLOAT32);
}

bool ln_dynamic_quantize(ln_call *call, ln_tensor *input, ln_tensor *results[3]) {
  const ln_tensor *x = ln_as_gapless(call, input);
  ln_tensor *y = results[0] = ln_temporary_of_type(call, x, LN_UINT8);
  ln_tensor *scale = results[1] = ln_temporary(call, LN_FLOAT32, &ln_scalar_shape);
  ln_tensor *zero = results[2] = ln_temporary(call, LN_UINT8, &ln_scalar_shape);
  return y && scale && zero &&
         ln_run_dynamic_quantize(
             call, &(ln_dynamic_quantize_job){.x = x, .y = y, .scale = scale, .zero = zero});
}

static bool dynamic_quantize(ln_call *call) {
  ln_tensor *results[3];
  if (!ln_dynamic_quantize(call, call->in[0], results)) return false;
  for (size_t i = 0; i < call->output_count; i++) ln_output_share(call, i, results[i]);
  return true;
}

#define QUANTIZE_FIELDS                                                                            \
  .types = LN_FLOATS | LN_TYPE(INT32), .second_types = QUANTIZED, .traits = LN_FOLDS,              \
  .flags = LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT, LN_PARAMS(ln_quantize_params, configure)
#define DEQUANTIZE_FIELDS                                                                          \
  .types = QUANTIZED | LN_TYPE(INT32), .variant = 1, .traits = LN_FOLDS,                           \
  .flags = LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT, LN_PARAMS(ln_quantize_params, configure)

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
                .id = LN_ID_DYNAMIC_QUANTIZE, .strided = LN_FIRST_INPUT, .traits = LN_FOLDS,
                .flags = LN_ON_ANY_DEVICE));
