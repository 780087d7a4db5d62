// Reads kernel_shape, strides, dilations, pads and auto_pad, and works out from them the padding
// and the output length of a convolution or a pool along each axis.
#include "ops/window.h"

static bool read_list(ln_config *config, const char *name, int64_t lowest, const ln_tensor **list) {
  *list = ln_attr_ints(config, name);
  if (*list && !(*list)->count) *list = NULL;
  for (size_t i = 0; *list && i < (*list)->count; i++) {
    int64_t value = ln_int_at(*list, i);
    if (value < lowest || value > INT32_MAX) {
      return ln_invalid("attribute '%s' holds %lld, expected %lld to %d", name, (long long)value,
                        (long long)lowest, INT32_MAX);
    }
  }
  return true;
}

bool ln_window_configure(ln_config *config, ln_window_attributes *attributes) {
  // Some exporters write an empty string for NOTSET.
  if (*ln_attr_string(config, "auto_pad", "")) {
    attributes->auto_pad =
        (ln_auto_pad)ln_attr_choice(config, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
  }
  attributes->ceil_mode = ln_attr_int(config, "ceil_mode", 0) != 0;
  return read_list(config, "kernel_shape", 1, &attributes->kernel_shape) &&
         read_list(config, "strides", 1, &attributes->strides) &&
         read_list(config, "dilations", 1, &attributes->dilations) &&
         read_list(config, "pads", 0, &attributes->pads);
}

static size_t item_or(const ln_tensor *list, size_t index, size_t fallback) {
  return list ? (size_t)ln_int_at(list, index) : fallback;
}

bool ln_window_read(ln_window *window, const ln_window_attributes *attributes,
                    const ln_shape *input, const ln_shape *weights) {
  if (input->rank < 3)
    return ln_reject("the input has shape %s, expected rank 3 or more", LN_SHOW(input));
  if (weights && weights->rank != input->rank) {
    return ln_reject("the input %s and the weights %s differ in rank", LN_SHOW(input),
                     LN_SHOW(weights));
  }
  size_t rank = window->rank = input->rank - 2;
  if (!ln_expect_count(attributes->kernel_shape, "kernel_shape", rank) ||
      !ln_expect_count(attributes->strides, "strides", rank) ||
      !ln_expect_count(attributes->dilations, "dilations", rank) ||
      !ln_expect_count(attributes->pads, "pads", 2 * rank)) {
    return false;
  }
  const ln_tensor *pads = attributes->auto_pad == LN_PAD_NOTSET ? attributes->pads : NULL;
  for (size_t i = 0; i < rank; i++) {
    size_t kernel = item_or(attributes->kernel_shape, i, weights ? weights->dims[i + 2] : 0);
    if (!kernel) return ln_reject("the kernel is empty");
    if (weights && kernel != weights->dims[i + 2]) {
      return ln_reject("kernel_shape does not match the weights %s", LN_SHOW(weights));
    }
    window->axes[i] = (ln_window_axis){
        .input = input->dims[i + 2],
        .kernel = kernel,
        .stride = item_or(attributes->strides, i, 1),
        .dilation = item_or(attributes->dilations, i, 1),
        .pad = (ptrdiff_t)item_or(pads, i, 0),
        .pad_end = (ptrdiff_t)item_or(pads, rank + i, 0),
    };
  }
  return true;
}

static bool slide(ln_window_axis *axis, const ln_window_attributes *attributes) {
  int64_t input = (int64_t)axis->input, stride = (int64_t)axis->stride;
  int64_t span = ((int64_t)axis->kernel - 1) * (int64_t)axis->dilation + 1;
  int64_t pad = axis->pad, total = pad + axis->pad_end, output;
  if (attributes->auto_pad == LN_PAD_SAME_UPPER || attributes->auto_pad == LN_PAD_SAME_LOWER) {
    output = (input + stride - 1) / stride;
    total = (output - 1) * stride + span - input;
    if (total < 0) total = 0;
    pad = (total + (attributes->auto_pad == LN_PAD_SAME_LOWER)) / 2;
  } else {
    bool ceil = attributes->ceil_mode && attributes->auto_pad == LN_PAD_NOTSET;
    int64_t room = input + total - span + (ceil ? stride - 1 : 0);
    if (room < -stride) {
      return ln_reject("a window of %lld does not fit an axis of %lld with %lld of padding",
                       (long long)span, (long long)input, (long long)total);
    }
    output = (room + stride) / stride;
    if (ceil && output && (output - 1) * stride >= input + pad)
      output--; // it starts in the padding
  }
  if (input + total + span + (output > 1 ? stride : 0) > INT32_MAX) {
    return ln_fail(LN_LIMIT, "a padded axis is over the limit of %d elements", INT32_MAX);
  }
  axis->output = (size_t)output;
  axis->pad = (ptrdiff_t)pad;
  axis->pad_end = (ptrdiff_t)(total - pad);
  return true;
}

bool ln_window_resolve(ln_window *window, const ln_window_attributes *attributes,
                       const ln_shape *input, const ln_shape *weights) {
  if (!ln_window_read(window, attributes, input, weights)) return false;
  for (size_t i = 0; i < window->rank; i++) {
    if (!slide(&window->axes[i], attributes)) return false;
  }
  return true;
}

ln_shape ln_window_output_shape(const ln_window *window, size_t batch, size_t channels) {
  ln_shape shape = {window->rank + 2, {batch, channels}};
  for (size_t i = 0; i < window->rank; i++) shape.dims[i + 2] = window->axes[i].output;
  return shape;
}
