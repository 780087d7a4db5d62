// Folds the nodes around a convolution into its attributes, weights and bias:
//
//   Conv(Pad(x, zeros), W)             ->  Conv(x, W) with larger `pads`
//   BatchNormalization(Conv(x, W, b))  ->  Conv(x, W * scale, b * scale + shift)
//   Conv(x, W, b) * scale + shift      ->  the same, for constants that are per channel
//
// The nodes that follow are composed into one affine map for each output channel, which is then
// applied to the weights once. Composing stops at a node whose constants are so large or small that
// folding them would change more than the last digits of the result.
#include <math.h>
#include <string.h>

#include "device/cpu/elementwise/kernels/stages.h"
#include "device/cpu/vector/simd.h"
#include "ops/linear/convolution.h"
#include "ops/registry.h"
#include "ops/vision/batch_norm.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

// ---- Pad

static bool pads_with_zeros(const ln_node *pad) {
  ln_config config = ln_node_config(pad);
  float value = 0;
  return !strcmp(ln_attr_string(&config, "mode", "constant"), "constant") && !ln_input(pad, 3) &&
         (!ln_input(pad, 2) || ln_scalar_of(ln_input(pad, 2), &value)) && value == 0;
}

static bool fold_pad(ln_node *conv, size_t rank) {
  enum { WIDEST = 1 << 16 };
  const ln_window_attributes *window = &((const ln_conv_params *)conv->params)->window;
  ln_node *pad = ln_sole_producer(ln_input(conv, 0), LN_ID(PAD));
  const ln_tensor *added = ln_constant_of(ln_input(pad, 1)), *own = window->pads;
  size_t count = 2 * (rank - 2);
  if (!added || added->type != LN_INT64 || added->count != 2 * rank || !pads_with_zeros(pad) ||
      window->auto_pad != LN_PAD_NOTSET || (own && own->count != count)) {
    return true;
  }
  int64_t sums[2 * LN_MAX_RANK];
  for (size_t i = 0, at = 0; i < added->count; i++) {
    int64_t amount = ln_int_at(added, i), before = own && i % rank >= 2 ? ln_int_at(own, at) : 0;
    if (amount < 0 || amount > (i % rank < 2 ? 0 : WIDEST) || before < 0 || before > WIDEST)
      return true;
    if (i % rank >= 2) sums[at++] = amount + before;
  }
  ln_tensor *pads = ln_tensor_new(LN_INT64, LN_SHAPE(count));
  if (pads) memcpy(pads->data, sums, count * sizeof *sums);
  if (!ln_node_set_attribute(conv, "pads", pads)) return false;
  ln_use_set(&conv->inputs[0], ln_input(pad, 0));
  ln_node_remove(pad);
  return true;
}

// ---- Scales and shifts

// What one node does to one channel: (x - mean) * scale + shift. `spread` is the standard deviation
// that a batch normalisation gives its results, and 0 for a Mul or an Add.
typedef struct {
  float mean, scale, shift, spread;
} channel_step;

// The composition of the nodes folded so far: scale * x + shift, for each output channel.
typedef struct {
  ln_value *weights; // [M, C / groups, ...], or transposed [C, M / groups, ...]
  size_t channels, rank;
  size_t blocks, rows, columns; // the weights as `blocks` matrices, whose rows are channels
  float *scales, *shifts;
  float *largest, largest_of_all; // magnitudes of the weights, once `measured`
  bool measured;
  channel_step *steps; // for each channel, what the next node does
} channel_map;

static size_t first_channel(const channel_map *map, size_t block) {
  return block / (map->blocks / (map->channels / map->rows)) * map->rows;
}

// The elements of a float32 constant, if there are `count` and all are finite, or else NULL.
static const float *finite_floats(const ln_value *value, size_t count) {
  const ln_tensor *tensor = ln_constant_of(value);
  if (!tensor || tensor->type != LN_FLOAT32 || tensor->count != count) return NULL;
  for (size_t i = 0; i < count; i++) {
    if (!isfinite(((const float *)tensor->data)[i])) return NULL;
  }
  return tensor->data;
}

