// Cast and CastLike, as one convert job that keeps the input's order in memory, and BitCast.
#include "ops/movement/cast.h"

#include <string.h>

#include "ops/half_precision.h"
#include "ops/movement/parts.h"

#define CASTABLE (LN_CONVERTIBLE | LN_TYPE(STRING))

typedef struct {
  ln_type to; // CastLike takes it from its second input
  ln_convert_options options;
  bool is_deferred;
} cast_params;

static bool configure_cast(ln_config *config, void *params) {
  cast_params *cast = params;
  cast->options.overflow = !ln_attr_int(config, "saturate", 1);
  cast->options.round_mode = (ln_round_mode)ln_attr_choice(config, "round_mode", "up down nearest");
  cast->is_deferred = ln_attr_int(config, LN_DEFERS_ROUNDING, 0);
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

ln_type ln_cast_type(const void *params) { return ((const cast_params *)params)->to; }

ln_tensor *ln_cast(ln_call *call, ln_tensor *input, ln_type type, ln_convert_options options) {
  if (type == input->type) return input;
  const ln_convert_job job = {.input = input,
                              .options = options,
                              .strings = call->strings,
                              .result = ln_temporary_like(call, input, type, &input->shape)};
  return job.result && (!input->count || ln_run_convert(call, &job)) ? job.result : NULL;
}

static bool cast(ln_call *call) {
  const cast_params *params = call->params;
  ln_type type = params->to ? params->to : ln_stated_type(call->in[1]);
  if (type == ln_stated_type(call->in[0])) return ln_output_share(call, 0, call->in[0]);
  // A wider float keeps what a half has not lost. Integers, bools and text come from the half.
  if (!ln_type_in(type, LN_FLOATS) && !ln_narrow(&call->in[0])) return false;
  // A half holds nearly all the values of a one-byte type exactly, and takes half the memory.
  bool stays_wide = params->is_deferred && ln_type_in(type, LN_HALF_FLOATS) &&
                    ln_type_size(call->in[0]->type) > 1;
  ln_type held = type;
  if (stays_wide) held = LN_FLOAT32;
  return ln_output_share(call, 0, ln_cast(call, call->in[0], held, params->options)) &&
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
          LN_OP(Cast, 1, LN_LATEST, "T", cast, .flags = LN_ON_ANY_DEVICE, .as_found = LN_ALL_INPUTS,
                .types = CASTABLE, .strided = LN_FIRST_INPUT,
                LN_PARAMS(cast_params, configure_cast), .id = LN_ID_CAST, .traits = LN_FOLDS),
          LN_OP(CastLike, 15, LN_LATEST, "TU", cast, .flags = LN_ON_ANY_DEVICE,
                .as_found = LN_ALL_INPUTS, .types = CASTABLE, .second_types = CASTABLE,
                .strided = LN_INPUT(0) | LN_INPUT(1), LN_PARAMS(cast_params, configure_cast),
                .id = LN_ID_CAST_LIKE, .traits = LN_FOLDS),
          LN_OP(BitCast, 26, LN_LATEST, "T", bit_cast, .types = LN_CONVERTIBLE | LN_COMPLEX,
                LN_PARAMS(ln_type, configure_bit_cast)));
