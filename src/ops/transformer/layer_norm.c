// Layer and root-mean-square normalisation, alone and with the sums that come before them.
#include "ops/transformer/layer_norm.h"

#include <math.h>
#include <string.h>

#include "device/cpu/move/convert.h"
#include "device/cpu/reduce/layer_norm.h"
#include "ops/axes.h"
#include "ops/quantize/quantize.h"
#include "ops/transformer/precision.h"

enum { ROOT_MEAN_SQUARE, CENTERED };

// What an operator's inputs and outputs stand for. Output 0 is the result.
typedef struct {
  ln_tensor *x, *skip, *bias, *scale, *shift;
  size_t mean_output, deviation_output, sum_output; // 0 if it has none
} norm_roles;

static double operand_at(ln_norm_operand operand, size_t row, size_t column, double absent) {
  return operand.data ? ((const double *)operand.data)[row * operand.stride + column] : absent;
}

// No operator with a skip takes float64.
static void layer_norm_f64(const ln_layer_norm *job) {
  size_t count = job->columns;
  for (size_t row = 0; row < job->rows; row++) {
    const double *x = (const double *)job->x + row * count;
    double *y = (double *)job->y + row * count, mean = 0, squares = 0;
    for (size_t i = 0; job->centered && i < count; i++) mean += x[i];
    mean /= (double)count;
    for (size_t i = 0; i < count; i++) squares += (x[i] - mean) * (x[i] - mean);
    double factor = 1 / sqrt(squares / (double)count + job->epsilon);
    for (size_t i = 0; i < count; i++) {
      y[i] = (x[i] - mean) * factor * operand_at(job->scale, row, i, 1) +
             operand_at(job->shift, row, i, 0);
    }
    if (job->mean) ((double *)job->mean)[row] = mean;
    if (job->inverse_deviation) ((double *)job->inverse_deviation)[row] = factor;
  }
}

// Broadcasts `tensor` to one row of x if all rows see the same of it, and else to all of x.
static bool read_operand(ln_call *call, ln_tensor *tensor, const char *name, const ln_tensor *x,
                         size_t axis, ln_norm_operand *operand) {
  if (!tensor) return true;
  size_t rank = x->shape.rank, columns = ln_shape_product(&x->shape, axis, rank);
  bool broadcasts = ln_shape_broadcasts_to(&tensor->shape, &x->shape);
  // onnxruntime's fusions write the operands of several axes as one flat row.
  if (!broadcasts && !(tensor->shape.rank == 1 && tensor->count == columns)) {
    return ln_reject("%s has shape %s, which does not broadcast to %s", name,
                     LN_SHOW(&tensor->shape), LN_SHOW(&x->shape));
  }
  size_t outer_axes = ln_max(tensor->shape.rank + axis, rank) - rank;
  bool one_row = ln_shape_product(&tensor->shape, 0, outer_axes) == 1;
  if (!(tensor = ln_as_type(call, tensor, x->type))) return false;
  if (x->count && tensor->count != (one_row ? columns : x->count)) {
    ln_shape shape = x->shape;
    for (size_t i = 0; one_row && i < axis; i++) shape.dims[i] = 1;
    ln_tensor *whole = ln_temporary(call, x->type, &shape);
    if (!whole) return false;
    ln_tensor_copy(whole, tensor);
    tensor = whole;
  }
  *operand = (ln_norm_operand){tensor->data, one_row ? 0 : columns};
  return true;
}

static bool optional_output(ln_call *call, size_t index, ln_type type, const ln_shape *shape,
                            void **data) {
  if (!index || !ln_wants(call, index)) return true;
  ln_tensor *output = ln_output(call, index, type, shape);
  if (output) *data = output->data;
  return output != NULL;
}

