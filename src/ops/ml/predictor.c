// Runs a classical model of ai.onnx.ml: has it score blocks of rows, applies its post_transform,
// such as a softmax or a probit, and writes the labels and the scores.
#include "ops/ml/predictor.h"

#include <math.h>

#include "core/threads.h"
#include "device/cpu/move/kernels/convert.h"
#include "ops/movement/parts.h"
#include "ops/text/lookup.h"

// Rows are scored in blocks, so that a part of the model serves many while it is in the cache.
enum { BLOCK_ROWS = 64 };

bool ln_predictor_configure(ln_predictor *predictor, ln_config *config, const char *int_labels) {
  predictor->transform = (ln_transform)ln_attr_choice(config, "post_transform",
                                                      "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
  if (config->variant == LN_REGRESSOR) return true;
  predictor->labels = ln_attr_ints_or_strings(config, int_labels, "classlabels_strings");
  return predictor->labels && (predictor->labels->count || ln_invalid("there are no class labels"));
}

const float *ln_attr_floats_counted(ln_config *config, const char *name, size_t count,
                                    bool optional) {
  const ln_tensor *list = ln_attr_floats(config, name);
  size_t found = list ? list->count : 0;
  if (found == count) return list ? list->data : NULL;
  if (found || !optional) {
    ln_error_set(LN_INVALID_MODEL, "attribute '%s' has %zu values, expected %zu", name, found,
                 count);
  }
  return NULL;
}

size_t ln_best_score(const double *scores, size_t count) {
  size_t best = 0;
  for (size_t i = 1; i < count; i++) {
    if (scores[i] > scores[best]) best = i;
  }
  return best;
}

// Winitzki's approximation of the inverse error function, which ONNX's reference uses too.
static double probit(double probability) {
  double x = 2 * probability - 1, logarithm = log(1 - x * x);
  double middle = 2 / (3.14159265358979 * 0.147) + logarithm / 2;
  return copysign(sqrt(2 * (sqrt(middle * middle - logarithm / 0.147) - middle)), x);
}

static void transform_scores(ln_transform transform, double *scores, size_t count) {
  if (transform == LN_NO_TRANSFORM || !count) return;
  double highest = scores[ln_best_score(scores, count)], sum = 0;
  for (size_t i = 0; i < count; i++) {
    double score = scores[i];
    if (transform == LN_LOGISTIC) {
      scores[i] = 1 / (1 + exp(-score));
    } else if (transform == LN_PROBIT) {
      scores[i] = probit(score);
    } else {
      bool skipped = transform == LN_SOFTMAX_ZERO && fabs(score) <= 1e-7;
      sum += scores[i] = skipped ? 0 : exp(score - highest);
    }
  }
  for (size_t i = 0; sum != 0 && i < count; i++) scores[i] /= sum;
}

typedef struct {
  const ln_predictor *predictor;
  const ln_tensor *input;
  ln_tensor *labels, *scores;
  size_t row_count, width, block_rows;
  size_t row_scratch; // numbers for each row of a block
} prediction;

static void predict_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  const prediction *job = context;
  const ln_predictor *predictor = job->predictor;
  double *features = scratch;
  size_t classes[BLOCK_ROWS];
  ln_rows rows = {.features = features,
                  .scores = features + job->block_rows * job->width,
                  .classes = classes,
                  .count = 0,
                  .feature_stride = job->width,
                  .score_stride = job->row_scratch - job->width};
  for (size_t block = begin; block < end; block++) {
    size_t first = block * job->block_rows, count = predictor->score_count;
    rows.count = ln_min(job->block_rows, job->row_count - first);
    ln_convert(features, LN_FLOAT64, ln_element(job->input, first * job->width), job->input->type,
               rows.count * job->width);
    predictor->score(predictor, &rows);
    for (size_t i = 0; i < rows.count; i++) {
      double *scores = rows.scores + i * rows.score_stride;
      transform_scores(predictor->transform, scores, count);
      ln_convert(ln_element(job->scores, (first + i) * count), job->scores->type, scores,
                 LN_FLOAT64, count);
      if (job->labels) ln_copy_element(job->labels, first + i, predictor->labels, classes[i]);
    }
  }
}

bool ln_predict(ln_call *call) {
  const ln_predictor *predictor = call->params;
  const ln_tensor *input = call->in[0];
  if (!ln_expect_rank(input, "X", 1, 2)) return false;
  size_t rows = input->shape.rank == 2 ? input->shape.dims[0] : 1;
  size_t width = input->shape.dims[input->shape.rank - 1], needed = predictor->feature_count;
  if (width != needed && (width < needed || !predictor->allows_more_features)) {
    return ln_reject("X has shape %s, expected %zu features", LN_SHOW(&input->shape), needed);
  }
  prediction job = {predictor, input, .row_count = rows, .width = width};
  if (predictor->labels) job.labels = ln_output(call, 0, predictor->labels->type, LN_SHAPE(rows));
  job.scores =
      ln_output(call, predictor->labels != NULL, predictor->keeps_type ? input->type : LN_FLOAT32,
                LN_SHAPE(rows, predictor->score_count));
  if (ln_failed() || !rows) return !ln_failed();
  job.row_scratch = ln_size_add(width + predictor->score_count, predictor->work_count);
  job.block_rows = ln_min(ln_min(rows, BLOCK_ROWS), 1 + 32768 / (job.row_scratch | 1));
  return ln_parallel_with_scratch(
      ln_ceil_div(rows, job.block_rows), job.block_rows * predictor->cost, predict_blocks, &job,
      ln_size_mul(ln_max(job.row_scratch, 1), job.block_rows * sizeof(double)));
}
