// A hash table with open addressing and linear probing, whose keys are the elements of an
// attribute.
#include "ops/text/lookup.h"

#include <math.h>
#include <string.h>

#include "core/table.h"

typedef struct {
  const void *bytes;
  size_t size;
  union {
    int64_t integer;
    double real;
  } number;
} element;

// Equal values get equal bytes.
static void read_element(element *read, ln_type key_type, const ln_tensor *tensor, size_t index) {
  read->bytes = &read->number;
  read->size = sizeof read->number;
  if (key_type == LN_STRING) {
    read->bytes = ln_string_text(ln_string_at(tensor, index));
    read->size = ln_string_size(ln_string_at(tensor, index));
  } else if (ln_type_in(key_type, LN_FLOATS)) {
    double value = ln_float_at(tensor, index);
    read->number.real = isnan(value) ? NAN : value == 0 ? 0 : value;
  } else {
    read->number.integer = ln_int_at(tensor, index);
  }
}

static uint32_t *probe(const ln_lookup *lookup, const ln_tensor *input, size_t first,
                       size_t stride) {
  ln_type type = lookup->keys->type;
  element given, key;
  uint32_t hash = 0;
  for (size_t i = 0; i < lookup->width; i++) {
    read_element(&given, type, input, first + i * stride);
    hash = hash * 31 + ln_hash(given.bytes, given.size);
  }
  for (;; hash++) {
    uint32_t *slot = &lookup->slots[hash & lookup->mask];
    bool equal = true;
    for (size_t i = 0; *slot && equal && i < lookup->width; i++) {
      read_element(&given, type, input, first + i * stride);
      read_element(&key, type, lookup->keys, lookup->first + (*slot - 1) * lookup->width + i);
      equal = given.size == key.size && !memcmp(given.bytes, key.bytes, key.size);
    }
    if (equal) return slot;
  }
}

bool ln_lookup_index(ln_lookup *lookup, ln_arena *arena) {
  while (lookup->mask / 2 < lookup->count) lookup->mask = lookup->mask * 2 + 1;
  lookup->slots = ln_arena_alloc(arena, ln_size_add(lookup->mask, 1), sizeof(uint32_t));
  for (size_t i = 0; lookup->slots && i < lookup->count; i++) {
    *probe(lookup, lookup->keys, lookup->first + i * lookup->width, 1) = (uint32_t)i + 1;
  }
  return lookup->slots;
}

bool ln_lookup_build(ln_lookup *lookup, ln_arena *arena, const ln_tensor *keys) {
  if (!keys) return false;
  *lookup = (ln_lookup){.keys = keys, .first = 0, .width = 1, .count = keys->count};
  return ln_lookup_index(lookup, arena);
}

bool ln_lookup_accepts(const ln_lookup *lookup, const ln_tensor *input) {
  bool strings = lookup->keys->type == LN_STRING;
  return ln_expect_type(input, "X", strings ? LN_TYPE(STRING) : LN_NUMBERS);
}

size_t ln_lookup_find(const ln_lookup *lookup, const ln_tensor *input, size_t first,
                      size_t stride) {
  return (size_t)*probe(lookup, input, first, stride) - 1;
}

ln_tensor *ln_attr_ints_or_strings(const ln_config *config, const char *ints, const char *strings) {
  ln_tensor *numbers = ln_attr_ints(config, ints), *words = ln_attr_strings(config, strings);
  if (!numbers && !words) {
    ln_error_set(LN_INVALID_MODEL, "attribute '%s' or '%s' is needed", ints, strings);
  }
  return words && (words->count || !numbers) ? words : numbers;
}