static bool normalize(ln_call *call, const norm_roles *roles, int64_t first_axis,
                      ln_type result_type) {
  const ln_norm_params *params = call->params;
  ln_type type = ln_working_type(roles->x);
  ln_tensor *x = ln_as_type(call, roles->x, type);
  size_t axis;
  if (!x || !ln_resolve_axis(first_axis, x->shape.rank, &axis)) return false;
  ln_layer_norm job = {.rows = ln_shape_product(&x->shape, 0, axis),
                       .columns = ln_shape_product(&x->shape, axis, x->shape.rank),
                       .x = x->data,
                       .epsilon = params->epsilon,
                       .centered = call->variant == CENTERED};
  ln_shape statistics = x->shape;
  for (size_t i = axis; i < statistics.rank; i++) statistics.dims[i] = 1;
  if (!read_operand(call, roles->skip, "skip", x, axis, &job.skip) ||
      !read_operand(call, roles->bias, "bias", x, axis, &job.bias) ||
      !read_operand(call, roles->scale, "scale", x, axis, &job.scale) ||
      !read_operand(call, roles->shift, "shift", x, axis, &job.shift)) {
    return false;
  }
  ln_tensor *y = ln_output_in_place(call, 0, x);
  if (!y) return false;
  job.sum = job.y = y->data;
  if (!optional_output(call, roles->mean_output, type, &statistics, &job.mean) ||
      !optional_output(call, roles->deviation_output, type, &statistics, &job.inverse_deviation) ||
      !optional_output(call, roles->sum_output, type, &x->shape, &job.sum)) {
    return false;
  }
  if (type == LN_FLOAT32) call->kernel = "rows";
  if (x->count || job.mean || job.inverse_deviation) {
    (type == LN_FLOAT32 ? ln_layer_norm_f32 : layer_norm_f64)(&job);
  }
  for (size_t i = 0; i < call->output_count; i++) {
    bool statistic = i && (i == roles->mean_output || i == roles->deviation_output);
    if (!ln_convert_output(call, i, statistic ? params->statistics_type : result_type))
      return false;
  }
  return true;
}

static bool configure_norm(ln_config *config, void *params) {
  *(ln_norm_params *)params =
      (ln_norm_params){ln_attr_int(config, "axis", -1), ln_attr_float(config, "epsilon", 1e-5F),
                       ln_attr_type(config, "stash_type", LN_FLOAT32, LN_FLOATS)};
  return true;
}

static bool layer_norm(ln_call *call) {
  norm_roles roles = {.x = call->in[0], .scale = call->in[1], .deviation_output = 1};
  if (call->variant == CENTERED) {
    roles.shift = call->in[2];
    roles.mean_output = 1;
    roles.deviation_output = 2;
  }
  return normalize(call, &roles, ((const ln_norm_params *)call->params)->axis,
                   ln_stated_type(roles.scale));
}

static bool fits(const ln_tensor *operand, const ln_tensor *x) {
  return !operand || (ln_stated_type(operand) == ln_stated_type(x) &&
                      ln_shape_broadcasts_to(&operand->shape, &x->shape));
}

static bool fused_layer_norm(ln_call *call) {
  const ln_norm_params *params = call->params;
  ln_tensor *x = call->in[0];
  norm_roles roles = {.x = x, .scale = call->in[1], .shift = call->in[2]};
  size_t rank = x->shape.rank;
  int64_t axis = params->axis < 0 ? params->axis + (int64_t)rank : params->axis;
  if (axis < 0 || axis >= (int64_t)rank || ln_stated_type(x) != params->statistics_type ||
      !x->count || !fits(roles.scale, x) || !fits(roles.shift, x)) {
    return ln_decline(call);
  }
  size_t first = (size_t)axis, last = rank - 1;
  if (first + params->axis_count == rank) {
    return normalize(call, &roles, axis, params->statistics_type);
  }
  if (params->axis_count > 1) return ln_decline(call);

  // One axis in the middle: the channels of an image, which mostly lie last in memory already.
  roles.x = ln_move_axis(call, x, rank, first, last);
  roles.scale = ln_move_axis(call, roles.scale, rank, first, last);
  roles.shift = ln_move_axis(call, roles.shift, rank, first, last);
  return !ln_failed() && normalize(call, &roles, -1, params->statistics_type) &&
         ln_output_share(call, 0, ln_move_axis(call, call->out[0], rank, last, first));
}

static bool configure_last_axis(ln_config *config, void *params) {
  *(ln_norm_params *)params =
      (ln_norm_params){-1, ln_attr_float(config, "epsilon", 1e-12F), LN_FLOAT32};
  return true;
}

static bool skip_layer_norm(ln_call *call) {
  ln_tensor **in = call->in;
  bool centered = call->variant == CENTERED;
  norm_roles roles = {in[0], in[1], in[centered ? 4 : 3], in[2], centered ? in[3] : NULL, 1, 2, 3};
  return normalize(call, &roles, -1, ln_stated_type(in[0]));
}

