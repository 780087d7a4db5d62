// Builds the engine's graph from the parsed protobuf messages. Each graph and each function call
// has a scope, a hash table from names to values; a name that a subgraph lacks is looked up in the
// scopes around it. Calls of the model's own functions are inlined, and Constant nodes become
// constants, like initializers. Nodes may come in any order, so each graph is sorted topologically
// at the end.
#include <string.h>

#include "onnx/reader.h"
#include "ops/registry.h"

// One inlined call of a function.
typedef struct {
  const Onnx__FunctionProto *function;
  const Onnx__NodeProto *caller;
  const struct scope *caller_scope;
} expansion;

typedef struct scope {
  ln_reader *reader;
  ln_graph *graph;
  const struct scope *outer; // NULL in a function's body, which captures nothing
  const expansion *within;
  ln_table names;
} scope;

// A sentinel, to which a function's formal input is bound when the call omits that argument.
static ln_value omitted;

static ln_value *own_value(const scope *s, const char *name) {
  return ln_table_get(&s->names, name, strlen(name));
}

static bool bind(scope *s, const char *name, ln_value *value) {
  void **slot = ln_table_slot(&s->names, name, strlen(name));
  if (!slot) return false;
  if (*slot) return ln_invalid("value '%s' is defined twice", name);
  *slot = value;
  return true;
}

static ln_value *define(scope *s, const char *name) {
  name = ln_arena_copy_text(&s->graph->model->arena, ln_or_empty(name));
  ln_value *value = name ? ln_value_new(s->graph, name) : NULL;
  return value && (!*name || bind(s, name, value)) ? value : NULL;
}

// Looks a name up, from the innermost scope outwards. An omitted input gives NULL.
static bool resolve(const scope *s, const char *name, ln_value **value) {
  for (*value = NULL; *name && !*value; s = s->outer) {
    if (!s) return ln_invalid("value '%s' is never defined", name);
    *value = own_value(s, name);
  }
  if (*value == &omitted) *value = NULL;
  return true;
}

static const Onnx__AttributeProto *find_attribute(Onnx__AttributeProto *const *list, size_t count,
                                                  const char *name) {
  for (size_t i = 0; i < count; i++) {
    if (!strcmp(ln_or_empty(list[i]->name), name)) return list[i];
  }
  return NULL;
}

// Inside a function, an attribute may refer to one of the calling node's (`ref_attr_name`). This
// follows such references, and moves `*s` to the scope in which the result was written. It returns
// NULL if the attribute is absent and the function has no default for it.
static const Onnx__AttributeProto *dereference(const Onnx__AttributeProto *attribute,
                                               const scope **s) {
  const char *name = ln_or_empty(attribute->ref_attr_name);
  const expansion *call = (*s)->within;
  if (!*name) return attribute;
  if (!call) return NULL;
  const Onnx__AttributeProto *given =
      find_attribute(call->caller->attribute, call->caller->n_attribute, name);
  const scope *written = call->caller_scope;
  if (given) given = dereference(given, &written);
  if (!given)
    return find_attribute(call->function->attribute_proto, call->function->n_attribute_proto, name);
  *s = written;
  return given;
}

static ln_graph *build_graph(ln_reader *reader, const Onnx__GraphProto *proto, const scope *outer,
                             ln_node *owner);

// Many of today's inputs were attributes until about opset 10. Turning those into constant inputs
// lets an operator handle only its modern form.
static bool attribute_to_input(ln_node *node, size_t input, const ln_attribute *attribute) {
  ln_value *constant = ln_constant_new(node->graph, attribute->name, attribute->value);
  if (!constant || !ln_node_extend_inputs(node, input + 1)) return false;
  if (node->inputs[input].value)
    return ln_invalid("'%s' is both an attribute and an input", attribute->name);
  ln_use_set(&node->inputs[input], constant);
  return true;
}