static bool read_batch_norm(const channel_map *map, const ln_node *node) {
  enum { SCALE = 1, SHIFT, MEAN, VARIANCE };
  const ln_batch_norm_params *params = node->params;
  if (params->training || params->per_element || node->output_count != 1) return false;
  const float *in[VARIANCE + 1];
  for (size_t i = SCALE; i <= VARIANCE; i++) {
    if (!(in[i] = finite_floats(ln_input(node, i), map->channels))) return false;
  }
  for (size_t i = 0; i < map->channels; i++) {
    float scale = (float)(in[SCALE][i] / sqrt((double)in[VARIANCE][i] + params->epsilon));
    map->steps[i] = (channel_step){
        .mean = in[MEAN][i], .scale = scale, .shift = in[SHIFT][i], .spread = fabsf(in[SCALE][i])};
  }
  return true;
}

static bool read_arithmetic(const channel_map *map, const ln_node *node, const ln_value *x) {
  const ln_value *other = ln_other_input(node, x);
  const ln_tensor *constant = ln_constant_of(other);
  if (!constant || constant->shape.rank > map->rank) return false;
  size_t step = constant->count > 1, axis = constant->shape.rank + 1 - map->rank;
  if (step && (axis >= constant->shape.rank || constant->shape.dims[axis] != map->channels))
    return false;
  const float *numbers = finite_floats(other, step ? map->channels : 1);
  for (size_t i = 0; numbers && i < map->channels; i++) {
    map->steps[i] = ln_node_is(node, LN_ID(MUL))
                        ? (channel_step){.scale = numbers[i * step]}
                        : (channel_step){.scale = 1, .shift = numbers[i * step]};
  }
  return numbers;
}

// Takes the maximum of the bit patterns as integers, so the result is not finite if any input is.
static float largest_magnitude(const float *numbers, size_t count) {
  u32x4 peak = {0};
  size_t i = 0;
  for (; i + 4 <= count; i += 4)
    peak = __builtin_elementwise_max(peak, (u32x4)f32x4_abs(f32x4_load(numbers + i)));
  for (; i < count; i++)
    peak = __builtin_elementwise_max(peak, (u32x4)f32x4_splat(fabsf(numbers[i])));
  return ((f32x4)i32x4_splat((int32_t)__builtin_reduce_max(peak)))[0];
}

static void measure_weights(channel_map *map) {
  const float *weights = map->weights->tensor->data;
  for (size_t block = 0; block < map->blocks; block++) {
    float *largest = map->largest + first_channel(map, block);
    for (size_t row = 0; row < map->rows; row++, weights += map->columns) {
      largest[row] =
          largest_magnitude((float[]){largest[row], largest_magnitude(weights, map->columns)}, 2);
    }
  }
  map->largest_of_all = largest_magnitude(map->largest, map->channels);
  map->measured = true;
}

static float shift_after(float shift, channel_step step) {
  return (shift - step.mean) * step.scale + step.shift;
}

// Whether two shifts may be added at load. Adding a large shift rounds away the low digits of the
// convolution's sums, and a model may rely on that. So a large shift is not merged, and neither are
// two that nearly cancel, which would bring those digits back.
static bool may_merge_shifts(float before, channel_step step) {
  static const float LARGEST = 0x1p7F, MOST_CANCELLED = 0x1p10F;
  float after = shift_after(before, step);
  return isfinite(after) && fabsf(step.shift) <= LARGEST * (1 + step.spread) &&
         (step.spread > 0 || fabsf(before) <= LARGEST) &&
         fabsf(before * step.scale) <= MOST_CANCELLED * (fabsf(after) + step.spread);
}

// Weights on the GPU cannot be checked for their range, so they stay as they are. The scales and
// shifts then follow the convolution as a Mul and an Add, which become its epilogue.
static bool scales_in_epilogue(const channel_map *map) {
  return ln_device_of(map->weights->tensor) == LN_GPU;
}

