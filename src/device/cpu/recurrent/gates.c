// The gate arithmetic of RNN, GRU and LSTM cells. float32 with the default activations takes the
// vector kernels. Everything else is computed one unit at a time, in float64.
#include "device/cpu/recurrent/gates.h"

#include <math.h>

#include "device/cpu/elementwise/kernels/stages.h"
#include "device/cpu/recurrent/kernels/cells.h"

static double clamp(double x, double low, double high) {
  return x < low ? low : x > high ? high : x;
}

static double evaluate(const ln_gate_function *f, double x) {
  if (f->function == LN_GATE_SIGMOID) return 1 / (1 + exp(-x));
  if (f->function == LN_GATE_TANH) return tanh(x);
  switch (f->function) {
    case LN_GATE_RELU: return x < 0 ? 0 : x;
    case LN_GATE_SOFTSIGN: return x / (1 + fabs(x));
    case LN_GATE_SOFTPLUS: return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
    case LN_GATE_LEAKY_RELU: return x < 0 ? f->alpha * x : x;
    case LN_GATE_THRESHOLDED_RELU: return x < f->alpha ? 0 : x;
    case LN_GATE_ELU: return x < 0 ? f->alpha * expm1(x) : x;
    case LN_GATE_AFFINE: return f->alpha * x + f->beta;
    case LN_GATE_SCALED_TANH: return f->alpha * tanh(f->beta * x);
    default: return clamp(f->alpha * x + f->beta, 0, 1);
  }
}

static double get(const ln_cell_row *row, const void *numbers, size_t gate, size_t i) {
  i += gate * row->size;
  return row->type == LN_FLOAT32 ? ((const float *)numbers)[i] : ((const double *)numbers)[i];
}

static void put(const ln_cell_row *row, void *numbers, size_t i, double value) {
  if (row->type == LN_FLOAT32) ((float *)numbers)[i] = (float)value;
  if (row->type == LN_FLOAT64) ((double *)numbers)[i] = value;
}

static double activate(const ln_cell *cell, size_t function, double x) {
  return evaluate(&cell->functions[function], clamp(x, -cell->clip, cell->clip));
}

static double preactivation(const ln_cell_row *row, size_t gate, size_t i) {
  return get(row, row->from_input, gate, i) + get(row, row->from_state, gate, i);
}

static double lstm_gate(const ln_cell *cell, const ln_cell_row *row, size_t gate, size_t i,
                        double state) {
  double peephole = row->peepholes ? get(row, row->peepholes, gate, i) * state : 0;
  return activate(cell, 0, preactivation(row, gate, i) + peephole);
}

static double lstm_unit(const ln_cell *cell, const ln_cell_row *row, size_t i) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  double state = get(row, row->cell, 0, i), input = lstm_gate(cell, row, INPUT, i, state);
  double forget = cell->couples_gates ? 1 - input : lstm_gate(cell, row, FORGET, i, state);
  state = forget * state + input * activate(cell, 1, preactivation(row, CANDIDATE, i));
  put(row, row->cell, i, state);
  return lstm_gate(cell, row, OUTPUT, i, state) * evaluate(&cell->functions[2], state);
}

enum { UPDATE, RESET, HIDDEN };

static double gru_unit(const ln_cell *cell, const ln_cell_row *row, size_t i) {
  double update = activate(cell, 0, preactivation(row, UPDATE, i));
  double reset = cell->resets_state ? 1 : activate(cell, 0, preactivation(row, RESET, i));
  double candidate = activate(
      cell, 1, get(row, row->from_input, HIDDEN, i) + reset * get(row, row->from_state, HIDDEN, i));
  return (1 - update) * candidate + update * get(row, row->hidden, 0, i);
}

static bool is_vectorized(const ln_cell *cell, const ln_cell_row *row) {
  return cell->is_default && row->type == LN_FLOAT32;
}

// Writes function(the sum of both matmuls for a gate), times `factors` if they are given.
static void map_gate(const ln_cell_row *row, size_t gate, ln_stage_kind function,
                     const float *factors, float *result) {
  size_t first = gate * row->size;
  const ln_stage stages[] = {
      {.kind = LN_STAGE_ADD, .operand = {.data = (float *)row->from_state + first, .step = 1}},
      {function},
      {.kind = LN_STAGE_MUL, .operand = {.data = factors, .step = 1}}};
  ln_stages_map((ln_stages){stages, factors ? 3 : 2},
                (ln_operand){.data = (float *)row->from_input + first, .step = 1},
                &(ln_tile){.data = result, .rows = 1, .columns = row->size});
}

void ln_cell_reset(const ln_cell *cell, const ln_cell_row *row, void *reset_state) {
  if (is_vectorized(cell, row)) {
    map_gate(row, RESET, LN_STAGE_SIGMOID, row->hidden, reset_state);
    return;
  }
  for (size_t i = 0; i < row->size; i++) {
    double reset = activate(cell, 0, preactivation(row, RESET, i));
    put(row, reset_state, i, reset * get(row, row->hidden, 0, i));
  }
}

void ln_cell_step(const ln_cell *cell, const ln_cell_row *row) {
  if (!is_vectorized(cell, row)) {
    for (size_t i = 0; i < row->size; i++) {
      put(row, row->hidden, i,
          cell->kind == LN_LSTM  ? lstm_unit(cell, row, i)
          : cell->kind == LN_GRU ? gru_unit(cell, row, i)
                                 : activate(cell, 0, preactivation(row, 0, i)));
    }
  } else if (cell->kind == LN_LSTM) {
    ln_lstm_cell(row->from_input, row->from_state, row->peepholes, row->hidden, row->cell,
                 row->size);
  } else if (cell->kind == LN_GRU) {
    ln_gru_cell(row->from_input, row->from_state, row->hidden, row->size, !cell->resets_state);
  } else {
    map_gate(row, 0, LN_STAGE_TANH, NULL, row->hidden);
  }
}
