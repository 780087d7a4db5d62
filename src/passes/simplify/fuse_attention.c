// Fuses scaled dot-product attention where an exporter has spelled it out:
//
//   MatMul(Softmax(MatMul(Q, K) * scale + mask), V)  ->  Attention(Q, K, V, scale, mask)
//
// Exporters put many orders of scales, masks (Add or Where), reshapes and casts between the two
// matmuls. So the pass has no fixed pattern. It walks from the first matmul to the second, and
// records each node on the way as a step (see ops/transformer/fused_attention.h). Shapes are not
// known yet, so the fused operator checks them in each run, and declines if they do not fit.
#include <string.h>

#include "device/jobs/attention.h"
#include "ops/registry.h"
#include "ops/transformer/fused_attention.h"
#include "ops/transformer/precision.h"
#include "passes/match.h"
#include "passes/passes.h"

enum { QUERIES, KEYS, VALUES, FIRST_OPERAND };
// The first places in a match's nodes. They are NULL unless the KV heads are repeated.
enum { KEYS_RESHAPE, KEYS_FLATTEN, KEYS_TRANSPOSE, KEYS_UNFLATTEN, VALUES_RESHAPE, FIRST_NODE };
enum { MOST_NODES_OF_A_STEP = 4, MOST_OPERANDS_OF_A_STEP = 4 };

