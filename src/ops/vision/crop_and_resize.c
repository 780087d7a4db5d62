// com.microsoft's CropAndResize: boxes with corners from 0 to 1, each sampled on a grid.
#include <math.h>

#include "ops/op.h"

typedef struct {
  bool nearest;
  float outside;
} crop_params;

static bool configure(ln_config *config, void *params) {
  *(crop_params *)params =
      (crop_params){.nearest = ln_attr_choice(config, "mode", "bilinear nearest"),
                    .outside = ln_attr_float(config, "extrapolation_value", 0)};
  return true;
}

// Where sample `index` of `count` lies on an axis of `size` pixels, or NaN if outside it.
static float locate(float start, float end, size_t index, size_t count, size_t size, bool nearest) {
  float last = (float)size - 1, at = end * last;
  if (count == 1) {
    at = (start + end) / 2 * last;
  } else if (index + 1 < count) {
    at = start * last + (float)index * ((end - start) * last / (float)(count - 1));
  }
  // The float of a very long axis may be rounded up.
  if (!(at >= 0 && at <= (double)size - 1)) return NAN;
  return nearest ? roundf(at) : at;
}

static float mix(float a, float b, float at) {
  return at == floorf(at) ? a : a + (b - a) * (at - floorf(at));
}

static float sample_row(const float *row, float x) {
  return mix(row[(size_t)x], row[(size_t)ceilf(x)], x);
}

static bool crop_and_resize(ln_call *call) {
  const crop_params *params = call->params;
  const ln_tensor *input = call->in[0], *boxes = call->in[1], *images = call->in[2];
  const size_t *dims = input->shape.dims;
  ln_shape size;
  if (!ln_expect_rank(input, "X", 4, 4) ||
      !ln_expect_shape(boxes, "rois", LN_SHAPE(images->count, 4)) ||
      !ln_expect_count(call->in[3], "crop_size", 2) ||
      !ln_read_shape(call->in[3], "crop_size", &size)) {
    return false;
  }
  size_t height = size.dims[0], width = size.dims[1];
  ln_tensor *output =
      ln_output(call, 0, LN_FLOAT32, LN_SHAPE(images->count, dims[1], height, width));
  if (!output || !output->count) return output;
  float *to = output->data;
  for (size_t line = 0; line < output->count / width; line++) {
    size_t channel = line / height % dims[1], region = line / height / dims[1];
    uint64_t image = (uint64_t)ln_int_at(images, region);
    if (image >= dims[0]) {
      return ln_reject("region %zu names an image that %s lacks", region, LN_SHOW(&input->shape));
    }
    const float *box = (const float *)boxes->data + 4 * region;
    const float *plane =
        (const float *)input->data + ((size_t)image * dims[1] + channel) * dims[2] * dims[3];
    float y = locate(box[0], box[2], line % height, height, dims[2], params->nearest);
    for (size_t column = 0; column < width; column++) {
      float x = locate(box[1], box[3], column, width, dims[3], params->nearest);
      *to++ = isnan(x + y) ? params->outside
                           : mix(sample_row(plane + (size_t)y * dims[3], x),
                                 sample_row(plane + (size_t)ceilf(y) * dims[3], x), y);
    }
  }
  return true;
}

LN_FAMILY(crop_and_resize, LN_OP(CropAndResize, 1, LN_LATEST, "TTii", crop_and_resize,
                                 .domain = LN_MICROSOFT, .types = LN_HALF_FLOATS | LN_TYPE(FLOAT32),
                                 .flags = LN_WIDEN_HALF_FLOATS, LN_PARAMS(crop_params, configure)));
