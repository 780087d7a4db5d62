// Products with weights of a few bits, and gathers from tables of them.
#include <string.h>

#include "device/cpu/gemm/nbits.h"
#include "device/cpu/move/convert.h"
#include "device/cpu/move/copy.h"
#include "device/cpu/slices.h"

enum { PANEL = LN_GEMM_PANEL };

// Field `index` of bytes that each hold several, the first in the lowest bits.
static uint8_t field_at(const uint8_t *bytes, size_t index, size_t bits) {
  uint64_t bit = (uint64_t)index * bits;
  return (uint8_t)(bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1));
}

// ---- Products

bool ln_cpu_pack_nbits(ln_call *call, ln_pack_nbits_job *job) {
  (void)call;
  ln_tensor *tensor = job->tensor;
  size_t n = job->n, size = tensor->count / n;
  bool has_fields = !job->is_weights && tensor->type == LN_UINT8;
  size_t items = job->is_weights ? size / 4 : job->blocks;
  size_t panel_bytes = ln_size_mul(items, has_fields ? PANEL : PANEL * 4);
  size_t bytes = ln_size_mul(panel_bytes, ln_ceil_div(n, PANEL));
  ln_tensor *source = ln_tensor_converted(tensor, tensor->type == LN_UINT8 ? LN_UINT8 : LN_FLOAT32);
  ln_tensor *packed = source ? ln_tensor_new_packed(tensor, bytes) : NULL;
  for (size_t column = 0; packed && column < n; column += PANEL) {
    uint8_t *panel = (uint8_t *)packed->data + column / PANEL * panel_bytes;
    size_t columns = ln_min(PANEL, n - column);
    if (columns < PANEL) memset(panel, 0, panel_bytes);
    if (!has_fields) {
      ln_transpose_x32(panel, PANEL, (uint32_t *)source->data + column * items, (ptrdiff_t)items,
                       columns, items);
      continue;
    }
    for (size_t i = 0; i < columns; i++) {
      const uint8_t *fields = (uint8_t *)source->data + (column + i) * size;
      for (size_t j = 0; j < items; j++) panel[j * PANEL + i] = field_at(fields, j, job->bits);
    }
  }
  ln_tensor_release(source);
  return (job->packed = packed);
}

static const void *panels_of(ln_call *call, const ln_nbits_job *job, ln_tensor *tensor,
                             bool is_weights) {
  if (tensor->layout == LN_PACKED) return tensor->data;
  ln_pack_nbits_job packing = {tensor, is_weights, job->n, job->bits,
                               ln_ceil_div(job->k, job->block_size)};
  return ln_cpu_pack_nbits(call, &packing) && ln_hold(call, packing.packed) ? packing.packed->data
                                                                            : NULL;
}

static void expand_levels(const void *context, size_t first, size_t count, float *to) {
  const ln_nbits_job *job = context;
  ln_expand_levels(
      &(ln_level_codes){job->weights->data, job->levels->data, job->scales->data, job->block_size},
      first * job->k, (first + count) * job->k, to);
}

bool ln_cpu_nbits(ln_call *call, ln_nbits_job *job) {
  const ln_tensor *y = job->result;
  if (!y->count) return true;
  size_t k = job->k, n = job->n, m = y->count / n;
  ln_stages epilogue = {job->chain->stages, job->chain->bound};
  if (!k) {
    memset(y->data, 0, ln_tensor_bytes(y));
    ln_stages_apply(epilogue, &(ln_tile){y->data, n, m, n});
    return true;
  }
  if (LN_LINKED(MatMulBnb4) && job->levels) {
    ln_name_kernel(call, "gemm, expanding B");
    return ln_multiply_slices(&(ln_sliced_product){
        {m, n, k, job->a->data, k, .c = y->data, .c_stride = n, .epilogue = epilogue},
        .expand = expand_levels,
        .context = job,
        .expansion_cost = 10});
  }
  ln_nbits_product product = {{k, n, job->bits, job->block_size, ln_ceil_div(k, job->block_size),
                               panels_of(call, job, job->weights, true),
                               panels_of(call, job, job->scales, false),
                               .block_of = job->block_of ? job->block_of->data : NULL},
                              m,
                              job->a->data,
                              y->data,
                              job->may_quantize,
                              epilogue};
  if (job->zeros && job->zeros->type == LN_UINT8) {
    product.b.zeros = panels_of(call, job, job->zeros, false);
  } else if (job->zeros) {
    product.b.float_zeros = panels_of(call, job, job->zeros, false);
  }
  const char *kernel = ln_failed() ? NULL : ln_nbits_multiply(&product);
  ln_name_kernel(call, kernel);
  return kernel;
}

// ---- Gathers

static int element_at(const ln_tensor *tensor, size_t index, size_t bits) {
  if (tensor->type == LN_UINT8) return field_at(tensor->data, index, bits);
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

bool ln_cpu_gather_blocks(ln_call *call, ln_gather_blocks_job *job) {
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
