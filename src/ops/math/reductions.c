// Reductions. The input is read in its own order in memory, which the output keeps.
#include <math.h>

#include "device/cpu/move/convert.h"
#include "device/cpu/reduce/reduce.h"
#include "ops/math/reductions.h"
#include "ops/math/wide.h"

typedef struct {
  int64_t axis;
  bool keep_dims, none_means_none, last;
} reduce_params;

static bool configure(ln_config *config, void *params) {
  *(reduce_params *)params = (reduce_params){
      .axis = ln_attr_int(config, "axis", 0),
      .keep_dims = ln_attr_int(config, "keepdims", 1),
      .none_means_none = ln_attr_int(config, "noop_with_empty_axes", 0),
      .last = ln_attr_int(config, "select_last_index", 0),
  };
  return true;
}

// A reduction as passes, each over one run of axes that are neighbours in memory.
typedef struct {
  const ln_tensor *input; // without gaps
  ln_tensor *output;
  ln_lines passes[LN_MAX_RANK / 2];
  size_t pass_count;
} plan;

static void plan_passes(plan *p, const size_t *order, uint32_t axes) {
  const ln_shape *shape = &p->input->shape;
  size_t left = p->input->count, inner = 1;
  p->passes[0] = (ln_lines){p->output->count, left != 0, 1};
  p->pass_count = 0;
  for (size_t at = shape->rank; left && at--;) {
    size_t dim = shape->dims[order[at]];
    left /= dim;
    if (dim == 1 || !(axes >> order[at] & 1)) {
      inner *= dim;
      continue;
    }
    if (!p->pass_count || p->passes[p->pass_count - 1].inner != inner) {
      p->passes[p->pass_count++] = (ln_lines){1, 1, inner};
    }
    p->passes[p->pass_count - 1].outer = left;
    p->passes[p->pass_count - 1].length *= dim;
  }
  p->pass_count = ln_max(p->pass_count, 1);
}

// `axes` has a bit for each axis to reduce.
static bool make_plan(ln_call *call, plan *p, ln_tensor *input, uint32_t axes, bool keep_dims,
                      ln_type type) {
  p->input = ln_as_gapless(call, input);
  if (!p->input) return false;
  size_t order[LN_MAX_RANK], kept_order[LN_MAX_RANK];
  ln_tensor_order(p->input, order);
  uint32_t dropped = keep_dims ? 0 : axes;
  ln_shape shape;
  shape.rank = 0;
  for (size_t i = 0, kept = 0; i < input->shape.rank; i++) {
    if (!(dropped >> i & 1)) shape.dims[shape.rank++] = axes >> i & 1 ? 1 : input->shape.dims[i];
    if (dropped >> order[i] & 1) continue;
    kept_order[kept++] = order[i] - (size_t)__builtin_popcount(dropped & ((1U << order[i]) - 1));
  }
  p->output = ln_output_take(call, 0, ln_tensor_new_ordered(type, &shape, kept_order));
  if (p->output) plan_passes(p, order, axes);
  return p->output;
}

// ---- Reduce*

typedef enum {
  SUM = LN_FOLD_SUM,
  SQUARES = LN_FOLD_SQUARES,
  MAX = LN_FOLD_MAX,
  MIN = LN_FOLD_MIN,
  MAGNITUDES,
  PRODUCT,
  LOG_SUM_EXP,
  FOLD_BITS = 7,
  // What is then done to each result.
  AVERAGE = 8,
  ROOT = 16,
  LOGARITHM = 32,
} step;

// How the results of a first pass are folded further.
static step later_fold(step fold) { return fold == SQUARES || fold == MAGNITUDES ? SUM : fold; }

static double finish(int steps, double total, size_t count) {
  if (steps & AVERAGE) return total / (double)count;
  return steps & ROOT                                   ? sqrt(total)
         : LN_LINKED(ReduceLogSum) && steps & LOGARITHM ? log(total)
                                                        : total;
}

static bool reduce_floats(ln_call *call, const plan *p, step fold) {
  const float *from = p->input->data;
  if (LN_LINKED(ReduceL1) && fold == MAGNITUDES) {
    float *magnitudes = ln_scratch(call, p->input->count, sizeof *magnitudes);
    if (!magnitudes) return false;
    ln_stage_map_row(&(ln_stage){LN_STAGE_ABS}, from, magnitudes, p->input->count);
    from = magnitudes;
    fold = SUM;
  }
  for (size_t i = 0; i < p->pass_count; i++, fold = later_fold(fold)) {
    ln_lines lines = p->passes[i];
    float *to = i + 1 == p->pass_count ? p->output->data
                                       : ln_scratch(call, lines.outer * lines.inner, sizeof *to);
    if (!to) return false;
    ln_reduce_f32(to, from, lines, (ln_fold)fold);
    from = to;
  }
  float *totals = p->output->data;
  size_t length = p->input->count / p->output->count;
  for (size_t i = 0; call->variant > FOLD_BITS && i < p->output->count; i++) {
    totals[i] = (float)finish(call->variant, totals[i], length);
  }
  call->kernel = "simd";
  return true;
}

