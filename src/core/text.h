// Text that grows, for messages and JSON. Check ln_failed() once, after the last append.
#ifndef LN_CORE_TEXT_H
#define LN_CORE_TEXT_H

#include "core/error.h"
#include "core/memory.h"

// Appends up to 255 bytes. `text->items` stays terminated by a zero that `text->count` leaves out.
void ln_text_append(ln_vector *text, const char *format, ...) LN_PRINTF(2);
void ln_text_append_bytes(ln_vector *text, const char *bytes, size_t size);
// Appends `prefix`, then `value` as a JSON string; NULL counts as empty.
void ln_text_append_quoted(ln_vector *text, const char *prefix, const char *value);

#endif
