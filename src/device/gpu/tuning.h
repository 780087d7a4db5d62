// The choices that depend on the adapter, in one table. Jobs read these, and never the adapter's
// traits themselves. wasm/api/gpu/traits.ts finds the traits, and tests/support/gpu.js forces them.
#ifndef LN_GPU_TUNING_H
#define LN_GPU_TUNING_H

#include "linnet.h"

typedef struct {
  // Whether reductions exchange values within subgroups, and not through workgroup memory alone.
  bool uses_subgroups;
  // Whether 8-bit sums use dot4I8Packed.
  bool uses_packed_dots;
  // The workgroup memory that a shader should stay within, where it has a choice.
  size_t workgroup_bytes;
} ln_gpu_tuning;

extern ln_gpu_tuning ln_tuning;

ln_gpu_tuning ln_tuning_for(const ln_gpu_limits *adapter);

#endif
