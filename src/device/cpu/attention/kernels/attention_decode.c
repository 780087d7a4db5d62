// Attention for a few queries, as when a language model decodes one token. The time goes to reading
// the KV cache, so each key and value is read once for all the heads of its group, in place and
// without packing. A float16 or quantised cache is converted to float32 a few keys at a time.
//
// The keys are split into pieces that threads share, as in Flash-Decoding, in four passes: scores,
// softmax, weighted values for each piece, and the sum of those partial results. The pieces do not
// depend on the number of threads, and so neither do the results.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/attention/kernels/attention_rows.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/reduce/kernels/softmax.h"
#include "device/cpu/vector/simd.h"

enum {
  MOST_ROWS = 8,
  SHORT_PIECE_KEYS = 256,
  LONG_PIECE_KEYS = 1024,
  ENOUGH_PIECES = 8,         // for the threads
  WIDENED_PIECE_KEYS = 64,   // few enough to stay in the L1 cache
  BATCH_FLOATS = 256 * 1024, // about how many scores exist at a time
};

// The state of the four passes, for as many groups as are done at a time.
typedef struct {
  const ln_attention *work;
  const ln_attention_head *heads;
  size_t rows, pieces, piece_keys; // of a group
  float *weights;                  // [group, row, key]
  float *partials;                 // of the results: [group, piece, row, width]
  float *factors;                  // [group, row]
} decode_plan;

// Whether the GEMV kernels can read this matrix, as it lies or once it is widened.
static bool is_readable(const ln_attention *work, size_t matrix) {
  ptrdiff_t row = work->strides[matrix].row, column = work->strides[matrix].column;
  return (row == 1 && column >= 0) || (column == 1 && row >= 0);
}

bool ln_attention_suits_decode(const ln_attention *work) {
  return work->sizes.queries * work->sizes.group <= MOST_ROWS && is_readable(work, LN_KEYS) &&
         is_readable(work, LN_VALUES);
}

static const ln_attention_head *group_at(const decode_plan *plan, size_t group) {
  return plan->heads + group * plan->work->sizes.group;
}

static ln_key_range scored_keys(const decode_plan *plan, const ln_attention_head *group) {
  if (group->data[LN_SCORES]) return (ln_key_range){.begin = 0, .end = plan->work->sizes.keys};
  return ln_keys_used(plan->work, group, 0, plan->rows);
}

// Multiplies by one piece of the keys, transposed, or of the values.
static LN_NOINLINE void multiply_piece(const decode_plan *plan, size_t matrix, size_t item,
                                       float *scratch) {
  const ln_attention *work = plan->work;
  const ln_attention_head *group = group_at(plan, item / plan->pieces);
  const bool scores = matrix == LN_KEYS;
  ln_key_range keys = scores ? scored_keys(plan, group) : ln_keys_used(work, group, 0, plan->rows);
  size_t first = ln_min(keys.begin + item % plan->pieces * plan->piece_keys, keys.end);
  size_t count = ln_min(plan->piece_keys, keys.end - first);
  size_t size = scores ? work->sizes.head_size : work->sizes.value_size;
  float *weights = plan->weights + item / plan->pieces * plan->rows * work->sizes.keys + first;

  const ln_cache_rows b =
      ln_read_cache(work, group, matrix, first, count, scratch + plan->rows * size);

  ln_gemm gemm;
  if (scores) {
    ln_scale_queries(work, group, 0, plan->rows, scratch);
    gemm = (ln_gemm){.m = plan->rows,
                     .n = count,
                     .k = size,
                     .a = scratch,
                     .a_stride = size,
                     .b = b.data,
                     .c = weights,
                     .c_stride = work->sizes.keys};
  } else {
    gemm = (ln_gemm){.m = plan->rows,
                     .n = size,
                     .k = count,
                     .a = weights,
                     .a_stride = work->sizes.keys,
                     .b = b.data,
                     .c = plan->partials + item * plan->rows * size,
                     .c_stride = size};
  }
  ptrdiff_t k_stride = scores ? b.column : b.row, n_stride = scores ? b.row : b.column;
  if (n_stride == 1) {
    ln_gemm_unpacked(&gemm, (size_t)k_stride);
  } else {
    ln_gemm_unpacked_transposed(&gemm, (size_t)n_stride);
  }
}

