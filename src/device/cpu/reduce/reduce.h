// float32 reductions over the middle axis of a dense [outer, length, inner] array.
#ifndef LN_CPU_REDUCE_H
#define LN_CPU_REDUCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  size_t outer, length, inner;
} ln_lines;

// A NaN makes the maximum and the minimum NaN.
typedef enum { LN_FOLD_SUM, LN_FOLD_SQUARES, LN_FOLD_MAX, LN_FOLD_MIN } ln_fold;

// Writes [outer, inner]. No size is zero. Both share the work between threads.
void ln_reduce_f32(float *out, const float *x, ln_lines lines, ln_fold fold);
// The position of the first, or else the last, maximum or minimum.
void ln_locate_f32(int64_t *out, const float *x, ln_lines lines, ln_fold fold, bool last);

#endif
