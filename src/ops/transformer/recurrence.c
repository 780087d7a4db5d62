// LinearAttention (with the gated delta rule) and CausalConvWithState, of the standard and of
// com.microsoft. Each takes the state that the last run left, runs all the tokens as one job, and
// gives the new state.
#include "device/jobs/recurrence.h"

#include <math.h>

#include "ops/transformer/heads.h"
#include "ops/transformer/precision.h"

typedef struct {
  size_t query_heads, heads;
  float scale;
  bool gated, delta;
} linear_params;

static bool configure_linear(ln_config *config, void *data) {
  linear_params *params = data;
  enum { GATED_DELTA, GATED, DELTA };
  int rule = ln_attr_choice(config, "update_rule", "gated_delta gated delta linear");
  params->gated = rule == GATED_DELTA || rule == GATED;
  params->delta = rule == GATED_DELTA || rule == DELTA;
  params->scale = ln_attr_float(config, "scale", 0);
  size_t queries = params->query_heads = ln_require_head_count(config, "q_num_heads");
  size_t heads = params->heads = ln_require_head_count(config, "kv_num_heads");
  if (ln_max(queries, heads) % ln_min(queries, heads)) {
    return ln_invalid("%zu query heads cannot share %zu key heads", queries, heads);
  }
  size_t value_heads = ln_attr_size(config, "v_num_heads", 0, 0, INT32_MAX);
  if (value_heads && (queries != heads || value_heads % heads)) {
    return ln_invalid("v_num_heads is %zu, expected a multiple of equal query and key heads",
                      value_heads);
  }
  if (value_heads) params->heads = value_heads;
  return ln_refuse_attribute(config, "state_window", 0);
}

// A gate has `narrow` or `wide` numbers for each token. Sets whether it is the latter.
static bool expect_gate(const ln_tensor *gate, const char *name, bool needed, const size_t *dims,
                        size_t narrow, size_t wide, bool *is_wide) {
  if (!gate == needed) return ln_reject("update_rule %s %s", needed ? "needs" : "takes no", name);
  *is_wide = gate && !ln_shape_equal(&gate->shape, LN_SHAPE(dims[0], dims[1], narrow));
  return !*is_wide || ln_expect_shape(gate, name, LN_SHAPE(dims[0], dims[1], wide));
}

static bool linear_attention(ln_call *call) {
  enum { Q, K, V, PAST, DECAY, BETA };
  const linear_params *params = call->params;
  ln_tensor **in = call->in;
  if (!ln_expect_rank(in[Q], "query", 3, 3) || !ln_expect_rank(in[K], "key", 3, 3) ||
      !ln_expect_rank(in[V], "value", 3, 3)) {
    return false;
  }
  const size_t *dims = in[Q]->shape.dims;
  size_t heads = params->heads, query_heads = params->query_heads;
  size_t depth = dims[2] / query_heads, width = in[V]->shape.dims[2] / heads;
  // Values may have more heads than queries and keys have. No attribute counts those of the keys.
  size_t key_heads = depth ? in[K]->shape.dims[2] / depth : heads;
  if (!key_heads || heads % key_heads) key_heads = heads;
  ln_linear_attention_job job = {.batch = dims[0],
                                 .length = dims[1],
                                 .heads = heads,
                                 .group = ln_ceil_div(query_heads, heads),
                                 .head_size = depth,
                                 .value_size = width,
                                 .heads_per_query = ln_ceil_div(heads, query_heads),
                                 .heads_per_key = heads / key_heads};
  const ln_shape *state_shape = LN_SHAPE(dims[0], heads, depth, width);
  if (!ln_split_heads(call, in[Q], "query", query_heads) ||
      !ln_expect_shape(in[K], "key", LN_SHAPE(dims[0], dims[1], key_heads * depth)) ||
      !ln_expect_shape(in[V], "value", LN_SHAPE(dims[0], dims[1], heads * width)) ||
      !ln_expect_shape(in[PAST], "past_state", state_shape) ||
      !expect_gate(in[DECAY], "decay", params->gated, dims, heads, heads * depth,
                   &job.decay_by_channel) ||
      !expect_gate(in[BETA], "beta", params->delta, dims, 1, heads, &job.beta_by_head)) {
    return false;
  }
  job.scale = params->scale != 0 ? params->scale : 1 / sqrtf((float)depth);
  job.q = in[Q];
  job.k = in[K];
  job.v = in[V];
  job.log_decay = in[DECAY];
  job.beta = in[BETA];
  job.past = in[PAST];
  job.results = ln_output(call, 0, LN_FLOAT32,
                          LN_SHAPE(dims[0], dims[1], ln_size_mul(heads * job.group, width)));
  job.state = ln_output(call, 1, LN_FLOAT32, state_shape);
  if (ln_wants(call, 2))
    job.states = ln_output(call, 2, LN_FLOAT32, LN_SHAPE(dims[0], dims[1], heads, depth, width));
  if (ln_failed()) return false;
  bool done = job.results->count ? ln_run_linear_attention(call, &job)
              : job.past         ? ln_tensor_copy(job.state, job.past)
                                 : ln_fill_with_zeros(call, job.state);
  if (!done) return false;
  ln_type state_type = ln_stated_type(in[in[PAST] ? PAST : Q]);
  return ln_convert_output(call, 1, state_type) && ln_convert_output(call, 2, state_type);
}

typedef struct {
  size_t dilation;
  bool activated, channels_last;
} conv_params;

