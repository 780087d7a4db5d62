// Regular expressions in RE2's syntax, but for the Unicode classes \p and \P and the byte \C.
// They run as automata that are in all their states at once, so time is linear in the text.
#ifndef LN_OPS_TEXT_REGEX_H
#define LN_OPS_TEXT_REGEX_H

#include "ops/op.h"

typedef enum {
  LN_REGEX_GO,     // to `a` steps on
  LN_REGEX_FORK,   // to the next step, and to `a` steps on
  LN_REGEX_ASSERT, // that the position has one of the bits `a`
  LN_REGEX_CLASS,  // takes a character in one of the `b` ranges from number `a` on
  LN_REGEX_MATCH,
} ln_regex_code;

enum {
  LN_AT_TEXT_START = 1 << 0,
  LN_AT_TEXT_END = 1 << 1,
  LN_AT_LINE_START = 1 << 2,
  LN_AT_LINE_END = 1 << 3,
  LN_AT_WORD_EDGE = 1 << 4,
  LN_AT_NO_WORD_EDGE = 1 << 5,
};

typedef struct {
  uint8_t code;
  bool negated, any_case;
  int32_t a, b;
} ln_regex_step;

typedef struct {
  uint32_t first, last;
} ln_regex_range;

typedef struct {
  const ln_regex_step *steps;
  const ln_regex_range *ranges;
  size_t step_count;
} ln_regex;

typedef struct {
  const char *start, *end;
} ln_span;

static inline ln_span ln_span_of(const ln_string *string) {
  return (ln_span){.start = ln_string_text(string),
                   .end = ln_string_text(string) + ln_string_size(string)};
}

bool ln_regex_compile(ln_regex *regex, ln_arena *arena, const char *pattern);

// Working memory for any number of searches.
typedef struct ln_matcher ln_matcher;
ln_matcher *ln_matcher_new(ln_call *call, const ln_regex *regex);
// Finds the leftmost longest match in `text` that starts at `from`, or later unless `anchored`.
bool ln_matcher_find(ln_matcher *matcher, ln_span text, const char *from, bool anchored,
                     ln_span *match);

#endif
