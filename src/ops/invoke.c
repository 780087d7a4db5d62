// Calls an operator. It checks the inputs' types against the row's signature, converts
// half-precision inputs to the form that the row asks for, runs the function and releases its
// temporaries.
#include "ops/invoke.h"

#include <string.h>

#include "ops/half_precision.h"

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
  if (op->domain == LN_HOSTED) return true;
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
    ln_type type = ln_stated_type(call->in[i]);
    bool shared = letter == 'T' || letter == 'U';
    ln_types allowed = shared ? bound[letter - 'T'] : types_of_letter(op, letter);
    if (!ln_type_in(type, allowed)) {
      ln_expect_type(&(ln_tensor){.type = type}, "it", allowed);
      ln_error_prefix("input %zu", i);
      return false;
    }
    if (shared) bound[letter - 'T'] = 1U << type;
    *seen |= 1U << type;
  }
  return true;
}

ln_half_form ln_half_form_of(const ln_op *op, size_t input) {
  if (op->as_found >> ln_min(input, 31) & 1) return LN_AS_FOUND;
  if (op->flags & (LN_WIDEN_HALF_FLOATS | LN_WIDEN_FLOATS)) return LN_WIDE;
  return op->flags & LN_MOVES ? LN_AS_OTHERS : LN_NARROW;
}

// Half floats that move together are widened if one of them is wide. But what joins a larger cache
// on its way out of the model is rounded, as it soon would be, and the cache is left alone.
static ln_half_form common_form(const ln_call *call) {
  uint64_t narrow = 0, wide = 0;
  bool any_wide = false;
  for (size_t i = 0; i < call->input_count; i++) {
    const ln_tensor *input = call->in[i];
    if (!input) continue;
    any_wide |= input->stands_for != LN_UNDEFINED;
    if (input->stands_for) wide += input->count;
    if (ln_type_in(input->type, LN_HALF_FLOATS)) narrow += input->count;
  }
  return any_wide && !(call->is_returned && narrow > wide) ? LN_WIDE : LN_NARROW;
}

static bool prepare_half_floats(const ln_op *op, ln_call *call) {
  ln_half_form common = common_form(call);
  for (size_t i = 0; i < call->input_count + call->operand_count; i++) {
    ln_tensor **input = &call->in[i];
    // Shaders read a weight of half floats as it is.
    if (!*input || ((*input)->prepared && call->workspace.device == LN_GPU)) continue;
    ln_half_form form = ln_half_form_of(op, i);
    if (form == LN_AS_OTHERS) form = common;
    if (form == LN_WIDE && !ln_widen(input)) return false;
    if (form == LN_NARROW && (*input)->stands_for && !ln_narrow(input)) return false;
  }
  return true;
}

static bool convert_all(ln_tensor **slots, size_t count, ln_type from, ln_type to) {
  for (size_t i = 0; i < count; i++) {
    if (!slots[i] || slots[i]->type != from || slots[i]->layout == LN_PACKED) continue;
    ln_tensor *converted = ln_tensor_converted(slots[i], to);
    if (!converted) return false;
    ln_tensor_release(slots[i]);
    slots[i] = converted;
  }
  return true;
}

static bool run_in_float64(const ln_op *op, ln_call *call, ln_type result) {
  return convert_all(call->in, call->input_count, LN_FLOAT32, LN_FLOAT64) && op->run(call) &&
         (result == LN_FLOAT64 ||
          convert_all(call->out, call->output_count, LN_FLOAT64, LN_FLOAT32));
}

static bool run_converted(const ln_op *op, ln_call *call) {
  ln_type result = ln_first_float_type(call);
  if (!prepare_half_floats(op, call)) return false;
  if (!(op->flags & LN_WIDEN_FLOATS ? run_in_float64(op, call, result) : op->run(call)))
    return false;
  if (!(op->flags & (LN_WIDEN_HALF_FLOATS | LN_WIDEN_FLOATS | LN_MOVES)) || result == LN_FLOAT64)
    return true;
  for (size_t i = 0; i < call->output_count; i++) {
    bool kept = i < 32 && call->keep_type >> i & 1;
    if (!call->out[i] || call->out[i]->type != LN_FLOAT32 || kept) continue;
    if (!ln_restate(&call->out[i], result)) return false;
  }
  return true;
}

static bool finish(ln_call *call, bool succeeded) {
  ln_vector *held = call->workspace.temporaries;
  while (held->count) ln_tensor_release(LN_ITEMS(held, ln_tensor *)[--held->count]);
  return succeeded && !ln_failed();
}

bool ln_invoke(const ln_op *op, ln_call *call) {
  ln_types seen = 0;
  if (!check_types(op, call, &seen)) return false;
  for (size_t i = 0; i < call->operand_count; i++) {
    seen |= 1U << ln_stated_type(call->in[call->input_count + i]);
  }
  bool converts = seen & LN_HALF_FLOATS || op->flags & LN_WIDEN_FLOATS;
  return finish(call, converts ? run_converted(op, call) : op->run(call));
}

bool ln_invoke_pack(const ln_op *op, ln_call *call) {
  ln_types seen = 0;
  if (!check_types(op, call, &seen) || !finish(call, op->pack(call))) return false;
  for (size_t i = 0; i < call->input_count; i++) {
    if (!call->in[i] || !call->out[i]) continue;
    call->out[i]->stands_for = call->in[i]->stands_for;
    call->out[i]->prepared = call->workspace.device == LN_GPU;
  }
  return true;
}
