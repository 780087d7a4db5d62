// The CPU's ways to and from quantised tensors.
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

// The elements over their scales, in the job's precision.
static void divide(const mapping *job, const stretch *part, double *values) {
  size_t count = part->count;
  if (job->precision == LN_FLOAT32) {
    float floats[BLOCK];
    ln_convert(floats, LN_FLOAT32, part->x, job->x->type, count);
    for (size_t i = 0; i < count; i++) values[i] = floats[i] / part->scales[i * part->step];
    return;
  }
  double scales[BLOCK];
  ln_convert(values, LN_FLOAT64, part->x, job->x->type, count);
  for (size_t i = 0; i < count; i++) scales[i] = part->scales[i * part->step];
  round_to(job->precision, values, count);
  round_to(job->precision, scales, count);
  for (size_t i = 0; i < count; i++) values[i] /= scales[i];
  round_to(job->precision, values, count);
}

static void store_integers(const mapping *job, const stretch *part, const double *values) {
  double low = job->range.low, high = job->range.high;
  bool is_wide = ln_type_size(job->y->type) == 2;
  for (size_t i = 0; i < part->count; i++) {
    double value = rint(values[i]) + (part->zeros ? part->zeros[i * part->step] : 0);
    int32_t level = (int32_t)(value > high ? high : value > low ? value : low);
    if (is_wide) {
      ((uint16_t *)part->y)[i] = (uint16_t)level;
    } else {
      ((uint8_t *)part->y)[i] = (uint8_t)level;
    }
  }
}

static void quantize_any(const mapping *job, const stretch *part) {
  double values[BLOCK];
  size_t count = part->count;
  divide(job, part, values);
  if (ln_type_in(job->y->type, LN_QUANTIZED_INTEGERS)) {
    store_integers(job, part, values);
    return;
  }
  for (size_t i = 0; part->zeros && i < count; i++) {
    double zero = part->zeros[i * part->step];
    if (zero != 0) values[i] += zero; // adding 0 would lose the sign of -0
  }
  ln_convert_with(part->y, job->y->type, values, LN_FLOAT64, count,
                  (ln_convert_options){.overflow = job->overflows});
}

static void dequantize_any(const mapping *job, const stretch *part) {
  float room[BLOCK], *values = job->is_plain ? part->y : room;
  if (job->is_plain) {
    ln_dequantize(&job->range, part->x, values, part->count);
  } else {
    ln_convert(values, LN_FLOAT32, part->x, job->x->type, part->count);
  }
  const ln_stage stages[] = {
      {.kind = LN_STAGE_SUB, .operand = {.data = part->zeros, .step = part->step}},
      {.kind = LN_STAGE_MUL, .operand = {.data = part->scales, .step = part->step}}};
  ln_stages_apply((ln_stages){stages + !part->zeros, 2 - !part->zeros},
                  &(ln_tile){.data = values, .rows = 1, .columns = part->count});
  if (!job->is_plain) ln_convert(part->y, job->y->type, values, LN_FLOAT32, part->count);
}

// The longest stretch from element `first` on.
static stretch stretch_at(const mapping *job, size_t first) {
  size_t row = first / job->inner, column = first % job->inner;
  size_t position = row % job->length, index = position, block = job->block_size;
  stretch part = {.x = (char *)job->x->data + first * ln_type_size(job->x->type),
                  .y = (char *)job->y->data + first * ln_type_size(job->y->type),
                  .count = job->inner - column,
                  .step = (block != 0) == (job->inner > 1)};
  if (block) {
    size_t blocks_before = row / job->length * ln_ceil_div(job->length, block) + position / block;
    index = blocks_before * job->inner + column;
  }
  if (job->inner == 1) {
    part.count = ln_min(job->length - position, block ? block - position % block : SIZE_MAX);
  }
  part.scales = job->scales + index;
  part.zeros = job->zeros ? job->zeros + index : NULL;
  return part;
}

static void map_groups(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const mapping *job = context;
  ln_quantization quantization = job->range;
  for (size_t at = begin * GROUP, last = ln_min(end * GROUP, job->x->count); at < last;) {
    stretch part = stretch_at(job, at);
    part.count = ln_min(part.count, last - at);
    if (job->is_plain && !part.step) {
      quantization.scale = *part.scales;
      if (part.zeros) quantization.zero_point = (int32_t)*part.zeros;
      if (job->dequantizes) ln_dequantize(&quantization, part.x, part.y, part.count);
      if (!job->dequantizes) ln_quantize(&quantization, part.x, part.y, part.count);
    } else {
      part.count = ln_min(part.count, BLOCK);
      (job->dequantizes ? dequantize_any : quantize_any)(job, &part);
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
