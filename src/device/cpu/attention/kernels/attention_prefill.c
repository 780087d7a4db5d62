// Attention for many queries: blocks of rows, against keys and values that are packed once.
#include "core/threads.h"
#include "device/cpu/attention/kernels/attention_rows.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/reduce/kernels/softmax.h"
#include "device/cpu/vector/simd.h"

enum { BLOCK_ROWS = 48 };

// The parts of a thread's scratch memory.
enum { PACKED_KEYS, PACKED_VALUES, BLOCK_QUERIES, BLOCK_WEIGHTS, BLOCK_RESULTS, PART_COUNT };

typedef struct {
  const ln_attention *job;
  size_t rows, blocks;                   // of one group
  size_t weights_stride, results_stride; // with room for whole panels
  size_t offsets[PART_COUNT + 1];
} attention_plan;

static size_t scored_keys(const ln_attention *job, const ln_attention_head *group) {
  return group->data[LN_SCORES] ? job->sizes.keys : group->span.keys;
}

static void pack_group(const ln_attention *job, const ln_attention_head *group, float **parts) {
  ln_gemm_pack(parts[PACKED_KEYS], group->data[LN_KEYS], job->sizes.head_size,
               scored_keys(job, group), job->strides[LN_KEYS].column, job->strides[LN_KEYS].row);
  ln_gemm_pack(parts[PACKED_VALUES], group->data[LN_VALUES], group->span.keys,
               job->sizes.value_size, job->strides[LN_VALUES].row, job->strides[LN_VALUES].column);
}

static void score_block(const attention_plan *plan, size_t rows, ln_key_range keys, float **parts) {
  const ln_attention *job = plan->job;
  ln_gemm product = {.m = rows,
                     .n = ln_round_up(keys.end - keys.begin, LN_GEMM_PANEL),
                     .k = job->sizes.head_size,
                     .a = parts[BLOCK_QUERIES],
                     .a_stride = job->sizes.head_size,
                     .b = parts[PACKED_KEYS] + keys.begin * job->sizes.head_size,
                     .c = parts[BLOCK_WEIGHTS] + keys.begin,
                     .c_stride = plan->weights_stride};
  if (product.n) ln_gemm_serial(&product);
}

static void mix_block(const attention_plan *plan, const ln_attention_head *group, size_t rows,
                      ln_key_range keys, float **parts) {
  const ln_attention *job = plan->job;
  ln_gemm product = {.m = rows,
                     .n = job->sizes.value_size,
                     .k = keys.end - keys.begin,
                     .a = parts[BLOCK_WEIGHTS] + keys.begin,
                     .a_stride = plan->weights_stride,
                     .c = parts[BLOCK_RESULTS],
                     .c_stride = plan->results_stride};
  if (!product.k || !product.n) {
    memset(product.c, 0, rows * product.c_stride * sizeof(float));
  } else {
    // Panel by panel, if the block uses only part of each.
    product.n = product.k == group->span.keys ? plan->results_stride : LN_GEMM_PANEL;
    for (size_t column = 0; column < job->sizes.value_size; column += product.n) {
      product.b = parts[PACKED_VALUES] + column * group->span.keys + keys.begin * LN_GEMM_PANEL;
      product.c = parts[BLOCK_RESULTS] + column;
      ln_gemm_serial(&product);
    }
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
  }
  ln_scale_queries(job, group, first, rows, parts[BLOCK_QUERIES]);
  ln_key_range used = ln_keys_used(job, group, first, rows);
  ln_key_range scored = {.begin = used.begin - used.begin % LN_GEMM_PANEL, .end = used.end};
  if (group->data[LN_SCORES]) scored = (ln_key_range){.begin = 0, .end = job->sizes.keys};

  score_block(plan, rows, scored, parts);
  for (size_t i = 0; i < rows; i++) {
    block[i].factor = ln_weigh_scores(job, block[i].head, block[i].query, scored,
                                      parts[BLOCK_WEIGHTS] + i * plan->weights_stride);
  }
  mix_block(plan, group, rows, used, parts);
  for (size_t i = 0; i < rows; i++) {
    ln_row_scale(parts[BLOCK_RESULTS] + i * plan->results_stride,
                 float_at(job, block[i].head, LN_RESULTS, block[i].query, 0), job->sizes.value_size,
                 block[i].factor);
  }
}

static void attend_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  const attention_plan *plan = context;
  float *parts[PART_COUNT];
  for (size_t i = 0; i < PART_COUNT; i++) {
    parts[i] = (float *)scratch + plan->offsets[i];
  }
  size_t *packed = ln_scratch_note(scratch); // the group that this thread packed last
  for (size_t item = begin; item < end; item++) {
    const ln_attention_head *group =
        plan->job->heads + item / plan->blocks * plan->job->sizes.group;
    size_t first = item % plan->blocks * BLOCK_ROWS;
    if (*packed != (size_t)group) pack_group(plan->job, group, parts);
    *packed = (size_t)group;
    attend_block(plan, group, first, ln_min(BLOCK_ROWS, plan->rows - first), parts);
  }
}

bool ln_attention_packed(const ln_attention *job) {
  // Rows of weights lie an odd number of cache lines apart, so that they do not evict each other.
  attention_plan plan = {.job = job,
                         .rows = job->sizes.queries * job->sizes.group,
                         .weights_stride = ln_round_up(job->sizes.keys, 16) | 16,
                         .results_stride = ln_round_up(job->sizes.value_size, LN_GEMM_PANEL)};
  plan.blocks = ln_ceil_div(plan.rows, BLOCK_ROWS);
  size_t rows = ln_min(plan.rows, BLOCK_ROWS);
  size_t sizes[PART_COUNT] = {
      [PACKED_KEYS] = ln_gemm_packed_size(job->sizes.head_size, job->sizes.keys),
      [PACKED_VALUES] = ln_gemm_packed_size(job->sizes.keys, job->sizes.value_size),
      [BLOCK_QUERIES] = rows * job->sizes.head_size,
      [BLOCK_WEIGHTS] = ln_size_mul(rows, plan.weights_stride),
      [BLOCK_RESULTS] = ln_size_mul(rows, plan.results_stride)};
  for (size_t i = 0; i < PART_COUNT; i++) {
    plan.offsets[i + 1] = ln_size_add(plan.offsets[i], ln_size_add(sizes[i], -sizes[i] % 16));
  }
  size_t items = job->sizes.heads / job->sizes.group * plan.blocks;
  uint64_t cost = (uint64_t)(rows + 3) * job->sizes.keys *
                  ((job->sizes.head_size + job->sizes.value_size) / 8 + 2);
  return ln_parallel_with_scratch(items, cost, attend_blocks, &plan,
                                  ln_size_mul(plan.offsets[PART_COUNT], sizeof(float)));
}
