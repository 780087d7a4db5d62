// Elementwise operations from 8-bit tensors to 8-bit tensors. A function of one input is a lookup
// table of its 256 results. For two inputs, a tile at a time is dequantised, combined in float32
// and quantised again.
#include "device/cpu/elementwise/quantized_maps.h"

#include "core/threads.h"
#include "device/cpu/elementwise/broadcast.h"
#include "device/cpu/elementwise/kernels/quantize.h"
#include "device/cpu/elementwise/kernels/stages.h"

// ---- One input: a table of the 256 results

typedef struct {
  const uint8_t *x;
  uint8_t *y;
  const uint8_t *table;
} table_work;

static void look_up_part(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const table_work *work = context;
  ln_look_up_bytes(work->table, work->x + begin, work->y + begin, end - begin);
}

void ln_tabulate_look_up(const ln_look_up_job *job, uint8_t table[LN_BYTE_VALUES]) {
  float values[LN_BYTE_VALUES];
  for (size_t i = 0; i < LN_BYTE_VALUES; i++) table[i] = (uint8_t)i;
  ln_dequantize(job->from, table, values, LN_BYTE_VALUES);
  ln_stages_apply(job->stages, &(ln_tile){.data = values, .rows = 1, .columns = LN_BYTE_VALUES});
  ln_quantize(job->to, values, table, LN_BYTE_VALUES);
}

bool ln_cpu_look_up(ln_call *call, const ln_look_up_job *job) {
  uint8_t table[LN_BYTE_VALUES];
  if (!job->table) ln_tabulate_look_up(job, table);
  ln_name_kernel(call, "table");
  ln_parallel(job->x->count, 1, look_up_part,
              &(table_work){.x = job->x->data,
                            .y = job->y->data,
                            .table = job->table ? job->table->data : table});
  return true;
}

// ---- Two inputs: a few floats at a time

enum { TILE_ELEMENTS = 2048 };

// An input's part of a tile, as floats in `buffer`.
static ln_operand dequantize_part(const ln_quantized_binary_job *job, const ln_block *block,
                                  size_t input, const ln_tile *tile, float *buffer) {
  ptrdiff_t stride = block->in[input].row_stride;
  size_t step = block->in[input].step, width = step ? tile->columns : 1;
  size_t rows = stride ? tile->rows : 1, run = stride == (ptrdiff_t)width ? rows : 1;
  const char *from =
      (const char *)block->in[input].data + (ptrdiff_t)tile->row * stride + tile->column * step;
  for (size_t row = 0; row < rows; row += run) {
    ln_dequantize(&job->from[input], from + (ptrdiff_t)row * stride, buffer + row * width,
                  run * width);
  }
  return (ln_operand){.data = buffer, .row_stride = stride ? (ptrdiff_t)width : 0, .step = step};
}

static void combine(const void *context, const ln_block *block) {
  const ln_quantized_binary_job *job = context;
  float values[3][TILE_ELEMENTS];
  size_t rows = ln_max(TILE_ELEMENTS / block->columns, 1);
  for (size_t row = 0; row < block->rows; row += rows) {
    for (size_t column = 0; column < block->columns; column += TILE_ELEMENTS) {
      size_t columns = ln_min(TILE_ELEMENTS, block->columns - column);
      ln_tile tile = {.data = values[2],
                      .row_stride = columns,
                      .rows = ln_min(rows, block->rows - row),
                      .columns = columns,
                      .row = row,
                      .column = column};
      ln_operand x = dequantize_part(job, block, 0, &tile, values[0]);
      ln_stage stage = {.kind = job->kind,
                        .operand = dequantize_part(job, block, 1, &tile, values[1])};
      ln_stages_map(
          (ln_stages){&stage, 1}, x,
          &(ln_tile){
              .data = tile.data, .row_stride = columns, .rows = tile.rows, .columns = columns});
      ln_quantize(&job->to, tile.data, (char *)block->out + row * block->columns + column,
                  tile.rows * columns);
    }
  }
}

bool ln_cpu_quantized_binary(ln_call *call, const ln_quantized_binary_job *job) {
  ln_name_kernel(call, "simd");
  const ln_elementwise map = {.inputs = job->inputs,
                              .input_count = 2,
                              .result = job->result,
                              .cost = 8,
                              .function = combine,
                              .context = job};
  return ln_elementwise_run(call, &map);
}