// ---- EmbedLayerNormalization, and its quantised form

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, SHIFT, MASK, POSITION_IDS };
// In the quantised form the mask is followed by a scale for each weight, then by their zero points.
enum {
  WEIGHT_COUNT = MASK - WORDS,
  TO_SCALE = WEIGHT_COUNT + 1,
  TO_ZERO = TO_SCALE + WEIGHT_COUNT
};

static bool is_quantized(const ln_tensor *weight) { return ln_type_in(weight->type, LN_BYTES); }

static bool read_levels(ln_tensor *const *weight, ln_quantization *levels) {
  *levels = (ln_quantization){.scale = 1};
  return !is_quantized(*weight) ||
         ln_read_quantization((ln_tensor *[]){weight[TO_SCALE], weight[TO_ZERO]}, (*weight)->type,
                              levels);
}

static ln_tensor *as_real(ln_call *call, ln_tensor *const *weight) {
  ln_quantization levels;
  if (!*weight || !is_quantized(*weight)) return *weight;
  return read_levels(weight, &levels) ? ln_as_mapped(call, *weight, LN_FLOAT32, &levels) : NULL;
}

// Adds to each row of `sum` the row of an input that `ids` names, or else the one at its position.
static bool add_embedding(ln_call *call, ln_tensor *sum, const ln_tensor *ids, const char *name,
                          size_t input) {
  const ln_tensor *table = call->in[input];
  ln_quantization levels;
  size_t length = sum->shape.dims[1], hidden = sum->shape.dims[2];
  if (!ln_expect_rank(table, "an embedding", 2, 2) || !read_levels(call->in + input, &levels))
    return false;
  size_t entries = table->shape.dims[0];
  if (!ln_expect_shape(table, "an embedding", LN_SHAPE(entries, hidden))) return false;
  if (ids && !ln_shape_equal(&ids->shape, LN_SHAPE(1, length)) &&
      !ln_expect_shape(ids, name, LN_SHAPE(sum->shape.dims[0], length))) {
    return false;
  }
  float *to = sum->data, *row = ln_scratch(call, hidden, sizeof *row);
  if (!row) return false;
  for (size_t token = 0; token * hidden < sum->count; token++) {
    int64_t id = ids ? ln_int_at(ids, token % ids->count) : (int64_t)(token % length);
    if (id < 0 || id >= (int64_t)entries) {
      return ln_reject("%s holds %lld, outside an embedding of %zu rows", name, (long long)id,
                       entries);
    }
    const char *from = (const char *)table->data + (size_t)id * hidden * ln_type_size(table->type);
    ln_convert(row, LN_FLOAT32, from, table->type, hidden);
    for (size_t i = 0; i < hidden; i++) *to++ += (row[i] - (float)levels.zero) * levels.scale;
  }
  return true;
}

static bool count_unmasked(ln_call *call, const ln_tensor *mask, size_t batch, size_t length) {
  if (!ln_expect_shape(mask, "mask", LN_SHAPE(batch, length))) return false;
  ln_tensor *counts = ln_output(call, 1, LN_INT32, LN_SHAPE(batch));
  if (!counts) return false;
  int32_t *count = memset(counts->data, 0, ln_tensor_bytes(counts));
  for (size_t i = 0; mask && i < mask->count; i++) count[i / length] += ln_int_at(mask, i) == 1;
  return true;
}

static bool embed_layer_norm(ln_call *call) {
  ln_tensor **in = call->in;
  if (!in[WORDS] || !in[POSITIONS] || !in[SEGMENT_IDS] != !in[SEGMENTS]) {
    return ln_reject("an embedding or its ids are missing");
  }
  if (!ln_expect_rank(in[IDS], "input_ids", 2, 2)) return false;
  if (!ln_expect_rank(in[WORDS], "an embedding", 2, 2)) return false;
  size_t batch = in[IDS]->shape.dims[0], length = in[IDS]->shape.dims[1];
  ln_tensor *sum =
      ln_temporary(call, LN_FLOAT32, LN_SHAPE(batch, length, in[WORDS]->shape.dims[1]));
  if (!sum) return false;
  memset(sum->data, 0, ln_tensor_bytes(sum));
  bool quantized = is_quantized(in[WORDS]);
  norm_roles roles = {
      .x = sum, .scale = as_real(call, in + SCALE), .shift = as_real(call, in + SHIFT)};
  return !ln_failed() && add_embedding(call, sum, in[IDS], "input_ids", WORDS) &&
         add_embedding(call, sum, quantized ? NULL : in[POSITION_IDS], "position_ids", POSITIONS) &&
         (!in[SEGMENTS] || add_embedding(call, sum, in[SEGMENT_IDS], "segment_ids", SEGMENTS)) &&
         (!ln_wants(call, 2) || ln_output_share(call, 2, sum)) &&
         normalize(call, &roles, -1, quantized ? LN_FLOAT32 : ln_stated_type(in[WORDS])) &&
         count_unmasked(call, in[MASK], batch, length);
}

