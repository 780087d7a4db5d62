// Compiles a regular expression to the instructions of an NFA, by recursive descent and Thompson's
// construction. Jumps are relative, so a counted repetition is a plain copy.
#include <ctype.h>
#include <string.h>

#include "ops/text/regex.h"
#include "ops/text/utf8.h"

enum { MAX_STEPS = 100000, MAX_REPEAT = 1000, MAX_DEPTH = 1000, UNBOUNDED = MAX_REPEAT + 2 };
enum { ANY_CASE = 1, MULTILINE = 2, DOT_ALL = 4 }; // in the order of FLAG_LETTERS
static const char FLAG_LETTERS[] = "imsU";

typedef struct {
  const char *next, *end;
  ln_vector steps, ranges;
  unsigned flags;
  bool quoting; // between \Q and \E
} parser;

static bool malformed(const char *what) { return ln_invalid("the pattern has %s", what); }

static bool accept(parser *p, const char *text) {
  size_t size = strlen(text);
  if (strncmp(p->next, text, size) != 0) return false;
  p->next += size;
  return true;
}

static int index_in(const char *letters, char letter) {
  const char *found = letter ? strchr(letters, letter) : NULL;
  return found ? (int)(found - letters) : -1;
}

static int32_t here(const parser *p) { return (int32_t)p->steps.count; }
static ln_regex_step *step_at(const parser *p, int32_t at) {
  return &LN_ITEMS(&p->steps, ln_regex_step)[at];
}

static bool emit_step(parser *p, ln_regex_step step) {
  if (here(p) == MAX_STEPS) {
    return ln_fail(LN_LIMIT, "the pattern is over the limit of %d steps", MAX_STEPS);
  }
  ln_regex_step *slot = LN_PUSH(&p->steps, ln_regex_step);
  if (slot) *slot = step;
  return slot;
}

static bool emit(parser *p, ln_regex_code code, int32_t a) {
  return emit_step(p, (ln_regex_step){.code = (uint8_t)code, .a = a});
}

// A step that does nothing, until what follows turns out to need a fork before it.
static bool reserve(parser *p) { return emit(p, LN_REGEX_GO, 1); }
static void fork_to_here(parser *p, int32_t at) {
  *step_at(p, at) = (ln_regex_step){.code = LN_REGEX_FORK, .a = here(p) - at};
}

// ---- Characters and classes

static bool add_range(parser *p, uint32_t first, uint32_t last) {
  ln_regex_range *range = LN_PUSH(&p->ranges, ln_regex_range);
  if (range) *range = (ln_regex_range){.first = first, .last = last};
  return range;
}

static const char CLASS_NAMES[] = "digit perl_space word alnum alpha ascii blank cntrl graph lower "
                                  "print punct space upper xdigit";

// Adds class number `index` of CLASS_NAMES, or all else.
static bool add_named(parser *p, int index, bool negated) {
  // Ascending pairs of first and last character, where \200 stands for zero.
  static const char pairs[][9] = {"09",       "\t\n\f\r  ", "09AZ__az",         "09AZaz", "AZaz",
                                  "\200\177", "\t\t  ",     "\200\037\177\177", "!~",     "az",
                                  " ~",       "!/:@[`{~",   "\t\r  ",           "AZ",     "09AFaf"};
  uint32_t gap = 0;
  for (const char *pair = pairs[index]; *pair; pair += 2) {
    uint32_t first = pair[0] & 0x7f, last = (uint32_t)pair[1];
    if (!negated && !add_range(p, first, last)) return false;
    if (negated && first > gap && !add_range(p, gap, first - 1)) return false;
    gap = last + 1;
  }
  return !negated || add_range(p, gap, LN_LAST_CHARACTER);
}

// Reads up to `most` digits. The result saturates above every limit that it is checked against.
static bool read_number(parser *p, int base, size_t most, uint32_t *value) {
  size_t count = 0;
  for (*value = 0; count < most; count++, p->next++) {
    int digit = index_in("0123456789abcdef", (char)tolower((unsigned char)*p->next));
    if (digit < 0 || digit >= base) break;
    *value = (uint32_t)ln_min(*value * (uint32_t)base + (uint32_t)digit, LN_LAST_CHARACTER + 1);
  }
  return count != 0;
}

