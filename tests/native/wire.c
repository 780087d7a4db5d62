#include "native/wire.h"

#include <string.h>

#include "core/tensor.h"
#include "native/host.h"

uint32_t wire_take_word(wire *from) {
  uint32_t word;
  REQUIRE(from->end - from->at >= 4);
  memcpy(&word, from->at, sizeof word);
  from->at += sizeof word;
  return word;
}

wire wire_take_bytes(wire *from) {
  size_t size = wire_take_word(from);
  REQUIRE(size <= (size_t)(from->end - from->at));
  from->at += size;
  return (wire){from->at - size, from->at};
}

static bool take_elements(wire *from, ln_model *model, ln_tensor *value) {
  if (ln_type_in(value->type, LN_CONTAINERS)) {
    for (size_t i = 0; i < value->count; i++) {
      if (!(ln_tensor_items(value)[i] = wire_take_value(from, model))) return false;
    }
  } else if (value->type == LN_STRING) {
    for (size_t i = 0; i < value->count; i++) {
      wire text = wire_take_bytes(from);
      ln_string *string = ln_run_new_string(model, text.end - text.at);
      if (!string) return false;
      memcpy(string->bytes, text.at, string->size);
      ((ln_string **)value->data)[i] = string;
    }
  } else {
    wire raw = wire_take_bytes(from);
    REQUIRE((size_t)(raw.end - raw.at) == ln_tensor_raw_bytes(value));
    memcpy(value->data, raw.at, raw.end - raw.at);
    ln_tensor_decode(value);
  }
  return true;
}

ln_tensor *wire_take_value(wire *from, ln_model *model) {
  ln_type type = wire_take_word(from);
  size_t rank = wire_take_word(from), dims[LN_MAX_RANK];
  REQUIRE(rank <= LN_MAX_RANK);
  for (size_t i = 0; i < rank; i++) dims[i] = wire_take_word(from);
  ln_tensor *value = ln_tensor_create(type, rank, dims);
  if (!value || take_elements(from, model, value)) return value;
  ln_tensor_release(value);
  return NULL;
}

void wire_put_word(FILE *to, size_t word) {
  REQUIRE(fwrite(&(uint32_t){(uint32_t)word}, sizeof(uint32_t), 1, to) == 1);
}

void wire_put_bytes(FILE *to, const void *bytes, size_t size) {
  wire_put_word(to, size);
  REQUIRE(fwrite(bytes, 1, size, to) == size);
}

bool wire_put_value(FILE *to, const ln_tensor *value) {
  REQUIRE(value->layout == LN_DENSE);
  wire_put_word(to, value->type);
  wire_put_word(to, ln_tensor_rank(value));
  for (size_t i = 0; i < ln_tensor_rank(value); i++) wire_put_word(to, ln_tensor_dims(value)[i]);

  if (ln_type_in(value->type, LN_CONTAINERS)) {
    for (size_t i = 0; i < value->count; i++) {
      if (!wire_put_value(to, ln_tensor_items(value)[i])) return false;
    }
  } else if (value->type == LN_STRING) {
    ln_string *const *strings = value->data;
    for (size_t i = 0; i < value->count; i++) {
      wire_put_bytes(to, ln_string_text(strings[i]), ln_string_size(strings[i]));
    }
  } else if (ln_type_bits(value->type) < 8) {
    ln_tensor *raw = ln_tensor_encode(value);
    if (!raw) return false;
    wire_put_bytes(to, raw->data, raw->count);
    ln_tensor_release(raw);
  } else {
    wire_put_bytes(to, value->data, ln_tensor_bytes(value));
  }
  return true;
}
