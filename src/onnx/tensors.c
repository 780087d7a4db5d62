// Turns TensorProto, SparseTensorProto and AttributeProto messages into tensors. ONNX can store a
// tensor's elements in four ways:
//
// - As raw bytes, which wire.c has already set aside. They become the tensor without a copy, unless
//   the type has fewer than 8 bits and must be unpacked.
// - In a repeated field such as int32_data, from which they are copied.
// - In an external file. The tensor then only refers to its bytes until they are streamed.
// - As sparse indices and values, which are scattered into a dense tensor.
#include <string.h>

#include "onnx/reader.h"
#include "weights/weights.h"

static bool read_dims(const int64_t *dims, size_t rank, ln_shape *shape) {
  shape->rank = 0;
  for (size_t i = 0; i < rank; i++) {
    if (!ln_shape_push(shape, dims[i])) return false;
  }
  return true;
}

static bool fill_strings(ln_reader *reader, ln_tensor *tensor, const ProtobufCBinaryData *strings) {
  ln_string **elements = tensor->data;
  for (size_t i = 0; i < tensor->count; i++) {
    // Tree ensembles repeat a few words millions of times.
    if (i && strings[i].len && strings[i].len == strings[i - 1].len &&
        !memcmp(strings[i].data, strings[i - 1].data, strings[i].len)) {
      elements[i] = elements[i - 1];
      continue;
    }
    elements[i] = ln_string_new(&reader->model->arena, strings[i].data, strings[i].len);
    if (!elements[i]) return false;
  }
  return true;
}

// Returns the tensor if `keep`. Otherwise releases it and returns NULL.
static ln_tensor *unless_failed(ln_tensor *tensor, bool keep) {
  if (keep) return tensor;
  ln_tensor_release(tensor);
  return NULL;
}

static bool check_size(ln_type type, const ln_shape *shape, uint64_t found, uint64_t needed,
                       const char *unit) {
  return found == needed ||
         ln_invalid("it holds %llu %s, but %s %s needs %llu", (unsigned long long)found, unit,
                    ln_type_name(type), LN_SHOW(shape), (unsigned long long)needed);
}

static uint64_t raw_size(ln_type type, const ln_shape *shape) {
  uint64_t count = ln_min(ln_shape_product(shape, 0, shape->rank), UINT32_MAX);
  return (count * ln_type_bits(type) + 7) / 8;
}

// An empty tensor that takes the place of a weight when the model is only inspected.
static ln_tensor *placeholder(ln_reader *reader) {
  reader->placeholders++;
  return ln_tensor_new(LN_UINT8, LN_SHAPE(0));
}

// A tensor that stands for a range of a file until that is streamed. Tied weights, and those of a
// function that is called twice, name the same range, and share one tensor.
static ln_tensor *refer_to(ln_reader *reader, const char *location, uint64_t offset, ln_type type,
                           const ln_shape *shape) {
  ln_model *model = reader->model;
  size_t name_bytes = strlen(location) + 1,
         key_bytes = name_bytes + (2 + shape->rank) * sizeof offset;
  uint64_t *key = ln_arena_alloc(&reader->arena, ln_ceil_div(key_bytes, sizeof *key), sizeof *key);
  if (!key) return NULL;
  key[0] = offset;
  key[1] = shape->rank * LN_TYPE_COUNT + type;
  for (size_t i = 0; i < shape->rank; i++) key[2 + i] = shape->dims[i];
  memcpy(key + 2 + shape->rank, location, name_bytes);
  void **known = ln_table_slot(&reader->references, key, key_bytes);
  if (!known || *known) return known ? ln_tensor_retain(*known) : NULL;

  location = ln_arena_copy_text(&model->arena, location);
  ln_tensor *tensor = location ? ln_tensor_new_elsewhere(type, shape, NULL) : NULL;
  ln_streamed_weight *weight = tensor ? LN_PUSH(&model->externals, ln_streamed_weight) : NULL;
  if (weight) {
    *known = tensor;
    *weight = (ln_streamed_weight){
        .public = {.offset = offset, .location = location, .size = (size_t)raw_size(type, shape)},
        .tensor = ln_tensor_retain(tensor)};
  }
  return unless_failed(tensor, weight);
}

