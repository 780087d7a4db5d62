// The product of a few float32 rows with 8-bit weights, which are read where they lie.
#ifndef LN_CPU_GEMM_BYTES_H
#define LN_CPU_GEMM_BYTES_H

#include "core/memory.h"

// In floats: a row of A as ln_byte_dots reads it.
static inline size_t ln_byte_dots_row_size(size_t k) { return ln_round_up(k, 16); }

// Whether sum(a * w) - zero * sum(a) can stand for sum(a * (w - zero)), for 8-bit w. It cannot if
// either sum could be infinite.
bool ln_may_factor_zero(const float *a, size_t count);

typedef struct {
  float *prepared;
  float sum;
  float unit; // if not 0, `prepared` holds whole numbers of these
} ln_byte_row;

// Fills `row`, whose `prepared` is set. `is_offset` says that no zero point is near the lowest
// byte.
void ln_byte_dots_prepare(ln_byte_row *row, const float *a, size_t k, bool is_offset);
// c[j] is the dot product of the row with row j of B [n, k], whose bytes are unsigned once they are
// xor-ed with `flip`.
void ln_byte_dots(float *c, const ln_byte_row *row, const uint8_t *b, size_t k, size_t n,
                  uint8_t flip);

#endif