static bool add_attribute(const scope *s, ln_node *node, const Onnx__AttributeProto *written) {
  ln_reader *reader = s->reader;
  const Onnx__AttributeProto *proto = dereference(written, &s);
  if (!proto) return true;
  size_t repeated = proto == written ? 0 : protobuf_c_message_get_packed_size(&proto->base);
  if (!ln_inlined_size_add(&reader->built, (ln_inlined_size){.bytes = repeated})) return false;
  ln_attribute attribute = {
      .name = ln_arena_copy_text(&reader->model->arena, ln_or_empty(written->name))};
  if (!attribute.name) return false;
  if (proto->g) {
    ln_graph *body = build_graph(reader, proto->g, s, node);
    if (!body) return false;
    body->sibling = node->bodies;
    node->bodies = body;
    attribute.kind = LN_ATTRIBUTE_GRAPH;
    attribute.body = &body->body;
  } else {
    if (!ln_read_attribute(reader, proto, &attribute.kind, &attribute.value)) return false;
    if (!attribute.value && node->op->domain == LN_HOSTED && !proto->n_graphs &&
        !(attribute.value = ln_read_rare_attribute(reader, proto))) {
      return false;
    }
    int promoted = ln_word_index(ln_or_empty(node->op->promoted), attribute.name);
    if (attribute.value && promoted >= 0)
      return attribute_to_input(node, (size_t)promoted + 1, &attribute);
    if (attribute.value && !ln_model_keep(reader->model, attribute.value)) return false;
  }
  node->attributes[node->attribute_count++] = attribute;
  return true;
}

// build_nodes has already defined every named output, so that nodes may come in any order.
static ln_value *output_of(scope *s, const Onnx__NodeProto *proto, size_t index) {
  return *proto->output[index] ? own_value(s, proto->output[index]) : define(s, "");
}

static size_t count_named(char *const *names, size_t count) {
  while (count && !*names[count - 1]) count--;
  return count;
}

static bool build_operator(scope *s, const Onnx__NodeProto *proto) {
  ln_model *model = s->graph->model;
  int64_t opset;
  if (!ln_node_opset(s->reader, s->within ? s->within->function : NULL, proto, &opset))
    return false;
  const ln_op *op = ln_operator_of(s->reader, proto, opset);
  if (!op) {
    ln_error_set(LN_UNSUPPORTED, "unsupported operators: %s", ln_or_empty(proto->op_type));
    return ln_is_inspecting(s->reader) && ln_note_refusal(s->reader, NULL);
  }
  size_t output_count =
      op->outputs == LN_ANY_NUMBER ? proto->n_output : count_named(proto->output, proto->n_output);
  ln_node *node = ln_node_new(model, op, proto->n_input, output_count);
  if (!node) return false;
  node->opset = (int)opset;
  node->name = ln_arena_copy_text(&model->arena, ln_or_empty(proto->name));
  node->attributes = ln_arena_alloc(&model->arena, proto->n_attribute, sizeof(ln_attribute));
  if (!node->name || !node->attributes) return false;
  for (size_t i = 0; i < output_count; i++) {
    ln_value *output = output_of(s, proto, i);
    if (!output) return false;
    ln_node_set_output(node, i, output);
  }
  ln_node_move(node, s->graph, NULL);

  for (size_t i = 0; i < proto->n_input; i++) {
    ln_value *input;
    if (!resolve(s, proto->input[i], &input)) return ln_node_blame(node);
    ln_use_set(&node->inputs[i], input);
  }
  while (node->input_count && !node->inputs[node->input_count - 1].value) node->input_count--;
  bool has_placeholder = false;
  for (size_t i = 0; i < proto->n_attribute; i++) {
    size_t placeholders = s->reader->placeholders;
    if (!add_attribute(s, node, proto->attribute[i]))
      return proto->attribute[i]->g ? false : ln_node_blame(node);
    has_placeholder |= s->reader->placeholders > placeholders && !node->bodies;
  }
  // Inspection configures a node now, to learn whether its attributes are accepted. A real load
  // does so later, once external data has arrived.
  if (!ln_is_inspecting(s->reader) || has_placeholder || ln_node_configure(node)) return true;
  return ln_note_refusal(s->reader, ln_op_usage_of(s->reader, proto, opset));
}

