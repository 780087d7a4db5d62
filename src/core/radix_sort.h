// A stable sort by integer keys, in linear time.
#ifndef LN_CORE_RADIX_SORT_H
#define LN_CORE_RADIX_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t key;
  size_t index;
} ln_keyed;

// `items` has room for twice `count`. Returns the half that holds them in rising order.
ln_keyed *ln_radix_sort(ln_keyed *items, size_t count);

#endif
