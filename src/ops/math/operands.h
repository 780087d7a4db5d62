// The two inputs of a binary operator. Before opset 7, an attribute could say at which axis of the
// first the axes of the second begin.
#ifndef LN_OPS_MATH_OPERANDS_H
#define LN_OPS_MATH_OPERANDS_H

#include "ops/op.h"

// The params of such an operator.
typedef struct {
  bool by_axis; // if not, the inputs broadcast as usual
  int64_t axis;
} ln_alignment;

bool ln_configure_alignment(ln_config *config, void *alignment);
// Inputs 0 and 1, in a form that broadcasts as usual.
bool ln_read_operands(ln_call *call, const ln_alignment *alignment, ln_tensor *operands[2]);

#endif
