// Copies between strided arrays: behind every transpose, slice, broadcast and concatenation.
#ifndef LN_CPU_MOVE_KERNELS_COPY_H
#define LN_CPU_MOVE_KERNELS_COPY_H

#include "core/shape.h"

// Strides count elements, and those of the source may be zero or negative. Elements are 1, 2, 4, 8
// or 16 bytes. Shares the work between threads.
void ln_copy_strided(void *to, const ptrdiff_t *to_strides, const void *from,
                     const ptrdiff_t *from_strides, const ln_shape *shape, size_t element_size);

// Copies `count` runs of `bytes` each. Steps count bytes. Runs on the calling thread.
void ln_copy_runs(void *to, ptrdiff_t to_step, const void *from, ptrdiff_t from_step, size_t count,
                  size_t bytes);

// Writes the transpose of a matrix of 4-byte elements. Runs on the calling thread.
void ln_transpose_x32(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                      size_t rows, size_t columns);

#endif
