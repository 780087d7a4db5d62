// Resize and Upsample, as a separable filter. For each axis this file tabulates which inputs each
// output reads and with what weights, and the resample job applies those tables.
#include <math.h>
#include <string.h>

#include "device/jobs/image.h"
#include "ops/op.h"

typedef enum {
  HALF_PIXEL,
  HALF_PIXEL_SYMMETRIC,
  PYTORCH_HALF_PIXEL,
  TF_HALF_PIXEL_FOR_NN,
  ASYMMETRIC,
  ALIGN_CORNERS,
  TF_CROP_AND_RESIZE,
} coordinates;
// Before opset 11 the rounding is down when enlarging, and up when shrinking.
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, BY_DIRECTION } rounding;
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

typedef struct {
  ln_interpolation mode;
  coordinates transform;
  rounding nearest;
  aspect_policy aspect;
  bool antialias, exclude_outside;
  float cubic_a, extrapolation;
  float image_scales[4]; // of Upsample 1
  const ln_tensor *axes;
} resize_params;

// Positions are worked out in whole numbers and divided once, so a tie is exactly a tie.
typedef struct {
  double numerator, denominator;
} fraction;

typedef struct {
  size_t input, output;
  fraction scale;
  fraction start, end; // of the crop, as shares of the input
} resized_axis;

static double value_of(fraction x) { return x.numerator / x.denominator; }

// What a float32 was meant to be, such as 1/3 or 3/5: the first convergent that rounds to it.
static fraction meant_fraction(double value) {
  fraction before = {.numerator = 0, .denominator = 1}, last = {.numerator = 1, .denominator = 0};
  for (double rest = value; isfinite(rest) && last.denominator <= INT32_MAX;) {
    double whole = floor(rest);
    fraction next = {.numerator = whole * last.numerator + before.numerator,
                     .denominator = whole * last.denominator + before.denominator};
    if ((float)value_of(next) == value) return next;
    before = last;
    last = next;
    rest = 1 / (rest - whole);
  }
  return (fraction){.numerator = value, .denominator = 1};
}

static bool is_cropped(const resized_axis *axis) {
  return value_of(axis->start) != 0 || value_of(axis->end) != 1;
}

static bool configure_resize(ln_config *config, void *data) {
  resize_params *params = data;
  int mode = ln_attr_choice(config, "mode", "nearest linear cubic bilinear");
  params->mode = mode > LN_CUBIC ? LN_LINEAR : (ln_interpolation)mode;
  if (config->opset < 11) {
    params->transform = ASYMMETRIC;
    params->nearest = BY_DIRECTION;
    params->cubic_a = -0.75F;
    params->image_scales[0] = params->image_scales[1] = 1;
    params->image_scales[2] = ln_attr_float(config, "height_scale", 0);
    params->image_scales[3] = ln_attr_float(config, "width_scale", 0);
    return true;
  }
  params->transform = (coordinates)ln_attr_choice(
      config, "coordinate_transformation_mode",
      "half_pixel half_pixel_symmetric pytorch_half_pixel tf_half_pixel_for_nn asymmetric "
      "align_corners tf_crop_and_resize");
  params->nearest = (rounding)ln_attr_choice(config, "nearest_mode",
                                             "round_prefer_floor round_prefer_ceil floor ceil");
  params->aspect = (aspect_policy)ln_attr_choice(config, "keep_aspect_ratio_policy",
                                                 "stretch not_larger not_smaller");
  params->antialias = ln_attr_int(config, "antialias", 0) != 0;
  params->exclude_outside = ln_attr_int(config, "exclude_outside", 0) != 0;
  params->cubic_a = ln_attr_float(config, "cubic_coeff_a", -0.75F);
  params->extrapolation = ln_attr_float(config, "extrapolation_value", 0);
  params->axes = ln_attr_ints(config, "axes");
  return true;
}

// ---- The output's shape

static bool set_output(resized_axis *axis, fraction scale, double rounded) {
  if (!(rounded >= 0)) return ln_reject("sizes must not be negative");
  if (rounded > LN_MAX_ELEMENTS) {
    return ln_fail(LN_LIMIT, "a resized axis is over the limit of %zu elements", LN_MAX_ELEMENTS);
  }
  axis->scale = scale;
  axis->output = (size_t)rounded;
  return axis->input || !axis->output || ln_reject("cannot enlarge an empty axis");
}

static bool apply_scale(resized_axis *axis, double scale) {
  if (!(scale > 0)) return ln_reject("scales must be positive");
  // In float32, as ONNX's shape inference has it: 0.7F of 10 is 7.
  double length = floorf((float)scale * (float)axis->input);
  fraction of_lengths = {.numerator = length, .denominator = (double)axis->input};
  return scale == 1 ||
         set_output(axis, (float)value_of(of_lengths) == scale ? of_lengths : meant_fraction(scale),
                    length);
}

