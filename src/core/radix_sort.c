// A least-significant-digit radix sort, which skips any digit that is the same in every key.
#include "core/radix_sort.h"

// Four digits cover the 35 bits of a float64 that holds a float32.
enum { DIGIT_BITS = 9, DIGITS = 1 << DIGIT_BITS };

ln_sort_item *ln_radix_sort(ln_sort_item *items, size_t count) {
  ln_sort_item *spare = items + count;
  uint64_t differing = 0;
  for (size_t i = 1; i < count; i++) differing |= items[i].key ^ items[0].key;
  for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
    if (!((differing >> shift) % DIGITS)) continue;
    size_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[(items[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++) spare[starts[(items[i].key >> shift) % DIGITS]++] = items[i];
    ln_sort_item *sorted = spare;
    spare = items;
    items = sorted;
  }
  return items;
}
