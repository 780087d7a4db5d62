// The CPU's job that chooses a language model's next token. It applies the repetition penalty to
// the logits, and then takes the largest, or samples from their softmax after temperature, top-k
// and top-p.
#include "device/jobs/token.h"

#include <math.h>
#include <string.h>

#include "device/cpu/random/kernels/sampling.h"
#include "device/cpu/reduce/kernels/reduce.h"
#include "device/cpu/reduce/kernels/softmax.h"

static int32_t sample(float *scores, size_t count, float largest, const ln_token_choice *how) {
  ln_apply_temperature(scores, count, largest, how->temperature);
  ln_row_exp(scores, scores, count, 0);
  if (how->top_k < count) ln_keep_top(scores, count, how->top_k, false);
  if (how->top_p < 1) ln_keep_top(scores, count, how->top_p * ln_total_weight(scores, count), true);
  return (int32_t)ln_sample_index(scores, count, how->random * ln_total_weight(scores, count));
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
    bool samples = how->temperature > 0 && largest < INFINITY;
    *token = samples ? sample(scores, count, largest, how) : (int32_t)best;
  }
  return true;
}