static bool apply_sizes(const ln_tensor *sizes, aspect_policy aspect, const size_t *listed,
                        resized_axis *axes) {
  fraction common = {.numerator = NAN, .denominator = 1};
  for (size_t i = 0; i < sizes->count; i++) {
    resized_axis *axis = &axes[listed[i]];
    fraction scale = {.numerator = (double)ln_int_at(sizes, i), .denominator = (double)axis->input};
    if (aspect == STRETCH && !set_output(axis, scale, scale.numerator)) return false;
    double excess = value_of(scale) - value_of(common);
    if (isnan(value_of(common)) || (aspect == NOT_LARGER ? excess < 0 : excess > 0)) common = scale;
  }
  for (size_t i = 0; aspect != STRETCH && i < sizes->count; i++) {
    resized_axis *axis = &axes[listed[i]];
    double length = axis->input ? common.numerator * (double)axis->input / common.denominator : 0;
    if (!set_output(axis, common, floor(length + 0.5))) return false;
  }
  return true;
}

// Opset 11 has no way to omit an input but to leave it empty.
static const ln_tensor *given(const ln_tensor *input) {
  return input && input->count ? input : NULL;
}

static bool read_axes(ln_call *call, resized_axis *axes) {
  resize_params *params = call->params;
  const ln_shape *shape = &call->in[0]->shape;
  size_t listed[LN_MAX_RANK], count;
  for (size_t i = 0; i < shape->rank; i++) {
    size_t dim = shape->dims[listed[i] = i];
    axes[i] = (resized_axis){.input = dim,
                             .output = dim,
                             .scale = {.numerator = 1, .denominator = 1},
                             .start = {.numerator = 0, .denominator = 1},
                             .end = {.numerator = 1, .denominator = 1}};
  }
  if (!ln_read_axes(params->axes, shape->rank, listed, &count)) return false;
  if (!count) count = shape->rank;
  if (!count) return true;

  const ln_tensor image_scales = {
      .type = LN_FLOAT32, .count = 4, .data = params->image_scales, .shape = {1, {4}}};
  const ln_tensor *scales =
      call->opset < 7 ? &image_scales : given(call->in[call->opset < 11 ? 1 : 2]);
  const ln_tensor *sizes = call->opset < 11 ? NULL : given(call->in[3]);
  const ln_tensor *roi = params->transform == TF_CROP_AND_RESIZE ? given(call->in[1]) : NULL;
  if (!scales == !sizes) return ln_reject("exactly one of scales and sizes must be given");
  if (!ln_expect_count(scales, "scales", count) || !ln_expect_count(sizes, "sizes", count) ||
      !ln_expect_count(roi, "roi", 2 * count)) {
    return false;
  }
  for (size_t i = 0; i < count; i++) {
    resized_axis *axis = &axes[listed[i]];
    if (scales && !apply_scale(axis, ln_float_at(scales, i))) return false;
    if (roi) axis->start = meant_fraction(ln_float_at(roi, i));
    if (roi) axis->end = meant_fraction(ln_float_at(roi, count + i));
  }
  return scales || apply_sizes(sizes, params->aspect, listed, axes);
}

// ---- What each output reads

static double source_position(const resize_params *params, const resized_axis *axis, size_t index) {
  double x = (double)index, last = (double)axis->input - 1, steps = (double)axis->output - 1;
  if (!steps && (params->transform == ALIGN_CORNERS || params->transform == PYTORCH_HALF_PIXEL))
    return 0;
  if (params->transform >= ALIGN_CORNERS) {
    fraction start = axis->start, end = axis->end,
             along = {.numerator = steps ? x : 1, .denominator = steps ? steps : 2};
    return last *
           (start.numerator * end.denominator * (along.denominator - along.numerator) +
            end.numerator * start.denominator * along.numerator) /
           (start.denominator * end.denominator * along.denominator);
  }
  fraction scale = axis->scale;
  double halves = (2 * x + (params->transform != ASYMMETRIC)) * scale.denominator;
  if (params->transform <= PYTORCH_HALF_PIXEL) halves -= scale.numerator;
  if (params->transform == HALF_PIXEL_SYMMETRIC)
    halves += (double)axis->input * scale.numerator - (double)axis->output * scale.denominator;
  return halves / (2 * scale.numerator);
}

static uint32_t clamp_index(double position, size_t length) {
  if (position >= (double)length) return (uint32_t)length - 1;
  return position > 0 ? (uint32_t)position : 0;
}

static double round_position(rounding mode, double x, double scale) {
  if (mode == BY_DIRECTION) mode = scale < 1 ? CEIL : FLOOR;
  if (mode == PREFER_FLOOR) return ceil(x - 0.5);
  if (mode == PREFER_CEIL) return floor(x + 0.5);
  return mode == FLOOR ? floor(x) : ceil(x);
}

