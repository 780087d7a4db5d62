// Replaces an elementwise function of one 8-bit tensor with a lookup table. fuse_qdq.c calls it.
//
//   QuantizeLinear(f(DequantizeLinear(x)))  ->  LookUp(x, table)
//
// f may be any small graph of elementwise nodes and constant scalars. Its nodes are copied to work
// on a constant that lists all 256 values of x. Constant folding then turns the copies into the
// table, which so holds exactly the results that the nodes would give.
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
  ln_per_tensor x;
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
  ln_look_up_params through = {.type = x.type};
  if (ln_node_is(source->producer, LN_ID(LOOK_UP))) {
    through = *(const ln_look_up_params *)source->producer->params;
    source = ln_input(source->producer, 0);
  }
  if (found->source && (found->source != source || found->params.type != through.type))
    return false;
  found->source = source;
  found->params = (ln_look_up_params){
      .type = through.type, .least_rank = ln_max(found->params.least_rank, through.least_rank)};
  return true;
}

// Copies the nodes that compute `value`, with `all_bytes` in place of the source tensor.
static ln_value *copy_for_table(const region *found, ln_value *value, ln_value *all_bytes,
                                ln_node *position) {
  if (value == found->source) return all_bytes;
  if (value->is_constant) return value;
  const ln_node *node = value->producer;
  ln_value *operands[2] = {0};
  for (size_t i = 0; i < operand_count(node); i++) {
    if (!(operands[i] = copy_for_table(found, ln_input(node, i), all_bytes, position))) return NULL;
  }
  ln_node *copy = ln_node_copy(node, position, operands[0]);
  if (copy && operands[1]) ln_use_set(&copy->inputs[1], operands[1]);
  return copy ? copy->outputs[0] : NULL;
}

bool ln_fuse_lookup_table(ln_node *quantize) {
  const ln_op *op = ln_op_find(LN_FUSED, "LookUp", 1);
  region found = {0};
  if (!op || !is_function_of_source(&found, ln_input(quantize, 0)) || !found.source) return false;
  ln_value *all_bytes = ln_constant_new(quantize->graph, found.source->name,
                                        ln_tensor_new(found.params.type, LN_SHAPE(LN_BYTE_VALUES)));
  if (!all_bytes) return false;
  for (size_t i = 0; i < LN_BYTE_VALUES; i++) ((uint8_t *)all_bytes->tensor->data)[i] = (uint8_t)i;
  ln_value *table = copy_for_table(&found, quantize->outputs[0], all_bytes, quantize);
  ln_node *look_up =
      table ? ln_node_insert(quantize, op, (ln_value *[]){found.source, table}, 2, 1) : NULL;
  if (!look_up) return false;
  *(ln_look_up_params *)look_up->params = found.params;
  return ln_node_supersede(quantize, look_up);
}
