// Operators that the embedder computes, while the run waits.
#ifndef LN_OPS_HOSTED_H
#define LN_OPS_HOSTED_H

#include "ops/op.h"

// The embedder has a key for each. Keys that no node uses cost nothing more.
typedef struct ln_hosted {
  ln_op op; // first, so that a row of domain LN_HOSTED is one of these
  const char *key;
  struct ln_hosted *next;
} ln_hosted;

// Adds to the front of a list.
bool ln_hosted_add(ln_hosted **list, ln_arena *arena, const char *key);
// NULL if the list has no key "domain:name".
const ln_op *ln_hosted_find(ln_hosted *list, const char *domain, const char *name);

#endif
