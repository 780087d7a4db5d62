// Fuzzes loading and running. A seed's feeds are the defaults of its inputs, so they mutate too.
#include "fuzz/targets.h"
#include "graph/model.h"
#include "native/host.h"
#include "native/wire.h"

const size_t fuzz_raw_percent = 3;

// Readings of the clock, after which an endless loop is cancelled.
enum { RUN_TICKS = 100 };

enum { MOST_KEPT = 8 };

static bool finish(ln_model *model, bool profile) {
  ln_step step = ln_run_start(model, profile) ? host_resume(model, RUN_TICKS) : LN_STEP_FAILED;
  REQUIRE((step == LN_STEP_FAILED) == (ln_error_take() != LN_OK));
  return step == LN_STEP_DONE;
}

static void run(ln_model *model, size_t outputs, bool profile) {
  static FILE *discard;
  if (!discard) REQUIRE((discard = fopen("/dev/null", "w")));
  for (size_t i = 0; i < outputs; i++) ln_run_want(model, i);
  if (finish(model, profile)) {
    bool fine = true;
    for (size_t i = 0; fine && i < outputs; i++) {
      const ln_tensor *value = ln_run_output(model, i);
      fine = value && wire_put_value(discard, value);
    }
    if (fine && profile) fine = ln_run_profile(model);
    REQUIRE(fine == (ln_error_take() == LN_OK));
  }
  ln_run_end(model);
}

// Gives each input the last kept tensor that has the type and rank of its default.
static void feed_back(ln_model *model, ln_tensor *const *kept) {
  for (size_t input = 0; input < model->graph->body.input_count; input++) {
    const ln_tensor *usual = model->graph->inputs[input]->default_tensor;
    for (size_t i = 0; usual && i < MOST_KEPT; i++) {
      if (kept[i] && kept[i]->type == usual->type && kept[i]->shape.rank == usual->shape.rank)
        ln_run_feed(model, input, ln_tensor_retain(kept[i]));
    }
  }
}

// The second run can grow the first one's outputs in place. The third is fed them too, and cannot.
static void run_keeping(ln_model *model, size_t outputs) {
  ln_tensor *kept[3][MOST_KEPT] = {0};
  outputs = ln_min(outputs, MOST_KEPT);
  bool done = true;
  for (size_t round = 0; done && round < LN_COUNT_OF(kept); round++) {
    feed_back(model, kept[0]);
    for (size_t i = 0; i < outputs; i++) ln_run_keep(model, i, true);
    done = finish(model, false);
    for (size_t i = 0; done && i < outputs; i++) kept[round][i] = host_take_kept(model, i);
    ln_run_end(model);
  }
  for (size_t round = 0; round < LN_COUNT_OF(kept); round++) {
    for (size_t i = 0; i < outputs; i++) ln_tensor_release(kept[round][i]);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  enum { PLAIN, OPTIMIZED, ON_GPU, WAYS };
  ln_memory_set_limit(FUZZ_MEMORY_LIMIT);
  for (int way = 0; way < WAYS; way++) {
    ln_model *model = host_parse(bytes, size, size, false);
    size_t outputs = model ? model->graph->body.output_count : 0;
    bool fine =
        model && (way != ON_GPU || host_use_gpu(model)) && host_prepare(model, way != PLAIN);
    REQUIRE(fine == (ln_error_take() == LN_OK));
    if (fine) run(model, outputs, way == OPTIMIZED);
    if (fine && way != PLAIN) run_keeping(model, outputs);
    if (model) ln_model_free(model);
    REQUIRE(ln_memory_in_use() == 0);
  }
  return 0;
}
