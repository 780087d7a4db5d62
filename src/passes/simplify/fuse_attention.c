// Finds MatMul(Softmax(MatMul(Q, K)), V), with the scales, masks, reshapes and casts that exporters
// put between them. Ranks and shapes are for the fused operator to check.
#include <string.h>

#include "device/jobs/attention.h"
#include "ops/registry.h"
#include "ops/transformer/fused_attention.h"
#include "ops/transformer/precision.h"
#include "passes/match.h"
#include "passes/passes.h"

enum { QUERIES, KEYS, VALUES, FIRST_OPERAND };
// The first of a match's nodes, which it may lack.
enum { KEYS_RESHAPE, KEYS_TRANSPOSE, VALUES_RESHAPE, FIRST_NODE };
enum { MOST_NODES_OF_A_STEP = 4, MOST_OPERANDS_OF_A_STEP = 2 };

// A walk from the first product to the second.
typedef struct {
  ln_match *match;
  ln_score_steps *steps;
  ln_value *scores; // so far
  size_t masks;
  bool normalized;
} walk;

static void add_node(walk *w, ln_node *node) { w->match->nodes[w->match->node_count++] = node; }
static void add_operand(walk *w, ln_value *value) {
  w->match->inputs[w->match->input_count++] = value;
}

static bool add_step(walk *w, ln_node *node, ln_score_step_kind kind, int64_t setting,
                     ln_value *operand) {
  add_node(w, node);
  if (operand) add_operand(w, operand);
  w->steps->steps[w->steps->count].kind = kind;
  w->steps->steps[w->steps->count++].setting = (int)setting;
  w->scores = node->outputs[0];
  return setting == (int)setting;
}

// The type that a node casts to, or LN_UNDEFINED.
static ln_type cast_type(const ln_node *node) {
  return ln_node_is(node, LN_ID(CAST)) ? (ln_type)ln_node_int(node, "to", 0) : LN_UNDEFINED;
}

// A constant with one element, or the root that PyTorch's scaled_dot_product_attention computes.
static bool looks_like_scale(const ln_value *value) {
  const ln_tensor *constant = ln_constant_of(value);
  return constant ? constant->count == 1 : ln_node_is(value->producer, LN_ID(SQRT));
}

// Returns the queries or keys before they were scaled, which spares a pass over them.
static ln_value *unscaled(walk *w, ln_value *value) {
  ln_node *node = ln_sole_producer(value, LN_ID(MUL) | LN_ID(DIV));
  if (!node) return value;
  bool divides = ln_node_is(node, LN_ID(DIV));
  size_t side = divides || looks_like_scale(ln_input(node, 1));
  if (!looks_like_scale(ln_input(node, side))) return value;
  add_step(w, node, divides ? LN_SCORE_DIV : LN_SCORE_MUL, 0, ln_input(node, side));
  return ln_input(node, !side);
}

static bool take_fill(walk *w, ln_node *where, ln_value *condition) {
  bool fills_true = ln_input(where, 2) == w->scores;
  if (w->normalized || (!fills_true && ln_input(where, 1) != w->scores)) return false;
  add_operand(w, condition);
  w->masks++;
  return add_step(w, where, fills_true ? LN_SCORE_FILL_TRUE : LN_SCORE_FILL_FALSE, 0,
                  ln_input(where, fills_true ? 1 : 2));
}

// A Where whose condition comes from the scores themselves, through `side`.
static bool take_dependent_where(walk *w, ln_node *where, ln_node *side) {
  ln_node *condition = ln_input(where, 0)->producer;
  if (ln_node_is(side, LN_ID(IS_NAN))) {
    add_node(w, side);
    return w->normalized && !w->match->kept && condition == side &&
           ln_input(where, 2) == w->scores &&
           add_step(w, where, LN_SCORE_ZERO_NAN, 0, ln_input(where, 1));
  }
  // mask.expand_as(scores), which broadcasting does anyway.
  bool casts = cast_type(condition) == LN_BOOL;
  ln_node *expand = casts ? ln_input(condition, 0)->producer : condition;
  if (!ln_node_is(side, LN_ID(SHAPE)) || side->attribute_count ||
      !ln_node_is(expand, LN_ID(EXPAND)) || ln_input(expand, 1) != side->outputs[0]) {
    return false;
  }
  add_node(w, side);
  add_node(w, expand);
  if (casts) add_node(w, condition);
  return take_fill(w, where, ln_input(expand, 0));
}

static bool take_step(walk *w, ln_node *node) {
  ln_value *other = ln_other_input(node, w->scores);
  bool comes_first = ln_input(node, 0) == w->scores;
  if (ln_node_is(node, LN_ID(RESHAPE))) {
    bool allows_zero = ln_node_int(node, "allowzero", 0);
    return comes_first && other && add_step(w, node, LN_SCORE_RESHAPE, allows_zero, other);
  }
  ln_type type = cast_type(node);
  if (ln_type_in(type, LN_NARROW_FLOATS)) return add_step(w, node, LN_SCORE_CAST, type, NULL);
  if (w->normalized) return false;
  if (ln_node_is(node, LN_ID(SOFTMAX))) {
    w->normalized = true;
    int64_t axis = ln_node_int(node, "axis", node->opset < 13 ? 1 : -1);
    return add_step(w, node, LN_SCORE_SOFTMAX, axis, NULL);
  }
  if (ln_node_is(node, LN_ID(WHERE))) return take_fill(w, node, ln_input(node, 0));
  if (ln_node_is(node, LN_ID(ADD))) {
    w->masks++;
    return add_step(w, node, LN_SCORE_ADD, 0, other);
  }
  if (w->masks) return false;
  if (ln_node_is(node, LN_ID(MUL))) return add_step(w, node, LN_SCORE_MUL, 0, other);
  return ln_node_is(node, LN_ID(DIV)) && comes_first && add_step(w, node, LN_SCORE_DIV, 0, other);
}

