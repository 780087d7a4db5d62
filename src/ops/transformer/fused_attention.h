// What passes/simplify/fuse_attention.c tells its operator of the nodes that it replaced.
#ifndef LN_OPS_TRANSFORMER_FUSED_ATTENTION_H
#define LN_OPS_TRANSFORMER_FUSED_ATTENTION_H

#include "ops/op.h"

enum { LN_MAX_SCORE_STEPS = 14 };

// What happens to the scores between the two matmuls. The operator's inputs are Q, the transpose
// of K, V, and then each step's operands in turn.
typedef enum {
  LN_SCORE_MUL,        // by a scalar; before any mask
  LN_SCORE_DIV,        // likewise
  LN_SCORE_ADD,        // a mask
  LN_SCORE_FILL_FALSE, // Where(condition, scores, scalar)
  LN_SCORE_FILL_TRUE,  // Where(condition, scalar, scores)
  LN_SCORE_ZERO_NAN,   // Where(IsNaN(weights), scalar 0, weights)
  LN_SCORE_RESHAPE,    // its setting is allowzero
  LN_SCORE_SOFTMAX,    // no operand; its setting is the axis
  LN_SCORE_CAST,       // no operand; its setting is the type
} ln_score_step_kind;

typedef struct {
  struct {
    ln_score_step_kind kind;
    int setting;
  } steps[LN_MAX_SCORE_STEPS];
  size_t count;
  size_t kept_after; // if not 0, output 1 is the weights as they are after so many steps
  // If set, K is not yet transposed, and it and V are yet to be reshaped by the last two inputs.
  // That is how exporters repeat the heads that several queries share.
  bool reshapes_heads, allow_zero;
  // If set too, the two inputs before those reshape K before its transpose and after it.
  bool flattens_keys;
} ln_score_steps;

#endif
