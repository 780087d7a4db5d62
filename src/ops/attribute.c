// Reads a node's attributes by a linear search of their names, and checks the kind and range of
// each.
#include "ops/attribute.h"

#include <string.h>

static const ln_attribute *find(const ln_config *config, const char *name) {
  for (size_t i = 0; i < config->attribute_count; i++) {
    if (!strcmp(config->attributes[i].name, name)) return &config->attributes[i];
  }
  return NULL;
}

static const ln_attribute *find_kind(const ln_config *config, const char *name,
                                     ln_attribute_kind kind) {
  static const char *const kinds[] = {
      [LN_ATTRIBUTE_FLOAT] = "a float",         [LN_ATTRIBUTE_INT] = "an int",
      [LN_ATTRIBUTE_STRING] = "a string",       [LN_ATTRIBUTE_TENSOR] = "a tensor",
      [LN_ATTRIBUTE_GRAPH] = "a graph",         [LN_ATTRIBUTE_FLOATS] = "a list of floats",
      [LN_ATTRIBUTE_INTS] = "a list of ints",   [LN_ATTRIBUTE_STRINGS] = "a list of strings",
      [LN_ATTRIBUTE_OTHER] = "of another kind",
  };
  const ln_attribute *found = find(config, name);
  if (!found || found->kind == kind) return found;
  ln_error_set(LN_INVALID_MODEL, "attribute '%s' is %s, expected %s", name, kinds[found->kind],
               kinds[kind]);
  return NULL;
}

static ln_tensor *value_of(const ln_config *config, const char *name, ln_attribute_kind kind) {
  const ln_attribute *found = find_kind(config, name, kind);
  return found ? found->value : NULL;
}

bool ln_attr_has(const ln_config *config, const char *name) { return find(config, name) != NULL; }

bool ln_attr_require(const ln_config *config, const char *name) {
  return find(config, name) || ln_invalid("attribute '%s' is missing", name);
}

int64_t ln_attr_int(const ln_config *config, const char *name, int64_t fallback) {
  const ln_tensor *value = value_of(config, name, LN_ATTRIBUTE_INT);
  return value ? *(const int64_t *)value->data : fallback;
}

float ln_attr_float(const ln_config *config, const char *name, float fallback) {
  const ln_tensor *value = value_of(config, name, LN_ATTRIBUTE_FLOAT);
  return value ? *(const float *)value->data : fallback;
}

const char *ln_attr_string(const ln_config *config, const char *name, const char *fallback) {
  const ln_tensor *value = value_of(config, name, LN_ATTRIBUTE_STRING);
  return value ? ln_string_text(*(ln_string *const *)value->data) : fallback;
}

size_t ln_attr_size(const ln_config *config, const char *name, size_t fallback, size_t lowest,
                    size_t highest) {
  if (!find(config, name)) return fallback;
  int64_t value = ln_attr_int(config, name, -1);
  if (value >= (int64_t)lowest && (uint64_t)value <= highest) return (size_t)value;
  ln_error_set(LN_INVALID_MODEL, "attribute '%s' is %lld, expected %zu to %zu", name,
               (long long)value, lowest, highest);
  return lowest;
}

int ln_word_index(const char *words, const char *word) {
  size_t size = strlen(word);
  for (int index = 0; *words; index++) {
    size_t length = strcspn(words, " ");
    if (length == size && !memcmp(words, word, size)) return index;
    words += length + (words[length] == ' ');
  }
  return -1;
}

int ln_attr_choice(const ln_config *config, const char *name, const char *choices) {
  const char *value = ln_attr_string(config, name, NULL);
  int index = value ? ln_word_index(choices, value) : 0;
  if (index >= 0) return index;
  ln_error_set(LN_INVALID_MODEL, "attribute '%s' is '%s', expected one of: %s", name, value,
               choices);
  return 0;
}

ln_type ln_attr_type(const ln_config *config, const char *name, ln_type fallback,
                     ln_types allowed) {
  if (!find(config, name)) return fallback;
  ln_type type = (ln_type)ln_attr_size(config, name, 0, 0, LN_SEQUENCE - 1);
  if (type == LN_UNDEFINED) return fallback; // how some exporters leave it out
  if (type == fallback || ln_type_in(type, allowed)) return type;
  ln_error_set(LN_INVALID_MODEL, "attribute '%s' is %s, which this operator does not allow", name,
               ln_type_name(type));
  return fallback;
}

ln_tensor *ln_attr_ints(const ln_config *config, const char *name) {
  return value_of(config, name, LN_ATTRIBUTE_INTS);
}

ln_tensor *ln_attr_floats(const ln_config *config, const char *name) {
  return value_of(config, name, LN_ATTRIBUTE_FLOATS);
}

ln_tensor *ln_attr_strings(const ln_config *config, const char *name) {
  return value_of(config, name, LN_ATTRIBUTE_STRINGS);
}

ln_tensor *ln_attr_tensor(const ln_config *config, const char *name) {
  return value_of(config, name, LN_ATTRIBUTE_TENSOR);
}

ln_body *ln_attr_body(const ln_config *config, const char *name) {
  if (!ln_attr_require(config, name)) return NULL;
  const ln_attribute *found = find_kind(config, name, LN_ATTRIBUTE_GRAPH);
  return found ? found->body : NULL;
}
