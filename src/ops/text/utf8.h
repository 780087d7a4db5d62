// UTF-8, one character at a time.
#ifndef LN_OPS_TEXT_UTF8_H
#define LN_OPS_TEXT_UTF8_H

#include <stddef.h>
#include <stdint.h>

enum { LN_LAST_CHARACTER = 0x10ffff };

// Reads the character at `*text`, which is before `end`, and steps over it. A byte that starts no
// character reads as U+FFFD.
uint32_t ln_utf8_next(const char **text, const char *end);
// Returns how many bytes that took, at most 4.
size_t ln_utf8_write(char *text, uint32_t character);

#endif
