// Copies rows that are chosen by index.
#ifndef LN_CPU_GATHER_H
#define LN_CPU_GATHER_H

#include <stddef.h>

// to[table][i] = from[table][rows[i]], where each of these is `row_bytes` long.
typedef struct {
  void *to;
  const void *from;
  size_t tables, table_rows, row_bytes;
  const size_t *rows;
  size_t row_count;
} ln_row_gather;

// The output is not empty. Shares the work between threads.
void ln_gather(const ln_row_gather *job);

#endif
