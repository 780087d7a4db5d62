// The vector loops of the stages (see device/jobs/stages.h). There is one loop for each kind of
// stage. A chain runs them one after another over a tile that stays in cache, so a fused chain
// needs no code of its own and gives the same bits as separate nodes.
#include "device/cpu/elementwise/kernels/stages.h"

#include <assert.h>

#include "core/memory.h"
#include "device/cpu/vector/math.h"

// The first half of a sigmoid, swish or GELU gives two vectors, and the second half takes them.
LN_INLINE f32x4 first_half(ln_stage_kind kind, f32x4 x, f32x4 alpha, f32x4 *second) {
  if (kind == LN_STAGE_GELU) return f32x4_gelu_log_tail(x, (i32x4 *)second);
  const f32x4 power = kind == LN_STAGE_SWISH ? x * -alpha : -x;
  return f32x4_exp_reduce(f32x4_clamp(power, ln_k.exp_lowest, ln_k.exp_highest), second);
}

LN_INLINE f32x4 second_half(ln_stage_kind kind, f32x4 x, f32x4 first, f32x4 second) {
  if (kind == LN_STAGE_GELU) return f32x4_gelu(x, first, (i32x4)second);
  const f32x4 power = second * (f32x4_expm1_reduced(first) + ln_k.one);
  return (kind == LN_STAGE_SWISH ? x : ln_k.one) / (power + ln_k.one);
}

// `y` is the operand, or alpha for a stage without one.
LN_INLINE f32x4 evaluate(ln_stage_kind kind, f32x4 x, f32x4 y, f32x4 beta) {
  const f32x4 zero = f32x4_splat(0);
  switch (kind) {
    case LN_STAGE_AFFINE: return x * y + beta; // rounds twice, as separate nodes would
    case LN_STAGE_CLAMP: return f32x4_clamp(x, y, beta);
    case LN_STAGE_HARD_SIGMOID: return f32x4_clamp(f32x4_madd(x, y, beta), zero, ln_k.one);
    case LN_STAGE_HARD_SWISH: return x * f32x4_clamp(f32x4_madd(x, y, beta), zero, ln_k.one);
    case LN_STAGE_SIGMOID:
    case LN_STAGE_SWISH:
    case LN_STAGE_GELU: {
      f32x4 second;
      const f32x4 first = first_half(kind, x, y, &second);
      return second_half(kind, x, first, second);
    }
    case LN_STAGE_TANH: return f32x4_tanh(x);
    case LN_STAGE_GELU_TANH: return f32x4_gelu_tanh(x);
    case LN_STAGE_ERF: return f32x4_erf(x);
    case LN_STAGE_EXP: return f32x4_exp(x);
    case LN_STAGE_SQRT: return f32x4_sqrt(x);
    case LN_STAGE_SQUARE: return x * x;
    case LN_STAGE_ABS: return f32x4_abs(x);
    case LN_STAGE_ADD: return x + y;
    case LN_STAGE_SUB: return x - y;
    case LN_STAGE_SUB_FROM: return y - x;
    case LN_STAGE_MUL: return x * y;
    case LN_STAGE_DIV: return x / y;
    case LN_STAGE_DIV_INTO: return y / x;
    default: return f32x4_select(x < zero, x * y, x);
  }
}

// Whole vectors only: `columns` is a multiple of 4.
typedef struct {
  ln_operand x, y;
  float *out;
  size_t out_stride, rows, columns;
  float alpha, beta;
} sweep;

// The loops over a row take pairs of vectors, and return how many columns that covered.

// The operand is `y` or else `fixed`. Cheap kinds take two pairs an iteration, or the loop itself
// would cost more than they do.
LN_INLINE size_t sweep_pairs(ln_stage_kind kind, const size_t VECTORS, const float *x,
                             const float *y, f32x4 fixed, f32x4 beta, float *out, size_t columns,
                             const bool Y_VARIES) {
  const size_t whole = columns - columns % (4 * VECTORS);
  for (size_t i = 0; i < whole; i += 4 * VECTORS) {
    const float *from = x + i, *operands = Y_VARIES ? y + i : NULL;
    float *to = out + i;
    LN_OPAQUE(from);
    if (Y_VARIES) LN_OPAQUE(operands);
    LN_OPAQUE(to);
    f32x4 results[4];
    LN_EACH (v, VECTORS) {
      const f32x4 operand = Y_VARIES ? f32x4_load(operands + 4 * v) : fixed;
      results[v] = evaluate(kind, f32x4_load(from + 4 * v), operand, beta);
    }
    LN_EACH_PAIR (v, VECTORS) f32x4_store_pair(to + 4 * v, results[v], results[v + 1]);
  }
  return whole;
}

