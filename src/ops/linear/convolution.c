// Checks a convolution's input against its weights, works out its sizes as those of an im2col
// matmul for each group, and has constant weights packed at load.
#include "ops/linear/convolution.h"

bool ln_conv_configure(ln_config *config, void *memory) {
  ln_conv_params *params = memory;
  params->groups = ln_attr_size(config, "group", 1, 1, INT32_MAX);
  return ln_window_configure(config, &params->window);
}

bool ln_convolution_plan(ln_convolution *conv, const ln_conv_params *params, const ln_shape *input,
                         const ln_shape *weights) {
  if (!ln_window_resolve(&conv->window, &params->window, input, weights)) return false;
  conv->groups = params->groups;
  conv->in_channels = input->dims[1];
  conv->out_channels = weights->dims[0];
  if (conv->in_channels != (uint64_t)weights->dims[1] * conv->groups ||
      conv->out_channels % conv->groups) {
    return ln_reject("the input %s does not fit the weights %s in %zu group%s", LN_SHOW(input),
                     LN_SHOW(weights), conv->groups, conv->groups == 1 ? "" : "s");
  }
  conv->result = ln_window_output_shape(&conv->window, input->dims[0], conv->out_channels);
  conv->pixels = ln_size_mul(input->dims[0], ln_shape_product(&conv->result, 2, conv->result.rank));
  conv->k = ln_shape_product(weights, 1, weights->rank);
  conv->n = conv->out_channels / conv->groups;
  conv->is_pointwise = true;
  for (size_t i = 0; i < conv->window.rank; i++) {
    const ln_window_axis *axis = &conv->window.axes[i];
    conv->is_pointwise &= axis->kernel == 1 && axis->stride == 1 && axis->input == axis->output;
  }
  ln_channels_last_order(input->rank, conv->order);
  return true;
}

bool ln_conv_weights_fit(const ln_tensor *weights, size_t groups) {
  return weights && weights->count && weights->shape.rank >= 3 &&
         weights->shape.dims[0] % groups == 0;
}

bool ln_conv_pack(ln_call *call, bool is_transposed) {
  ln_pack_conv_job job = {.weights = call->in[1],
                          .groups = ((const ln_conv_params *)call->params)->groups,
                          .is_transposed = is_transposed};
  if (!ln_conv_weights_fit(job.weights, job.groups) || job.weights->type == LN_FLOAT64) return true;
  return ln_output_take(call, 1, ln_run_pack_conv(call, &job)) || !ln_failed();
}
