// The CPU's quantise and dequantise jobs, with a scale for the tensor, for each position along an
// axis, or for each block. The tensor is walked in stretches over which the scale is constant or
// advances with the elements. float32 with a constant scale takes the vector kernels, and all else
// a plain loop.
#include "device/cpu/elementwise/kernels/quantize.h"

#include <math.h>

#include "core/threads.h"
#include "device/cpu/elementwise/kernels/stages.h"
#include "device/cpu/move/kernels/convert.h"

enum { GROUP = 16, BLOCK = 1024 };

// Neighbours in memory whose scales and zero points are the same (step 0) or neighbours too.
typedef struct {
  const void *x;
  void *y;
  size_t count, step;
  const float *scales, *zeros;
} stretch;

// In memory the elements are [outer, length, inner], with the quantised axis in the middle.
typedef struct {
  const ln_tensor *x, *y;
  size_t length, inner, block_size;
  const float *scales, *zeros;
  ln_type precision;
  bool overflows, dequantizes;
  // Whether the kernels take these types.
  bool is_plain;
  ln_quantization range;
} mapping;

static void round_to(ln_type precision, double *values, size_t count) {
  double narrow[BLOCK];
  ln_convert(narrow, precision, values, LN_FLOAT64, count);
  ln_convert(values, LN_FLOAT64, narrow, precision, count);
}

// The elements over their scales, in the work's precision.
static void divide(const mapping *work, const stretch *part, double *values) {
  size_t count = part->count;
  if (work->precision == LN_FLOAT32) {
    float floats[BLOCK];
    ln_convert(floats, LN_FLOAT32, part->x, work->x->type, count);
    for (size_t i = 0; i < count; i++) values[i] = floats[i] / part->scales[i * part->step];
    return;
  }
  double scales[BLOCK];
  ln_convert(values, LN_FLOAT64, part->x, work->x->type, count);
  for (size_t i = 0; i < count; i++) scales[i] = part->scales[i * part->step];
  round_to(work->precision, values, count);
  round_to(work->precision, scales, count);
  for (size_t i = 0; i < count; i++) values[i] /= scales[i];
  round_to(work->precision, values, count);
}

static void store_integers(const mapping *work, const stretch *part, const double *values) {
  double low = work->range.low, high = work->range.high;
  bool has_16_bits = ln_type_size(work->y->type) == 2;
  for (size_t i = 0; i < part->count; i++) {
    double value = rint(values[i]) + (part->zeros ? part->zeros[i * part->step] : 0);
    int32_t integer = (int32_t)(value > high ? high : value > low ? value : low);
    if (has_16_bits) {
      ((uint16_t *)part->y)[i] = (uint16_t)integer;
    } else {
      ((uint8_t *)part->y)[i] = (uint8_t)integer;
    }
  }
}

static void quantize_any(const mapping *work, const stretch *part) {
  double values[BLOCK];
  size_t count = part->count;
  divide(work, part, values);
  if (ln_type_in(work->y->type, LN_QUANTIZED_INTEGERS)) {
    store_integers(work, part, values);
    return;
  }
  for (size_t i = 0; part->zeros && i < count; i++) {
    double zero = part->zeros[i * part->step];
    if (zero != 0) values[i] += zero; // adding 0 would lose the sign of -0
  }
  ln_convert_with(part->y, work->y->type, values, LN_FLOAT64, count,
                  (ln_convert_options){.overflow = work->overflows});
}

static void dequantize_any(const mapping *work, const stretch *part) {
  float buffer[BLOCK], *values = work->is_plain ? part->y : buffer;
  if (work->is_plain) {
    ln_dequantize(&work->range, part->x, values, part->count);
  } else {
    ln_convert(values, LN_FLOAT32, part->x, work->x->type, part->count);
  }
  const ln_stage stages[] = {
      {.kind = LN_STAGE_SUB, .operand = {.data = part->zeros, .step = part->step}},
      {.kind = LN_STAGE_MUL, .operand = {.data = part->scales, .step = part->step}}};
  ln_stages_apply((ln_stages){stages + !part->zeros, 2 - !part->zeros},
                  &(ln_tile){.data = values, .rows = 1, .columns = part->count});
  if (!work->is_plain) ln_convert(part->y, work->y->type, values, LN_FLOAT32, part->count);
}

