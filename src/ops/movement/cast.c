// Changes of element type.
#include "ops/movement/cast.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/threads.h"
#include "ops/halves.h"
#include "ops/movement/parts.h"

#define CASTABLE (LN_CONVERTIBLE | LN_TYPE(STRING))

typedef struct {
  ln_type to; // CastLike takes it from its second input
  ln_convert_options options;
} cast_params;

typedef struct {
  const ln_tensor *input, *output;
  ln_convert_options options;
} cast_job;

static bool is_float(ln_type type) { return ln_type_in(type, LN_FLOATS | LN_MINIFLOATS); }

static void convert_part(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const cast_job *job = context;
  ln_convert_with(ln_element(job->output, begin), job->output->type, ln_element(job->input, begin),
                  job->input->type, end - begin, job->options);
}

static ln_string *format_number(ln_arena *arena, const ln_tensor *input, size_t index) {
  char text[32];
  double value = ln_float_at(input, index);
  if (input->type == LN_UINT64) {
    snprintf(text, sizeof text, "%llu", (unsigned long long)ln_int_at(input, index));
  } else if (!is_float(input->type)) {
    snprintf(text, sizeof text, "%lld", (long long)ln_int_at(input, index));
  } else if (!isfinite(value)) {
    snprintf(text, sizeof text, "%s", isnan(value) ? "NaN" : value < 0 ? "-INF" : "INF");
  } else {
    // Eight digits, as NumPy and onnxruntime write; a float64 gets as many as it needs.
    for (int digits = 8; digits <= 17; digits++) {
      snprintf(text, sizeof text, "%.*g", digits, value);
      if (input->type != LN_FLOAT64 || strtod(text, NULL) == value) break;
    }
  }
  return ln_string_new(arena, text, strlen(text));
}

static bool parse_number(const cast_job *job, size_t index) {
  const ln_string *string = *(ln_string **)ln_element(job->input, index);
  const char *text = ln_string_text(string), *end = text + ln_string_size(string);
  ln_type type = job->output->type;
  char *stop;
  // Plain integers bypass float64, which would round those beyond 2^53.
  errno = 0;
  uint64_t integer = strtoull(text, &stop, 10);
  bool is_integer = stop == end && !errno && !is_float(type);
  double real = strtod(text, &stop);
  if (stop == text || stop + strspn(stop, " \t\r\n") != end) {
    return ln_reject("'%.40s' is not a number", text);
  }
  ln_convert_with(ln_element(job->output, index), type, is_integer ? (void *)&integer : &real,
                  is_integer ? LN_UINT64 : LN_FLOAT64, 1, job->options);
  return true;
}

static bool configure_cast(ln_config *config, void *params) {
  cast_params *cast = params;
  cast->options.overflow = !ln_attr_int(config, "saturate", 1);
  cast->options.round_mode = (ln_round_mode)ln_attr_choice(config, "round_mode", "up down nearest");
  if (config->input_count == 2) return true;
  if (config->opset < 6) {
    cast->to = (ln_type)(1 + ln_attr_choice(config, "to",
                                            "FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL "
                                            "FLOAT16 DOUBLE UINT32 UINT64"));
  } else {
    cast->to = ln_attr_type(config, "to", LN_FLOAT32, CASTABLE);
  }
  return ln_attr_require(config, "to");
}

ln_tensor *ln_cast(ln_call *call, ln_tensor *input, ln_type type, ln_convert_options options) {
  if (type == input->type) return input;
  input = ln_as_gapless(call, input);
  if (!input) return NULL;
  size_t order[LN_MAX_RANK];
  ln_tensor_order(input, order);
  ln_tensor *output = ln_hold(call, ln_tensor_new_ordered(type, &input->shape, order));
  if (!output) return NULL;
  cast_job job = {input, output, options};
  if (type != LN_STRING && input->type != LN_STRING) {
    ln_parallel(input->count, 1, convert_part, &job);
    return output;
  }
  if (!LN_LINKED(text)) {
    ln_error_set(LN_UNSUPPORTED, "this binary was built for models without strings");
    return NULL;
  }
  for (size_t i = 0; i < input->count; i++) {
    if (type == LN_STRING) {
      *(ln_string **)ln_element(output, i) = format_number(call->strings, input, i);
    } else {
      parse_number(&job, i);
    }
    if (ln_failed()) return NULL;
  }
  return output;
}

static bool cast(ln_call *call) {
  const cast_params *params = call->params;
  ln_type type = params->to ? params->to : ln_stated_type(call->in[1]);
  if (type == ln_stated_type(call->in[0])) return ln_output_share(call, 0, call->in[0]);
  // A wider float keeps what a half has not lost. Integers, bools and text come from the half.
  if (!ln_type_in(type, LN_FLOATS) && !ln_narrow(&call->in[0])) return false;
  return ln_output_share(call, 0, ln_cast(call, call->in[0], type, params->options)) &&
         ln_restate(&call->out[0], type);
}

static bool configure_bit_cast(ln_config *config, void *type) {
  *(ln_type *)type = ln_attr_type(config, "to", LN_FLOAT32, LN_CONVERTIBLE | LN_COMPLEX);
  return ln_attr_require(config, "to");
}

static bool bit_cast(ln_call *call) {
  const ln_tensor *input = call->in[0];
  ln_type type = *(ln_type *)call->params;
  if (ln_type_bits(type) != ln_type_bits(input->type)) {
    return ln_reject("%s and %s differ in width", ln_type_name(input->type), ln_type_name(type));
  }
  ln_tensor *output = ln_output(call, 0, type, &input->shape);
  // The raw form is the same for both types; that in memory is not, for bools and the narrowest.
  const ln_tensor *raw = ln_type_bits(type) < 8 ? ln_hold(call, ln_tensor_encode(input)) : input;
  if (!output || !raw) return false;
  memcpy(output->data, raw->data, ln_tensor_bytes(raw));
  ln_tensor_decode(output);
  return true;
}

LN_FAMILY(cast,
          LN_OP(Cast, 1, LN_LATEST, "T", cast, .as_found = LN_ALL_INPUTS, .types = CASTABLE,
                .strided = LN_FIRST_INPUT, LN_PARAMS(cast_params, configure_cast), .id = LN_ID_CAST,
                .traits = LN_FOLDS),
          LN_OP(CastLike, 15, LN_LATEST, "TU", cast, .as_found = LN_ALL_INPUTS, .types = CASTABLE,
                .second_types = CASTABLE, .strided = LN_INPUT(0) | LN_INPUT(1),
                LN_PARAMS(cast_params, configure_cast), .traits = LN_FOLDS),
          LN_OP(BitCast, 26, LN_LATEST, "T", bit_cast, .types = LN_CONVERTIBLE | LN_COMPLEX,
                LN_PARAMS(ln_type, configure_bit_cast)));
