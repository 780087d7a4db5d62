// StringConcat, RegexFullMatch and StringNormalizer, in plain loops over the strings.
#include <string.h>
#include <wctype.h>

#include "ops/text/lookup.h"
#include "ops/text/regex.h"
#include "ops/text/utf8.h"

static bool string_concat(ln_call *call) {
  ln_shape shape = call->in[0]->shape;
  if (!ln_shape_broadcast(&shape, &call->in[1]->shape)) return false;
  ln_tensor *output = ln_output(call, 0, LN_STRING, &shape);
  ln_tensor *tails = ln_temporary(call, LN_STRING, &shape);
  if (!output || !tails) return false;
  ln_tensor_copy(output, call->in[0]);
  ln_tensor_copy(tails, call->in[1]);
  ln_string **strings = output->data;
  for (size_t i = 0; i < output->count; i++) {
    const ln_string *head = strings[i], *tail = ln_string_at(tails, i);
    size_t head_size = ln_string_size(head), tail_size = ln_string_size(tail);
    strings[i] = ln_string_new(call->strings, NULL, ln_size_add(head_size, tail_size));
    if (!strings[i]) return false;
    memcpy(strings[i]->bytes, ln_string_text(head), head_size);
    memcpy(strings[i]->bytes + head_size, ln_string_text(tail), tail_size);
  }
  return true;
}

static bool configure_regex(ln_config *config, void *regex) {
  return ln_regex_compile(regex, config->arena, ln_attr_string(config, "pattern", ""));
}

static bool regex_full_match(ln_call *call) {
  const ln_tensor *input = call->in[0];
  ln_tensor *output = ln_output(call, 0, LN_BOOL, &input->shape);
  ln_matcher *matcher = ln_matcher_new(call, call->params);
  if (!output || !matcher) return false;
  for (size_t i = 0; i < input->count; i++) {
    ln_span text = ln_span_of(ln_string_at(input, i)), match;
    ((uint8_t *)output->data)[i] =
        ln_matcher_find(matcher, text, text.start, true, &match) && match.end == text.end;
  }
  return true;
}

typedef enum { KEEP_CASE, LOWER_CASE, UPPER_CASE } letter_case;

// Changes one character to one, whatever the locale.
static ln_string *change_case(ln_arena *arena, ln_string *string, letter_case to) {
  if (to == KEEP_CASE) return string;
  ln_span text = ln_span_of(string);
  // The other case of a letter is at most half as long again.
  size_t size = ln_string_size(string);
  ln_string *changed = ln_string_new(arena, NULL, ln_size_add(size, size / 2));
  if (!changed) return NULL;
  for (changed->size = 0; text.start < text.end;) {
    const char *start = text.start;
    wint_t old = (wint_t)ln_utf8_next(&text.start, text.end);
    wint_t new = to == LOWER_CASE ? towlower(old) : towupper(old);
    if (new == old || old == 0xdf) { // Unicode gives the sharp s no capital of one character
      while (start < text.start) changed->bytes[changed->size++] = *start++;
    } else {
      changed->size += (uint32_t)ln_utf8_write(changed->bytes + changed->size, (uint32_t)new);
    }
  }
  return changed;
}

typedef struct {
  letter_case output_case, compared_case;
  ln_tensor compared_stopwords;
  ln_lookup stopwords;
} normalizer_params;

static bool configure_normalizer(ln_config *config, void *params) {
  normalizer_params *how = params;
  how->output_case = (letter_case)ln_attr_choice(config, "case_change_action", "NONE LOWER UPPER");
  const ln_tensor *given = ln_attr_strings(config, "stopwords");
  size_t count = given ? given->count : 0;
  if (count && !ln_attr_int(config, "is_case_sensitive", 0)) how->compared_case = LOWER_CASE;
  ln_string **words = ln_arena_alloc(config->arena, count, sizeof(ln_string *));
  for (size_t i = 0; words && i < count; i++) {
    words[i] = change_case(config->arena, ((ln_string **)given->data)[i], how->compared_case);
  }
  how->compared_stopwords = (ln_tensor){.type = LN_STRING, .count = count, .data = words};
  return !ln_failed() && ln_lookup_build(&how->stopwords, config->arena, &how->compared_stopwords);
}

static bool string_normalizer(ln_call *call) {
  const normalizer_params *how = call->params;
  const ln_tensor *input = call->in[0];
  ln_shape shape = input->shape.rank == 2 ? *LN_SHAPE(1, input->count) : *LN_SHAPE(input->count);
  if (!ln_expect_shape(input, "X", &shape)) return false;
  size_t *length = &shape.dims[shape.rank - 1], kept = 0;
  *length = ln_max(*length, 1);
  ln_tensor *all = ln_temporary(call, LN_STRING, &shape);
  if (!all) return false;
  for (size_t i = 0; i < input->count && !ln_failed(); i++) {
    ln_string *word = ((ln_string **)input->data)[i];
    ln_string *compared = change_case(call->strings, word, how->compared_case);
    const ln_tensor key = {.type = LN_STRING, .data = (void *)&compared};
    if (ln_lookup_find(&how->stopwords, &key, 0, 1) != LN_NOT_FOUND) continue;
    ((ln_string **)all->data)[kept++] = change_case(call->strings, word, how->output_case);
  }
  *length = ln_max(kept, 1);
  return ln_output_take(call, 0, ln_tensor_view(all, &shape, NULL, 0));
}

LN_FAMILY(strings,
          LN_OP(StringConcat, 20, LN_LATEST, "TT", string_concat, .types = LN_TYPE(STRING),
                .strided = LN_INPUT(0) | LN_INPUT(1)),
          LN_OP(RegexFullMatch, 20, LN_LATEST, "T", regex_full_match, .types = LN_TYPE(STRING),
                LN_PARAMS(ln_regex, configure_regex)),
          LN_OP(StringNormalizer, 10, LN_LATEST, "T", string_normalizer, .types = LN_TYPE(STRING),
                LN_PARAMS(normalizer_params, configure_normalizer)));
