// The CPU's resizing job. The operator has listed the inputs and weights of each output along each
// axis, and separable.h applies them. Integers are interpolated as floats and rounded back.
#include <math.h>
#include <string.h>

#include "core/threads.h"
#include "device/cpu/elementwise/kernels/quantize.h"
#include "device/cpu/image/separable.h"

typedef struct {
  ln_quantization quantization;
  const ln_tensor *from, *to;
} byte_conversion;

enum { PIECE = 1024 };

static void convert_pieces(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const byte_conversion *job = context;
  size_t first = begin * PIECE, count = ln_min(end * PIECE, job->from->count) - first;
  if (job->to->type == LN_FLOAT32) {
    ln_dequantize(&job->quantization, (const char *)job->from->data + first,
                  (float *)job->to->data + first, count);
  } else {
    ln_quantize(&job->quantization, (const float *)job->from->data + first,
                (char *)job->to->data + first, count);
  }
}

// From 8-bit integers to float32, or back. Returns `y`.
static ln_tensor *convert_bytes(ln_call *call, ln_tensor *x, ln_tensor *y) {
  if (!y || !(x = ln_as_laid_out_for(call, x, y))) return NULL;
  int32_t low = y->type == LN_INT8 || x->type == LN_INT8 ? INT8_MIN : 0;
  ln_parallel(
      ln_ceil_div(x->count, PIECE), PIECE / 16 * LN_QUANTIZE_COST, convert_pieces,
      &(byte_conversion){
          .quantization = {.scale = 1, .zero_point = 0, .low = low, .high = low + UINT8_MAX},
          .from = x,
          .to = y});
  return y;
}

// `x` in a type to interpolate in.
static ln_tensor *widened(ln_call *call, ln_tensor *x) {
  if (ln_type_in(x->type, LN_BYTES))
    return convert_bytes(call, x, ln_temporary_like(call, x, LN_FLOAT32, &x->shape));
  return ln_type_in(x->type, LN_FLOATS | LN_COMPLEX) ? x : ln_as_type(call, x, LN_FLOAT64);
}

// Takes the results to the nearest numbers that the type holds.
static ln_tensor *narrowed(ln_call *call, ln_tensor *y, ln_tensor *result) {
  ln_type type = result->type;
  if (y->type == type) return y;
  if (ln_type_in(type, LN_BYTES)) return convert_bytes(call, y, result);
  double range = type == LN_BOOL ? 2 : ldexp(1, (int)ln_type_bits(type));
  double low = ln_type_in(type, LN_SIGNED) ? -range / 2 : 0, *values = y->data;
  for (size_t i = 0; i < y->count; i++) {
    values[i] = fmin(fmax(rint(values[i]), low), low + range - 1);
  }
  return ln_as_type(call, y, type);
}

static bool round_weights(ln_call *call, ln_filter_axis *axis) {
  size_t count = axis->output * axis->width;
  float *rounded = ln_scratch(call, count, sizeof *rounded);
  for (size_t i = 0; rounded && i < count; i++)
    rounded[i] = (float)((const double *)axis->weights)[i];
  axis->weights = rounded;
  return rounded;
}

static bool fill_outside(ln_call *call, const ln_resample_job *job, ln_tensor *y) {
  bool converts = ln_type_in(y->type, LN_CONVERTIBLE);
  ln_tensor *value = ln_temporary(call, converts ? LN_FLOAT32 : y->type, &ln_scalar_shape);
  if (!value) return false;
  memset(value->data, 0, ln_tensor_bytes(value));
  if (converts || y->type == LN_COMPLEX64) *(float *)value->data = *job->outside;
  if (y->type == LN_COMPLEX128) *(double *)value->data = *job->outside;
  if (!(value = ln_as_type(call, value, y->type))) return false;
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(y, strides);
  for (size_t i = 0; i < y->shape.rank; i++) {
    ln_shape slice = y->shape;
    slice.dims[i] = 1;
    for (size_t o = 0; o < job->axes[i].output; o++) {
      if (job->axes[i].spans[o].count) continue;
      ln_tensor *outside = ln_tensor_view(y, &slice, strides, (ptrdiff_t)o * strides[i]);
      if (!outside) return false;
      ln_tensor_copy(outside, value);
      ln_tensor_release(outside);
    }
  }
  return true;
}

bool ln_cpu_resample(ln_call *call, const ln_resample_job *job) {
  ln_tensor *x = job->interpolates ? widened(call, job->x) : job->x;
  if (!x) return false;
  bool is_single = x->type == LN_FLOAT32 || x->type == LN_COMPLEX64;
  ln_filter_axis axes[LN_MAX_RANK];
  for (size_t i = 0; i < x->shape.rank; i++) {
    axes[i] = job->axes[i];
    if (is_single && axes[i].width && !round_weights(call, &axes[i])) return false;
  }
  ln_name_kernel(call, job->interpolates ? "separable" : "nearest");
  ln_tensor *y = ln_filter_separably(
      call, x, job->interpolates ? LN_FILTER_WEIGHTED : LN_FILTER_PICK, axes, job->result);
  if (!y || (job->outside && !fill_outside(call, job, y))) return false;
  return ln_store(call, job->result, narrowed(call, y, job->result));
}
