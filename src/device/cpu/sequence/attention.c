#include "device/cpu/sequence/attention.h"

#include "core/threads.h"
#include "device/cpu/gemm/gemm.h"
#include "device/cpu/reduce/softmax.h"
#include "device/cpu/vector/math.h"

// A row is one query of one head. The rows that share keys run query by query, so that a block of
// them sees a narrow window of keys and decoding reads a group's keys once.
enum { BLOCK_ROWS = 48, FEWEST_PACKED_ROWS = 9 };

// The parts of a thread's scratch memory.
enum { PACKED_KEYS, PACKED_VALUES, BLOCK_QUERIES, BLOCK_WEIGHTS, BLOCK_RESULTS, PART_COUNT };

typedef struct {
  const ln_attention *job;
  bool packs;
  size_t rows, blocks;                   // of one group
  size_t weights_stride, results_stride; // with room for whole panels
  size_t offsets[PART_COUNT + 1];
} attention_plan;

ln_key_range ln_attention_visible(const ln_attention *job, ln_attention_span span, size_t query) {
  int64_t own = (int64_t)span.position - (int64_t)(job->sizes.queries - query);
  return (ln_key_range){job->settings.before.limited
                            ? ln_clamp_size(own - (int64_t)job->settings.before.keys, span.keys)
                            : 0,
                        job->settings.after.limited
                            ? ln_clamp_size(own + (int64_t)job->settings.after.keys + 1, span.keys)
                            : span.keys};
}

static ptrdiff_t offset_of(const ln_attention *job, size_t matrix, size_t row, size_t column) {
  return (ptrdiff_t)row * job->strides[matrix].row +
         (ptrdiff_t)column * job->strides[matrix].column;
}

static float *float_at(const ln_attention *job, const ln_attention_head *head, size_t matrix,
                       size_t row, size_t column) {
  return (float *)head->data[matrix] + offset_of(job, matrix, row, column);
}

// ---- From one row of scores to weights

static LN_NOINLINE void cap_scores(float *scores, size_t count, float cap) {
  for (size_t i = 0; i < count; i += 4) {
    f32x4 capped = f32x4_tanh(f32x4_load_part(scores + i, count - i) / cap) * cap;
    f32x4_store_part(scores + i, capped, count - i);
  }
}

static LN_NOINLINE void add_mask(float *scores, size_t count, const float *mask, ptrdiff_t step) {
  size_t i = 0;
  for (; step == 1 && i + 4 <= count; i += 4) {
    f32x4_store(scores + i, f32x4_load(scores + i) + f32x4_load(mask + i));
  }
  LN_SCALAR for (; i < count; i++) scores[i] += mask[(ptrdiff_t)i * step];
}

static LN_NOINLINE void fill_masked(float *scores, size_t count, const uint8_t *mask,
                                    ptrdiff_t step, uint8_t filled, float fill) {
  // Each lane tests its own byte of four.
  i32x4 lane_bits = {1, 1 << 8, 1 << 16, 1 << 24}, filled_bits = lane_bits * filled;
  size_t i = 0;
  for (; step == 1 && i + 4 <= count; i += 4) {
    i32x4 chosen = (i32x4_load_splat(mask + i) & lane_bits) == filled_bits;
    f32x4_store(scores + i, f32x4_select(chosen, f32x4_splat(fill), f32x4_load(scores + i)));
  }
  LN_SCALAR for (; i < count; i++) {
    if (mask[(ptrdiff_t)i * step] == filled) scores[i] = fill;
  }
}

