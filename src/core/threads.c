#include "core/threads.h"

#include "core/memory.h"

#ifndef LN_THREADS

void ln_threads_set_count(unsigned count) { (void)count; }
void ln_worker_serve(unsigned index) { (void)index; }
void ln_worker_abandon(void) {}

unsigned ln_threads_for(uint64_t cost) {
  (void)cost;
  return 1;
}

static void share(size_t count, uint64_t cost, ln_task *task, const void *context, char *scratch,
                  size_t stride) {
  (void)count, (void)cost, (void)task, (void)context, (void)scratch, (void)stride;
}

#else

#include <stdatomic.h>

#include "core/error.h"

enum {
  MIN_SHARED_COST = 40 * 1000,  // about 10 microseconds; below it, moving the data costs more
  MIN_WAKING_COST = 400 * 1000, // waking a worker takes the caller about 10 microseconds
  PIECES_PER_THREAD = 8,
  IDLE_SPINS = 1 << 21, // about a millisecond, which bridges the gaps between a run's jobs
};

static unsigned thread_count = 1;

// Written only while no piece is unclaimed or running, and read only after claiming one.
static struct {
  ln_task *task;
  const void *context;
  size_t count, pieces;
  char *scratch;
  size_t stride;
} job;

// The caller never waits for a worker to arrive, only for pieces that one has claimed. So workers
// may be slow to start, asleep or busy with another model.
static _Alignas(64) atomic_uint unclaimed; // pieces left at the front, and 16 bits up at the back
static _Alignas(64) atomic_uint unfinished;
static _Alignas(64) atomic_uint serving;
static atomic_bool abandoned;

// Even threads take pieces from the front and odd ones from the back. Each so tends to get the
// same part of successive tensors, which is then still in its cache.
static bool run_one_piece(unsigned thread) {
  unsigned range = atomic_load(&unclaimed), front, back;
  do {
    front = range & 0xffff;
    back = range >> 16;
    if (front == back) return false;
  } while (
      !atomic_compare_exchange_weak(&unclaimed, &range, thread & 1 ? range - 0x10000 : range + 1));
  uint64_t piece = thread & 1 ? back - 1 : front;
  job.task(job.context, (size_t)(piece * job.count / job.pieces),
           (size_t)((piece + 1) * job.count / job.pieces),
           job.scratch ? job.scratch + thread * job.stride : NULL);
  atomic_fetch_sub(&unfinished, 1);
  return true;
}

void ln_threads_set_count(unsigned count) {
  thread_count = (unsigned)ln_max(1, ln_min(count, LN_MAX_THREADS));
  atomic_store(&serving, 0); // forgets workers that died
}

void ln_worker_serve(unsigned index) {
  if (index >= thread_count) return;
  atomic_fetch_add(&serving, 1);
  for (unsigned idle = 0; idle < IDLE_SPINS; idle++) {
    if (run_one_piece(index)) idle = 0;
  }
  atomic_fetch_sub(&serving, 1);
}

void ln_worker_abandon(void) { atomic_store(&abandoned, true); }

// A worker that is killed cannot say so, so give up after several seconds more than any piece could
// take. Spins are counted, not time, which also passes while the whole process is suspended.
static void wait_for_workers(uint64_t piece_cost) {
  uint64_t patience = (1ULL << 33) + 256 * piece_cost;
  while (atomic_load(&unfinished)) {
    if (!patience-- || atomic_load(&abandoned)) {
      ln_error_set(LN_RUN_FAILED, "a worker thread died");
      __builtin_trap();
    }
  }
}

unsigned ln_threads_for(uint64_t cost) { return cost < MIN_SHARED_COST ? 1 : thread_count; }

static void share(size_t count, uint64_t cost, ln_task *task, const void *context, char *scratch,
                  size_t stride) {
  size_t pieces = ln_min(count, (size_t)thread_count * PIECES_PER_THREAD);
  if (pieces > cost / (MIN_SHARED_COST / 4)) pieces = (size_t)(cost / (MIN_SHARED_COST / 4));
  job.task = task;
  job.context = context;
  job.count = count;
  job.pieces = pieces;
  job.scratch = scratch;
  job.stride = stride;
  atomic_store(&unfinished, (unsigned)pieces);
  atomic_store(&unclaimed, (unsigned)pieces << 16);
  if (cost >= MIN_WAKING_COST && atomic_load(&serving) + 1 < thread_count) ln_host_wake_workers();
  while (run_one_piece(0)) {}
  wait_for_workers(cost / pieces);
}

#endif

bool ln_parallel_with_scratch(size_t count, uint64_t cost_per_item, ln_task *task,
                              const void *context, size_t scratch_bytes) {
  enum { NOTE_BYTES = 16, CACHE_LINE = 64 };
  if (!count) return true;
  uint64_t cost = count * cost_per_item;
  unsigned threads = count > 1 ? ln_threads_for(cost) : 1;
  char *block = NULL, *scratch = NULL;
  size_t stride = ln_size_add(scratch_bytes, NOTE_BYTES);
  if (scratch_bytes) {
    // No two threads write to one cache line.
    if (threads > 1) stride = ln_size_add(stride, 2 * CACHE_LINE - 1) & -(size_t)CACHE_LINE;
    block = ln_alloc(threads, stride);
    if (!block) return false;
    scratch = block + NOTE_BYTES;
    for (unsigned i = 0; i < threads; i++) *ln_scratch_note(scratch + i * stride) = 0;
  }
  if (threads > 1) {
    share(count, cost, task, context, scratch, stride);
  } else {
    task(context, 0, count, scratch);
  }
  ln_free(block);
  return true;
}

void ln_parallel(size_t count, uint64_t cost_per_item, ln_task *task, const void *context) {
  ln_parallel_with_scratch(count, cost_per_item, task, context, 0);
}
