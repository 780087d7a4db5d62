// Broadcasting for elementwise jobs. The output's axes are put in memory order, and neighbours that
// every input steps through evenly are merged. The two innermost axes that remain are cut into
// blocks, which threads share. The stages job is the simplest user, and is here too.
#include "device/cpu/elementwise/broadcast.h"

#include "core/threads.h"

enum { BLOCK_ELEMENTS = 2048 };

// The output's axes in its order in memory, with those of size 1 left out and neighbours joined.
typedef struct {
  const ln_elementwise *job;
  ln_tensor *inputs[LN_MAX_OPERANDS];

  size_t rank, dims[LN_MAX_RANK + 2];
  ptrdiff_t strides[LN_MAX_OPERANDS][LN_MAX_RANK + 2];
  size_t block_rows, block_columns;
} walk;

static void walk_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const walk *w = context;
  size_t last = w->rank - 1, columns = w->dims[last], rows = w->dims[last - 1];
  size_t across = ln_ceil_div(columns, w->block_columns), down = ln_ceil_div(rows, w->block_rows);
  for (size_t at = begin; at < end; at++) {
    size_t index[LN_MAX_RANK + 2], matrix = at / across / down;
    index[last] = at % across * w->block_columns;
    index[last - 1] = at / across % down * w->block_rows;
    for (size_t d = last - 1, rest = matrix; d--; rest /= w->dims[d]) index[d] = rest % w->dims[d];

    ln_block block;
    block.rows = ln_min(w->block_rows, rows - index[last - 1]);
    block.columns = ln_min(w->block_columns, columns - index[last]);
    size_t first = (matrix * rows + index[last - 1]) * columns + index[last];
    block.out = (char *)w->job->result->data + first * ln_type_size(w->job->result->type);
    for (size_t i = 0; i < w->job->input_count; i++) {
      ptrdiff_t offset = 0;
      for (size_t d = 0; d <= last; d++) offset += (ptrdiff_t)index[d] * w->strides[i][d];
      block.in[i].data =
          (char *)w->inputs[i]->data + offset * (ptrdiff_t)ln_type_size(w->inputs[i]->type);
      block.in[i].row_stride = w->strides[i][last - 1];
      block.in[i].step = (size_t)w->strides[i][last];
    }
    w->job->function(w->job->context, &block);
  }
}

// Copies an input whose elements are neither adjacent nor repeated along the innermost axis.
static ln_tensor *with_unit_step(ln_call *call, ln_tensor *input, const ln_shape *shape,
                                 const size_t *order, ptrdiff_t *strides) {
  size_t inner = shape->rank, missing = shape->rank - input->shape.rank;
  while (inner && shape->dims[order[inner - 1]] == 1) inner--;
  ln_tensor_broadcast_strides(input, shape->rank, strides);
  if (!inner || (size_t)strides[order[inner - 1]] <= 1) return input;
  size_t own_order[LN_MAX_RANK], count = 0;
  for (size_t d = 0; d < shape->rank; d++) {
    if (order[d] >= missing) own_order[count++] = order[d] - missing;
  }
  input = ln_as_ordered(call, input, own_order);
  if (input) ln_tensor_broadcast_strides(input, shape->rank, strides);
  return input;
}

static bool lay_out(ln_call *call, walk *w, const ln_shape *shape, const size_t *order) {
  size_t count = w->job->input_count;
  ptrdiff_t strides[LN_MAX_OPERANDS][LN_MAX_RANK];
  for (size_t i = 0; i < count; i++) {
    w->inputs[i] = with_unit_step(call, w->inputs[i], shape, order, strides[i]);
    if (!w->inputs[i]) return false;
    w->strides[i][0] = w->strides[i][1] = 0;
  }
  w->rank = 2;
  w->dims[0] = w->dims[1] = 1;
  for (size_t d = 0; d < shape->rank; d++) {
    size_t axis = order[d], dim = shape->dims[axis];
    if (dim == 1) continue;
    bool joins = true;
    for (size_t i = 0; i < count && w->dims[w->rank - 1] > 1; i++) {
      joins &= w->strides[i][w->rank - 1] == (int64_t)dim * strides[i][axis];
    }
    if (!joins) w->dims[w->rank++] = 1;
    w->dims[w->rank - 1] *= dim;
    for (size_t i = 0; i < count; i++) w->strides[i][w->rank - 1] = strides[i][axis];
  }
  return true;
}

bool ln_elementwise_run(ln_call *call, const ln_elementwise *job) {
  walk w;
  w.job = job;
  size_t order[LN_MAX_RANK], count = job->result->count;
  ln_tensor_order(job->result, order);
  for (size_t i = 0; i < job->input_count; i++) w.inputs[i] = job->inputs[i];
  if (!lay_out(call, &w, &job->result->shape, order)) return false;
  size_t columns = w.dims[w.rank - 1], rows = w.dims[w.rank - 2];
  w.block_columns = ln_min(columns, BLOCK_ELEMENTS);
  w.block_rows = ln_min(rows, BLOCK_ELEMENTS / w.block_columns);
  size_t blocks = count / rows / columns * ln_ceil_div(rows, w.block_rows) *
                  ln_ceil_div(columns, w.block_columns);
  ln_parallel(blocks, w.block_rows * w.block_columns * job->cost / 4, walk_blocks, &w);
  return true;
}

static ln_operand operand_of(const ln_block *block, size_t input) {
  return (ln_operand){.data = block->in[input].data,
                      .row_stride = block->in[input].row_stride,
                      .step = block->in[input].step};
}

static void map_block(const void *context, const ln_block *block) {
  const ln_stages *stages = context;
  ln_stage bound[LN_MAX_STAGES];
  for (size_t i = 0, input = 1; i < stages->count; i++) {
    bound[i] = stages->stages[i];
    if (ln_stage_has_operand(bound[i].kind)) bound[i].operand = operand_of(block, input++);
  }
  ln_stages_map((ln_stages){bound, stages->count}, operand_of(block, 0),
                &(ln_tile){.data = block->out,
                           .row_stride = block->columns,
                           .rows = block->rows,
                           .columns = block->columns});
}

bool ln_cpu_stages(ln_call *call, const ln_stages_job *job) {
  const ln_elementwise map = {
      .inputs = job->inputs,
      .input_count = 1 + ln_stages_operand_count(job->stages),
      .result = job->result,
      .cost = ln_stages_cost(job->stages) + 1,
      .function = map_block,
      .context = &job->stages,
  };
  return ln_elementwise_run(call, &map);
}
