// A recurrent layer: RNN, GRU or LSTM cells, in one or two directions over a batch of sequences.
#ifndef LN_JOBS_RECURRENT_H
#define LN_JOBS_RECURRENT_H

#include "device/jobs.h"

// Each is its number of gates: update, reset and hidden, or input, output, forget and candidate.
typedef enum { LN_RNN = 1, LN_GRU = 3, LN_LSTM = 4 } ln_cell_kind;

// shaders/recurrent.wgsl knows these by their numbers.
typedef enum {
  LN_GATE_SIGMOID,
  LN_GATE_TANH,
  LN_GATE_RELU,
  LN_GATE_SOFTSIGN,
  LN_GATE_SOFTPLUS,
  LN_GATE_LEAKY_RELU, // from here on they take an alpha
  LN_GATE_THRESHOLDED_RELU,
  LN_GATE_ELU,
  LN_GATE_AFFINE, // and from here on a beta
  LN_GATE_SCALED_TANH,
  LN_GATE_HARD_SIGMOID,
  LN_GATE_FUNCTION_COUNT,
} ln_gate_kind;

typedef struct {
  ln_gate_kind function;
  float alpha, beta;
} ln_gate_function;

typedef struct {
  ln_cell_kind kind;
  ln_gate_function functions[3]; // of the gates, of the candidate, and of an LSTM's cell state
  float clip;
  bool couples_gates; // an LSTM forgets what its input gate replaces
  bool resets_state;  // a GRU's reset gate scales the state, and not the state's product
  bool is_default;    // in its functions, clip and coupling
} ln_cell;

typedef struct {
  ln_cell cells[2]; // one for each direction; the second runs backwards
  size_t directions;
  bool is_reversed, is_batch_first;
} ln_recurrent_layer;

typedef struct {
  // Floats [directions, n, k] or bytes [directions, k, n], perhaps strided or packed.
  ln_tensor *tensor;
  // How many of the last columns are multiplied apart from the others. Floats only.
  size_t tail;
  // For bytes, on the host: one of each for each direction, or for each of its columns. What they
  // multiply is then quantised to uint8, by the range of all of it.
  const ln_tensor *scales, *zeros;
} ln_recurrent_weights;

// All but `x` and the weights are dense. The states are [directions, batch, size] and `y` is
// [steps, directions, batch, size], or each has the batch first.
struct ln_recurrent_job {
  const ln_recurrent_layer *layer;
  size_t steps, batch, size;
  ln_tensor *x; // [steps, batch, k] or [batch, steps, k], float32 or float64
  ln_recurrent_weights w, r;
  // On the host, or NULL. The lengths are int32, and at most `steps`.
  ln_tensor *bias, *peepholes, *lengths;
  const ln_tensor *initial_hidden, *initial_cell; // NULL for zeros
  ln_tensor *y;                                   // may be NULL
  ln_tensor *hidden, *cell;                       // not empty; only an LSTM has the second
};

// Lays out weights that are not empty, nor float64.
struct ln_pack_recurrent_job {
  ln_recurrent_weights weights;
  bool is_of_state;
};

#endif
