// Checks an index of a gather or a scatter, and resolves a negative one.
#include "device/jobs/movement.h"

bool ln_resolve_index(int64_t index, size_t size, size_t *resolved) {
  uint64_t position = (uint64_t)index + (index < 0 ? size : 0);
  *resolved = (size_t)position;
  return position < size || ln_fail(LN_RUN_FAILED, LN_BAD_INDEX, (long long)index, size);
}
