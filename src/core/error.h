// Error reporting. A function that fails sets the engine's one pending error and returns false or
// NULL. The first failure wins, so code that cleans up afterwards cannot hide the cause.
#ifndef LN_CORE_ERROR_H
#define LN_CORE_ERROR_H

#include "linnet.h"

#define LN_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void ln_error_set(ln_status status, const char *format, ...) LN_PRINTF(2);
// Puts "context: " before the pending message.
void ln_error_prefix(const char *format, ...) LN_PRINTF(1);
// Gives a pending error of status `from` the status `to`.
void ln_error_recast(ln_status from, ln_status to);
// Drops a pending error, unless it is a lack of memory.
void ln_error_forgive(void);
// Drops a pending error of this status, and says whether there was one.
bool ln_error_drop(ln_status status);
bool ln_failed(void);

// Always false, for `return ln_fail(...)`. A macro, so that compilers and analysers know that.
#define ln_fail(...) (ln_error_set(__VA_ARGS__), false)

#endif
