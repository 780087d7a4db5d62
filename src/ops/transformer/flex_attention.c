// FlexAttention. Without subgraphs it is one attention job. Its subgraphs see all the scores at
// once, so with them it runs a matmul, a softmax and a matmul, and enters a subgraph between each
// two.
#include <math.h>

#include "device/jobs/reduce.h"
#include "ops/control/body.h"
#include "ops/linear/plain_matmul.h"
#include "ops/transformer/attend.h"
#include "ops/transformer/precision.h"

enum { Q, K, V };
enum { MODIFY_SCORES, MODIFY_PROBABILITIES, STEP_COUNT };

typedef struct {
  const ln_body *modifiers[STEP_COUNT];
  float scale;
  ln_type precision;
} flex_params;

static bool configure_flex(ln_config *config, void *data) {
  flex_params *params = data;
  for (size_t step = 0; step < STEP_COUNT; step++) {
    const char *name = step == MODIFY_SCORES ? "score_mod" : "prob_mod";
    if (ln_attr_has(config, name)) params->modifiers[step] = ln_read_body(config, name, 1, 1);
  }
  params->scale = ln_attr_float(config, "scale", NAN);
  params->precision = ln_attr_type(config, "softmax_precision", LN_UNDEFINED, LN_FLOATS);
  return true;
}

static bool enter_modifier(ln_call *call, const ln_body *body, ln_tensor *scores) {
  ln_type type = ((const flex_params *)call->params)->precision;
  ln_tensor *arguments = ln_hold(call, ln_tensor_new(LN_SEQUENCE, LN_SHAPE(1)));
  return arguments &&
         (*ln_tensor_items(arguments) = ln_tensor_converted(scores, type ? type : scores->type)) &&
         ln_enter(call, body, ln_tensor_retain(arguments));
}

static ln_tensor *normalized(ln_call *call, ln_tensor *scores) {
  return ln_apply_softmax(call, &(ln_softmax_job){.x = scores, .first_axis = 3, .end_axis = 4});
}

static bool mix_values(ln_call *call, ln_tensor *weights) {
  ln_tensor *v = ln_as_type(call, call->in[V], weights->type);
  if (!v || !(weights = ln_as_dense(call, weights))) return false;
  // The heads that share values are one matrix of weights.
  const size_t *dims = weights->shape.dims, *value_dims = v->shape.dims;
  size_t rows = dims[1] / ln_max(value_dims[1], 1) * dims[2];
  weights = ln_hold(
      call, ln_tensor_view(weights, LN_SHAPE(dims[0], value_dims[1], rows, dims[3]), NULL, 0));
  ln_tensor *y = weights ? ln_matmul(call, weights, v, false, NULL) : NULL;
  return y && ln_output_take(
                  call, 0,
                  ln_tensor_view(y, LN_SHAPE(dims[0], dims[1], dims[2], value_dims[3]), NULL, 0));
}

static bool flex_attention(ln_call *call) {
  const flex_params *params = call->params;
  ln_tensor **in = call->in, *scores;
  ln_attention_job job = {0};
  if (!ln_expect_rank(in[Q], "Q", 4, 4) || !ln_expect_rank(in[K], "K", 4, 4) ||
      !ln_expect_rank(in[V], "V", 4, 4) ||
      !ln_attend_heads(&job, in[Q], in[K], in[V], params->scale)) {
    return false;
  }
  if (!params->modifiers[MODIFY_SCORES] && !params->modifiers[MODIFY_PROBABILITIES]) {
    return ln_attend_to_outputs(call, &job, false, 0);
  }
  // The steps that are done: each entry finishes one, and a missing first one is passed over.
  size_t step = call->entries ? call->entries + !params->modifiers[MODIFY_SCORES] : 0;
  if (step) {
    scores = ln_tensor_items(call->results)[0];
    if (!ln_expect_type(scores, "a subgraph's output", LN_FLOATS) ||
        !ln_expect_shape(scores, "a subgraph's output", &job.scores_shape)) {
      return false;
    }
    scores = ln_as_type(call, scores, ln_working_type(in[Q]));
  } else {
    job.stacks[LN_VALUES].tensor = ln_slice_axis(call, in[V], 3, 0, 0);
    if (ln_failed() || !ln_attend(call, &job, true)) return false;
    scores = job.stacks[LN_SCORES].tensor;
  }
  for (; scores && step < STEP_COUNT; step++) {
    if (step == MODIFY_PROBABILITIES && !(scores = normalized(call, scores))) return false;
    if (params->modifiers[step]) return enter_modifier(call, params->modifiers[step], scores);
  }
  return scores && mix_values(call, scores);
}

LN_FAMILY(flex_attention,
          LN_OP(FlexAttention, 1, LN_LATEST, "TTT", flex_attention, .flags = LN_WIDEN_HALF_FLOATS,
                .domain = LN_PREVIEW, .types = LN_FLOATS, .strided = LN_ALL_INPUTS,
                LN_PARAMS(flex_params, configure_flex)));
