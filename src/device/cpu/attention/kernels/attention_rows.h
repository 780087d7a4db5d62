// What the float32 attention kernels share. A row is one query of one head. The rows of a group,
// which share keys, run query by query, so that a block of them sees a narrow window of keys.
#ifndef LN_CPU_ATTENTION_KERNELS_ATTENTION_ROWS_H
#define LN_CPU_ATTENTION_KERNELS_ATTENTION_ROWS_H

#include "device/cpu/attention/kernels/attention.h"

static inline ptrdiff_t offset_of(const ln_attention *job, size_t matrix, size_t row,
                                  size_t column) {
  return (ptrdiff_t)row * job->strides[matrix].row +
         (ptrdiff_t)column * job->strides[matrix].column;
}

static inline float *float_at(const ln_attention *job, const ln_attention_head *head, size_t matrix,
                              size_t row, size_t column) {
  return (float *)head->data[matrix] + offset_of(job, matrix, row, column);
}

// Writes `count` rows of a group's queries, from `first` on, times the scale.
void ln_scale_queries(const ln_attention *job, const ln_attention_head *group, size_t first,
                      size_t count, float *to);
// The keys that any of those rows sees.
ln_key_range ln_keys_used(const ln_attention *job, const ln_attention_head *group, size_t first,
                          size_t count);
// Turns the `scored` part of a row into weights, and returns the factor that normalises them.
float ln_weigh_scores(const ln_attention *job, const ln_attention_head *head, size_t query,
                      ln_key_range scored, float *row);

#endif