// As one chain, the two halves are so long that the CPU cannot hold enough of them at once to stay
// busy.
LN_INLINE size_t sweep_in_halves(ln_stage_kind kind, const float *x, f32x4 alpha, float *out,
                                 size_t columns) {
  enum { BLOCK = 512 };
  f32x4 parts[BLOCK / 8][4];
  const size_t whole = columns - columns % 8;
  for (size_t first = 0; first < whole; first += BLOCK, x += BLOCK, out += BLOCK) {
    const size_t pairs = ln_min(BLOCK, whole - first) / 8;
    for (size_t i = 0; i < pairs; i++) {
      f32x4 values[2], seconds[2];
      f32x4_load_pair(x + 8 * i, values);
      LN_EACH (v, 2) values[v] = first_half(kind, values[v], alpha, seconds + v);
      f32x4_store_pair(parts[i], values[0], values[1]);
      f32x4_store_pair(parts[i] + 2, seconds[0], seconds[1]);
    }
    for (size_t i = 0; i < pairs; i++) {
      f32x4 values[2], firsts[2], seconds[2];
      f32x4_load_pair(x + 8 * i, values);
      f32x4_load_pair(parts[i], firsts);
      f32x4_load_pair(parts[i] + 2, seconds);
      LN_EACH (v, 2) values[v] = second_half(kind, values[v], firsts[v], seconds[v]);
      f32x4_store_pair(out + 8 * i, values[0], values[1]);
    }
  }
  return whole;
}

LN_INLINE void sweep_rows(ln_stage_kind kind, const size_t COST, const sweep *work) {
  const size_t VECTORS = COST <= 2 ? 4 : 2;
  const float *x = work->x.data, *y = work->y.data;
  const ptrdiff_t x_stride = work->x.row_stride, y_stride = work->y.row_stride;
  const size_t rows = work->rows, columns = work->columns, out_stride = work->out_stride;
  const bool has_operand = ln_stage_has_operand(kind), y_varies = has_operand && work->y.step;
  const f32x4 alpha = f32x4_splat(work->alpha), beta = f32x4_splat(work->beta);
  float *out = work->out;
  for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++, out += out_stride) {
    const float *x_row = x + row * x_stride, *y_row = has_operand ? y + row * y_stride : NULL;
    const f32x4 fixed = has_operand ? f32x4_splat(*y_row) : alpha;
    size_t i;
    if (kind == LN_STAGE_SIGMOID || kind == LN_STAGE_SWISH || kind == LN_STAGE_GELU) {
      i = sweep_in_halves(kind, x_row, alpha, out, columns);
    } else if (y_varies) {
      i = sweep_pairs(kind, VECTORS, x_row, y_row, fixed, beta, out, columns, true);
    } else {
      i = sweep_pairs(kind, VECTORS, x_row, NULL, fixed, beta, out, columns, false);
    }
    for (; i < columns; i += 4) {
      const f32x4 operand = y_varies ? f32x4_load(y_row + i) : fixed;
      f32x4_store(out + i, evaluate(kind, f32x4_load(x_row + i), operand, beta));
    }
  }
}

// Each kind, with its cost in cycles for four numbers.
// clang-format off
#define KINDS(X)                                                                                   \
  X(AFFINE, 1) X(CLAMP, 1) X(LEAKY_RELU, 2) X(HARD_SIGMOID, 2) X(HARD_SWISH, 2) X(SIGMOID, 8)      \
  X(SWISH, 8) X(TANH, 8) X(GELU, 12) X(GELU_TANH, 10) X(ERF, 12) X(EXP, 8) X(SQRT, 5) X(SQUARE, 1) \
  X(ABS, 1) X(ADD, 2) X(SUB, 2) X(SUB_FROM, 2) X(MUL, 2) X(DIV, 4) X(DIV_INTO, 4) X(PRELU, 2)
