// Linear models and support vector machines. Pairs of classes are ordered as in LIBSVM.
#include <math.h>

#include "device/cpu/ml/kernels/predict.h"
#include "ops/ml/predictor.h"

typedef enum { LINEAR, POLYNOMIAL, RBF, SIGMOID } kernel_type;

typedef struct {
  ln_predictor predictor;
  // Each row is compared with these: a linear model's coefficients, or else the support vectors.
  const float *vectors;
  size_t vector_count;
  kernel_type kernel;
  float gamma, offset, degree;
  const float *weights, *intercepts, *slopes, *shifts; // the last two turn margins to probabilities
  size_t intercept_step;
  const int64_t *vectors_per_class;
  bool one_class;
  // Makes a row's scores from its kernel values, and returns its class.
  size_t (*finish)(const void *model, double *scores, double *kernels);
} vector_model;

static void score_rows(const void *params, const ln_rows *rows) {
  const vector_model *model = params;
  for (size_t row = 0; row < rows->count; row++) {
    double *scores = rows->scores + row * rows->score_stride;
    double *kernels = scores + model->predictor.score_count;
    ln_compare_vectors(kernels, rows->features + row * rows->feature_stride, model->vectors,
                       model->vector_count, rows->feature_stride, model->kernel == RBF);
    for (size_t i = 0; model->kernel != LINEAR && i < model->vector_count; i++) {
      double scaled = model->gamma * kernels[i];
      kernels[i] = model->kernel == RBF       ? exp(-scaled)
                   : model->kernel == SIGMOID ? tanh(scaled + model->offset)
                                              : pow(scaled + model->offset, model->degree);
    }
    rows->classes[row] = model->finish(model, scores, kernels);
  }
}

static bool read_vectors(vector_model *model, ln_config *config, const char *name, size_t count) {
  const ln_tensor *values = ln_attr_floats(config, name);
  if (!values || !values->count || !count || values->count % count) {
    return ln_invalid("attribute '%s' does not hold %zu vectors", name, count);
  }
  model->vectors = values->data;
  model->vector_count = model->predictor.work_count = count;
  model->predictor.feature_count = values->count / count;
  model->predictor.cost = values->count + 20 * (uint64_t)count;
  model->predictor.score = score_rows;
  return true;
}

// ---- Linear models

static size_t finish_linear(const void *params, double *scores, double *products) {
  const vector_model *model = params;
  size_t count = model->vector_count;
  for (size_t i = 0; i < count; i++) {
    scores[i] =
        products[i] + (model->intercepts ? model->intercepts[i * model->intercept_step] : 0);
  }
  if (model->one_class) scores[0] = scores[0] > 0 ? 1 : -1;
  if (count < model->predictor.score_count) {
    // One margin stands for two classes.
    scores[1] = scores[0];
    scores[0] = -scores[0];
  }
  return ln_best_score(scores, model->predictor.score_count);
}

static bool configure_linear(ln_config *config, void *params) {
  vector_model *model = params;
  if (!ln_predictor_configure(&model->predictor, config, "classlabels_ints")) return false;
  const ln_tensor *labels = model->predictor.labels;
  const ln_tensor *intercepts = ln_attr_floats(config, "intercepts");
  size_t count = labels ? labels->count : ln_attr_size(config, "targets", 1, 1, INT32_MAX);
  model->predictor.score_count = count;
  if (labels && count == 2 && intercepts && intercepts->count == 1) count = 1;
  model->intercepts = ln_attr_floats_counted(config, "intercepts", count, true);
  model->intercept_step = 1;
  model->finish = finish_linear;
  return read_vectors(model, config, "coefficients", count);
}

// ---- Support vector machines

static double weighted_sum(const float *weights, const double *kernels, size_t first,
                           size_t count) {
  double sum;
  ln_compare_vectors(&sum, kernels + first, weights + first, 1, count, false);
  return sum;
}

static size_t finish_regression(const void *params, double *scores, double *kernels) {
  const vector_model *model = params;
  double sum = weighted_sum(model->weights, kernels, 0, model->vector_count) + model->intercepts[0];
  scores[0] = !model->one_class ? sum : sum > 0 ? 1 : -1;
  return 0;
}

// Wu, Lin and Weng's second method (2004) finds the probabilities `p` that minimise p'Qp. It stops
// where LIBSVM does, so that results equal those of the model as trained.
static void couple(double *p, const double *q, double *qp, size_t classes) {
  for (size_t i = 0; i < classes; i++) p[i] = 1 / (double)classes;
  for (size_t round = 0; round < ln_max(100, classes); round++) {
    double pqp = 0;
    for (size_t i = 0; i < classes; i++) {
      qp[i] = 0;
      for (size_t j = 0; j < classes; j++) qp[i] += q[i * classes + j] * p[j];
      pqp += p[i] * qp[i];
    }
    bool settled = true;
    for (size_t i = 0; i < classes; i++) settled &= fabs(qp[i] - pqp) < 0.005 / (double)classes;
    if (settled) return;
    for (size_t i = 0; i < classes; i++) {
      const double *row = q + i * classes;
      double change = (pqp - qp[i]) / row[i], total = 1 + change;
      p[i] += change;
      pqp = (pqp + change * (change * row[i] + 2 * qp[i])) / (total * total);
      for (size_t j = 0; j < classes; j++) {
        qp[j] = (qp[j] + change * row[j]) / total;
        p[j] /= total;
      }
    }
  }
}

