// Checks the shape of the indices of the Gather and Scatter operators.
#ifndef LN_OPS_MOVEMENT_INDEXING_H
#define LN_OPS_MOVEMENT_INDEXING_H

#include "device/jobs/movement.h"
#include "ops/op.h"

// For GatherElements and ScatterElements. What is selected has the shape of the indices.
bool ln_select_elements(const ln_shape *data, const ln_tensor *indices, int64_t axis,
                        ln_selection *selection);
// For GatherND and ScatterND.
bool ln_select_slices(const ln_shape *data, const ln_tensor *indices, size_t batch_rank,
                      ln_selection *selection, ln_shape *selected);

#endif