// clang-format on

#define DEFINE_SWEEP(kind, cost)                                                                   \
  static void sweep_##kind(const sweep *work) { sweep_rows(LN_STAGE_##kind, cost, work); }
KINDS(DEFINE_SWEEP)

#define DESCRIBE(kind, cost) [LN_STAGE_##kind] = {sweep_##kind, cost},
static const struct {
  void (*sweep)(const sweep *work);
  size_t cost;
} kinds[LN_STAGE_KIND_COUNT] = {KINDS(DESCRIBE)};

enum { SPARE_ROWS = 32 };

// The last one to three columns of each row go through whole vectors on the stack.
static void sweep_leftovers(ln_stage_kind kind, const sweep *work, size_t first, size_t width) {
  f32x4 x[SPARE_ROWS], y[SPARE_ROWS];
  for (size_t row = 0; row < work->rows; row += SPARE_ROWS) {
    size_t rows = work->rows - row < SPARE_ROWS ? work->rows - row : SPARE_ROWS;
    for (size_t i = 0; i < rows; i++) {
      x[i] = f32x4_load_part(ln_operand_at(work->x, row + i, first).data, width);
      if (!ln_stage_has_operand(kind)) continue;
      y[i] = f32x4_load_part(ln_operand_at(work->y, row + i, first).data, work->y.step ? width : 1);
    }
    kinds[kind].sweep(&(sweep){.x = {.data = (float *)x, .step = 1},
                               .y = {.data = (float *)y, .step = 1},
                               .out = (float *)x,
                               .out_stride = 0,
                               .rows = 1,
                               .columns = rows * 4,
                               .alpha = work->alpha,
                               .beta = work->beta});
    for (size_t i = 0; i < rows; i++) {
      f32x4_store_part(work->out + (row + i) * work->out_stride + first, x[i], width);
    }
  }
}

static bool runs_on(ln_operand operand, size_t columns) {
  return operand.row_stride == (ptrdiff_t)(operand.step * columns);
}

static void map_stage(const ln_stage *stage, ln_operand x, const ln_tile *tile) {
  bool has_operand = ln_stage_has_operand(stage->kind);
  sweep work = {.x = x,
                .y = {0},
                .out = tile->data,
                .out_stride = tile->row_stride,
                .rows = tile->rows,
                .columns = tile->columns,
                .alpha = stage->alpha,
                .beta = stage->beta};
  if (has_operand) work.y = ln_operand_at(stage->operand, tile->row, tile->column);
  // A single column can be treated as a row, if its elements are adjacent.
  if (work.columns == 1) work.y.step = work.y.row_stride == 1;
  if (work.out_stride == work.columns && runs_on(x, work.columns) &&
      runs_on(work.y, work.columns)) {
    work.columns *= work.rows;
    work.rows = 1;
  }
  size_t leftover = work.columns % 4;
  work.columns -= leftover;
  if (work.columns) kinds[stage->kind].sweep(&work);
  if (leftover) sweep_leftovers(stage->kind, &work, work.columns, leftover);
}

static ln_operand operand_of(const ln_tile *tile) {
  return (ln_operand){.data = tile->data, .row_stride = (ptrdiff_t)tile->row_stride, .step = 1};
}

// Stages this cheap are bound by their loads and stores, so these two share theirs. Networks with a
// learned scale after each activation are full of them.
static LN_NOINLINE void swish_and_scale(const ln_stage pair[2], const ln_tile *tile) {
  const f32x4 slope = f32x4_splat(pair[0].alpha), offset = f32x4_splat(pair[0].beta);
  const f32x4 scale = f32x4_splat(pair[1].alpha), shift = f32x4_splat(pair[1].beta);
  const size_t rows = tile->rows, columns = tile->columns, stride = tile->row_stride;
  float *row = tile->data;
  for (size_t r = 0; r < rows; r++, row += stride) {
    for (float *x = row; x < row + columns; x += 8) {
      f32x4 y[2];
      f32x4_load_pair(x, y);
      LN_EACH (v, 2) {
        y[v] = evaluate(LN_STAGE_HARD_SWISH, y[v], slope, offset);
        y[v] = evaluate(LN_STAGE_AFFINE, y[v], scale, shift);
      }
      f32x4_store_pair(x, y[0], y[1]);
    }
  }
}

