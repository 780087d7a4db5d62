// TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier. Each row walks every tree to a
// leaf, and the leaves' votes are aggregated into scores. forest.c reads the trees.
#include <math.h>

#include "ops/ml/forest.h"

// The smallest and largest of no votes are NaN until the row is finished.
static void add_votes(const ln_forest *forest, const ln_tree_node *const *leaves, size_t count,
                      double *scores) {
  for (size_t i = 0; i < count; i++) {
    const ln_vote *vote = forest->votes + leaves[i]->votes.first;
    for (const ln_vote *end = vote + leaves[i]->votes.count; vote < end; vote++) {
      double *score = &scores[vote->target], weight = vote->weight;
      if (forest->aggregate <= LN_TREES_SUM) {
        *score += weight;
      } else if (!(forest->aggregate == LN_TREES_MIN ? *score <= weight : *score >= weight)) {
        *score = weight;
      }
    }
  }
}

static size_t finish_row(const ln_forest *forest, double *scores) {
  const ln_tensor *base = forest->base_values;
  size_t count = forest->predictor.score_count;
  if (forest->form != LN_SCORE_EACH) {
    scores[1] += scores[0] + (base ? ln_float_at(base, base->count - 1) : 0);
    scores[0] = (forest->form == LN_SCORE_PROBABILITY) - scores[1];
    return scores[1] > scores[0];
  }
  for (size_t i = 0; i < count; i++) {
    if (forest->aggregate > LN_TREES_SUM && isnan(scores[i])) scores[i] = 0;
    if (forest->aggregate == LN_TREES_AVERAGE) scores[i] /= (double)ln_max(forest->root_count, 1);
    if (base && i < base->count) scores[i] += ln_float_at(base, i);
  }
  return ln_best_score(scores, count);
}

static void score_rows(const void *params, const ln_rows *rows) {
  const ln_forest *forest = params;
  for (size_t i = 0; i < rows->count * rows->score_stride; i++) {
    rows->scores[i] = forest->aggregate > LN_TREES_SUM ? NAN : 0;
  }
  for (size_t first = 0; first < forest->root_count; first += LN_TREE_LANES) {
    size_t count = ln_min(LN_TREE_LANES, forest->root_count - first);
    const ln_tree_node *roots[LN_TREE_LANES], *nodes[LN_TREE_LANES];
    for (size_t i = 0; i < LN_TREE_LANES; i++) roots[i] = forest->roots[first + i % count];
    for (size_t row = 0; row < rows->count; row++) {
      __builtin_memcpy((void *)nodes, (void *)roots, sizeof nodes);
      ln_traverse_trees(nodes, rows->features + row * rows->feature_stride);
      add_votes(forest, nodes, count, rows->scores + row * rows->score_stride);
    }
  }
  for (size_t row = 0; row < rows->count; row++) {
    rows->classes[row] = finish_row(forest, rows->scores + row * rows->score_stride);
  }
}

static bool make_predictor(ln_forest *forest) {
  forest->predictor.score = score_rows;
  forest->predictor.cost = 40 * (uint64_t)forest->root_count;
  forest->predictor.allows_more_features = true;
  return true;
}

// ONNX leaves this case open. Converters write forests as probabilities of the second class, and
// boosted trees as margins, which have both signs or a transform to follow.
static void choose_form(ln_forest *forest) {
  bool negative = false;
  for (size_t i = 0; i < forest->vote_count; i++) {
    if (forest->votes[i].target != forest->votes[0].target) return;
    negative |= forest->votes[i].weight < 0;
  }
  ln_transform transform = forest->predictor.transform;
  bool margin = negative || (transform != LN_NO_TRANSFORM && transform != LN_PROBIT);
  forest->form = margin ? LN_SCORE_MARGIN : LN_SCORE_PROBABILITY;
}

static bool configure_by_id(ln_config *config, void *params) {
  ln_forest *forest = params;
  if (!ln_predictor_configure(&forest->predictor, config, "classlabels_int64s")) return false;
  const ln_tensor *labels = forest->predictor.labels;
  size_t count = labels ? labels->count : ln_attr_size(config, "n_targets", 1, 1, INT32_MAX);
  forest->predictor.score_count = count;
  forest->aggregate =
      ln_attr_has(config, "aggregate_function")
          ? (ln_aggregate)ln_attr_choice(config, "aggregate_function", "AVERAGE SUM MIN MAX")
          : LN_TREES_SUM;
  const ln_tensor *base = forest->base_values = ln_attr_reals(config, "base_values");
  if (base && base->count != count && !(labels && base->count < count)) {
    return ln_invalid("attribute 'base_values' has %zu values, expected %zu", base->count, count);
  }
  if (!ln_forest_read_by_id(forest, config)) return false;
  if (labels && count == 2) choose_form(forest);
  return make_predictor(forest);
}

static bool configure_by_position(ln_config *config, void *params) {
  ln_forest *forest = params;
  forest->predictor.keeps_type = true;
  forest->predictor.score_count = ln_attr_size(config, "n_targets", 1, 1, INT32_MAX);
  forest->predictor.transform =
      (ln_transform)ln_attr_size(config, "post_transform", LN_NO_TRANSFORM, 0, LN_PROBIT);
  forest->aggregate =
      (ln_aggregate)ln_attr_size(config, "aggregate_function", LN_TREES_SUM, 0, LN_TREES_MAX);
  return ln_forest_read_by_position(forest, config) && make_predictor(forest);
}

LN_FAMILY(trees, LN_PREDICTOR(TreeEnsembleRegressor, LN_REGRESSOR, ln_forest, configure_by_id),
          LN_PREDICTOR(TreeEnsembleClassifier, LN_CLASSIFIER, ln_forest, configure_by_id),
          LN_OP(TreeEnsemble, 5, LN_LATEST, "x", ln_predict, .domain = LN_ML,
                LN_PARAMS(ln_forest, configure_by_position)));
