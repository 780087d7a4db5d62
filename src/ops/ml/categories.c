// ai.onnx.ml's operators on categories. LabelEncoder, CategoryMapper and OneHotEncoder look values
// up in a hash table that is built at load. ZipMap, DictVectorizer and CastMap make or read maps.
#include <stdlib.h>
#include <string.h>

#include "device/cpu/move/kernels/convert.h"
#include "ops/movement/cast.h"
#include "ops/movement/parts.h"
#include "ops/text/lookup.h"

// ---- LabelEncoder and CategoryMapper

typedef struct {
  ln_lookup keys;
  const ln_tensor *values;
  union {
    int64_t integer;
    ln_string *string;
  } fallback; // one element of the values' type
} encoding;

// The older operators go both ways: [0] is for numbers, and [1] for strings.
typedef struct {
  encoding ways[2];
  ln_tensor positions;
} encoder_params;

static bool read_fallback(encoding *way, ln_config *config) {
  ln_type type = way->values->type;
  const ln_tensor *given = ln_attr_tensor(config, "default_tensor");
  if (given) {
    if (given->type != type || given->count != 1) {
      return ln_invalid("attribute 'default_tensor' is not one %s", ln_type_name(type));
    }
    memcpy(&way->fallback, given->data, ln_type_size(type));
  } else if (type == LN_STRING) {
    const char *text = ln_attr_string(config, "default_string", "_Unused");
    way->fallback.string = ln_string_new(config->arena, text, strlen(text));
  } else if (ln_type_in(type, LN_FLOATS)) {
    ln_convert(&way->fallback, type, &(float){ln_attr_float(config, "default_float", -0.0F)},
               LN_FLOAT32, 1);
  } else {
    ln_convert(&way->fallback, type, &(int64_t){ln_attr_int(config, "default_int64", -1)}, LN_INT64,
               1);
  }
  return true;
}

static bool add_encoding(encoder_params *params, ln_config *config, const ln_tensor *keys,
                         const ln_tensor *values) {
  if (!keys || !values || keys->count != values->count) {
    return ln_invalid("the attributes do not give a value for each key");
  }
  ln_types types = LN_NUMBERS | LN_TYPE(STRING);
  if (!ln_type_in(keys->type, types) || !ln_type_in(values->type, types)) {
    return ln_invalid("the keys and values must be numbers or strings");
  }
  encoding *way = &params->ways[keys->type == LN_STRING];
  way->values = values;
  return ln_lookup_build(&way->keys, config->arena, keys) && read_fallback(way, config);
}

static bool configure_category_mapper(ln_config *config, void *params) {
  const ln_tensor *numbers = ln_attr_ints(config, "cats_int64s");
  const ln_tensor *strings = ln_attr_strings(config, "cats_strings");
  return add_encoding(params, config, numbers, strings) &&
         add_encoding(params, config, strings, numbers);
}

static bool configure_classes(ln_config *config, encoder_params *params) {
  const ln_tensor *classes = ln_attr_strings(config, "classes_strings");
  if (!classes) return ln_attr_require(config, "classes_strings");
  int64_t *numbers = ln_arena_alloc(config->arena, classes->count, sizeof *numbers);
  if (!numbers) return false;
  for (size_t i = 0; i < classes->count; i++) numbers[i] = (int64_t)i;
  params->positions = (ln_tensor){.type = LN_INT64, .count = classes->count, .data = numbers};
  return add_encoding(params, config, &params->positions, classes) &&
         add_encoding(params, config, classes, &params->positions);
}

static const ln_tensor *first_present(const ln_config *config, const char *const names[4]) {
  const ln_tensor *lists[] = {ln_attr_ints(config, names[0]), ln_attr_strings(config, names[1]),
                              ln_attr_floats(config, names[2]), ln_attr_tensor(config, names[3])};
  const ln_tensor *found = NULL;
  for (size_t i = 0; i < LN_COUNT_OF(lists); i++) {
    if (lists[i] && (!found || !found->count)) found = lists[i];
  }
  return found;
}

