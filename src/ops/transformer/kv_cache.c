// Updates GroupQueryAttention's KV cache where plain appending will not do: it quantises new keys
// and values, and drops the positions that have left a sliding window.
#include "ops/transformer/kv_cache.h"

bool ln_configure_cache(const ln_config *config, ln_cache_format *format) {
  static const char scalings[] = "NONE PER_TENSOR PER_CHANNEL";
  format->scalings[0] = (ln_cache_scaling)ln_attr_choice(config, "k_quant_type", scalings);
  format->scalings[1] = (ln_cache_scaling)ln_attr_choice(config, "v_quant_type", scalings);
  format->bits = ln_attr_size(config, "kv_cache_bit_width", 0, 0, 8);
  if ((format->scalings[0] || format->scalings[1]) && format->bits != 4 && format->bits != 8) {
    return ln_invalid("a quantised cache needs a kv_cache_bit_width of 4 or 8");
  }
  if (!ln_attr_size(config, "sliding_window_cache", 0, 0, 1)) return true;
  int64_t window = ln_attr_int(config, "local_window_size", -1);
  if (window <= 0 || window > INT32_MAX) {
    return ln_fail(LN_UNSUPPORTED, "sliding_window_cache = 1 needs a positive local_window_size");
  }
  format->window = (size_t)window;
  return ln_refuse_attribute(config, "qk_output", 0) && ln_refuse_attribute(config, "causal", 1);
}

// ---- Quantisation. `which` is 0 for the keys, and 1 for the values.

// New keys or values as the cache holds them.
static ln_tensor *encode(ln_call *call, const ln_cache *cache, size_t which, ln_tensor *added) {
  ln_cache_scaling scaling = cache->format->scalings[which];
  const ln_tensor *past = cache->past[which], *scale = cache->scales[which];
  if (!scaling) return ln_expect_type(past, "the past", LN_FLOATS) ? added : NULL;
  const char *name = which ? "v_scale" : "k_scale";
  size_t per_byte = 8 / cache->format->bits;
  ln_shape shape = added->shape;
  if (!scale || shape.dims[3] % per_byte) {
    ln_error_set(LN_RUN_FAILED, "a quantised cache needs %s", scale ? "an even head size" : name);
    return NULL;
  }
  ln_type type = past ? past->type : per_byte == 2 ? LN_UINT8 : LN_INT8;
  if (!ln_expect_type(past, "the past",
                      per_byte == 2 ? LN_TYPE(UINT8) : LN_QUANTIZED_KV_TYPES & ~LN_TYPE(UINT8)) ||
      !ln_expect_count(scale, name,
                       scaling == LN_SCALED_BY_CHANNEL ? shape.dims[1] * shape.dims[3] : 1)) {
    return NULL;
  }
  ln_tensor *numbers = ln_temporary(call, LN_FLOAT32, &shape);
  shape.dims[3] /= per_byte;
  ln_tensor *quantized = ln_temporary(call, type, &shape);
  if (!(added = ln_as_type(call, added, LN_FLOAT32)) || !numbers || !quantized) return NULL;
  ln_kv_quantize_job job = {
      .numbers = numbers, .quantized = quantized, .scales = scale, .quantizes = true};
  return !quantized->count || (ln_tensor_copy(numbers, added) && ln_run_kv_quantize(call, &job))
             ? quantized
             : NULL;
}

// ---- The sliding window

// How many of a sequence's positions the cache holds. Once it is full, it drops all that lie
// outside the window at once.
static size_t resident_count(size_t positions, size_t room, size_t window) {
  if (positions <= room) return positions;
  return window + (positions - room - 1) % (room - window + 1);
}

// Copies for one sample the columns of a bias from `first` on.
static bool shift_bias(ln_call *call, ln_tensor *shifted, ln_tensor *bias, size_t sample,
                       size_t first, size_t keys) {
  if (bias->shape.dims[3] < first + keys) {
    return ln_reject("attention_bias has %zu keys, expected %zu", bias->shape.dims[3],
                     first + keys);
  }
  if (bias->shape.dims[0] != 1) bias = ln_slice_axis(call, bias, 0, sample, 1);
  ln_tensor *from = ln_slice_axis(call, bias, 3, first, keys);
  ln_tensor *to = ln_slice_axis(call, ln_slice_axis(call, shifted, 0, sample, 1), 3, 0, keys);
  return from && to && ln_tensor_copy(to, from);
}

// The rows of the present, which are as many as those of the past. But a cache that stays in the
// engine may start empty, and then grows with its text until it holds a window.
static bool find_capacity(const ln_call *call, const ln_cache *cache, size_t *capacity) {
  size_t window = cache->format->window, held = *capacity, longest = 0;
  if (held >= window) return true;
  for (size_t i = 0; i < cache->batch; i++) {
    longest = ln_max(longest, cache->steps[i].kept);
    *capacity = ln_max(*capacity, ln_min(cache->spans[i].keys, window));
  }
  // A run that computes only logits from such a cache has no use for the present.
  bool may_grow = call->is_kept || !(ln_wants(call, 1) || ln_wants(call, 2));
  return (may_grow && longest == held) ||
         ln_reject("the past has %zu rows, too few for a window of %zu", held, window);
}

