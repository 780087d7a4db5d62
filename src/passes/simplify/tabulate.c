// An 8-bit tensor has only 256 different elements. So elementwise nodes between its
// DequantizeLinear and a QuantizeLinear are copied to work on those, and constant folding then
// makes them a table with exactly their results.
#include "ops/registry.h"
#include "passes/quantized.h"

enum { MOST_VISITS = 32 };

typedef struct {
  ln_value *source; // the 8-bit tensor
  size_t visits;
  ln_look_up_params params;
} region;

static size_t operand_count(const ln_node *node) {
  return ln_node_is(node, LN_ARITHMETIC | LN_ID(POW)) ? 2 : 1;
}

static bool is_function_of_source(region *found, ln_value *value);

static bool reads_only_source(region *found, const ln_node *node) {
  for (size_t i = 0; i < node->input_count; i++) {
    ln_value *input = ln_input(node, i);
    if (i < operand_count(node)) {
      if (!is_function_of_source(found, input)) return false;
    } else if (input && !input->is_constant) {
      return false;
    }
  }
  return true;
}

static bool is_function_of_source(region *found, ln_value *value) {
  ln_node *node = value->producer;
  ln_uniform x;
  if (++found->visits > MOST_VISITS) return false;
  if (value->is_constant) {
    found->params.least_rank = ln_max(found->params.least_rank, value->tensor->shape.rank);
    return value->tensor->count == 1;
  }
  if (!ln_is_dequantized(value, &x)) {
    return (ln_node_has(node, LN_MAPS) || operand_count(node) == 2) &&
           reads_only_source(found, node);
  }
  ln_value *source = ln_input(node, 0);
  if (source->is_constant) return is_function_of_source(found, source);
  ln_look_up_params through = {x.type};
  if (ln_node_is(source->producer, LN_ID(LOOK_UP))) {
    through = *(const ln_look_up_params *)source->producer->params;
    source = ln_input(source->producer, 0);
  }
  if (found->source && (found->source != source || found->params.type != through.type))
    return false;
  found->source = source;
  found->params =
      (ln_look_up_params){through.type, ln_max(found->params.least_rank, through.least_rank)};
  return true;
}

// What the value would be, if the source were `levels`.
static ln_value *on_levels(const region *found, ln_value *value, ln_value *levels,
                           ln_node *position) {
  if (value == found->source) return levels;
  if (value->is_constant) return value;
  const ln_node *node = value->producer;
  ln_value *operands[2] = {0};
  for (size_t i = 0; i < operand_count(node); i++) {
    if (!(operands[i] = on_levels(found, ln_input(node, i), levels, position))) return NULL;
  }
  ln_node *copy = ln_node_copy(node, position, operands[0]);
  if (copy && operands[1]) ln_use_set(&copy->inputs[1], operands[1]);
  return copy ? copy->outputs[0] : NULL;
}

bool ln_tabulate(ln_node *quantize) {
  const ln_op *op = ln_op_find(LN_FUSED, "LookUp", 1);
  region found = {0};
  if (!op || !is_function_of_source(&found, ln_input(quantize, 0)) || !found.source) return false;
  ln_value *levels = ln_constant_new(quantize->graph, found.source->name,
                                     ln_tensor_new(found.params.type, LN_SHAPE(LN_BYTE_VALUES)));
  if (!levels) return false;
  for (size_t i = 0; i < LN_BYTE_VALUES; i++) ((uint8_t *)levels->tensor->data)[i] = (uint8_t)i;
  ln_value *table = on_levels(&found, quantize->outputs[0], levels, quantize);
  ln_node *look_up =
      table ? ln_node_insert(quantize, op, (ln_value *[]){found.source, table}, 2, 1) : NULL;
  if (!look_up) return false;
  *(ln_look_up_params *)look_up->params = found.params;
  return ln_node_supersede(quantize, look_up);
}