static bool field_holds(ln_data_field field, ln_type type) {
  if (field == LN_FLOAT_DATA) return type == LN_FLOAT32 || type == LN_COMPLEX64;
  return field == LN_RAW_DATA || type == LN_FLOAT64 || type == LN_COMPLEX128;
}

static ln_tensor *read_raw(ln_reader *reader, ln_weight *weight, ln_type type,
                           const ln_shape *shape) {
  if (!check_size(type, shape, weight->size, raw_size(type, shape), "bytes")) return NULL;
  if (weight->deferred_at) return refer_to(reader, "", weight->deferred_at, type, shape);
  ln_tensor *bytes = weight->tensor;
  if (!bytes) return placeholder(reader);
  // A function's tensors are read once for each call, so the bytes may have their type already.
  if (bytes->type == type && ln_shape_equal(&bytes->shape, shape)) return ln_tensor_retain(bytes);
  if (ln_type_bits(type) < 8) {
    ln_tensor *wider = ln_tensor_new(type, shape);
    if (!wider) return NULL;
    memcpy(wider->data, bytes->data, bytes->count);
    ln_tensor_release(bytes);
    weight->tensor = wider;
  } else {
    bytes->type = type;
    bytes->shape = *shape;
    bytes->count /= ln_type_size(type);
  }
  ln_tensor_decode(weight->tensor);
  return ln_tensor_retain(weight->tensor);
}

static ln_tensor *read_typed(ln_reader *reader, const Onnx__TensorProto *proto, ln_type type,
                             const ln_shape *shape) {
  // Each entry gives its low `width` bytes to what would be the raw_data.
  const void *entries = proto->int32_data;
  size_t count = proto->n_int32_data, entry_size = 4, width = ln_type_size(type);
  if (type == LN_STRING) {
    count = proto->n_string_data;
  } else if (field_holds(LN_FLOAT_DATA, type) || field_holds(LN_DOUBLE_DATA, type)) {
    count = 0; // wire.c diverts these fields, so they are empty here
  } else if (type == LN_INT64) {
    entries = proto->int64_data, count = proto->n_int64_data, entry_size = 8;
  } else if (type == LN_UINT32 || type == LN_UINT64) {
    entries = proto->uint64_data, count = proto->n_uint64_data, entry_size = 8;
  }
  // Only the 6-bit floats are packed in raw_data and not here.
  ln_type stored = ln_type_in(type, LN_FLOAT6S) ? LN_UINT8 : type;
  if (!check_size(type, shape, count, raw_size(stored, shape) / width, "values")) return NULL;
  ln_tensor *tensor = ln_tensor_new(type, shape);
  if (!tensor) return NULL;
  if (type == LN_STRING)
    return unless_failed(tensor, fill_strings(reader, tensor, proto->string_data));
  for (size_t i = 0; i < count; i++) {
    memcpy((char *)tensor->data + i * width, (const char *)entries + i * entry_size, width);
  }
  if (stored == type) ln_tensor_decode(tensor);
  for (size_t i = 0; stored != type && i < count; i++) ((uint8_t *)tensor->data)[i] &= 0x3f;
  return tensor;
}

static bool parse_offset(const char *key, const char *text, uint64_t *value) {
  size_t digits = strspn(text, "0123456789");
  if (!digits || digits > 15 || text[digits]) {
    return ln_invalid("its external data has %s '%s', expected a number", key, text);
  }
  for (*value = 0; *text; text++) *value = *value * 10 + (uint64_t)(*text - '0');
  return true;
}

