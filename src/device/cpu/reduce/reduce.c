// The CPU's reduction job. A reduction over any set of axes is split into passes, each over one run
// of axes that are neighbours in memory. float32 and integers have kernels, and all else is
// converted to float64 for a plain loop.
#include "device/cpu/reduce/kernels/reduce.h"

#include <math.h>

#include "device/cpu/elementwise/kernels/stages.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/reduce/kernels/float64_totals.h"
#include "device/cpu/reduce/kernels/integers.h"

typedef struct {
  const ln_reduce_job *job;
  const ln_tensor *x; // without gaps
  size_t length;      // how many numbers make one result
  int64_t *positions; // the results, if that is what they are
  ln_lines passes[LN_MAX_RANK / 2];
  size_t pass_count;
} plan;

static void plan_passes(plan *p, const size_t *order) {
  const ln_shape *shape = &p->x->shape;
  size_t left = p->x->count, inner = 1;
  p->passes[0] = (ln_lines){.outer = p->job->result->count, .length = left != 0, .inner = 1};
  p->pass_count = 0;
  for (size_t at = shape->rank; left && at--;) {
    size_t dim = shape->dims[order[at]];
    left /= dim;
    if (dim == 1 || !(p->job->axes >> order[at] & 1)) {
      inner *= dim;
      continue;
    }
    if (!p->pass_count || p->passes[p->pass_count - 1].inner != inner) {
      p->passes[p->pass_count++] = (ln_lines){.outer = 1, .length = 1, .inner = inner};
    }
    p->passes[p->pass_count - 1].outer = left;
    p->passes[p->pass_count - 1].length *= dim;
  }
  p->pass_count = ln_max(p->pass_count, 1);
}

// How the results of a first pass are reduced further.
static ln_reduction later_kind(ln_reduction kind) {
  if (kind == LN_REDUCE_SQUARES || kind == LN_REDUCE_MAGNITUDES) return LN_REDUCE_SUM;
  return kind;
}

static double finish(const plan *p, double total) {
  ln_reduction_result gives = p->job->gives;
  if (gives == LN_AVERAGE) return total / (double)p->length;
  if (gives == LN_ROOT) return sqrt(total);
  return gives == LN_LOGARITHM ? log(total) : total;
}

static bool reduce_floats(ln_call *call, const plan *p, ln_reduction kind) {
  const float *from = p->x->data;
  float *totals = p->job->result->data;
  ln_name_kernel(call, "simd");
  if (p->positions) {
    ln_locate_f32(p->positions, from, p->passes[0], kind, p->job->gives == LN_LAST_POSITION);
    return true;
  }
  if (kind == LN_REDUCE_MAGNITUDES) {
    float *magnitudes = ln_scratch(call, p->x->count, sizeof *magnitudes);
    if (!magnitudes) return false;
    ln_stage_map_row(&(ln_stage){LN_STAGE_ABS}, from, magnitudes, p->x->count);
    from = magnitudes;
    kind = LN_REDUCE_SUM;
  }
  for (size_t i = 0; i < p->pass_count; i++, kind = later_kind(kind)) {
    ln_lines lines = p->passes[i];
    float *to =
        i + 1 == p->pass_count ? totals : ln_scratch(call, lines.outer * lines.inner, sizeof *to);
    if (!to) return false;
    ln_reduce_f32(to, from, lines, kind);
    from = to;
  }
  for (size_t i = 0; p->job->gives != LN_TOTAL && i < p->job->result->count; i++) {
    totals[i] = (float)finish(p, totals[i]);
  }
  return true;
}

static void *converted(ln_call *call, const ln_tensor *x, ln_type type) {
  void *numbers = ln_scratch(call, x->count, ln_type_size(type));
  if (numbers) ln_convert(numbers, type, x->data, x->type, x->count);
  return numbers;
}

// ---- float64, and whatever needs its range

static double reduce_line_f64(const plan *p, ln_reduction kind, const double *x, ln_lines lines,
                              size_t line) {
  if (kind == LN_REDUCE_LOG_SUM_EXP) return ln_log_sum_exp(x, lines.length, lines.inner);
  bool is_max = kind == LN_REDUCE_MAX, is_extreme = is_max || kind == LN_REDUCE_MIN;
  double total = is_max ? -INFINITY : is_extreme ? INFINITY : kind == LN_REDUCE_PRODUCT;
  for (size_t seen = 0; seen < lines.length; seen++) {
    size_t i = p->job->gives == LN_LAST_POSITION ? lines.length - 1 - seen : seen;
    double next = x[i * lines.inner];
    if (kind == LN_REDUCE_PRODUCT) {
      total *= next;
    } else if (!is_extreme) {
      total += kind == LN_REDUCE_SUM ? next : kind == LN_REDUCE_SQUARES ? next * next : fabs(next);
    } else if (!seen || !(isnan(total) || (is_max ? next <= total : next >= total))) {
      total = next;
      if (p->positions) p->positions[line] = (int64_t)i;
    }
  }
  return total;
}

