// The parallel for loop, by guided self-scheduling: threads claim ever smaller pieces of the loop
// from one atomic word, with no lock. The caller works too. Workers spin for about a millisecond
// between loops, and then sleep until the host wakes them.
#include "core/threads.h"

#include "core/memory.h"

typedef struct {
  ln_task *task;
  const void *context;
  size_t count;
  char *scratch; // thread 0's, or NULL
  size_t scratch_stride;
} parallel_loop;

static char *scratch_block;

static void free_scratch(void) {
  ln_free(scratch_block);
  scratch_block = NULL;
}

#ifndef LN_THREADS

void ln_threads_set_count(unsigned count) { (void)count; }
bool ln_worker_serve(unsigned index) {
  (void)index;
  return false;
}
void ln_threads_reset(void) {}

unsigned ln_threads_for(uint64_t cost) {
  (void)cost;
  return 1;
}

static void run_in_parallel(const parallel_loop *loop, uint64_t cost) { (void)loop, (void)cost; }

#else

#include <stdatomic.h>

enum {
  MIN_SHARED_COST = 40 * 1000,  // about 10 microseconds; below it, moving the data costs more
  MIN_WAKING_COST = 400 * 1000, // waking a worker takes the caller about 10 microseconds
  MOST_COST_WITHOUT_WAKE = 4 * MIN_WAKING_COST, // in small loops; after that many, more are likely
  MIN_SLICE_COST = MIN_SHARED_COST / 4,
  SLICES_PER_THREAD = 24,
  SLOWEST_CORE = 3,         // how many times slower than the others a core may be at little cost
  IDLE_SPINS = 1 << 21,     // about a millisecond, which bridges the gaps between a run's loops
  LOOPS_BEFORE_YIELD = 256, // after which a worker returns to its event loop
  WAITING_SPINS = 1 << 20,  // before the caller sleeps
};

static unsigned thread_count = 1;
static uint64_t
    cost_since_wake; // of the loops since the workers were last woken, or were all awake

// A loop is cut into equal slices, and a thread claims a piece of one or more at a time. The caller
// never waits for a worker to arrive, only for pieces that one has claimed. So workers may be slow
// to start, asleep or busy with another model. One cache line hands a loop over.
static _Alignas(64) struct {
  atomic_uint unclaimed; // the first slice left, 16 bits up the end of those left
  atomic_uint divisor;   // a piece is the slices that are left, divided by this
  // Written only while no piece is unclaimed or running, and read only after claiming one.
  unsigned slices;
  parallel_loop loop;
} dispatch;

// Another cache line reports back. The count is of the slices that workers have ever done, and
// wraps.
static _Alignas(64) struct {
  atomic_uint count;
  atomic_bool awaited;
} done;
static unsigned expected_done; // what that count is once the current loop is done

static _Alignas(64) _Atomic uint64_t serving; // a bit for each worker

// Pieces shrink as the loop goes on, so that a slow core's last one is short. Even threads take
// them from the front and odd ones from the back. Each so tends to get the same part of successive
// tensors, which is then still in its cache. Returns how many slices it did.
static unsigned run_pieces(unsigned thread) {
  unsigned total = 0, range = atomic_load(&dispatch.unclaimed);
  for (unsigned front, back; (front = range & 0xffff) != (back = range >> 16);) {
    unsigned size = 1 + (back - front - 1) / atomic_load(&dispatch.divisor);
    unsigned rest = thread & 1 ? range - (size << 16) : range + size;
    if (!atomic_compare_exchange_weak(&dispatch.unclaimed, &range, rest)) continue;
    const parallel_loop *loop = &dispatch.loop;
    uint64_t first = thread & 1 ? back - size : front;
    loop->task(loop->context, (size_t)(first * loop->count / dispatch.slices),
               (size_t)((first + size) * loop->count / dispatch.slices),
               loop->scratch ? loop->scratch + thread * loop->scratch_stride : NULL);
    total += size;
    range = atomic_load(&dispatch.unclaimed);
  }
  return total;
}

void ln_threads_set_count(unsigned count) {
  thread_count = (unsigned)ln_max(1, ln_min(count, LN_MAX_THREADS));
  cost_since_wake = 0;
}

