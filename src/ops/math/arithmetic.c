// Elementwise arithmetic on two or more inputs. Integers wrap.
#include <math.h>

#include "ops/math/operands.h"
#include "ops/math/wide.h"

// Those up to PRELU have a stage for float32.
typedef enum {
  ADD,
  SUB,
  MUL,
  DIV,
  PRELU,
  MIN,
  MAX,
  POW,
  MOD,
  FMOD,
  AND,
  OR,
  XOR,
  SHIFT_LEFT,
  SHIFT_RIGHT,
} operation;

typedef struct {
  operation kind;
  _Atomic bool *divided_by_zero;
} arithmetic;

#define EACH(field, value)                                                                         \
  for (; a < end; a++, b++) a->field = (value);                                                    \
  break

static void keep_extremes(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  unsigned better = ((const arithmetic *)map->context)->kind == MIN ? LN_LESS : LN_GREATER;
  for (size_t i = 0; i < count; i++) {
    unsigned order = ln_number_order(b[i], a[i], map->wide);
    if (order == LN_UNORDERED ? isnan(b[i].f) : order == better) a[i] = b[i];
  }
}

static double floored_remainder(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static void combine_reals(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  const ln_number *end = a + count;
  switch (((const arithmetic *)map->context)->kind) {
    case ADD: EACH(f, a->f + b->f);
    case SUB: EACH(f, a->f - b->f);
    case MUL: EACH(f, a->f * b->f);
    case DIV: EACH(f, a->f / b->f);
    case PRELU: EACH(f, a->f < 0 ? a->f * b->f : a->f);
    case POW: EACH(f, LN_LINKED(powers) && b->f != 2 ? pow(a->f, b->f) : a->f * a->f);
    case MOD: EACH(f, floored_remainder(a->f, b->f));
    default: EACH(f, fmod(a->f, b->f));
  }
}

// The result does not matter, as the operator will fail.
static uint64_t note_zero_divisor(const arithmetic *job) {
  *job->divided_by_zero = true;
  return 0;
}

// The quotient is truncated. The remainder has the sign of `a` for FMOD, and that of `b` for MOD.
static uint64_t divide(const arithmetic *job, ln_number a, ln_number b, bool is_signed) {
  if (!b.u) return note_zero_divisor(job);
  if (!is_signed) return job->kind == DIV ? a.u / b.u : a.u % b.u;
  if (b.i == -1) return job->kind == DIV ? -a.u : 0; // the lowest int64 would trap
  if (job->kind == DIV) return (uint64_t)(a.i / b.i);
  int64_t rest = a.i % b.i;
  return (uint64_t)(job->kind == MOD && rest && (rest ^ b.i) < 0 ? rest + b.i : rest);
}

static uint64_t raise(const arithmetic *job, ln_number base, ln_number exponent, bool is_signed) {
  if (is_signed && exponent.i < 0 && base.i != 1 && base.i != -1) {
    return base.u ? 0 : note_zero_divisor(job);
  }
  uint64_t result = 1;
  for (; exponent.u; exponent.u >>= 1, base.u *= base.u) result *= exponent.u & 1 ? base.u : 1;
  return result;
}

static uint64_t shift_right(ln_number a, uint64_t places, bool is_signed) {
  uint64_t fill = is_signed && a.i < 0 ? UINT64_MAX : 0;
  return fill ^ (places < 64 ? (a.u ^ fill) >> places : 0);
}

static void combine_integers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                             size_t count) {
  const arithmetic *job = map->context;
  const ln_number *end = a + count;
  bool is_signed = map->wide == LN_INT64;
  switch (job->kind) {
    case ADD: EACH(u, a->u + b->u);
    case SUB: EACH(u, a->u - b->u);
    case MUL: EACH(u, a->u * b->u);
    case PRELU: EACH(u, is_signed && a->i < 0 ? a->u * b->u : a->u);
    case POW: EACH(u, raise(job, *a, *b, is_signed));
    case AND: EACH(u, a->u & b->u);
    case OR: EACH(u, a->u | b->u);
    case XOR: EACH(u, a->u ^ b->u);
    case SHIFT_LEFT: EACH(u, b->u < 64 ? a->u << b->u : 0);
    case SHIFT_RIGHT: EACH(u, shift_right(*a, b->u, is_signed));
    default: EACH(u, divide(job, *a, *b, is_signed));
  }
}

