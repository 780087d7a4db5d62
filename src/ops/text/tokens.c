// StringSplit and com.microsoft's Tokenizer, which cut each string into a padded row of tokens, at
// a delimiter or by regular expressions. Tokenizer is how scikit-learn's text vectorisers are
// exported.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for memmem
#include <ctype.h>
#include <string.h>

#include "ops/text/lookup.h"
#include "ops/text/regex.h"
#include "ops/text/utf8.h"

// Appends the tokens of a text to a vector of spans.
typedef bool cutter(const void *context, ln_span text, ln_vector *tokens);

static bool add_token(ln_vector *tokens, const char *start, const char *end) {
  ln_span *token = LN_PUSH(tokens, ln_span);
  if (token) *token = (ln_span){.start = start, .end = end};
  return token;
}

static bool write_rows(ln_call *call, const ln_span *token, const int64_t *counts, size_t width,
                       ln_string *padding) {
  ln_shape shape = call->in[0]->shape;
  if (!ln_shape_push(&shape, (int64_t)width)) return false;
  ln_tensor *output = ln_output(call, 0, LN_STRING, &shape);
  if (!output) return false;
  ln_string **strings = output->data;
  for (size_t i = 0; i < output->count; i++) {
    strings[i] = padding;
    if ((int64_t)(i % width) >= counts[i / width]) continue;
    strings[i] = ln_string_new(call->strings, token->start, (size_t)(token->end - token->start));
    if (!strings[i]) return false;
    token++;
  }
  return true;
}

// Output 0 has a padded row for each input string, and output 1 the number of tokens in it.
// Rows of `empty_width` tokens at most count as empty.
static bool output_rows(ln_call *call, cutter *cut, const void *context, ln_string *padding,
                        size_t empty_width) {
  const ln_tensor *input = call->in[0], *counts = ln_output(call, 1, LN_INT64, &input->shape);
  ln_vector tokens = {0};
  size_t width = 0;
  bool going = counts;
  for (size_t i = 0; going && i < input->count; i++) {
    size_t before = tokens.count;
    going = cut(context, ln_span_of(ln_string_at(input, i)), &tokens);
    ((int64_t *)counts->data)[i] = (int64_t)(tokens.count - before);
    if (tokens.count - before > empty_width) width = ln_max(width, tokens.count - before);
  }
  going = going && write_rows(call, tokens.items, counts->data, width, padding);
  ln_free(tokens.items);
  return going;
}

// ---- StringSplit

typedef struct {
  const char *delimiter;
  int64_t most_cuts; // negative for any number
} split_params;

static bool configure_split(ln_config *config, void *params) {
  *(split_params *)params =
      (split_params){ln_attr_string(config, "delimiter", ""), ln_attr_int(config, "maxsplit", -1)};
  return true;
}

static bool cut_at_delimiter(const void *context, ln_span text, ln_vector *tokens) {
  const split_params *how = context;
  size_t size = strlen(how->delimiter);
  for (int64_t cuts = 0; cuts != how->most_cuts; cuts++) {
    const char *end = memmem(text.start, (size_t)(text.end - text.start), how->delimiter, size);
    if (!end) break;
    if (!add_token(tokens, text.start, end)) return false;
    text.start = end + size;
  }
  return add_token(tokens, text.start, text.end);
}

static bool cut_at_spaces(const void *context, ln_span text, ln_vector *tokens) {
  const split_params *how = context;
  while (text.start < text.end && isspace((unsigned char)text.end[-1])) text.end--;
  for (int64_t cuts = 0; text.start < text.end; cuts++) {
    while (isspace((unsigned char)*text.start)) text.start++;
    const char *end = cuts == how->most_cuts ? text.end : text.start;
    while (end < text.end && !isspace((unsigned char)*end)) end++;
    if (!add_token(tokens, text.start, end)) return false;
    text.start = end;
  }
  return true;
}

static bool string_split(ln_call *call) {
  const split_params *how = call->params;
  return output_rows(call, *how->delimiter ? cut_at_delimiter : cut_at_spaces, how, NULL, 0);
}

// ---- Tokenizer

typedef struct {
  ln_regex *patterns; // one that tokens match, or several that separate them
  size_t pattern_count, shortest;
  bool separates, marks;
  ln_string *padding;
} tokenizer_params;

