// What the files that implement the map job share: a loop that calls a function on each row of the
// broadcast inputs, and one that first converts them to a 64-bit type.
#ifndef LN_CPU_ELEMENTWISE_MAP_H
#define LN_CPU_ELEMENTWISE_MAP_H

#include "device/cpu/elementwise/kernels/compare.h"
#include "device/jobs/map.h"

// Computes `count` adjacent elements of the result. May run on any thread.
typedef void ln_row_function(const void *context, void *out, const ln_row *in, size_t count);

// Computes the job's result.
bool ln_map_rows(ln_call *call, const ln_map_job *job, ln_row_function *function,
                 const void *context);

typedef struct ln_wide_map ln_wide_map;
struct ln_wide_map {
  const ln_map_job *job; // of one or two inputs
  // Replaces each of `a` with the result for it and its `b`: for a bool, an integer. May run on any
  // thread.
  void (*function)(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count);
  void *context;
  ln_type wide; // what the inputs become; if unset, the wide type of the first
};

// Computes the job's result.
bool ln_map_wide(ln_call *call, ln_wide_map *map);

// Each implements one of the lists of kinds in device/jobs/map.h.
bool ln_map_arithmetic(ln_call *call, const ln_map_job *job);
bool ln_map_compare_or_select(ln_call *call, const ln_map_job *job);
bool ln_map_fallback(ln_call *call, const ln_map_job *job);

#endif
