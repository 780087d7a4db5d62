// Updates the state of one sequence of a recurrent layer by one time step, given the results of its
// two matmuls.
#ifndef LN_CPU_RECURRENT_GATES_H
#define LN_CPU_RECURRENT_GATES_H

#include "device/jobs/recurrent.h"

// All of `type`, float32 or float64. The matmuls' results, with their biases, have `size` numbers a
// gate.
typedef struct {
  ln_type type;
  size_t size;
  const void *from_input, *from_state;
  const void *peepholes; // may be NULL
  void *hidden, *cell;
} ln_cell_row;

// For a cell that `resets_state`: writes the hidden state times the reset gate.
void ln_cell_reset(const ln_cell *cell, const ln_cell_row *row, void *reset_state);
// Updates the hidden state, and an LSTM's cell state.
void ln_cell_step(const ln_cell *cell, const ln_cell_row *row);

#endif
