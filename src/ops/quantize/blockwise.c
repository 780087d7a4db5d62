// Operators on weights of a few bits that have a scale for each block: MatMulNBits and
// GatherBlockQuantized.
#include "ops/quantize/blockwise.h"

#include <string.h>

#include "device/cpu/gemm/nbits.h"
#include "device/cpu/move/copy.h"
#include "ops/epilogue.h"
#include "ops/quantize/quantize.h"

static size_t read_bits(const ln_config *config) {
  size_t bits = ln_attr_size(config, "bits", 4, 1, 8);
  if (bits != 2 && bits != 4 && bits != 8) {
    ln_error_set(LN_UNSUPPORTED, "attribute 'bits' is %zu, expected 2, 4 or 8", bits);
  }
  return bits;
}

// Field `index` of bytes that each hold several, the first in the lowest bits.
static uint8_t field_at(const uint8_t *bytes, size_t index, size_t bits) {
  uint64_t bit = (uint64_t)index * bits;
  return (uint8_t)(bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1));
}

// ---- MatMulNBits

enum { A, WEIGHTS, SCALES, ZEROS, BLOCK_OF, BIAS };
enum { PANEL = LN_GEMM_PANEL, INT8_ACCURACY = 4 };

static bool configure_matmul(ln_config *config, void *into) {
  ln_nbits_params *params = into;
  params->k = ln_attr_size(config, "K", 0, 0, LN_MAX_ELEMENTS);
  params->n = ln_attr_size(config, "N", 0, 0, LN_MAX_ELEMENTS);
  params->bits = read_bits(config);
  size_t block = params->block_size =
      ln_attr_size(config, "block_size", 0, LN_NBITS_SMALLEST_BLOCK, LN_NBITS_LARGEST_BLOCK);
  params->may_quantize = ln_attr_int(config, "accuracy_level", 0) == INT8_ACCURACY;
  if (ln_attr_int(config, "weight_prepacked", 0))
    return ln_fail(LN_UNSUPPORTED, "weights that are prepacked for CUDA are not supported");
  if (block & (block - 1)) return ln_invalid("attribute 'block_size' is not a power of 2");
  return ln_attr_require(config, "K") && ln_attr_require(config, "N") &&
         ln_attr_require(config, "block_size");
}

// How many elements of the weights, scales or zero points belong to one column.
static size_t column_size(const ln_nbits_params *params, size_t input, ln_type type) {
  size_t blocks = ln_ceil_div(params->k, params->block_size);
  if (input == WEIGHTS) return blocks * (params->block_size / 8 * params->bits);
  return type == LN_UINT8 ? ln_ceil_div(blocks, 8 / params->bits) : blocks;
}

static size_t expected_count(const ln_nbits_params *params, size_t input, ln_type type) {
  return ln_size_mul(params->n, column_size(params, input, type));
}

// A new reference to the weights, scales or zero points in the kernel's panels.
static ln_tensor *to_panels(const ln_nbits_params *params, size_t input, ln_tensor *tensor) {
  size_t size = column_size(params, input, tensor->type), n = params->n;
  bool has_fields = input == ZEROS && tensor->type == LN_UINT8;
  size_t items = input == WEIGHTS ? size / 4 : ln_ceil_div(params->k, params->block_size);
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
      for (size_t j = 0; j < items; j++) panel[j * PANEL + i] = field_at(fields, j, params->bits);
    }
  }
  ln_tensor_release(source);
  return packed;
}

static bool pack_matmul(ln_call *call) {
  for (size_t input = WEIGHTS; input <= ZEROS; input++) {
    ln_tensor *tensor = call->in[input];
    if (!tensor || !tensor->count) continue;
    if (tensor->count != expected_count(call->params, input, tensor->type)) continue;
    if (!ln_output_take(call, input, to_panels(call->params, input, tensor))) return false;
  }
  return true;
}

static bool check_blocks(const ln_tensor *block_of, const ln_nbits_matrix *b) {
  // Some exporters pad the list to whole blocks.
  if (block_of->count < b->k) return ln_expect_count(block_of, "g_idx", b->k);
  for (size_t i = 0; i < b->k; i++) {
    if ((size_t)b->block_of[i] >= b->blocks) {
      return ln_reject("g_idx has %d, expected 0 to %zu", (int)b->block_of[i], b->blocks - 1);
    }
  }
  return true;
}

