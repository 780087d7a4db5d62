// Fuzzes loading and running. A seed's feeds are the defaults of its inputs, so they mutate too.
#include "fuzz/targets.h"
#include "graph/model.h"
#include "native/host.h"
#include "native/wire.h"

const size_t fuzz_raw_percent = 3;

// Readings of the clock, after which an endless loop is cancelled.
enum { RUN_TICKS = 100 };

static void run(ln_model *model, size_t outputs, bool profile) {
  static FILE *discard;
  if (!discard) REQUIRE((discard = fopen("/dev/null", "w")));
  for (size_t i = 0; i < outputs; i++) ln_run_want(model, i);
  ln_step step = ln_run_start(model, profile) ? ln_run_resume(model, RUN_TICKS) : LN_STEP_FAILED;
  bool fine = step != LN_STEP_FAILED;
  for (size_t i = 0; fine && step == LN_STEP_DONE && i < outputs; i++) {
    const ln_tensor *value = ln_run_output(model, i);
    fine = value && wire_put_value(discard, value);
  }
  if (fine && step == LN_STEP_DONE && profile) fine = ln_run_profile(model);
  ln_run_end(model);
  REQUIRE(fine == (ln_error_take() == LN_OK));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  ln_memory_set_limit(FUZZ_MEMORY_LIMIT);
  for (int optimize = 0; optimize < 2; optimize++) {
    ln_model *model = host_parse(bytes, size, size, false);
    size_t outputs = model ? model->graph->body.output_count : 0;
    bool fine = model && host_prepare(model, optimize);
    REQUIRE(fine == (ln_error_take() == LN_OK));
    if (fine) run(model, outputs, false);
    if (fine && optimize) run(model, outputs, true);
    if (model) ln_model_free(model);
    REQUIRE(ln_memory_in_use() == 0);
  }
  return 0;
}