// Whether a scale may be multiplied into a channel's weights. They must then stay far from overflow
// and underflow. Dead channels are an exception: training often leaves some in an ordinary layer,
// with weights or a normalisation's scale that are nearly zero, and those may underflow.
static bool may_merge_scales(channel_map *map, size_t channel, channel_step step) {
  static const float MOST_GAIN = 0x1p24F, ORDINARY = 0x1p-24F, LEAST = 0x1p-100F;
  if (step.scale == 1) return true;
  if (scales_in_epilogue(map)) {
    float scale = fabsf(map->scales[channel] * step.scale);
    return scale <= MOST_GAIN && (scale >= LEAST || step.spread > 0 || step.scale == 0);
  }
  if (!ln_may_copy(map->weights)) return false;
  if (!map->measured) measure_weights(map);
  float scale = fabsf(map->scales[channel] * step.scale), weight = map->largest[channel];
  bool is_dead = step.scale == 0 || map->scales[channel] == 0 || weight == 0 ||
                 (map->largest_of_all > ORDINARY && (weight < ORDINARY || step.spread > 0));
  return fabsf(step.scale) <= MOST_GAIN && scale <= MOST_GAIN &&
         isfinite(weight * scale * MOST_GAIN) &&
         ((scale >= LEAST && weight * scale >= LEAST) || is_dead);
}

// Composes the map with `node`, which reads `x`. Returns false if the node cannot be folded.
static bool compose(channel_map *map, const ln_node *node, const ln_value *x) {
  if (ln_node_is(node, LN_ID(BATCH_NORM))
          ? !read_batch_norm(map, node)
          : !ln_node_is_binary(node, LN_ID(ADD) | LN_ID(MUL)) || !read_arithmetic(map, node, x)) {
    return false;
  }
  for (size_t i = 0; i < map->channels; i++) {
    if (!may_merge_shifts(map->shifts[i], map->steps[i]) ||
        !may_merge_scales(map, i, map->steps[i]))
      return false;
  }
  for (size_t i = 0; i < map->channels; i++) {
    map->scales[i] *= map->steps[i].scale;
    map->shifts[i] = shift_after(map->shifts[i], map->steps[i]);
  }
  return true;
}

// Makes an input of the node a constant. Takes over the reference, which is NULL after a failure.
static bool set_input(ln_node *node, size_t index, ln_tensor *tensor) {
  ln_value *constant = ln_constant_new(node->graph, node->name, tensor);
  if (constant) ln_use_set(&node->inputs[index], constant);
  return constant;
}

static bool scale_weights(ln_node *conv, const channel_map *map) {
  ln_tensor *old = map->weights->tensor;
  bool in_place = !map->weights->uses->next && ln_tensor_is_unshared(old);
  ln_tensor *scaled = in_place ? ln_tensor_retain(old) : ln_tensor_new(LN_FLOAT32, &old->shape);
  if (!scaled) return false;
  scaled->stands_for = old->stands_for;
  for (size_t block = 0; block < map->blocks; block++) {
    size_t at = block * map->rows * map->columns;
    ln_stage stage = {
        .kind = LN_STAGE_MUL,
        .operand = {.data = map->scales + first_channel(map, block), .row_stride = 1, .step = 0}};
    ln_operand from = {
        .data = (float *)old->data + at, .row_stride = (ptrdiff_t)map->columns, .step = 1};
    ln_tile to = {.data = (float *)scaled->data + at,
                  .row_stride = map->columns,
                  .rows = map->rows,
                  .columns = map->columns};
    ln_stages_map((ln_stages){&stage, 1}, from, &to);
  }
  return set_input(conv, 1, scaled);
}