// The longest stretch from element `first` on.
static stretch stretch_at(const mapping *work, size_t first) {
  size_t row = first / work->inner, column = first % work->inner;
  size_t position = row % work->length, index = position, block = work->block_size;
  stretch part = {.x = (char *)work->x->data + first * ln_type_size(work->x->type),
                  .y = (char *)work->y->data + first * ln_type_size(work->y->type),
                  .count = work->inner - column,
                  .step = (block != 0) == (work->inner > 1)};
  if (block) {
    size_t blocks_before = row / work->length * ln_ceil_div(work->length, block) + position / block;
    index = blocks_before * work->inner + column;
  }
  if (work->inner == 1) {
    part.count = ln_min(work->length - position, block ? block - position % block : SIZE_MAX);
  }
  part.scales = work->scales + index;
  part.zeros = work->zeros ? work->zeros + index : NULL;
  return part;
}

static void map_groups(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const mapping *work = context;
  ln_quantization quantization = work->range;
  for (size_t at = begin * GROUP, last = ln_min(end * GROUP, work->x->count); at < last;) {
    stretch part = stretch_at(work, at);
    part.count = ln_min(part.count, last - at);
    if (work->is_plain && !part.step) {
      quantization.scale = *part.scales;
      if (part.zeros) quantization.zero_point = (int32_t)*part.zeros;
      if (work->dequantizes) ln_dequantize(&quantization, part.x, part.y, part.count);
      if (!work->dequantizes) ln_quantize(&quantization, part.x, part.y, part.count);
    } else {
      part.count = ln_min(part.count, BLOCK);
      (work->dequantizes ? dequantize_any : quantize_any)(work, &part);
    }
    at += part.count;
  }
}

bool ln_cpu_quantize(ln_call *call, const ln_quantize_job *job) {
  const ln_tensor *scales = job->scales ? ln_as_type(call, job->scales, LN_FLOAT32) : NULL;
  const ln_tensor *zeros = job->zeros ? ln_as_type(call, job->zeros, LN_FLOAT32) : NULL;
  if (ln_failed()) return false;
  const ln_tensor *real = job->dequantizes ? job->y : job->x;
  const ln_tensor *quantized = job->dequantizes ? job->x : job->y;
  const mapping map = {
      .x = job->x,
      .y = job->y,
      .length = job->length ? job->length : 1,
      .inner = job->length ? job->inner : SIZE_MAX,
      .block_size = job->block_size,
      .scales = scales ? scales->data : &job->uniform.scale,
      .zeros = zeros ? zeros->data : NULL,
      .precision = job->precision,
      .overflows = job->overflows,
      .dequantizes = job->dequantizes,
      .is_plain = real->type == LN_FLOAT32 && job->precision == LN_FLOAT32 &&
                  ln_type_in(quantized->type, LN_QUANTIZED_INTEGERS),
      .range = job->uniform,
  };
  if (map.is_plain && scales) ln_name_kernel(call, "simd");
  ln_parallel(ln_ceil_div(job->x->count, GROUP),
              job->dequantizes ? LN_DEQUANTIZE_COST : LN_QUANTIZE_COST, map_groups, &map);
  return true;
}

bool ln_cpu_dynamic_quantize(ln_call *call, const ln_dynamic_quantize_job *job) {
  ln_name_kernel(call, "simd");
  ln_quantization chosen = ln_quantize_dynamic(job->x->data, job->y->data, job->x->count);
  *(float *)job->scale->data = chosen.scale;
  *(uint8_t *)job->zero->data = (uint8_t)chosen.zero_point;
  return true;
}
