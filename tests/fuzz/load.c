// Fuzzes the loader: any bytes are described and prepared, or refused with an error, and none leak.
#include <string.h>

#include "fuzz/targets.h"
#include "native/host.h"

const size_t fuzz_raw_percent = 70;

static ln_status load(const uint8_t *bytes, size_t size, size_t piece, bool inspect_only) {
  ln_model *model = host_parse(bytes, size, piece, inspect_only);
  const char *description = model ? ln_model_describe(model) : NULL;
  if (description) REQUIRE(description[strlen(description) - 1] == '}');
  bool fine = description && (inspect_only || host_prepare(model, true));
  if (model) ln_model_free(model);
  ln_status status = ln_error_take();
  REQUIRE(fine == (status == LN_OK));
  REQUIRE(ln_memory_in_use() == 0);
  return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  ln_memory_set_limit(FUZZ_MEMORY_LIMIT);
  ln_status whole = load(bytes, size, size, false);
  // How the file arrives makes no difference, except to how much memory it takes.
  ln_status in_pieces = load(bytes, size, 1 + size % 13, false);
  REQUIRE(whole == in_pieces || whole == LN_OUT_OF_MEMORY || in_pieces == LN_OUT_OF_MEMORY);
  load(bytes, size, size, true);
  return 0;
}
