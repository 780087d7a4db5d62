// GroupQueryAttention's cache, which may be quantised, and may hold only a sliding window.
#ifndef LN_OPS_TRANSFORMER_KV_CACHE_H
#define LN_OPS_TRANSFORMER_KV_CACHE_H

#include "device/jobs/attention.h"
#include "ops/transformer/heads.h"

// The types of a quantised cache.
#define LN_QUANTIZED_KV_TYPES (LN_BYTES | LN_TYPE(FLOAT8E4M3FN))

typedef enum { LN_UNSCALED, LN_SCALED_BY_TENSOR, LN_SCALED_BY_CHANNEL } ln_cache_scaling;

typedef struct {
  size_t window;                // the positions that stay for sure, or 0 if all do
  size_t bits;                  // of a quantised number
  ln_cache_scaling scalings[2]; // of the keys and the values
} ln_cache_format;

bool ln_configure_cache(const ln_config *config, ln_cache_format *format);

typedef struct {
  const ln_cache_format *format;
  ln_tensor *const *past, *const *scales; // of the keys and the values
  size_t batch, total;                    // no sample has more than `total` keys
  // For each sample, counted from the start of its sequence.
  ln_attention_span *spans;
  ln_cache_step *steps;
} ln_cache;

// Whether a step only appends these keys, and as many values, as they are.
bool ln_cache_appends(const ln_cache *cache, const ln_tensor *keys);
// Whether a step of a kept sliding window can append in the same way, because its past holds
// exactly the window, or the whole text while that is shorter. Such a step copies nothing: it ends
// with ln_evict_from_presents, which makes outputs 1 and 2 views of their last rows.
bool ln_cache_slides(const ln_call *call, const ln_cache *cache, const ln_tensor *keys);
bool ln_evict_from_presents(ln_call *call, size_t window);
// Adds keys and values, and makes outputs 1 and 2. Replaces `added` with all that there is to
// attend to, and makes the spans and `*bias`, which may be NULL, count from its first row.
bool ln_advance_cache(ln_call *call, ln_cache *cache, ln_tensor *added[2], ln_tensor **bias);

#endif
