#include "native/host.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/tensor.h"

void host_abort(const char *file, int line, const char *condition) {
  (void)fprintf(stderr, "%s:%d: required %s; the last error was: %s\n", file, line, condition,
                ln_error_message());
  abort();
}

// Ticks when read, so that a run pauses at the same nodes every time.
double ln_host_now(void) {
  static double ticks;
  return ++ticks;
}

bool ln_host_parse_number(const char *text, size_t size, double *value) {
  char *stop;
  *value = strtod(text, &stop);
  return stop != text && stop + strspn(stop, " \t\r\n") == text + size;
}

// ---- Feeds

static struct {
  void *elements;
  size_t bytes;
} promised[4];

bool host_feed_late(ln_model *model, size_t input, ln_tensor *value) {
  if (input >= LN_COUNT_OF(promised) || ln_type_in(value->type, LN_CONTAINERS | LN_TYPE(STRING))) {
    ln_run_feed(model, input, value);
    return true;
  }
  size_t bytes = promised[input].bytes = ln_tensor_bytes(value);
  free(promised[input].elements);
  REQUIRE((promised[input].elements = malloc(bytes + 1)));
  memcpy(promised[input].elements, value->data, bytes);
  bool fine = ln_run_defer_feed(model, input, value->type, value->shape.rank, value->shape.dims);
  ln_tensor_release(value);
  return fine;
}

void ln_host_write_feed(size_t input, void *elements) {
  memcpy(elements, promised[input].elements, promised[input].bytes);
}

// ---- A GPU that does nothing, so that the sanitizers see what the engine records for one

uint32_t ln_host_create_buffer(size_t bytes) {
  static uint32_t last;
  (void)bytes;
  return ++last;
}

void ln_host_write_buffer(uint32_t buffer, size_t offset, const void *source, size_t bytes) {
  (void)buffer;
  REQUIRE(offset % 4 == 0);
  if (bytes) (void)((const volatile char *)source)[bytes - 1];
}

void ln_host_destroy_buffer(uint32_t buffer, size_t after_commands) {
  (void)buffer;
  (void)after_commands;
}

// ---- Workers

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static unsigned wakes;

void ln_host_wake_workers(void) {
  pthread_mutex_lock(&lock);
  wakes++;
  pthread_cond_broadcast(&woken);
  pthread_mutex_unlock(&lock);
}

void ln_host_await_workers(const void *word, unsigned seen, double cycles) {
  (void)word, (void)seen, (void)cycles;
  sched_yield();
}

static void *work(void *index) {
  for (unsigned seen = 0;;) {
    pthread_mutex_lock(&lock);
    while (wakes == seen) pthread_cond_wait(&woken, &lock);
    seen = wakes;
    pthread_mutex_unlock(&lock);
    while (ln_worker_serve(*(const unsigned *)index)) {}
  }
}

void host_start_workers(unsigned threads) {
  static unsigned indices[LN_MAX_THREADS];
  ln_threads_set_count(threads);
  for (unsigned i = 1; i < threads; i++) {
    pthread_t thread;
    indices[i] = i;
    REQUIRE(!pthread_create(&thread, NULL, work, &indices[i]) && !pthread_detach(thread));
  }
}

// ---- Allocation and work

static _Thread_local host_usage usage;

host_usage host_take_usage(void) {
  host_usage taken = usage;
  usage = (host_usage){0};
  return taken;
}

#ifdef LN_THREADS
// NOLINTBEGIN: the compiler calls it by this name
void __sanitizer_cov_trace_pc(void);
__attribute__((no_sanitize("thread"))) void __sanitizer_cov_trace_pc(void) { usage.blocks++; }
// NOLINTEND
#endif

static size_t countdown;

void host_fail_allocation(size_t n) { countdown = n; }
bool host_failure_is_pending(void) { return countdown; }

void *host_malloc(size_t size) {
  if (ln_memory_in_use() + size > usage.peak_bytes) usage.peak_bytes = ln_memory_in_use() + size;
  bool fails = countdown == 1;
  if (countdown) countdown--;
  return fails ? NULL : malloc(size);
}

// ---- Loading

ln_model *host_parse(const uint8_t *bytes, size_t size, size_t piece, bool inspect_only) {
  ln_model *model = ln_model_new(inspect_only);
  if (!model) return NULL;
  bool fine = ln_model_add_operator(model, "test:Echo");
  for (size_t at = 0; fine && at < size; at += piece) {
    fine = ln_model_read(model, bytes + at, piece < size - at ? piece : size - at);
  }
  if (fine && ln_model_parse(model)) return model;
  ln_model_free(model);
  return NULL;
}

bool host_prepare(ln_model *model, bool optimize) {
  if (!ln_model_place_weights(model)) return false;
  const ln_external *external;
  for (size_t i = 0; (external = ln_model_external(model, i)); i++) {
    for (size_t done = 0; done < external->size; done += external->block_size) {
      if (!ln_model_open_block(model, i)) return false;
      memset(external->block, 0, external->block_size);
      if (!ln_model_close_block(model, i)) return false;
    }
  }
  return ln_model_prepare(model, optimize) && ln_model_settle(model);
}

bool host_use_gpu(ln_model *model) {
  return ln_model_use_gpu(model, &(ln_gpu_limits){.has_float16 = true,
                                                  .workgroup_bytes = 16 << 10,
                                                  .binding_bytes = 128 << 20,
                                                  .buffer_bytes = 256 << 20,
                                                  .memory_bytes = 1 << 30});
}

// ---- Running

static void play(const ln_tape *tape) {
  for (size_t i = 0; i < tape->download_count; i++) {
    memset(tape->downloads[i].target, 0, tape->downloads[i].bytes);
  }
}

static bool echo(const ln_model *model) {
  ln_host_call asked = ln_run_host_call(model);
  for (size_t i = 0; i < asked.output_count; i++) {
    ln_tensor *input = i < asked.input_count ? asked.inputs[i] : NULL;
    if (input) {
      REQUIRE(input->data && input->layout == LN_DENSE && !input->stands_for);
      asked.outputs[i] = ln_tensor_retain(input);
    } else if (asked.wanted[i]) {
      ln_run_blame(model);
      return false;
    }
  }
  return true;
}

ln_step host_resume(ln_model *model, double milliseconds) {
  // Each wait counts as a tick, so that an endless loop of them pauses too.
  for (size_t waits = 0; (double)waits < milliseconds; waits++) {
    ln_step step = ln_run_resume(model, milliseconds);
    if (step == LN_STEP_GPU_WAIT) {
      play(ln_run_tape());
    } else if (step != LN_STEP_HOST_CALL) {
      return step;
    } else if (!echo(model)) {
      return LN_STEP_FAILED;
    }
  }
  return LN_STEP_PAUSED;
}

ln_tensor *host_take_kept(const ln_model *model, size_t output) {
  ln_tensor *value = ln_run_output(model, output);
  return ln_type_in(value->type, LN_CONTAINERS | LN_TYPE(STRING)) ? NULL : ln_tensor_retain(value);
}
