// ConvTranspose, and com.microsoft's form of it whose pads are an input. It works out the padding
// and the output's shape, and runs one job with the bias as its epilogue.
#include "ops/linear/convolution.h"

enum { DYNAMIC_PADS = 1 }; // the variant whose pads are an input

typedef struct {
  ln_conv_params conv;
  const ln_tensor *output_padding, *output_shape;
} transpose_params;

static bool configure(ln_config *config, void *memory) {
  transpose_params *params = memory;
  params->output_padding = ln_attr_ints(config, "output_padding");
  params->output_shape = ln_attr_ints(config, "output_shape");
  if (params->output_padding && !params->output_padding->count) params->output_padding = NULL;
  if (params->output_shape && !params->output_shape->count) params->output_shape = NULL;
  return ln_conv_configure(config, &params->conv);
}

enum { LONGEST_AXIS = INT32_MAX / 2 };

static bool refuse_long_axis(void) {
  return ln_fail(LN_LIMIT, "an output axis is over the limit of %d", LONGEST_AXIS);
}

static bool resolve_axis(ln_window_axis *axis, size_t index, size_t rank,
                         const transpose_params *params) {
  ln_auto_pad auto_pad = params->conv.window.auto_pad;
  const ln_tensor *given = params->output_shape;
  int64_t extra = params->output_padding ? ln_int_at(params->output_padding, index) : 0;
  if (extra < 0 || extra > INT32_MAX)
    return ln_reject("output_padding holds %lld", (long long)extra);
  int64_t reach = ((int64_t)axis->input - 1) * (int64_t)axis->stride,
          span = ((int64_t)axis->kernel - 1) * (int64_t)axis->dilation + 1;
  if (reach + span > LONGEST_AXIS) return refuse_long_axis();
  int64_t whole = reach + span + extra, output = whole - axis->pad - axis->pad_end;
  if (given || auto_pad == LN_PAD_SAME_UPPER || auto_pad == LN_PAD_SAME_LOWER) {
    // Some exporters put the batch and the channels into output_shape too.
    output = given ? ln_int_at(given, given->count - rank + index)
                   : (int64_t)axis->input * (int64_t)axis->stride;
    int64_t total = output >= 0 && whole > output ? whole - output : 0;
    axis->pad = (ptrdiff_t)(auto_pad == LN_PAD_SAME_UPPER ? total / 2 : total - total / 2);
  }
  if (output < 0) return ln_reject("an output axis would have size %lld", (long long)output);
  if (output > LONGEST_AXIS - axis->pad) return refuse_long_axis();
  axis->output = (size_t)output;
  return true;
}

static bool pack(ln_call *call) { return ln_conv_pack(call, true); }

static bool resolve_window(const ln_call *call, ln_window *window) {
  const transpose_params *params = call->params;
  const ln_shape *input = &call->in[0]->shape, *weights = &call->in[1]->shape;
  ln_window_attributes attributes = params->conv.window;
  const ln_tensor *pads = call->variant == DYNAMIC_PADS ? call->in[2] : NULL;
  for (size_t i = 0; pads && i < pads->count; i++) {
    int64_t pad = ln_int_at(pads, i);
    if (pad < 0 || pad > INT32_MAX) return ln_reject("Pads holds %lld", (long long)pad);
    attributes.pads = pads;
  }
  if (!ln_window_read(window, &attributes, input, weights)) return false;
  size_t rank = window->rank, groups = params->conv.groups;
  if (input->dims[1] != weights->dims[0] || input->dims[1] % groups) {
    return ln_reject("the input %s does not fit the weights %s in %zu groups", LN_SHOW(input),
                     LN_SHOW(weights), groups);
  }
  const ln_tensor *given = params->output_shape;
  if (!ln_expect_count(params->output_padding, "output_padding", rank) ||
      !ln_expect_count(given, "output_shape",
                       given && given->count == rank + 2 ? rank + 2 : rank)) {
    return false;
  }
  for (size_t i = 0; i < rank; i++) {
    if (!resolve_axis(&window->axes[i], i, rank, params)) return false;
  }
  return true;
}

static bool conv_transpose(ln_call *call) {
  ln_window window;
  if (!resolve_window(call, &window)) return false;
  ln_tensor *input = call->in[0], *weights = call->in[1];
  ln_tensor *bias = call->in[call->variant == DYNAMIC_PADS ? 3 : 2];
  size_t groups = ((const ln_conv_params *)call->params)->groups;
  size_t order[LN_MAX_RANK], channels = ln_size_mul(groups, weights->shape.dims[1]);
  if (!ln_expect_count(bias, "the bias", channels) ||
      (call->epilogue && !ln_expect_type(input, "the input", LN_TYPE(FLOAT32)))) {
    return false;
  }
  ln_channels_last_order(input->shape.rank, order);
  ln_shape shape = ln_window_output_shape(&window, input->shape.dims[0], channels);
  ln_tensor *result = ln_temporary_ordered(call, input->type, &shape, order);
  ln_chain chain;
  chain.count = chain.bound = 0;
  if (bias) ln_chain_add_bias(&chain, bias);
  ln_conv_transpose_job job = {.window = &window,
                               .groups = groups,
                               .input = input,
                               .weights = weights,
                               .result = result,
                               .chain = &chain,
                               .bias = bias};
  if (!result || !ln_epilogue_bind(call, &chain, result, order)) return false;
  while (result->count && chain.bound && !ln_supports_conv_transpose(call, &job)) chain.bound--;
  return (!result->count || ln_run_conv_transpose(call, &job)) &&
         ln_epilogue_complete(call, &chain, result);
}

#define TRANSPOSED                                                                                 \
  .types = LN_FLOATS, .strided = LN_INPUT(0) | LN_INPUT(1), .pack = pack,                          \
  LN_PARAMS(transpose_params, configure)

LN_FAMILY(conv_transpose,
          LN_OP(ConvTranspose, 1, LN_LATEST, "TT|T", conv_transpose, TRANSPOSED,
                .flags = LN_WIDEN_HALF_FLOATS | LN_TAKES_EPILOGUE | LN_ON_ANY_DEVICE,
                .id = LN_ID_CONV_TRANSPOSE),
          LN_OP(ConvTransposeWithDynamicPads, 1, LN_LATEST, "TT|lT", conv_transpose, TRANSPOSED,
                .domain = LN_MICROSOFT, .variant = DYNAMIC_PADS,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .on_host = LN_INPUT(2)));
