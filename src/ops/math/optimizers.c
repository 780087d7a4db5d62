// One step of gradient descent. After the rate and the step count, the inputs are all the weights,
// then all their gradients, then all of each kind of state. The outputs leave the gradients out.
#include <math.h>

#include "ops/math/wide.h"

enum { ADAGRAD, ADAM, MOMENTUM };
enum { WEIGHT, GRADIENT, STATE, SECOND_STATE, MAX_GROUPS };

typedef struct {
  double alpha, beta, epsilon, decay, norm, norm_after;
  bool nesterov;
  size_t groups, tensors; // kinds of input, and how many there are of each
} optimizer;

static bool configure(ln_config *config, void *params) {
  optimizer *o = params;
  *o = (optimizer){
      .alpha = ln_attr_float(config, "alpha", 0.9F),
      .beta = ln_attr_float(config, "beta", 0.999F),
      .epsilon = ln_attr_float(config, "epsilon", 1e-6F),
      .decay = ln_attr_float(config, "decay_factor", 0),
      .norm = ln_attr_float(config, "norm_coefficient", 0),
      .norm_after = ln_attr_float(config, "norm_coefficient_post", 0),
      .nesterov = ln_attr_choice(config, "mode", "standard nesterov"),
      .groups = config->variant == ADAM ? 4 : 3,
  };
  o->tensors = (config->input_count - 2) / o->groups;
  if (config->input_count != 2 + o->tensors * o->groups ||
      config->output_count != o->tensors * (o->groups - 1)) {
    return ln_invalid("each weight needs %zu inputs and %zu outputs", o->groups, o->groups - 1);
  }
  return config->variant != MOMENTUM ||
         (ln_attr_require(config, "alpha") && ln_attr_require(config, "beta"));
}

static void descend(const optimizer *o, int kind, double rate, double step, double *const *numbers,
                    size_t count) {
  if (kind == ADAGRAD) rate /= 1 + step * o->decay;
  if (kind == ADAM && step > 0) rate *= sqrt(1 - pow(o->beta, step)) / (1 - pow(o->alpha, step));
  for (size_t i = 0; i < count; i++) {
    double *x = &numbers[WEIGHT][i], *state = &numbers[STATE][i];
    double gradient = o->norm * *x + numbers[GRADIENT][i];
    if (kind == ADAGRAD) {
      *state += gradient * gradient;
      *x -= rate * gradient / (sqrt(*state) + o->epsilon);
    } else if (kind == ADAM) {
      double *squares = &numbers[SECOND_STATE][i];
      *state = o->alpha * *state + (1 - o->alpha) * gradient;
      *squares = o->beta * *squares + (1 - o->beta) * gradient * gradient;
      *x = (1 - o->norm_after) * (*x - rate * *state / (sqrt(*squares) + o->epsilon));
    } else {
      *state = o->alpha * *state + (step > 0 ? o->beta : 1) * gradient;
      *x -= rate * (o->nesterov ? gradient + o->alpha * *state : *state);
    }
  }
}

static bool update(ln_call *call, size_t index, double rate, double step) {
  const optimizer *o = call->params;
  ln_tensor *const *inputs = call->in + 2 + index, *copies[MAX_GROUPS];
  double *numbers[MAX_GROUPS] = {0};
  ln_shape shape = {0};
  for (size_t i = 0; i < o->groups; i++) {
    if (!ln_shape_broadcast(&shape, &inputs[i * o->tensors]->shape)) return false;
  }
  for (size_t i = 0; i < o->groups; i++) {
    const ln_tensor *wide = ln_as_type(call, inputs[i * o->tensors], LN_FLOAT64);
    copies[i] = ln_temporary(call, LN_FLOAT64, &shape);
    if (!wide || !copies[i]) return false;
    ln_tensor_copy(copies[i], wide);
    numbers[i] = copies[i]->data;
  }
  descend(o, call->variant, rate, step, numbers, ln_shape_product(&shape, 0, shape.rank));
  for (size_t i = 0, output = index; i < o->groups; i++) {
    if (i == GRADIENT) continue;
    if (!ln_output_converted(call, output, copies[i], inputs[i * o->tensors]->type)) return false;
    output += o->tensors;
  }
  return true;
}

static bool optimize(ln_call *call) {
  double rate, step;
  bool done = ln_read_float(call->in[0], "R", &rate) && ln_read_float(call->in[1], "T", &step);
  for (size_t i = 0; done && i < ((const optimizer *)call->params)->tensors; i++) {
    done = update(call, i, rate, step);
  }
  return done;
}

#define OPTIMIZER(kind)                                                                            \
  .domain = LN_TRAINING, .outputs = LN_ANY_NUMBER, .variant = (kind),                              \
  LN_PARAMS(optimizer, configure)

// clang-format off
LN_FAMILY(optimizers,
  LN_OP(Adagrad, 1, LN_LATEST, "xlx+", optimize, OPTIMIZER(ADAGRAD)),
  LN_OP(Adam, 1, LN_LATEST, "xlx+", optimize, OPTIMIZER(ADAM)),
  LN_OP(Momentum, 1, LN_LATEST, "xlx+", optimize, OPTIMIZER(MOMENTUM)));
