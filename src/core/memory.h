// Allocation, and arithmetic on sizes that cannot overflow. All of the engine's memory comes from
// here. A function that returns NULL has set the error LN_OUT_OF_MEMORY.
#ifndef LN_CORE_MEMORY_H
#define LN_CORE_MEMORY_H

#include "linnet.h"

#define LN_COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline size_t ln_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t ln_max(size_t a, size_t b) { return a > b ? a : b; }
// The nearest number to `value` in [0, most].
static inline size_t ln_clamp_size(int64_t value, size_t most) {
  if (value < 0) return 0;
  return value > (int64_t)most ? most : (size_t)value;
}
static inline size_t ln_ceil_div(size_t a, size_t b) { return a / b + (a % b != 0); }
static inline size_t ln_round_up(size_t a, size_t b) { return ln_ceil_div(a, b) * b; }

// Saturating arithmetic for sizes: SIZE_MAX sticks, and no allocation of that size succeeds.
static inline size_t ln_size_mul(size_t a, size_t b) {
  size_t product;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}
static inline size_t ln_size_add(size_t a, size_t b) { return a + b < a ? SIZE_MAX : a + b; }

// Aligned to 16 bytes. A count of zero is fine.
void *ln_alloc(size_t count, size_t size);
void *ln_alloc_zeroed(size_t count, size_t size);
void ln_free(void *block);
// Fails as ln_alloc would if so many more bytes were over the limit.
bool ln_memory_has_room(size_t bytes);

// A growing array of items of one size. All zeros is the empty one.
typedef struct {
  void *items;
  size_t count, capacity;
} ln_vector;

// Appends `count` unset items and returns the first. Earlier items may move.
void *ln_vector_extend(ln_vector *vector, size_t count, size_t item_size);
void ln_vector_clear(ln_vector *vector);
#define LN_PUSH(vector, type) ((type *)ln_vector_extend(vector, 1, sizeof(type)))
#define LN_ITEMS(vector, type) ((type *)(vector)->items)

// Small allocations that are freed together. All zeros is the empty arena.
typedef struct {
  struct ln_arena_chunk *chunks;
  char *next;
  size_t left;
} ln_arena;

// Zeroed, and aligned to 8 bytes.
void *ln_arena_alloc(ln_arena *arena, size_t count, size_t size);
char *ln_arena_copy_text(ln_arena *arena, const char *text);
void ln_arena_clear(ln_arena *arena);

#endif
