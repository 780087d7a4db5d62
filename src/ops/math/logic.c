// Operators that make or take bools.
#include <math.h>
#include <string.h>

#include "ops/math/operands.h"
#include "ops/math/wide.h"

static void compare_floats(const void *outcomes, void *out, const ln_row *in, size_t count) {
  ln_compare_f32(out, in[0], in[1], count, *(const int *)outcomes);
}

static void compare_integers(const void *context, void *out, const ln_row *in, size_t count) {
  const ln_call *call = context;
  ln_compare_integers(out, in[0], in[1], count, call->variant, ln_type_size(call->in[0]->type));
}

static void compare_strings(const void *context, void *out, const ln_row *in, size_t count) {
  (void)context;
  for (size_t i = 0; i < count; i++) {
    const ln_string *a = ((ln_string *const *)in[0].data)[i * in[0].step];
    const ln_string *b = ((ln_string *const *)in[1].data)[i * in[1].step];
    size_t size = ln_string_size(a);
    ((uint8_t *)out)[i] =
        size == ln_string_size(b) && !memcmp(ln_string_text(a), ln_string_text(b), size);
  }
}

static void compare_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                            size_t count) {
  unsigned outcomes = *(const int *)map->context;
  for (size_t i = 0; i < count; i++) a[i].u = ln_number_order(a[i], b[i], map->wide) & outcomes;
}

static bool compare(ln_call *call) {
  ln_wide_map map = {compare_numbers, &call->variant, .type = LN_BOOL};
  if (!ln_read_operands(call, call->params, map.inputs)) return false;
  ln_type type = call->in[0]->type;
  if (ln_type_in(type, LN_INDICES))
    return ln_map_rows(call, map.inputs, 2, LN_BOOL, compare_integers, call);
  if (type != LN_FLOAT32 && type != LN_STRING) return ln_map_wide(call, &map);
  return ln_map_rows(call, map.inputs, 2, LN_BOOL,
                     type == LN_STRING ? compare_strings : compare_floats, &call->variant);
}

// Truth tables, as ln_logic takes them.
enum { IF_NEITHER = 1, IF_ONE = 2, IF_BOTH = 4 };

static void logic_row(const void *truth, void *out, const ln_row *in, size_t count) {
  int table = *(const int *)truth;
  ln_logic(out, in[0], in[table != IF_NEITHER], count, table);
}

static bool connective(ln_call *call) {
  ln_tensor *operands[2];
  return ln_read_operands(call, call->params, operands) &&
         ln_map_rows(call, operands, 2, LN_BOOL, logic_row, &call->variant);
}

static bool negation(ln_call *call) {
  return ln_map_rows(call, call->in, 1, LN_BOOL, logic_row, &call->variant);
}

static void select_row(const void *size, void *out, const ln_row *in, size_t count) {
  ln_select(out, in[0], in[1], in[2], count, *(const size_t *)size);
}

static bool where(ln_call *call) {
  ln_type type = call->in[1]->type;
  return ln_map_rows(call, call->in, 3, type, select_row, &(size_t){ln_type_size(type)});
}

enum { NOT_A_NUMBER = 1, PLUS_INFINITY = 2, MINUS_INFINITY = 4 };

static bool configure_classes(ln_config *config, void *classes) {
  *(int *)classes = config->variant;
  if (!ln_attr_int(config, "detect_positive", 1)) *(int *)classes &= ~PLUS_INFINITY;
  if (!ln_attr_int(config, "detect_negative", 1)) *(int *)classes &= ~MINUS_INFINITY;
  return true;
}

static void classify_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                             size_t count) {
  (void)b;
  int classes = *(const int *)map->context;
  for (size_t i = 0; i < count; i++) {
    double x = a[i].f;
    a[i].u = !isfinite(x) && classes & (x > 0   ? PLUS_INFINITY
                                        : x < 0 ? MINUS_INFINITY
                                                : NOT_A_NUMBER);
  }
}

static bool classify(ln_call *call) {
  ln_tensor *x = call->in[0];
  if (x->type == LN_FLOAT32 && call->variant == NOT_A_NUMBER) {
    return ln_map_rows(call, (ln_tensor *[]){x, x}, 2, LN_BOOL, compare_floats,
                       &(int){LN_UNORDERED});
  }
  return ln_map_wide(call, &(ln_wide_map){classify_numbers, call->params, {x}, LN_BOOL});
}

#define BINARY(code)                                                                               \
  .variant = (code), .traits = LN_FOLDS, .strided = LN_ALL_INPUTS,                                 \
  LN_PARAMS(ln_alignment, ln_configure_alignment)
#define ORDERED(outcomes) .types = LN_NUMBERS, .flags = LN_WIDEN_HALVES, BINARY(outcomes)
#define CLASSES(classes)                                                                           \
  .types = LN_FLOATS | LN_FLOAT8S, .variant = (classes), .traits = LN_FOLDS,                       \
  .strided = LN_FIRST_INPUT, LN_PARAMS(int, configure_classes)

// clang-format off
LN_FAMILY(logic,
  LN_OP(Equal, 1, LN_LATEST, "TT", compare, .types = LN_NUMBERS | LN_TYPE(BOOL) | LN_TYPE(STRING),
        .flags = LN_WIDEN_HALVES, BINARY(LN_EQUAL)),
  LN_OP(Less, 1, LN_LATEST, "TT", compare, ORDERED(LN_LESS)),
  LN_OP(Greater, 1, LN_LATEST, "TT", compare, ORDERED(LN_GREATER)),
  LN_OP(LessOrEqual, 12, LN_LATEST, "TT", compare, ORDERED(LN_LESS | LN_EQUAL)),
  LN_OP(GreaterOrEqual, 12, LN_LATEST, "TT", compare, ORDERED(LN_GREATER | LN_EQUAL)),
  LN_OP(And, 1, LN_LATEST, "bb", connective, BINARY(IF_BOTH)),
  LN_OP(Or, 1, LN_LATEST, "bb", connective, BINARY(IF_ONE | IF_BOTH)),
  LN_OP(Xor, 1, LN_LATEST, "bb", connective, BINARY(IF_ONE)),
  LN_OP(Not, 1, LN_LATEST, "b", negation, .variant = IF_NEITHER, .strided = LN_FIRST_INPUT,
        .traits = LN_FOLDS),
  LN_OP(Where, 9, LN_LATEST, "bTT", where, .flags = LN_MOVES, .types = LN_TENSORS, .strided = LN_ALL_INPUTS,
        .id = LN_ID_WHERE, .traits = LN_FOLDS),
  LN_OP(IsNaN, 9, LN_LATEST, "T", classify, CLASSES(NOT_A_NUMBER), .id = LN_ID_IS_NAN),
  LN_OP(IsInf, 10, LN_LATEST, "T", classify, CLASSES(PLUS_INFINITY | MINUS_INFINITY)));
