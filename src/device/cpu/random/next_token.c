#include "device/jobs/token.h"

#include <math.h>
#include <string.h>

#include "device/cpu/random/kernels/sampling.h"
#include "device/cpu/reduce/kernels/reduce.h"
#include "device/cpu/reduce/kernels/softmax.h"

static int32_t draw(float *scores, size_t count, float largest, const ln_token_choice *how) {
  ln_row_temper(scores, count, largest, how->temperature);
  ln_row_exp(scores, scores, count, 0);
  if (how->top_k < count) ln_keep_heaviest(scores, count, how->top_k, false);
  if (how->top_p < 1) ln_keep_heaviest(scores, count, how->top_p * ln_total(scores, count), true);
  return (int32_t)ln_draw(scores, count, how->random * ln_total(scores, count));
}

bool ln_cpu_choose_token(ln_call *call, const ln_choose_token_job *job) {
  const ln_token_choice *how = &job->sampling;
  size_t count = job->logits->count;
  float *scores = ln_scratch(call, count, sizeof *scores);
  if (!scores) return false;
  memcpy(scores, job->logits->data, count * sizeof *scores);
  for (size_t i = 0; i < job->seen->count; i++) {
    uint32_t token = ((const uint32_t *)job->seen->data)[i];
    if (token >= count) continue;
    scores[token] = scores[token] > 0 ? scores[token] / how->penalty : scores[token] * how->penalty;
  }
  int64_t best;
  ln_locate_f32(&best, scores, (ln_lines){.outer = 1, .length = count, .inner = 1}, LN_REDUCE_MAX,
                false);
  float largest = scores[best];
  int32_t *token = job->result->data;
  if (isnan(largest) || largest == -INFINITY) {
    *token = -1;
  } else {
    bool draws = how->temperature > 0 && largest < INFINITY;
    *token = draws ? draw(scores, count, largest, how) : (int32_t)best;
  }
  return true;
}
