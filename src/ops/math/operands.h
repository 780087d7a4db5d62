// What elementwise operators share.
#ifndef LN_OPS_MATH_OPERANDS_H
#define LN_OPS_MATH_OPERANDS_H

#include "device/jobs/map.h"
#include "ops/epilogue.h"

// Makes output 0.
bool ln_output_map(ln_call *call, ln_map_job *job);

// The params of a binary operator. Before opset 7, an attribute could say at which axis of the
// first input the axes of the second begin.
typedef struct {
  bool by_axis; // if not, the inputs broadcast as usual
  int64_t axis;
} ln_alignment;

bool ln_configure_alignment(ln_config *config, void *alignment);
// Inputs 0 and 1, in a form that broadcasts as usual.
bool ln_read_operands(ln_call *call, const ln_alignment *alignment, ln_tensor *operands[2]);

#endif
