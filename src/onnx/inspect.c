// Finds out whether a model would load, for `inspect`, by a dry run. It builds the graph and
// configures each node with the loader's own code, but with placeholders for the weights, and
// records each error instead of stopping. So inspection cannot accept what those steps would
// refuse.
#include "onnx/reader.h"

bool ln_note_refusal(ln_reader *reader, ln_op_usage *usage) {
  ln_error_forgive();
  if (ln_failed()) return false;
  if (reader->refusal && !(usage && usage->supported)) return true;
  const char *reason = ln_arena_copy_text(&reader->arena, ln_error_message());
  if (!reader->refusal) reader->refusal = reason;
  if (usage) {
    usage->supported = false;
    usage->reason = reason;
  }
  return reason;
}

bool ln_inspect(ln_reader *reader) {
  return (ln_check_operators_supported(reader) || ln_note_refusal(reader, NULL)) &&
         (ln_build(reader) || ln_note_refusal(reader, NULL));
}
