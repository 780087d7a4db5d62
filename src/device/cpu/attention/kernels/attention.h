// The interface of the attention kernels, which compute softmax(Q * K^T * scale + masks) * V for a
// list of heads. With grouped-query attention, the heads of a group share their keys and values.
//
// No kernel ever holds the whole matrix of scores, and each skips the keys that a causal or sliding
// window hides.
#ifndef LN_CPU_ATTENTION_KERNELS_ATTENTION_H
#define LN_CPU_ATTENTION_KERNELS_ATTENTION_H

#include "device/jobs/attention.h"

typedef struct {
  void *data[LN_MATRIX_COUNT];
  ln_attention_span span;
  float sink; // or minus infinity
} ln_attention_head;

// How the keys or the values are held. With scales, they are quantised as in quantized_cache.h. In
// any type but float32, a head's rows lie end to end.
typedef struct {
  ln_type type;
  const float *scales;
  size_t heads; // of a sample
  bool by_channel;
} ln_cache_form;

typedef struct {
  const ln_attention_head *heads;
  ln_attention_sizes sizes;
  ln_attention_settings settings;
  struct {
    ptrdiff_t row, column;
  } strides[LN_MATRIX_COUNT];
  ln_cache_form caches[2];
} ln_attention;

typedef struct {
  size_t begin, end;
} ln_key_range;

// The keys that a query sees. Neither bound falls as `query` rises.
ln_key_range ln_attention_visible(const ln_attention *work, ln_attention_span span, size_t query);

// The float32 kernels hold only some rows of scores at a time, and share the work between threads.
// There is at least one head and one query. They fail only for lack of memory.

// Whether there are so few queries that the keys and values are best read where they lie, and can
// be.
bool ln_attention_suits_decode(const ln_attention *work);
bool ln_attention_decode(const ln_attention *work);
bool ln_attention_prefill(const ln_attention *work);
// For float64.
bool ln_attention_f64(const ln_attention *work);

#endif
