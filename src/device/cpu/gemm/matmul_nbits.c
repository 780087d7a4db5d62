// The CPU's jobs on block-quantised weights. This file packs them into the panels of
// kernels/nbits.h and runs the matmul. It also gathers rows from a block-quantised table, and
// dequantises only those.
#include <string.h>

#include "device/cpu/gemm/column_slices.h"
#include "device/cpu/gemm/kernels/nbits.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/move/kernels/copy.h"

enum { PANEL = LN_GEMM_PANEL };

// Quantised value `index` of bytes that each hold several, the first in the lowest bits.
static uint8_t quantized_at(const uint8_t *bytes, size_t index, size_t bits) {
  uint64_t bit = (uint64_t)index * bits;
  return (uint8_t)(bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1));
}

// ---- Matmuls

// `floats` are the scales beside the weights, or else the zeros if those are floats.
static void pack_panel(const ln_pack_nbits_job *job, const float *floats, size_t column,
                       void *panel) {
  size_t columns = ln_min(PANEL, job->n - column), size = job->tensor->count / job->n;
  const uint8_t *bytes = (uint8_t *)job->tensor->data + column * size;
  if (!floats) {
    for (size_t i = 0; i < columns * job->blocks; i++) {
      ((uint8_t *)panel)[i / columns * PANEL + i % columns] =
          quantized_at(bytes + i % columns * size, i / columns, job->bits);
    }
    return;
  }
  size_t words = job->part == LN_NBITS_WEIGHTS ? size / 4 / job->blocks : 0;
  ptrdiff_t block_stride = (ptrdiff_t)((1 + words) * PANEL);
  uint32_t *items = panel;
  ln_transpose_x32(items, block_stride, floats + column * job->blocks, (ptrdiff_t)job->blocks,
                   columns, job->blocks);
  for (size_t block = 0; words && block < job->blocks; block++, items += block_stride) {
    ln_transpose_x32(items + PANEL, PANEL, bytes + 4 * block * words, (ptrdiff_t)(size / 4),
                     columns, words);
  }
}

ln_tensor *ln_cpu_pack_nbits(ln_call *call, const ln_pack_nbits_job *job) {
  ln_tensor *tensor = job->tensor;
  if (job->part == LN_NBITS_SCALES) return ln_tensor_new_packed(tensor, 0);
  bool is_weights = job->part == LN_NBITS_WEIGHTS;
  const ln_tensor *floats = NULL;
  size_t column_bytes = job->blocks;
  if (is_weights || tensor->type != LN_UINT8) {
    if (!(floats = ln_as_type(call, is_weights ? job->scales : tensor, LN_FLOAT32))) return NULL;
    column_bytes = ln_size_add(4 * job->blocks, is_weights ? tensor->count / job->n : 0);
  }
  ln_tensor *packed =
      ln_tensor_new_packed(tensor, ln_size_mul(column_bytes, ln_round_up(job->n, PANEL)));
  for (size_t column = 0; packed && column < job->n; column += PANEL) {
    char *panel = (char *)packed->data + column * column_bytes;
    if (job->n - column < PANEL) memset(panel, 0, PANEL * column_bytes);
    pack_panel(job, floats ? floats->data : NULL, column, panel);
  }
  return packed;
}

static const void *panels_of(ln_call *call, const ln_nbits_job *job, ln_tensor *tensor,
                             bool is_weights) {
  if (tensor->layout == LN_PACKED) return tensor->data;
  ln_pack_nbits_job packing = {.part = is_weights ? LN_NBITS_WEIGHTS : LN_NBITS_ZEROS,
                               .tensor = tensor,
                               .scales = job->scales,
                               .n = job->n,
                               .bits = job->bits,
                               .blocks = ln_ceil_div(job->k, job->block_size)};
  const ln_tensor *packed = ln_hold(call, ln_cpu_pack_nbits(call, &packing));
  return packed ? packed->data : NULL;
}

static void expand_codebook(const void *context, size_t first, size_t count, float *to) {
  const ln_nbits_job *job = context;
  ln_expand_codebook(&(ln_codebook_weights){.indices = job->weights->data,
                                            .codebook = job->codebook->data,
                                            .scales = job->scales->data,
                                            .block_size = job->block_size},
                     first * job->k, (first + count) * job->k, to);
}