static bool configure_label_encoder(ln_config *config, void *params) {
  static const char *const names[2][4] = {
      {"keys_int64s", "keys_strings", "keys_floats", "keys_tensor"},
      {"values_int64s", "values_strings", "values_floats", "values_tensor"}};
  if (config->opset < 2) return configure_classes(config, params);
  return add_encoding(params, config, first_present(config, names[0]),
                      first_present(config, names[1]));
}

static bool encode(ln_call *call) {
  const ln_tensor *input = call->in[0];
  const encoding *ways = ((const encoder_params *)call->params)->ways;
  bool strings = input->type == LN_STRING;
  const encoding *way = &ways[ways[strings].values ? strings : !strings];
  if (!ln_lookup_accepts(&way->keys, input)) return false;
  ln_tensor *output = ln_output(call, 0, way->values->type, &input->shape);
  if (!output) return false;
  ln_tensor_fill(output, &way->fallback);
  for (size_t i = 0; i < input->count; i++) {
    size_t found = ln_lookup_find(&way->keys, input, i, 1);
    if (found != LN_NOT_FOUND) ln_copy_element(output, i, way->values, found);
  }
  return true;
}

// ---- OneHotEncoder

typedef struct {
  ln_lookup categories;
  bool allows_unknown;
} one_hot_params;

static bool configure_one_hot_encoder(ln_config *config, void *params) {
  one_hot_params *how = params;
  how->allows_unknown = ln_attr_int(config, "zeros", 1) != 0;
  return ln_lookup_build(&how->categories, config->arena,
                         ln_attr_ints_or_strings(config, "cats_int64s", "cats_strings"));
}

static bool one_hot_encoder(ln_call *call) {
  const one_hot_params *how = call->params;
  const ln_tensor *input = call->in[0];
  ln_shape shape = input->shape;
  size_t width = how->categories.count;
  if (!ln_lookup_accepts(&how->categories, input)) return false;
  if (!ln_shape_push(&shape, (int64_t)width)) return false;
  ln_tensor *output = ln_output_zeros(call, LN_FLOAT32, &shape);
  for (size_t i = 0; output && i < input->count; i++) {
    // NaN would turn into category 0.
    bool is_nan = ln_type_in(input->type, LN_FLOATS) && __builtin_isnan(ln_float_at(input, i));
    size_t found = is_nan ? LN_NOT_FOUND : ln_lookup_find(&how->categories, input, i, 1);
    if (found != LN_NOT_FOUND) {
      ((float *)output->data)[i * width + found] = 1;
    } else if (!how->allows_unknown) {
      return ln_reject("element %zu of X is none of the categories", i);
    }
  }
  return output;
}

// ---- Maps

static bool configure_zip_map(ln_config *config, void *keys) {
  return (*(ln_tensor **)keys =
              ln_attr_ints_or_strings(config, "classlabels_int64s", "classlabels_strings"));
}

static bool zip_map(ln_call *call) {
  ln_tensor *keys = *(ln_tensor **)call->params, *input = call->in[0];
  bool batched = input->shape.rank == 2;
  size_t rows = batched ? input->shape.dims[0] : 1;
  if (!ln_expect_shape(input, "X", batched ? LN_SHAPE(rows, keys->count) : &keys->shape)) {
    return false;
  }
  ln_tensor *maps = ln_output(call, 0, LN_SEQUENCE, LN_SHAPE(rows));
  for (size_t i = 0; maps && i < rows; i++) {
    ln_tensor *map = ln_tensor_items(maps)[i] = ln_tensor_new(LN_MAP, LN_SHAPE(2));
    if (!map) return false;
    ln_tensor_items(map)[0] = ln_tensor_retain(keys);
    ln_tensor_items(map)[1] =
        ln_tensor_view(input, &keys->shape, NULL, (ptrdiff_t)(i * keys->count));
    if (ln_failed()) return false;
  }
  return maps;
}