static void add_pair(double *q, size_t classes, size_t i, size_t j, double logit) {
  double wins = fmin(fmax(1 / (1 + exp(logit)), 1e-7), 1 - 1e-7), loses = 1 - wins;
  q[i * classes + i] += loses * loses;
  q[j * classes + j] += wins * wins;
  q[i * classes + j] = q[j * classes + i] = -wins * loses;
}

static size_t finish_vote(const void *params, double *scores, double *kernels) {
  const vector_model *model = params;
  size_t classes = model->predictor.labels->count, stride = model->vector_count, pair = 0;
  double *votes = kernels + stride, *q = votes + classes;
  for (size_t i = 0; i < classes * (model->slopes ? classes + 1 : 1); i++) votes[i] = 0;
  for (size_t i = 0, first_i = 0; i < classes; i++) {
    size_t count_i = (size_t)model->vectors_per_class[i], first_j = first_i + count_i;
    for (size_t j = i + 1; j < classes; j++, pair++) {
      size_t count_j = (size_t)model->vectors_per_class[j];
      double margin = weighted_sum(model->weights + (j - 1) * stride, kernels, first_i, count_i) +
                      weighted_sum(model->weights + i * stride, kernels, first_j, count_j) +
                      model->intercepts[pair];
      votes[margin > 0 ? i : j]++;
      if (model->slopes) {
        add_pair(q, classes, i, j, margin * model->slopes[pair] + model->shifts[pair]);
      } else if (classes == 2) {
        scores[0] = -margin;
        scores[1] = margin;
      } else {
        scores[pair] = margin;
      }
      first_j += count_j;
    }
    first_i += count_i;
  }
  size_t winner = ln_best_score(votes, classes);
  if (model->slopes) couple(scores, q, votes, classes);
  return winner;
}

static bool configure_vote(vector_model *model, ln_config *config, const ln_tensor *per_class) {
  size_t classes = model->predictor.labels->count, pairs = ln_size_mul(classes, classes - 1) / 2;
  if (classes < 2 || per_class->count != classes) {
    return ln_invalid("vectors_per_class has %zu values for %zu labels", per_class->count, classes);
  }
  model->vectors_per_class = per_class->data;
  model->weights = ln_attr_floats_counted(config, "coefficients",
                                          ln_size_mul(classes - 1, model->vector_count), false);
  model->intercepts = ln_attr_floats_counted(config, "rho", pairs, false);
  model->slopes = ln_attr_floats_counted(config, "prob_a", pairs, true);
  model->shifts = ln_attr_floats_counted(config, "prob_b", pairs, !model->slopes);
  model->predictor.score_count = model->slopes || classes == 2 ? classes : pairs;
  model->predictor.work_count += classes * (model->slopes ? classes + 1 : 1);
  model->finish = finish_vote;
  return true;
}

static bool configure_machine(ln_config *config, void *params) {
  vector_model *model = params;
  if (!ln_predictor_configure(&model->predictor, config, "classlabels_ints")) return false;
  const ln_tensor *labels = model->predictor.labels;
  const ln_tensor *per_class = labels ? ln_attr_ints(config, "vectors_per_class") : NULL;
  size_t count = labels ? 0 : ln_attr_size(config, "n_supports", 0, 0, INT32_MAX);
  for (size_t i = 0; per_class && i < per_class->count; i++) {
    int64_t more = ln_int_at(per_class, i);
    count = ln_size_add(count, more >= 0 && more <= INT32_MAX ? (size_t)more : SIZE_MAX);
  }
  model->one_class = !labels && ln_attr_int(config, "one_class", 0);
  model->predictor.score_count = labels ? labels->count : 1;
  const ln_tensor *rho = ln_attr_floats(config, "rho");
  if (!rho || !rho->count) return ln_invalid("attribute 'rho' is missing");
  model->intercepts = rho->data;
  if (!count) {
    model->finish = finish_linear;
    return read_vectors(model, config, "coefficients", model->predictor.score_count);
  }
  model->kernel = (kernel_type)ln_attr_choice(config, "kernel_type", "LINEAR POLY RBF SIGMOID");
  const float *given = ln_attr_floats_counted(config, "kernel_params", 3, true);
  if (given) {
    model->gamma = given[0];
    model->offset = given[1];
    model->degree = given[2];
  }
  if (!read_vectors(model, config, "support_vectors", count)) return false;
  if (per_class) return configure_vote(model, config, per_class);
  model->weights = ln_attr_floats_counted(config, "coefficients", count, false);
  model->finish = finish_regression;
  return true;
}

LN_FAMILY(linear, LN_PREDICTOR(LinearRegressor, LN_REGRESSOR, vector_model, configure_linear),
          LN_PREDICTOR(LinearClassifier, LN_CLASSIFIER, vector_model, configure_linear),
          LN_PREDICTOR(SVMRegressor, LN_REGRESSOR, vector_model, configure_machine),
          LN_PREDICTOR(SVMClassifier, LN_CLASSIFIER, vector_model, configure_machine));
