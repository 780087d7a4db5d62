#include "ops/recurrent/cell.h"

#include <math.h>
#include <strings.h>

#include "device/cpu/elementwise/stages.h"
#include "device/cpu/sequence/recurrent_cell.h"

enum {
  SIGMOID,
  TANH,
  RELU,
  SOFTSIGN,
  SOFTPLUS,
  LEAKY_RELU, // from here on they take an alpha
  THRESHOLDED_RELU,
  ELU,
  AFFINE, // and from here on a beta
  SCALED_TANH,
  HARD_SIGMOID,
  FUNCTION_COUNT,
};

static const struct {
  const char *name;
  float alpha, beta;
} functions[FUNCTION_COUNT] = {
    {"Sigmoid"},
    {"Tanh"},
    {"Relu"},
    {"Softsign"},
    {"Softplus"},
    {"LeakyRelu", 0.01F},
    {"ThresholdedRelu", 1},
    {"Elu", 1},
    {"Affine", 1, 0},
    {"ScaledTanh", 1, 1},
    {"HardSigmoid", 0.2F, 0.5F},
};

static float next_value(const ln_tensor *list, size_t *used, float fallback) {
  return list && *used < list->count ? ((const float *)list->data)[(*used)++] : fallback;
}

bool ln_cell_configure(const ln_config *config, ln_cell_kind kind, ln_cell *cells, size_t count) {
  const ln_tensor *names = ln_attr_strings(config, "activations");
  const ln_tensor *alphas = ln_attr_floats(config, "activation_alpha");
  const ln_tensor *betas = ln_attr_floats(config, "activation_beta");
  size_t each = kind == LN_RNN ? 1 : kind - 1, named = 0, alphas_used = 0, betas_used = 0;
  if (names && !names->count) names = NULL;
  if (names && names->count < each * count) {
    return ln_invalid("attribute 'activations' has %zu names, expected %zu", names->count,
                      each * count);
  }
  for (ln_cell *cell = cells; cell < cells + count; cell++) {
    cell->kind = kind;
    cell->clip = ln_attr_float(config, "clip", INFINITY);
    if (!(cell->clip > 0)) return ln_invalid("attribute 'clip' is not above 0");
    cell->couples_gates = ln_attr_int(config, "input_forget", 0) != 0;
    cell->resets_state = kind == LN_GRU && !ln_attr_int(config, "linear_before_reset", 0);
    cell->is_default = cell->clip == INFINITY && !cell->couples_gates;
    for (size_t i = 0; i < each; i++) {
      int usual = i || kind == LN_RNN ? TANH : SIGMOID, function = usual;
      if (names) {
        const char *name = ln_string_text(((ln_string **)names->data)[named++]);
        for (function = 0; strcasecmp(name, functions[function].name) != 0;) {
          if (++function == FUNCTION_COUNT) return ln_invalid("activation '%s' is unknown", name);
        }
      }
      cell->is_default &= function == usual;
      cell->functions[i] = (ln_gate_function){
          function,
          next_value(function >= LEAKY_RELU ? alphas : NULL, &alphas_used,
                     functions[function].alpha),
          next_value(function >= AFFINE ? betas : NULL, &betas_used, functions[function].beta)};
    }
  }
  return true;
}

static double clamp(double x, double low, double high) {
  return x < low ? low : x > high ? high : x;
}