// The result for no numbers at all.
static ln_number identity(step fold, ln_type type, ln_type wide) {
  if (wide == LN_FLOAT64) {
    if (fold == MAX || fold == LOG_SUM_EXP) return (ln_number){-INFINITY};
    return (ln_number){fold == MIN ? INFINITY : fold == PRODUCT};
  }
  bool is_signed = ln_type_in(type, LN_SIGNED);
  uint64_t highest = UINT64_MAX >> (64 - 8 * ln_type_size(type) + is_signed);
  if (fold == MAX) return (ln_number){.u = is_signed ? ~highest : 0};
  return (ln_number){.u = fold == MIN ? highest : fold == PRODUCT};
}

static unsigned winning_order(step fold) { return fold == MAX ? LN_GREATER : LN_LESS; }

static ln_number absorb(step fold, ln_type wide, ln_number total, ln_number x) {
  if (fold == MAX || fold == MIN) {
    unsigned order = ln_number_order(x, total, wide);
    return (order == LN_UNORDERED ? isnan(x.f) : order == winning_order(fold)) ? x : total;
  }
  if (wide != LN_FLOAT64) {
    if (fold == SQUARES) x.u *= x.u;
    if (fold == MAGNITUDES && wide == LN_INT64 && x.i < 0) x.u = -x.u;
    return (ln_number){.u = fold == PRODUCT ? total.u * x.u : total.u + x.u};
  }
  if (fold == PRODUCT) return (ln_number){total.f * x.f};
  return (ln_number){total.f + (fold == SQUARES      ? x.f * x.f
                                : fold == MAGNITUDES ? fabs(x.f)
                                                     : x.f)};
}

double ln_log_sum_exp(const double *x, size_t length, size_t stride) {
  double largest = -INFINITY, sum = 0;
  for (size_t i = 0; i < length; i++) largest = x[i * stride] > largest ? x[i * stride] : largest;
  if (isinf(largest)) largest = 0;
  for (size_t i = 0; i < length; i++) sum += exp(x[i * stride] - largest);
  return largest + log(sum);
}

static bool reduce_numbers(ln_call *call, const plan *p, step fold) {
  ln_type type = p->input->type;
  bool real = call->variant & (ROOT | LOGARITHM) || fold == LOG_SUM_EXP;
  ln_type wide = real ? LN_FLOAT64 : ln_wide_type(type);
  const ln_number *from = ln_widened(call, p->input, wide);
  ln_number *totals = NULL;
  for (size_t pass = 0; pass < p->pass_count; pass++, fold = later_fold(fold), from = totals) {
    ln_lines lines = p->passes[pass];
    totals = from ? ln_scratch(call, lines.outer * lines.inner, sizeof *totals) : NULL;
    if (!totals) return false;
    for (size_t at = 0; at < lines.outer * lines.inner; at++) {
      const ln_number *line = from + ln_line_start(lines, at);
      ln_number total = identity(fold, type, wide);
      if (LN_LINKED(ReduceLogSumExp) && fold == LOG_SUM_EXP) {
        total.f = ln_log_sum_exp(&line->f, lines.length, lines.inner);
      } else {
        for (size_t i = 0; i < lines.length; i++)
          total = absorb(fold, wide, total, line[i * lines.inner]);
      }
      totals[at] = total;
    }
  }
  size_t length = p->input->count / p->output->count;
  for (size_t i = 0; totals && i < p->output->count; i++) {
    if (wide == LN_FLOAT64) {
      totals[i].f = finish(call->variant, totals[i].f, length);
    } else if (call->variant & AVERAGE && length) {
      totals[i].u =
          wide == LN_INT64 ? (uint64_t)(totals[i].i / (int64_t)length) : totals[i].u / length;
    }
  }
  ln_convert(p->output->data, type, totals, wide, p->output->count);
  return true;
}

static bool reduce(ln_call *call) {
  const reduce_params *params = call->params;
  ln_tensor *input = call->in[0];
  size_t listed[LN_MAX_RANK], count;
  if (!ln_read_axes(call->in[1], input->shape.rank, listed, &count)) return false;
  uint32_t axes = count || params->none_means_none ? 0 : UINT32_MAX;
  while (count--) axes |= 1U << listed[count];
  plan p;
  if (!make_plan(call, &p, input, axes, params->keep_dims, input->type)) return false;
  if (!p.output->count) return true;
  step fold = call->variant & FOLD_BITS;
  bool has_kernel = input->type == LN_FLOAT32 && input->count && fold <= MAGNITUDES;
  return has_kernel ? reduce_floats(call, &p, fold) : reduce_numbers(call, &p, fold);
}

// ---- Where the extremes are. A NaN counts as both the maximum and the minimum.

