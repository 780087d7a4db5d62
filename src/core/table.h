// A hash table from byte strings to pointers.
#ifndef LN_CORE_TABLE_H
#define LN_CORE_TABLE_H

#include "linnet.h"

// All zeros is the empty table. It does not copy keys, so they must outlive it.
typedef struct {
  struct ln_table_entry *entries;
  size_t count, capacity;
} ln_table;

// NULL if the key is absent.
void *ln_table_get(const ln_table *table, const void *key, size_t size);
// Where the key's value is kept, holding NULL for a new key; valid until the next call.
void **ln_table_slot(ln_table *table, const void *key, size_t size);
void ln_table_clear(ln_table *table);

uint32_t ln_hash(const void *key, size_t size);

#endif