static bool matmul_nbits(ln_call *call) {
  static const char *const names[] = {[WEIGHTS] = "B", "scales", "zero_points"};
  const ln_nbits_params *params = call->params;
  const ln_tensor *a = call->in[A], *bias = call->in[BIAS], *block_of = call->in[BLOCK_OF];
  if (!ln_expect_rank(a, "A", 1, LN_MAX_RANK) || !ln_expect_count(bias, "bias", params->n) ||
      !ln_expect_type(block_of, "g_idx", LN_TYPE(INT32))) {
    return false;
  }
  ln_shape shape = a->shape;
  shape.dims[shape.rank - 1] = params->k;
  if (!ln_expect_shape(a, "A", &shape)) return false;
  shape.dims[shape.rank - 1] = params->n;
  const void *panels[ZEROS + 1] = {0};
  for (size_t input = WEIGHTS; input <= ZEROS && call->in[input]; input++) {
    ln_tensor *tensor = call->in[input];
    if (!ln_expect_count(tensor, names[input], expected_count(params, input, tensor->type)))
      return false;
    if (!tensor->count) continue;
    if (tensor->layout != LN_PACKED) tensor = ln_hold(call, to_panels(params, input, tensor));
    if (!tensor) return false;
    panels[input] = tensor->data;
  }
  ln_tensor *y = ln_temporary(call, LN_FLOAT32, &shape);
  ln_chain chain;
  chain.count = chain.bound = 0;
  if (bias) ln_chain_add_bias(&chain, call->in[BIAS]);
  if (!y || !ln_epilogue_bind(call, &chain, y, NULL)) return false;
  ln_stages epilogue = {chain.stages, chain.bound};
  if (!y->count || !params->k) {
    memset(y->data, 0, ln_tensor_bytes(y));
    if (y->count)
      ln_stages_apply(epilogue, &(ln_tile){y->data, params->n, y->count / params->n, params->n});
    return ln_epilogue_complete(call, &chain, y);
  }
  ln_nbits_product product = {.b = {params->k, params->n, params->bits, params->block_size,
                                    ln_ceil_div(params->k, params->block_size), panels[WEIGHTS],
                                    panels[SCALES], .block_of = block_of ? block_of->data : NULL},
                              .m = y->count / params->n,
                              .a = a->data,
                              .epilogue = epilogue,
                              .c = y->data,
                              .may_quantize = params->may_quantize};
  if (panels[ZEROS] && call->in[ZEROS]->type == LN_UINT8) {
    product.b.zeros = panels[ZEROS];
  } else {
    product.b.float_zeros = panels[ZEROS];
  }
  if (block_of && !check_blocks(block_of, &product.b)) return false;
  return (call->kernel = ln_nbits_multiply(&product)) && ln_epilogue_complete(call, &chain, y);
}

// ---- GatherBlockQuantized

typedef struct {
  int64_t gather_axis, quantize_axis;
  size_t bits, block_size;
} gather_params;

static bool configure_gather(ln_config *config, void *into) {
  *(gather_params *)into = (gather_params){
      ln_attr_int(config, "gather_axis", 0), ln_attr_int(config, "quantize_axis", 1),
      read_bits(config), ln_attr_size(config, "block_size", 128, 1, LN_MAX_ELEMENTS)};
  return true;
}

// The table's elements are [outer, length, inner], with the quantised axis in the middle.
typedef struct {
  const ln_tensor *data, *scales, *zeros;
  size_t length, inner, block_size, blocks;
  size_t bits; // of an element in memory
} table;

static int element_at(const table *from, const ln_tensor *tensor, size_t index) {
  if (tensor->type == LN_UINT8) return field_at(tensor->data, index, from->bits);
  return ((const int8_t *)tensor->data)[index];
}