static void extreme_row(const void *kind, void *out, const ln_row *in, size_t count) {
  ln_extreme_f32(out, in[0], in[1], count, *(const operation *)kind == MIN ? LN_LESS : LN_GREATER);
}

// Makes output 0, of the first operand's type.
static bool combine(ln_call *call, operation kind, ln_tensor *const operands[2]) {
  static const uint8_t stages[] = {
      [ADD] = LN_STAGE_ADD, [SUB] = LN_STAGE_SUB,     [MUL] = LN_STAGE_MUL,
      [DIV] = LN_STAGE_DIV, [PRELU] = LN_STAGE_PRELU,
  };
  ln_type type = operands[0]->type, wide = ln_wide_type(type);
  if (type == LN_FLOAT32 && kind <= MAX) {
    call->kernel = "simd";
    if (kind >= MIN) return ln_map_rows(call, operands, 2, type, extreme_row, &kind);
    ln_stage stage = {stages[kind]};
    if (operands[0]->count >= operands[1]->count || kind == PRELU) {
      return ln_elementwise_stages(call, operands, (ln_stages){&stage, 1});
    }
    // A stage is quickest when it is its operand that repeats.
    if (kind == SUB) stage.kind = LN_STAGE_SUB_FROM;
    if (kind == DIV) stage.kind = LN_STAGE_DIV_INTO;
    return ln_elementwise_stages(call, (ln_tensor *[]){operands[1], operands[0]},
                                 (ln_stages){&stage, 1});
  }
  // Only an exponent can be of another type.
  if (wide == LN_INT64) wide = ln_wide_type(operands[1]->type);
  _Atomic bool divided_by_zero = false;
  ln_wide_map map = {wide == LN_FLOAT64 ? combine_reals : combine_integers,
                     &(arithmetic){kind, &divided_by_zero},
                     {operands[0], operands[1]},
                     type,
                     wide};
  if (kind == MIN || kind == MAX) map.function = keep_extremes;
  return ln_map_wide(call, &map) && (!divided_by_zero || ln_reject("integer division by zero"));
}

static bool binary(ln_call *call) {
  ln_tensor *operands[2];
  return ln_read_operands(call, call->params, operands) && combine(call, call->variant, operands);
}

static void power_row(const void *context, void *out, const ln_row *in, size_t count) {
  (void)context;
  const float *bases = in[0].data, *exponents = in[1].data;
  for (size_t i = 0; i < count; i++) {
    ((float *)out)[i] = powf(bases[i * in[0].step], exponents[i * in[1].step]);
  }
}

static bool power(ln_call *call) {
  ln_tensor *base = call->in[0];
  const ln_tensor *exponents = call->in[1];
  if (base->type == LN_FLOAT32 && exponents->count == 1 &&
      exponents->shape.rank <= base->shape.rank) {
    double exponent = ln_float_at(exponents, 0);
    if (exponent == 0.5 || exponent == 2 || exponent == 3) {
      ln_stage stages[] = {{exponent == 0.5 ? LN_STAGE_SQRT : LN_STAGE_SQUARE}, {LN_STAGE_MUL}};
      call->kernel = "simd";
      return ln_elementwise_stages(call, (ln_tensor *[]){base, base},
                                   (ln_stages){stages, exponent == 3 ? 2 : 1});
    }
  }
  if (!LN_LINKED(powers)) {
    return exponents->count == 1 && ln_float_at(exponents, 0) == 2
               ? binary(call)
               : ln_fail(LN_UNSUPPORTED, "this binary was built for models that only square");
  }
  if (base->type != LN_FLOAT32 || exponents->type != LN_FLOAT32) return binary(call);
  ln_tensor *operands[2];
  return ln_read_operands(call, call->params, operands) &&
         ln_map_rows(call, operands, 2, LN_FLOAT32, power_row, NULL);
}

