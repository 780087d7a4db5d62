// How an operator is written once for every type: its numbers are widened to 64 bits.
#ifndef LN_OPS_MATH_WIDE_H
#define LN_OPS_MATH_WIDE_H

#include "device/cpu/broadcast.h"
#include "device/cpu/elementwise/compare.h"
#include "ops/epilogue.h"

// Signed arithmetic that may overflow is done on `u`, where it wraps.
typedef union {
  double f;
  int64_t i;
  uint64_t u;
} ln_number;

// float64, uint64 or int64: the one that holds every value of `type`.
ln_type ln_wide_type(ln_type type);

// The elements of a tensor without gaps, in their order in memory, until the operator returns.
// They may be the tensor's own.
const ln_number *ln_widened(ln_call *call, const ln_tensor *tensor, ln_type wide);
// Makes an output of `type` from the elements of a dense tensor, or NULL from a failed call.
bool ln_output_converted(ln_call *call, size_t index, ln_tensor *tensor, ln_type type);

// How `a` compares with `b`: one of the outcomes of device/cpu/elementwise/compare.h.
static inline __attribute__((always_inline)) unsigned ln_number_order(ln_number a, ln_number b,
                                                                      ln_type wide) {
  return 1U << (wide == LN_FLOAT64 ? LN_OUTCOME_BIT(a.f, b.f)
                : wide == LN_INT64 ? LN_OUTCOME_BIT(a.i, b.i)
                                   : LN_OUTCOME_BIT(a.u, b.u));
}

// ---- Elementwise operators

// Computes `count` adjacent elements of the output. May run on any thread.
typedef void ln_row_function(const void *context, void *out, const ln_row *in, size_t count);

// Makes output 0 a row at a time, from up to three inputs, broadcast.
bool ln_map_rows(ln_call *call, ln_tensor *const *inputs, size_t input_count, ln_type type,
                 ln_row_function *function, const void *context);

typedef struct ln_wide_map ln_wide_map;
struct ln_wide_map {
  // Replaces each of `a` with the result for it and its `b`. May run on any thread.
  void (*function)(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count);
  const void *context;
  ln_tensor *inputs[2]; // the second may be NULL
  ln_type type;         // of the output; results for a bool are integers
  ln_type wide;         // what the inputs become; if unset, the wide type of the first
};

// Makes output 0.
bool ln_map_wide(ln_call *call, ln_wide_map *map);

#endif
