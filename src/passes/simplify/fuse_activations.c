// Fuses the activation functions that exporters spell out as x times a gate:
//
//   x * Sigmoid(alpha * x)                                   ->  SiLU (Swish)
//   x * HardSigmoid(x), or x * Clip(x + 3, 0, 6) / 6         ->  HardSwish
//   0.5 * x * (1 + Erf(x / sqrt(2)))                         ->  GELU
//   0.5 * x * (1 + Tanh(sqrt(2/pi) * (x + 0.044715 * x^3)))  ->  GELU, tanh approximation
//
// Each becomes an Elementwise node. Exporters apply the constants in many orders, so the pass does
// not match nodes one by one. Every form is p(x) * (a * f(q(x)) + b) for polynomials p and q. The
// pass evaluates the arithmetic symbolically to find those, and compares their coefficients.
//
// Rearranging is safe only for constants of moderate size that do not cancel. Other patterns are
// left to lower/fuse_chains.c, which keeps the order of their operations.
#include <math.h>

#include "passes/node_stages.h"
#include "passes/passes.h"

enum { TERMS = 4, MOST_NODES = 16 };

typedef struct {
  float of[TERMS]; // the coefficients of 1, x, x^2 and x^3
} polynomial;

// The nodes matched so far, in topological order.
typedef struct {
  ln_node *nodes[MOST_NODES];
  size_t count, visits, least_rank;
} matched_nodes;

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

// Evaluates a value as a polynomial in `*x`. If `*x` is NULL, it is set to the first value met that
// is not the result of arithmetic, or that has other readers.
static bool read_polynomial(matched_nodes *matched, ln_value *value, ln_value **x, polynomial *p) {
  *p = (polynomial){0};
  if (ln_scalar_of(value, &p->of[0])) {
    matched->least_rank = ln_max(matched->least_rank, value->tensor->shape.rank);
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
  if (++matched->visits > MOST_NODES - 2 || !read_polynomial(matched, ln_input(node, 0), x, p) ||
      !read_polynomial(matched, ln_input(node, 1), x, &q)) {
    return false;
  }
  matched->nodes[matched->count++] = node;
  return combine(node, p, q);
}

// Exporters round the constants, some to six digits.
static bool is_near(float value, float wanted) { return fabsf(value - wanted) <= 2e-6F * wanted; }

// Whether a HardSwish with these rounded constants is still exactly zero where its gate reaches 0.
static bool closes_exactly(ln_stage stage, float x) {
  return (double)stage.alpha * x + stage.beta <= 0;
}

// Finds the stage and the factor for which x * (a * f(q(x)) + b) is factor * stage(x).
static bool recognise(ln_stage f, polynomial q, float a, float b, ln_stage *stage, float *factor) {
  bool is_odd = q.of[0] == 0 && q.of[2] == 0;
  *factor = a;
  switch (f.kind) {
    case LN_STAGE_SIGMOID:
      *stage = (ln_stage){.kind = LN_STAGE_SWISH, .alpha = q.of[1]};
      return is_odd && is_affine(q) && b == 0;
    case LN_STAGE_HARD_SIGMOID:
      *stage = (ln_stage){.kind = LN_STAGE_HARD_SWISH,
                          .alpha = f.alpha * q.of[1],
                          .beta = f.alpha * q.of[0] + f.beta};
      return is_affine(q) && b == 0 && is_moderate(f.alpha) && is_zero_or_moderate(f.beta);
    case LN_STAGE_CLAMP:
      *stage = (ln_stage){
          .kind = LN_STAGE_HARD_SWISH, .alpha = q.of[1] / f.beta, .beta = q.of[0] / f.beta};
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
static void read_scaling(matched_nodes *matched, float *factor) {
  const ln_value *product = matched->nodes[matched->count - 1]->outputs[0];
  ln_node *node = ln_sole_reader(product);
  float y;
  bool divides = ln_node_is_binary(node, LN_ID(DIV)) && ln_input(node, 0) == product;
  if (!(divides || ln_node_is_binary(node, LN_ID(MUL))) ||
      !ln_scalar_of(ln_other_input(node, product), &y) || !is_moderate(y))
    return;
  matched->least_rank =
      ln_max(matched->least_rank, ln_other_input(node, product)->tensor->shape.rank);
  *factor = divides ? *factor / y : *factor * y;
  matched->nodes[matched->count++] = node;
  // The fused node will take this node's place, and the backward walk goes on from there. So the
  // node moves up to follow the Mul, or the walk would visit those between them again.
  if (product->producer->next != node) ln_node_move(node, node->graph, product->producer->next);
}

// Returns the fused node, if input `side` of the Mul is the gate a * f(q(x)) + b and the other is
// p(x). Otherwise returns NULL.
static ln_node *fuse_gate(ln_node *mul, size_t side) {
  matched_nodes outer = {0}, matched = {0};
  ln_value *gate = NULL, *x = NULL;
  polynomial gate_affine, p, q;
  if (!read_polynomial(&outer, ln_input(mul, side), &gate, &gate_affine) || !is_affine(gate_affine))
    return NULL;
  ln_node *function = ln_sole_reader(gate) ? gate->producer : NULL;
  if (!ln_node_has(function, LN_MAPS)) return NULL;
  ln_node_chain inner = {0};
  matched.visits = outer.visits + 1;
  if (!ln_chain_extend(&inner, function, ln_input(function, 0)) ||
      !read_polynomial(&matched, ln_input(mul, !side), &x, &p) || p.of[0] != 0 || !is_affine(p) ||
      !read_polynomial(&matched, ln_input(function, 0), &x, &q) || !x) {
    return NULL;
  }
  ln_node_chain chain = {.epilogue = {.count = 1}};
  ln_stage *stages = chain.epilogue.stages;
  float factor;
  if (!recognise(inner.epilogue.stages[0], q, gate_affine.of[1], gate_affine.of[0], stages,
                 &factor) ||
      matched.count + outer.count + 3 > MOST_NODES) {
    return NULL;
  }
  matched.nodes[matched.count++] = function;
  for (size_t i = 0; i < outer.count; i++) matched.nodes[matched.count++] = outer.nodes[i];
  matched.nodes[matched.count++] = mul;
  factor *= p.of[1];
  if (factor != 1) read_scaling(&matched, &factor);
  if (factor == 0) return NULL;
  if (factor != 1)
    stages[chain.epilogue.count++] =
        (ln_stage){.kind = LN_STAGE_AFFINE, .alpha = factor, .beta = -0.0F};
  chain.epilogue.least_rank = ln_max(matched.least_rank, outer.least_rank);
  ln_node *fused = ln_fuse(matched.nodes, matched.count, "Elementwise", &x, 1);
  return fused && ln_chain_attach(&chain, fused) ? fused : NULL;
}

// The walk goes backwards from each fused node, since fusing removes nodes on both sides of the
// Mul.
bool ln_fuse_activations(ln_graph *graph) {
  for (ln_node *node = graph->last; node && !ln_failed(); node = node->previous) {
    for (size_t side = 0; side < 2 && ln_node_is_binary(node, LN_ID(MUL)) && !ln_failed(); side++) {
      ln_node *fused = fuse_gate(node, side);
      if (fused) node = fused;
    }
  }
  return !ln_failed();
}
