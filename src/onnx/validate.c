// Validates a model before its graph is built, by one recursive walk over the protobuf messages.
// The walk counts the uses of each operator, adds up the bytes of the weights, and checks the
// limits on nesting and size. It needs no weights, so an error can name all the unsupported
// operators at once.
//
// Each function is visited once and its size remembered. A small file whose nested calls would
// inline to billions of nodes is therefore refused without being expanded.
#include <string.h>

#include "core/text.h"
#include "onnx/reader.h"
#include "ops/hosted.h"
#include "ops/registry.h"

static bool same_text(const char *a, const char *b) {
  return !strcmp(ln_or_empty(a), ln_or_empty(b));
}

static const char *domain_text(const char *domain) {
  return *ln_or_empty(domain) ? domain : ln_domain_name(LN_ONNX);
}

static bool same_domain(const char *a, const char *b) {
  return !strcmp(domain_text(a), domain_text(b));
}

static uint32_t hash_text(const char *text) {
  return ln_hash(ln_or_empty(text), strlen(ln_or_empty(text)));
}

static ln_key key_of(const char *domain, const char *name, uint32_t version) {
  return (ln_key){{hash_text(domain_text(domain)), hash_text(name), version}};
}

static const ln_op *hosted_operator(const ln_reader *reader, const Onnx__NodeProto *node) {
  return ln_hosted_find(reader->model->hosted, domain_text(node->domain),
                        ln_or_empty(node->op_type));
}

const ln_op *ln_operator_of(const ln_reader *reader, const Onnx__NodeProto *node, int64_t opset) {
  const ln_op *hosted = hosted_operator(reader, node);
  if (hosted) return hosted;
  return ln_op_find(ln_domain_named(ln_or_empty(node->domain)), ln_or_empty(node->op_type), opset);
}

ln_function *ln_called_function(const ln_reader *reader, const Onnx__NodeProto *node) {
  ln_key key = key_of(node->domain, node->op_type, hash_text(node->overload));
  ln_function *function = ln_table_get(&reader->functions, &key, sizeof key);
  while (function && !(same_text(function->proto->name, node->op_type) &&
                       same_domain(function->proto->domain, node->domain) &&
                       same_text(function->proto->overload, node->overload))) {
    function = function->same_key;
  }
  return function && !hosted_operator(reader, node) ? function : NULL;
}

bool ln_is_constant_node(const ln_reader *reader, const Onnx__NodeProto *node) {
  return same_text(node->op_type, "Constant") && same_domain(node->domain, NULL) &&
         !ln_called_function(reader, node);
}

static bool check_list(size_t count, const char *items) {
  return count <= LN_MAX_LIST ||
         ln_fail(LN_LIMIT, "a list of %zu %s is over the limit of %d", count, items, LN_MAX_LIST);
}

static bool index_function(ln_reader *reader, const Onnx__FunctionProto *proto) {
  if (!check_list(proto->n_opset_import, "imports") ||
      !check_list(proto->n_attribute_proto, "attributes"))
    return false;
  ln_function *function = ln_arena_alloc(&reader->arena, 1, sizeof *function);
  if (!function) return false;
  *function = (ln_function){.proto = proto,
                            .key = key_of(proto->domain, proto->name, hash_text(proto->overload))};
  void **slot = ln_table_slot(&reader->functions, &function->key, sizeof(ln_key));
  if (!slot) return false;
  function->same_key = *slot;
  *slot = function;
  return true;
}

static bool find_import(Onnx__OperatorSetIdProto *const *imports, size_t count, const char *domain,
                        int64_t *opset) {
  while (count--) {
    *opset = imports[count]->version;
    if (same_domain(imports[count]->domain, domain)) return true;
  }
  return false;
}

