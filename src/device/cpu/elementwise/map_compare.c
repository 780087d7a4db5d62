// Comparisons, boolean logic, tests for NaN and infinity, and selection. This file picks a vector
// kernel for the common types, and a plain loop over 64-bit values or strings for the others.
#include <math.h>
#include <string.h>

#include "device/cpu/elementwise/map.h"

// The context of each row function is the job.

static void compare_floats(const void *context, void *out, const ln_row *in, size_t count) {
  ln_compare_f32(out, in[0], in[1], count, ((const ln_map_job *)context)->cases);
}

static void compare_integers(const void *context, void *out, const ln_row *in, size_t count) {
  const ln_map_job *job = context;
  ln_compare_integers(out, in[0], in[1], count, job->cases, ln_type_size(job->inputs[0]->type));
}

static void compare_strings(const void *context, void *out, const ln_row *in, size_t count) {
  (void)context;
  for (size_t i = 0; i < count; i++) {
    const ln_string *a = ((ln_string *const *)in[0].data)[i * in[0].step];
    const ln_string *b = ((ln_string *const *)in[1].data)[i * in[1].step];
    size_t size = ln_string_size(a);
    ((uint8_t *)out)[i] =
        size == ln_string_size(b) && !memcmp(ln_string_text(a), ln_string_text(b), size);
  }
}

static void compare_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                            size_t count) {
  unsigned outcomes = map->job->cases;
  for (size_t i = 0; i < count; i++) a[i].u = ln_number_order(a[i], b[i], map->wide) & outcomes;
}

static bool compare(ln_call *call, const ln_map_job *job) {
  ln_type type = job->inputs[0]->type;
  if (ln_type_in(type, LN_INDICES)) return ln_map_rows(call, job, compare_integers, job);
  if (type == LN_FLOAT32) return ln_map_rows(call, job, compare_floats, job);
  if (type == LN_STRING) return ln_map_rows(call, job, compare_strings, job);
  return ln_map_wide(call, &(ln_wide_map){.job = job, .function = compare_numbers});
}

static void logic_row(const void *context, void *out, const ln_row *in, size_t count) {
  ln_logic(out, in[0], in[1], count, ((const ln_map_job *)context)->cases);
}

static void select_row(const void *context, void *out, const ln_row *in, size_t count) {
  const ln_map_job *job = context;
  ln_select(out, in[0], in[1], in[2], count, ln_type_size(job->inputs[1]->type));
}

static void classify_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                             size_t count) {
  (void)b;
  unsigned classes = map->job->cases;
  for (size_t i = 0; i < count; i++) {
    double x = a[i].f;
    a[i].u = !isfinite(x) && classes & (x > 0   ? LN_PLUS_INFINITY
                                        : x < 0 ? LN_MINUS_INFINITY
                                                : LN_NOT_A_NUMBER);
  }
}

static void find_infinities(const void *context, void *out, const ln_row *in, size_t count) {
  enum { EXPONENT = 0x7f800000 };
  unsigned classes = ((const ln_map_job *)context)->cases;
  ln_match_bits(out, *in, count, classes == (LN_PLUS_INFINITY | LN_MINUS_INFINITY) ? INT32_MAX : -1,
                classes == LN_MINUS_INFINITY ? INT32_MIN | EXPONENT : EXPONENT);
}

static bool classify(ln_call *call, const ln_map_job *job) {
  if (job->inputs[0]->type == LN_FLOAT32 && job->cases && !(job->cases & LN_NOT_A_NUMBER))
    return ln_map_rows(call, job, find_infinities, job);
  return ln_map_wide(call, &(ln_wide_map){.job = job, .function = classify_numbers});
}

bool ln_map_compare_or_select(ln_call *call, const ln_map_job *job) {
  if (job->kind == LN_MAP_SELECT) return ln_map_rows(call, job, select_row, job);
  if (job->kind == LN_MAP_LOGIC) return ln_map_rows(call, job, logic_row, job);
  return job->kind == LN_MAP_CLASSIFY ? classify(call, job) : compare(call, job);
}
