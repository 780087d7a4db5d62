// com.microsoft's MurmurHash3: the 32-bit hash of each element's bytes.
#include <string.h>

#include "ops/op.h"

static uint32_t rotate(uint32_t bits, unsigned by) { return bits << by | bits >> (32 - by); }

static uint32_t murmur3(const char *bytes, size_t size, uint32_t hash) {
  for (size_t at = 0; at < size; at += 4) {
    uint32_t word = 0;
    memcpy(&word, bytes + at, ln_min(4, size - at));
    hash ^= rotate(word * 0xCC9E2D51, 15) * 0x1B873593;
    if (size - at >= 4) hash = rotate(hash, 13) * 5 + 0xE6546B64;
  }
  hash ^= (uint32_t)size;
  hash = (hash ^ hash >> 16) * 0x85EBCA6B;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35;
  return hash ^ hash >> 16;
}

typedef struct {
  uint32_t seed;
  ln_type type;
} hash_params;

static bool configure(ln_config *config, void *params) {
  *(hash_params *)params =
      (hash_params){.seed = (uint32_t)ln_attr_int(config, "seed", 0),
                    .type = ln_attr_int(config, "positive", 1) == 1 ? LN_UINT32 : LN_INT32};
  return true;
}

static bool hash_elements(ln_call *call) {
  const hash_params *params = call->params;
  const ln_tensor *x = call->in[0];
  ln_tensor *y = ln_output(call, 0, params->type, &x->shape);
  for (size_t i = 0; y && i < y->count; i++) {
    size_t size = ln_type_size(x->type);
    const char *bytes = (const char *)x->data + i * size;
    if (x->type == LN_STRING) {
      const ln_string *string = ((ln_string *const *)x->data)[i];
      bytes = ln_string_text(string);
      size = ln_string_size(string);
    }
    ((uint32_t *)y->data)[i] = murmur3(bytes, size, params->seed);
  }
  return y;
}

LN_FAMILY(hash, LN_OP(MurmurHash3, 1, LN_LATEST, "T", hash_elements, .domain = LN_MICROSOFT,
                      .types = LN_INDICES | LN_TYPE(UINT32) | LN_TYPE(UINT64) | LN_TYPE(FLOAT32) |
                               LN_TYPE(FLOAT64) | LN_TYPE(STRING),
                      LN_PARAMS(hash_params, configure)));
