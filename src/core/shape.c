// Shape arithmetic, with NumPy's broadcasting rules and the engine's limits on rank and size.
#include "core/shape.h"

#include <stdio.h>

#include "core/error.h"
#include "core/memory.h"

const ln_shape ln_scalar_shape = {0};

size_t ln_shape_product(const ln_shape *shape, size_t first, size_t end) {
  size_t product = 1;
  for (size_t i = first; i < end; i++) product = ln_size_mul(product, shape->dims[i]);
  return product;
}

bool ln_shape_equal(const ln_shape *a, const ln_shape *b) {
  if (a->rank != b->rank) return false;
  for (size_t i = 0; i < a->rank; i++) {
    if (a->dims[i] != b->dims[i]) return false;
  }
  return true;
}

bool ln_shape_push(ln_shape *shape, int64_t dim) {
  if (dim < 0) return ln_fail(LN_RUN_FAILED, "dimension %lld is negative", (long long)dim);
  if (dim > (int64_t)LN_MAX_ELEMENTS) {
    return ln_fail(LN_LIMIT, "dimension %lld is over the limit of %zu", (long long)dim,
                   LN_MAX_ELEMENTS);
  }
  if (shape->rank == LN_MAX_RANK) {
    return ln_fail(LN_LIMIT, "a tensor's rank is over the limit of %d", LN_MAX_RANK);
  }
  shape->dims[shape->rank++] = (size_t)dim;
  return true;
}

// Counts from the last dim, which is 1; missing leading dims are 1.
static size_t dim_from_end(const ln_shape *shape, size_t back) {
  return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

bool ln_shape_broadcast(ln_shape *shape, const ln_shape *other) {
  size_t rank = ln_max(shape->rank, other->rank);
  for (size_t back = 1; back <= rank; back++) {
    size_t a = dim_from_end(shape, back), b = dim_from_end(other, back);
    if (a != b && a != 1 && b != 1) {
      return ln_fail(LN_RUN_FAILED, "shapes %s and %s do not broadcast", LN_SHOW(shape),
                     LN_SHOW(other));
    }
  }
  for (size_t back = 1; back <= rank; back++) {
    size_t dim = dim_from_end(shape, back);
    shape->dims[rank - back] = dim == 1 ? dim_from_end(other, back) : dim;
  }
  shape->rank = rank;
  return true;
}

bool ln_shape_broadcasts_to(const ln_shape *shape, const ln_shape *target) {
  if (shape->rank > target->rank) return false;
  for (size_t back = 1; back <= shape->rank; back++) {
    size_t dim = dim_from_end(shape, back);
    if (dim != 1 && dim != dim_from_end(target, back)) return false;
  }
  return true;
}

bool ln_index_next(size_t *index, const size_t *dims, size_t rank) {
  while (rank--) {
    if (++index[rank] < dims[rank]) return true;
    index[rank] = 0;
  }
  return false;
}

ln_shape_text ln_shape_format(const ln_shape *shape) {
  ln_shape_text result = {"["};
  size_t size = 1;
  for (size_t i = 0; i < shape->rank; i++) {
    unsigned dim = (unsigned)ln_min(shape->dims[i], UINT32_MAX);
    size += (size_t)snprintf(result.text + size, 13, i ? ", %u" : "%u", dim);
  }
  result.text[size] = ']';
  return result;
}