static void apply_masks(const ln_attention *job, const ln_attention_head *head, size_t query,
                        ln_key_range seen, float *row) {
  size_t count = seen.end - seen.begin;
  for (size_t i = 0; count && i < job->settings.mask_count; i++) {
    ptrdiff_t offset = offset_of(job, LN_MASKS + i, query, seen.begin);
    ptrdiff_t step = job->strides[LN_MASKS + i].column;
    const void *mask = head->data[LN_MASKS + i];
    if (job->settings.masks[i].kind == LN_MASK_ADD) {
      add_mask(row + seen.begin, count, (const float *)mask + offset, step);
    } else {
      fill_masked(row + seen.begin, count, (const uint8_t *)mask + offset, step,
                  job->settings.masks[i].kind == LN_MASK_FILL_TRUE, job->settings.masks[i].fill);
    }
  }
}

// Copies the part of a row that is `known`, if the scores are wanted at this stage.
static LN_NOINLINE void report(const ln_attention *job, ln_scores_stage stage, float *scores,
                               const float *row, ln_key_range known, float factor) {
  if (stage != job->settings.scores_stage) return;
  float unseen = stage == LN_SCORES_MASKED ? -INFINITY : 0;
  LN_SCALAR for (size_t key = 0; key < known.begin; key++) scores[key] = unseen;
  ln_row_scale(row + known.begin, scores + known.begin, known.end - known.begin, factor);
  LN_SCALAR for (size_t key = known.end; key < job->sizes.keys; key++) scores[key] = unseen;
}

// Turns the `scored` part of a row into weights, and returns the factor that normalises them.
static LN_NOINLINE float weigh_row(const ln_attention *job, const ln_attention_head *head,
                                   size_t query, ln_key_range scored, float *row) {
  ln_key_range seen = ln_attention_visible(job, head->span, query);
  float *scores = head->data[LN_SCORES] ? float_at(job, head, LN_SCORES, query, 0) : NULL;
  if (scores) report(job, LN_SCORES_SCALED, scores, row, scored, 1);
  if (job->settings.softcap > 0)
    cap_scores(row + scored.begin, scored.end - scored.begin, job->settings.softcap);
  if (scores) report(job, LN_SCORES_CAPPED, scores, row, scored, 1);
  apply_masks(job, head, query, seen, row);
  if (scores) report(job, LN_SCORES_MASKED, scores, row, seen, 1);

  float *weights = row + seen.begin;
  size_t count = seen.end - seen.begin;
  float largest = ln_row_largest(weights, count);
  if (head->sink > largest) largest = head->sink;
  if (largest == -INFINITY) largest = 0; // so a row that is all masked sums to 0, and NaN stays NaN
  float sum = ln_row_exp(weights, weights, count, largest);
  if (head->sink != -INFINITY) sum += f32x4_exp_nonpositive(f32x4_splat(head->sink - largest))[0];
  if (!count || (job->settings.zero_rows == LN_ZERO_MASKED_ROWS && sum == 0) ||
      (job->settings.zero_rows == LN_ZERO_NAN_ROWS && !(sum > 0))) {
    seen.end = seen.begin;
    sum = 1;
  }
  if (seen.begin > scored.begin) {
    memset(row + scored.begin, 0, (seen.begin - scored.begin) * sizeof *row);
  }
  if (seen.end < scored.end) memset(row + seen.end, 0, (scored.end - seen.end) * sizeof *row);
  if (scores) report(job, LN_SCORES_NORMALIZED, scores, row, seen, 1 / sum);
  return 1 / sum;
}

// ---- Blocks of rows

// Whether the products for few rows can read this matrix where it lies.
static bool is_readable(const ln_attention *job, size_t matrix) {
  ptrdiff_t row = job->strides[matrix].row, column = job->strides[matrix].column;
  return (row == 1 && column >= 0) || (column == 1 && row >= 0);
}

bool ln_attention_packs(const ln_attention *job) {
  return job->sizes.queries * job->sizes.group >= FEWEST_PACKED_ROWS ||
         !is_readable(job, LN_KEYS) || !is_readable(job, LN_VALUES);
}