LN_SIGNATURE(
    embed_inputs, [IDS] = 'i', [SEGMENT_IDS] = LN_OPTIONAL('i'), [WORDS] = LN_OPTIONAL('T'),
    [POSITIONS] = LN_OPTIONAL('T'), [SEGMENTS] = LN_OPTIONAL('T'), [SCALE] = LN_OPTIONAL('T'),
    [SHIFT] = LN_OPTIONAL('T'), [MASK] = LN_OPTIONAL('i'), [POSITION_IDS] = LN_OPTIONAL('i'));
#define EACH_WEIGHT(offset, letter)                                                                \
  [WORDS + (offset)] = (letter), [POSITIONS + (offset)] = (letter),                                \
           [SEGMENTS + (offset)] = (letter), [SCALE + (offset)] = (letter),                        \
           [SHIFT + (offset)] = (letter)
LN_SIGNATURE(quantized_embed_inputs, [IDS] = 'i', [SEGMENT_IDS] = LN_OPTIONAL('i'),
             EACH_WEIGHT(0, LN_OPTIONAL('q')), [MASK] = LN_OPTIONAL('i'),
             EACH_WEIGHT(TO_SCALE, LN_OPTIONAL('f')), EACH_WEIGHT(TO_ZERO, LN_OPTIONAL('q')));

#define NORM(name, first, signature, kind, output_count)                                           \
  LN_OP(name, first, LN_LATEST, signature, layer_norm, .flags = LN_WIDEN_HALVES,                   \
        .variant = (kind), .outputs = (output_count), LN_PARAMS(ln_norm_params, configure_norm))
#define SUM_NORM(name, signature, function, kind, output_count, tables)                            \
  LN_OP(name, 1, LN_LATEST, signature, function, .flags = LN_WIDEN_HALVES, .as_found = (tables),   \
        .domain = LN_MICROSOFT, .variant = (kind), .outputs = (output_count),                      \
        .types = LN_NARROW_FLOATS, LN_PARAMS(ln_norm_params, configure_last_axis))
#define FUSED_NORM(name, kind)                                                                     \
  LN_OP(name, 1, LN_LATEST, "*|**", fused_layer_norm, .flags = LN_WIDEN_HALVES,                    \
        .domain = LN_FUSED, .variant = (kind), .strided = LN_FIRST_INPUT,                          \
        .params_size = sizeof(ln_norm_params))

// onnxruntime's optimiser writes LayerNormalization into models older than its opset 17.
LN_FAMILY(layer_norm, NORM(LayerNormalization, 1, "xx|x", CENTERED, 3),
          NORM(RMSNormalization, 23, "xx", ROOT_MEAN_SQUARE, 1),
          NORM(SimplifiedLayerNormalization, 1, "xx", ROOT_MEAN_SQUARE, 2),
          SUM_NORM(SkipLayerNormalization, "TTT|TT", skip_layer_norm, CENTERED, 4, 0),
          SUM_NORM(SkipSimplifiedLayerNormalization, "TTT|T", skip_layer_norm, ROOT_MEAN_SQUARE, 4,
                   0),
          SUM_NORM(EmbedLayerNormalization, embed_inputs, embed_layer_norm, CENTERED, 3,
                   LN_INPUT(WORDS) | LN_INPUT(POSITIONS) | LN_INPUT(SEGMENTS)),
          LN_OP(QEmbedLayerNormalization, 1, LN_LATEST, quantized_embed_inputs, embed_layer_norm,
                .domain = LN_MICROSOFT, .variant = CENTERED, .outputs = 2,
                LN_PARAMS(ln_norm_params, configure_last_axis)),
          FUSED_NORM(LayerNormalization, CENTERED), FUSED_NORM(RMSNormalization, ROOT_MEAN_SQUARE));
