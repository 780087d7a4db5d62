// Works out an adapter's choices from its limits and traits.
#include "device/gpu/tuning.h"

ln_gpu_tuning ln_tuning;

ln_gpu_tuning ln_tuning_for(const ln_gpu_limits *adapter) {
  // Safari and Firefox have one invocation clear all of a workgroup's memory before the rest start.
  enum { QUICKLY_CLEARED_BYTES = 6 * 1024 };
  return (ln_gpu_tuning){
      .uses_subgroups = adapter->has_subgroups,
      .uses_packed_dots = adapter->has_byte_dots,
      .workgroup_bytes =
          adapter->clears_workgroups_serially ? QUICKLY_CLEARED_BYTES : adapter->workgroup_bytes,
  };
}
