// The jobs of attention: scaled dot-product attention with masks and grouped query heads, rotary
// position embedding, and the quantisation of a KV cache. Every attention operator and the fused
// pattern describe the same job, as strided views of their own tensors.
#ifndef LN_JOBS_ATTENTION_H
#define LN_JOBS_ATTENTION_H

#include "device/jobs.h"

// ---- Rotary embedding

// Rotates the first `pairs` pairs of each head. Pair i is (x[2i], x[2i + 1]) if they are
// interleaved, and else (x[i], x[pairs + i]).
typedef struct {
  const ln_tensor *cosines, *sines; // dense floats, with a row for each position
  size_t pairs;
  bool interleaved;
  // The position of each token of the batch, as int32 on the host. If that is NULL, each sample's
  // tokens count up from `first_row`.
  const ln_tensor *rows;
  size_t first_row;
} ln_rotation;

struct ln_rotate_job {
  const ln_rotation *rotation; // of at least one pair
  ln_tensor *x, *y;            // float32 [batch, heads, length, size]; y's rows are contiguous
};

// Runs that job into a float32 temporary, which is NULL after a failure. In memory the heads lie
// inside the tokens if `merged`.
ln_tensor *ln_rotated(ln_call *call, ln_tensor *x, const ln_rotation *rotation, bool merged);

// ---- Attention: results = softmax(masks(softcap(scale * Q * K^T))) * V, for each head

enum { LN_MAX_MASKS = 3 };

// A head's matrices.
enum {
  LN_QUERIES, // [queries, head_size]
  LN_KEYS,    // [keys, head_size]
  LN_VALUES,  // [keys, value_size]
  LN_RESULTS, // [queries, value_size], with contiguous rows
  LN_SCORES,  // [queries, keys], dense; absent unless they are wanted
  LN_MASKS,   // [queries, keys] each
  LN_MATRIX_COUNT = LN_MASKS + LN_MAX_MASKS,
};

// A stack of matrices, dense or strided. Once it is broadcast to `shape`, it has one for each head,
// or for each group of heads in a row.
typedef struct {
  ln_tensor *tensor;
  const ln_shape *shape; // NULL for the tensor's own
} ln_stack;

static inline const ln_shape *ln_stack_shape(ln_stack stack) {
  return stack.shape ? stack.shape : &stack.tensor->shape;
}

static inline size_t ln_matrix_count(const ln_shape *shape) {
  return ln_shape_product(shape, 0, shape->rank - 2);
}

// Where one sample of a padded batch stands in its sequence.
typedef struct {
  size_t keys;     // how many of the keys are not padding
  size_t position; // of the last query among the keys, plus one
} ln_attention_span;

typedef struct {
  enum { LN_MASK_ADD, LN_MASK_FILL_FALSE, LN_MASK_FILL_TRUE } kind; // numbers, or else bools
  float fill;
} ln_mask;

// At which point the scores are written out, if they are wanted.
typedef enum {
  LN_SCORES_SCALED,
  LN_SCORES_CAPPED,
  LN_SCORES_MASKED,
  LN_SCORES_NORMALIZED,
} ln_scores_stage;

// One side of a sliding window: if it is limited, a query sees only so many keys on that side of
// its own position. Causal attention sees 0 keys after it.
typedef struct {
  bool limited;
  size_t keys;
} ln_attention_window;

// Which rows of the softmax are 0 in place of NaN.
typedef enum { LN_ZERO_NO_ROWS, LN_ZERO_MASKED_ROWS, LN_ZERO_NAN_ROWS } ln_zero_rows;

typedef struct {
  double scale;
  float softcap; // if above 0, a score becomes softcap * tanh(score / softcap)
  ln_mask masks[LN_MAX_MASKS];
  size_t mask_count;
  ln_attention_window before, after;
  ln_scores_stage scores_stage;
  ln_zero_rows zero_rows;
} ln_attention_settings;

typedef struct {
  size_t heads; // of the whole batch
  size_t group; // this many heads in a row have the same keys, values and span
  size_t queries, keys, head_size, value_size;
} ln_attention_sizes;

// The results and the scores are float32 or float64, and not both empty. The other numbers may have
// any type.
struct ln_attention_job {
  ln_stack stacks[LN_MATRIX_COUNT];
  ln_attention_settings settings;
  ln_attention_sizes sizes;
  ln_shape scores_shape; // [..., queries, keys]
  // For each index of the first of two batch axes, or else `span` for all.
  const ln_attention_span *spans;
  ln_attention_span span;
  // Attention sinks: scores that take a share of the softmax and have no value: one for all heads,
  // one for each of the last batch axis, or NULL.
  ln_tensor *sinks;

  // The new tokens' keys and values, or both NULL. The job first writes them as the last rows of
  // the KV cache, which then has two batch axes, so that a decoding step can be one pass.
  ln_tensor *new_kv[2];
  // With `new_kv`, the job may also rotate the queries and the new keys, which are as many. This
  // has no `rows`.
  const ln_rotation *rotation;

  // If set, the keys or the values are quantised with these scales, as in ln_kv_quantize_job.
  const ln_tensor *kv_scales[2];
};

// These two change a device's own copy of the job.

// Rotates and appends to the KV cache as separate jobs, and clears those steps from the job.
bool ln_attention_append(ln_call *call, ln_attention_job *job);
// Replaces a quantised KV cache with a float32 copy.
bool ln_attention_dequantize(ln_call *call, ln_attention_job *job);
// How many numbers a row of the queries, the keys or the values stands for.
size_t ln_attention_row_size(const ln_attention_job *job, size_t matrix);

// ---- A KV cache of 8 or 4 bits

// Converts between `numbers` and `quantized`. Quantising rounds ties to even, saturates, and
// overwrites `numbers`.
struct ln_kv_quantize_job {
  ln_tensor *numbers; // dense float32 [batch, heads, length, size], not empty
  // Dense int8 or 8-bit floats. A uint8 holds two 4-bit values, the first in its low bits, with a
  // zero point of 8.
  ln_tensor *quantized;
  const ln_tensor *scales; // float32: one, or [heads, size]
  bool quantizes;
};

#endif
