// What the decode and prefill kernels share. A row is one query of one head. The heads of a group
// share their keys, and their rows are ordered query by query, so that a block of rows sees only a
// narrow range of keys under a causal mask.
#ifndef LN_CPU_ATTENTION_KERNELS_ATTENTION_ROWS_H
#define LN_CPU_ATTENTION_KERNELS_ATTENTION_ROWS_H

#include "device/cpu/attention/kernels/attention.h"

static inline ptrdiff_t offset_of(const ln_attention *work, size_t matrix, size_t row,
                                  size_t column) {
  return (ptrdiff_t)row * work->strides[matrix].row +
         (ptrdiff_t)column * work->strides[matrix].column;
}

static inline float *float_at(const ln_attention *work, const ln_attention_head *head,
                              size_t matrix, size_t row, size_t column) {
  return (float *)head->data[matrix] + offset_of(work, matrix, row, column);
}

static inline bool ln_has_narrow_cache(const ln_attention *work) {
  return work->caches[0].type != LN_FLOAT32 || work->caches[1].type != LN_FLOAT32;
}

typedef struct {
  const float *data;
  ptrdiff_t row, column; // strides
} ln_cache_rows;

// `count` of a group's keys or values, from `first` on. Narrow ones are widened into `room`.
ln_cache_rows ln_read_cache(const ln_attention *work, const ln_attention_head *group, size_t matrix,
                            size_t first, size_t count, float *room);
// Writes `count` rows of a group's queries, from `first` on, times the scale.
void ln_scale_queries(const ln_attention *work, const ln_attention_head *group, size_t first,
                      size_t count, float *to);
// The keys that any of those rows sees.
ln_key_range ln_keys_used(const ln_attention *work, const ln_attention_head *group, size_t first,
                          size_t count);
// Turns the `scored` part of a row into weights, and returns the factor that normalises them.
float ln_attention_softmax(const ln_attention *work, const ln_attention_head *head, size_t query,
                           ln_key_range scored, float *row);

#endif
