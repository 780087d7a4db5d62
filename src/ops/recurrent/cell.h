// The gates of RNN, GRU and LSTM: their attributes, and one step of one row.
#ifndef LN_OPS_RECURRENT_CELL_H
#define LN_OPS_RECURRENT_CELL_H

#include "ops/op.h"

// Each is its number of gates.
typedef enum { LN_RNN = 1, LN_GRU = 3, LN_LSTM = 4 } ln_cell_kind;

typedef struct {
  int function;
  float alpha, beta;
} ln_gate_function;

typedef struct {
  ln_cell_kind kind;
  ln_gate_function functions[3]; // ONNX's f, g and h
  float clip;
  bool couples_gates; // LSTM's input_forget
  bool resets_state;  // GRU without linear_before_reset
  bool is_default;    // in its activations, clip and coupling
} ln_cell;

// Fills in one cell for each direction.
bool ln_cell_configure(const ln_config *config, ln_cell_kind kind, ln_cell *cells, size_t count);

// All of `type`, float32 or float64. The products, with their biases, have `size` numbers a gate.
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
