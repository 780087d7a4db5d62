// Classification losses, computed in float64.
#include "device/cpu/reduce/kernels/softmax.h"
#include "device/jobs/reduce.h"
#include "ops/op.h"

enum { MEAN, SUM, NONE };

typedef struct {
  int64_t ignored;
  bool has_ignored;
  int reduction;
} loss_params;

static bool configure(ln_config *config, void *params) {
  *(loss_params *)params = (loss_params){
      .ignored = ln_attr_int(config, "ignore_index", 0),
      .has_ignored = ln_attr_has(config, "ignore_index"),
      .reduction = ln_attr_choice(config, "reduction", "mean sum none"),
  };
  return true;
}

static bool likelihood_loss(ln_call *call, const ln_tensor *log_probabilities) {
  const loss_params *params = call->params;
  const ln_tensor *targets = call->in[1], *weights = call->in[2];
  const ln_shape *input = &log_probabilities->shape;
  ln_lines lines = ln_lines_of(input, 1, 2);
  ln_shape shape = {input->rank - 1};
  for (size_t i = 0; i < shape.rank; i++) shape.dims[i] = input->dims[i + (i > 0)];
  if (!ln_expect_shape(targets, "the target", &shape) ||
      !ln_expect_shape(weights, "the weight", LN_SHAPE(lines.length))) {
    return false;
  }
  ln_tensor *output =
      ln_output(call, 0, LN_FLOAT64, params->reduction == NONE ? &shape : &ln_scalar_shape);
  if (!output) return false;
  double *losses = output->data, total = 0, total_weight = 0;
  for (size_t i = 0; i < targets->count; i++) {
    int64_t target = ln_int_at(targets, i);
    double loss = 0;
    if (!params->has_ignored || target != params->ignored) {
      if ((uint64_t)target >= lines.length) {
        return ln_reject("target %lld is out of range for %zu classes", (long long)target,
                         lines.length);
      }
      double weight = weights ? ((const double *)weights->data)[target] : 1;
      size_t at = ln_line_start(lines, i) + (size_t)target * lines.inner;
      loss = -weight * ((const double *)log_probabilities->data)[at];
      total_weight += weight;
    }
    total += loss;
    if (params->reduction == NONE) losses[i] = loss;
  }
  if (params->reduction != NONE) *losses = params->reduction == SUM ? total : total / total_weight;
  return true;
}

static bool negative_log_likelihood(ln_call *call) {
  return ln_expect_rank(call->in[0], "the input", 2, LN_MAX_RANK) &&
         likelihood_loss(call, call->in[0]);
}

static bool softmax_cross_entropy(ln_call *call) {
  ln_tensor *scores = call->in[0];
  if (!ln_expect_rank(scores, "the input", 2, LN_MAX_RANK)) return false;
  ln_tensor *log_probabilities = ln_output_in_place(call, 1, scores);
  if (!log_probabilities) return false;
  ln_lines lines = ln_lines_of(&scores->shape, 1, 2);
  if (scores->count) {
    ln_softmax_of(LN_FLOAT64, &(ln_softmax){.x = scores->data,
                                            .y = log_probabilities->data,
                                            .outer = lines.outer,
                                            .length = lines.length,
                                            .inner = lines.inner,
                                            .logarithm = true});
  }
  return likelihood_loss(call, log_probabilities);
}

#define LOSS .types = LN_FLOATS, .flags = LN_WIDEN_FLOATS, LN_PARAMS(loss_params, configure)

// clang-format off
LN_FAMILY(losses,
  LN_OP(NegativeLogLikelihoodLoss, 12, LN_LATEST, "Ti|T", negative_log_likelihood, LOSS),
  LN_OP(SoftmaxCrossEntropyLoss, 12, LN_LATEST, "Ti|T", softmax_cross_entropy, .outputs = 2, LOSS));
