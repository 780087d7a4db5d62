// ai.onnx.ml's preprocessing of numeric features, in plain loops: Binarizer, Scaler, Normalizer,
// Imputer and FeatureVectorizer.
#include <math.h>

#include "device/cpu/move/kernels/convert.h"
#include "ops/movement/parts.h"

static size_t row_length(const ln_tensor *tensor) {
  return tensor->shape.rank ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

// A list has a value for each feature, or one for all.
static bool fits_rows(const ln_tensor *list, const char *name, const ln_tensor *input) {
  return !list || list->count == 1 || ln_expect_count(list, name, row_length(input));
}

static double feature_value(const ln_tensor *list, size_t index, double fallback) {
  return list ? ln_float_at(list, index % list->count) : fallback;
}

static bool configure_binarizer(ln_config *config, void *threshold) {
  *(float *)threshold = ln_attr_float(config, "threshold", 0);
  return true;
}

static bool binarizer(ln_call *call) {
  const ln_tensor *input = call->in[0];
  ln_tensor *flags = ln_temporary(call, LN_BOOL, &input->shape);
  if (!flags) return false;
  for (size_t i = 0; i < input->count; i++) {
    ((uint8_t *)flags->data)[i] = ln_float_at(input, i) > *(float *)call->params;
  }
  return ln_output_take(call, 0, ln_tensor_converted(flags, input->type));
}

typedef struct {
  const ln_tensor *offset, *scale;
} scaler_params;

static bool configure_scaler(ln_config *config, void *params) {
  *(scaler_params *)params = (scaler_params){.offset = ln_attr_floats(config, "offset"),
                                             .scale = ln_attr_floats(config, "scale")};
  return true;
}

static bool scaler(ln_call *call) {
  const scaler_params *params = call->params;
  const ln_tensor *input = call->in[0];
  if (!fits_rows(params->offset, "offset", input)) return false;
  if (!fits_rows(params->scale, "scale", input)) return false;
  ln_tensor *output = ln_output(call, 0, LN_FLOAT32, &input->shape);
  for (size_t i = 0; output && i < input->count; i++) {
    double shifted = ln_float_at(input, i) - feature_value(params->offset, i, 0);
    // Trees may follow, so round each step of float32 as the model's other runtimes do.
    if (input->type == LN_FLOAT32) shifted = (float)shifted;
    ((float *)output->data)[i] = (float)(shifted * feature_value(params->scale, i, 1));
  }
  return output;
}

typedef enum { NORM_MAX, NORM_L1, NORM_L2 } norm_kind;

static bool configure_normalizer(ln_config *config, void *kind) {
  *(norm_kind *)kind = (norm_kind)ln_attr_choice(config, "norm", "MAX L1 L2");
  return true;
}

static bool normalizer(ln_call *call) {
  norm_kind kind = *(norm_kind *)call->params;
  const ln_tensor *input = call->in[0];
  ln_tensor *output = ln_output(call, 0, LN_FLOAT32, &input->shape);
  size_t length = row_length(input);
  for (size_t first = 0; output && first < input->count; first += length) {
    double norm = kind == NORM_MAX ? -INFINITY : 0;
    for (size_t i = first; i < first + length; i++) {
      double x = ln_float_at(input, i);
      norm = kind == NORM_MAX ? fmax(norm, x) : norm + (kind == NORM_L1 ? fabs(x) : x * x);
    }
    norm = norm == 0 ? 1 : kind == NORM_L2 ? sqrt(norm) : norm;
    for (size_t i = first; i < first + length; i++) {
      ((float *)output->data)[i] = (float)(ln_float_at(input, i) / norm);
    }
  }
  return output;
}

typedef struct {
  ln_tensor *floats, *ints;
  float replaced_float;
  int64_t replaced_int;
} imputer_params;

static bool configure_imputer(ln_config *config, void *params) {
  *(imputer_params *)params =
      (imputer_params){.floats = ln_attr_floats(config, "imputed_value_floats"),
                       .ints = ln_attr_ints(config, "imputed_value_int64s"),
                       .replaced_float = ln_attr_float(config, "replaced_value_float", 0),
                       .replaced_int = ln_attr_int(config, "replaced_value_int64", 0)};
  return true;
}

static bool imputer(ln_call *call) {
  const imputer_params *params = call->params;
  const ln_tensor *input = call->in[0];
  bool real = ln_type_in(input->type, LN_FLOATS);
  const char *name = real ? "imputed_value_floats" : "imputed_value_int64s";
  ln_tensor *values = real ? params->floats : params->ints;
  if (!values) return ln_reject("%s needs attribute '%s'", ln_type_name(input->type), name);
  if (!fits_rows(values, name, input)) return false;
  values = ln_as_type(call, values, input->type);
  ln_tensor *output = ln_output(call, 0, input->type, &input->shape);
  if (!values || !output) return false;
  for (size_t i = 0; i < input->count; i++) {
    double x = ln_float_at(input, i);
    bool missing = !real      ? ln_int_at(input, i) == params->replaced_int
                   : isnan(x) ? isnan(params->replaced_float)
                              : x == params->replaced_float;
    ln_copy_element(output, i, missing ? values : input, missing ? i % values->count : i);
  }
  return true;
}

static bool configure_feature_vectorizer(ln_config *config, void *params) {
  const ln_tensor *widths = *(ln_tensor **)params = ln_attr_ints(config, "inputdimensions");
  bool valid = widths && widths->count == config->input_count;
  for (size_t i = 0; valid && i < widths->count; i++) {
    valid = (uint64_t)ln_int_at(widths, i) <= INT32_MAX;
  }
  return valid || ln_invalid("attribute 'inputdimensions' needs a size for each input");
}

static size_t batch_of(const ln_tensor *input) {
  return input->shape.rank > 1 ? input->shape.dims[0] : 1;
}

// An input is cut or padded with zeros to its stated width.
static bool feature_vectorizer(ln_call *call) {
  const ln_tensor *widths = *(ln_tensor **)call->params;
  size_t rows = batch_of(call->in[0]), total = 0;
  for (size_t i = 0; i < widths->count; i++) {
    total = ln_size_add(total, (size_t)ln_int_at(widths, i));
    if (batch_of(call->in[i]) != rows) {
      return ln_reject("inputs have batches of %zu and %zu", rows, batch_of(call->in[i]));
    }
  }
  ln_tensor *output = ln_output_zeros(call, LN_FLOAT32, LN_SHAPE(rows, total));
  for (size_t i = 0, column = 0; output && output->count && i < widths->count; i++) {
    const ln_tensor *input = call->in[i];
    size_t width = (size_t)ln_int_at(widths, i), length = input->count / rows;
    for (size_t row = 0; row < rows; row++) {
      ln_convert(ln_element(output, row * total + column), LN_FLOAT32,
                 ln_element(input, row * length), input->type, ln_min(width, length));
    }
    column += width;
  }
  return output;
}

#define ML_OP(name, signature, function, params)                                                   \
  LN_OP(name, 1, LN_LATEST, signature, function, .domain = LN_ML,                                  \
        LN_PARAMS(params, configure_##function))

LN_FAMILY(features, ML_OP(Binarizer, "n", binarizer, float),
          ML_OP(Scaler, "n", scaler, scaler_params), ML_OP(Normalizer, "n", normalizer, norm_kind),
          ML_OP(Imputer, "n", imputer, imputer_params),
          ML_OP(FeatureVectorizer, "n+", feature_vectorizer, ln_tensor *));