// The numbers in float64, or the totals of a first pass where a kernel reads float32 as it lies.
// Sets how many passes that has done.
static double *first_doubles(ln_call *call, const plan *p, ln_reduction kind, size_t *passes_done) {
  const ln_tensor *x = p->x;
  *passes_done = x->type == LN_FLOAT32 && p->length &&
                 (kind == LN_REDUCE_PRODUCT || kind == LN_REDUCE_LOG_SUM_EXP);
  if (!*passes_done) return x->type == LN_FLOAT64 ? x->data : converted(call, x, LN_FLOAT64);
  ln_lines lines = p->passes[0];
  double *totals = ln_scratch(call, lines.outer * lines.inner, sizeof *totals);
  if (!totals) return NULL;
  if (kind == LN_REDUCE_PRODUCT) ln_multiply_lines(totals, x->data, lines);
  if (kind == LN_REDUCE_LOG_SUM_EXP) ln_log_sum_exp_lines(totals, x->data, lines);
  return totals;
}

static bool reduce_doubles(ln_call *call, const plan *p, ln_reduction kind) {
  const ln_tensor *result = p->job->result;
  size_t pass;
  double *totals = first_doubles(call, p, kind, &pass);
  for (; totals && pass < p->pass_count; pass++, kind = later_kind(kind)) {
    ln_lines lines = p->passes[pass];
    const double *from = totals;
    totals = ln_scratch(call, lines.outer * lines.inner, sizeof *totals);
    for (size_t at = 0; totals && at < lines.outer * lines.inner; at++) {
      totals[at] = reduce_line_f64(p, kind, from + ln_line_start(lines, at), lines, at);
    }
  }
  if (!totals || p->positions) return totals;
  for (size_t i = 0; i < result->count; i++) totals[i] = finish(p, totals[i]);
  ln_convert(result->data, result->type, totals, LN_FLOAT64, result->count);
  return true;
}

// ---- Integers

// With this bit flipped, uint64 are in the order of int64.
static const uint64_t SIGN = UINT64_C(1) << 63;

static bool reduce_no_integers(const ln_tensor *result, ln_reduction kind) {
  bool is_signed = ln_type_in(result->type, LN_SIGNED);
  size_t size = ln_type_size(result->type);
  uint64_t highest = UINT64_MAX >> (64 - 8 * size + is_signed);
  uint64_t identity = kind == LN_REDUCE_MIN ? highest : kind == LN_REDUCE_PRODUCT;
  if (kind == LN_REDUCE_MAX && is_signed) identity = ~highest;
  for (size_t i = 0; i < result->count; i++) {
    ln_convert((char *)result->data + i * size, result->type, &identity, LN_INT64, 1);
  }
  return true;
}

static bool reduce_integers(ln_call *call, const plan *p, ln_reduction kind) {
  const ln_tensor *x = p->x, *result = p->job->result;
  bool averages = p->job->gives == LN_AVERAGE, counts = kind == LN_REDUCE_ONES;
  bool is_unsigned = x->type == LN_UINT64;
  bool flips = is_unsigned && (kind == LN_REDUCE_MAX || kind == LN_REDUCE_MIN);
  bool is_wide = averages || counts || x->type == LN_UINT32 || ln_type_size(x->type) > 4;
  ln_type type = is_wide ? LN_INT64 : LN_INT32;
  void *totals = x->type == type && !counts ? x->data : converted(call, x, type);
  uint64_t *wide = totals;
  for (size_t i = 0; wide && (flips || counts) && i < x->count; i++) {
    wide[i] = counts ? wide[i] == 1 : wide[i] ^ SIGN;
  }
  if (counts || (is_unsigned && kind == LN_REDUCE_MAGNITUDES)) kind = LN_REDUCE_SUM;

  for (size_t pass = 0; totals && pass < p->pass_count; pass++, kind = later_kind(kind)) {
    ln_lines lines = p->passes[pass];
    const void *from = totals;
    wide = totals = ln_scratch(call, lines.outer * lines.inner, ln_type_size(type));
    if (!totals) return false;
    ln_reduce_integers(&(ln_integer_reduction){.x = from,
                                               .size = ln_type_size(type),
                                               .lines = lines,
                                               .kind = kind,
                                               .totals = totals,
                                               .positions = p->positions,
                                               .last = p->job->gives == LN_LAST_POSITION});
  }
  if (!totals || p->positions) return totals;
  for (size_t i = 0; (flips || averages) && i < result->count; i++) {
    wide[i] = flips         ? wide[i] ^ SIGN
              : is_unsigned ? wide[i] / p->length
                            : (uint64_t)((int64_t)wide[i] / (int64_t)p->length);
  }
  ln_convert(result->data, result->type, totals, type, result->count);
  return true;
}

bool ln_cpu_reduce(ln_call *call, const ln_reduce_job *job) {
  size_t order[LN_MAX_RANK];
  plan p;
  p.job = job;
  p.x = ln_tensor_order(job->x, order) ? job->x : ln_as_ordered(call, job->x, order);
  if (!p.x) return false;
  p.length = p.x->count / job->result->count;
  p.positions = job->gives >= LN_FIRST_POSITION ? job->result->data : NULL;
  plan_passes(&p, order);

  ln_reduction kind = job->reduction;
  if (p.x->type == LN_FLOAT32 && p.length && kind <= LN_REDUCE_MAGNITUDES)
    return reduce_floats(call, &p, kind);
  if (ln_type_in(p.x->type, LN_FLOATS) || job->gives == LN_ROOT || job->gives == LN_LOGARITHM ||
      kind == LN_REDUCE_LOG_SUM_EXP) {
    return reduce_doubles(call, &p, kind);
  }
  return p.length ? reduce_integers(call, &p, kind) : reduce_no_integers(job->result, kind);
}
