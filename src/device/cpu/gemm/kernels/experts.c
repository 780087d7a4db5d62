// A mixture-of-experts layer. Each token is first routed to its top-k experts. The experts then run
// one at a time: each gathers its tokens into a matrix, applies its two matmuls with the activation
// between them, and adds its weighted results to those tokens' outputs.
#include "device/cpu/gemm/kernels/experts.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "device/cpu/reduce/kernels/softmax.h"

enum { BATCH_ROWS = 256 }; // the tokens that an expert takes at a time

// ---- Routing

static float sparse_mixer_weight(const ln_experts_job *job, const float *scores, const bool *taken,
                                 float chosen) {
  const float jitter = 0.01F;
  float sum = 0;
  for (size_t expert = 0; expert < job->experts; expert++) {
    float score = scores[expert], gap = chosen - score;
    if (!taken[expert] && !(gap > 2 * jitter * fmaxf(fabsf(score), chosen))) sum += expf(-gap);
  }
  return 1 / sum;
}

// Marks the experts that a token takes, and sets their weights.
static void route(const ln_experts_job *job, size_t token, bool *taken, float *weights) {
  size_t experts = job->experts;
  const float *scores = (float *)job->scores->data + token * experts;
  float total = 1, chosen_total = 0;
  if (job->routing == LN_ROUTE_GIVEN) {
    memcpy(weights, (float *)job->weights->data + token * experts, experts * sizeof *weights);
  } else if (job->routing == LN_ROUTE_SOFTMAX) {
    total = ln_row_exp(scores, weights, experts, ln_row_largest(scores, experts));
  }
  for (size_t i = 0; i < job->top_k; i++) {
    size_t best = experts;
    for (size_t expert = 0; expert < experts; expert++) {
      if (taken[expert]) continue;
      if (best == experts || scores[expert] >= scores[best] || isnan(scores[expert])) best = expert;
    }
    if (job->routing == LN_ROUTE_SPARSE_MIXER) {
      weights[best] = sparse_mixer_weight(job, scores, taken, scores[best]);
    }
    taken[best] = true;
    chosen_total += weights[best];
  }
  if (job->normalizes && chosen_total != 0) total = chosen_total;
  for (size_t expert = 0; expert < experts; expert++) weights[expert] /= total;
}

// ---- One expert

static bool multiply(const ln_experts_job *job, const ln_expert_layer *layer, size_t expert,
                     size_t rows, const float *a, float *c) {
  ln_nbits_matrix b = ln_expert_matrix(layer);
  size_t columns = expert * ln_round_up(b.n, LN_GEMM_PANEL);
  ln_stage add = {
      .kind = LN_STAGE_ADD,
      .operand = {.data = layer->bias ? (float *)layer->bias->data + expert * b.n : NULL,
                  .step = 1}};
  ln_stages bias = {&add, layer->bias != NULL};
  b.items = (uint32_t *)layer->weights->data + columns * ln_expert_items(&b);
  if (!b.bits) {
    return ln_gemm_run(&(ln_gemm){.m = rows,
                                  .n = b.n,
                                  .k = b.k,
                                  .a = a,
                                  .a_stride = b.k,
                                  .b = (const float *)b.items,
                                  .c = c,
                                  .c_stride = b.n,
                                  .epilogue = bias});
  }
  if (layer->zeros) b.zeros = (uint8_t *)layer->zeros->data + columns * b.blocks;
  return ln_nbits_multiply(&(ln_nbits_matmul){
      .b = b, .m = rows, .a = a, .c = c, .may_quantize = job->may_quantize, .epilogue = bias});
}

// Splits the results of a fused gate and up projection. The gates stay at the front of `inner`, and
// the others move to `factors`.
static void split_gates(const ln_experts_job *job, size_t rows, float *inner, float *factors) {
  size_t width = job->fc2.k;
  size_t step = job->gating == LN_GATED_CONCATENATED ? 1 : 2, apart = step == 1 ? width : 1;
  for (size_t row = 0; row < rows; row++) {
    const float *both = inner + 2 * row * width;
    for (size_t i = 0; i < width; i++) {
      factors[row * width + i] = both[i * step + apart];
      inner[row * width + i] = both[i * step];
    }
  }
}

// Replaces rows of tokens with the expert's results. `inner` has room for three inner rows each.
static bool run_expert(const ln_experts_job *job, size_t expert, size_t rows, float *x,
                       float *inner) {
  size_t width = job->fc2.k;
  float *factors = inner + 2 * rows * width;
  if (!multiply(job, &job->fc1, expert, rows, x, inner)) return false;
  if (job->gating == LN_GATED_SEPARATE) {
    if (!multiply(job, &job->fc3, expert, rows, x, factors)) return false;
  } else if (job->gating != LN_UNGATED) {
    split_gates(job, rows, inner, factors);
  }
  const ln_tile tile = {.data = inner, .row_stride = width, .rows = rows, .columns = width};
  ln_stages_apply(job->activation, &tile);
  if (job->gating != LN_UNGATED) {
    ln_stage gate = {.kind = LN_STAGE_MUL,
                     .operand = {.data = factors, .row_stride = (ptrdiff_t)width, .step = 1}};
    ln_stages_apply(
        job->factor_stages,
        &(ln_tile){.data = factors, .row_stride = width, .rows = rows, .columns = width});
    ln_stages_apply((ln_stages){&gate, 1}, &tile);
  }
  return multiply(job, &job->fc2, expert, rows, inner, x);
}

// Adds an expert's share to the result of each token that took it.
static bool serve_tokens(const ln_experts_job *job, size_t expert, const bool *taken,
                         const float *weights, float *x, float *inner) {
  size_t size = job->fc1.k, tokens[BATCH_ROWS];
  for (size_t token = 0; token < job->tokens;) {
    size_t rows = 0;
    for (; token < job->tokens && rows < BATCH_ROWS; token++) {
      if (!taken[token * job->experts + expert]) continue;
      memcpy(x + rows * size, (float *)job->x->data + token * size, size * sizeof *x);
      tokens[rows++] = token;
    }
    if (rows && !run_expert(job, expert, rows, x, inner)) return false;
    for (size_t row = 0; row < rows; row++) {
      float weight = weights[tokens[row] * job->experts + expert],
            *y = (float *)job->y->data + tokens[row] * size;
      for (size_t i = 0; i < size; i++) y[i] += weight * x[row * size + i];
    }
  }
  return true;
}

bool ln_experts_run(const ln_experts_job *job) {
  assert(job->top_k <= job->experts);
  assert(job->fc1.weights->layout == LN_PACKED && job->fc2.weights->layout == LN_PACKED);
  size_t size = job->fc1.k, pairs = job->tokens * job->experts;
  size_t rows = ln_min(job->tokens, BATCH_ROWS);
  bool *taken = ln_alloc_zeroed(pairs, sizeof *taken);
  float *weights = ln_alloc_zeroed(pairs, sizeof *weights);
  float *x = ln_alloc(size, rows * sizeof *x);
  float *inner = ln_alloc(job->fc2.k, 3 * rows * sizeof *inner);
  bool fine = taken && weights && x && inner;
  memset(job->y->data, 0, ln_tensor_bytes(job->y));
  for (size_t token = 0; fine && token < job->tokens; token++) {
    route(job, token, taken + token * job->experts, weights + token * job->experts);
  }
  for (size_t expert = 0; fine && expert < job->experts; expert++) {
    fine = serve_tokens(job, expert, taken, weights, x, inner);
  }
  ln_free(taken);
  ln_free(weights);
  ln_free(x);
  ln_free(inner);
  return fine;
}
