// TfIdfVectorizer: counts the n-grams of each row, by looking each up in a hash table of the pool.
#include "ops/movement/parts.h"
#include "ops/text/lookup.h"

typedef enum { TF, IDF, TFIDF } weighting;

// The pool's n-grams of one length, and the number of the first among all n-grams.
typedef struct {
  ln_lookup lookup;
  size_t number;
} gram_table;

typedef struct {
  weighting mode;
  const ln_tensor *pool, *columns, *weights;
  gram_table *tables;
  size_t table_count, column_count, most_skipped;
} ngram_params;

static bool index_pool(ngram_params *how, ln_config *config, const ln_tensor *starts) {
  size_t shortest = ln_attr_size(config, "min_gram_length", 1, 1, INT32_MAX);
  size_t longest = ln_attr_size(config, "max_gram_length", shortest, shortest, INT32_MAX);
  size_t number = 0;
  how->tables = ln_arena_alloc(config->arena, starts->count, sizeof(gram_table));
  for (size_t width = 1; how->tables && width <= starts->count; width++) {
    int64_t size = (int64_t)how->pool->count, first = ln_int_at(starts, width - 1);
    int64_t end = width < starts->count ? ln_int_at(starts, width) : size;
    if (first < 0 || end < first || end > size || (size_t)(end - first) % width) {
      return ln_invalid("ngram_counts does not mark out whole %zu-grams in the pool", width);
    }
    size_t count = (size_t)(end - first) / width;
    if (count && width >= shortest && width <= longest) {
      gram_table *table = &how->tables[how->table_count++];
      *table = (gram_table){
          {.keys = how->pool, .first = (size_t)first, .width = width, .count = count}, number};
      if (!ln_lookup_index(&table->lookup, config->arena)) return false;
    }
    number += count;
  }
  if (number > how->columns->count || (how->weights && number > how->weights->count)) {
    return ln_invalid("ngram_indexes or weights is short of the pool's %zu n-grams", number);
  }
  return !ln_failed();
}

static bool configure_ngrams(ln_config *config, void *params) {
  ngram_params *how = params;
  how->mode = (weighting)ln_attr_choice(config, "mode", "TF IDF TFIDF");
  how->pool = ln_attr_ints_or_strings(config, "pool_int64s", "pool_strings");
  how->columns = ln_attr_ints(config, "ngram_indexes");
  how->weights = ln_attr_floats(config, "weights");
  if (how->mode == TF || (how->weights && !how->weights->count)) how->weights = NULL;
  how->most_skipped = ln_attr_size(config, "max_skip_count", 0, 0, INT32_MAX);
  const ln_tensor *starts = ln_attr_ints(config, "ngram_counts");
  if (!ln_attr_require(config, "ngram_indexes") || !ln_attr_require(config, "ngram_counts") ||
      ln_failed()) {
    return false;
  }
  for (size_t i = 0; i < how->columns->count; i++) {
    int64_t column = ln_int_at(how->columns, i);
    if (column < 0 || column >= INT32_MAX) {
      return ln_invalid("ngram_indexes holds %lld", (long long)column);
    }
    how->column_count = ln_max(how->column_count, (size_t)column + 1);
  }
  return index_pool(how, config, starts);
}

static void count_grams(const ngram_params *how, const gram_table *table, const ln_tensor *input,
                        size_t first, size_t length, float *row) {
  size_t gaps = table->lookup.width - 1, widest = gaps ? how->most_skipped + 1 : 1;
  for (size_t stride = 1; stride <= widest && gaps * stride < length; stride++) {
    for (size_t start = 0; start + gaps * stride < length; start++) {
      size_t gram = ln_lookup_find(&table->lookup, input, first + start, stride);
      if (gram == LN_NOT_FOUND) continue;
      gram += table->number;
      float weight = how->weights ? ((const float *)how->weights->data)[gram] : 1;
      float *total = &row[ln_int_at(how->columns, gram)];
      *total = how->mode == IDF ? weight : *total + weight;
    }
  }
}

static bool tf_idf_vectorizer(ln_call *call) {
  const ngram_params *how = call->params;
  const ln_tensor *input = call->in[0];
  if (!ln_expect_rank(input, "X", 1, 2)) return false;
  if (!ln_lookup_accepts(&(ln_lookup){how->pool}, input)) return false;
  ln_shape shape = input->shape;
  size_t length = shape.dims[shape.rank - 1];
  shape.dims[shape.rank - 1] = how->column_count;
  ln_tensor *output = ln_output_zeros(call, LN_FLOAT32, &shape);
  if (!output) return false;
  for (size_t row = 0; row * length < input->count; row++) {
    float *totals = (float *)output->data + row * how->column_count;
    for (size_t i = 0; i < how->table_count; i++) {
      count_grams(how, &how->tables[i], input, row * length, length, totals);
    }
  }
  return true;
}

LN_FAMILY(ngrams,
          LN_OP(TfIdfVectorizer, 9, LN_LATEST, "T", tf_idf_vectorizer,
                .types = LN_INDICES | LN_TYPE(STRING), LN_PARAMS(ngram_params, configure_ngrams)));
