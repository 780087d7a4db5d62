// An attention job, as a list of heads.
#ifndef LN_CPU_ATTENTION_H
#define LN_CPU_ATTENTION_H

#include "device/jobs/attention.h"

typedef struct {
  void *data[LN_MATRIX_COUNT];
  ln_attention_span span;
  float sink; // or minus infinity
} ln_attention_head;

typedef struct {
  const ln_attention_head *heads;
  ln_attention_sizes sizes;
  ln_attention_settings settings;
  struct {
    ptrdiff_t row, column;
  } strides[LN_MATRIX_COUNT];
} ln_attention;

typedef struct {
  size_t begin, end;
} ln_key_range;

// The keys that a query sees. Neither bound falls as `query` rises.
ln_key_range ln_attention_visible(const ln_attention *job, ln_attention_span span, size_t query);

// Whether the keys and values of a head serve enough queries to be worth packing.
bool ln_attention_packs(const ln_attention *job);
// Holds only a few rows of scores at a time, and shares the work between threads. There is at
// least one head and one query. Fails only for lack of memory.
bool ln_attention_f32(const ln_attention *job);
// The plain path.
bool ln_attention_f64(const ln_attention *job);

#endif
