// LayerNormalization and RMSNormalization, and com.microsoft's forms that first add a residual
// (Skip) or look up embeddings (Embed). All map their inputs and outputs onto one layer_norm job.
#include "ops/transformer/layer_norm.h"

#include <string.h>

#include "device/jobs/norm.h"
#include "ops/axes.h"
#include "ops/quantize/quantize.h"
#include "ops/transformer/precision.h"

enum { ROOT_MEAN_SQUARE, CENTERED };

// What an operator's inputs and outputs stand for. Output 0 is the result.
typedef struct {
  ln_tensor *x, *skip, *bias, *scale, *shift;
  size_t mean_output, deviation_output, sum_output; // 0 if it has none
} norm_roles;

// Leaves `*operand` NULL, or such that it broadcasts to x.
static bool fit_operand(ln_call *call, ln_tensor **operand, const char *name,
                        const ln_layer_norm_job *job) {
  const ln_shape *shape = &job->x->shape;
  ln_tensor *given = *operand;
  if (!given || ln_shape_broadcasts_to(&given->shape, shape)) return true;
  // onnxruntime's fusions write the operands of several axes as one flat row.
  ln_shape row = *shape;
  for (size_t i = 0; i < job->first_axis; i++) row.dims[i] = 1;
  if (given->shape.rank != 1 || given->count != ln_shape_product(&row, 0, row.rank)) {
    return ln_reject("%s has shape %s, which does not broadcast to %s", name,
                     LN_SHOW(&given->shape), LN_SHOW(shape));
  }
  return (given = ln_as_dense(call, given)) &&
         (*operand = ln_hold(call, ln_tensor_view(given, &row, NULL, 0)));
}

static bool optional_output(ln_call *call, size_t index, ln_type type, const ln_shape *shape,
                            ln_tensor **output) {
  return !index || !ln_wants(call, index) || (*output = ln_output(call, index, type, shape));
}

static bool normalize(ln_call *call, const norm_roles *roles, int64_t first_axis,
                      ln_type result_type) {
  const ln_norm_params *params = call->params;
  const ln_tensor *x = roles->x;
  ln_layer_norm_job job = {.x = roles->x,
                           .skip = roles->skip,
                           .bias = roles->bias,
                           .scale = roles->scale,
                           .shift = roles->shift,
                           .epsilon = params->epsilon,
                           .centered = call->variant == CENTERED};
  if (!ln_resolve_axis(first_axis, x->shape.rank, &job.first_axis)) return false;
  ln_shape statistics = x->shape;
  for (size_t i = job.first_axis; i < statistics.rank; i++) statistics.dims[i] = 1;
  bool allocated =
      fit_operand(call, &job.skip, "skip", &job) && fit_operand(call, &job.bias, "bias", &job) &&
      fit_operand(call, &job.scale, "scale", &job) &&
      fit_operand(call, &job.shift, "shift", &job) &&
      optional_output(call, roles->mean_output, x->type, &statistics, &job.mean) &&
      optional_output(call, roles->deviation_output, x->type, &statistics, &job.inverse_std) &&
      optional_output(call, roles->sum_output, x->type, &x->shape, &job.sum) &&
      (job.result = ln_output_share(call, 0, ln_dense_result_like(call, job.x)));
  bool has_work = x->count || job.mean || job.inverse_std;
  if (!allocated || (has_work && !ln_run_layer_norm(call, &job))) return false;
  for (size_t i = 0; i < call->output_count; i++) {
    bool statistic = i && (i == roles->mean_output || i == roles->deviation_output);
    if (!ln_convert_output(call, i, statistic ? params->statistics_type : result_type))
      return false;
  }
  return true;
}

static bool configure_norm(ln_config *config, void *params) {
  *(ln_norm_params *)params = (ln_norm_params){
      .axis = ln_attr_int(config, "axis", -1),
      .epsilon = ln_attr_float(config, "epsilon", 1e-5F),
      .statistics_type = ln_attr_type(config, "stash_type", LN_FLOAT32, LN_FLOATS)};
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
      x->type != ln_working_type(x) || !x->count || !fits(roles.scale, x) ||
      !fits(roles.shift, x)) {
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
  *(ln_norm_params *)params = (ln_norm_params){.axis = -1,
                                               .epsilon = ln_attr_float(config, "epsilon", 1e-12F),
                                               .statistics_type = LN_FLOAT32};
  return true;
}

