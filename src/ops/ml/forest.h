// A tree ensemble, in the one form that all three operators' attributes are read into.
#ifndef LN_OPS_ML_FOREST_H
#define LN_OPS_ML_FOREST_H

#include "device/cpu/ml/kernels/predict.h"
#include "ops/ml/predictor.h"

typedef struct {
  double weight;
  uint32_t target;
} ln_vote;

typedef enum { LN_TREES_AVERAGE, LN_TREES_SUM, LN_TREES_MIN, LN_TREES_MAX } ln_aggregate;

// Lives in the model's arena. Every index in it is in range, and no path through it loops.
typedef struct {
  ln_predictor predictor;
  ln_tree_node *nodes;
  const ln_tree_node **roots;
  ln_vote *votes;
  size_t node_count, root_count, vote_count;
  ln_aggregate aggregate;
  const ln_tensor *base_values;
  // A classifier of two classes whose leaves all vote for one gives that score to the second.
  enum { LN_SCORE_EACH, LN_SCORE_MARGIN, LN_SCORE_PROBABILITY } form;
} ln_forest;

// Each needs predictor.score_count to be set.
// TreeEnsembleRegressor and TreeEnsembleClassifier, which name nodes by the ids of tree and node.
bool ln_forest_read_by_id(ln_forest *forest, ln_config *config);
// TreeEnsemble, which names branches and leaves by position.
bool ln_forest_read_by_position(ln_forest *forest, ln_config *config);

// The attribute `name`, or `name`_as_tensor. NULL if both are absent or empty.
const ln_tensor *ln_attr_reals(ln_config *config, const char *name);

#endif
