#include "ops/transformer/expert_layers.h"

#include <string.h>

#include "device/cpu/move/convert.h"

enum {
  PANEL = LN_GEMM_PANEL,
  SMALLEST_BLOCK = 16,
  // The kernel needs blocks. Where a column has one scale, blocks of this size repeat it.
  COLUMN_BLOCK = 128,
  // Weights of 3 bits are held in 4, raised so that the default zero point still fits.
  THREE_BIT_RAISE = 4,
};

typedef struct {
  const ln_expert_inputs *inputs;
  size_t experts;
  size_t scale_count;     // of one column, as the model has them
  ln_nbits_matrix matrix; // its sizes
} layer_shape;

static bool read_quantized_shape(const ln_call *call, layer_shape *shape) {
  const ln_expert_inputs *inputs = shape->inputs;
  const ln_tensor *weights = call->in[inputs->weights], *scales = call->in[inputs->scales];
  const ln_tensor *zeros = call->in[inputs->zeros];
  if (!scales) return ln_reject("quantised weights need scales");
  if (!ln_expect_rank(scales, "a scale", 2, 3)) return false;
  // Older models state the last two dims of the weights the wrong way round, so the scales count
  // the columns.
  size_t experts = shape->experts, bits = inputs->bits, n = scales->shape.dims[1];
  size_t bytes = n ? weights->count / experts / n : 0, k = ln_size_mul(bytes, 8) / bits;
  if (!scales->count || scales->shape.dims[0] != experts || experts * n * bytes != weights->count) {
    return ln_reject("scales %s do not fit weights %s", LN_SHOW(&scales->shape),
                     LN_SHOW(&weights->shape));
  }
  size_t count = shape->scale_count = scales->count / experts / n;
  size_t block = count == 1 ? COLUMN_BLOCK : inputs->block_size ? inputs->block_size : k / count;
  if (block < SMALLEST_BLOCK || block & (block - 1) ||
      (count > 1 && count != ln_ceil_div(k, block))) {
    return ln_reject("%zu scales do not fit %zu weights in blocks of %zu", count, k, block);
  }
  shape->matrix = (ln_nbits_matrix){k, n, bits == 3 ? 4 : bits, block, ln_ceil_div(k, block)};
  bool across_columns = zeros && zeros->shape.rank == 2 && count == 1;
  return ln_expect_shape(zeros, "a zero point",
                         across_columns ? LN_SHAPE(experts, ln_ceil_div(n * bits, 8))
                                        : LN_SHAPE(experts, n, ln_ceil_div(count * bits, 8)));
}

static bool read_shape(const ln_call *call, const ln_expert_inputs *inputs, layer_shape *shape) {
  const ln_tensor *weights = call->in[inputs->weights];
  if (!ln_expect_rank(weights, "a weight", 3, 3)) return false;
  if (!weights->count) return ln_reject("a weight has shape %s", LN_SHOW(&weights->shape));
  const size_t *dims = weights->shape.dims;
  *shape = (layer_shape){inputs, dims[0], .matrix = {dims[2], dims[1]}};
  return !inputs->bits || read_quantized_shape(call, shape);
}

// Field `index` of a stream of bits, as the kernel holds it.
static uint32_t field_at(const uint8_t *bytes, size_t index, size_t bits) {
  size_t at = index * bits / 8, shift = index * bits % 8;
  uint32_t window = bytes[at] | (shift + bits > 8 ? (uint32_t)bytes[at + 1] << 8 : 0);
  return (window >> shift & ((1U << bits) - 1)) + (bits == 3 ? THREE_BIT_RAISE : 0);
}

// Each of these writes one column, at every PANEL-th item of `to`. Columns count through all the
// experts.

static void pack_floats(const layer_shape *shape, const ln_tensor *from, size_t column, float *to,
                        float *room) {
  bool is_scale = shape->inputs->bits;
  size_t count = is_scale ? shape->scale_count : shape->matrix.k;
  size_t items = is_scale ? shape->matrix.blocks : count;
  ln_convert(room, LN_FLOAT32, (char *)from->data + column * count * ln_type_size(from->type),
             from->type, count);
  for (size_t i = 0; i < items; i++) to[i * PANEL] = room[count == 1 ? 0 : i];
}

