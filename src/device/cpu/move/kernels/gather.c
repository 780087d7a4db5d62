// Copies rows by index, with a loop of its own for each small row size. It also holds the index
// arithmetic that the compiler can vectorise.
#include "device/cpu/move/kernels/gather.h"

#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/vector/simd.h"

LN_INLINE void copy_rows(char *to, const char *table, const size_t *rows, size_t count,
                         size_t bytes) {
  LN_SCALAR for (size_t i = 0; i < count; i++)
      memcpy(to + i * bytes, table + rows[i] * bytes, bytes);
}

static void gather_part(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_row_gather *work = context;
  size_t bytes = work->row_bytes, table = begin / work->row_count, first = begin % work->row_count;
  for (; begin < end; table++, first = 0) {
    size_t count = ln_min(end - begin, work->row_count - first);
    char *to = (char *)work->to + begin * bytes;
    const char *from = (const char *)work->from + table * work->table_rows * bytes;
    switch (bytes) {
      case 1: copy_rows(to, from, work->rows + first, count, 1); break;
      case 2: copy_rows(to, from, work->rows + first, count, 2); break;
      case 4: copy_rows(to, from, work->rows + first, count, 4); break;
      case 8: copy_rows(to, from, work->rows + first, count, 8); break;
      default: copy_rows(to, from, work->rows + first, count, bytes);
    }
    begin += count;
  }
}

void ln_gather(const ln_row_gather *work) {
  assert(work->tables && work->row_count);
  ln_parallel(work->tables * work->row_count, 2 + work->row_bytes / 16, gather_part, work);
}

bool ln_narrow_indices(size_t *restrict to, const int64_t *restrict indices, size_t count,
                       size_t size) {
  uint64_t signs = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t index = (uint64_t)indices[i];
    signs |= index | ((uint64_t)size - 1 - index);
    to[i] = (size_t)index;
  }
  return !(signs >> 63);
}

void ln_place_elements(size_t *positions, size_t count, size_t first, size_t step, size_t stride) {
  for (size_t i = 0; i < count; i++) positions[i] = first + i * step + positions[i] * stride;
}
