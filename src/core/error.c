// Keeps the pending error's status and message in static storage, so that reporting an error
// allocates nothing.
#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_SIZE = 2048 };

static ln_status pending;
static char message[MESSAGE_SIZE];

void ln_error_set(ln_status status, const char *format, ...) {
  if (pending) return;
  pending = status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
}

void ln_error_prefix(const char *format, ...) {
  char context[MESSAGE_SIZE / 2];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context, sizeof context, format, arguments);
  va_end(arguments);

  size_t added = strlen(context) + 2;
  size_t kept = strlen(message) + 1;
  if (added + kept > sizeof message) return; // the cause matters more than where it arose
  memmove(message + added, message, kept);
  memcpy(message, context, added - 2);
  message[added - 2] = ':';
  message[added - 1] = ' ';
}

void ln_error_recast(ln_status from, ln_status to) {
  if (pending == from) pending = to;
}

void ln_error_forgive(void) {
  if (pending != LN_OUT_OF_MEMORY) pending = LN_OK;
}

bool ln_error_drop(ln_status status) {
  if (pending != status) return false;
  pending = LN_OK;
  return true;
}

bool ln_failed(void) { return pending != LN_OK; }

ln_status ln_error_take(void) {
  ln_status status = pending;
  pending = LN_OK;
  return status;
}

const char *ln_error_message(void) { return message; }
