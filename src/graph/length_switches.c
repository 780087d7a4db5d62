// Finds the values by which a decoder changes its rotary tables once the text is long, as LongRoPE
// and dynamic NTK scaling do, and makes them one more output of the model. Keys that were cached
// under other values are stale, so `generate` watches this output and reads the text again.
//
// The method is a taint analysis in two passes, before the graph is optimised. The forward pass
// classifies each value by what it depends on, and taints the lengths that have met a threshold.
// The backward pass marks what reaches a rotation. Values that are both tainted and marked are the
// switches. The analysis errs towards too many: `generate` ignores those that differ between two
// short texts, and one that never changes costs nothing.
#include <string.h>

#include "graph/model.h"
#include "ops/invoke.h"

// What a value depends on. Each kind may also depend on those before it.
enum {
  CONSTANT,
  LENGTH,   // on the lengths of the text and of the cache, and its own shape is fixed
  POSITION, // on the positions or the mask, with elements for each token
  CONTENT,  // on the tokens themselves
};

static bool is_one_of(const ln_node *node, const char *names) {
  if (node->op->domain == LN_HOSTED) return false;
  size_t size = strlen(node->op->name);
  for (const char *at = names; size && (at = strstr(at, node->op->name)); at += size) {
    if (at[-1] == ' ' && at[size] == ' ') return true;
  }
  return false;
}

// An If with two branches and no other graph, each with as many outputs as the node.
static bool is_if(const ln_node *node) {
  const ln_graph *second = node->bodies ? node->bodies->sibling : NULL;
  return node->op->id == LN_ID_IF && second && !second->sibling &&
         node->bodies->body.output_count == node->output_count &&
         second->body.output_count == node->output_count;
}

static bool is_threshold(const ln_node *node) {
  // An integer division by a constant is a step function too.
  if (is_one_of(node, " Div ")) return node->inputs[0].value->dependence == LENGTH;
  return is_one_of(node, " Greater GreaterOrEqual Less LessOrEqual Max Min Clip Relu Abs Sign "
                         "Floor Ceil Round ");
}

// Whether an input only sets the shape of the result, or is a length that attention masks by.
static bool is_shape_argument(const ln_node *node, size_t input) {
  if (is_one_of(node, " Range ")) return input == 1;
  return node->op->flags & LN_ON_ANY_DEVICE && !node->bodies && !ln_takes_on_gpu(node->op, input);
}

// Whether a Gather or a Slice takes the last element along an axis, as `position_ids[:, -1]` does.
static bool takes_last(const ln_node *node) {
  const ln_value *index = is_one_of(node, " Gather Slice ") ? node->inputs[1].value : NULL;
  while (index && index->producer && is_one_of(index->producer, " Unsqueeze Reshape Cast "))
    index = index->producer->inputs[0].value;
  const ln_tensor *tensor = index && index->is_constant ? index->tensor : NULL;
  return tensor && tensor->data && tensor->count == 1 && ln_type_in(tensor->type, LN_INDICES) &&
         ln_int_at(tensor, 0) == -1;
}

// ---- The forward pass

static void join(ln_value *result, const ln_value *source) {
  if (source->dependence > result->dependence) result->dependence = source->dependence;
  result->is_thresholded |= source->is_thresholded;
}

static void classify_output(const ln_node *node, size_t index) {
  ln_value *result = node->outputs[index];
  for (size_t i = 0; i < node->input_count; i++) {
    const ln_value *input = node->inputs[i].value;
    if (!input || input->dependence == CONSTANT) continue;
    if (node->op->flags & LN_READS_SHAPE_ONLY) {
      result->dependence = LENGTH;
      return;
    }
    join(result, is_shape_argument(node, i) ? &(ln_value){.dependence = POSITION} : input);
  }
  if (is_if(node)) {
    LN_EACH_BODY (branch, node) join(result, branch->outputs[index].value);
  } else if (node->bodies) {
    result->dependence = CONTENT;
  }
  if (result->dependence == POSITION && (!strncmp(node->op->name, "Reduce", 6) || takes_last(node)))
    result->dependence = LENGTH;
  if (result->dependence == LENGTH && is_threshold(node)) result->is_thresholded = true;
}

static void classify(const ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (is_if(node))
      LN_EACH_BODY (branch, node) classify(branch);
    for (size_t i = 0; i < node->output_count; i++) classify_output(node, i);
  }
}

// ---- The backward pass

