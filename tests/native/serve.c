// usage: serve THREADS DOT_KIND
// Loads and runs models for engine.js, one at a time. A request on the standard input is a command
// and counted bytes; its reply is an ln_status and counted bytes, which on failure are the message.
#define _POSIX_C_SOURCE 200809L // NOLINT: the name is reserved for this use

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/tensor.h"
#include "device/cpu/qgemm/kernels/byte_dot.h"
#include "native/host.h"
#include "native/wire.h"

enum { LOAD, RUN, EXHAUST, DISPOSE, USAGE };
enum { PIECE_SIZE = 1000, MOST_KEPT = 256 };
// Where an input's index would be.
enum { KEEP_AND_RUN_AGAIN = 1 << 30, FEED_KEPT };

static ln_model *model;
static uint8_t *load_request;
static wire file;
static bool optimize, on_gpu;

static void dispose(void) {
  if (model) ln_model_free(model);
  model = NULL;
  REQUIRE(ln_memory_in_use() == 0);
}

// Replies with the description.
static bool load(FILE *reply) {
  model = host_parse(file.at, file.end - file.at, PIECE_SIZE, false);
  const char *description = model ? ln_model_describe(model) : NULL;
  if (description) REQUIRE(fputs(description, reply) >= 0);
  if (description && (!on_gpu || host_use_gpu(model)) && host_prepare(model, optimize)) return true;
  dispose();
  return false;
}

typedef struct {
  ln_tensor *tensors[MOST_KEPT];
  size_t count;
} kept_list;

static bool run_and_keep(size_t outputs, kept_list *kept) {
  size_t first = kept->count;
  REQUIRE(first + outputs <= MOST_KEPT);
  for (size_t i = 0; i < outputs; i++) ln_run_keep(model, i, true);
  bool fine = ln_run_start(model, false) && host_resume(model, INFINITY) == LN_STEP_DONE;
  for (size_t i = 0; fine && i < outputs; i++)
    kept->tensors[kept->count++] = host_take_kept(model, i);
  ln_run_end(model);
  for (size_t i = first; fine && i < kept->count; i++) {
    if (!kept->tensors[i]) continue;
    fine =
        ln_run_start_fetch(model, kept->tensors[i]) && host_resume(model, INFINITY) == LN_STEP_DONE;
    REQUIRE(!fine || ln_tensor_data(ln_run_output(model, 0)));
    ln_run_end(model);
  }
  return fine;
}

// The request is the number of outputs, then each feed's index and value. Runs that keep all their
// outputs may come first, and a later feed may name one of those. Replies with the last outputs.
static bool run(wire request, FILE *reply) {
  size_t outputs = wire_take_word(&request);
  kept_list kept = {0};
  bool fine = true;
  while (fine && request.at < request.end) {
    size_t input = wire_take_word(&request);
    if (input == KEEP_AND_RUN_AGAIN) {
      fine = run_and_keep(outputs, &kept);
    } else if (input == FEED_KEPT) {
      input = wire_take_word(&request);
      ln_run_feed(model, input, ln_tensor_retain(kept.tensors[wire_take_word(&request)]));
    } else {
      ln_tensor *value = wire_take_value(&request, model);
      if (value && on_gpu) ln_run_feed(model, input, value);
      fine = value && (on_gpu || host_feed_late(model, input, value));
    }
  }
  // Oldest first, so that newer views outlast those that they grew from.
  for (size_t i = 0; i < kept.count; i++) ln_tensor_release(kept.tensors[i]);
  for (size_t i = 0; i < outputs; i++) ln_run_want(model, i);
  fine = fine && ln_run_start(model, false) && host_resume(model, INFINITY) == LN_STEP_DONE;
  for (size_t i = 0; fine && i < outputs; i++) {
    const ln_tensor *value = ln_run_output(model, i);
    fine = value && wire_put_value(reply, value);
  }
  ln_run_end(model);
  return fine;
}

// Fails each allocation of a load and a run in turn. Replies with the outputs of a second run of
// each model that did load, and then with the number of allocations.
static void exhaust(wire request, FILE *reply) {
  FILE *discard = fopen("/dev/null", "w");
  REQUIRE(discard);
  size_t n = 0;
  for (bool reached = true; reached;) {
    dispose();
    host_fail_allocation(++n);
    bool fine = load(discard) && run(request, discard);
    reached = !host_failure_is_pending();
    host_fail_allocation(0);
    REQUIRE(ln_error_take() == (fine ? LN_OK : LN_OUT_OF_MEMORY));
    REQUIRE(fine || reached);
    if (model) REQUIRE(run(request, reply));
  }
  wire_put_word(reply, n - 1);
  REQUIRE(!fclose(discard));
}

// Takes over `bytes`.
static bool obey(uint32_t command, uint8_t *bytes, size_t size, FILE *reply) {
  wire request = {bytes, bytes + size};
  if (command == LOAD) {
    dispose();
    free(load_request);
    load_request = bytes;
    optimize = wire_take_word(&request);
    on_gpu = wire_take_word(&request);
    file = request;
    return load(reply);
  }
  bool fine = command != RUN || run(request, reply);
  if (command == EXHAUST) exhaust(request, reply);
  if (command == DISPOSE) dispose();
  if (command == USAGE) {
    host_usage usage = host_take_usage();
    wire_put_word(reply, usage.peak_bytes);
    wire_put_word(reply, usage.blocks / 1000);
  }
  free(bytes);
  return fine;
}

int main(int count, char **arguments) {
  REQUIRE(count == 3);
  setlocale(LC_CTYPE,
            "C.UTF-8"); // without which glibc, unlike wasm's musl, knows only ASCII's cases
  ln_imitated_dot = (ln_dot_kind)strtoul(arguments[2], NULL, 10);
  host_start_workers((unsigned)strtoul(arguments[1], NULL, 10));
  for (uint32_t head[2]; fread(head, sizeof head, 1, stdin) == 1;) {
    uint8_t *request = malloc(head[1] + (size_t)1);
    REQUIRE(request && fread(request, 1, head[1], stdin) == head[1]);
    char *text;
    size_t size;
    FILE *reply = open_memstream(&text, &size);
    REQUIRE(reply);
    bool fine = obey(head[0], request, head[1], reply);
    REQUIRE(!fclose(reply));

    ln_status status = ln_error_take();
    REQUIRE(fine == (status == LN_OK));
    wire_put_word(stdout, status);
    wire_put_bytes(stdout, fine ? text : ln_error_message(),
                   fine ? size : strlen(ln_error_message()));
    REQUIRE(!fflush(stdout));
    free(text);
  }
  dispose();
}
