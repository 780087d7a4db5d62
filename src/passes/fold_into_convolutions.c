// Moves into a convolution's attributes, weights and bias the zero padding before it, and the batch
// normalisation, scaling and shifting of channels after it.
#include <math.h>
#include <string.h>

#include "device/cpu/elementwise/stages.h"
#include "ops/linear/convolution.h"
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
  ln_window_attributes *window = &((ln_conv_params *)conv->params)->window;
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
  ln_tensor *pads = ln_model_keep(conv->graph->model, ln_tensor_new(LN_INT64, LN_SHAPE(count)));
  if (!pads) return false;
  memcpy(pads->data, sums, count * sizeof *sums);
  window->pads = pads;
  ln_use_set(&conv->inputs[0], ln_input(pad, 0));
  ln_node_remove(pad);
  return true;
}

// ---- Scales and shifts

// What has happened to each channel so far: scale * x + shift.
typedef struct {
  size_t channels, rank;
  float *scales, *shifts;
} channel_map;

// A finite float32 constant that has `count` elements.
static const float *finite_floats(const ln_value *value, size_t count) {
  const ln_tensor *tensor = ln_constant_of(value);
  if (!tensor || tensor->type != LN_FLOAT32 || tensor->count != count) return NULL;
  for (size_t i = 0; i < count; i++) {
    if (!isfinite(((const float *)tensor->data)[i])) return NULL;
  }
  return tensor->data;
}

static bool compose_batch_norm(const channel_map *map, const ln_node *node) {
  enum { SCALE = 1, SHIFT, MEAN, VARIANCE };
  const ln_batch_norm_params *params = node->params;
  const float *in[VARIANCE + 1];
  for (size_t i = SCALE; i <= VARIANCE; i++) {
    if (!(in[i] = finite_floats(ln_input(node, i), map->channels))) return false;
  }
  for (size_t i = 0; i < map->channels; i++) {
    if (!(in[VARIANCE][i] + params->epsilon > 0)) return false;
  }
  if (params->training || params->per_element || node->output_count != 1) return false;
  for (size_t i = 0; i < map->channels; i++) {
    float scale = in[SCALE][i] / sqrtf(in[VARIANCE][i] + params->epsilon);
    map->scales[i] *= scale;
    map->shifts[i] = (map->shifts[i] - in[MEAN][i]) * scale + in[SHIFT][i];
  }
  return true;
}

static bool compose_arithmetic(const channel_map *map, const ln_node *node, const ln_value *x) {
  const ln_value *other = ln_other_input(node, x);
  const ln_tensor *constant = ln_constant_of(other);
  if (!constant || constant->shape.rank > map->rank) return false;
  size_t step = constant->count > 1, axis = constant->shape.rank + 1 - map->rank;
  if (step && (axis >= constant->shape.rank || constant->shape.dims[axis] != map->channels))
    return false;
  const float *numbers = finite_floats(other, step ? map->channels : 1);
  bool scales = ln_node_is(node, LN_ID(MUL));
  for (size_t i = 0; numbers && i < map->channels; i++) {
    float number = numbers[i * step];
    map->scales[i] *= scales ? number : 1;
    map->shifts[i] = scales ? map->shifts[i] * number : map->shifts[i] + number;
  }
  return numbers;
}

// Takes the node that reads x into the map, if it is such a map itself.
static bool compose(const channel_map *map, const ln_node *node, const ln_value *x) {
  if (ln_node_is(node, LN_ID(BATCH_NORM))) return compose_batch_norm(map, node);
  return ln_node_is_binary(node, LN_ID(ADD) | LN_ID(MUL)) && compose_arithmetic(map, node, x);
}

// Makes an input of the node a constant, from a new reference or NULL.
static bool set_input(ln_node *node, size_t index, ln_tensor *tensor) {
  ln_value *constant = ln_constant_new(node->graph, node->name, tensor);
  if (constant) ln_use_set(&node->inputs[index], constant);
  return constant;
}

static bool scale_weights(ln_node *conv, const channel_map *map, bool transposed) {
  ln_value *value = ln_input(conv, 1);
  ln_tensor *old = value->tensor;
  bool in_place = !value->uses->next && ln_tensor_is_unshared(old);
  ln_tensor *scaled = in_place ? ln_tensor_retain(old) : ln_tensor_new(LN_FLOAT32, &old->shape);
  if (!scaled) return false;
  scaled->stands_for = old->stands_for;
  // Weights are [M, C / groups, ...], or transposed [C, M / groups, ...].
  const size_t *dims = old->shape.dims;
  size_t rows = transposed ? dims[1] : dims[0], blocks = transposed ? dims[0] : 1;
  size_t columns = old->count / blocks / rows, groups = map->channels / rows;
  for (size_t block = 0; block < blocks; block++) {
    size_t at = block * rows * columns;
    ln_stage stage = {LN_STAGE_MUL,
                      .operand = {map->scales + block / (blocks / groups) * rows, 1, 0}};
    ln_stages_map((ln_stages){&stage, 1},
                  (ln_operand){(float *)old->data + at, (ptrdiff_t)columns, 1},
                  &(ln_tile){(float *)scaled->data + at, columns, rows, columns});
  }
  return set_input(conv, 1, scaled);
}

static bool fold_channel_maps(ln_node *conv, const ln_shape *weights) {
  bool transposed = ln_node_is(conv, LN_ID(CONV_TRANSPOSE));
  size_t groups = ((const ln_conv_params *)conv->params)->groups;
  channel_map map = {transposed ? weights->dims[1] * groups : weights->dims[0], weights->rank};
  const float *bias = finite_floats(ln_input(conv, 2), map.channels);
  if (ln_input(conv, 2) && !bias) return true;
  ln_tensor *shifts = ln_tensor_new(LN_FLOAT32, LN_SHAPE(map.channels));
  map.scales = shifts ? ln_alloc(map.channels, sizeof(float)) : NULL;
  if (map.scales) {
    shifts->stands_for = ln_input(conv, 1)->tensor->stands_for;
    map.shifts = shifts->data;
    for (size_t i = 0; i < map.channels; i++) {
      map.scales[i] = 1;
      map.shifts[i] = bias ? bias[i] : 0;
    }
    ln_value *x = conv->outputs[0];
    bool changed = false;
    for (ln_node *node; compose(&map, node = ln_sole_reader(x), x); changed = true) {
      ln_value *result = node->outputs[0];
      ln_node_remove(node);
      ln_value_replace_uses(result, x);
    }
    if (changed && scale_weights(conv, &map, transposed) && ln_node_extend_inputs(conv, 3)) {
      set_input(conv, 2, ln_tensor_retain(shifts));
    }
  }
  ln_free(map.scales);
  ln_tensor_release(shifts);
  return !ln_failed();
}

bool ln_fold_into_convolutions(ln_graph *graph) {
  for (ln_node *node = graph->first; node; node = node->next) {
    if (!ln_node_is(node, LN_ID(CONV) | LN_ID(CONV_TRANSPOSE)) || !node->output_count) continue;
    const ln_tensor *weights = ln_constant_of(ln_input(node, 1));
    if (!ln_conv_weights_fit(weights, ((const ln_conv_params *)node->params)->groups)) continue;
    if (ln_node_is(node, LN_ID(CONV)) && !fold_pad(node, weights->shape.rank)) return false;
    if (weights->type == LN_FLOAT32 && !fold_channel_maps(node, &weights->shape)) return false;
  }
  return true;
}