bool ln_worker_serve(unsigned index) {
  unsigned loops = 0;
  atomic_fetch_or(&serving, 1ULL << index);
  for (unsigned idle = 0; idle < IDLE_SPINS && loops < LOOPS_BEFORE_YIELD; idle++) {
    unsigned range = atomic_load(&dispatch.unclaimed);
    if ((range & 0xffff) == range >> 16) continue;
    idle = 0;
    loops++;
    atomic_fetch_add(&done.count, run_pieces(index));
#ifdef __wasm__
    if (atomic_load(&done.awaited)) __builtin_wasm_memory_atomic_notify((int *)&done.count, 1);
#endif
  }
  atomic_fetch_and(&serving, ~(1ULL << index));
  return loops == LOOPS_BEFORE_YIELD;
}

void ln_threads_reset(void) {
  free_scratch();
  atomic_store(&serving, 0);
  atomic_store(&done.awaited, false);
  expected_done = atomic_load(&done.count);
}

unsigned ln_threads_for(uint64_t cost) { return cost < MIN_SHARED_COST ? 1 : thread_count; }

static void wake_workers(uint64_t cost) {
  uint64_t all = (UINT64_MAX >> (64 - thread_count)) - 1;
  if (atomic_load(&serving) != all) {
    cost_since_wake += cost;
    if (cost < MIN_WAKING_COST && cost_since_wake < MOST_COST_WITHOUT_WAKE) return;
    ln_host_wake_workers();
  }
  cost_since_wake = 0;
}

static void await_workers(uint64_t cost) {
  for (unsigned spins = 0; spins < WAITING_SPINS; spins++) {
    if (atomic_load(&done.count) == expected_done) return;
  }
  atomic_store(&done.awaited, true);
  for (unsigned seen; (seen = atomic_load(&done.count)) != expected_done;) {
    ln_host_await_workers(&done.count, seen, (double)cost / thread_count);
  }
  atomic_store(&done.awaited, false);
}

static void run_in_parallel(const parallel_loop *loop, uint64_t cost) {
  unsigned slices = (unsigned)ln_min(loop->count, (size_t)thread_count * SLICES_PER_THREAD);
  if (slices > cost / MIN_SLICE_COST) slices = (unsigned)(cost / MIN_SLICE_COST);
  dispatch.loop = *loop;
  dispatch.slices = slices;
  atomic_store_explicit(&dispatch.divisor, SLOWEST_CORE * thread_count, memory_order_relaxed);
  atomic_store(&dispatch.unclaimed, slices << 16);
  wake_workers(cost);
  expected_done += slices - run_pieces(0);
  await_workers(cost);
}

#endif

bool ln_parallel_with_scratch(size_t count, uint64_t cost_per_item, ln_task *task,
                              const void *context, size_t scratch_bytes) {
  enum { NOTE_BYTES = 16, CACHE_LINE = 64 };
  if (!count) return true;
  uint64_t cost = count * cost_per_item;
  unsigned threads = count > 1 ? ln_threads_for(cost) : 1;
  char *scratch = NULL;
  size_t stride = ln_size_add(scratch_bytes, NOTE_BYTES);
  if (scratch_bytes) {
    // No two threads write to one cache line.
    if (threads > 1) stride = ln_size_add(stride, 2 * CACHE_LINE - 1) & -(size_t)CACHE_LINE;
    scratch_block = ln_alloc(threads, stride);
    if (!scratch_block) return false;
    scratch = scratch_block + NOTE_BYTES;
    for (unsigned i = 0; i < threads; i++) *ln_scratch_note(scratch + i * stride) = 0;
  }
  if (threads > 1) {
    run_in_parallel(&(parallel_loop){.task = task,
                                     .context = context,
                                     .count = count,
                                     .scratch = scratch,
                                     .scratch_stride = stride},
                    cost);
  } else {
    task(context, 0, count, scratch);
  }
  if (scratch) free_scratch();
  return true;
}

void ln_parallel(size_t count, uint64_t cost_per_item, ln_task *task, const void *context) {
  ln_parallel_with_scratch(count, cost_per_item, task, context, 0);
}