static void pack_words(const layer_shape *shape, const ln_tensor *from, size_t column,
                       uint32_t *to) {
  size_t bits = shape->inputs->bits, k = shape->matrix.k, size = ln_ceil_div(k * bits, 8), at = 0;
  const uint8_t *bytes = (uint8_t *)from->data + column * size;
  if (bits == 3) {
    for (; at < k; at++) to[at / 8 * PANEL] |= field_at(bytes, at, bits) << at % 8 * 4;
    return;
  }
  for (; at + 4 <= size; at += 4, to += PANEL) __builtin_memcpy(to, bytes + at, 4);
  if (at < size) memcpy(to, bytes + at, size - at);
}

static void pack_zeros(const layer_shape *shape, const ln_tensor *from, size_t column,
                       uint8_t *to) {
  size_t n = shape->matrix.n, rank = from->shape.rank;
  const uint8_t *bytes =
      (uint8_t *)from->data + (rank == 2 ? column / n : column) * from->shape.dims[rank - 1];
  for (size_t block = 0; block < shape->matrix.blocks; block++) {
    size_t index = rank == 2 ? column % n : shape->scale_count == 1 ? 0 : block;
    to[block * PANEL] = (uint8_t)field_at(bytes, index, shape->inputs->bits);
  }
}

// The weights, scales or zero points in the kernel's panels, or NULL if they are absent.
static ln_tensor *in_panels(ln_call *call, const layer_shape *shape, size_t input,
                            ln_tensor *from) {
  if (!input || !from) return NULL;
  if (from->layout == LN_PACKED) return from;
  const ln_nbits_matrix *matrix = &shape->matrix;
  size_t items = input == shape->inputs->weights ? ln_expert_words(matrix) : matrix->blocks;
  size_t item_size = input == shape->inputs->zeros ? 1 : 4, n = matrix->n;
  size_t padded = ln_round_up(n, PANEL);
  size_t bytes = ln_size_mul(ln_size_mul(shape->experts, padded), ln_size_mul(items, item_size));
  ln_tensor *packed = ln_hold(call, ln_tensor_new_packed(from, bytes));
  float *room = ln_scratch(call, items, sizeof *room);
  if (!packed || !room) return NULL;
  memset(packed->data, 0, bytes);
  for (size_t column = 0; column < shape->experts * n; column++) {
    size_t place = column / n * padded + column % n, lane = place % PANEL;
    void *to = (char *)packed->data + ((place - lane) * items + lane) * item_size;
    if (from->type != LN_UINT8) {
      pack_floats(shape, from, column, to, room);
    } else if (input == shape->inputs->weights) {
      pack_words(shape, from, column, to);
    } else {
      pack_zeros(shape, from, column, to);
    }
  }
  return packed;
}

bool ln_pack_expert_layer(ln_call *call, const ln_expert_inputs *inputs) {
  if (!call->in[inputs->weights] || (inputs->bits && !call->in[inputs->scales])) return true;
  layer_shape shape;
  if (!read_shape(call, inputs, &shape)) return false;
  const size_t packable[] = {inputs->weights, inputs->scales, inputs->zeros};
  for (size_t i = 0; i < LN_COUNT_OF(packable); i++) {
    ln_output_share(call, packable[i], in_panels(call, &shape, packable[i], call->in[packable[i]]));
  }
  return !ln_failed();
}

// Only a run can tell that float weights are misshapen, when they may be packed by their stated
// shape.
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

static const void *data_of(const ln_tensor *tensor) { return tensor ? tensor->data : NULL; }

bool ln_read_expert_layer(ln_call *call, const ln_expert_inputs *inputs, size_t experts,
                          bool misshapen, ln_expert_layer *layer) {
  ln_tensor **in = call->in, *weights = in[inputs->weights], *bias = in[inputs->bias];
  if (!weights) return ln_reject("the weights are missing");
  layer_shape shape;
  if (!read_shape(call, inputs, &shape)) return false;
  if (misshapen) {
    shape.matrix = (ln_nbits_matrix){.k = shape.matrix.n, .n = shape.matrix.k};
    weights = unpacked(call, weights);
  }
  if (!ln_expect_shape(bias, "a bias", LN_SHAPE(shape.experts, shape.matrix.n))) return false;
  if (shape.experts != experts) {
    return ln_reject("there are %zu experts, but router_probs has %zu", shape.experts, experts);
  }
  layer->matrix = shape.matrix;
  layer->matrix.words = data_of(in_panels(call, &shape, inputs->weights, weights));
  layer->matrix.scales = data_of(in_panels(call, &shape, inputs->scales, in[inputs->scales]));
  layer->matrix.zeros = data_of(in_panels(call, &shape, inputs->zeros, in[inputs->zeros]));
  layer->bias = data_of(bias ? ln_as_type(call, bias, LN_FLOAT32) : NULL);
  return !ln_failed();
}
