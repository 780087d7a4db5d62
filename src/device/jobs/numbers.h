// Lets a rare job be written once for every element type: it widens its numbers to float64, int64
// or uint64, computes on those, and narrows the results.
#ifndef LN_JOBS_NUMBERS_H
#define LN_JOBS_NUMBERS_H

#include "core/type.h"

// Signed arithmetic that may overflow is done on `u`, where it wraps.
typedef union {
  double f;
  int64_t i;
  uint64_t u;
} ln_number;

// float64, uint64 or int64: the one that holds every value of `type`.
static inline ln_type ln_wide_type(ln_type type) {
  if (ln_type_in(type, LN_FLOATS | LN_MINIFLOATS)) return LN_FLOAT64;
  return type == LN_UINT64 ? LN_UINT64 : LN_INT64;
}

// A comparison is the set of outcomes for which it holds. Anything is unordered with NaN.
enum { LN_UNORDERED = 1, LN_LESS = 2, LN_GREATER = 4, LN_EQUAL = 8 };
// The number of the bit for how `a` compares with `b`.
#define LN_OUTCOME_BIT(a, b) (((a) <= (b)) + 2 * ((a) >= (b)))

// The outcome of comparing `a` with `b`.
static inline __attribute__((always_inline)) unsigned ln_number_order(ln_number a, ln_number b,
                                                                      ln_type wide) {
  return 1U << (wide == LN_FLOAT64 ? LN_OUTCOME_BIT(a.f, b.f)
                : wide == LN_INT64 ? LN_OUTCOME_BIT(a.i, b.i)
                                   : LN_OUTCOME_BIT(a.u, b.u));
}

#endif
