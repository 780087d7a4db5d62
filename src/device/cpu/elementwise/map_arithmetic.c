// Binary arithmetic that the float32 stages do not cover: other element types, and minimum,
// maximum, power, remainder and bitwise operations. Most of it is plain loops over 64-bit values.
// Integers wrap, and a division by zero is reported once the threads are done.
#include <math.h>

#include "device/cpu/elementwise/kernels/power.h"
#include "device/cpu/elementwise/map.h"

typedef struct {
  ln_map_kind kind;
  _Atomic bool *divided_by_zero;
} arithmetic;

#define EACH(field, value)                                                                         \
  for (; a < end; a++, b++) a->field = (value);                                                    \
  break

static void keep_extremes(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  unsigned better = ((const arithmetic *)map->context)->kind == LN_MAP_MIN ? LN_LESS : LN_GREATER;
  for (size_t i = 0; i < count; i++) {
    unsigned order = ln_number_order(b[i], a[i], map->wide);
    if (order == LN_UNORDERED ? isnan(b[i].f) : order == better) a[i] = b[i];
  }
}

static double floored_remainder(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static void combine_reals(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  const ln_number *end = a + count;
  switch (((const arithmetic *)map->context)->kind) {
    case LN_MAP_ADD: EACH(f, a->f + b->f);
    case LN_MAP_SUB: EACH(f, a->f - b->f);
    case LN_MAP_MUL: EACH(f, a->f * b->f);
    case LN_MAP_DIV: EACH(f, a->f / b->f);
    case LN_MAP_PRELU: EACH(f, a->f < 0 ? a->f * b->f : a->f);
    case LN_MAP_POW: EACH(f, b->f != 2 ? pow(a->f, b->f) : a->f * a->f);
    case LN_MAP_MOD: EACH(f, floored_remainder(a->f, b->f));
    default: EACH(f, fmod(a->f, b->f));
  }
}

// The result does not matter, as the operator will fail.
static uint64_t note_zero_divisor(const arithmetic *work) {
  *work->divided_by_zero = true;
  return 0;
}

// The quotient is truncated. The remainder has the sign of `a` for LN_MAP_FMOD, and that of `b` for
// LN_MAP_MOD.
static uint64_t divide(const arithmetic *work, ln_number a, ln_number b, bool is_signed) {
  if (!b.u) return note_zero_divisor(work);
  if (!is_signed) return work->kind == LN_MAP_DIV ? a.u / b.u : a.u % b.u;
  if (b.i == -1) return work->kind == LN_MAP_DIV ? -a.u : 0; // the lowest int64 would trap
  if (work->kind == LN_MAP_DIV) return (uint64_t)(a.i / b.i);
  int64_t rest = a.i % b.i;
  return (uint64_t)(work->kind == LN_MAP_MOD && rest && (rest ^ b.i) < 0 ? rest + b.i : rest);
}

static uint64_t raise(const arithmetic *work, ln_number base, ln_number exponent, bool is_signed) {
  if (is_signed && exponent.i < 0 && base.i != 1 && base.i != -1) {
    return base.u ? 0 : note_zero_divisor(work);
  }
  uint64_t result = 1;
  for (; exponent.u; exponent.u >>= 1, base.u *= base.u) result *= exponent.u & 1 ? base.u : 1;
  return result;
}

static uint64_t shift_right(ln_number a, uint64_t places, bool is_signed) {
  uint64_t fill = is_signed && a.i < 0 ? UINT64_MAX : 0;
  return fill ^ (places < 64 ? (a.u ^ fill) >> places : 0);
}

static void combine_integers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                             size_t count) {
  const arithmetic *work = map->context;
  const ln_number *end = a + count;
  bool is_signed = map->wide == LN_INT64;
  switch (work->kind) {
    case LN_MAP_ADD: EACH(u, a->u + b->u);
    case LN_MAP_SUB: EACH(u, a->u - b->u);
    case LN_MAP_MUL: EACH(u, a->u * b->u);
    case LN_MAP_PRELU: EACH(u, is_signed && a->i < 0 ? a->u * b->u : a->u);
    case LN_MAP_POW: EACH(u, raise(work, *a, *b, is_signed));
    case LN_MAP_AND: EACH(u, a->u & b->u);
    case LN_MAP_OR: EACH(u, a->u | b->u);
    case LN_MAP_XOR: EACH(u, a->u ^ b->u);
    case LN_MAP_SHIFT_LEFT: EACH(u, b->u < 64 ? a->u << b->u : 0);
    case LN_MAP_SHIFT_RIGHT: EACH(u, shift_right(*a, b->u, is_signed));
    default: EACH(u, divide(work, *a, *b, is_signed));
  }
}

static void extreme_row(const void *kind, void *out, const ln_row *in, size_t count) {
  ln_extreme_f32(out, in[0], in[1], count,
                 *(const ln_map_kind *)kind == LN_MAP_MIN ? LN_LESS : LN_GREATER);
}

static void power_row(const void *context, void *out, const ln_row *in, size_t count) {
  (void)context;
  ln_power_f32(out, in[0], in[1], count);
}

#define EACH_PAIR(value)                                                                           \
  for (; to < end; a += a_step, b += b_step) *to++ = (value);                                      \
  break

// Most arithmetic on shapes and indices is this, where widening and copying would cost more than
// the work.
static void int64_row(const void *context, void *out, const ln_row *in, size_t count) {
  const arithmetic *job = context;
  const ln_number *a = in[0].data, *b = in[1].data;
  const size_t a_step = in[0].step, b_step = in[1].step;
  uint64_t *to = out, *end = to + count;
  switch (job->kind) {
    case LN_MAP_ADD: EACH_PAIR(a->u + b->u);
    case LN_MAP_SUB: EACH_PAIR(a->u - b->u);
    case LN_MAP_MUL: EACH_PAIR(a->u * b->u);
    case LN_MAP_DIV: EACH_PAIR(b->i > 0 ? (uint64_t)(a->i / b->i) : divide(job, *a, *b, true));
    default: EACH_PAIR(b->i > 0 && a->i >= 0 ? a->u % b->u : divide(job, *a, *b, true));
  }
}

bool ln_map_arithmetic(ln_call *call, const ln_map_job *job) {
  ln_map_kind kind = job->kind;
  ln_type type = job->inputs[0]->type, second = job->inputs[1]->type, wide = ln_wide_type(type);
  bool is_extreme = kind == LN_MAP_MIN || kind == LN_MAP_MAX;
  if (is_extreme && type == LN_FLOAT32) {
    ln_name_kernel(call, "simd");
    return ln_map_rows(call, job, extreme_row, &kind);
  }
  if (kind == LN_MAP_POW && type == LN_FLOAT32 && second == LN_FLOAT32)
    return ln_map_rows(call, job, power_row, NULL);
  // Only an exponent can be of another type.
  if (wide == LN_INT64) wide = ln_wide_type(second);
  _Atomic bool divided_by_zero = false;
  ln_wide_map map = {.job = job,
                     .function = wide == LN_FLOAT64 ? combine_reals : combine_integers,
                     .context = &(arithmetic){.kind = kind, .divided_by_zero = &divided_by_zero},
                     .wide = wide};
  if (is_extreme) map.function = keep_extremes;
  bool is_plain = type == LN_INT64 && (kind <= LN_MAP_DIV || kind == LN_MAP_MOD);
  return (is_plain ? ln_map_rows(call, job, int64_row, map.context) : ln_map_wide(call, &map)) &&
         (!divided_by_zero || ln_fail(LN_RUN_FAILED, LN_ZERO_DIVISOR));
}