void ln_stages_apply(ln_stages stages, const ln_tile *tile) {
  for (size_t i = 0; i < stages.count; i++) {
    const ln_stage *stage = &stages.stages[i];
    if (stage->kind == LN_STAGE_HARD_SWISH && i + 1 < stages.count &&
        stage[1].kind == LN_STAGE_AFFINE && tile->columns % 8 == 0) {
      swish_and_scale(stage, tile);
      i++;
    } else {
      map_stage(stage, operand_of(tile), tile);
    }
  }
}

// An x that repeats along the row goes through a block on the stack, as the tile may be an operand.
static void map_repeated(const ln_stage *stage, ln_operand x, const ln_tile *tile) {
  enum { WIDTH = 256 };
  float repeated[WIDTH];
  for (size_t row = 0; row < tile->rows; row++) {
    f32x4 value = f32x4_splat(*ln_operand_at(x, row, 0).data);
    for (size_t i = 0; i < WIDTH && i < tile->columns; i += 4) f32x4_store(repeated + i, value);
    for (size_t column = 0; column < tile->columns; column += WIDTH) {
      size_t columns = tile->columns - column < WIDTH ? tile->columns - column : WIDTH;
      map_stage(stage, (ln_operand){.data = repeated, .step = 1},
                &(ln_tile){.data = tile->data + row * tile->row_stride + column,
                           .rows = 1,
                           .columns = columns,
                           .row = tile->row + row,
                           .column = tile->column + column});
    }
  }
}

void ln_stages_map(ln_stages stages, ln_operand x, const ln_tile *tile) {
  assert(stages.count && x.step <= 1);
  if (x.step || tile->columns == 1) {
    map_stage(stages.stages, (ln_operand){.data = x.data, .row_stride = x.row_stride, .step = 1},
              tile);
  } else {
    map_repeated(stages.stages, x, tile);
  }
  ln_stages_apply((ln_stages){stages.stages + 1, stages.count - 1}, tile);
}

void ln_stage_map_row(const ln_stage *stage, const float *x, float *y, size_t count) {
  assert(!ln_stage_has_operand(stage->kind));
  map_stage(stage, (ln_operand){.data = x, .step = 1},
            &(ln_tile){.data = y, .rows = 1, .columns = count});
}

ln_stages ln_stages_at(ln_stages stages, size_t row, size_t column, ln_stage *storage) {
  assert(stages.count <= LN_MAX_STAGES);
  for (size_t i = 0; i < stages.count; i++) {
    storage[i] = stages.stages[i];
    if (ln_stage_has_operand(storage[i].kind))
      storage[i].operand = ln_operand_at(storage[i].operand, row, column);
  }
  return (ln_stages){storage, stages.count};
}

size_t ln_stages_cost(ln_stages stages) {
  size_t cost = 0;
  for (size_t i = 0; i < stages.count; i++) cost += kinds[stages.stages[i].kind].cost;
  return cost;
}

static bool starts_with(const ln_stages *stages, ln_stage_kind kind) {
  return stages->count && stages->stages->kind == kind;
}

static const ln_stage *take_first(ln_stages *stages) {
  stages->count--;
  return stages->stages++;
}

ln_operand ln_stages_take_matrix(ln_stages *stages, ln_stage_kind kind) {
  bool matches = starts_with(stages, kind) && stages->stages->operand.step;
  return matches ? take_first(stages)->operand : (ln_operand){0};
}

const float *ln_stages_take_row(ln_stages *stages, ln_stage_kind kind) {
  if (!stages->count || stages->stages->operand.row_stride) return NULL;
  return ln_stages_take_matrix(stages, kind).data;
}

bool ln_stages_take_clamp(ln_stages *stages, float *low, float *high) {
  const ln_stage *clamp = starts_with(stages, LN_STAGE_CLAMP) ? take_first(stages) : NULL;
  *low = clamp ? clamp->alpha : -INFINITY;
  *high = clamp ? clamp->beta : INFINITY;
  return clamp != NULL;
}
