// Appends formatted text and JSON strings to a growing vector of bytes.
#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ln_text_append_bytes(ln_vector *text, const char *bytes, size_t size) {
  char *end = ln_vector_extend(text, size + 1, 1);
  if (!end) return;
  memcpy(end, bytes, size);
  end[size] = 0;
  text->count--;
}

void ln_text_append(ln_vector *text, const char *format, ...) {
  char piece[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(piece, sizeof piece, format, arguments);
  va_end(arguments);
  ln_text_append_bytes(text, piece, strlen(piece));
}

void ln_text_append_quoted(ln_vector *text, const char *prefix, const char *value) {
  ln_text_append_bytes(text, prefix, strlen(prefix));
  ln_text_append_bytes(text, "\"", 1);
  while (value && *value) {
    size_t plain = 0;
    while ((unsigned char)value[plain] >= ' ' && value[plain] != '"' && value[plain] != '\\') {
      plain++;
    }
    ln_text_append_bytes(text, value, plain);
    value += plain;
    if (*value) ln_text_append(text, "\\u%04x", (unsigned)*value++);
  }
  ln_text_append_bytes(text, "\"", 1);
}
