// A parallel for loop, which shares its items between the calling thread and the embedder's
// workers.
#ifndef LN_CORE_THREADS_H
#define LN_CORE_THREADS_H

#include "linnet.h"

// Does items [begin, end). It may not allocate, fail or start a loop of its own.
typedef void ln_task(const void *context, size_t begin, size_t end, void *scratch);

// Covers items [0, count) with calls of `task`, and returns when all are done. One unit of cost is
// about one cycle. A small loop is one call on the calling thread. The scratch is NULL.
void ln_parallel(size_t count, uint64_t cost_per_item, ln_task *task, const void *context);

// The same, but each call has `scratch_bytes` of unset memory to itself, aligned to 16 bytes, or
// NULL if that is 0. Fails only for want of that memory, before any call.
bool ln_parallel_with_scratch(size_t count, uint64_t cost_per_item, ln_task *task,
                              const void *context, size_t scratch_bytes);

// A thread keeps its scratch from one call to the next within a loop. This word is 0 at first, and
// lets a task note what it has left there.
static inline size_t *ln_scratch_note(void *scratch) { return (size_t *)scratch - 1; }

// About how many threads would share a loop of this total cost. Only for choosing its items' size.
unsigned ln_threads_for(uint64_t cost);

#endif
