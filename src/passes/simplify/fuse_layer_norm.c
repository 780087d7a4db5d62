// Fuses layer normalisation and RMS normalisation where an exporter has spelled them out:
//
//   centered = x - ReduceMean(x)
//   centered / Sqrt(ReduceMean(centered^2) + epsilon) * scale + shift  ->  LayerNormalization
//   x / Sqrt(ReduceMean(x^2) + epsilon) * scale + shift                ->  RMSNormalization
//
// The match starts at the Sqrt, and goes back to x and then forward to the result. The scale and
// the shift are optional, and the division may be a multiplication by the reciprocal.
#include "ops/transformer/layer_norm.h"
#include "ops/transformer/precision.h"
#include "passes/match.h"
#include "passes/passes.h"

// The places in a match's nodes, named by what each computes, and then those in its inputs.
enum { MEAN, CENTERED, SQUARES, VARIANCE, PLUS_EPSILON, ROOT, INVERSE, TAIL };
enum { X, SCALE, SHIFT };

static ln_node *producer(const ln_value *value, ln_op_ids ids) {
  return value && ln_node_is(value->producer, ids) ? value->producer : NULL;
}

static ln_node *reader(const ln_node *node, ln_op_ids ids) {
  ln_node *next = node ? ln_sole_reader(node->outputs[0]) : NULL;
  return ln_node_is(next, ids) ? next : NULL;
}

// The tensor of a numeric constant with one element and a rank of at most 1, or else NULL. Such a
// constant cannot raise the rank of a result by broadcasting.
static const ln_tensor *number_of(const ln_value *value) {
  const ln_tensor *tensor = ln_constant_of(value);
  bool is_number = tensor && tensor->count == 1 && tensor->shape.rank <= 1;
  return is_number && ln_type_in(tensor->type, LN_NARROW_FLOATS | LN_INDICES) ? tensor : NULL;
}

static bool equals(const ln_value *value, double number) {
  const ln_tensor *tensor = number_of(value);
  return tensor && ln_float_at(tensor, 0) == number;
}

// Whether the node is a ReduceMean over consecutive axes that keeps its dims. Notes the axes.
static bool read_axes(const ln_node *mean, ln_norm_params *params) {
  const ln_tensor *list = ln_constant_of(ln_input(mean, 1));
  if (!list || list->type != LN_INT64 || list->shape.rank != 1 || !list->count) return false;
  const int64_t *axes = list->data;
  if (axes[0] < -LN_MAX_RANK || axes[0] > LN_MAX_RANK) return false;
  for (size_t i = 1; i < list->count; i++) {
    if (axes[i] != axes[0] + (int64_t)i) return false;
  }
  params->axis = axes[0];
  params->axis_count = list->count;
  return ln_node_int(mean, "keepdims", 1);
}

// Matches Sqrt(ReduceMean(v^2) + epsilon) backwards from the Sqrt. Returns v, or NULL.
static ln_value *match_deviation(ln_node **nodes, ln_norm_params *params) {
  ln_node *plus_epsilon = nodes[PLUS_EPSILON] = producer(ln_input(nodes[ROOT], 0), LN_ID(ADD));
  size_t side = number_of(ln_input(plus_epsilon, 0)) != NULL;
  const ln_tensor *epsilon = number_of(ln_input(plus_epsilon, !side));
  nodes[VARIANCE] = producer(ln_input(plus_epsilon, side), LN_ID(REDUCE_MEAN));
  if (!epsilon || !ln_type_in(epsilon->type, LN_NARROW_FLOATS)) return NULL;
  if (!read_axes(nodes[VARIANCE], params)) return NULL;
  params->epsilon = (float)ln_float_at(epsilon, 0);
  params->statistics_type = ln_stated_type(epsilon);

  ln_node *squares = nodes[SQUARES] =
      producer(ln_input(nodes[VARIANCE], 0), LN_ID(POW) | LN_ID(MUL));
  ln_value *base = ln_input(squares, 0), *second = ln_input(squares, 1);
  return (ln_node_is(squares, LN_ID(POW)) ? equals(second, 2) : second == base) ? base : NULL;
}