// The state of the walk from the first matmul to the second.
typedef struct {
  ln_match *match;
  ln_score_steps *steps;
  ln_value *scores; // the result of the last node taken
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

// Whether the value is a constant with one element, or the square root of the scale, by which
// PyTorch's scaled_dot_product_attention multiplies both Q and K.
static bool looks_like_scale(const ln_value *value) {
  const ln_tensor *constant = ln_constant_of(value);
  return constant ? constant->count == 1 : ln_node_is(value->producer, LN_ID(SQRT));
}

// If the queries or keys are scaled before the matmul, records that as a step on the scores and
// returns them unscaled. That saves a pass over them.
static ln_value *unscaled(walk *w, ln_value *value) {
  ln_node *node = ln_sole_producer(value, LN_ID(MUL) | LN_ID(DIV));
  if (!node) return value;
  bool divides = ln_node_is(node, LN_ID(DIV));
  size_t side = divides || looks_like_scale(ln_input(node, 1));
  if (!looks_like_scale(ln_input(node, side))) return value;
  add_step(w, node, divides ? LN_SCORE_DIV : LN_SCORE_MUL, 0, ln_input(node, side));
  return ln_input(node, !side);
}

// Takes in a Where that masks the scores, as PyTorch's masked_fill does.
static bool take_fill(walk *w, ln_node *where, ln_value *condition) {
  bool fills_true = ln_input(where, 2) == w->scores;
  if (w->normalized || (!fills_true && ln_input(where, 1) != w->scores)) return false;
  add_operand(w, condition);
  w->masks++;
  return add_step(w, where, fills_true ? LN_SCORE_FILL_TRUE : LN_SCORE_FILL_FALSE, 0,
                  ln_input(where, fills_true ? 1 : 2));
}

// Takes in a Where whose condition is computed from the scores, starting with the node `side`. One
// form is Where(IsNaN(scores), 0, scores), which clears the rows that were fully masked.
static bool take_dependent_where(walk *w, ln_node *where, ln_node *side) {
  ln_node *condition = ln_input(where, 0)->producer;
  if (ln_node_is(side, LN_ID(IS_NAN))) {
    add_node(w, side);
    return w->normalized && !w->match->extra_output && condition == side &&
           ln_input(where, 2) == w->scores &&
           add_step(w, where, LN_SCORE_ZERO_NAN, 0, ln_input(where, 1));
  }
  // The other is mask.expand_as(scores). The Expand can go, since broadcasting does the same.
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

// ---- Grouped-query attention, whose KV heads exporters repeat with an Expand and a Reshape

static bool is_repeat_kv(const ln_node *node) {
  return ln_node_is(node, LN_ID(RESHAPE)) && node->output_count &&
         ln_node_is(ln_input(node, 0)->producer, LN_ID(EXPAND));
}

static bool swaps_last_axes(const ln_node *transpose, size_t rank) {
  ln_config config = ln_node_config(transpose);
  const ln_tensor *order = ln_attr_ints(&config, "perm");
  const int64_t *swapped = rank == 4 ? (int64_t[]){0, 1, 3, 2} : (int64_t[]){0, 2, 1};
  return order && order->count == rank && !memcmp(order->data, swapped, ln_tensor_bytes(order));
}

// PyTorch's dynamo exporter transposes the keys between two more Reshapes, to three axes and back.
static void take_repeat_kv(walk *w) {
  ln_match *match = w->match;
  ln_node *unflatten = ln_sole_producer(match->inputs[KEYS], LN_ID(RESHAPE));
  ln_node *transpose =
      ln_sole_producer(unflatten ? ln_input(unflatten, 0) : match->inputs[KEYS], LN_ID(TRANSPOSE));
  ln_node *flatten = unflatten ? ln_sole_producer(ln_input(transpose, 0), LN_ID(RESHAPE)) : NULL;
  ln_node *keys = ln_sole_producer(ln_input(unflatten ? flatten : transpose, 0), LN_ID(RESHAPE));
  ln_node *values = ln_sole_producer(match->inputs[VALUES], LN_ID(RESHAPE));
  if (!is_repeat_kv(keys) || !is_repeat_kv(values) ||
      !swaps_last_axes(transpose, unflatten ? 3 : 4))
    return;
  w->steps->allow_zero = ln_node_int(keys, "allowzero", 0);
  if (w->steps->allow_zero != (ln_node_int(values, "allowzero", 0) != 0)) return;
  w->steps->reshapes_heads = true;
  match->nodes[KEYS_RESHAPE] = keys;
  match->nodes[KEYS_FLATTEN] = flatten;
  match->nodes[KEYS_TRANSPOSE] = transpose;
  match->nodes[KEYS_UNFLATTEN] = unflatten;
  match->nodes[VALUES_RESHAPE] = values;
  match->inputs[KEYS] = ln_input(keys, 0);
  match->inputs[VALUES] = ln_input(values, 0);
  w->steps->flattens_keys = unflatten;
  if (unflatten) {
    add_operand(w, ln_input(flatten, 1));
    add_operand(w, ln_input(unflatten, 1));
  }
  add_operand(w, ln_input(keys, 1));
  add_operand(w, ln_input(values, 1));
}

// A mask is often cut to the length of the repeated keys, which it takes from a Shape node. That
// second reader would prevent the fusion. So the Shape is made to read an Outline node instead,
// whose result has the Reshape's shape but copies no data.
static bool redirect_shape_readers(ln_node *reshape) {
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

// ---- The whole pattern

static bool match_attention(ln_node *matmul, ln_match *match, void *params) {
  // With a constant K this is an ordinary layer, and faster as a MatMul with packed weights.
  if (!ln_node_is(matmul, LN_ID(MATMUL)) || ln_input(matmul, 1)->is_constant) return false;
  walk w = {.match = match, .steps = params};
  *w.steps = (ln_score_steps){0};
  match->name = "Attention";
  match->input_count = FIRST_OPERAND;
  match->node_count = FIRST_NODE;
  match->inputs[QUERIES] = unscaled(&w, ln_input(matmul, 0));
  match->inputs[KEYS] = unscaled(&w, ln_input(matmul, 1));
  add_node(&w, matmul);
  w.scores = matmul->outputs[0];

  while (has_room(&w) && w.scores->uses) {
    ln_use *first = w.scores->uses, *second = first->next;
    // A model exported with its attention maps also has the softmax's result as a graph output.
    if (second && !(first->node && second->node) && w.normalized && !match->extra_output) {
      match->extra_output = first->node ? second : first;
      if (!is_output_of(matmul->graph, match->extra_output)) return false;
      w.steps->kept_after = w.steps->count;
      first = first->node ? first : second;
      second = NULL;
    }
    ln_node *node = first->node;
    if (!node || node->graph != matmul->graph) return false;
    if (second) {
      bool leads = ln_node_is(node, LN_ID(WHERE));
      ln_node *where = leads ? node : second->node, *side = leads ? second->node : node;
      if (!ln_node_is(where, LN_ID(WHERE)) || !take_dependent_where(&w, where, side)) return false;
    } else if (ln_node_is(node, LN_ID(MATMUL))) {
      add_node(&w, node);
      match->inputs[VALUES] = ln_input(node, 1);
      take_repeat_kv(&w);
      return w.normalized && !match->inputs[VALUES]->is_constant && ln_match_is_closed(match);
    } else if (!take_step(&w, node)) {
      return false;
    }
  }
  return false;
}

bool ln_fuse_attention(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (is_repeat_kv(node) && !redirect_shape_readers(node)) return false;
  }
  return ln_fuse_matches(graph, match_attention, &(ln_score_steps){0});
}