static void dequantize_slice(const table *from, size_t first, size_t count, float *y) {
  for (size_t at = first, end = first + count; at < end;) {
    size_t row = at / from->inner, outer = row / from->length, position = row % from->length;
    size_t block = position / from->block_size, run = 1;
    size_t index = (outer * from->blocks + block) * from->inner + at % from->inner;
    if (from->inner == 1) {
      run = ln_min(from->block_size - position % from->block_size, from->length - position);
    }
    float scale = (float)ln_float_at(from->scales, index);
    int zero = from->data->type == LN_UINT8 ? 1 << (from->bits - 1) : 0;
    // Each row of zero points that share bytes starts a byte.
    if (from->bits < 8) index = outer * ln_round_up(from->blocks, 8 / from->bits) + block;
    if (from->zeros) zero = element_at(from, from->zeros, index);
    for (size_t stop = at + ln_min(run, end - at); at < stop; at++) {
      *y++ = (float)(element_at(from, from->data, at) - zero) * scale;
    }
  }
}

// Also gives the table's shape in elements.
static bool read_table(const ln_call *call, table *from, ln_shape *shape) {
  const gather_params *params = call->params;
  *from = (table){call->in[0], call->in[2], call->in[3], .block_size = params->block_size};
  from->bits = from->data->type == LN_UINT8 ? params->bits : 8;
  *shape = from->data->shape;
  size_t axis, per_byte = 8 / from->bits;
  if (!ln_resolve_axis(params->quantize_axis, shape->rank, &axis)) return false;
  if (per_byte > 1 && axis != shape->rank - 1) {
    return ln_reject("uint8 data of %zu bits must be quantised along its last axis", from->bits);
  }
  // A table is never expanded, so it may stand for more elements than a tensor can hold.
  if (ln_max(from->data->count, shape->dims[axis]) > UINT32_MAX / per_byte) {
    return ln_fail(LN_LIMIT, "the table is over the limit of %u elements", UINT32_MAX);
  }
  from->length = shape->dims[axis] *= per_byte;
  from->inner = ln_shape_product(shape, axis + 1, shape->rank);
  ln_shape expected = *shape;
  from->blocks = expected.dims[axis] = ln_ceil_div(from->length, from->block_size);
  if (!ln_expect_shape(from->scales, "scales", &expected)) return false;
  expected.dims[axis] = ln_ceil_div(from->blocks, per_byte);
  return ln_expect_shape(from->zeros, "zero_points", &expected);
}

static bool gather_blocks(ln_call *call) {
  const ln_tensor *indices = call->in[1];
  table from;
  ln_shape shape, result = {0};
  size_t axis;
  if (!read_table(call, &from, &shape) ||
      !ln_resolve_axis(((gather_params *)call->params)->gather_axis, shape.rank, &axis)) {
    return false;
  }
  for (size_t i = 0; i < shape.rank; i++) {
    const size_t *dims = i == axis ? indices->shape.dims : shape.dims + i;
    for (size_t j = 0; j < (i == axis ? indices->shape.rank : 1); j++) {
      if (!ln_shape_push(&result, (int64_t)dims[j])) return false;
    }
  }
  ln_tensor *y = ln_temporary(call, LN_FLOAT32, &result);
  if (!y) return false;
  size_t dim = shape.dims[axis], slice = ln_shape_product(&shape, axis + 1, shape.rank);
  for (size_t i = 0; i * slice < y->count; i++) {
    int64_t index = ln_int_at(indices, i % indices->count);
    if (index < -(int64_t)dim || index >= (int64_t)dim) {
      return ln_reject("index %lld is out of range for size %zu", (long long)index, dim);
    }
    size_t row = i / indices->count * dim + (size_t)(index < 0 ? index + (int64_t)dim : index);
    dequantize_slice(&from, row * slice, slice, (float *)y->data + i * slice);
  }
  return ln_output_take(call, 0, ln_tensor_converted(y, from.scales->type));
}

LN_FAMILY(blockwise,
          LN_OP(MatMulNBits, 1, LN_LATEST, "TUT|niT", matmul_nbits, .domain = LN_MICROSOFT,
                .types = LN_HALVES | LN_TYPE(FLOAT32), .second_types = LN_TYPE(UINT8),
                .flags = LN_WIDEN_HALVES | LN_TAKES_EPILOGUE, .pack = pack_matmul,
                LN_PARAMS(ln_nbits_params, configure_matmul)),
          LN_OP(GatherBlockQuantized, 1, LN_LATEST, "Tix|T", gather_blocks, .domain = LN_MICROSOFT,
                .types = LN_TYPE(UINT8) | LN_SUBBYTE_INTEGERS,
                LN_PARAMS(gather_params, configure_gather)));