// Weighs the inputs within `radius` of x. Those past an edge give their weight to the edge.
static ln_span weigh_neighbours(const resize_params *params, size_t length, double x, double radius,
                                double *weights) {
  double first = floor(x - radius) + 1, total = 0;
  ln_span span = {.first = clamp_index(first, length), .count = 0};
  for (size_t tap = 0; first + (double)tap < x + radius; tap++) {
    double at = first + (double)tap, share = fabs(at - x) / radius;
    if (params->exclude_outside && (at < 0 || at >= (double)length)) continue;
    double weight =
        params->mode == LN_CUBIC ? ln_cubic_weight(2 * share, params->cubic_a) : 1 - share;
    span.count = clamp_index(at, length) - span.first + 1;
    weights[span.count - 1] += weight;
    total += weight;
  }
  for (size_t i = 0; total != 0 && i < span.count; i++) weights[i] /= total;
  return span;
}

static bool lies_outside(const resized_axis *axis, float x) {
  return is_cropped(axis) && !(x >= 0 && x <= (float)(axis->input - 1));
}

static bool plan_axis(ln_call *call, const resized_axis *axis, ln_filter_axis *plan) {
  const resize_params *params = call->params;
  double radius = params->mode == LN_CUBIC ? 2 : 1, scale = value_of(axis->scale);
  if (params->antialias && scale < 1) radius /= scale;
  size_t width = params->mode == LN_NEAREST ? 0 : clamp_index(2 * radius + 1, axis->input) + 1;
  ln_span *spans = ln_scratch(call, axis->output, sizeof *spans);
  size_t weight_count = ln_size_mul(axis->output, width);
  double *weights = ln_scratch(call, weight_count, sizeof *weights);
  if (!spans || !weights) return false;
  memset(weights, 0, weight_count * sizeof *weights);
  for (size_t o = 0; o < axis->output; o++) {
    double position = source_position(params, axis, o);
    double x = fmin(fmax(position, -1), (double)axis->input);
    if (lies_outside(axis, (float)position)) {
      spans[o] = (ln_span){.first = 0, .count = 0};
    } else if (width) {
      spans[o] = weigh_neighbours(params, axis->input, x, radius, weights + o * width);
    } else {
      spans[o] = (ln_span){
          .first = clamp_index(round_position(params->nearest, x, scale), axis->input), .count = 1};
    }
  }
  *plan = (ln_filter_axis){.input = axis->input,
                           .output = axis->output,
                           .step = 1,
                           .spans = spans,
                           .weights = weights,
                           .width = width};
  return true;
}

// ---- The operator

static bool resize(ln_call *call) {
  const resize_params *params = call->params;
  ln_tensor *x = call->in[0];
  resized_axis axes[LN_MAX_RANK];
  if (!read_axes(call, axes)) return false;
  ln_shape shape = x->shape;
  for (size_t i = 0; i < shape.rank; i++) shape.dims[i] = axes[i].output;
  size_t count = ln_shape_product(&shape, 0, shape.rank);
  if (!count || count > LN_MAX_ELEMENTS) return ln_output(call, 0, x->type, &shape);

  ln_filter_axis plans[LN_MAX_RANK] = {0};
  ln_resample_job job = {.x = x, .axes = plans, .interpolates = params->mode != LN_NEAREST};
  if (job.interpolates && !ln_type_in(x->type, LN_FLOATS | LN_COMPLEX) &&
      !ln_expect_type(x, "X", LN_INTEGERS | LN_TYPE(BOOL))) {
    return false;
  }
  bool changes = false;
  for (size_t i = 0; i < shape.rank; i++) {
    const resized_axis *axis = &axes[i];
    if (is_cropped(axis)) {
      job.outside = &params->extrapolation;
    } else if (value_of(axis->scale) == 1) {
      continue;
    }
    if (!plan_axis(call, axis, &plans[i])) return false;
    changes = true;
  }
  if (!changes) return ln_output_share(call, 0, x);
  job.result = ln_temporary_like(call, x, x->type, &shape);
  return ln_output_share(call, 0, job.result) && ln_run_resample(call, &job);
}

#define RESIZE(name, first, last, signature, ...)                                                  \
  LN_OP(name, first, last, signature, resize, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,    \
        .on_host = ~LN_FIRST_INPUT, .strided = LN_FIRST_INPUT,                                     \
        LN_PARAMS(resize_params, configure_resize), __VA_ARGS__)

#define FOR_PASSES .id = LN_ID_RESIZE, .traits = LN_FOLDS_WHILE_SMALL
LN_FAMILY(resize, RESIZE(Upsample, 1, 6, "a"), RESIZE(Upsample, 7, 10, "af", .promoted = "scales"),
          RESIZE(Resize, 10, 10, "af", FOR_PASSES),
          RESIZE(Resize, 11, LN_LATEST, "a|xfl", FOR_PASSES));
