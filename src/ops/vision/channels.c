#include "ops/vision/channels.h"

#include <string.h>

#include "device/cpu/reduce/moments.h"
#include "ops/window.h"

ln_tensor *ln_output_channels_last(ln_call *call, ln_type type, const ln_shape *shape) {
  size_t order[LN_MAX_RANK];
  ln_channels_last_order(shape->rank, order);
  ln_tensor *y = ln_output_take(call, 0, ln_tensor_new_ordered(type, shape, order));
  if (y) memset(y->data, 0, ln_tensor_bytes(y));
  return y;
}

ln_tensor *ln_as_image(ln_call *call, ln_tensor *x) {
  if (x->layout == LN_DENSE) return x;
  if (x->type != LN_FLOAT32 || x->strides[1] != 1) return ln_as_dense(call, x);
  return ln_as_channels_last(call, x);
}

ln_tensor *ln_channel_moments(ln_call *call, const ln_tensor *image, const ln_tensor *means) {
  ln_shape shape = image->shape;
  ln_planes planes = {image->data, shape.dims[0], shape.dims[1],
                      ln_shape_product(&shape, 2, shape.rank), image->layout == LN_STRIDED};
  for (size_t i = 2; i < shape.rank; i++) shape.dims[i] = 1;
  ln_tensor *result = ln_temporary(call, image->type, &shape);
  if (!result) return NULL;
  if (image->type == LN_FLOAT32) {
    float *scratch = ln_scratch(call, ln_moments_scratch_floats(&planes), sizeof(float));
    if (!scratch) return NULL;
    ln_moments(&planes, means ? means->data : NULL, result->data, scratch);
    return result;
  }
  const double *x = image->data;
  for (size_t plane = 0; plane < result->count; plane++) {
    double sum = 0, mean = means ? ln_float_at(means, plane) : 0;
    for (size_t i = 0; i < planes.pixels; i++, x++) sum += means ? (*x - mean) * (*x - mean) : *x;
    ((double *)result->data)[plane] = sum / (double)planes.pixels;
  }
  return result;
}
