// A tensor's shape, as a rank and a fixed array of dims, so that it needs no allocation.
#ifndef LN_CORE_SHAPE_H
#define LN_CORE_SHAPE_H

#include "linnet.h"

// The product of a tensor's non-zero dims is at most this, so no product of some of them, and no
// offset into the tensor, overflows a size_t or a ptrdiff_t.
#define LN_MAX_ELEMENTS ((size_t)INT32_MAX)

typedef struct {
  size_t rank;
  size_t dims[LN_MAX_RANK];
} ln_shape;

// A pointer to a literal shape, such as LN_SHAPE(rows, columns).
#define LN_SHAPE(...) (&(ln_shape){sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {__VA_ARGS__}})

extern const ln_shape ln_scalar_shape;

// The product of dims [first, end). It saturates, in case the shape is not a tensor's yet.
size_t ln_shape_product(const ln_shape *shape, size_t first, size_t end);
bool ln_shape_equal(const ln_shape *a, const ln_shape *b);

// Appends a dim. Fails if it is negative, or if it or the rank is over the limit.
bool ln_shape_push(ln_shape *shape, int64_t dim);
// Widens `shape` to its broadcast with `other`, or fails naming both.
bool ln_shape_broadcast(ln_shape *shape, const ln_shape *other);
// Whether `shape` broadcasts to exactly `target`.
bool ln_shape_broadcasts_to(const ln_shape *shape, const ln_shape *target);

// Steps `index` to the next position in row-major order; false once it wraps to all zeros.
bool ln_index_next(size_t *index, const size_t *dims, size_t rank);

typedef struct {
  char text[LN_MAX_RANK * 12 + 4];
} ln_shape_text;

ln_shape_text ln_shape_format(const ln_shape *shape);
// "[2, 3]", as an argument for %s.
#define LN_SHOW(shape) (ln_shape_format(shape).text)

#endif
