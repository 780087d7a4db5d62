// com.microsoft's fused gates of language and diffusion models. None has a kernel of its own: each
// is a few elementwise jobs, with a normalisation or a matmul where its formula has one.
#include "device/jobs/norm.h"
#include "ops/axes.h"
#include "ops/linear/plain_matmul.h"
#include "ops/math/operands.h"
#include "ops/movement/views.h"
#include "ops/transformer/precision.h"

static const ln_stage ADD = {.kind = LN_STAGE_ADD}, MUL = {.kind = LN_STAGE_MUL},
                      SIGMOID = {.kind = LN_STAGE_SIGMOID};

static size_t last_dim(const ln_tensor *x) { return x->shape.dims[x->shape.rank - 1]; }

// decay = decay_scale * softplus(a + dt_bias), and beta = sigmoid(b).
static bool linear_attention_gate(ln_call *call) {
  ln_tensor *a = call->in[0], *bias = call->in[1], *scale = call->in[2], *b = call->in[3];
  if (!ln_expect_rank(a, "a", 1, LN_MAX_RANK) ||
      !ln_expect_shape(bias, "dt_bias", LN_SHAPE(last_dim(a))) ||
      !ln_expect_shape(scale, "decay_scale", LN_SHAPE(last_dim(a))) ||
      !ln_expect_shape(b, "b", &a->shape)) {
    return false;
  }
  if (ln_wants(call, 1)) {
    if (!b) return ln_reject("the output beta needs the input b");
    if (!ln_output_share(call, 1, ln_apply_stages(call, &b, LN_STAGES(SIGMOID)))) return false;
  }
  ln_tensor *sum = ln_apply_stages(call, (ln_tensor *[]){a, bias}, LN_STAGES(ADD));
  ln_map_job softplus = {.kind = LN_MAP_SOFTPLUS, .inputs = &sum, .input_count = 1};
  return sum && ln_apply_unary(call, &softplus) &&
         ln_elementwise_stages(call, (ln_tensor *[]){softplus.result, scale}, LN_STAGES(MUL));
}

typedef struct {
  float epsilon;
  ln_stage activation;
} gated_norm_params;

static bool configure_gated_norm(ln_config *config, void *params) {
  bool is_sigmoid = ln_attr_choice(config, "activation", "silu swish sigmoid") == 2;
  *(gated_norm_params *)params = (gated_norm_params){
      .epsilon = ln_attr_float(config, "epsilon", 1e-5F),
      .activation = {.kind = is_sigmoid ? LN_STAGE_SIGMOID : LN_STAGE_SWISH, .alpha = 1}};
  return true;
}

// Y = rms_norm(X) * scale * activation(gate), where the norm is taken over each head of a row.
static bool gated_rms_norm(ln_call *call) {
  const gated_norm_params *params = call->params;
  ln_tensor *x = call->in[0], *scale = call->in[1], *gate = call->in[2];
  if (!ln_expect_rank(x, "X", 1, LN_MAX_RANK) || !ln_expect_rank(scale, "scale", 1, 1) ||
      !ln_expect_shape(gate, "gate", &x->shape)) {
    return false;
  }
  if (!scale->count || last_dim(x) % scale->count) {
    return ln_reject("rows of %zu do not divide into heads of %zu, the length of scale",
                     last_dim(x), scale->count);
  }
  if (!x->count) return ln_output_share(call, 0, x);
  const ln_shape *heads = LN_SHAPE(x->count / scale->count, scale->count);
  ln_layer_norm_job norm = {.x = ln_hold(call, ln_tensor_reshaped(x, heads)),
                            .scale = scale,
                            .first_axis = 1,
                            .epsilon = params->epsilon,
                            .result = ln_temporary(call, LN_FLOAT32, heads)};
  if (ln_failed() || !ln_run_layer_norm(call, &norm)) return false;
  ln_tensor *normalized = ln_hold(call, ln_tensor_reshaped(norm.result, &x->shape));
  return normalized && ln_elementwise_stages(call, (ln_tensor *[]){gate, normalized},
                                             LN_STAGES(params->activation, MUL));
}

// X + Y * gate, with one gate for each row. With gate_weight, that is sigmoid(gate * gate_weight).
static bool gated_add(ln_call *call) {
  ln_tensor *x = call->in[0], *y = call->in[1], *gate = call->in[2], *weight = call->in[3];
  if (!ln_expect_rank(x, "X", 1, LN_MAX_RANK) || !ln_expect_shape(y, "Y", &x->shape) ||
      !ln_expect_rank(weight, "gate_weight", 2, 2)) {
    return false;
  }
  ln_shape rows = x->shape;
  size_t depth = rows.dims[rows.rank - 1] = weight ? weight->shape.dims[0] : 1;
  if (!ln_expect_shape(gate, "gate", &rows) ||
      !ln_expect_shape(weight, "gate_weight", LN_SHAPE(depth, 1))) {
    return false;
  }
  if (weight) {
    gate = ln_matmul(call, gate, weight, false, NULL);
    if (!gate || !(gate = ln_apply_stages(call, &gate, LN_STAGES(SIGMOID)))) return false;
  }
  return ln_elementwise_stages(call, (ln_tensor *[]){y, gate, x}, LN_STAGES(MUL, ADD));
}

static bool expect_bias(const ln_tensor *x, const ln_tensor *bias) {
  return ln_expect_rank(x, "X", 1, LN_MAX_RANK) &&
         ln_expect_shape(bias, "bias", LN_SHAPE(last_dim(x)));
}

// X + bias + skip.
static bool bias_add(ln_call *call) {
  ln_tensor **in = call->in;
  return expect_bias(in[0], in[1]) && ln_expect_shape(in[2], "skip", &in[0]->shape) &&
         ln_elementwise_stages(call, in, LN_STAGES(ADD, ADD));
}

// GeGLU: the left half of each row of X + bias, times the GELU of its right half.
static bool bias_split_gelu(ln_call *call) {
  ln_tensor *x = call->in[0], *bias = call->in[1];
  if (!expect_bias(x, bias)) return false;
  if (bias->count % 2) return ln_reject("rows of %zu do not split into two halves", bias->count);
  size_t axis = x->shape.rank - 1, half = bias->count / 2;
  ln_tensor *left[] = {ln_slice_axis(call, x, axis, 0, half),
                       ln_slice_axis(call, bias, 0, 0, half)};
  if (ln_failed()) return false;
  ln_tensor *right[] = {ln_slice_axis(call, x, axis, half, half),
                        ln_slice_axis(call, bias, 0, half, half),
                        ln_apply_stages(call, left, LN_STAGES(ADD))};
  return !ln_failed() &&
         ln_elementwise_stages(call, right, LN_STAGES(ADD, {.kind = LN_STAGE_GELU}, MUL));
}

#define GATE                                                                                       \
  .domain = LN_MICROSOFT, .types = LN_NARROW_FLOATS, .strided = LN_ALL_INPUTS,                     \
  .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE

LN_FAMILY(gating,
          LN_OP(LinearAttentionGate, 1, LN_LATEST, "Tff|T", linear_attention_gate, GATE,
                .outputs = 2),
          LN_OP(GatedRMSNorm, 1, LN_LATEST, "TTT", gated_rms_norm, GATE,
                LN_PARAMS(gated_norm_params, configure_gated_norm)),
          LN_OP(GatedAdd, 1, LN_LATEST, "TTT|T", gated_add, GATE),
          LN_OP(BiasAdd, 1, LN_LATEST, "TTT", bias_add, GATE),
          LN_OP(BiasSplitGelu, 1, LN_LATEST, "TT", bias_split_gelu, GATE));