// Makes all positions count from the first row that the past still holds. Returns the steps that
// leave, of the past and the new rows together, those that stay.
static ln_cache_step *slide(ln_call *call, ln_cache *cache, size_t room, size_t added,
                            ln_tensor **bias) {
  size_t window = cache->format->window;
  cache->total = room + added;
  ln_tensor *whole_bias = *bias;
  if (whole_bias) {
    if (!ln_expect_rank(whole_bias, "attention_bias", 4, 4)) return NULL;
    ln_shape shape = whole_bias->shape;
    if (shape.dims[0] != 1) shape.dims[0] = cache->batch;
    if (!ln_expect_shape(whole_bias, "attention_bias", &shape)) return NULL;
    shape.dims[0] = cache->batch;
    shape.dims[3] = cache->total;
    *bias = ln_temporary(call, whole_bias->type, &shape);
    if (!ln_fill_with_zeros(call, *bias)) return NULL;
  }
  ln_cache_step *evictions = ln_scratch(call, cache->batch, sizeof *evictions);
  for (size_t i = 0; evictions && i < cache->batch; i++) {
    ln_attention_span *span = cache->spans + i;
    size_t staying = resident_count(span->keys, room, window);
    size_t gone = cache->steps[i].kept - resident_count(cache->steps[i].kept, room, window);
    cache->steps[i].kept -= gone;
    *span = (ln_attention_span){.keys = span->keys - gone, .position = span->position - gone};
    evictions[i] = (ln_cache_step){.first = span->keys - staying, .kept = staying};
    if (whole_bias && !shift_bias(call, *bias, whole_bias, i, gone, span->keys)) return NULL;
  }
  return evictions;
}

bool ln_cache_appends(const ln_cache *cache, const ln_tensor *keys) {
  if (cache->format->window) return false;
  for (size_t which = 0; which < 2; which++) {
    const ln_tensor *past = cache->past[which];
    if (cache->format->scalings[which] ||
        !ln_steps_append(past, cache->steps, cache->batch, keys->shape.dims[2], cache->total) ||
        !ln_type_in(past->type, LN_FLOATS)) {
      return false;
    }
  }
  return true;
}

bool ln_cache_slides(const ln_call *call, const ln_cache *cache, const ln_tensor *keys) {
  const ln_cache_format *format = cache->format;
  if (!format->window || !call->is_kept || format->scalings[0] || format->scalings[1]) return false;
  for (size_t which = 0; which < 2; which++) {
    const ln_tensor *past = cache->past[which];
    if (!past || past->shape.rank != 4 || !ln_type_in(past->type, LN_FLOATS)) return false;
    for (size_t i = 0; i < cache->batch; i++) {
      size_t before = cache->steps[i].kept;
      if (past->shape.dims[2] != ln_min(before, format->window) ||
          cache->spans[i].keys != before + keys->shape.dims[2]) {
        return false;
      }
    }
  }
  return true;
}

bool ln_evict_from_presents(ln_call *call, size_t window) {
  for (size_t i = 1; i <= 2 && i < call->output_count; i++) {
    size_t rows = call->out[i]->shape.dims[2];
    if (rows > window &&
        !ln_output_share(call, i, ln_slice_axis(call, call->out[i], 2, rows - window, window)))
      return false;
  }
  return true;
}

bool ln_advance_cache(ln_call *call, ln_cache *cache, ln_tensor *added[2], ln_tensor **bias) {
  ln_tensor *const *past = cache->past;
  if (!past[0] != !past[1]) return ln_reject("past_key and past_value must come together");
  if (!ln_expect_rank(past[0], "past_key", 4, 4)) return false;
  size_t held = past[0] ? past[0]->shape.dims[2] : 0, length = added[0]->shape.dims[2];
  const ln_cache_step *evictions = NULL;
  if (cache->format->window &&
      !(find_capacity(call, cache, &held) && (evictions = slide(call, cache, held, length, bias))))
    return false;
  size_t room = ln_max(held, cache->total);
  for (size_t i = 0; i < cache->batch; i++) room = ln_max(room, cache->steps[i].kept + length);
  for (size_t which = 0; which < 2; which++) {
    ln_tensor *quantized = encode(call, cache, which, added[which]);
    ln_tensor *joined = ln_update_cache(call, past[which], quantized, cache->steps, room, false);
    ln_tensor *present = joined;
    if (joined && evictions) {
      ln_tensor *nothing = ln_slice_axis(call, quantized, 2, 0, 0);
      present = ln_update_cache(call, joined, nothing, evictions, held, false);
    }
    if (!ln_output_share(call, 1 + which, present)) return false;
    added[which] = ln_slice_axis(call, joined, 2, 0, cache->total);
  }
  return !ln_failed();
}