static bool is_external(const Onnx__TensorProto *proto) {
  return proto && proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

static ln_tensor *read_external(ln_reader *reader, const Onnx__TensorProto *proto, ln_type type,
                                const ln_shape *shape) {
  const char *location = "";
  uint64_t offset = 0, needed = raw_size(type, shape), length = 0;
  for (size_t i = 0; i < proto->n_external_data; i++) {
    const char *key = ln_or_empty(proto->external_data[i]->key),
               *value = ln_or_empty(proto->external_data[i]->value);
    if (!strcmp(key, "location")) location = value;
    if (!strcmp(key, "offset") && !parse_offset(key, value, &offset)) return NULL;
    if (!strcmp(key, "length") && !parse_offset(key, value, &length)) return NULL;
  }
  if (!length) length = needed; // as some tools write it for a file that holds one tensor
  if (!*location) ln_error_set(LN_INVALID_MODEL, "its external data has no location");
  if (!*location || !check_size(type, shape, length, needed, "external bytes")) return NULL;
  return ln_is_inspecting(reader) ? placeholder(reader)
                                  : refer_to(reader, location, offset, type, shape);
}

static ln_tensor *read_tensor(ln_reader *reader, const Onnx__TensorProto *proto) {
  if (proto->data_type <= LN_UNDEFINED || proto->data_type >= LN_SEQUENCE) {
    ln_error_set(proto->data_type > 0 ? LN_UNSUPPORTED : LN_INVALID_MODEL,
                 "element type %d is unknown", proto->data_type);
    return NULL;
  }
  ln_type type = (ln_type)proto->data_type;
  ln_shape shape;
  if (!read_dims(proto->dims, proto->n_dims, &shape)) return NULL;
  if (type == LN_STRING) return read_typed(reader, proto, type, &shape);
  if (is_external(proto)) return read_external(reader, proto, type, &shape);
  ln_weight *weight = ln_wire_weight(reader->model->wire, proto);
  return weight && field_holds(weight->field, type) ? read_raw(reader, weight, type, &shape)
                                                    : read_typed(reader, proto, type, &shape);
}

static ln_tensor *name_in_error(ln_tensor *tensor, const Onnx__TensorProto *proto) {
  if (tensor) return tensor;
  ln_error_recast(LN_RUN_FAILED, LN_INVALID_MODEL);
  ln_error_prefix("tensor '%.150s'", ln_or_empty(proto ? proto->name : NULL));
  return NULL;
}

ln_tensor *ln_read_tensor(ln_reader *reader, const Onnx__TensorProto *proto) {
  return name_in_error(read_tensor(reader, proto), proto);
}

// Indices are flat positions, [count], or coordinates, [count, rank].
static bool scatter(ln_tensor *dense, const ln_tensor *values, const ln_tensor *indices) {
  bool flat = indices->shape.rank == 1;
  size_t rank = flat ? 1 : dense->shape.rank, size = ln_type_size(dense->type);
  if (!ln_expect_type(indices, "its list of indices", LN_INTEGERS) ||
      !ln_expect_shape(indices, "its list of indices",
                       flat ? LN_SHAPE(values->count) : LN_SHAPE(values->count, rank))) {
    return false;
  }
  for (size_t i = 0; i < values->count; i++) {
    size_t at = 0;
    for (size_t d = 0; d < rank; d++) {
      int64_t index = ln_int_at(indices, i * rank + d);
      size_t dim = flat ? dense->count : dense->shape.dims[d];
      if (index < 0 || (uint64_t)index >= dim)
        return ln_invalid("index %lld is outside %s", (long long)index, LN_SHOW(&dense->shape));
      at = at * dim + (size_t)index;
    }
    memcpy((char *)dense->data + at * size, (const char *)values->data + i * size, size);
  }
  return true;
}

static ln_tensor *read_sparse(ln_reader *reader, const Onnx__SparseTensorProto *proto) {
  ln_shape shape;
  if (!proto->values) ln_error_set(LN_INVALID_MODEL, "it has no values");
  if (!proto->values || !read_dims(proto->dims, proto->n_dims, &shape)) return NULL;
  if (is_external(proto->values) || is_external(proto->indices)) {
    ln_error_set(LN_UNSUPPORTED, "a sparse tensor cannot have external data");
    return NULL;
  }
  if (ln_is_inspecting(reader)) return placeholder(reader);
  ln_tensor *values = read_tensor(reader, proto->values);
  ln_tensor *indices =
      proto->indices ? read_tensor(reader, proto->indices) : ln_tensor_new(LN_INT64, LN_SHAPE(0));
  ln_tensor *dense = values && indices ? ln_tensor_new(values->type, &shape) : NULL;
  if (dense) {
    memset(dense->data, 0, ln_tensor_bytes(dense));
    dense = unless_failed(dense, scatter(dense, values, indices));
  }
  ln_tensor_release(values);
  ln_tensor_release(indices);
  return dense;
}

ln_tensor *ln_read_sparse_tensor(ln_reader *reader, const Onnx__SparseTensorProto *proto) {
  return name_in_error(read_sparse(reader, proto), proto->values);
}

// The oldest models leave the kind out.
static int kind_of(const Onnx__AttributeProto *proto) {
  if (proto->type) return (int)proto->type;
  if (proto->has_f) return LN_ATTRIBUTE_FLOAT;
  if (proto->has_i) return LN_ATTRIBUTE_INT;
  if (proto->has_s) return LN_ATTRIBUTE_STRING;
  if (proto->t) return LN_ATTRIBUTE_TENSOR;
  if (proto->n_floats) return LN_ATTRIBUTE_FLOATS;
  return proto->n_strings ? LN_ATTRIBUTE_STRINGS : LN_ATTRIBUTE_INTS;
}

static ln_tensor *list_of(ln_reader *reader, ln_type type, const ln_shape *shape,
                          const void *items) {
  ln_tensor *tensor = ln_tensor_new(type, shape);
  if (!tensor || !tensor->count) return tensor;
  if (type == LN_STRING) return unless_failed(tensor, fill_strings(reader, tensor, items));
  memcpy(tensor->data, items, ln_tensor_bytes(tensor));
  return tensor;
}

bool ln_read_attribute(ln_reader *reader, const Onnx__AttributeProto *proto,
                       ln_attribute_kind *kind, ln_tensor **value) {
  int given = kind_of(proto);
  *kind = (ln_attribute_kind)given;
  if (given == LN_ATTRIBUTE_FLOAT) {
    *value = list_of(reader, LN_FLOAT32, &ln_scalar_shape, &proto->f);
  } else if (given == LN_ATTRIBUTE_INT) {
    *value = list_of(reader, LN_INT64, &ln_scalar_shape, &proto->i);
  } else if (given == LN_ATTRIBUTE_STRING) {
    *value = list_of(reader, LN_STRING, &ln_scalar_shape, &proto->s);
  } else if (given == LN_ATTRIBUTE_FLOATS) {
    *value = list_of(reader, LN_FLOAT32, LN_SHAPE(proto->n_floats), proto->floats);
  } else if (given == LN_ATTRIBUTE_INTS) {
    *value = list_of(reader, LN_INT64, LN_SHAPE(proto->n_ints), proto->ints);
  } else if (given == LN_ATTRIBUTE_STRINGS) {
    *value = list_of(reader, LN_STRING, LN_SHAPE(proto->n_strings), proto->strings);
  } else if (given == LN_ATTRIBUTE_TENSOR && proto->t) {
    *value = ln_read_tensor(reader, proto->t);
  } else if (given == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__SPARSE_TENSOR &&
             proto->sparse_tensor) {
    *kind = LN_ATTRIBUTE_TENSOR;
    *value = ln_read_sparse_tensor(reader, proto->sparse_tensor);
  } else {
    *kind = LN_ATTRIBUTE_OTHER;
    *value = NULL;
    return true;
  }
  return *value;
}
