// Matches a compiled regular expression by simulating its NFA, as a Pike VM does: all live states
// advance together by one character, so nothing backtracks.
#include <ctype.h>
#include <string.h>
#include <wctype.h>

#include "ops/text/regex.h"
#include "ops/text/utf8.h"

// A step that some attempt has reached, and where that attempt started.
typedef struct {
  uint32_t step;
  const char *start;
} thread;

// A sparse set, in the order of the starts. Each step is in it at most once.
typedef struct {
  thread *threads;
  size_t count;
} thread_list;

struct ln_matcher {
  const ln_regex *regex;
  uint32_t *places; // where each step would be in the list that is being built
  thread storage[];
};

ln_matcher *ln_matcher_new(ln_call *call, const ln_regex *regex) {
  size_t count = regex->step_count;
  ln_matcher *matcher = ln_scratch(call, sizeof *matcher + 2 * count * sizeof(thread), 1);
  uint32_t *places = ln_scratch(call, count, sizeof *places);
  if (!matcher || !places) return NULL;
  matcher->regex = regex;
  matcher->places = memset(places, 0, count * sizeof *places);
  return matcher;
}

static bool is_word(char byte) { return byte == '_' || isalnum((unsigned char)byte); }

static unsigned describe_position(ln_span text, const char *at) {
  bool first = at == text.start, last = at == text.end;
  bool edge = (!first && is_word(at[-1])) != (!last && is_word(*at));
  return (first ? LN_AT_TEXT_START : 0) | (first || at[-1] == '\n' ? LN_AT_LINE_START : 0) |
         (last ? LN_AT_TEXT_END : 0) | (last || *at == '\n' ? LN_AT_LINE_END : 0) |
         (edge ? LN_AT_WORD_EDGE : LN_AT_NO_WORD_EDGE);
}

static void add(ln_matcher *matcher, thread_list *list, uint32_t step, const char *start) {
  uint32_t *place = &matcher->places[step];
  if (*place < list->count && list->threads[*place].step == step) return;
  *place = (uint32_t)list->count;
  list->threads[list->count++] = (thread){step, start};
}

// Adds a step and all that it leads to without taking a character. The list is its own queue.
static void follow(ln_matcher *matcher, thread_list *list, thread from, unsigned position) {
  size_t i = list->count;
  for (add(matcher, list, from.step, from.start); i < list->count; i++) {
    uint32_t at = list->threads[i].step;
    const ln_regex_step *step = &matcher->regex->steps[at];
    bool passes = step->code == LN_REGEX_ASSERT && (unsigned)step->a & position;
    if (step->code == LN_REGEX_FORK || passes) add(matcher, list, at + 1, from.start);
    if (step->code <= LN_REGEX_FORK) add(matcher, list, at + (uint32_t)step->a, from.start);
  }
}

static bool contains(const ln_regex *regex, const ln_regex_step *step, uint32_t character) {
  const ln_regex_range *ranges = regex->ranges + step->a;
  for (int32_t i = 0; i < step->b; i++) {
    if (character >= ranges[i].first && character <= ranges[i].last) return true;
  }
  return false;
}

static bool takes(const ln_regex *regex, const ln_regex_step *step, uint32_t character) {
  if (step->code != LN_REGEX_CLASS) return false;
  bool found = contains(regex, step, character) ||
               (step->any_case && (contains(regex, step, (uint32_t)towlower((wint_t)character)) ||
                                   contains(regex, step, (uint32_t)towupper((wint_t)character))));
  return found != step->negated;
}

bool ln_matcher_find(ln_matcher *matcher, ln_span text, const char *from, bool anchored,
                     ln_span *match) {
  const ln_regex *regex = matcher->regex;
  thread_list now = {matcher->storage}, next = {matcher->storage + regex->step_count};
  unsigned position = describe_position(text, from);
  bool found = false;
  for (const char *at = from;;) {
    if (at == from || (!found && !anchored)) follow(matcher, &now, (thread){0, at}, position);
    if (!now.count) return found;
    const char *after = at;
    uint32_t character = at < text.end ? ln_utf8_next(&after, text.end) : 0;
    position = describe_position(text, after);
    for (size_t i = 0; i < now.count; i++) {
      thread current = now.threads[i];
      if (found && current.start > match->start) break;
      const ln_regex_step *step = &regex->steps[current.step++];
      if (step->code == LN_REGEX_MATCH) {
        *match = (ln_span){.start = current.start, .end = at};
        found = true;
      }
      if (takes(regex, step, character)) follow(matcher, &next, current, position);
    }
    if (at == text.end) return found;
    thread *spare = now.threads;
    now = next;
    next = (thread_list){spare};
    at = after;
  }
}
