// Vector kernels for LSTM and GRU cells. They apply sigmoid or tanh to a block of one gate at a
// time, and then combine the gates.
#include "device/cpu/recurrent/kernels/cells.h"

#include "device/cpu/elementwise/kernels/stages.h"
#include "device/cpu/vector/math.h"

// A cell takes a block of each gate through one function at a time. Doing them all in one loop
// would need more constants than there are registers.
enum { BLOCK = 128 };

// The first `count` lanes of `gate` are function(a + b), and the rest of its last vector is set.
static LN_NOINLINE void activate(ln_stage_kind function, const float *a, const float *b,
                                 f32x4 *gate, size_t count) {
  size_t vectors = 0;
  for (size_t i = 0; i < count; i += 4) {
    gate[vectors++] = f32x4_load_part(a + i, count - i) + f32x4_load_part(b + i, count - i);
  }
  ln_stage_map_row(&(ln_stage){function}, (float *)gate, (float *)gate, 4 * vectors);
}

// Writes product + weights * cell to `sum`, which it returns.
static LN_NOINLINE const float *add_peephole(const float *matmul, const float *weights,
                                             const float *cell, f32x4 *sum, size_t count) {
  for (size_t i = 0; i < count; i += 4) {
    sum[i / 4] =
        f32x4_madd(f32x4_load_part(weights + i, count - i), f32x4_load_part(cell + i, count - i),
                   f32x4_load_part(matmul + i, count - i));
  }
  return (const float *)sum;
}

void ln_lstm_cell(const float *from_input, const float *from_state, const float *peepholes,
                  float *hidden, float *cell, size_t size) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE, GATES };
  f32x4 gates[GATES][BLOCK / 4];
  for (size_t first = 0; first < size; first += BLOCK) {
    size_t count = size - first < BLOCK ? size - first : BLOCK;
    // The output gate comes last, as its peepholes see the new cell state.
    for (size_t gate = FORGET, done = 0; done < GATES; done++, gate = (gate + 1) % GATES) {
      for (size_t i = 0, v = 0; gate == OUTPUT && i < count; i += 4, v++) {
        f32x4 kept = gates[FORGET][v] * f32x4_load_part(cell + first + i, count - i);
        gates[CANDIDATE][v] = f32x4_madd(gates[INPUT][v], gates[CANDIDATE][v], kept);
        f32x4_store_part(cell + first + i, gates[CANDIDATE][v], count - i);
      }
      size_t at = gate * size + first;
      const float *recurrent = from_state + at;
      if (peepholes && gate != CANDIDATE)
        recurrent = add_peephole(recurrent, peepholes + at, cell + first, gates[gate], count);
      activate(gate == CANDIDATE ? LN_STAGE_TANH : LN_STAGE_SIGMOID, from_input + at, recurrent,
               gates[gate], count);
    }
    for (size_t i = 0, v = 0; i < count; i += 4, v++) {
      f32x4_store_part(hidden + first + i, gates[OUTPUT][v] * f32x4_tanh(gates[CANDIDATE][v]),
                       count - i);
    }
  }
}

void ln_gru_cell(const float *from_input, const float *from_state, float *hidden, size_t size,
                 bool resets) {
  f32x4 update[BLOCK / 4], candidate[BLOCK / 4];
  for (size_t first = 0; first < size; first += BLOCK) {
    size_t count = size - first < BLOCK ? size - first : BLOCK;
    const float *x = from_input + first, *h = from_state + first, *recurrent = h + 2 * size;
    activate(LN_STAGE_SIGMOID, x, h, update, count);
    if (resets) {
      activate(LN_STAGE_SIGMOID, x + size, h + size, candidate, count);
      for (size_t i = 0; i < count; i += 4) {
        candidate[i / 4] *= f32x4_load_part(recurrent + i, count - i);
      }
      recurrent = (float *)candidate;
    }
    activate(LN_STAGE_TANH, x + 2 * size, recurrent, candidate, count);
    for (size_t i = 0, v = 0; i < count; i += 4, v++) {
      f32x4 change = f32x4_load_part(hidden + first + i, count - i) - candidate[v];
      f32x4_store_part(hidden + first + i, f32x4_madd(update[v], change, candidate[v]), count - i);
    }
  }
}
