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

ln_conv_2d ln_conv_plane(const ln_window *window, const ln_tensor *input, const ln_tensor *weights,
                         const ln_tensor *result, const ln_chain *chain) {
  return (ln_conv_2d){
      .images = input->shape.dims[0],
      .in_channels = input->shape.dims[1],
      .out_channels = result->shape.dims[1],
      .y = window->rank > 1 ? window->axes[0] : (ln_window_axis){1, 1, 1, 1, 1},
      .x = window->axes[window->rank - 1],
      .input = input->data,
      .weights = weights->data,
      .output = result->data,
      .epilogue = {chain->stages, chain->bound},
  };
}

bool ln_conv_weights_fit(const ln_tensor *weights, size_t groups) {
  return weights && weights->count && weights->shape.rank >= 3 &&
         weights->shape.dims[0] % groups == 0;
}