// Takes over the reference to `tensor`, which may be NULL from a failed call. A scope's constants
// are defined before its other values. A merged graph may list a constant twice, and then the last
// one counts, as in onnxruntime.
static bool define_constant(scope *s, const char *name, ln_tensor *tensor) {
  if (!tensor) return false;
  ln_value *value = own_value(s, ln_or_empty(name));
  if (!value) value = define(s, name);
  ln_tensor_release(value ? value->tensor : tensor);
  if (value) ln_value_make_constant(value, tensor);
  return value;
}

static bool build_constant(scope *s, const Onnx__NodeProto *proto) {
  if (proto->n_output != 1)
    return ln_invalid("a Constant has %zu outputs, expected 1", proto->n_output);
  for (size_t i = 0; i < proto->n_attribute; i++) {
    const scope *written = s;
    const Onnx__AttributeProto *attribute = dereference(proto->attribute[i], &written);
    ln_attribute_kind kind;
    ln_tensor *tensor = NULL;
    if (attribute && !ln_read_attribute(s->reader, attribute, &kind, &tensor)) return false;
    if (tensor) return define_constant(s, proto->output[0], tensor);
  }
  return ln_invalid("the Constant for '%s' has no value", proto->output[0]);
}

static bool build_constants(scope *s, Onnx__NodeProto *const *nodes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (ln_is_constant_node(s->reader, nodes[i]) && !build_constant(s, nodes[i])) return false;
  }
  return true;
}

static bool build_nodes(scope *s, Onnx__NodeProto *const *nodes, size_t count);

// Links a function's result to the call's output with an Identity, which a pass later removes.
static bool connect_result(scope *inner, const char *formal, ln_value *actual) {
  ln_value *result;
  if (!actual || !resolve(inner, formal, &result)) return false;
  ln_node *node = ln_node_new(inner->graph->model, ln_op_find(LN_ONNX, "Identity", 1), 1, 1);
  if (!node) return false;
  ln_use_set(&node->inputs[0], result);
  ln_node_set_output(node, 0, actual);
  ln_node_move(node, inner->graph, NULL);
  return true;
}

static bool expand_in(scope *inner, scope *s) {
  const Onnx__FunctionProto *function = inner->within->function;
  const Onnx__NodeProto *caller = inner->within->caller;
  if (caller->n_input > function->n_input || caller->n_output > function->n_output) {
    return ln_invalid("a call has more inputs or outputs than function '%s'",
                      ln_or_empty(function->name));
  }
  if (!build_constants(inner, function->node, function->n_node)) return false;
  for (size_t i = 0; i < function->n_input; i++) {
    ln_value *input;
    if (!resolve(s, i < caller->n_input ? caller->input[i] : "", &input)) return false;
    if (!bind(inner, function->input[i], input ? input : &omitted)) return false;
  }
  if (!build_nodes(inner, function->node, function->n_node)) return false;
  for (size_t i = 0; i < caller->n_output; i++) {
    if (*caller->output[i] && !connect_result(inner, function->output[i], output_of(s, caller, i)))
      return false;
  }
  return true;
}

static bool build_node(scope *s, const Onnx__NodeProto *proto) {
  // Nodes are counted again, because validate.c cannot count the subgraphs that are passed to
  // functions as attributes.
  if (!ln_inlined_size_add(&s->reader->built, (ln_inlined_size){.nodes = 1})) return false;
  const ln_function *called = ln_called_function(s->reader, proto);
  if (!called) return ln_is_constant_node(s->reader, proto) || build_operator(s, proto);
  scope inner = {.reader = s->reader,
                 .graph = s->graph,
                 .within =
                     &(expansion){.function = called->proto, .caller = proto, .caller_scope = s}};
  bool expanded = expand_in(&inner, s);
  ln_table_clear(&inner.names);
  return expanded;
}

static bool build_nodes(scope *s, Onnx__NodeProto *const *nodes, size_t count) {
  if (!ln_reader_descend(s->reader)) return false;
  for (size_t i = 0; i < count; i++) {
    if (ln_is_constant_node(s->reader, nodes[i])) continue;
    for (size_t o = 0; o < nodes[i]->n_output; o++) {
      if (*nodes[i]->output[o] && !define(s, nodes[i]->output[o])) return false;
    }
  }
  for (size_t i = 0; i < count; i++) {
    if (!build_node(s, nodes[i])) return false;
  }
  s->reader->depth--;
  return true;
}

