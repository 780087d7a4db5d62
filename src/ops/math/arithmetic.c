// Elementwise arithmetic with broadcasting: Add, Mul, Pow, Min, Sum, the bitwise operators and
// their like. float32 takes the stages job where there is a stage for it, and all else the map job.
// Integers wrap.
#include "ops/math/operands.h"

// Makes output 0, of the first operand's type.
static bool combine(ln_call *call, ln_map_kind kind, ln_tensor *const operands[2]) {
  static const uint8_t stages[] = {
      [LN_MAP_ADD] = LN_STAGE_ADD, [LN_MAP_SUB] = LN_STAGE_SUB,     [LN_MAP_MUL] = LN_STAGE_MUL,
      [LN_MAP_DIV] = LN_STAGE_DIV, [LN_MAP_PRELU] = LN_STAGE_PRELU,
  };
  if (operands[0]->type != LN_FLOAT32 || kind > LN_MAP_PRELU)
    return ln_output_map(call, &(ln_map_job){.kind = kind, .inputs = operands, .input_count = 2});
  ln_name_kernel(call, "simd");
  ln_stage stage = {stages[kind]};
  if (operands[0]->count >= operands[1]->count || kind == LN_MAP_PRELU) {
    return ln_elementwise_stages(call, operands, (ln_stages){&stage, 1});
  }
  // A stage is quickest when it is its operand that repeats.
  if (kind == LN_MAP_SUB) stage.kind = LN_STAGE_SUB_FROM;
  if (kind == LN_MAP_DIV) stage.kind = LN_STAGE_DIV_INTO;
  return ln_elementwise_stages(call, (ln_tensor *[]){operands[1], operands[0]},
                               (ln_stages){&stage, 1});
}

static bool binary(ln_call *call) {
  ln_tensor *operands[2];
  return ln_read_operands(call, call->params, operands) && combine(call, call->variant, operands);
}

static bool power(ln_call *call) {
  ln_tensor *base = call->in[0];
  const ln_tensor *exponents = call->in[1];
  if (base->type == LN_FLOAT32 && exponents->count == 1 && ln_device_of(exponents) == LN_CPU &&
      exponents->shape.rank <= base->shape.rank) {
    double exponent = ln_float_at(exponents, 0);
    if (exponent == 0.5 || exponent == 2 || exponent == 3) {
      ln_stage stages[] = {{exponent == 0.5 ? LN_STAGE_SQRT : LN_STAGE_SQUARE}, {LN_STAGE_MUL}};
      ln_name_kernel(call, "simd");
      return ln_elementwise_stages(call, (ln_tensor *[]){base, base},
                                   (ln_stages){stages, exponent == 3 ? 2 : 1});
    }
  }
  return binary(call);
}

static bool prelu(ln_call *call) {
  // Before opset 7, exporters wrote a list of slopes for the channels.
  const ln_shape *x = &call->in[0]->shape, *slope = &call->in[1]->shape;
  bool by_channel =
      call->opset < 7 && x->rank > 1 && slope->rank == 1 && *slope->dims == x->dims[1];
  ln_tensor *operands[2];
  return ln_read_operands(call, &(ln_alignment){.by_axis = by_channel, .axis = 1}, operands) &&
         combine(call, LN_MAP_PRELU, operands);
}

static bool configure_mod(ln_config *config, void *kind) {
  *(ln_map_kind *)kind = ln_attr_int(config, "fmod", 0) ? LN_MAP_FMOD : LN_MAP_MOD;
  return true;
}

static bool configure_shift(ln_config *config, void *kind) {
  *(ln_map_kind *)kind = LN_MAP_SHIFT_LEFT + ln_attr_choice(config, "direction", "LEFT RIGHT");
  return ln_attr_require(config, "direction");
}

static bool configured(ln_call *call) {
  return combine(call, *(ln_map_kind *)call->params, call->in);
}

// Combines output 0 with one more operand.
static bool combine_further(ln_call *call, ln_map_kind kind, ln_tensor *operand) {
  ln_tensor *so_far = call->out[0];
  call->out[0] = NULL;
  bool done = combine(call, kind, (ln_tensor *[]){so_far, operand});
  ln_tensor_release(so_far);
  return done;
}

static bool variadic(ln_call *call) {
  if (call->input_count == 1) return ln_output_share(call, 0, call->in[0]);
  bool done = combine(call, call->variant, call->in);
  for (size_t i = 2; done && i < call->input_count; i++) {
    done = combine_further(call, call->variant, call->in[i]);
  }
  return done;
}

static bool mean(ln_call *call) {
  ln_tensor *count = ln_hold(call, ln_tensor_new(LN_FLOAT64, &ln_scalar_shape));
  if (!count) return false;
  *(double *)count->data = (double)call->input_count;
  count = ln_as_type(call, count, call->in[0]->type);
  return count && variadic(call) && combine_further(call, LN_MAP_DIV, count);
}

#define ON_NUMBERS                                                                                 \
  .types = LN_NUMBERS, .strided = LN_ALL_INPUTS, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE
#define PAIR ON_NUMBERS, .traits = LN_FOLDS
#define ALIGNED(kind) .variant = LN_MAP_##kind, LN_PARAMS(ln_alignment, ln_configure_alignment)
#define ON_BITS .types = LN_INTEGERS, .strided = LN_ALL_INPUTS, .flags = LN_ON_ANY_DEVICE

// clang-format off
LN_FAMILY(arithmetic,
  LN_OP(Add, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(ADD), .id = LN_ID_ADD),
  LN_OP(Sub, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(SUB), .id = LN_ID_SUB),
  LN_OP(Mul, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(MUL), .id = LN_ID_MUL),
  LN_OP(Div, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(DIV), .id = LN_ID_DIV),
  LN_OP(Pow, 1, LN_LATEST, "TU", power, PAIR, .second_types = LN_NUMBERS, ALIGNED(POW),
        .id = LN_ID_POW),
  LN_OP(Mod, 10, LN_LATEST, "TT", configured, ON_NUMBERS, LN_PARAMS(ln_map_kind, configure_mod),
        .traits = LN_FOLDS),
  LN_OP(PRelu, 1, LN_LATEST, "TT", prelu, ON_NUMBERS, .id = LN_ID_PRELU),
  LN_OP(Min, 1, LN_LATEST, "T+", variadic, ON_NUMBERS, .variant = LN_MAP_MIN,
        .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Max, 1, LN_LATEST, "T+", variadic, ON_NUMBERS, .variant = LN_MAP_MAX,
        .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Sum, 1, LN_LATEST, "T+", variadic, ON_NUMBERS, .variant = LN_MAP_ADD,
        .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Mean, 1, LN_LATEST, "T+", mean, .types = LN_FLOATS, .strided = LN_ALL_INPUTS,
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .variant = LN_MAP_ADD,
        .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(BitwiseAnd, 18, LN_LATEST, "TT", binary, ON_BITS, ALIGNED(AND)),
  LN_OP(BitwiseOr, 18, LN_LATEST, "TT", binary, ON_BITS, ALIGNED(OR)),
  LN_OP(BitwiseXor, 18, LN_LATEST, "TT", binary, ON_BITS, ALIGNED(XOR)),
  LN_OP(BitShift, 11, LN_LATEST, "TT", configured, ON_BITS,
        LN_PARAMS(ln_map_kind, configure_shift)));