static bool is_output_of(const ln_graph *graph, const ln_use *use) {
  return (uintptr_t)use - (uintptr_t)graph->outputs < graph->body.output_count * sizeof *use;
}

static bool has_room(const walk *w) {
  return w->steps->count < LN_MAX_SCORE_STEPS && w->masks <= LN_MAX_MASKS &&
         w->match->node_count + MOST_NODES_OF_A_STEP <= LN_MAX_MATCHED &&
         w->match->input_count + MOST_OPERANDS_OF_A_STEP <= LN_MAX_MATCHED;
}

// ---- Heads that several queries share, which exporters repeat by Expand and Reshape

static bool joins_repeats(const ln_node *node) {
  return ln_node_is(node, LN_ID(RESHAPE)) && node->output_count &&
         ln_node_is(ln_input(node, 0)->producer, LN_ID(EXPAND));
}

static bool swaps_last_of_four(const ln_node *transpose) {
  ln_config config = ln_node_config(transpose);
  const ln_tensor *order = ln_attr_ints(&config, "perm");
  return order && order->count == 4 &&
         !memcmp(order->data, (int64_t[]){0, 1, 3, 2}, ln_tensor_bytes(order));
}

static void take_repeats(walk *w) {
  ln_match *match = w->match;
  ln_node *transpose = ln_sole_producer(match->inputs[KEYS], LN_ID(TRANSPOSE));
  ln_node *keys = ln_sole_producer(ln_input(transpose, 0), LN_ID(RESHAPE));
  ln_node *values = ln_sole_producer(match->inputs[VALUES], LN_ID(RESHAPE));
  if (!joins_repeats(keys) || !joins_repeats(values) || !swaps_last_of_four(transpose)) return;
  w->steps->allow_zero = ln_node_int(keys, "allowzero", 0);
  if (w->steps->allow_zero != (ln_node_int(values, "allowzero", 0) != 0)) return;
  w->steps->reshapes_heads = true;
  match->nodes[KEYS_RESHAPE] = keys;
  match->nodes[KEYS_TRANSPOSE] = transpose;
  match->nodes[VALUES_RESHAPE] = values;
  match->inputs[KEYS] = ln_input(keys, 0);
  match->inputs[VALUES] = ln_input(values, 0);
  add_operand(w, ln_input(keys, 1));
  add_operand(w, ln_input(values, 1));
}

// A mask is often cut to the length of the repeated keys. It gets that from an outline of them.
static bool outline_repeats(ln_node *reshape) {
  ln_node *outline = NULL;
  for (ln_use *use = reshape->outputs[0]->uses, *next; use; use = next) {
    next = use->next;
    if (!ln_node_is(use->node, LN_ID(SHAPE))) continue;
    ln_value *inputs[] = {ln_input(reshape, 0), ln_input(reshape, 1)};
    if (!outline)
      outline = ln_node_insert(reshape, ln_op_find(LN_FUSED, "Outline", 1), inputs, 2, 1);
    if (!outline) return !ln_failed();
    *(bool *)outline->params = ln_node_int(reshape, "allowzero", 0);
    ln_use_set(use, outline->outputs[0]);
  }
  return true;
}

// ---- The whole

static bool match_attention(ln_node *product, ln_match *match, void *params) {
  // A constant is better off packed once, by MatMul.
  if (!ln_node_is(product, LN_ID(MATMUL)) || ln_input(product, 1)->is_constant) return false;
  walk w = {match, params};
  *w.steps = (ln_score_steps){0};
  match->name = "Attention";
  match->input_count = FIRST_OPERAND;
  match->node_count = FIRST_NODE;
  match->inputs[QUERIES] = unscaled(&w, ln_input(product, 0));
  match->inputs[KEYS] = unscaled(&w, ln_input(product, 1));
  add_node(&w, product);
  w.scores = product->outputs[0];

  while (has_room(&w) && w.scores->uses) {
    ln_use *first = w.scores->uses, *second = first->next;
    // Models exported with their attention maps give the weights as an output too.
    if (second && !(first->node && second->node) && w.normalized && !match->kept) {
      match->kept = first->node ? second : first;
      if (!is_output_of(product->graph, match->kept)) return false;
      w.steps->kept_after = w.steps->count;
      first = first->node ? first : second;
      second = NULL;
    }
    ln_node *node = first->node;
    if (!node || node->graph != product->graph) return false;
    if (second) {
      bool leads = ln_node_is(node, LN_ID(WHERE));
      ln_node *where = leads ? node : second->node, *side = leads ? second->node : node;
      if (!ln_node_is(where, LN_ID(WHERE)) || !take_dependent_where(&w, where, side)) return false;
    } else if (ln_node_is(node, LN_ID(MATMUL))) {
      add_node(&w, node);
      match->inputs[VALUES] = ln_input(node, 1);
      take_repeats(&w);
      return w.normalized && !match->inputs[VALUES]->is_constant && ln_match_is_closed(match);
    } else if (!take_step(&w, node)) {
      return false;
    }
  }
  return false;
}

bool ln_fuse_attention(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (joins_repeats(node) && !outline_repeats(node)) return false;
  }
  return ln_fuse_matches(graph, match_attention, &(ln_score_steps){0});
}
