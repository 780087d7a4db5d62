// A stable sort by integer keys, in linear time.
#ifndef LN_CORE_RADIX_SORT_H
#define LN_CORE_RADIX_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t key;
  size_t index;
} ln_sort_item;

// `items` has room for twice `count`. Returns the half that holds them in rising order.
ln_sort_item *ln_radix_sort(ln_sort_item *items, size_t count);

#endif
