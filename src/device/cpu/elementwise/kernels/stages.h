// Applies stages, which are elementwise float32 operations, to a tile of a matrix. Matmul and
// convolution kernels call this on each tile of their result while it is still in cache.
#ifndef LN_CPU_ELEMENTWISE_KERNELS_STAGES_H
#define LN_CPU_ELEMENTWISE_KERNELS_STAGES_H

#include "device/jobs/stages.h"

static inline ln_operand ln_operand_at(ln_operand operand, size_t row, size_t column) {
  operand.data += (ptrdiff_t)row * operand.row_stride + (ptrdiff_t)(column * operand.step);
  return operand;
}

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

// The stages for the part of their operands from (row, column) on. `storage` holds them.
ln_stages ln_stages_at(ln_stages stages, size_t row, size_t column, ln_stage *storage);

// A chain's bound stages, for the part of the result from (row, column) on. `storage` holds them.
static inline ln_stages ln_chain_stages(const ln_chain *chain, size_t row, size_t column,
                                        ln_stage storage[LN_MAX_STAGES]) {
  ln_stages bound = {chain->stages, chain->bound};
  return row || column ? ln_stages_at(bound, row, column, storage) : bound;
}

// About how many cycles the stages take for four numbers.
size_t ln_stages_cost(ln_stages stages);

// For kernels that do the commonest stages in registers. Each removes the first stage if it is of
// that form: the given kind with one value for each column, or with one for each element.
const float *ln_stages_take_row(ln_stages *stages, ln_stage_kind kind);
ln_operand ln_stages_take_matrix(ln_stages *stages, ln_stage_kind kind);
// Sets the bounds, which are infinite if the first stage is not a clamp.
bool ln_stages_take_clamp(ln_stages *stages, float *low, float *high);

#endif