// Returns the x of `centered` = x - mean(x), over the same axes as the variance.
static ln_value *match_centering(ln_node **nodes, const ln_value *centered,
                                 const ln_norm_params *params) {
  ln_node *difference = producer(centered, LN_ID(SUB));
  ln_node *mean = producer(ln_input(difference, 1), LN_ID(REDUCE_MEAN));
  ln_norm_params own;
  if (!read_axes(mean, &own) || own.axis != params->axis || own.axis_count != params->axis_count ||
      ln_input(mean, 0) != ln_input(difference, 0)) {
    return NULL;
  }
  nodes[MEAN] = mean;
  nodes[CENTERED] = difference;
  return ln_input(mean, 0);
}

static void append(ln_match *match, ln_node *node) { match->nodes[match->node_count++] = node; }

// Adds to the match a Mul or an Add by a weight, if that is the only reader of its result so far.
static void append_affine(ln_match *match, ln_op_ids ids, size_t input) {
  ln_node *last = match->nodes[match->node_count - 1], *next = reader(last, ids);
  ln_value *weight = ln_other_input(next, last->outputs[0]);
  if (!weight || !(weight->is_constant || weight->default_tensor)) return;
  append(match, next);
  match->inputs[input] = weight;
}

// Matches TensorFlow's form, x * factor + (shift - mean * factor), with factor = scale / root.
static bool match_distributed(ln_match *match, ln_node *factor_node) {
  ln_value *factor = factor_node->outputs[0], *mean = match->nodes[MEAN]->outputs[0];
  ln_node *scaled = NULL, *offset = NULL;
  for (const ln_use *use = factor->uses; use; use = use->next) {
    const ln_value *other =
        ln_node_is(use->node, LN_ID(MUL)) ? ln_other_input(use->node, factor) : NULL;
    if (other == match->inputs[X]) scaled = use->node;
    if (other == mean) offset = use->node;
  }
  ln_node *rest = reader(offset, LN_ID(SUB)), *sum = reader(rest, LN_ID(ADD));
  if (!sum || sum != reader(scaled, LN_ID(ADD)) || ln_input(rest, 1) != offset->outputs[0])
    return false;
  match->inputs[SCALE] = ln_other_input(factor_node, match->nodes[INVERSE]->outputs[0]);
  match->inputs[SHIFT] = ln_input(rest, 0);
  ln_node *const tail[] = {factor_node, scaled, offset, rest, sum};
  for (size_t i = 0; i < LN_COUNT_OF(tail); i++) append(match, tail[i]);
  return ln_match_is_closed(match);
}

static bool match_norm(ln_node *root, ln_match *match, void *params) {
  if (!ln_node_is(root, LN_ID(SQRT))) return false;
  ln_node **nodes = match->nodes;
  nodes[ROOT] = root;
  ln_value *centered = match_deviation(nodes, params);
  if (!centered) return false;
  ln_value *x = match_centering(nodes, centered, params);
  match->name = "LayerNormalization";
  match->inputs[X] = x;
  match->input_count = SHIFT + 1;
  match->node_count = TAIL;

  ln_node *normal = reader(root, LN_ID(DIV) | LN_ID(RECIPROCAL));
  if (!normal || ln_input(normal, normal->input_count - 1) != root->outputs[0]) return false;
  ln_value *numerator = ln_input(normal, 0);
  if (normal->input_count == 1 || equals(numerator, 1)) {
    nodes[INVERSE] = normal;
    if (!(normal = reader(normal, LN_ID(MUL)))) return false;
    numerator = ln_other_input(normal, nodes[INVERSE]->outputs[0]);
  }
  if (numerator != centered) return x && nodes[INVERSE] && match_distributed(match, normal);
  append(match, normal);
  append_affine(match, LN_ID(MUL), SCALE);
  append_affine(match, LN_ID(ADD), SHIFT);
  if (x && ln_match_is_closed(match)) return true;

  // There is no centring, or other nodes read it. What follows it is still an RMS normalisation.
  nodes[MEAN] = nodes[CENTERED] = NULL;
  match->name = "RMSNormalization";
  match->inputs[X] = centered;
  return ln_match_is_closed(match);
}

bool ln_fuse_layer_norm(ln_graph *graph) {
  return ln_fuse_matches(graph, match_norm, &(ln_norm_params){0});
}