static bool configure_conv(ln_config *config, void *data) {
  conv_params *params = data;
  params->dilation = ln_attr_size(config, "dilation", 1, 1, INT32_MAX);
  params->activated = ln_attr_choice(config, "activation", "none silu swish");
  params->channels_last = ln_attr_size(config, "channels_last", 0, 0, 1);
  // onnxruntime has the rest on CUDA at most.
  return ln_refuse_attribute(config, "ndim", 1) &&
         (ln_attr_int(config, "state_channels_last", -1) == -1 ||
          ln_refuse_attribute(config, "state_channels_last", params->channels_last)) &&
         ln_refuse_attribute(config, "state_window", 0) &&
         ln_refuse_attribute(config, "state_length", 0) &&
         ln_refuse_attribute(config, "state_update_capacity", 0) &&
         ln_refuse_attribute(config, "input_channels", 0) &&
         ln_refuse_attribute(config, "input_channel_offset", 0);
}

enum { CONV_X, CONV_WEIGHT, CONV_BIAS, CONV_PAST };

static ln_tensor *reshaped(ln_call *call, ln_tensor *tensor, const ln_shape *shape) {
  tensor = tensor ? ln_as_dense(call, tensor) : NULL;
  return tensor ? ln_hold(call, ln_tensor_view(tensor, shape, NULL, 0)) : NULL;
}

// [batch, length, channels...] as [batch, channels, length].
static ln_tensor *channels_first(ln_call *call, ln_tensor *tensor) {
  if (!tensor) return NULL;
  const ln_shape *shape = &tensor->shape;
  size_t channels = ln_shape_product(shape, 2, shape->rank);
  return ln_swap_last_axes(
      call, reshaped(call, tensor, LN_SHAPE(shape->dims[0], shape->dims[1], channels)));
}

// Takes and makes [batch, channels, length].
static bool convolve(ln_call *call, ln_tensor *x, ln_tensor *past, size_t taps, size_t carried) {
  const conv_params *params = call->params;
  ln_tensor *weight = call->in[CONV_WEIGHT], *bias = call->in[CONV_BIAS];
  const size_t *dims = x->shape.dims;
  if (!ln_expect_shape(weight, "weight", LN_SHAPE(dims[1], 1, taps)) ||
      !ln_expect_count(bias, "bias", dims[1])) {
    return false;
  }
  // Models transpose the input from channels-last and the result back, so the result follows suit.
  ptrdiff_t strides[3];
  ln_tensor_strides(x, strides);
  bool last = params->channels_last || (dims[2] > 1 && strides[1] == 1);
  const size_t order[] = {0, last ? 2 : 1, last ? 1 : 2};
  const ln_causal_conv_job job = {
      .x = x,
      .past = past,
      .weights = weight,
      .bias = bias,
      .taps = taps,
      .dilation = params->dilation,
      .carried = carried,
      .activated = params->activated,
      .channels_last = last,
      .y = ln_temporary_ordered(call, LN_FLOAT32, &x->shape, order),
      .state = ln_temporary_ordered(call, LN_FLOAT32, LN_SHAPE(dims[0], dims[1], carried), order)};
  return !ln_failed() && ln_run_causal_conv(call, &job) && ln_output_share(call, 0, job.y) &&
         ln_output_share(call, 1, job.state);
}

static bool causal_conv(ln_call *call) {
  const conv_params *params = call->params;
  ln_tensor *x = call->in[CONV_X], *weight = call->in[CONV_WEIGHT], *past = call->in[CONV_PAST];
  if (!ln_expect_rank(x, "input", 3, params->channels_last ? LN_MAX_RANK : 3) ||
      !ln_expect_rank(weight, "weight", 3, 3)) {
    return false;
  }
  size_t taps = ln_max(weight->shape.dims[2], 1), carried = ln_size_mul(taps - 1, params->dilation);
  ln_shape shapes[] = {x->shape, x->shape};
  shapes[1].dims[params->channels_last ? 1 : 2] = carried;
  if (!ln_expect_shape(past, "past_state", shapes + 1)) return false;
  if (!params->channels_last) return convolve(call, x, past, taps, carried);
  x = channels_first(call, x);
  past = channels_first(call, past);
  if (ln_failed() || !convolve(call, x, past, taps, carried)) return false;
  for (size_t i = 0; i < call->output_count; i++) {
    ln_output_share(call, i, reshaped(call, ln_swap_last_axes(call, call->out[i]), shapes + i));
  }
  return !ln_failed();
}

#define RECURRENCES(in_domain, first)                                                              \
  LN_OP(LinearAttention, first, LN_LATEST, "TTT|UTT", linear_attention,                            \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .domain = (in_domain),                   \
        .outputs = (in_domain) == LN_ONNX ? 3 : 2, .types = LN_NARROW_FLOATS,                      \
        .second_types = LN_NARROW_FLOATS, LN_PARAMS(linear_params, configure_linear)),             \
      LN_OP(CausalConvWithState, first, LN_LATEST, "TT|TT", causal_conv, .domain = (in_domain),    \
            .outputs = 2, .types = LN_NARROW_FLOATS,                                               \
            .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,                                      \
            .strided = LN_INPUT(CONV_X) | LN_INPUT(CONV_PAST),                                     \
            LN_PARAMS(conv_params, configure_conv))

LN_FAMILY(recurrence, RECURRENCES(LN_ONNX, 27), RECURRENCES(LN_MICROSOFT, 1));