bool ln_node_opset(const ln_reader *reader, const Onnx__FunctionProto *function,
                   const Onnx__NodeProto *node, int64_t *opset) {
  const Onnx__ModelProto *model = reader->proto;
  if (function &&
      find_import(function->opset_import, function->n_opset_import, node->domain, opset))
    return true;
  if (find_import(model->opset_import, model->n_opset_import, node->domain, opset)) return true;
  // Imports came with IR version 3, and an unknown domain is better reported as unsupported.
  ln_domain domain = ln_domain_named(ln_or_empty(node->domain));
  *opset = 1;
  if (model->ir_version < 3 || domain == LN_DOMAIN_COUNT) return true;
  // Graph editors add a node and forget its import, and onnxruntime then takes the newest opset.
  *opset = ln_domain_newest(domain);
  return model->n_opset_import ||
         ln_invalid("operator %s is from domain '%s', which the model does not import",
                    ln_or_empty(node->op_type), domain_text(node->domain));
}

bool ln_reader_descend(ln_reader *reader) {
  return ++reader->depth <= LN_MAX_NESTING ||
         ln_fail(LN_LIMIT, "subgraphs and function calls nest deeper than the limit of %d",
                 LN_MAX_NESTING);
}

bool ln_inlined_size_add(ln_inlined_size *total, ln_inlined_size more) {
  total->nodes += more.nodes;
  total->bytes += more.bytes;
  if (total->nodes > LN_MAX_NODES) {
    return ln_fail(LN_LIMIT,
                   "the model, with its functions expanded, has more nodes than the limit of %d",
                   LN_MAX_NODES);
  }
  return total->bytes <= LN_MAX_EXPANSION ||
         ln_fail(LN_LIMIT, "the model's functions expand past the limit of %d MB",
                 LN_MAX_EXPANSION >> 20);
}

static ln_key usage_key(const Onnx__NodeProto *node, int64_t opset) {
  return key_of(node->domain, node->op_type, ln_hash(&opset, sizeof opset));
}

ln_op_usage *ln_op_usage_of(const ln_reader *reader, const Onnx__NodeProto *node, int64_t opset) {
  ln_key key = usage_key(node, opset);
  ln_op_usage *found = ln_table_get(&reader->usages_by_key, &key, sizeof key);
  while (found && !(found->opset == opset && same_text(found->name, node->op_type) &&
                    same_domain(found->domain, node->domain)))
    found = found->same_key;
  return found;
}

static bool count_operator(ln_reader *reader, const Onnx__NodeProto *node, int64_t opset) {
  const char *name = ln_or_empty(node->op_type), *domain = domain_text(node->domain);
  ln_op_usage *found = ln_op_usage_of(reader, node, opset);
  if (!found) {
    found = ln_arena_alloc(&reader->arena, 1, sizeof *found);
    if (!found) return false;
    bool supported = ln_is_constant_node(reader, node) || ln_operator_of(reader, node, opset);
    *found = (ln_op_usage){.name = name,
                           .domain = domain,
                           .opset = opset,
                           .supported = supported,
                           .key = usage_key(node, opset)};
    void **slot = ln_table_slot(&reader->usages_by_key, &found->key, sizeof(ln_key));
    if (!slot) return false;
    found->same_key = *slot;
    *slot = *reader->usages_end = found;
    reader->usages_end = &found->next;
  }
  found->count++;
  return true;
}

// Records the file that an external tensor names. A failure is left pending for a later check.
static void note_location(ln_reader *reader, const Onnx__TensorProto *tensor) {
  for (size_t i = 0; i < tensor->n_external_data; i++) {
    if (!same_text(tensor->external_data[i]->key, "location")) continue;
    const char **location = LN_PUSH(&reader->locations, const char *);
    if (location) *location = tensor->external_data[i]->value;
  }
}

