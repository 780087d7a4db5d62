// The CPU's mixture-of-experts jobs. This file packs each expert's weights, scales and zero points
// into the panels that the float32 GEMM or the n-bit matmul reads. kernels/experts.c does the
// routing and the matmuls.
#include "device/cpu/gemm/kernels/experts.h"

#include <string.h>

#include "device/cpu/move/kernels/convert.h"

enum {
  PANEL = LN_GEMM_PANEL,
  // The kernel needs blocks. Where a column has one scale, blocks of this size repeat it.
  COLUMN_BLOCK = 128,
  // Weights of 3 bits are held in 4, raised so that the default zero point still fits.
  THREE_BIT_RAISE = 4,
};

ln_nbits_matrix ln_expert_matrix(const ln_expert_layer *layer) {
  size_t block = layer->blocks > 1 ? layer->block_size : COLUMN_BLOCK;
  return (ln_nbits_matrix){.k = layer->k,
                           .n = layer->n,
                           .bits = layer->bits == 3 ? 4 : layer->bits,
                           .block_size = block,
                           .blocks = ln_ceil_div(layer->k, block)};
}

// Quantised value `index` of a stream of bits, as the kernel holds it.
static uint32_t quantized_at(const uint8_t *bytes, size_t index, size_t bits) {
  size_t at = index * bits / 8, shift = index * bits % 8;
  uint32_t window = bytes[at] | (shift + bits > 8 ? (uint32_t)bytes[at + 1] << 8 : 0);
  return (window >> shift & ((1U << bits) - 1)) + (bits == 3 ? THREE_BIT_RAISE : 0);
}

// Each of these writes one column, at every PANEL-th item of `to`. Columns count through all the
// experts.

// The weights themselves, or the scales that lead their blocks.
static void pack_floats(const ln_expert_layer *layer, const ln_nbits_matrix *matrix, size_t column,
                        float *to, float *buffer) {
  const ln_tensor *from = layer->bits ? layer->scales : layer->weights;
  size_t count = layer->bits ? layer->blocks : layer->k;
  size_t step = layer->bits ? ln_nbits_block_items(matrix->block_size, matrix->bits) : 1;
  ln_convert(buffer, LN_FLOAT32, (char *)from->data + column * count * ln_type_size(from->type),
             from->type, count);
  for (size_t i = 0; i < (layer->bits ? matrix->blocks : count); i++)
    to[i * step * PANEL] = buffer[count == 1 ? 0 : i];
}

static void pack_words(const ln_expert_layer *layer, const ln_nbits_matrix *matrix, size_t column,
                       uint32_t *to) {
  size_t bits = layer->bits, k = layer->k, size = ln_ceil_div(k * bits, 8);
  size_t per_word = 32 / matrix->bits;
  const uint8_t *bytes = (uint8_t *)layer->weights->data + column * size;
  for (size_t first = 0, at = 0; first < k; first += per_word, at += 4, to += PANEL) {
    if (!(first & (matrix->block_size - 1))) to += PANEL;
    if (bits != 3 && at + 4 <= size) {
      __builtin_memcpy(to, bytes + at, 4);
      continue;
    }
    for (size_t i = 0; i < ln_min(per_word, k - first); i++)
      *to |= quantized_at(bytes, first + i, bits) << i * matrix->bits;
  }
}

static void pack_zeros(const ln_expert_layer *layer, const ln_tensor *from, size_t column,
                       size_t blocks, uint8_t *to) {
  size_t n = layer->n, rank = from->shape.rank;
  const uint8_t *bytes =
      (uint8_t *)from->data + (rank == 2 ? column / n : column) * from->shape.dims[rank - 1];
  for (size_t block = 0; block < blocks; block++) {
    size_t index = rank == 2 ? column % n : layer->blocks == 1 ? 0 : block;
    to[block * PANEL] = (uint8_t)quantized_at(bytes, index, layer->bits);
  }
}

// A layer's weights or zeros in the kernel's panels, or NULL if they are absent.
static ln_tensor *in_panels(ln_call *call, const ln_expert_layer *layer, ln_tensor *from,
                            bool is_zeros) {
  if (!from || from->layout == LN_PACKED) return from;
  const ln_nbits_matrix matrix = ln_expert_matrix(layer);
  size_t items = is_zeros ? matrix.blocks : ln_expert_items(&matrix);
  size_t item_size = is_zeros ? 1 : 4, n = layer->n;
  size_t padded = ln_round_up(n, PANEL);
  size_t bytes = ln_size_mul(ln_size_mul(layer->experts, padded), ln_size_mul(items, item_size));
  ln_tensor *packed = ln_hold(call, ln_tensor_new_packed(from, bytes));
  float *buffer = ln_scratch(call, items, sizeof *buffer);
  if (!packed || !buffer) return NULL;
  memset(packed->data, 0, bytes);
  for (size_t column = 0; column < layer->experts * n; column++) {
    size_t place = column / n * padded + column % n, lane = place % PANEL;
    void *to = (char *)packed->data + ((place - lane) * items + lane) * item_size;
    if (is_zeros) {
      pack_zeros(layer, from, column, items, to);
      continue;
    }
    pack_floats(layer, &matrix, column, to, buffer);
    if (layer->bits) pack_words(layer, &matrix, column, to);
  }
  return packed;
}

ln_tensor *ln_cpu_pack_experts(ln_call *call, const ln_pack_experts_job *job) {
  const ln_expert_layer *layer = job->layer;
  // The weights take the scales in.
  if (job->part == LN_EXPERT_SCALES) return ln_tensor_new_packed(layer->scales, 0);
  bool is_zeros = job->part == LN_EXPERT_ZEROS;
  ln_tensor *packed = in_panels(call, layer, is_zeros ? layer->zeros : layer->weights, is_zeros);
  return packed ? ln_tensor_retain(packed) : NULL;
}

// Only a run can tell that float weights have their last two dims swapped. By then they may have
// been packed by their stated shape, which this undoes.
static ln_tensor *unpacked(ln_call *call, ln_tensor *weights) {
  if (weights->layout != LN_PACKED) return weights;
  size_t n = weights->shape.dims[1], k = weights->shape.dims[2];
  ln_tensor *plain = ln_temporary(call, LN_FLOAT32, &weights->shape);
  for (size_t column = 0; plain && column * k < plain->count; column++) {
    size_t place = column / n * ln_round_up(n, PANEL) + column % n, lane = place % PANEL;
    const float *from = (float *)weights->data + (place - lane) * k + lane;
    for (size_t i = 0; i < k; i++) ((float *)plain->data)[column * k + i] = from[i * PANEL];
  }
  return plain;
}

static bool make_ready(ln_call *call, ln_expert_layer *layer) {
  if (layer->dims_swapped) layer->weights = unpacked(call, layer->weights);
  if (layer->bias) layer->bias = ln_as_type(call, layer->bias, LN_FLOAT32);
  if (ln_failed()) return false;
  layer->weights = in_panels(call, layer, layer->weights, false);
  layer->zeros = in_panels(call, layer, layer->zeros, true);
  return !ln_failed();
}

bool ln_cpu_experts(ln_call *call, const ln_experts_job *job) {
  ln_experts_job packed = *job;
  return make_ready(call, &packed.fc1) && make_ready(call, &packed.fc2) &&
         (job->gating != LN_GATED_SEPARATE || make_ready(call, &packed.fc3)) &&
         ln_experts_run(&packed);
}
