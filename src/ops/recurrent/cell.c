// Reads the activation functions of RNN, GRU and LSTM, and deals their lists of alphas and betas
// out to the functions that take them.
#include "ops/recurrent/cell.h"

#include <math.h>
#include <strings.h>

static const struct {
  const char *name;
  float alpha, beta;
} functions[LN_GATE_FUNCTION_COUNT] = {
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
      ln_gate_kind usual = i || kind == LN_RNN ? LN_GATE_TANH : LN_GATE_SIGMOID, function = usual;
      if (names) {
        const char *name = ln_string_text(((ln_string **)names->data)[named++]);
        for (function = 0; strcasecmp(name, functions[function].name) != 0;) {
          if (++function == LN_GATE_FUNCTION_COUNT)
            return ln_invalid("activation '%s' is unknown", name);
        }
      }
      cell->is_default &= function == usual;
      cell->functions[i] =
          (ln_gate_function){.function = function,
                             .alpha = next_value(function >= LN_GATE_LEAKY_RELU ? alphas : NULL,
                                                 &alphas_used, functions[function].alpha),
                             .beta = next_value(function >= LN_GATE_AFFINE ? betas : NULL,
                                                &betas_used, functions[function].beta)};
    }
  }
  return true;
}