static bool prelu(ln_call *call) {
  // Before opset 7, exporters wrote a list of slopes for the channels.
  const ln_shape *x = &call->in[0]->shape, *slope = &call->in[1]->shape;
  bool by_channel =
      call->opset < 7 && x->rank > 1 && slope->rank == 1 && *slope->dims == x->dims[1];
  ln_tensor *operands[2];
  return ln_read_operands(call, &(ln_alignment){by_channel, 1}, operands) &&
         combine(call, PRELU, operands);
}

static bool configure_mod(ln_config *config, void *kind) {
  *(operation *)kind = ln_attr_int(config, "fmod", 0) ? FMOD : MOD;
  return true;
}

static bool configure_shift(ln_config *config, void *kind) {
  *(operation *)kind = SHIFT_LEFT + ln_attr_choice(config, "direction", "LEFT RIGHT");
  return ln_attr_require(config, "direction");
}

static bool configured(ln_call *call) {
  return combine(call, *(operation *)call->params, call->in);
}

// Combines output 0 with one more operand.
static bool combine_further(ln_call *call, operation kind, ln_tensor *operand) {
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
  ln_tensor *count = ln_temporary(call, LN_FLOAT64, &ln_scalar_shape);
  if (!count) return false;
  *(double *)count->data = (double)call->input_count;
  count = ln_as_type(call, count, call->in[0]->type);
  return count && variadic(call) && combine_further(call, DIV, count);
}

#define ON_NUMBERS                                                                                 \
  .types = LN_NUMBERS, .strided = LN_ALL_INPUTS, .flags = LN_WIDEN_HALVES | LN_ON_ANY_DEVICE
#define PAIR ON_NUMBERS, .traits = LN_FOLDS
#define ALIGNED(kind) .variant = (kind), LN_PARAMS(ln_alignment, ln_configure_alignment)
#define BITWISE(kind) .types = LN_INTEGERS, .strided = LN_ALL_INPUTS, ALIGNED(kind)

// clang-format off
LN_FAMILY(arithmetic,
  LN_OP(Add, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(ADD), .id = LN_ID_ADD),
  LN_OP(Sub, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(SUB), .id = LN_ID_SUB),
  LN_OP(Mul, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(MUL), .id = LN_ID_MUL),
  LN_OP(Div, 1, LN_LATEST, "TT", binary, PAIR, ALIGNED(DIV), .id = LN_ID_DIV),
  LN_OP(Pow, 1, LN_LATEST, "TU", power, .flags = LN_WIDEN_HALVES, .types = LN_NUMBERS, .second_types = LN_NUMBERS,
        .strided = LN_ALL_INPUTS, ALIGNED(POW), .id = LN_ID_POW, .traits = LN_FOLDS),
  LN_OP(Mod, 10, LN_LATEST, "TT", configured, ON_NUMBERS, LN_PARAMS(operation, configure_mod),
        .traits = LN_FOLDS),
  LN_OP(PRelu, 1, LN_LATEST, "TT", prelu, ON_NUMBERS, .id = LN_ID_PRELU),
  LN_OP(Min, 1, LN_LATEST, "T+", variadic, ON_NUMBERS, .variant = MIN,
        .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Max, 1, LN_LATEST, "T+", variadic, ON_NUMBERS, .variant = MAX,
        .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Sum, 1, LN_LATEST, "T+", variadic, ON_NUMBERS, .variant = ADD,
        .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Mean, 1, LN_LATEST, "T+", mean, .types = LN_FLOATS, .strided = LN_ALL_INPUTS,
        .flags = LN_WIDEN_HALVES, .variant = ADD, .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(BitwiseAnd, 18, LN_LATEST, "TT", binary, BITWISE(AND)),
  LN_OP(BitwiseOr, 18, LN_LATEST, "TT", binary, BITWISE(OR)),
  LN_OP(BitwiseXor, 18, LN_LATEST, "TT", binary, BITWISE(XOR)),
  LN_OP(BitShift, 11, LN_LATEST, "TT", configured, .types = LN_INTEGERS, .strided = LN_ALL_INPUTS,
        LN_PARAMS(operation, configure_shift)));
