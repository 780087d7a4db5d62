// One step of one row of a recurrent layer with the default activations. `from_input` and
// `from_state` are the results of the two matmuls with their biases, `size` numbers for each gate
// in ONNX's order.
#ifndef LN_CPU_RECURRENT_KERNELS_CELLS_H
#define LN_CPU_RECURRENT_KERNELS_CELLS_H

#include <stdbool.h>
#include <stddef.h>

// `peepholes` may be NULL.
void ln_lstm_cell(const float *from_input, const float *from_state, const float *peepholes,
                  float *hidden, float *cell, size_t size);
// With `resets`, the reset gate scales the result of the state's matmul; without, it has scaled the
// state.
void ln_gru_cell(const float *from_input, const float *from_state, float *hidden, size_t size,
                 bool resets);

#endif
