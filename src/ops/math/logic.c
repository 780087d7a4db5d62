// Comparisons, boolean logic, Where, IsNaN and IsInf. Each is one map job, which is told by a set
// of bits for which cases the result is true.
#include "ops/math/operands.h"

static bool binary(ln_call *call, ln_map_kind kind) {
  ln_tensor *operands[2];
  return ln_read_operands(call, call->params, operands) &&
         ln_output_map(call, &(ln_map_job){.kind = kind,
                                           .inputs = operands,
                                           .input_count = 2,
                                           .cases = (unsigned)call->variant});
}

static bool compare(ln_call *call) { return binary(call, LN_MAP_COMPARE); }
static bool connective(ln_call *call) { return binary(call, LN_MAP_LOGIC); }

// Truth tables, as LN_MAP_LOGIC takes them.
enum { IF_NEITHER = 1, IF_ONE = 2, IF_BOTH = 4 };

static bool with_itself(ln_call *call, ln_map_kind kind, unsigned cases) {
  ln_tensor *twice[] = {call->in[0], call->in[0]};
  return ln_output_map(
      call, &(ln_map_job){.kind = kind, .inputs = twice, .input_count = 2, .cases = cases});
}

static bool negation(ln_call *call) { return with_itself(call, LN_MAP_LOGIC, IF_NEITHER); }

static bool where(ln_call *call) {
  return ln_output_map(call,
                       &(ln_map_job){.kind = LN_MAP_SELECT, .inputs = call->in, .input_count = 3});
}

static bool configure_classes(ln_config *config, void *classes) {
  *(int *)classes = config->variant;
  if (!ln_attr_int(config, "detect_positive", 1)) *(int *)classes &= ~LN_PLUS_INFINITY;
  if (!ln_attr_int(config, "detect_negative", 1)) *(int *)classes &= ~LN_MINUS_INFINITY;
  return true;
}

static bool classify(ln_call *call) {
  unsigned classes = (unsigned)*(int *)call->params;
  if (call->in[0]->type == LN_FLOAT32 && classes == LN_NOT_A_NUMBER)
    return with_itself(call, LN_MAP_COMPARE, LN_UNORDERED);
  return ln_output_map(
      call, &(ln_map_job){
                .kind = LN_MAP_CLASSIFY, .inputs = call->in, .input_count = 1, .cases = classes});
}

#define BINARY(code)                                                                               \
  .variant = (code), .traits = LN_FOLDS | LN_COMPARES, .strided = LN_ALL_INPUTS,                   \
  .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,                                                \
  LN_PARAMS(ln_alignment, ln_configure_alignment)
#define ORDERED(outcomes) .types = LN_NUMBERS, BINARY(outcomes)
#define CLASSES(classes)                                                                           \
  .types = LN_FLOATS | LN_FLOAT8S, .variant = (classes), .traits = LN_FOLDS,                       \
  .strided = LN_FIRST_INPUT, .flags = LN_ON_ANY_DEVICE, LN_PARAMS(int, configure_classes)

// clang-format off
LN_FAMILY(logic,
  LN_OP(Equal, 1, LN_LATEST, "TT", compare, .types = LN_NUMBERS | LN_TYPE(BOOL) | LN_TYPE(STRING),
        BINARY(LN_EQUAL)),
  LN_OP(Less, 1, LN_LATEST, "TT", compare, ORDERED(LN_LESS)),
  LN_OP(Greater, 1, LN_LATEST, "TT", compare, ORDERED(LN_GREATER)),
  LN_OP(LessOrEqual, 12, LN_LATEST, "TT", compare, ORDERED(LN_LESS | LN_EQUAL)),
  LN_OP(GreaterOrEqual, 12, LN_LATEST, "TT", compare, ORDERED(LN_GREATER | LN_EQUAL)),
  LN_OP(And, 1, LN_LATEST, "bb", connective, BINARY(IF_BOTH)),
  LN_OP(Or, 1, LN_LATEST, "bb", connective, BINARY(IF_ONE | IF_BOTH)),
  LN_OP(Xor, 1, LN_LATEST, "bb", connective, BINARY(IF_ONE)),
  LN_OP(Not, 1, LN_LATEST, "b", negation, .flags = LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,
        .traits = LN_FOLDS),
  LN_OP(Where, 9, LN_LATEST, "bTT", where, .flags = LN_MOVES | LN_ON_ANY_DEVICE, .types = LN_TENSORS,
        .strided = LN_ALL_INPUTS, .id = LN_ID_WHERE, .traits = LN_FOLDS),
  LN_OP(IsNaN, 9, LN_LATEST, "T", classify, CLASSES(LN_NOT_A_NUMBER), .id = LN_ID_IS_NAN),
  LN_OP(IsInf, 10, LN_LATEST, "T", classify, CLASSES(LN_PLUS_INFINITY | LN_MINUS_INFINITY)));