static bool skip_layer_norm(ln_call *call) {
  ln_tensor **in = call->in;
  bool centered = call->variant == CENTERED;
  norm_roles roles = {.x = in[0],
                      .skip = in[1],
                      .bias = in[centered ? 4 : 3],
                      .scale = in[2],
                      .shift = centered ? in[3] : NULL,
                      .mean_output = 1,
                      .deviation_output = 2,
                      .sum_output = 3};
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

static bool read_weight_quantization(ln_tensor *const *weight, ln_quantization *quantization) {
  *quantization = (ln_quantization){.scale = 1};
  return !is_quantized(*weight) ||
         ln_read_quantization((ln_tensor *[]){weight[TO_SCALE], weight[TO_ZERO]}, (*weight)->type,
                              quantization);
}

static ln_tensor *as_real(ln_call *call, ln_tensor *const *weight) {
  ln_quantization quantization;
  if (!*weight || !is_quantized(*weight)) return *weight;
  return read_weight_quantization(weight, &quantization)
             ? ln_as_mapped(call, *weight, LN_FLOAT32, &quantization)
             : NULL;
}

#define OUTSIDE(name) name, name " holds %lld, outside an embedding of %zu rows"

static bool add_embedding(ln_call *call, ln_embed_job *job, size_t input, const ln_tensor *ids,
                          const char *name, const char *fault) {
  const ln_tensor *table = call->in[input];
  const size_t *dims = job->sum->shape.dims;
  ln_quantization quantization;
  if (!table) return true;
  if (!ln_expect_rank(table, "an embedding", 2, 2) ||
      !read_weight_quantization(call->in + input, &quantization) ||
      !ln_expect_shape(table, "an embedding", LN_SHAPE(table->shape.dims[0], dims[2]))) {
    return false;
  }
  job->embeddings[job->count++] = (ln_embedding){.table = table,
                                                 .ids = ids,
                                                 .zero_point = (float)quantization.zero_point,
                                                 .scale = quantization.scale,
                                                 .fault = fault};
  return !ids || ln_shape_equal(&ids->shape, LN_SHAPE(1, dims[1])) ||
         ln_expect_shape(ids, name, LN_SHAPE(dims[0], dims[1]));
}

static bool count_unmasked(ln_call *call, ln_tensor *mask, size_t batch, size_t length) {
  if (!ln_expect_shape(mask, "mask", LN_SHAPE(batch, length))) return false;
  if (!ln_wants(call, 1)) return true;
  if (!mask && (mask = ln_hold(call, ln_tensor_new(LN_INT32, LN_SHAPE(batch, 1)))))
    memset(mask->data, 0, ln_tensor_bytes(mask));
  if (!mask) return false;
  // Attention reads the counts on the host, so a mask that lies there is counted there.
  ln_device device = call->workspace.device;
  call->workspace.device = ln_device_of(mask);
  ln_reduce_job job = {.x = mask,
                       .axes = 1U << 1,
                       .reduction = LN_REDUCE_ONES,
                       .gives = LN_TOTAL,
                       .result = ln_output(call, 1, LN_INT32, LN_SHAPE(batch))};
  bool counted = job.result && (!batch || ln_run_reduce(call, &job));
  call->workspace.device = device;
  return counted;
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
  ln_embed_job job = {.sum = sum};
  bool quantized = is_quantized(in[WORDS]);
  norm_roles roles = {
      .x = sum, .scale = as_real(call, in + SCALE), .shift = as_real(call, in + SHIFT)};
  return !ln_failed() && add_embedding(call, &job, WORDS, in[IDS], OUTSIDE("input_ids")) &&
         add_embedding(call, &job, POSITIONS, quantized ? NULL : in[POSITION_IDS],
                       OUTSIDE("position_ids")) &&
         add_embedding(call, &job, SEGMENTS, in[SEGMENT_IDS], OUTSIDE("segment_ids")) &&
         ln_run_embed(call, &job) && (!ln_wants(call, 2) || ln_output_share(call, 2, sum)) &&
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

#define BOTH_TERMS (LN_INPUT(0) | LN_INPUT(1))
#define TABLES (LN_INPUT(WORDS) | LN_INPUT(POSITIONS) | LN_INPUT(SEGMENTS))
#define NORM(name, first, signature, kind, output_count)                                           \
  LN_OP(name, first, LN_LATEST, signature, layer_norm,                                             \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,               \
        .variant = (kind), .traits = LN_FOLDS, .outputs = (output_count),                          \
        LN_PARAMS(ln_norm_params, configure_norm))
#define SUM_NORM(name, signature, function, kind, output_count, ...)                               \
  LN_OP(name, 1, LN_LATEST, signature, function, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, \
        __VA_ARGS__, .domain = LN_MICROSOFT, .variant = (kind), .outputs = (output_count),         \
        .types = LN_NARROW_FLOATS, LN_PARAMS(ln_norm_params, configure_last_axis))
#define FUSED_NORM(name, kind)                                                                     \
  LN_OP(name, 1, LN_LATEST, "*|**", fused_layer_norm,                                              \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .domain = LN_FUSED, .variant = (kind),   \
        .strided = LN_FIRST_INPUT, .params_size = sizeof(ln_norm_params))

// onnxruntime's optimiser writes LayerNormalization into models older than its opset 17.
LN_FAMILY(layer_norm, NORM(LayerNormalization, 1, "xx|x", CENTERED, 3),
          NORM(RMSNormalization, 23, "xx", ROOT_MEAN_SQUARE, 1),
          NORM(SimplifiedLayerNormalization, 1, "xx", ROOT_MEAN_SQUARE, 2),
          SUM_NORM(SkipLayerNormalization, "TTT|TT", skip_layer_norm, CENTERED, 4,
                   .strided = BOTH_TERMS),
          SUM_NORM(SkipSimplifiedLayerNormalization, "TTT|T", skip_layer_norm, ROOT_MEAN_SQUARE, 4,
                   .strided = BOTH_TERMS),
          SUM_NORM(EmbedLayerNormalization, embed_inputs, embed_layer_norm, CENTERED, 3,
                   .as_found = TABLES),
          LN_OP(QEmbedLayerNormalization, 1, LN_LATEST, quantized_embed_inputs, embed_layer_norm,
                .domain = LN_MICROSOFT, .variant = CENTERED, .outputs = 2,
                .flags = LN_ON_ANY_DEVICE,
                .on_host = ~(TABLES | LN_INPUT(IDS) | LN_INPUT(SEGMENT_IDS) | LN_INPUT(MASK)),
                LN_PARAMS(ln_norm_params, configure_last_axis)),
          FUSED_NORM(LayerNormalization, CENTERED), FUSED_NORM(RMSNormalization, ROOT_MEAN_SQUARE));
