// Wraps malloc to align blocks and to count them against the model's memory limit. Growing vectors
// and bump-allocated arenas are built on that.
#include "core/memory.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"

// Tests make this 0, so that each item of an arena has its own guards and can fail by itself.
#ifndef ARENA_CHUNK_SIZE
#define ARENA_CHUNK_SIZE (16 * 1024)
#endif

enum { ALIGNMENT = 16 };

// Lies just before each block. In wasm malloc aligns to 8 only, and never returns memory to the
// system, which makes it the buffer pool too: a steady run reuses the blocks of the last one.
typedef struct {
  void *start;
  size_t size;
} header;

static size_t limit = UINT32_MAX;
static size_t in_use;

size_t ln_memory_set_limit(size_t bytes) {
  size_t old = limit;
  limit = bytes;
  return old;
}

size_t ln_memory_in_use(void) { return in_use; }

static bool fits(size_t bytes) { return ln_size_add(in_use, bytes) < limit; }

static bool lack(unsigned long long bytes) {
  return ln_fail(LN_OUT_OF_MEMORY, "out of memory: %llu more bytes are needed, and %zu are in use",
                 bytes, in_use);
}

bool ln_memory_has_room(size_t bytes) { return fits(bytes) || lack(bytes); }

void *ln_alloc(size_t count, size_t size) {
  size_t total = ln_size_add(ln_size_mul(count, size), ALIGNMENT);
  char *start = fits(total) ? malloc(total) : NULL;
  if (!start) {
    lack((unsigned long long)count * size);
    return NULL;
  }
  in_use += total;
  char *block = start + ALIGNMENT - (uintptr_t)start % ALIGNMENT;
  ((header *)block)[-1] = (header){.start = start, .size = total};
  return block;
}

void *ln_alloc_zeroed(size_t count, size_t size) {
  void *block = ln_alloc(count, size);
  return block ? memset(block, 0, count * size) : NULL;
}

void ln_free(void *block) {
  if (!block) return;
  header found = ((header *)block)[-1];
  in_use -= found.size;
  free(found.start);
}

void *ln_vector_extend(ln_vector *vector, size_t count, size_t item_size) {
  size_t needed = ln_size_add(vector->count, count);
  if (needed > vector->capacity || !vector->items) {
    size_t capacity = ln_max(needed, vector->capacity + vector->capacity / 2 + 8);
    void *items = ln_alloc(capacity, item_size);
    if (!items) return NULL;
    if (vector->items) memcpy(items, vector->items, vector->count * item_size);
    ln_free(vector->items);
    vector->items = items;
    vector->capacity = capacity;
  }
  void *first = (char *)vector->items + vector->count * item_size;
  vector->count = needed;
  return first;
}

void ln_vector_clear(ln_vector *vector) {
  ln_free(vector->items);
  *vector = (ln_vector){0};
}

struct ln_arena_chunk {
  struct ln_arena_chunk *next;
  uint64_t bytes[];
};

void *ln_arena_alloc(ln_arena *arena, size_t count, size_t size) {
  size_t bytes = ln_size_add(ln_size_mul(count, size), 7) & ~(size_t)7;
  if (bytes > arena->left || !arena->next) {
    // A large request gets a chunk of its own, so the rest of the current one is not lost.
    bool alone = bytes > ARENA_CHUNK_SIZE / 4;
    struct ln_arena_chunk *chunk =
        ln_alloc_zeroed(ln_size_add(alone ? bytes : ARENA_CHUNK_SIZE, sizeof *chunk), 1);
    if (!chunk) return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    if (alone) return chunk->bytes;
    arena->next = (char *)chunk->bytes;
    arena->left = ARENA_CHUNK_SIZE;
  }
  void *block = arena->next;
  arena->next += bytes;
  arena->left -= bytes;
  return block;
}

char *ln_arena_copy_text(ln_arena *arena, const char *text) {
  size_t size = strlen(text) + 1;
  char *copy = ln_arena_alloc(arena, size, 1);
  return copy ? memcpy(copy, text, size) : NULL;
}

void ln_arena_clear(ln_arena *arena) {
  while (arena->chunks) {
    struct ln_arena_chunk *chunk = arena->chunks;
    arena->chunks = chunk->next;
    ln_free(chunk);
  }
  *arena = (ln_arena){0};
}
