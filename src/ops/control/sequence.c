// Sequences and optionals. A sequence holds references, so no operator here copies a tensor's data
// but ConcatFromSequence.
#include "ops/half_precision.h"
#include "ops/movement/parts.h"

static bool sequence_construct(ln_call *call) {
  ln_tensor *sequence = ln_output(call, 0, LN_SEQUENCE, LN_SHAPE(call->input_count));
  for (size_t i = 0; sequence && i < call->input_count; i++) {
    ln_tensor_items(sequence)[i] = ln_tensor_retain(call->in[i]);
  }
  return sequence;
}

static bool sequence_length(ln_call *call) {
  ln_tensor *output = ln_output(call, 0, LN_INT64, &ln_scalar_shape);
  if (output) *(int64_t *)output->data = (int64_t)call->in[0]->count;
  return output;
}

static bool read_position(const ln_tensor *sequence, const ln_tensor *given, size_t *position) {
  int64_t index = -1;
  return ln_read_int(given, "position", &index) &&
         ln_resolve_index(index, sequence->count, position);
}

static bool sequence_at(ln_call *call) {
  size_t position;
  return read_position(call->in[0], call->in[1], &position) &&
         ln_output_share(call, 0, ln_tensor_items(call->in[0])[position]);
}

// A new reference to a sequence that is one longer, with the last item unset. It is `sequence`
// itself if that is unshared and has room, so appending takes amortised constant time.
static ln_tensor *lengthened(ln_tensor *sequence) {
  size_t length = sequence->count;
  ln_tensor *longer;
  if (ln_tensor_bytes(sequence) + sizeof(ln_tensor *) <= sequence->storage->bytes &&
      ln_tensor_is_unshared(sequence)) {
    longer = ln_tensor_retain(sequence);
  } else {
    if (!(longer = ln_tensor_new(LN_SEQUENCE, LN_SHAPE(length + 1 + length / 2)))) return NULL;
    for (size_t i = 0; i < length; i++)
      ln_tensor_items(longer)[i] = ln_tensor_retain(ln_tensor_items(sequence)[i]);
  }
  longer->count = longer->shape.dims[0] = length + 1;
  return longer;
}

static bool sequence_insert(ln_call *call) {
  ln_tensor *input = call->in[0], *item = call->in[1];
  size_t count = input->count, position = count;
  int64_t index = (int64_t)count;
  if (!ln_read_int(call->in[2], "position", &index)) return false;
  if (index != (int64_t)count && !ln_resolve_index(index, count, &position)) return false;
  if (count && !ln_expect_same_type(item, "tensor", ln_tensor_items(input)[0])) return false;
  ln_tensor *output = ln_output_take(call, 0, lengthened(input));
  if (!output) return false;
  ln_tensor **items = ln_tensor_items(output);
  for (size_t i = count; i > position; i--) items[i] = items[i - 1];
  items[position] = ln_tensor_retain(item);
  return true;
}

static bool sequence_erase(ln_call *call) {
  ln_tensor *input = call->in[0];
  size_t position;
  if (!read_position(input, call->in[1], &position)) return false;
  ln_tensor *output = ln_output_in_place(call, 0, input);
  if (!output) return false;
  ln_tensor **items = ln_tensor_items(output);
  for (size_t i = 0; output != input && i < input->count; i++) {
    items[i] = ln_tensor_retain(ln_tensor_items(input)[i]);
  }
  ln_tensor_release(items[position]);
  output->shape.dims[0] = --output->count;
  for (size_t i = position; i < output->count; i++) items[i] = items[i + 1];
  return true;
}

typedef struct {
  int64_t axis;
  bool new_axis;
} concat_params;

static bool configure_concat(ln_config *config, void *params) {
  *(concat_params *)params = (concat_params){.axis = ln_attr_int(config, "axis", 0),
                                             .new_axis = ln_attr_int(config, "new_axis", 0) != 0};
  return ln_attr_require(config, "axis");
}

static bool concat_from_sequence(ln_call *call) {
  const concat_params *params = call->params;
  size_t count = call->in[0]->count;
  if (!count) return ln_reject("the sequence is empty");
  ln_tensor *parts = ln_temporary(call, LN_SEQUENCE, LN_SHAPE(count));
  if (!parts) return false;
  ln_tensor **items = ln_tensor_items(parts);
  for (size_t i = 0; i < count; i++) {
    items[i] = ln_tensor_retain(ln_tensor_items(call->in[0])[i]);
    if (!ln_expect_type(items[i], "an item", LN_TENSORS) || !ln_widen(&items[i])) return false;
  }
  return ln_output_take(call, 0, ln_concatenate(items, count, params->axis, params->new_axis)) &&
         ln_restate(&call->out[0], ln_stated_type(items[0]));
}

static bool optional(ln_call *call) {
  return call->in[0] ? ln_output_share(call, 0, call->in[0])
                     : ln_output(call, 0, LN_NONE, LN_SHAPE(0));
}

static bool optional_has_element(ln_call *call) {
  ln_tensor *output = ln_output(call, 0, LN_BOOL, &ln_scalar_shape);
  if (output) *(uint8_t *)output->data = call->in[0] && call->in[0]->type != LN_NONE;
  return output;
}

static bool optional_get_element(ln_call *call) {
  if (call->in[0]->type == LN_NONE) return ln_reject("the optional is empty");
  return ln_output_share(call, 0, call->in[0]);
}

LN_FAMILY(sequence, LN_OP(SequenceEmpty, 11, LN_LATEST, "", sequence_construct),
          LN_OP(SequenceConstruct, 11, LN_LATEST, "T+", sequence_construct,
                .as_found = LN_ALL_INPUTS, .types = LN_TENSORS),
          LN_OP(SequenceLength, 11, LN_LATEST, "s", sequence_length),
          LN_OP(SequenceAt, 11, LN_LATEST, "si", sequence_at),
          LN_OP(SequenceInsert, 11, LN_LATEST, "sa|i", sequence_insert, .as_found = LN_ALL_INPUTS),
          LN_OP(SequenceErase, 11, LN_LATEST, "s|i", sequence_erase),
          LN_OP(ConcatFromSequence, 11, LN_LATEST, "s", concat_from_sequence,
                LN_PARAMS(concat_params, configure_concat)),
          LN_OP(Optional, 15, LN_LATEST, "|*", optional, .as_found = LN_ALL_INPUTS),
          LN_OP(OptionalHasElement, 15, LN_LATEST, "|*", optional_has_element,
                .as_found = LN_ALL_INPUTS, .strided = LN_FIRST_INPUT),
          LN_OP(OptionalGetElement, 15, LN_LATEST, "*", optional_get_element,
                .as_found = LN_ALL_INPUTS, .strided = LN_FIRST_INPUT));
