// Finds a value among an attribute's, in constant time.
#ifndef LN_OPS_TEXT_LOOKUP_H
#define LN_OPS_TEXT_LOOKUP_H

#include "ops/op.h"

// Each key is `width` consecutive elements of `keys`, from element `first` on.
typedef struct {
  const ln_tensor *keys;
  size_t first, width, count;
  uint32_t *slots; // 0, or a key's number plus 1
  size_t mask;
} ln_lookup;

#define LN_NOT_FOUND SIZE_MAX

// Fills in the slots. Of equal keys the last one counts.
bool ln_lookup_index(ln_lookup *lookup, ln_arena *arena);
// Indexes each element of `keys`.
bool ln_lookup_build(ln_lookup *lookup, ln_arena *arena, const ln_tensor *keys);

// Fails unless both or neither of the keys and `input` are strings.
bool ln_lookup_accepts(const ln_lookup *lookup, const ln_tensor *input);
// The number of the key that equals elements first, first + stride, ... of `input`. Numbers are
// compared as floats if the keys are floats, where NaN equals NaN, and else as integers.
size_t ln_lookup_find(const ln_lookup *lookup, const ln_tensor *input, size_t first, size_t stride);

// The list in whichever of two attributes is present. Fails if neither is.
ln_tensor *ln_attr_ints_or_strings(const ln_config *config, const char *ints, const char *strings);

static inline const ln_string *ln_string_at(const ln_tensor *tensor, size_t index) {
  return ((ln_string *const *)tensor->data)[index];
}

#endif