// Inserts a Mul or an Add of `x` and one number for each channel, after the producer of `x`.
// Returns its result, which takes over the uses of `x`.
static ln_value *append_by_channel(ln_value *x, const char *name, const channel_map *map,
                                   const float *numbers) {
  ln_shape shape = {map->rank - 1, {map->channels}};
  for (size_t i = 1; i < shape.rank; i++) shape.dims[i] = 1;
  ln_node *producer = x->producer;
  ln_value *inputs[] = {
      NULL, ln_constant_new(x->graph, producer->name, ln_tensor_new(LN_FLOAT32, &shape))};
  const ln_op *op = ln_op_find(LN_ONNX, name, 14);
  ln_node *node = inputs[1] ? ln_node_insert(producer, op, inputs, 2, 1) : NULL;
  if (!node) return NULL;
  memcpy(inputs[1]->tensor->data, numbers, map->channels * sizeof *numbers);
  inputs[1]->tensor->stands_for = map->weights->tensor->stands_for;
  ln_node_move(producer, x->graph, node);
  ln_value_replace_uses(x, node->outputs[0]);
  ln_use_set(&node->inputs[0], x);
  return node->outputs[0];
}

static void fold_following(ln_node *conv, channel_map *map, ln_tensor *shifts) {
  ln_value *x = conv->outputs[0];
  bool changed = false, scaled = false;
  for (ln_node *node; compose(map, node = ln_sole_reader(x), x); changed = true) {
    ln_value *result = node->outputs[0];
    ln_node_remove(node);
    ln_value_replace_uses(result, x);
  }
  for (size_t i = 0; i < map->channels; i++) scaled |= map->scales[i] != 1;
  if (scaled && scales_in_epilogue(map)) {
    if (ln_input(conv, 2)) ln_use_set(&conv->inputs[2], NULL);
    x = append_by_channel(x, "Mul", map, map->scales);
    if (x) append_by_channel(x, "Add", map, map->shifts);
  } else if (changed && (!scaled || scale_weights(conv, map)) && ln_node_extend_inputs(conv, 3)) {
    set_input(conv, 2, ln_tensor_retain(shifts));
  }
}

static bool fold_channel_maps(ln_node *conv, const ln_tensor *weights) {
  bool transposed = ln_node_is(conv, LN_ID(CONV_TRANSPOSE));
  size_t groups = ((const ln_conv_params *)conv->params)->groups;
  size_t rows = weights->shape.dims[transposed], blocks = transposed ? weights->shape.dims[0] : 1;
  channel_map map = {.weights = ln_input(conv, 1),
                     .channels = transposed ? rows * groups : rows,
                     .rank = weights->shape.rank,
                     .blocks = blocks,
                     .rows = rows,
                     .columns = weights->count / blocks / rows};
  const float *bias = finite_floats(ln_input(conv, 2), map.channels);
  if (ln_input(conv, 2) && !bias) return true;
  ln_tensor *shifts = ln_tensor_new(LN_FLOAT32, LN_SHAPE(map.channels));
  map.scales = ln_alloc_zeroed(map.channels, 2 * sizeof(float));
  map.steps = ln_alloc(map.channels, sizeof *map.steps);
  if (shifts && map.scales && map.steps) {
    shifts->stands_for = weights->stands_for;
    map.shifts = shifts->data;
    map.largest = map.scales + map.channels;
    for (size_t i = 0; i < map.channels; i++) {
      map.scales[i] = 1;
      map.shifts[i] = bias ? bias[i] : 0;
    }
    fold_following(conv, &map, shifts);
  }
  ln_free(map.steps);
  ln_free(map.scales);
  ln_tensor_release(shifts);
  return !ln_failed();
}

bool ln_fold_into_convolutions(ln_graph *graph) {
  for (ln_node *node = graph->first; node; node = node->next) {
    if (!ln_node_is(node, LN_ID(CONV) | LN_ID(CONV_TRANSPOSE)) || !node->output_count) continue;
    const ln_tensor *weights = ln_weight_of(ln_input(node, 1));
    if (!ln_conv_weights_fit(weights, ((const ln_conv_params *)node->params)->groups)) continue;
    if (ln_node_is(node, LN_ID(CONV)) && !fold_pad(node, weights->shape.rank)) return false;
    if (weights->type == LN_FLOAT32 && !fold_channel_maps(node, weights)) return false;
  }
  return true;
}