typedef struct {
  const tokenizer_params *how;
  ln_matcher **matchers;
} tokenizer_job;

static bool configure_tokenizer(ln_config *config, void *params) {
  tokenizer_params *how = params;
  const ln_tensor *separators = ln_attr_strings(config, "separators");
  const char *padding = ln_attr_string(config, "pad_value", "");
  const char *token = ln_attr_string(config, "tokenexp", "");
  how->marks = ln_attr_int(config, "mark", 0) != 0;
  how->shortest = ln_attr_size(config, "mincharnum", 1, 1, INT32_MAX);
  how->padding = ln_string_new(config->arena, padding, strlen(padding));
  if (separators ? !separators->count : !*token) {
    return ln_invalid("attribute 'separators' or 'tokenexp' is needed");
  }
  bool characters = separators
                        ? separators->count == 1 && !ln_string_size(ln_string_at(separators, 0))
                        : !strcmp(token, ".");
  how->separates = separators && !characters;
  how->pattern_count = separators ? separators->count : 1;
  how->patterns = ln_arena_alloc(config->arena, how->pattern_count, sizeof(ln_regex));
  for (size_t i = 0; i < how->pattern_count && !ln_failed(); i++) {
    if (separators) token = ln_string_text(ln_string_at(separators, i));
    ln_regex_compile(&how->patterns[i], config->arena, characters ? "(?s)." : token);
  }
  return !ln_failed();
}

static bool is_long_enough(ln_span token, size_t shortest) {
  for (; shortest && token.start < token.end; shortest--) ln_utf8_next(&token.start, token.end);
  return !shortest;
}

static bool cut_by_pattern(const tokenizer_params *how, ln_matcher *matcher, ln_span text,
                           ln_vector *tokens) {
  for (const char *from = text.start; from < text.end;) {
    ln_span match = {.start = text.end, .end = text.end};
    ln_matcher_find(matcher, text, from, false, &match);
    ln_span token = how->separates ? (ln_span){.start = from, .end = match.start} : match;
    bool kept = is_long_enough(token, how->shortest);
    if (kept && !add_token(tokens, token.start, token.end)) return false;
    bool consumed = how->separates ? match.start < match.end : kept;
    from = consumed ? match.end : match.start;
    if (!consumed && from < text.end) ln_utf8_next(&from, text.end);
  }
  return true;
}

static bool cut_by_patterns(const void *context, ln_span text, ln_vector *tokens) {
  static const char marks[] = "\2\3";
  const tokenizer_job *job = context;
  if (job->how->marks && !add_token(tokens, marks, marks + 1)) return false;
  size_t first = tokens->count;
  if (!add_token(tokens, text.start, text.end)) return false;
  // Each pattern cuts the pieces that the one before left, and its own pieces replace those.
  for (size_t i = 0; i < job->how->pattern_count; i++) {
    size_t end = tokens->count;
    for (size_t piece = first; piece < end; piece++) {
      text = LN_ITEMS(tokens, ln_span)[piece];
      if (!cut_by_pattern(job->how, job->matchers[i], text, tokens)) return false;
    }
    ln_span *spans = tokens->items;
    tokens->count -= end - first;
    for (size_t at = first; at < tokens->count; at++) spans[at] = spans[at + end - first];
  }
  return !job->how->marks || add_token(tokens, marks + 1, marks + 2);
}

static bool tokenizer(ln_call *call) {
  const tokenizer_params *how = call->params;
  tokenizer_job job = {.how = how,
                       .matchers = ln_scratch(call, how->pattern_count, sizeof(ln_matcher *))};
  for (size_t i = 0; job.matchers && i < how->pattern_count; i++) {
    job.matchers[i] = ln_matcher_new(call, &how->patterns[i]);
  }
  return !ln_failed() && output_rows(call, cut_by_patterns, &job, how->padding, how->marks ? 2 : 0);
}

LN_FAMILY(tokens,
          LN_OP(StringSplit, 20, LN_LATEST, "T", string_split, .types = LN_TYPE(STRING),
                .outputs = 2, LN_PARAMS(split_params, configure_split)),
          LN_OP(Tokenizer, 1, LN_LATEST, "T", tokenizer, .types = LN_TYPE(STRING),
                .domain = LN_MICROSOFT, LN_PARAMS(tokenizer_params, configure_tokenizer)));