static void note_declared_type(const Onnx__TypeProto *declared, ln_type *type, ln_shape *shape) {
  if (!declared || declared->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE) return;
  const Onnx__TypeProto__Tensor *tensor = declared->tensor_type;
  if (tensor->elem_type > 0 && tensor->elem_type < LN_SEQUENCE) *type = (ln_type)tensor->elem_type;
  for (size_t i = 0; tensor->shape && i < ln_min(tensor->shape->n_dim, LN_MAX_RANK); i++) {
    const Onnx__TensorShapeProto__Dimension *dim = tensor->shape->dim[i];
    bool known = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
                 dim->dim_value >= 0 && dim->dim_value <= INT32_MAX;
    shape->dims[shape->rank++] = known ? (size_t)dim->dim_value : 0;
  }
}

static bool add_inputs(scope *s, const Onnx__GraphProto *proto) {
  ln_graph *graph = s->graph;
  graph->body.input_count = 0;
  for (size_t i = 0; i < proto->n_input; i++) {
    const char *name = ln_or_empty(proto->input[i]->name);
    ln_value *input = own_value(s, name);
    if (input && input->is_constant) {
      if (!ln_initializers_are_defaults(s->reader->proto)) continue;
      input->is_constant = false;
      input->default_tensor = input->tensor;
      input->tensor = NULL;
    } else if (!(input = define(s, name))) {
      return false;
    }
    graph->inputs[graph->body.input_count++] = input;
  }
  ln_type type;
  ln_shape first = {0};
  if (proto->n_input) note_declared_type(proto->input[0]->type, &type, &first);
  graph->body.first_input_is_list = first.rank == 1;
  return true;
}

static bool add_outputs(scope *s, const Onnx__GraphProto *proto) {
  ln_graph *graph = s->graph;
  ln_body *body = &graph->body;
  body->output_types = ln_arena_alloc(&graph->model->arena, proto->n_output, sizeof(ln_type));
  body->output_shapes = ln_arena_alloc(&graph->model->arena, proto->n_output, sizeof(ln_shape));
  if (!body->output_types || !body->output_shapes) return false;
  for (size_t i = 0; i < proto->n_output; i++) {
    ln_value *output;
    if (!resolve(s, ln_or_empty(proto->output[i]->name), &output)) return false;
    if (!output)
      return ln_invalid("output %zu of graph '%s' names no value", i, ln_or_empty(proto->name));
    ln_use_set(&graph->outputs[i], output);
    note_declared_type(proto->output[i]->type, &body->output_types[i], &body->output_shapes[i]);
  }
  return true;
}

static bool fill_graph(scope *s, const Onnx__GraphProto *proto) {
  for (size_t i = 0; i < proto->n_initializer; i++) {
    const Onnx__TensorProto *initializer = proto->initializer[i];
    if (!define_constant(s, initializer->name, ln_read_tensor(s->reader, initializer)))
      return false;
  }
  if (!build_constants(s, proto->node, proto->n_node)) return false;
  for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
    const Onnx__SparseTensorProto *sparse = proto->sparse_initializer[i];
    ln_tensor *dense = ln_read_sparse_tensor(s->reader, sparse);
    if (!dense || !define_constant(s, sparse->values->name, dense)) return false;
  }
  return add_inputs(s, proto) && build_nodes(s, proto->node, proto->n_node) &&
         add_outputs(s, proto) && ln_graph_sort(s->graph);
}

static ln_graph *build_graph(ln_reader *reader, const Onnx__GraphProto *proto, const scope *outer,
                             ln_node *owner) {
  scope s = {.reader = reader,
             .graph = ln_graph_new(reader->model, owner, proto->n_input, proto->n_output),
             .outer = outer,
             .within = outer ? outer->within : NULL};
  bool built = s.graph && fill_graph(&s, proto);
  ln_table_clear(&s.names);
  return built ? s.graph : NULL;
}

bool ln_build(ln_reader *reader) {
  ln_model *model = reader->model;
  ln_graph *graph = build_graph(reader, reader->proto->graph, NULL, NULL);
  if (!graph) return false;
  model->schedule_number = 1;
  model->graph = graph;
  return true;
}
