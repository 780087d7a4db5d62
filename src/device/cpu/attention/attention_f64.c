// Attention in float64, by plain loops: for one query at a time, the scores, their softmax, and the
// weighted sum of the values. It supports no attention sinks, and a boolean mask always means
// "keep".
#include <math.h>
#include <string.h>

#include "device/cpu/attention/kernels/attention.h"

typedef struct {
  const ln_attention *work;
  const ln_attention_head *head;
} head_view;

static ptrdiff_t offset_of(head_view view, size_t matrix, size_t row, size_t column) {
  return (ptrdiff_t)row * view.work->strides[matrix].row +
         (ptrdiff_t)column * view.work->strides[matrix].column;
}

static double *at(head_view view, size_t matrix, size_t row, size_t column) {
  return (double *)view.head->data[matrix] + offset_of(view, matrix, row, column);
}

static double report(head_view view, ln_scores_stage stage, size_t query, size_t key,
                     double score) {
  if (view.head->data[LN_SCORES] && view.work->settings.scores_stage == stage) {
    *at(view, LN_SCORES, query, key) = score;
  }
  return score;
}

static double score_of(head_view view, size_t query, size_t key, bool seen) {
  const ln_attention *work = view.work;
  double score = 0;
  for (size_t i = 0; i < work->sizes.head_size; i++) {
    score += *at(view, LN_QUERIES, query, i) * *at(view, LN_KEYS, key, i);
  }
  score = report(view, LN_SCORES_SCALED, query, key, score * work->settings.scale);
  if (work->settings.softcap > 0)
    score = work->settings.softcap * tanh(score / work->settings.softcap);
  report(view, LN_SCORES_CAPPED, query, key, score);
  for (size_t i = 0; seen && i < work->settings.mask_count; i++) {
    if (work->settings.masks[i].kind == LN_MASK_ADD) {
      score += *at(view, LN_MASKS + i, query, key);
    } else {
      const uint8_t *keeps = view.head->data[LN_MASKS + i];
      seen = keeps[offset_of(view, LN_MASKS + i, query, key)];
    }
  }
  return report(view, LN_SCORES_MASKED, query, key, seen ? score : -INFINITY);
}

static void attend_query(head_view view, size_t query, double *weights) {
  const ln_attention *work = view.work;
  ln_key_range seen = ln_attention_visible(work, view.head->span, query);
  double largest = -INFINITY, sum = 0, *result = at(view, LN_RESULTS, query, 0);
  for (size_t key = 0; key < work->sizes.keys; key++) {
    weights[key] = score_of(view, query, key, key >= seen.begin && key < seen.end);
    if (weights[key] > largest) largest = weights[key];
  }
  if (largest == -INFINITY) largest = 0;
  for (size_t key = 0; key < work->sizes.keys; key++)
    sum += weights[key] = exp(weights[key] - largest);
  if (sum == 0 && work->settings.zero_rows != LN_ZERO_NO_ROWS) sum = 1;
  memset(result, 0, work->sizes.value_size * sizeof *result);
  for (size_t key = 0; key < work->sizes.keys; key++) {
    double weight = report(view, LN_SCORES_NORMALIZED, query, key, weights[key] / sum);
    if (key < seen.begin || key >= seen.end) continue;
    for (size_t i = 0; i < work->sizes.value_size; i++)
      result[i] += weight * *at(view, LN_VALUES, key, i);
  }
}

bool ln_attention_f64(const ln_attention *work) {
  double *weights = ln_alloc(work->sizes.keys, sizeof *weights);
  if (!weights) return false;
  for (size_t head = 0; head < work->sizes.heads; head++) {
    for (size_t query = 0; query < work->sizes.queries; query++) {
      attend_query((head_view){.work = work, .head = work->heads + head}, query, weights);
    }
  }
  ln_free(weights);
  return true;
}
