#include "ops/invoke.h"

#include <string.h>

static bool is_variadic(const ln_op *op) { return strchr(op->inputs, '+') != NULL; }

size_t ln_signature_length(const ln_op *op) {
  return strlen(op->inputs) - (strchr(op->inputs, '|') != NULL) - is_variadic(op);
}

static size_t required_count(const ln_op *op) {
  size_t count = strcspn(op->inputs, "|+");
  while (count && op->inputs[count - 1] & LN_OPTIONAL_BIT) count--;
  return count;
}

bool ln_signature_accepts(const ln_op *op, size_t input_count) {
  size_t least = required_count(op), most = ln_signature_length(op);
  if (is_variadic(op)) most = SIZE_MAX;
  if (input_count >= least && input_count <= most) return true;
  bool few = input_count < least;
  return ln_invalid("it has %zu input%s, expected %s%zu", input_count, input_count == 1 ? "" : "s",
                    least == most ? ""
                    : few         ? "at least "
                                  : "at most ",
                    few ? least : most);
}

bool ln_signature_may_omit(const ln_op *op, size_t input) {
  return input >= required_count(op) && input + is_variadic(op) < ln_signature_length(op);
}

static ln_types types_of_letter(const ln_op *op, char letter) {
  switch (letter) {
    case 'T': return op->types;
    case 'U': return op->second_types;
    case 'l': return LN_TYPE(INT64);
    case 'i': return LN_INDICES;
    case 'b': return LN_TYPE(BOOL);
    case 'f': return LN_TYPE(FLOAT32);
    case 'x': return LN_FLOATS;
    case 'q': return LN_BYTES;
    case 'n': return LN_CONVERTIBLE;
    case 'a': return LN_TENSORS;
    case 's': return LN_TYPE(SEQUENCE);
    default: return LN_TENSORS | LN_CONTAINERS;
  }
}

static bool check_types(const ln_op *op, const ln_call *call, ln_types *seen) {
  ln_types bound[2] = {op->types, op->second_types};
  const char *next = op->inputs;
  for (size_t i = 0; i < call->input_count; i++) {
    if (*next == '|') next++;
    char letter = (char)(*next & ~LN_OPTIONAL_BIT);
    if (next[1] != '+') next++;
    if (!call->in[i]) continue;
    ln_type type = call->in[i]->type;
    bool shared = letter == 'T' || letter == 'U';
    ln_types allowed = shared ? bound[letter - 'T'] : types_of_letter(op, letter);
    if (!ln_type_in(type, allowed)) {
      ln_expect_type(call->in[i], "it", allowed);
      ln_error_prefix("input %zu", i);
      return false;
    }
    if (shared) bound[letter - 'T'] = 1U << type;
    *seen |= 1U << type;
  }
  return true;
}

static bool convert_slot(ln_tensor **slot, ln_type type) {
  ln_tensor *converted = ln_tensor_converted(*slot, type);
  if (!converted) return false;
  ln_tensor_release(*slot);
  *slot = converted;
  return true;
}

static bool run_widened(const ln_op *op, ln_call *call, ln_types narrow, ln_type wide) {
  ln_type original = LN_UNDEFINED;
  for (size_t i = 0; i < call->input_count; i++) {
    const ln_tensor *input = call->in[i];
    if (!input || !ln_type_in(input->type, narrow) || input->layout == LN_PACKED) continue;
    if (!original) original = input->type;
    if (!convert_slot(&call->in[i], wide)) return false;
  }
  if (!op->run(call)) return false;
  for (size_t i = 0; original && i < call->output_count; i++) {
    bool kept = i < 32 && call->keep_type >> i & 1;
    if (!call->out[i] || call->out[i]->type != wide || kept) continue;
    if (!convert_slot(&call->out[i], original)) return false;
  }
  return true;
}

static bool finish(ln_call *call, bool succeeded) {
  ln_vector *held = call->temporaries;
  while (held->count) ln_tensor_release(LN_ITEMS(held, ln_tensor *)[--held->count]);
  return succeeded && !ln_failed();
}

bool ln_invoke(const ln_op *op, ln_call *call) {
  ln_types seen = 0;
  if (!check_types(op, call, &seen)) return false;
  if (op->flags & LN_WIDEN_FLOATS) {
    return finish(call, run_widened(op, call, LN_FLOATS & ~LN_TYPE(FLOAT64), LN_FLOAT64));
  }
  if (op->flags & LN_WIDEN_HALVES && seen & LN_HALVES) {
    return finish(call, run_widened(op, call, LN_HALVES, LN_FLOAT32));
  }
  return finish(call, op->run(call));
}

bool ln_invoke_pack(const ln_op *op, ln_call *call) {
  ln_types seen = 0;
  return check_types(op, call, &seen) && finish(call, op->pack(call));
}
