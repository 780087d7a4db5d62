// ImageScaler and Crop, which left the standard. Models converted from Core ML have them.
#include "ops/axes.h"
#include "ops/epilogue.h"
#include "ops/movement/views.h"

typedef struct {
  float scale;
  ln_tensor *bias; // for each channel; may be NULL
} scaler_params;

static bool configure_scaler(ln_config *config, void *params) {
  *(scaler_params *)params =
      (scaler_params){ln_attr_float(config, "scale", 1), ln_attr_floats(config, "bias")};
  return true;
}

static bool image_scaler(ln_call *call) {
  const scaler_params *params = call->params;
  ln_tensor *inputs[2] = {call->in[0]};
  size_t channels = inputs[0]->shape.dims[1];
  if (!ln_expect_rank(inputs[0], "the input", 4, 4) ||
      !ln_expect_count(params->bias, "bias", channels)) {
    return false;
  }
  if (params->bias) {
    inputs[1] = ln_hold(call, ln_tensor_reshaped(params->bias, LN_SHAPE(channels, 1, 1)));
    if (!inputs[1]) return false;
  }
  const ln_stage stages[] = {{.kind = LN_STAGE_AFFINE, .alpha = params->scale, .beta = -0.0F},
                             {LN_STAGE_ADD}};
  return ln_elementwise_stages(call, inputs, (ln_stages){stages, params->bias ? 2 : 1});
}

typedef struct {
  const ln_tensor *border; // left, top, right, bottom
  const ln_tensor *size;   // height and width, which replace the last two of those; may be NULL
} crop_params;

static bool configure_crop(ln_config *config, void *memory) {
  crop_params *params = memory;
  *params = (crop_params){.border = ln_attr_ints(config, "border"),
                          .size = ln_attr_ints(config, "scale")};
  if (params->size && !params->size->count) params->size = NULL;
  return ln_attr_require(config, "border");
}

static bool crop(ln_call *call) {
  const crop_params *params = call->params;
  ln_tensor *image = call->in[0];
  if (!ln_expect_rank(image, "the input", 4, 4) || !ln_expect_count(params->border, "border", 4) ||
      !ln_expect_count(params->size, "scale", 2)) {
    return false;
  }
  for (size_t i = 0; image && i < 2; i++) {
    // As unsigned numbers, negative ones are too large.
    uint64_t dim = image->shape.dims[2 + i], first = (uint64_t)ln_int_at(params->border, 1 - i);
    uint64_t length = params->size ? (uint64_t)ln_int_at(params->size, i)
                                   : dim - first - (uint64_t)ln_int_at(params->border, 3 - i);
    if (first > dim || length > dim - first) {
      return ln_reject("the crop does not lie within %s", LN_SHOW(&call->in[0]->shape));
    }
    image = ln_slice_axis(call, image, 2 + i, (size_t)first, (size_t)length);
  }
  return ln_output_share(call, 0, image);
}

LN_FAMILY(preprocess,
          LN_OP(ImageScaler, 1, LN_LATEST, "T", image_scaler,
                .types = LN_HALF_FLOATS | LN_TYPE(FLOAT32), .flags = LN_WIDEN_HALF_FLOATS,
                .strided = LN_FIRST_INPUT, LN_PARAMS(scaler_params, configure_scaler)),
          LN_OP(Crop, 1, LN_LATEST, "a", crop, .flags = LN_MOVES, .strided = LN_FIRST_INPUT,
                LN_PARAMS(crop_params, configure_crop)));
