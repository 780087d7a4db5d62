// libFuzzer's mutation and crossover, on a model's messages instead of its bytes. Most changes keep
// the file well formed, so that they reach the operators.
#include <string.h>

#include "fuzz/targets.h"
#include "fuzz/tree.h"
#include "ops/registry.h"

enum { MAX_ELEMENTS = 1 << 13 };

#define TENSOR (&onnx__tensor_proto__descriptor)
#define NODE (&onnx__node_proto__descriptor)
#define APPEND(owner, field, items, count)                                                         \
  ((owner)->field = tree_join((owner)->field, (owner)->n_##field * sizeof(void *), items,          \
                              (count) * sizeof(void *)),                                           \
   (owner)->n_##field += (count))

// ---- Tensors

static bool holds_numbers(const Onnx__TensorProto *tensor) {
  return tensor->data_type > 0 && tensor->data_type < LN_SEQUENCE && tensor->data_type != LN_STRING;
}

// Repeats or cuts the raw data so that it fits the dims again.
static void refill(Onnx__TensorProto *tensor) {
  size_t count = 1;
  for (size_t i = 0; i < tensor->n_dims; i++) count = ln_size_mul(count, tensor->dims[i]);
  if (count > MAX_ELEMENTS || !tensor->has_raw_data || !holds_numbers(tensor)) return;
  ProtobufCBinaryData old = tensor->raw_data;
  size_t size = ln_ceil_div(count * ln_type_bits(tensor->data_type), 8);
  tensor->raw_data = (ProtobufCBinaryData){size, tree_alloc(size)};
  for (size_t i = 0; old.len && i < size; i++) tensor->raw_data.data[i] = old.data[i % old.len];
}

static void set_element(Onnx__ModelProto *model) {
  Onnx__TensorProto *tensor = tree_pick(model, TENSOR);
  if (!tensor || !holds_numbers(tensor)) return;
  union {
    int64_t integer;
    float single;
    double wide;
    uint8_t bytes[16];
  } value = {.bytes = {0}};
  value.integer = random_integer();
  if (tensor->data_type == LN_FLOAT32) value.single = (float)random_float();
  if (tensor->data_type == LN_FLOAT64) value.wide = random_float();
  size_t size = ln_type_size(tensor->data_type), count = tensor->raw_data.len / size;
  if (count) memcpy(tensor->raw_data.data + random_below(count) * size, &value, size);
}

// Changes one extent or type in many tensors at once, so that they may still fit each other.
static void change_alike(Onnx__ModelProto *model) {
  const Onnx__TensorProto *example = tree_pick(model, TENSOR);
  if (!example) return;
  bool retype = !example->n_dims || !random_below(3), everywhere = random_below(3);
  int64_t from = retype ? example->data_type : example->dims[random_below(example->n_dims)];
  int64_t to = retype ? 1 + (int64_t)random_below(LN_SEQUENCE - 1) : random_integer();
  message_list tensors = tree_find(model, TENSOR);
  for (size_t i = 0; i < tensors.count; i++) {
    Onnx__TensorProto *tensor = (Onnx__TensorProto *)tensors.items[i];
    if (!everywhere && random_below(2)) continue;
    if (retype && tensor->data_type == from) tensor->data_type = (int32_t)to;
    for (size_t j = 0; !retype && j < tensor->n_dims; j++) {
      if (tensor->dims[j] == from) tensor->dims[j] = to;
    }
    refill(tensor);
  }
}

// Gives tensors an extent of zero beside a huge one, which costs no memory and must cost no time.
static void hollow_out(Onnx__ModelProto *model) {
  const Onnx__TensorProto *example = tree_pick(model, TENSOR);
  if (!example || example->n_dims < 2) return;
  size_t empty = random_below(example->n_dims), huge = random_below(example->n_dims);
  int64_t to_empty = example->dims[empty], to_widen = example->dims[huge];
  int64_t extent = INT32_MAX >> random_below(8);
  message_list tensors = tree_find(model, TENSOR);
  for (size_t i = 0; i < tensors.count; i++) {
    Onnx__TensorProto *tensor = (Onnx__TensorProto *)tensors.items[i];
    if (empty >= tensor->n_dims || tensor->dims[empty] != to_empty) continue;
    if (huge < tensor->n_dims && tensor->dims[huge] == to_widen) tensor->dims[huge] = extent;
    tensor->dims[empty] = 0;
    refill(tensor);
  }
}

// ---- Any field of any message

static size_t item_size(ProtobufCType type) {
  if (type == PROTOBUF_C_TYPE_BYTES) return sizeof(ProtobufCBinaryData);
  if (type == PROTOBUF_C_TYPE_STRING || type == PROTOBUF_C_TYPE_MESSAGE) return sizeof(void *);
  bool wide = type == PROTOBUF_C_TYPE_INT64 || type == PROTOBUF_C_TYPE_UINT64;
  return wide || type == PROTOBUF_C_TYPE_DOUBLE ? 8 : 4;
}

static char *random_name(Onnx__ModelProto *model) {
  const Onnx__NodeProto *node = tree_pick(model, NODE);
  if (node && node->n_output && random_below(2)) return node->output[random_below(node->n_output)];
  return node && node->n_input && random_below(6) ? node->input[random_below(node->n_input)] : "";
}

static void change_item(Onnx__ModelProto *model, ProtobufCType type, void *item) {
  if (type == PROTOBUF_C_TYPE_STRING) {
    *(char **)item = random_name(model);
  } else if (type == PROTOBUF_C_TYPE_BYTES) {
    ProtobufCBinaryData *bytes = item;
    bytes->data = tree_join(bytes->data, bytes->len, (char[32]){0}, 32);
    bytes->len = LLVMFuzzerMutate(bytes->data, bytes->len, bytes->len + 32);
  } else if (type == PROTOBUF_C_TYPE_FLOAT) {
    *(float *)item = (float)random_float();
  } else if (type == PROTOBUF_C_TYPE_DOUBLE) {
    *(double *)item = random_float();
  } else if (type != PROTOBUF_C_TYPE_MESSAGE) {
    memcpy(item, &(int64_t){random_integer()}, item_size(type));
  }
}

// Drops, repeats or changes one item.
static void change_list(Onnx__ModelProto *model, ProtobufCType type, char **items, size_t *count) {
  size_t size = item_size(type), at = random_below(*count) * size, total = *count * size;
  size_t choice = random_below(type == PROTOBUF_C_TYPE_MESSAGE ? 2 : 6);
  if (choice == 0) {
    *items = tree_join(*items, at, *items + at + size, total - at - size);
    --*count;
  } else if (choice == 1) {
    *items = tree_join(*items, at + size, *items + at, total - at);
    ++*count;
  }
  if (choice) change_item(model, type, *items + at);
}

// Returns false for a field that the message lacks.
static bool change_field(Onnx__ModelProto *model, ProtobufCMessage *message) {
  const ProtobufCFieldDescriptor *field =
      &message->descriptor->fields[random_below(message->descriptor->n_fields)];
  void *member = (char *)message + field->offset;
  void *quantifier = (char *)message + field->quantifier_offset;
  if (field->label == PROTOBUF_C_LABEL_REPEATED) {
    if (!*(size_t *)quantifier) return false;
    change_list(model, field->type, member, quantifier);
    return true;
  }
  bool is_present = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF
                        ? *(uint32_t *)quantifier == field->id
                        : field->quantifier_offset && *(protobuf_c_boolean *)quantifier;
  if (is_present) change_item(model, field->type, member);
  return is_present;
}

static void change_any_field(Onnx__ModelProto *model) {
  static const ProtobufCMessageDescriptor *const kinds[] = {NULL,
                                                            TENSOR,
                                                            TENSOR,
                                                            NODE,
                                                            &onnx__attribute_proto__descriptor,
                                                            &onnx__attribute_proto__descriptor};
  ProtobufCMessage *message = tree_pick(model, kinds[random_below(LN_COUNT_OF(kinds))]);
  if (!message) return;
  for (int tries = 0; tries < 30 && !change_field(model, message); tries++) {}
  if (message->descriptor == TENSOR && random_below(16)) refill((Onnx__TensorProto *)message);
}

// ---- Nodes and graphs

static void change_operator(Onnx__ModelProto *model) {
  size_t rows = 0;
  while (ln_op_at(rows)) rows++;
  const ln_op *op = ln_op_at(random_below(rows));
  Onnx__NodeProto *node = tree_pick(model, NODE);
  if (!node || op->domain == LN_FUSED) return;
  node->op_type = (char *)op->name;
  node->domain = op->domain == LN_ONNX ? "" : (char *)ln_domain_name(op->domain);
  if (random_below(2)) node->n_attribute = 0;
}

static void change_opset(Onnx__ModelProto *model) {
  Onnx__OperatorSetIdProto *opset = tree_pick(model, &onnx__operator_set_id_proto__descriptor);
  if (opset) opset->version = 1 + (int64_t)random_below(ln_domain_newest(LN_ONNX));
}

// An initializer that is no input is a constant, to be folded or packed.
static void freeze_inputs(Onnx__ModelProto *model) {
  model->graph->n_input = ln_min(model->graph->n_input, random_below(2));
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
  static void (*const changes[])(Onnx__ModelProto *) = {
      set_element,      set_element,      set_element,      change_alike,     change_alike,
      change_any_field, change_any_field, change_any_field, change_any_field, change_any_field,
      change_operator,  change_opset,     freeze_inputs,    hollow_out};
  tree_begin(seed);
  Onnx__ModelProto *model = random_below(100) < fuzz_raw_percent ? NULL : tree_parse(bytes, size);
  if (!model) return LLVMFuzzerMutate(bytes, size, capacity);
  do changes[random_below(LN_COUNT_OF(changes))](model);
  while (!random_below(3));
  // The tree has copies of all that it needs.
  size_t written = tree_write(model, bytes, capacity);
  return written ? written : size;
}

static void add_suffix(char **name, const char *suffix) {
  if (*name && **name) *name = tree_join(*name, strlen(*name), suffix, strlen(suffix) + 1);
}

static void rename_values(Onnx__GraphProto *graph) {
  char suffix[] = {'.', (char)('a' + random_below(26)), (char)('a' + random_below(26)), 0};
  message_list messages = tree_find(graph, NULL);
  for (size_t i = 0; i < messages.count; i++) {
    void *message = messages.items[i];
    const ProtobufCMessageDescriptor *kind = messages.items[i]->descriptor;
    if (kind == TENSOR) add_suffix(&((Onnx__TensorProto *)message)->name, suffix);
    if (kind == &onnx__value_info_proto__descriptor) {
      add_suffix(&((Onnx__ValueInfoProto *)message)->name, suffix);
    }
    if (kind != NODE) continue;
    Onnx__NodeProto *node = message;
    for (size_t j = 0; j < node->n_input; j++) add_suffix(&node->input[j], suffix);
    for (size_t j = 0; j < node->n_output; j++) add_suffix(&node->output[j], suffix);
  }
}

// Has the donor's first node read an output of the graph, and the graph end as the donor does.
static void graft(Onnx__GraphProto *graph, Onnx__GraphProto *donor) {
  if (!graph->n_output || !graph->output[0]->name || !donor->n_node || !donor->node[0]->n_input)
    return;
  rename_values(donor);
  donor->node[0]->input[0] = graph->output[0]->name;
  APPEND(graph, node, donor->node, donor->n_node);
  APPEND(graph, initializer, donor->initializer, donor->n_initializer);
  APPEND(graph, input, donor->input, donor->n_input);
  graph->output = donor->output;
  graph->n_output = donor->n_output;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *bytes, size_t capacity,
                                 unsigned seed) {
  tree_begin(seed);
  // libFuzzer would cross half of the time, and most crosses fail at their first shape check.
  if (random_below(4)) return 0;
  Onnx__ModelProto *model = tree_parse(first, first_size), *donor = tree_parse(second, second_size);
  if (!model || !donor) return 0;
  Onnx__NodeProto *node = tree_pick(model, NODE), *other = tree_pick(donor, NODE);
  if (node && other && !random_below(3))
    APPEND(node, attribute, other->attribute, other->n_attribute);
  else
    graft(model->graph, donor->graph);
  return tree_write(model, bytes, capacity);
}
