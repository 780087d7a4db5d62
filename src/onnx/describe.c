// Writes a model's description as JSON: its inputs and outputs with their declared types, its
// metadata, and the operators that it uses. The text is made from the protobuf messages and not
// from the graph, so a model that cannot be loaded can still be described. linnet.h specifies the
// format, at ln_model_describe.
#include <string.h>

#include "core/text.h"
#include "onnx/reader.h"

static const char *comma(size_t index) { return index ? "," : ""; }

static void describe_dims(ln_vector *json, const Onnx__TensorShapeProto *shape) {
  ln_text_append(json, shape ? "[" : "null");
  if (!shape) return;
  for (size_t i = 0; i < shape->n_dim; i++) {
    const Onnx__TensorShapeProto__Dimension *dim = shape->dim[i];
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM &&
        *dim->dim_param) {
      ln_text_append_quoted(json, comma(i), dim->dim_param);
    } else if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
               dim->dim_value >= 0) {
      ln_text_append(json, "%s%lld", comma(i), (long long)dim->dim_value);
    } else {
      ln_text_append(json, "%snull", comma(i));
    }
  }
  ln_text_append(json, "]");
}

static void describe_tensor(ln_vector *json, int32_t type, const Onnx__TensorShapeProto *shape) {
  if (type < 0 || type >= LN_SEQUENCE)
    ln_error_set(LN_UNSUPPORTED, "element type %d is unknown", type);
  ln_text_append(json, "{\"tensor\":%d,\"dims\":", type);
  describe_dims(json, shape);
}

void ln_describe_type(ln_vector *json, const Onnx__TypeProto *type) {
  switch (type ? type->value_case : ONNX__TYPE_PROTO__VALUE__NOT_SET) {
    case ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE:
      describe_tensor(json, type->tensor_type->elem_type, type->tensor_type->shape);
      break;
    case ONNX__TYPE_PROTO__VALUE_SPARSE_TENSOR_TYPE:
      describe_tensor(json, type->sparse_tensor_type->elem_type, type->sparse_tensor_type->shape);
      break;
    case ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE:
      ln_text_append(json, "{\"sequence\":");
      ln_describe_type(json, type->sequence_type->elem_type);
      break;
    case ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE:
      ln_text_append(json, "{\"optional\":");
      ln_describe_type(json, type->optional_type->elem_type);
      break;
    case ONNX__TYPE_PROTO__VALUE_MAP_TYPE:
      ln_text_append(json, "{\"key\":%d,\"map\":", type->map_type->key_type);
      ln_describe_type(json, type->map_type->value_type);
      break;
    default: ln_text_append(json, "null"); return;
  }
  ln_text_append(json, "}");
}

static void describe_value(ln_vector *json, size_t index, const Onnx__ValueInfoProto *value,
                           bool has_default) {
  ln_text_append_quoted(json, index ? ",{\"name\":" : "{\"name\":", value->name);
  ln_text_append(json, "%s,\"type\":", has_default ? ",\"hasDefault\":true" : "");
  ln_describe_type(json, value->type);
  ln_text_append(json, "}");
}

static bool index_name(ln_table *names, const char *name) {
  void **slot = ln_table_slot(names, ln_or_empty(name), strlen(ln_or_empty(name)));
  if (slot) *slot = names; // anything but NULL
  return slot;
}

static bool index_initializers(const ln_reader *reader, ln_table *names) {
  const Onnx__GraphProto *graph = reader->proto->graph;
  for (size_t i = 0; i < graph->n_initializer; i++) {
    if (!index_name(names, graph->initializer[i]->name)) return false;
  }
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const Onnx__TensorProto *values = graph->sparse_initializer[i]->values;
    if (values && !index_name(names, values->name)) return false;
  }
  for (size_t i = 0; i < graph->n_node; i++) {
    const Onnx__NodeProto *node = graph->node[i];
    if (node->n_output && ln_is_constant_node(reader, node) && !index_name(names, node->output[0]))
      return false;
  }
  return true;
}

static void describe_values(ln_vector *json, const ln_reader *reader) {
  const Onnx__ModelProto *model = reader->proto;
  const Onnx__GraphProto *graph = model->graph;
  ln_table initializers = {0};
  index_initializers(reader, &initializers);
  ln_text_append(json, ",\"inputs\":[");
  for (size_t i = 0, listed = 0; i < graph->n_input; i++) {
    const char *name = ln_or_empty(graph->input[i]->name);
    bool has_default = *name && ln_table_get(&initializers, name, strlen(name));
    if (has_default && !ln_initializers_are_defaults(model)) continue;
    describe_value(json, listed++, graph->input[i], has_default);
  }
  ln_table_clear(&initializers);
  ln_text_append(json, "],\"outputs\":[");
  for (size_t i = 0; i < graph->n_output; i++) describe_value(json, i, graph->output[i], false);
  ln_text_append(json, "]");
}

bool ln_describe(const ln_reader *reader, ln_vector *json) {
  const Onnx__ModelProto *model = reader->proto;
  ln_text_append(json, "{\"irVersion\":%lld,\"modelVersion\":%lld,\"weightBytes\":%llu",
                 (long long)model->ir_version, (long long)model->model_version,
                 (unsigned long long)reader->weight_bytes);
  ln_text_append_quoted(json, ",\"producerName\":", model->producer_name);
  ln_text_append_quoted(json, ",\"producerVersion\":", model->producer_version);
  ln_text_append_quoted(json, ",\"domain\":", model->domain);
  ln_text_append_quoted(json, ",\"docString\":", model->doc_string);
  ln_text_append_quoted(json, ",\"graphName\":", model->graph->name);
  if (reader->refusal) ln_text_append_quoted(json, ",\"refusal\":", reader->refusal);
  describe_values(json, reader);

  ln_text_append(json, ",\"opsets\":[");
  for (size_t i = 0; i < model->n_opset_import; i++) {
    const char *domain = ln_or_empty(model->opset_import[i]->domain);
    ln_text_append_quoted(json, i ? ",[" : "[", *domain ? domain : "ai.onnx");
    ln_text_append(json, ",%lld]", (long long)model->opset_import[i]->version);
  }
  ln_text_append(json, "],\"properties\":[");
  for (size_t i = 0; i < model->n_metadata_props; i++) {
    ln_text_append_quoted(json, i ? ",[" : "[", model->metadata_props[i]->key);
    ln_text_append_quoted(json, ",", model->metadata_props[i]->value);
    ln_text_append(json, "]");
  }
  ln_text_append(json, "],\"locations\":[");
  for (size_t i = 0; i < reader->locations.count; i++)
    ln_text_append_quoted(json, comma(i), LN_ITEMS(&reader->locations, const char *)[i]);
  ln_text_append(json, "],\"operators\":[");
  for (const ln_op_usage *usage = reader->usages; usage; usage = usage->next) {
    ln_text_append_quoted(json, "{\"name\":", usage->name);
    ln_text_append_quoted(json, ",\"domain\":", usage->domain);
    if (usage->reason) ln_text_append_quoted(json, ",\"reason\":", usage->reason);
    ln_text_append(json, ",\"opset\":%lld,\"count\":%zu,\"supported\":%s}%s",
                   (long long)usage->opset, usage->count, usage->supported ? "true" : "false",
                   usage->next ? "," : "");
  }
  ln_text_append(json, "]}");
  return !ln_failed();
}