static bool locate(ln_call *call, ln_tensor *input, size_t axis, step fold,
                   const reduce_params *params) {
  plan p;
  if (!make_plan(call, &p, input, 1U << axis, params->keep_dims, LN_INT64)) return false;
  if (!p.output->count) return true;
  if (!input->count) return ln_reject("axis %zu of %s is empty", axis, LN_SHOW(&input->shape));
  int64_t *positions = p.output->data;
  ln_lines lines = p.passes[0];
  if (input->type == LN_FLOAT32) {
    call->kernel = "simd";
    ln_locate_f32(positions, p.input->data, lines, (ln_fold)fold, params->last);
    return true;
  }
  ln_type wide = ln_wide_type(input->type);
  const ln_number *numbers = ln_widened(call, p.input, wide);
  for (size_t at = 0; numbers && at < p.output->count; at++) {
    const ln_number *line = numbers + ln_line_start(lines, at);
    size_t best = params->last ? lines.length - 1 : 0;
    for (size_t seen = 1; seen < lines.length; seen++) {
      size_t i = params->last ? lines.length - 1 - seen : seen;
      ln_number so_far = line[best * lines.inner];
      unsigned order = ln_number_order(line[i * lines.inner], so_far, wide);
      if (order == LN_UNORDERED ? !isnan(so_far.f) : order == winning_order(fold)) best = i;
    }
    positions[at] = (int64_t)best;
  }
  return numbers;
}

static bool arg_extreme(ln_call *call) {
  const reduce_params *params = call->params;
  size_t axis;
  return ln_resolve_axis(params->axis, call->in[0]->shape.rank, &axis) &&
         locate(call, call->in[0], axis, call->variant, params);
}

static bool configure_hardmax(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", config->opset < 13 ? 1 : -1);
  return true;
}

static bool hardmax(ln_call *call) {
  ln_tensor *input = call->in[0];
  const ln_shape *shape = &input->shape;
  size_t axis;
  if (!ln_resolve_axis(*(int64_t *)call->params, shape->rank, &axis)) return false;
  if (!input->count) return ln_output_share(call, 0, input);
  // Before opset 13, all the axes from this one on count as one.
  ln_lines lines = ln_lines_of(shape, axis, call->opset < 13 ? shape->rank : axis + 1);
  ln_tensor *view = ln_hold(
      call, ln_tensor_view(input, LN_SHAPE(lines.outer, lines.length, lines.inner), NULL, 0));
  if (!view || !locate(call, view, 1, MAX, &(reduce_params){0})) return false;
  const ln_tensor *found = ln_hold(call, ln_tensor_retain(call->out[0]));
  ln_tensor *marks = found ? ln_temporary(call, LN_BOOL, shape) : NULL;
  if (!marks) return false;
  const int64_t *positions = found->data;
  uint8_t *mark = marks->data;
  for (size_t outer = 0; outer < lines.outer; outer++, positions += lines.inner) {
    for (size_t i = 0; i < lines.length; i++) {
      for (size_t inner = 0; inner < lines.inner; inner++) *mark++ = positions[inner] == (int64_t)i;
    }
  }
  return ln_output_converted(call, 0, marks, input->type);
}

#define OVER(allowed, steps)                                                                       \
  .types = (allowed), .variant = (steps), .traits = LN_FOLDS, .strided = LN_FIRST_INPUT,           \
  .flags = LN_WIDEN_HALVES, LN_PARAMS(reduce_params, configure)
#define REDUCE(steps) OVER(LN_NUMBERS, steps), .promoted = "axes"
#define EXTREME(fold) OVER(LN_NUMBERS | LN_TYPE(BOOL), fold), .promoted = "axes"

// clang-format off
LN_FAMILY(reductions,
  LN_OP(ReduceSum, 1, LN_LATEST, "T|l", reduce, REDUCE(SUM)),
  LN_OP(ReduceMean, 1, LN_LATEST, "T|l", reduce, REDUCE(SUM | AVERAGE), .id = LN_ID_REDUCE_MEAN),
  LN_OP(ReduceLogSum, 1, LN_LATEST, "T|l", reduce, REDUCE(SUM | LOGARITHM)),
  LN_OP(ReduceSumSquare, 1, LN_LATEST, "T|l", reduce, REDUCE(SQUARES)),
  LN_OP(ReduceL1, 1, LN_LATEST, "T|l", reduce, REDUCE(MAGNITUDES)),
  LN_OP(ReduceL2, 1, LN_LATEST, "T|l", reduce, REDUCE(SQUARES | ROOT)),
  LN_OP(ReduceProd, 1, LN_LATEST, "T|l", reduce, REDUCE(PRODUCT)),
  LN_OP(ReduceLogSumExp, 1, LN_LATEST, "T|l", reduce, REDUCE(LOG_SUM_EXP)),
  LN_OP(ReduceMax, 1, LN_LATEST, "T|l", reduce, EXTREME(MAX)),
  LN_OP(ReduceMin, 1, LN_LATEST, "T|l", reduce, EXTREME(MIN)),
  LN_OP(ArgMax, 1, LN_LATEST, "T", arg_extreme, OVER(LN_NUMBERS, MAX)),
  LN_OP(ArgMin, 1, LN_LATEST, "T", arg_extreme, OVER(LN_NUMBERS, MIN)),
  LN_OP(Hardmax, 1, LN_LATEST, "T", hardmax, .types = LN_FLOATS, .flags = LN_WIDEN_HALVES,
        LN_PARAMS(int64_t, configure_hardmax)));
