// The attributes that describe the gates of RNN, GRU and LSTM.
#ifndef LN_OPS_RECURRENT_CELL_H
#define LN_OPS_RECURRENT_CELL_H

#include "device/jobs/recurrent.h"
#include "ops/op.h"

// Fills in one cell for each direction.
bool ln_cell_configure(const ln_config *config, ln_cell_kind kind, ln_cell *cells, size_t count);

#endif
