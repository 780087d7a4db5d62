// Attention: out = softmax(masks(softcap(scale * Q * K^T))) * V, for a list of heads.
#ifndef LN_CPU_ATTENTION_H
#define LN_CPU_ATTENTION_H

#include "core/memory.h"

enum { LN_MAX_MASKS = 3 };

// A head's matrices.
enum {
  LN_QUERIES, // [queries, depth]
  LN_KEYS,    // [keys, depth]
  LN_VALUES,  // [keys, width]
  LN_RESULTS, // [queries, width], with contiguous rows
  LN_SCORES,  // [queries, keys], with contiguous rows; NULL unless they are wanted
  LN_MASKS,   // [queries, keys] each
  LN_MATRIX_COUNT = LN_MASKS + LN_MAX_MASKS,
};

typedef struct {
  size_t keys;     // how many of the keys are not padding
  size_t position; // of the last query among the keys, plus one
} ln_attention_span;

typedef struct {
  void *data[LN_MATRIX_COUNT];
  ln_attention_span span;
  float sink; // a score that takes a share of the softmax and has no value, or minus infinity
} ln_attention_head;

typedef struct {
  enum { LN_MASK_ADD, LN_MASK_FILL_FALSE, LN_MASK_FILL_TRUE } kind; // numbers, or else bools
  float fill;
} ln_mask;

typedef enum {
  LN_SCORES_SCALED,
  LN_SCORES_CAPPED,
  LN_SCORES_MASKED,
  LN_SCORES_NORMALIZED,
} ln_scores_stage;

// If limited, a query sees only so many keys on one side of its own position.
typedef struct {
  bool limited;
  size_t keys;
} ln_attention_reach;

// Which rows of the softmax are 0 in place of NaN.
typedef enum { LN_ZERO_NO_ROWS, LN_ZERO_MASKED_ROWS, LN_ZERO_NAN_ROWS } ln_zero_rows;

typedef struct {
  const ln_attention_head *heads;
  size_t head_count;
  size_t group; // this many heads in a row have the same keys, values and span
  size_t queries, keys, depth, width;
  struct {
    ptrdiff_t row, column;
  } strides[LN_MATRIX_COUNT];
  double scale;
  float softcap; // if above 0, a score becomes softcap * tanh(score / softcap)
  ln_mask masks[LN_MAX_MASKS];
  size_t mask_count;
  ln_attention_reach before, after;
  ln_scores_stage scores_stage;
  ln_zero_rows zero_rows;
} ln_attention;

typedef struct {
  size_t begin, end;
} ln_key_range;

// The keys that a query sees. Neither bound falls as `query` rises.
ln_key_range ln_attention_visible(const ln_attention *job, ln_attention_span span, size_t query);

// Whether the keys and values of a head serve enough queries to be worth packing.
bool ln_attention_packs(const ln_attention *job);
// Holds only a few rows of scores at a time, and shares the work between threads. There is at
// least one head and one query. Fails only for lack of memory.
bool ln_attention_f32(const ln_attention *job);

#endif