static void score_pieces(const void *context, size_t begin, size_t end, void *scratch) {
  for (size_t item = begin; item < end; item++) multiply_piece(context, LN_KEYS, item, scratch);
}

static void softmax_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const decode_plan *plan = context;
  const ln_attention *work = plan->work;
  for (size_t item = begin; item < end; item++) {
    const ln_attention_head *group = group_at(plan, item / plan->rows);
    size_t row = item % plan->rows;
    plan->factors[item] =
        ln_attention_softmax(work, group + row % work->sizes.group, row / work->sizes.group,
                             scored_keys(plan, group), plan->weights + item * work->sizes.keys);
  }
}

static void weigh_value_pieces(const void *context, size_t begin, size_t end, void *scratch) {
  for (size_t item = begin; item < end; item++) multiply_piece(context, LN_VALUES, item, scratch);
}

static void add_partials(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const decode_plan *plan = context;
  const ln_attention *work = plan->work;
  const size_t width = work->sizes.value_size, apart = plan->rows * width;
  for (size_t item = begin; item < end; item++) {
    size_t group = item / plan->rows, row = item % plan->rows;
    float *sums = plan->partials + group * plan->pieces * apart + row * width;
    for (size_t piece = 1; piece < plan->pieces; piece++) {
      for (size_t i = 0; i < width; i += 4) {
        f32x4 partial = f32x4_load_part(sums + piece * apart + i, width - i);
        f32x4_store_part(sums + i, f32x4_load_part(sums + i, width - i) + partial, width - i);
      }
    }
    const ln_attention_head *head = group_at(plan, group) + row % work->sizes.group;
    ln_row_scale(sums, float_at(work, head, LN_RESULTS, row / work->sizes.group, 0), width,
                 plan->factors[item]);
  }
}

// Memory serves long pieces faster, so they are as long as leaves the threads enough to share.
static size_t piece_keys_of(const ln_attention_sizes *sizes) {
  size_t pieces = ln_ceil_div(ENOUGH_PIECES, ln_max(sizes->heads / sizes->group, 1));
  return ln_min(ln_max(ln_ceil_div(sizes->keys, pieces), SHORT_PIECE_KEYS), LONG_PIECE_KEYS);
}

bool ln_attention_decode(const ln_attention *work) {
  assert(work->sizes.heads && work->sizes.queries && ln_attention_suits_decode(work));
  const ln_attention_sizes *sizes = &work->sizes;
  bool widens = ln_has_narrow_cache(work);
  decode_plan plan = {.work = work,
                      .rows = sizes->queries * sizes->group,
                      .piece_keys = widens ? WIDENED_PIECE_KEYS : piece_keys_of(sizes)};
  plan.pieces = ln_max(ln_ceil_div(sizes->keys, plan.piece_keys), 1);
  size_t row_partials = ln_size_mul(plan.pieces, sizes->value_size);
  size_t row_floats = ln_size_add(ln_size_add(sizes->keys, row_partials), 1);
  size_t groups = sizes->heads / sizes->group;
  size_t batch = ln_min(groups, BATCH_FLOATS / plan.rows / row_floats + 1);
  if (!(plan.weights = ln_alloc(row_floats, batch * plan.rows * sizeof(float)))) return false;
  plan.partials = plan.weights + batch * plan.rows * sizes->keys;
  plan.factors = plan.partials + batch * plan.rows * row_partials;

  size_t size = ln_max(sizes->head_size, sizes->value_size);
  size_t scratch = ln_size_mul(size, (plan.rows + (widens ? plan.piece_keys : 0)) * sizeof(float));
  uint64_t cost = (uint64_t)(plan.rows + 3) * (sizes->keys / plan.pieces + 1) * (size / 8 + 1);
  bool done = true;
  for (size_t first = 0; done && first < groups; first += batch) {
    size_t count = ln_min(batch, groups - first);
    plan.heads = work->heads + first * sizes->group;
    if (!(done = ln_parallel_with_scratch(count * plan.pieces, cost, score_pieces, &plan, scratch)))
      break;
    ln_parallel(count * plan.rows, 2 * (uint64_t)sizes->keys + 40, softmax_rows, &plan);
    if (!(done = ln_parallel_with_scratch(count * plan.pieces, cost, weigh_value_pieces, &plan,
                                          scratch)))
      break;
    ln_parallel(count * plan.rows, row_partials / 2 + 20, add_partials, &plan);
  }
  ln_free(plan.weights);
  return done;
}
