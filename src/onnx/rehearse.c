// Inspection asks the loader and the operators themselves, so it cannot promise what they refuse.
#include "onnx/reader.h"

bool ln_note_refusal(ln_reader *reader, ln_tally *tally) {
  ln_error_forgive();
  if (ln_failed()) return false;
  if (reader->refusal && !(tally && tally->supported)) return true;
  const char *reason = ln_arena_copy_text(&reader->arena, ln_error_message());
  if (!reader->refusal) reader->refusal = reason;
  if (tally) {
    tally->supported = false;
    tally->reason = reason;
  }
  return reason;
}

bool ln_rehearse(ln_reader *reader) {
  return (ln_survey_check_support(reader) || ln_note_refusal(reader, NULL)) &&
         (ln_build(reader) || ln_note_refusal(reader, NULL));
}