static bool configure_dict_vectorizer(ln_config *config, void *vocabulary) {
  return ln_lookup_build(vocabulary, config->arena,
                         ln_attr_ints_or_strings(config, "int64_vocabulary", "string_vocabulary"));
}

static bool dict_vectorizer(ln_call *call) {
  const ln_lookup *vocabulary = call->params;
  const ln_tensor *keys = ln_tensor_items(call->in[0])[0];
  const ln_tensor *values = ln_tensor_items(call->in[0])[1];
  if (keys->count && !ln_lookup_accepts(vocabulary, keys)) return false;
  ln_tensor *output = ln_output_zeros(call, values->type, LN_SHAPE(1, vocabulary->count));
  for (size_t i = 0; output && i < keys->count; i++) {
    size_t found = ln_lookup_find(vocabulary, keys, i, 1);
    if (found != LN_NOT_FOUND) ln_copy_element(output, found, values, i);
  }
  return output;
}

typedef struct {
  ln_type type;
  size_t length; // 0 for the dense form
} cast_map_params;

static bool configure_cast_map(ln_config *config, void *params) {
  static const ln_type types[] = {LN_FLOAT32, LN_STRING, LN_INT64};
  bool sparse = ln_attr_choice(config, "map_form", "DENSE SPARSE");
  *(cast_map_params *)params = (cast_map_params){
      .type = types[ln_attr_choice(config, "cast_to", "TO_FLOAT TO_STRING TO_INT64")],
      .length = sparse ? ln_attr_size(config, "max_map", 1, 1, INT32_MAX) : 0};
  return true;
}

static int compare_keys(const void *a, const void *b) {
  int64_t left = **(const int64_t *const *)a, right = **(const int64_t *const *)b;
  return (left > right) - (left < right);
}

static bool cast_map(ln_call *call) {
  const cast_map_params *how = call->params;
  const ln_tensor *keys = ln_tensor_items(call->in[0])[0];
  ln_tensor *values = ln_tensor_items(call->in[0])[1];
  if (!ln_expect_type(keys, "a key", LN_TYPE(INT64))) return false;
  if (!ln_expect_type(values, "a value", LN_NUMBERS | LN_TYPE(STRING))) return false;
  values = ln_cast(call, values, how->type, (ln_convert_options){0});
  const int64_t *first = keys->data, **sorted = ln_scratch(call, keys->count, sizeof first);
  ln_tensor *output =
      ln_output_zeros(call, how->type, LN_SHAPE(1, how->length ? how->length : keys->count));
  if (!values || !sorted || !output) return false;
  for (size_t i = 0; i < keys->count; i++) sorted[i] = first + i;
  qsort((void *)sorted, keys->count, sizeof first, compare_keys);
  for (size_t i = 0; i < keys->count; i++) {
    uint64_t position = how->length ? (uint64_t)*sorted[i] : i;
    if (position >= output->count) {
      return ln_reject("key %lld is not in [0, max_map)", (long long)*sorted[i]);
    }
    ln_copy_element(output, (size_t)position, values, (size_t)(sorted[i] - first));
  }
  return true;
}

#define ML_OP(name, signature, function, params, configure)                                        \
  LN_OP(name, 1, LN_LATEST, signature, function, .types = LN_TYPE(MAP), .domain = LN_ML,           \
        LN_PARAMS(params, configure))

LN_FAMILY(categories, ML_OP(LabelEncoder, "a", encode, encoder_params, configure_label_encoder),
          ML_OP(CategoryMapper, "a", encode, encoder_params, configure_category_mapper),
          ML_OP(OneHotEncoder, "a", one_hot_encoder, one_hot_params, configure_one_hot_encoder),
          ML_OP(ZipMap, "f", zip_map, ln_tensor *, configure_zip_map),
          ML_OP(DictVectorizer, "T", dict_vectorizer, ln_lookup, configure_dict_vectorizer),
          ML_OP(CastMap, "T", cast_map, cast_map_params, configure_cast_map));
