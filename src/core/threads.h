// Sharing one job between the calling thread and the embedder's workers.
#ifndef LN_CORE_THREADS_H
#define LN_CORE_THREADS_H

#include "linnet.h"

// Does items [begin, end). It may not allocate or fail. `thread` is below ln_thread_count(), and
// no two tasks that run at once have the same, so it can pick scratch memory.
typedef void ln_task(const void *context, size_t begin, size_t end, unsigned thread);

unsigned ln_thread_count(void);

// How many threads a job of this total cost is shared by. One unit of cost is about one cycle.
unsigned ln_threads_for(uint64_t cost);

// Covers items [0, count) with calls of `task`, and returns when all are done. A small job is one
// call on the calling thread, as thread 0. A task may not start a job of its own.
void ln_parallel(size_t count, uint64_t cost_per_item, ln_task *task, const void *context);

#endif
