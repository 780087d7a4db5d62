// What linear models, support vector machines and tree ensembles share: each gives every row of its
// input some scores, transforms those, and may choose a label.
#ifndef LN_OPS_ML_PREDICTOR_H
#define LN_OPS_ML_PREDICTOR_H

#include "ops/op.h"

typedef enum { LN_NO_TRANSFORM, LN_SOFTMAX, LN_LOGISTIC, LN_SOFTMAX_ZERO, LN_PROBIT } ln_transform;

typedef struct {
  const double *features;
  double *scores;
  size_t *classes;
  size_t count, feature_stride, score_stride;
} ln_rows;

// The first member of such an operator's params.
typedef struct {
  const ln_tensor *labels; // NULL for a regressor
  ln_transform transform;
  bool keeps_type; // the scores have the input's type, not float32
  size_t score_count, feature_count;
  bool allows_more_features;
  size_t work_count; // of further numbers that `score` needs for each row
  uint64_t cost;     // of a row
  // Sets the scores of some rows, each followed by its work space. A classifier also sets each
  // row's class. May run on any thread.
  void (*score)(const void *params, const ln_rows *rows);
} ln_predictor;

// The variants of rows in the table.
enum { LN_REGRESSOR, LN_CLASSIFIER };

// Reads post_transform, and for a classifier its labels. `int_labels` names that attribute.
bool ln_predictor_configure(ln_predictor *predictor, ln_config *config, const char *int_labels);
bool ln_predict(ln_call *call);

// A list of floats that must have `count` values, or be absent if it is `optional`.
const float *ln_attr_floats_counted(ln_config *config, const char *name, size_t count,
                                    bool optional);
// The position of the first of the highest scores.
size_t ln_best_score(const double *scores, size_t count);

#define LN_PREDICTOR(name, kind, params, configure)                                                \
  LN_OP(name, 1, LN_LATEST, "n", ln_predict, .domain = LN_ML, .variant = (kind),                   \
        .outputs = 1 + (kind), LN_PARAMS(params, configure))

#endif