static void count_weight_bytes(ln_reader *reader, const Onnx__TensorProto *tensor) {
  if (!tensor || tensor->data_type <= LN_UNDEFINED || tensor->data_type >= LN_SEQUENCE) return;
  uint64_t bits = tensor->data_type == LN_STRING ? 0 : ln_type_bits((ln_type)tensor->data_type);
  for (size_t i = 0; i < tensor->n_dims; i++) bits *= (uint64_t)tensor->dims[i];
  reader->weight_bytes += (bits + 7) / 8;
  for (size_t i = 0; i < tensor->n_string_data; i++)
    reader->weight_bytes += tensor->string_data[i].len;
  if (tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    note_location(reader, tensor);
}

static bool visit_nodes(ln_reader *reader, const Onnx__FunctionProto *function,
                        Onnx__NodeProto *const *nodes, size_t count, ln_inlined_size *total);

static bool visit_graph(ln_reader *reader, const Onnx__FunctionProto *function,
                        const Onnx__GraphProto *graph, ln_inlined_size *total) {
  for (size_t i = 0; i < graph->n_initializer; i++)
    count_weight_bytes(reader, graph->initializer[i]);
  for (size_t i = 0; i < graph->n_sparse_initializer; i++)
    count_weight_bytes(reader, graph->sparse_initializer[i]->values);
  return visit_nodes(reader, function, graph->node, graph->n_node, total);
}

static bool visit_function(ln_reader *reader, ln_function *function) {
  const Onnx__FunctionProto *proto = function->proto;
  if (function->is_open) return ln_invalid("function '%s' is recursive", ln_or_empty(proto->name));
  if (function->inlined_size.nodes) return true;
  function->is_open = true;
  function->inlined_size =
      (ln_inlined_size){.nodes = 1, .bytes = protobuf_c_message_get_packed_size(&proto->base)};
  bool is_valid = visit_nodes(reader, proto, proto->node, proto->n_node, &function->inlined_size);
  function->is_open = false;
  return is_valid;
}

static bool visit_nodes(ln_reader *reader, const Onnx__FunctionProto *function,
                        Onnx__NodeProto *const *nodes, size_t count, ln_inlined_size *total) {
  if (!ln_reader_descend(reader)) return false;
  for (size_t i = 0; i < count; i++) {
    const Onnx__NodeProto *node = nodes[i];
    ln_function *called = ln_called_function(reader, node);
    int64_t opset;
    if (called ? !visit_function(reader, called)
               : !ln_node_opset(reader, function, node, &opset) ||
                     !count_operator(reader, node, opset)) {
      return false;
    }
    if (!ln_inlined_size_add(total,
                             called ? called->inlined_size : (ln_inlined_size){.nodes = 1}) ||
        !check_list(node->n_attribute, "attributes"))
      return false;
    for (size_t a = 0; a < node->n_attribute; a++) {
      const Onnx__AttributeProto *attribute = node->attribute[a];
      count_weight_bytes(reader, attribute->t);
      if (attribute->g && !visit_graph(reader, function, attribute->g, total)) return false;
    }
  }
  reader->depth--;
  return true;
}

bool ln_validate(ln_reader *reader) {
  reader->usages_end = &reader->usages;
  if (!check_list(reader->proto->n_opset_import, "imports")) return false;
  for (size_t i = 0; i < reader->proto->n_functions; i++) {
    if (!index_function(reader, reader->proto->functions[i])) return false;
  }
  return visit_graph(reader, NULL, reader->proto->graph, &(ln_inlined_size){0});
}

bool ln_check_operators_supported(const ln_reader *reader) {
  ln_vector list = {0};
  for (const ln_op_usage *found = reader->usages; found; found = found->next) {
    if (found->supported) continue;
    ln_domain domain = ln_domain_named(found->domain);
    if (domain != LN_DOMAIN_COUNT && found->opset > ln_domain_newest(domain)) {
      ln_error_set(
          LN_UNSUPPORTED,
          "the model uses opset %lld of %s, newer than %d, the newest that this version knows",
          (long long)found->opset, found->domain, ln_domain_newest(domain));
    }
    ln_text_append(&list, "%s%.100s (%.100s, opset %lld)", list.count ? ", " : "", found->name,
                   found->domain, (long long)found->opset);
  }
  if (list.count) ln_error_set(LN_UNSUPPORTED, "unsupported operators: %s", LN_ITEMS(&list, char));
  ln_vector_clear(&list);
  return !ln_failed();
}
