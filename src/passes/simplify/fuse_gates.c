// Activations that exporters spell out as x times a gate: GELU in both forms, SiLU and HardSwish.
// Each is p(x) * (a * f(q(x)) + b) for polynomials p and q, so the pass works those out and need
// not know the many orders in which the constants can be applied. Only moderate constants that do
// not cancel may be rearranged so; others stay a chain, which keeps its order.
#include <math.h>

#include "passes/node_stages.h"
#include "passes/passes.h"

enum { TERMS = 4, MOST_NODES = 16 };

typedef struct {
  float of[TERMS]; // the coefficients of 1, x, x^2 and x^3
} polynomial;

// The nodes read so far, each after those that it reads.
typedef struct {
  ln_node *nodes[MOST_NODES];
  size_t count, visits, least_rank;
} reading;

static bool is_moderate(float number) {
  return fabsf(number) >= 0x1p-6F && fabsf(number) <= 0x1p6F;
}
static bool is_zero_or_moderate(float number) { return number == 0 || is_moderate(number); }

static bool multiply(polynomial *p, polynomial q) {
  polynomial product = {0};
  for (size_t i = 0; i < TERMS; i++) {
    for (size_t j = 0; j < TERMS; j++) {
      if (p->of[i] == 0 || q.of[j] == 0) continue;
      if (i + j >= TERMS) return false;
      product.of[i + j] += p->of[i] * q.of[j];
    }
  }
  *p = product;
  for (size_t i = 0; i < TERMS; i++) {
    if (!is_zero_or_moderate(product.of[i])) return false;
  }
  return true;
}

static bool is_constant(polynomial p) { return p.of[1] == 0 && p.of[2] == 0 && p.of[3] == 0; }
static bool is_affine(polynomial p) { return p.of[2] == 0 && p.of[3] == 0; }

static bool combine(const ln_node *node, polynomial *p, polynomial q) {
  if (ln_node_is(node, LN_ID(MUL))) return multiply(p, q);
  if (ln_node_is(node, LN_ID(DIV)))
    return is_constant(q) && multiply(p, (polynomial){{1 / q.of[0]}});
  if (ln_node_is(node, LN_ID(POW))) {
    polynomial base = *p;
    return is_constant(q) && (q.of[0] == 2 || (q.of[0] == 3 && multiply(p, base))) &&
           multiply(p, base);
  }
  for (size_t i = 0; i < TERMS; i++) {
    if (p->of[i] * q.of[i] < 0) return false;
    p->of[i] += q.of[i];
  }
  return true;
}

// Reads a value as a polynomial in `*x`. If that is NULL, the first value that is not arithmetic,
// or that has other readers, becomes it.
static bool read_polynomial(reading *read, ln_value *value, ln_value **x, polynomial *p) {
  *p = (polynomial){0};
  if (ln_scalar_of(value, &p->of[0])) {
    read->least_rank = ln_max(read->least_rank, value->tensor->shape.rank);
    return is_moderate(p->of[0]);
  }
  ln_node *node = value->producer;
  if (!ln_sole_reader(value) ||
      !ln_node_is_binary(node, LN_ID(ADD) | LN_ID(MUL) | LN_ID(DIV) | LN_ID(POW))) {
    if (!*x) *x = value;
    p->of[1] = 1;
    return value == *x;
  }
  polynomial q;
  if (++read->visits > MOST_NODES - 2 || !read_polynomial(read, ln_input(node, 0), x, p) ||
      !read_polynomial(read, ln_input(node, 1), x, &q)) {
    return false;
  }
  read->nodes[read->count++] = node;
  return combine(node, p, q);
}

// Exporters round the constants, some to six digits.
static bool is_near(float value, float wanted) { return fabsf(value - wanted) <= 2e-6F * wanted; }

// Whether a HardSwish is exactly zero at the x where its gate closes.
static bool closes_exactly(ln_stage stage, float x) {
  return (double)stage.alpha * x + stage.beta <= 0;
}

