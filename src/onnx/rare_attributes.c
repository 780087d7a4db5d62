// Reads the kinds of attribute that no built-in operator uses, but an operator written in
// JavaScript may. A list of tensors becomes a sequence, and each type becomes a string of JSON.
#include "onnx/reader.h"

static ln_tensor *read_tensors(ln_reader *reader, const Onnx__AttributeProto *proto) {
  size_t dense = proto->n_tensors;
  ln_tensor *list = ln_tensor_new(LN_SEQUENCE, LN_SHAPE(dense + proto->n_sparse_tensors));
  for (size_t i = 0; list && i < list->count; i++) {
    ln_tensor_items(list)[i] =
        i < dense ? ln_read_tensor(reader, proto->tensors[i])
                  : ln_read_sparse_tensor(reader, proto->sparse_tensors[i - dense]);
    if (ln_tensor_items(list)[i]) continue;
    ln_tensor_release(list);
    return NULL;
  }
  return list;
}

static ln_tensor *read_types(ln_reader *reader, const Onnx__AttributeProto *proto) {
  size_t count = proto->tp ? 1 : proto->n_type_protos;
  ln_tensor *list = ln_tensor_new(LN_STRING, proto->tp ? &ln_scalar_shape : LN_SHAPE(count));
  for (size_t i = 0; list && i < count; i++) {
    ln_vector json = {0};
    ln_describe_type(&json, proto->tp ? proto->tp : proto->type_protos[i]);
    ((ln_string **)list->data)[i] = ln_string_new(&reader->model->arena, json.items, json.count);
    ln_vector_clear(&json);
  }
  if (!ln_failed()) return list;
  ln_tensor_release(list);
  return NULL;
}

ln_tensor *ln_read_rare_attribute(ln_reader *reader, const Onnx__AttributeProto *proto) {
  return proto->tp || proto->n_type_protos ? read_types(reader, proto)
                                           : read_tensors(reader, proto);
}
