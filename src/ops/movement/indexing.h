// Where the indices of the Gather and Scatter operators point. Each function checks them all.
#ifndef LN_OPS_MOVEMENT_INDEXING_H
#define LN_OPS_MOVEMENT_INDEXING_H

#include "ops/op.h"

// Places in a dense tensor that is seen as a list of rows.
typedef struct {
  size_t *rows; // scratch memory
  size_t count, row_length;
  ln_shape shape; // of all that is selected
} ln_selection;

// For GatherElements and ScatterElements.
bool ln_select_elements(ln_call *call, const ln_shape *data, const ln_tensor *indices, int64_t axis,
                        ln_selection *selection);
// For GatherND and ScatterND.
bool ln_select_slices(ln_call *call, const ln_shape *data, const ln_tensor *indices,
                      size_t batch_rank, ln_selection *selection);

#endif
