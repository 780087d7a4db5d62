// Copies rows that are chosen by index.
#ifndef LN_CPU_MOVE_KERNELS_GATHER_H
#define LN_CPU_MOVE_KERNELS_GATHER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// to[table][i] = from[table][rows[i]], where each of these is `row_bytes` long.
typedef struct {
  void *to;
  const void *from;
  size_t tables, table_rows, row_bytes;
  const size_t *rows;
  size_t row_count;
} ln_row_gather;

// The output is not empty. Shares the work between threads.
void ln_gather(const ln_row_gather *work);

// Copies the indices, and returns whether all lie in [0, size).
bool ln_narrow_indices(size_t *to, const int64_t *indices, size_t count, size_t size);

// Replaces positions[i] with first + i * step + positions[i] * stride.
void ln_place_elements(size_t *positions, size_t count, size_t first, size_t step, size_t stride);

#endif