static void multiply_unpacked(const ln_gemm *product, ptrdiff_t k_stride, ptrdiff_t n_stride) {
  if (n_stride == 1) {
    ln_gemm_unpacked(product, (size_t)k_stride);
  } else {
    ln_gemm_unpacked_transposed(product, (size_t)n_stride);
  }
}

static size_t scored_keys(const ln_attention *job, const ln_attention_head *group) {
  return group->data[LN_SCORES] ? job->sizes.keys : group->span.keys;
}

static void pack_group(const ln_attention *job, const ln_attention_head *group, float **parts) {
  ln_gemm_pack(parts[PACKED_KEYS], group->data[LN_KEYS], job->sizes.depth, scored_keys(job, group),
               job->strides[LN_KEYS].column, job->strides[LN_KEYS].row);
  ln_gemm_pack(parts[PACKED_VALUES], group->data[LN_VALUES], group->span.keys, job->sizes.width,
               job->strides[LN_VALUES].row, job->strides[LN_VALUES].column);
}

static void score_block(const attention_plan *plan, const ln_attention_head *group, size_t rows,
                        ln_key_range keys, float **parts) {
  const ln_attention *job = plan->job;
  ln_gemm product = {.m = rows,
                     .n = keys.end - keys.begin,
                     .k = job->sizes.depth,
                     .a = parts[BLOCK_QUERIES],
                     .a_stride = job->sizes.depth,
                     .c = parts[BLOCK_WEIGHTS] + keys.begin,
                     .c_stride = plan->weights_stride};
  if (!product.n) return;
  if (plan->packs) {
    product.n = ln_round_up(product.n, LN_GEMM_PANEL);
    product.b = parts[PACKED_KEYS] + keys.begin * job->sizes.depth;
    ln_gemm_serial(&product);
  } else {
    product.b = float_at(job, group, LN_KEYS, keys.begin, 0);
    multiply_unpacked(&product, job->strides[LN_KEYS].column, job->strides[LN_KEYS].row);
  }
}

static void mix_block(const attention_plan *plan, const ln_attention_head *group, size_t rows,
                      ln_key_range keys, float **parts) {
  const ln_attention *job = plan->job;
  ln_gemm product = {.m = rows,
                     .n = job->sizes.width,
                     .k = keys.end - keys.begin,
                     .a = parts[BLOCK_WEIGHTS] + keys.begin,
                     .a_stride = plan->weights_stride,
                     .c = parts[BLOCK_RESULTS],
                     .c_stride = plan->results_stride};
  if (!product.k || !product.n) {
    memset(product.c, 0, rows * product.c_stride * sizeof(float));
  } else if (plan->packs) {
    // Panel by panel, if the block uses only part of each.
    product.n = product.k == group->span.keys ? plan->results_stride : LN_GEMM_PANEL;
    for (size_t column = 0; column < job->sizes.width; column += product.n) {
      product.b = parts[PACKED_VALUES] + column * group->span.keys + keys.begin * LN_GEMM_PANEL;
      product.c = parts[BLOCK_RESULTS] + column;
      ln_gemm_serial(&product);
    }
  } else {
    product.b = float_at(job, group, LN_VALUES, keys.begin, 0);
    multiply_unpacked(&product, job->strides[LN_VALUES].row, job->strides[LN_VALUES].column);
  }
}

static void scale_query(const float *from, ptrdiff_t step, float *to, size_t depth, float scale) {
  if (step == 1) {
    ln_row_scale(from, to, depth, scale);
  } else {
    LN_SCALAR for (size_t i = 0; i < depth; i++) to[i] = from[(ptrdiff_t)i * step] * scale;
  }
}

