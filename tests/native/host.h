// The embedder's side of linnet.h for native programs, and what they share.
#ifndef TESTS_NATIVE_HOST_H
#define TESTS_NATIVE_HOST_H

#include "linnet.h"

// Unlike assert, it is for conditions with effects too.
#define REQUIRE(condition) ((condition) ? (void)0 : host_abort(__FILE__, __LINE__, #condition))
_Noreturn void host_abort(const char *file, int line, const char *condition);

// Starts the workers that make up `threads` with the calling one.
void host_start_workers(unsigned threads);

// The engine's malloc in these builds.
void *host_malloc(size_t size);
// Makes the Nth allocation from now fail, counting from 1. 0 lets all succeed.
void host_fail_allocation(size_t n);
// Whether that allocation is yet to come.
bool host_failure_is_pending(void);

// Since the last call: the most bytes that the engine held, and the basic blocks that this thread
// ran. Only the threaded build counts those.
typedef struct {
  size_t peak_bytes, blocks;
} host_usage;
host_usage host_take_usage(void);

// Reads a model in pieces of `piece` bytes, and parses it. NULL leaves an error.
ln_model *host_parse(const uint8_t *bytes, size_t size, size_t piece, bool inspect_only);
// Prepares a model whose external weights are all zeros.
bool host_prepare(ln_model *model, bool optimize);
// Before that: puts it on a GPU that does nothing, and from which every download is zeros.
bool host_use_gpu(ln_model *model);

// Takes over a feed for a model on the CPU, and only promises it if it is one of the first.
bool host_feed_late(ln_model *model, size_t input, ln_tensor *value);

// Goes on with a run through its waits, until it is done, has failed or pauses. Its operator
// "test:Echo" gives its inputs back.
ln_step host_resume(ln_model *model, double milliseconds);
// A new reference to an output of a finished run, if it is one that may outlast the run.
ln_tensor *host_take_kept(const ln_model *model, size_t output);

#endif