static bool read_character(parser *p, uint32_t *character) {
  if (!*p->next) return malformed("no closing ]");
  *character = ln_utf8_next(&p->next, p->end);
  if (*character != '\\' || p->quoting) return true;
  char letter = *p->next;
  if (index_in("pPC", letter) >= 0) {
    return ln_fail(LN_UNSUPPORTED, "the pattern has \\%c, which is not supported", letter);
  }
  // One digit other than 0 would be a back-reference.
  if (letter == '0' ||
      (index_in("1234567", letter) >= 0 && index_in("01234567", p->next[1]) >= 0)) {
    return read_number(p, 8, 3, character);
  }
  bool valid;
  if (accept(p, "x{")) {
    valid = read_number(p, 16, SIZE_MAX, character) && accept(p, "}");
  } else if (accept(p, "x")) {
    const char *digits = p->next;
    valid = read_number(p, 16, 2, character) && p->next == digits + 2;
  } else {
    int control = index_in("aftnrv", letter);
    *character = (unsigned char)(control < 0 ? letter : "\a\f\t\n\r\v"[control]);
    valid = control >= 0 || (letter && *character < 0x80 && !isalnum((unsigned char)letter));
    p->next += valid;
  }
  return (valid && *character <= LN_LAST_CHARACTER) || malformed("an invalid escape");
}

// A character, a class such as \d, or inside brackets a range or a class such as [:alpha:].
static bool read_member(parser *p, bool bracketed) {
  int perl = *p->next == '\\' && !p->quoting ? index_in("dDsSwW", p->next[1]) : -1;
  if (perl >= 0) {
    p->next += 2;
    return add_named(p, perl / 2, perl % 2);
  }
  if (bracketed && !strncmp(p->next, "[:", 2)) {
    bool negated = p->next[2] == '^';
    const char *start = p->next + 2 + negated;
    char name[8] = "";
    size_t size = 0;
    for (; size < 7 && isalpha((unsigned char)start[size]); size++) name[size] = start[size];
    if (!strncmp(start + size, ":]", 2)) {
      int index = ln_word_index(CLASS_NAMES, name);
      p->next = start + size + 2;
      return index < 0 ? malformed("an unknown class") : add_named(p, index, negated);
    }
  }
  uint32_t first, last;
  if (!read_character(p, &first)) return false;
  last = first;
  if (bracketed && *p->next && p->next[1] != ']' && accept(p, "-") && !read_character(p, &last)) {
    return false;
  }
  return first <= last ? add_range(p, first, last) : malformed("a range that runs backwards");
}

static bool parse_class(parser *p) {
  ln_regex_step step = {.code = LN_REGEX_CLASS,
                        .negated = false,
                        .any_case = p->flags & ANY_CASE,
                        .a = (int32_t)p->ranges.count};
  if (!p->quoting && accept(p, "[")) {
    step.negated = accept(p, "^");
    do {
      if (!read_member(p, true)) return false;
    } while (!accept(p, "]"));
  } else if (!p->quoting && accept(p, ".")) {
    step.negated = true;
    if (!(p->flags & DOT_ALL) && !add_range(p, '\n', '\n')) return false;
  } else if (!read_member(p, false)) {
    return false;
  }
  step.b = (int32_t)p->ranges.count - step.a;
  return emit_step(p, step);
}

// ---- Repetition

// A brace that starts no count is a plain character.
static bool read_count(parser *p, uint32_t *least, uint32_t *most) {
  const char *start = p->next;
  int sign = index_in("*+?", *start);
  if (sign >= 0) {
    p->next++;
    *least = sign == 1;
    *most = sign == 2 ? 1 : UNBOUNDED;
    return true;
  }
  if (accept(p, "{") && read_number(p, 10, SIZE_MAX, least)) {
    *most = *least;
    bool unbounded = accept(p, ",") && !read_number(p, 10, SIZE_MAX, most);
    *most = unbounded ? UNBOUNDED : (uint32_t)ln_min(*most, MAX_REPEAT + 1);
    if (accept(p, "}")) return true;
  }
  p->next = start;
  return false;
}

// Repeats the steps from `start` on, of which the first is reserved.
static bool repeat(parser *p, int32_t start, uint32_t least, uint32_t most) {
  bool loops = most == UNBOUNDED;
  if (least > MAX_REPEAT || least > most || (most > MAX_REPEAT && !loops)) {
    return malformed("an invalid repetition count");
  }
  int32_t size = here(p) - start, copies = (int32_t)(loops ? ln_max(least, 1) : most);
  if (!copies) p->steps.count = (size_t)start;
  for (int32_t i = 0; i < (copies - 1) * size; i++) {
    if (!emit_step(p, *step_at(p, start + i))) return false;
  }
  if (loops && !emit(p, LN_REGEX_FORK, 1 - size)) return false;
  for (int32_t i = (int32_t)least; i < copies; i++) fork_to_here(p, start + i * size);
  return true;
}

