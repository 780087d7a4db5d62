// Attention for many queries, as when a language model reads its prompt. Each thread packs a
// group's keys and values once for the float32 GEMM. It then takes the queries in blocks of 48
// rows: one GEMM gives the block's scores, a softmax turns each row into weights, and a second GEMM
// applies them to the values. Only one block of scores exists at a time.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/attention/kernels/attention_rows.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/reduce/kernels/softmax.h"
#include "device/cpu/vector/simd.h"

enum { BLOCK_ROWS = 48 };

// The parts of a thread's scratch memory.
enum {
  PACKED_KEYS,
  PACKED_VALUES,
  BLOCK_QUERIES,
  BLOCK_WEIGHTS,
  BLOCK_RESULTS,
  WIDENED,
  PART_COUNT
};

typedef struct {
  const ln_attention *work;
  size_t rows, blocks;                   // of one group
  size_t weights_stride, results_stride; // with room for whole panels
  size_t offsets[PART_COUNT + 1];
} attention_plan;

static size_t scored_keys(const ln_attention *work, const ln_attention_head *group) {
  return group->data[LN_SCORES] ? work->sizes.keys : group->span.keys;
}

static void pack_group(const ln_attention *work, const ln_attention_head *group, float **parts) {
  const size_t scored = scored_keys(work, group), count = group->span.keys;
  const ln_cache_rows keys = ln_read_cache(work, group, LN_KEYS, 0, scored, parts[WIDENED]);
  ln_gemm_pack(parts[PACKED_KEYS], keys.data, work->sizes.head_size, scored, keys.column, keys.row);
  const ln_cache_rows values = ln_read_cache(work, group, LN_VALUES, 0, count, parts[WIDENED]);
  ln_gemm_pack(parts[PACKED_VALUES], values.data, count, work->sizes.value_size, values.row,
               values.column);
}

static void score_block(const attention_plan *plan, size_t rows, ln_key_range keys, float **parts) {
  const ln_attention *work = plan->work;
  ln_gemm gemm = {.m = rows,
                  .n = ln_round_up(keys.end - keys.begin, LN_GEMM_PANEL),
                  .k = work->sizes.head_size,
                  .a = parts[BLOCK_QUERIES],
                  .a_stride = work->sizes.head_size,
                  .b = parts[PACKED_KEYS] + keys.begin * work->sizes.head_size,
                  .c = parts[BLOCK_WEIGHTS] + keys.begin,
                  .c_stride = plan->weights_stride};
  if (gemm.n) ln_gemm_serial(&gemm);
}

static void weigh_values(const attention_plan *plan, const ln_attention_head *group, size_t rows,
                         ln_key_range keys, float **parts) {
  const ln_attention *work = plan->work;
  ln_gemm gemm = {.m = rows,
                  .n = work->sizes.value_size,
                  .k = keys.end - keys.begin,
                  .a = parts[BLOCK_WEIGHTS] + keys.begin,
                  .a_stride = plan->weights_stride,
                  .c = parts[BLOCK_RESULTS],
                  .c_stride = plan->results_stride};
  if (!gemm.k || !gemm.n) {
    memset(gemm.c, 0, rows * gemm.c_stride * sizeof(float));
  } else {
    // Panel by panel, if the block uses only part of each.
    gemm.n = gemm.k == group->span.keys ? plan->results_stride : LN_GEMM_PANEL;
    for (size_t column = 0; column < work->sizes.value_size; column += gemm.n) {
      gemm.b = parts[PACKED_VALUES] + column * group->span.keys + keys.begin * LN_GEMM_PANEL;
      gemm.c = parts[BLOCK_RESULTS] + column;
      ln_gemm_serial(&gemm);
    }
  }
}

static LN_NOINLINE void attend_block(const attention_plan *plan, const ln_attention_head *group,
                                     size_t first, size_t rows, float **parts) {
  const ln_attention *work = plan->work;
  struct {
    const ln_attention_head *head;
    size_t query;
    float factor;
  } block[BLOCK_ROWS];
  for (size_t i = 0; i < rows; i++) {
    block[i].head = group + (first + i) % work->sizes.group;
    block[i].query = (first + i) / work->sizes.group;
  }
  ln_scale_queries(work, group, first, rows, parts[BLOCK_QUERIES]);
  ln_key_range used = ln_keys_used(work, group, first, rows);
  ln_key_range scored = {.begin = used.begin - used.begin % LN_GEMM_PANEL, .end = used.end};
  if (group->data[LN_SCORES]) scored = (ln_key_range){.begin = 0, .end = work->sizes.keys};

  score_block(plan, rows, scored, parts);
  for (size_t i = 0; i < rows; i++) {
    block[i].factor = ln_attention_softmax(work, block[i].head, block[i].query, scored,
                                           parts[BLOCK_WEIGHTS] + i * plan->weights_stride);
  }
  weigh_values(plan, group, rows, used, parts);
  for (size_t i = 0; i < rows; i++) {
    ln_row_scale(parts[BLOCK_RESULTS] + i * plan->results_stride,
                 float_at(work, block[i].head, LN_RESULTS, block[i].query, 0),
                 work->sizes.value_size, block[i].factor);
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
        plan->work->heads + item / plan->blocks * plan->work->sizes.group;
    size_t first = item % plan->blocks * BLOCK_ROWS;
    if (*packed != (size_t)group) pack_group(plan->work, group, parts);
    *packed = (size_t)group;
    attend_block(plan, group, first, ln_min(BLOCK_ROWS, plan->rows - first), parts);
  }
}

bool ln_attention_prefill(const ln_attention *work) {
  assert(work->sizes.heads && work->sizes.queries && work->sizes.heads % work->sizes.group == 0);
  // Rows of weights lie an odd number of cache lines apart, so that they do not evict each other.
  attention_plan plan = {.work = work,
                         .rows = work->sizes.queries * work->sizes.group,
                         .weights_stride = ln_round_up(work->sizes.keys, 16) | 16,
                         .results_stride = ln_round_up(work->sizes.value_size, LN_GEMM_PANEL)};
  plan.blocks = ln_ceil_div(plan.rows, BLOCK_ROWS);
  size_t rows = ln_min(plan.rows, BLOCK_ROWS);
  size_t sizes[PART_COUNT] = {
      [PACKED_KEYS] = ln_gemm_packed_size(work->sizes.head_size, work->sizes.keys),
      [PACKED_VALUES] = ln_gemm_packed_size(work->sizes.keys, work->sizes.value_size),
      [BLOCK_QUERIES] = rows * work->sizes.head_size,
      [BLOCK_WEIGHTS] = ln_size_mul(rows, plan.weights_stride),
      [BLOCK_RESULTS] = ln_size_mul(rows, plan.results_stride)};
  if (ln_has_narrow_cache(work)) sizes[WIDENED] = ln_max(sizes[PACKED_KEYS], sizes[PACKED_VALUES]);
  for (size_t i = 0; i < PART_COUNT; i++) {
    plan.offsets[i + 1] = ln_size_add(plan.offsets[i], ln_size_add(sizes[i], -sizes[i] % 16));
  }
  size_t items = work->sizes.heads / work->sizes.group * plan.blocks;
  uint64_t cost = (uint64_t)(rows + 3) * work->sizes.keys *
                  ((work->sizes.head_size + work->sizes.value_size) / 8 + 2);
  return ln_parallel_with_scratch(items, cost, attend_blocks, &plan,
                                  ln_size_mul(plan.offsets[PART_COUNT], sizeof(float)));
}