bool ln_cpu_nbits(ln_call *call, const ln_nbits_job *job) {
  const ln_tensor *y = job->result;
  if (!y->count) return true;
  size_t k = job->k, n = job->n, m = y->count / n;
  ln_stages epilogue = {job->chain->stages, job->chain->bound};
  if (!k) {
    memset(y->data, 0, ln_tensor_bytes(y));
    ln_stages_apply(epilogue,
                    &(ln_tile){.data = y->data, .row_stride = n, .rows = m, .columns = n});
    return true;
  }
  if (job->codebook) {
    ln_name_kernel(call, "gemm, expanding B");
    return ln_multiply_slices(&(ln_sliced_matmul){.whole = {.m = m,
                                                            .n = n,
                                                            .k = k,
                                                            .a = job->a->data,
                                                            .a_stride = k,
                                                            .c = y->data,
                                                            .c_stride = n,
                                                            .epilogue = epilogue},
                                                  .expand = expand_codebook,
                                                  .context = job,
                                                  .expansion_cost = 10});
  }
  ln_nbits_matmul matmul = {.b = {.k = k,
                                  .n = n,
                                  .bits = job->bits,
                                  .block_size = job->block_size,
                                  .blocks = ln_ceil_div(k, job->block_size),
                                  .items = panels_of(call, job, job->weights, true),
                                  .block_of = job->block_of ? job->block_of->data : NULL},
                            .m = m,
                            .a = job->a->data,
                            .c = y->data,
                            .may_quantize = job->may_quantize,
                            .epilogue = epilogue};
  if (job->zeros && job->zeros->type == LN_UINT8) {
    matmul.b.zeros = panels_of(call, job, job->zeros, false);
  } else if (job->zeros) {
    matmul.b.float_zeros = panels_of(call, job, job->zeros, false);
  }
  const char *kernel = ln_failed() ? NULL : ln_nbits_multiply(&matmul);
  ln_name_kernel(call, kernel);
  return kernel;
}

// ---- Gathers

static int element_at(const ln_tensor *tensor, size_t index, size_t bits) {
  if (tensor->type == LN_UINT8) return quantized_at(tensor->data, index, bits);
  return ((const int8_t *)tensor->data)[index];
}

static void dequantize_slice(const ln_gather_blocks_job *job, size_t first, float *y) {
  const ln_tensor *scales = job->scales;
  size_t blocks = ln_ceil_div(job->length, job->block_size);
  for (size_t at = first, end = first + job->slice; at < end;) {
    size_t row = at / job->inner, outer = row / job->length, position = row % job->length;
    size_t block = position / job->block_size, run = 1;
    size_t index = (outer * blocks + block) * job->inner + at % job->inner;
    if (job->inner == 1) {
      run = ln_min(job->block_size - position % job->block_size, job->length - position);
    }
    float scale;
    ln_convert(&scale, LN_FLOAT32, (char *)scales->data + index * ln_type_size(scales->type),
               scales->type, 1);
    // Each row of zero points that share bytes starts a byte.
    if (job->bits < 8) index = outer * ln_round_up(blocks, 8 / job->bits) + block;
    int zero = job->zeros ? element_at(job->zeros, index, job->bits) : (int)job->default_zero;
    for (size_t stop = at + ln_min(run, end - at); at < stop; at++) {
      *y++ = (float)(element_at(job->table, at, job->bits) - zero) * scale;
    }
  }
}

bool ln_cpu_gather_blocks(ln_call *call, const ln_gather_blocks_job *job) {
  ln_tensor *result = job->result;
  const ln_tensor *indices = ln_as_type(call, job->indices, LN_INT64);
  ln_tensor *y =
      result->type == LN_FLOAT32 ? result : ln_temporary(call, LN_FLOAT32, &result->shape);
  if (!indices || !y) return false;
  int64_t rows = (int64_t)job->rows;
  for (size_t i = 0; i * job->slice < y->count; i++) {
    int64_t index = ((const int64_t *)indices->data)[i % indices->count];
    if (index < -rows || index >= rows)
      return ln_fail(LN_RUN_FAILED, LN_INDEX_OUT_OF_TABLE, (long long)index, job->rows);
    size_t row = i / indices->count * job->rows + (size_t)(index < 0 ? index + rows : index);
    dequantize_slice(job, row * job->slice, (float *)y->data + i * job->slice);
  }
  if (y != result) ln_convert(result->data, result->type, y->data, LN_FLOAT32, y->count);
  return true;
}