static LN_NOINLINE void attend_block(const attention_plan *plan, const ln_attention_head *group,
                                     size_t first, size_t rows, float **parts) {
  const ln_attention *job = plan->job;
  struct {
    const ln_attention_head *head;
    size_t query;
    float factor;
  } block[BLOCK_ROWS];
  for (size_t i = 0; i < rows; i++) {
    block[i].head = group + (first + i) % job->sizes.group;
    block[i].query = (first + i) / job->sizes.group;
    scale_query(float_at(job, block[i].head, LN_QUERIES, block[i].query, 0),
                job->strides[LN_QUERIES].column, parts[BLOCK_QUERIES] + i * job->sizes.depth,
                job->sizes.depth, (float)job->settings.scale);
  }
  ln_key_range used = {
      ln_attention_visible(job, group->span, first / job->sizes.group).begin,
      ln_attention_visible(job, group->span, (first + rows - 1) / job->sizes.group).end};
  ln_key_range scored = {used.begin - used.begin % LN_GEMM_PANEL, used.end};
  if (group->data[LN_SCORES]) scored = (ln_key_range){0, job->sizes.keys};

  score_block(plan, group, rows, scored, parts);
  for (size_t i = 0; i < rows; i++) {
    block[i].factor = weigh_row(job, block[i].head, block[i].query, scored,
                                parts[BLOCK_WEIGHTS] + i * plan->weights_stride);
  }
  mix_block(plan, group, rows, used, parts);
  for (size_t i = 0; i < rows; i++) {
    ln_row_scale(parts[BLOCK_RESULTS] + i * plan->results_stride,
                 float_at(job, block[i].head, LN_RESULTS, block[i].query, 0), job->sizes.width,
                 block[i].factor);
  }
}

static void attend_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  const attention_plan *plan = context;
  float *parts[PART_COUNT];
  for (size_t i = 0; i < PART_COUNT; i++) {
    parts[i] = (float *)scratch + plan->offsets[i];
  }
  for (size_t item = begin; item < end; item++) {
    const ln_attention_head *group =
        plan->job->heads + item / plan->blocks * plan->job->sizes.group;
    size_t first = item % plan->blocks * BLOCK_ROWS;
    if (plan->packs && (item == begin || !first)) pack_group(plan->job, group, parts);
    attend_block(plan, group, first, ln_min(BLOCK_ROWS, plan->rows - first), parts);
  }
}

bool ln_attention_f32(const ln_attention *job) {
  // Rows of weights lie an odd number of cache lines apart, so that they do not evict each other.
  attention_plan plan = {job, ln_attention_packs(job),
                         .rows = job->sizes.queries * job->sizes.group,
                         .weights_stride = ln_round_up(job->sizes.keys, 16) | 16,
                         .results_stride = ln_round_up(job->sizes.width, LN_GEMM_PANEL)};
  plan.blocks = ln_ceil_div(plan.rows, BLOCK_ROWS);
  size_t rows = ln_min(plan.rows, BLOCK_ROWS);
  size_t sizes[PART_COUNT] = {
      [PACKED_KEYS] = plan.packs ? ln_gemm_packed_size(job->sizes.depth, job->sizes.keys) : 0,
      [PACKED_VALUES] = plan.packs ? ln_gemm_packed_size(job->sizes.keys, job->sizes.width) : 0,
      [BLOCK_QUERIES] = rows * job->sizes.depth,
      [BLOCK_WEIGHTS] = ln_size_mul(rows, plan.weights_stride),
      [BLOCK_RESULTS] = ln_size_mul(rows, plan.results_stride)};
  for (size_t i = 0; i < PART_COUNT; i++) {
    plan.offsets[i + 1] = ln_size_add(plan.offsets[i], ln_size_add(sizes[i], -sizes[i] % 16));
  }
  size_t items = job->sizes.heads / job->sizes.group * plan.blocks;
  // With few rows, the time goes to reading the keys and values.
  uint64_t cost =
      (uint64_t)(rows + 3) * job->sizes.keys * ((job->sizes.depth + job->sizes.width) / 8 + 2);
  return ln_parallel_with_scratch(items, cost, attend_blocks, &plan,
                                  ln_size_mul(plan.offsets[PART_COUNT], sizeof(float)));
}
