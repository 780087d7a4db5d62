// Elementwise float32 arithmetic, as a list of stages that a tile passes through while it is in
// cache. One stage is an operator such as Add or Sigmoid. Several are a fused chain of them, or
// the epilogue of a product or a convolution.
#ifndef LN_CPU_STAGES_H
#define LN_CPU_STAGES_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
  LN_STAGE_AFFINE,       // alpha * x + beta
  LN_STAGE_CLAMP,        // min(max(x, alpha), beta)
  LN_STAGE_LEAKY_RELU,   // x < 0 ? alpha * x : x
  LN_STAGE_HARD_SIGMOID, // clamp(alpha * x + beta, 0, 1)
  LN_STAGE_HARD_SWISH,   // x * clamp(alpha * x + beta, 0, 1)
  LN_STAGE_SIGMOID,
  LN_STAGE_SWISH, // x * sigmoid(alpha * x)
  LN_STAGE_TANH,
  LN_STAGE_GELU,
  LN_STAGE_GELU_TANH,
  LN_STAGE_ERF,
  LN_STAGE_EXP,
  LN_STAGE_SQRT,
  LN_STAGE_SQUARE,
  LN_STAGE_ABS,
  // These take an operand, y.
  LN_STAGE_ADD,
  LN_STAGE_SUB,
  LN_STAGE_SUB_FROM, // y - x
  LN_STAGE_MUL,
  LN_STAGE_DIV,
  LN_STAGE_DIV_INTO, // y / x
  LN_STAGE_PRELU,    // x < 0 ? y * x : x
  LN_STAGE_KIND_COUNT,
} ln_stage_kind;

static inline bool ln_stage_has_operand(ln_stage_kind kind) { return kind >= LN_STAGE_ADD; }

// A matrix whose element (r, c) is data[r * row_stride + c * step]. The step is 0 or 1.
typedef struct {
  const float *data;
  ptrdiff_t row_stride;
  size_t step;
} ln_operand;

static inline ln_operand ln_operand_at(ln_operand operand, size_t row, size_t column) {
  operand.data += (ptrdiff_t)row * operand.row_stride + (ptrdiff_t)(column * operand.step);
  return operand;
}

typedef struct {
  ln_stage_kind kind;
  float alpha, beta;
  ln_operand operand;
} ln_stage;

enum { LN_MAX_STAGES = 12 };

typedef struct {
  const ln_stage *stages;
  size_t count;
} ln_stages;

// Part of a matrix. `data` is its first element, which is (row, column) of the stages' operands.
typedef struct {
  float *data;
  size_t row_stride;
  size_t rows, columns;
  size_t row, column;
} ln_tile;

// Writes x, passed through at least one stage, to the tile. x starts at the tile's first element.
// The tile may be x itself, or the first stage's operand.
void ln_stages_map(ln_stages stages, ln_operand x, const ln_tile *tile);
// Passes the tile through any number of stages, in place.
void ln_stages_apply(ln_stages stages, const ln_tile *tile);
// One stage without an operand, on `count` numbers. `y` may be `x`.
void ln_stage_map_row(const ln_stage *stage, const float *x, float *y, size_t count);

// The stages for the part of their operands from (row, column) on. `room` holds them.
ln_stages ln_stages_at(ln_stages stages, size_t row, size_t column, ln_stage *room);

// About how many cycles the stages take for four numbers.
size_t ln_stages_cost(ln_stages stages);

// For kernels that do the commonest stages in registers. Each removes the first stage if it is of
// that form: the given kind with one value for each column, or with one for each element.
const float *ln_stages_take_row(ln_stages *stages, ln_stage_kind kind);
ln_operand ln_stages_take_matrix(ln_stages *stages, ln_stage_kind kind);
// Sets the bounds, which are infinite if the first stage is not a clamp.
bool ln_stages_take_clamp(ln_stages *stages, float *low, float *high);

#endif