// Whether a node that reads the tokens may rotate or scale them by this input. Masks and biases,
// which are added or selected by, are left out.
static bool may_rotate_by(const ln_node *node, size_t input) {
  enum { GQA_COSINES = 7, GQA_POSITIONS = 9 };
  if (is_one_of(node, " GroupQueryAttention "))
    return input >= GQA_COSINES && input <= GQA_POSITIONS;
  if (strstr(node->op->name, "Rotary")) return true;
  return !is_shape_argument(node, input) &&
         (node->inputs[input].value->dependence == LENGTH || is_one_of(node, " Mul Div MatMul "));
}

// Whether the elements of a result that ignores the tokens depend on this input. Where a Slice
// starts may choose between two tables that are stored as one.
static bool flows_from(const ln_node *node, size_t input) {
  if (node->op->flags & LN_READS_SHAPE_ONLY) return false;
  return !is_shape_argument(node, input) || (input == 1 && is_one_of(node, " Slice "));
}

static void mark(const ln_graph *graph) {
  for (const ln_node *node = graph->last; node; node = node->previous) {
    bool reads_tokens = false, is_marked = false;
    for (size_t i = 0; i < node->output_count; i++) {
      const ln_value *output = node->outputs[i];
      reads_tokens |= output->dependence == CONTENT;
      if (!output->reaches_rotation || output->dependence == CONTENT) continue;
      is_marked = true;
      if (is_if(node))
        LN_EACH_BODY (branch, node) branch->outputs[i].value->reaches_rotation = true;
    }
    if (is_if(node))
      LN_EACH_BODY (branch, node) mark(branch);
    for (size_t i = 0; i < node->input_count; i++) {
      ln_value *input = node->inputs[i].value;
      if (input && ((reads_tokens && may_rotate_by(node, i)) || (is_marked && flows_from(node, i))))
        input->reaches_rotation = true;
    }
  }
}

// ---- Collecting the switches

// A node that has one variable input and is no threshold changes only when that input does.
static bool is_switch(const ln_node *node, const ln_value *output) {
  if (output->dependence != LENGTH || !output->is_thresholded || !output->reaches_rotation)
    return false;
  size_t variables = 0;
  for (size_t i = 0; i < node->input_count; i++)
    variables += node->inputs[i].value && node->inputs[i].value->dependence != CONSTANT;
  return variables > 1 || is_threshold(node);
}

static bool push(ln_vector *switches, ln_value *value) {
  ln_value **slot = LN_PUSH(switches, ln_value *);
  if (slot) *slot = value;
  return slot;
}

static bool add_switches_output(ln_graph *graph, const ln_vector *switches) {
  const ln_node *node =
      ln_graph_append_node(graph, "LengthSwitches", switches->items, switches->count, 1, 0);
  return node && ln_graph_add_output(graph, node->outputs[0]);
}

static bool collect(ln_graph *graph, ln_vector *switches);

// Gives an If one more output, with the switches inside the branch that it takes.
static bool collect_from_branches(ln_node *node, ln_vector *switches) {
  ln_graph *branches[] = {node->bodies, node->bodies->sibling};
  ln_vector found[2] = {0};
  if (collect(branches[0], &found[0]) && collect(branches[1], &found[1]) &&
      (found[0].count || found[1].count) && add_switches_output(branches[0], &found[0]) &&
      add_switches_output(branches[1], &found[1])) {
    ln_value *output = ln_node_add_output(node);
    if (output) push(switches, output);
  }
  ln_vector_clear(&found[0]);
  ln_vector_clear(&found[1]);
  return !ln_failed();
}

static bool collect(ln_graph *graph, ln_vector *switches) {
  LN_EACH_NODE (node, graph) {
    for (size_t i = 0; i < node->output_count; i++) {
      if (is_switch(node, node->outputs[i]) && !push(switches, node->outputs[i])) return false;
    }
    if (is_if(node) && !collect_from_branches(node, switches)) return false;
  }
  return true;
}

bool ln_expose_length_switches(ln_model *model) {
  ln_graph *graph = model->graph;
  bool has_cache = false;
  for (size_t i = 0; i < graph->body.input_count; i++) {
    const char *name = graph->inputs[i]->name;
    has_cache |= strstr(name, "past") != NULL;
    bool is_positional = strstr(name, "mask") || strstr(name, "position");
    graph->inputs[i]->dependence = strstr(name, "len") ? LENGTH
                                   : is_positional     ? POSITION
                                                       : CONTENT;
  }
  if (!has_cache) return true;
  classify(graph);
  mark(graph);
  ln_vector switches = {0};
  bool done =
      collect(graph, &switches) && (!switches.count || add_switches_output(graph, &switches));
  ln_vector_clear(&switches);
  return done;
}