// The stage that is x * (a * f(q) + b), but for a factor.
static bool recognise(ln_stage f, polynomial q, float a, float b, ln_stage *stage, float *factor) {
  bool is_odd = q.of[0] == 0 && q.of[2] == 0;
  *factor = a;
  switch (f.kind) {
    case LN_STAGE_SIGMOID:
      *stage = (ln_stage){LN_STAGE_SWISH, q.of[1]};
      return is_odd && is_affine(q) && b == 0;
    case LN_STAGE_HARD_SIGMOID:
      *stage = (ln_stage){LN_STAGE_HARD_SWISH, f.alpha * q.of[1], f.alpha * q.of[0] + f.beta};
      return is_affine(q) && b == 0 && is_moderate(f.alpha) && is_zero_or_moderate(f.beta);
    case LN_STAGE_CLAMP:
      *stage = (ln_stage){LN_STAGE_HARD_SWISH, q.of[1] / f.beta, q.of[0] / f.beta};
      *factor = a * f.beta;
      return is_affine(q) && b == 0 && f.alpha == 0 && f.beta > 0 && is_moderate(f.beta) &&
             closes_exactly(*stage, -q.of[0] / q.of[1]);
    case LN_STAGE_ERF:
      *stage = (ln_stage){LN_STAGE_GELU};
      *factor = 2 * a;
      return is_odd && is_affine(q) && is_near(q.of[1], 0.70710678F) && a == b;
    case LN_STAGE_TANH:
      *stage = (ln_stage){LN_STAGE_GELU_TANH};
      *factor = 2 * a;
      return is_odd && is_near(q.of[1], 0.79788456F) && is_near(q.of[3], 0.035677408F) && a == b;
    default: return false;
  }
}

// Takes in a following multiplication or division by a constant, which usually cancels the factor.
static void read_scaling(reading *read, float *factor) {
  const ln_value *product = read->nodes[read->count - 1]->outputs[0];
  ln_node *node = ln_sole_reader(product);
  float y;
  bool divides = ln_node_is_binary(node, LN_ID(DIV)) && ln_input(node, 0) == product;
  if (!(divides || ln_node_is_binary(node, LN_ID(MUL))) ||
      !ln_scalar_of(ln_other_input(node, product), &y) || !is_moderate(y))
    return;
  read->least_rank = ln_max(read->least_rank, ln_other_input(node, product)->tensor->shape.rank);
  *factor = divides ? *factor / y : *factor * y;
  read->nodes[read->count++] = node;
  // The fused node takes this one's place, and the walk backwards goes on from there.
  if (product->producer->next != node) ln_node_move(node, node->graph, product->producer->next);
}

// Returns the fused node, if the Mul's input `side` is a gate for its other input.
static ln_node *fuse_gate(ln_node *product, size_t side) {
  reading outer = {0}, read = {0};
  ln_value *gate = NULL, *x = NULL;
  polynomial around, p, q;
  if (!read_polynomial(&outer, ln_input(product, side), &gate, &around) || !is_affine(around))
    return NULL;
  ln_node *function = ln_sole_reader(gate) ? gate->producer : NULL;
  if (!ln_node_has(function, LN_MAPS)) return NULL;
  ln_node_chain inner = {0};
  read.visits = outer.visits + 1;
  if (!ln_chain_extend(&inner, function, ln_input(function, 0)) ||
      !read_polynomial(&read, ln_input(product, !side), &x, &p) || p.of[0] != 0 || !is_affine(p) ||
      !read_polynomial(&read, ln_input(function, 0), &x, &q) || !x) {
    return NULL;
  }
  ln_node_chain chain = {{.count = 1}};
  ln_stage *stages = chain.epilogue.stages;
  float factor;
  if (!recognise(inner.epilogue.stages[0], q, around.of[1], around.of[0], stages, &factor) ||
      read.count + outer.count + 3 > MOST_NODES) {
    return NULL;
  }
  read.nodes[read.count++] = function;
  for (size_t i = 0; i < outer.count; i++) read.nodes[read.count++] = outer.nodes[i];
  read.nodes[read.count++] = product;
  factor *= p.of[1];
  if (factor != 1) read_scaling(&read, &factor);
  if (factor == 0) return NULL;
  if (factor != 1) stages[chain.epilogue.count++] = (ln_stage){LN_STAGE_AFFINE, factor, -0.0F};
  chain.epilogue.least_rank = ln_max(read.least_rank, outer.least_rank);
  ln_node *fused = ln_fuse(read.nodes, read.count, "Elementwise", &x, 1);
  return fused && ln_chain_attach(&chain, fused) ? fused : NULL;
}

// Backwards, as fusing removes nodes on both sides of the Mul but moves no others.
bool ln_fuse_gates(ln_graph *graph) {
  for (ln_node *node = graph->last; node && !ln_failed(); node = node->previous) {
    for (size_t side = 0; side < 2 && ln_node_is_binary(node, LN_ID(MUL)) && !ln_failed(); side++) {
      ln_node *fused = fuse_gate(node, side);
      if (fused) node = fused;
    }
  }
  return !ln_failed();
}