// ---- Groups

static bool parse_choice(parser *p, unsigned depth);

static bool parse_flags(parser *p) {
  bool clearing = false;
  for (;; p->next++) {
    int flag = index_in(FLAG_LETTERS, *p->next);
    if (flag >= 0) {
      p->flags = clearing ? p->flags & ~(1U << flag) : p->flags | 1U << flag;
    } else if (*p->next == '-' && !clearing) {
      clearing = true;
    } else {
      return (p->next[-1] != '-' && index_in(":)", *p->next) >= 0) ||
             malformed("a kind of group that RE2 lacks");
    }
  }
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it
static bool parse_group(parser *p, unsigned depth) {
  unsigned flags = p->flags;
  if (depth == MAX_DEPTH) return ln_fail(LN_LIMIT, "the pattern nests over %d deep", MAX_DEPTH);
  if (accept(p, "?P<") || accept(p, "?<")) {
    const char *name = p->next;
    while (isalnum((unsigned char)*p->next) || *p->next == '_') p->next++;
    if (p->next == name || !accept(p, ">")) return malformed("a kind of group that RE2 lacks");
  } else if (accept(p, "?")) {
    if (!parse_flags(p)) return false;
    if (*p->next++ == ')') return true; // the flags last until the enclosing group ends
  }
  if (!parse_choice(p, depth + 1)) return false;
  p->flags = flags;
  return accept(p, ")") || malformed("no closing )");
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool parse_atom(parser *p, unsigned depth) {
  static const char anchors[][3] = {"\\A", "\\z", "^", "$", "\\b", "\\B"}; // as the LN_AT_ bits
  if (p->quoting) return parse_class(p);
  uint32_t least, most;
  if (read_count(p, &least, &most)) return malformed("a repetition of nothing");
  if (accept(p, "(")) return parse_group(p, depth);
  for (unsigned i = 0; i < LN_COUNT_OF(anchors); i++) {
    if (!accept(p, anchors[i])) continue;
    bool of_text = !anchors[i][1] && !(p->flags & MULTILINE);
    return emit(p, LN_REGEX_ASSERT, 1 << (of_text ? i - 2 : i));
  }
  return parse_class(p);
}

static void skip_quote_marks(parser *p) {
  while (accept(p, p->quoting ? "\\E" : "\\Q")) p->quoting = !p->quoting;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool parse_sequence(parser *p, unsigned depth) {
  for (skip_quote_marks(p); *p->next && (p->quoting || index_in("|)", *p->next) < 0);) {
    int32_t start = here(p);
    if (!reserve(p) || !parse_atom(p, depth)) return false;
    skip_quote_marks(p);
    uint32_t least, most;
    if (p->quoting || !read_count(p, &least, &most)) continue;
    accept(p, "?"); // laziness changes neither whether there is a match nor the longest one
    if (!repeat(p, start, least, most)) return false;
    skip_quote_marks(p);
  }
  return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool parse_choice(parser *p, unsigned depth) {
  // The jump that ends each branch leads to the next such jump, and the last to the end.
  for (int32_t jump = -1;;) {
    int32_t start = here(p);
    if (!reserve(p) || !parse_sequence(p, depth)) return false;
    if (jump >= 0) step_at(p, jump)->a = here(p) - jump;
    if (!accept(p, "|")) return true;
    jump = here(p);
    if (!reserve(p)) return false;
    fork_to_here(p, start);
  }
}

static void *keep(ln_arena *arena, ln_vector *vector, size_t size) {
  void *kept = ln_failed() ? NULL : ln_arena_alloc(arena, vector->count, size);
  if (kept && vector->count) memcpy(kept, vector->items, vector->count * size);
  ln_free(vector->items);
  return kept;
}

bool ln_regex_compile(ln_regex *regex, ln_arena *arena, const char *pattern) {
  parser p = {.next = pattern, .end = pattern + strlen(pattern)};
  if (parse_choice(&p, 0) && (!*p.next || malformed("no opening ("))) emit(&p, LN_REGEX_MATCH, 0);
  regex->steps = keep(arena, &p.steps, sizeof(ln_regex_step));
  regex->ranges = keep(arena, &p.ranges, sizeof(ln_regex_range));
  regex->step_count = p.steps.count;
  return !ln_failed();
}
