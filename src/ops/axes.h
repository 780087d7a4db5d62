// Views along one axis. Each is a temporary, or NULL after a failure, and passes on a NULL
// `tensor`.
#ifndef LN_OPS_AXES_H
#define LN_OPS_AXES_H

#include "ops/op.h"

// Part of one axis.
ln_tensor *ln_slice_axis(ln_call *call, ln_tensor *tensor, size_t axis, size_t first, size_t count);
// `tensor`, with leading axes of 1 up to `rank`, and one axis moved to another place.
ln_tensor *ln_move_axis(ln_call *call, ln_tensor *tensor, size_t rank, size_t from, size_t to);
// A tensor of fewer than two axes stays as it is.
ln_tensor *ln_swap_last_axes(ln_call *call, ln_tensor *tensor);

#endif
