// Runs a map job into an operator's output, and rewrites the broadcasting of opsets before 7 as
// NumPy's.
#include "ops/math/operands.h"

#include "ops/movement/views.h"

bool ln_output_map(ln_call *call, ln_map_job *job) {
  return ln_output_share(call, 0, ln_apply_map(call, job));
}

bool ln_configure_alignment(ln_config *config, void *params) {
  ln_alignment *alignment = params;
  alignment->by_axis =
      config->opset < 7 && ln_attr_int(config, "broadcast", 0) && ln_attr_has(config, "axis");
  alignment->axis = ln_attr_int(config, "axis", 0);
  return true;
}

bool ln_read_operands(ln_call *call, const ln_alignment *alignment, ln_tensor *operands[2]) {
  operands[0] = call->in[0];
  operands[1] = call->in[1];
  if (!alignment->by_axis || operands[1]->count == 1) return true;
  size_t axis, rank = operands[0]->shape.rank;
  if (!ln_resolve_axis(alignment->axis, rank, &axis)) return false;
  if (!ln_expect_rank(operands[1], "the second input", 0, rank - axis)) return false;
  ln_shape shape = operands[1]->shape;
  while (shape.rank < rank - axis) shape.dims[shape.rank++] = 1;
  operands[1] = ln_hold(call, ln_tensor_reshaped(operands[1], &shape));
  return operands[1];
}
