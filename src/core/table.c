// Open addressing with linear probing. The table doubles when it is half full, and nothing is ever
// removed from it.
#include "core/table.h"

#include <string.h>

#include "core/memory.h"

typedef struct ln_table_entry {
  const void *key;
  void *value;
  size_t size;
  uint32_t hash;
} entry;

// Seeded by the clock, so that a file cannot be written with names that all collide.
uint32_t ln_hash(const void *key, size_t size) {
  static uint64_t seed;
  if (!seed) seed = (uint64_t)(ln_host_now() * 1e6) | 1;
  uint64_t hash = seed;
  for (size_t i = 0; i < size; i++) {
    hash = (hash ^ ((const uint8_t *)key)[i]) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 32;
  }
  return (uint32_t)hash;
}

static entry *probe(const ln_table *table, const void *key, size_t size, uint32_t hash) {
  for (size_t at = hash;; at++) {
    entry *found = &table->entries[at & (table->capacity - 1)];
    if (!found->key) return found;
    if (found->hash == hash && found->size == size && !memcmp(found->key, key, size)) return found;
  }
}

static bool grow(ln_table *table) {
  ln_table grown = {.count = table->count, .capacity = ln_max(16, table->capacity * 2)};
  grown.entries = ln_alloc_zeroed(grown.capacity, sizeof(entry));
  if (!grown.entries) return false;
  for (size_t i = 0; i < table->capacity; i++) {
    const entry *old = &table->entries[i];
    if (old->key) *probe(&grown, old->key, old->size, old->hash) = *old;
  }
  ln_free(table->entries);
  *table = grown;
  return true;
}

void *ln_table_get(const ln_table *table, const void *key, size_t size) {
  return table->count ? probe(table, key, size, ln_hash(key, size))->value : NULL;
}

void **ln_table_slot(ln_table *table, const void *key, size_t size) {
  if (table->count * 2 >= table->capacity && !grow(table)) return NULL;
  uint32_t hash = ln_hash(key, size);
  entry *found = probe(table, key, size, hash);
  if (!found->key) {
    *found = (entry){.key = key, .size = size, .hash = hash};
    table->count++;
  }
  return &found->value;
}

void ln_table_clear(ln_table *table) {
  ln_free(table->entries);
  *table = (ln_table){0};
}