static double evaluate(const ln_gate_function *f, double x) {
  switch (f->function) {
    case SIGMOID: return 1 / (1 + exp(-x));
    case TANH: return tanh(x);
    case RELU: return x < 0 ? 0 : x;
    case SOFTSIGN: return x / (1 + fabs(x));
    case SOFTPLUS: return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
    case LEAKY_RELU: return x < 0 ? f->alpha * x : x;
    case THRESHOLDED_RELU: return x < f->alpha ? 0 : x;
    case ELU: return x < 0 ? f->alpha * expm1(x) : x;
    case AFFINE: return f->alpha * x + f->beta;
    case SCALED_TANH: return f->alpha * tanh(f->beta * x);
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

static double both_products(const ln_cell_row *row, size_t gate, size_t i) {
  return get(row, row->from_input, gate, i) + get(row, row->from_state, gate, i);
}

static double lstm_gate(const ln_cell *cell, const ln_cell_row *row, size_t gate, size_t i,
                        double state) {
  double peeped = row->peepholes ? get(row, row->peepholes, gate, i) * state : 0;
  return activate(cell, 0, both_products(row, gate, i) + peeped);
}

static double lstm_unit(const ln_cell *cell, const ln_cell_row *row, size_t i) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  double state = get(row, row->cell, 0, i), input = lstm_gate(cell, row, INPUT, i, state);
  double forget = cell->couples_gates ? 1 - input : lstm_gate(cell, row, FORGET, i, state);
  state = forget * state + input * activate(cell, 1, both_products(row, CANDIDATE, i));
  put(row, row->cell, i, state);
  return lstm_gate(cell, row, OUTPUT, i, state) * evaluate(&cell->functions[2], state);
}

enum { UPDATE, RESET, HIDDEN };

static double gru_unit(const ln_cell *cell, const ln_cell_row *row, size_t i) {
  double update = activate(cell, 0, both_products(row, UPDATE, i));
  double reset = cell->resets_state ? 1 : activate(cell, 0, both_products(row, RESET, i));
  double candidate = activate(
      cell, 1, get(row, row->from_input, HIDDEN, i) + reset * get(row, row->from_state, HIDDEN, i));
  return (1 - update) * candidate + update * get(row, row->hidden, 0, i);
}

static bool is_vectorized(const ln_cell *cell, const ln_cell_row *row) {
  return cell->is_default && row->type == LN_FLOAT32 && !row->peepholes;
}

// Writes function(both products of a gate), times `factors` if they are given.
static void map_gate(const ln_cell_row *row, size_t gate, ln_stage_kind function,
                     const float *factors, float *result) {
  size_t first = gate * row->size;
  const ln_stage stages[] = {{LN_STAGE_ADD, .operand = {(float *)row->from_state + first, 0, 1}},
                             {function},
                             {LN_STAGE_MUL, .operand = {factors, 0, 1}}};
  ln_stages_map((ln_stages){stages, factors ? 3 : 2},
                (ln_operand){(float *)row->from_input + first, 0, 1},
                &(ln_tile){result, 0, 1, row->size});
}

void ln_cell_reset(const ln_cell *cell, const ln_cell_row *row, void *reset_state) {
  if (is_vectorized(cell, row)) {
    map_gate(row, RESET, LN_STAGE_SIGMOID, row->hidden, reset_state);
    return;
  }
  for (size_t i = 0; i < row->size; i++) {
    double reset = activate(cell, 0, both_products(row, RESET, i));
    put(row, reset_state, i, reset * get(row, row->hidden, 0, i));
  }
}

void ln_cell_step(const ln_cell *cell, const ln_cell_row *row) {
  if (!is_vectorized(cell, row)) {
    for (size_t i = 0; i < row->size; i++) {
      put(row, row->hidden, i,
          cell->kind == LN_LSTM  ? lstm_unit(cell, row, i)
          : cell->kind == LN_GRU ? gru_unit(cell, row, i)
                                 : activate(cell, 0, both_products(row, 0, i)));
    }
  } else if (cell->kind == LN_LSTM) {
    ln_lstm_cell(row->from_input, row->from_state, row->hidden, row->cell, row->size);
  } else if (cell->kind == LN_GRU) {
    ln_gru_cell(row->from_input, row->from_state, row->hidden, row->size, !cell->resets_state);
  } else {
    map_gate(row, 0, LN_STAGE_TANH, NULL, row->hidden);
  }
}
