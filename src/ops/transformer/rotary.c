// Rotary position embedding (RoPE): RotaryEmbedding, of the standard and of com.microsoft, and the
// multimodal MRotaryEmbedding. Positions are checked on the host, and select rows of the caches of
// cosines and sines for the rotary job.
#include "ops/transformer/rotary.h"

#include "device/jobs/movement.h"
#include "ops/epilogue.h"
#include "ops/transformer/heads.h"
#include "ops/transformer/precision.h"

static size_t row_size(const ln_tensor *cache) { return cache->shape.dims[cache->shape.rank - 1]; }

static bool check_rotation(const ln_rotation *rotation, const size_t *dims,
                           const ln_tensor *positions) {
  const ln_tensor *cosines = rotation->cosines;
  if (!ln_expect_shape(rotation->sines, "sin_cache", &cosines->shape)) return false;
  if (rotation->pairs > row_size(cosines) || rotation->pairs > dims[3] / 2) {
    return ln_reject("cannot turn %zu pairs in heads of size %zu with cos_cache %s",
                     rotation->pairs, dims[3], LN_SHOW(&cosines->shape));
  }
  return !positions || positions->count == 1 ||
         ln_shape_equal(&positions->shape, LN_SHAPE(1, dims[2])) ||
         ln_expect_shape(positions, "position_ids", LN_SHAPE(dims[0], dims[2]));
}

static int64_t position_of(size_t token, size_t length, const ln_tensor *positions,
                           const ln_attention_span *spans, size_t rows) {
  if (positions) {
    int64_t position = ln_int_at(positions, token % positions->count);
    bool counts_up = positions->count == 1 && position >= 0 && position < INT32_MAX;
    return counts_up ? position + (int64_t)(token % length) : position;
  }
  if (!spans) return (int64_t)(token % rows);
  return (int64_t)(ln_max(spans[token / length].position, length) - length + token % length);
}

static bool check_position(int64_t position, size_t rows, const ln_rotation *rotation) {
  return (position >= 0 && position < (int64_t)rows) ||
         ln_reject("position %lld is outside cos_cache %s", (long long)position,
                   LN_SHOW(&rotation->cosines->shape));
}

bool ln_locate_tokens(ln_call *call, ln_rotation *rotation, const ln_tensor *x,
                      const ln_tensor *positions, const ln_attention_span *spans) {
  if (!check_rotation(rotation, x->shape.dims, positions)) return false;
  if (!rotation->pairs || !x->count) return true;
  size_t length = x->shape.dims[2], tokens = x->shape.dims[0] * length;
  size_t rows = rotation->cosines->count / row_size(rotation->cosines);
  bool counts_up = true;
  for (size_t token = 0; token < tokens; token++) {
    int64_t position = position_of(token, length, positions, spans, rows);
    if (!check_position(position, rows, rotation)) return false;
    if (!token) rotation->first_row = (size_t)position;
    counts_up &= (size_t)position == rotation->first_row + token % length;
  }
  if (counts_up) return true;
  if (!(rotation->rows = ln_hold(call, ln_tensor_new(LN_INT32, LN_SHAPE(tokens))))) return false;
  int32_t *listed = rotation->rows->data;
  for (size_t token = 0; token < tokens; token++) {
    listed[token] = (int32_t)position_of(token, length, positions, spans, rows);
  }
  return true;
}

typedef struct {
  size_t heads, rotary_dim;
  bool interleaved;
} rotary_params;

static bool configure_rotary(ln_config *config, void *params) {
  *(rotary_params *)params =
      (rotary_params){.heads = ln_attr_size(config, "num_heads", 0, 0, INT32_MAX),
                      .rotary_dim = ln_attr_size(config, "rotary_embedding_dim", 0, 0, INT32_MAX),
                      .interleaved = ln_attr_int(config, "interleaved", 0) != 0};
  return true;
}

// Fills in all of a rotation but its rows. Returns the input as [batch, heads, length, size].
static ln_tensor *describe_rotation(ln_call *call, ln_rotation *rotation, ln_tensor *const *caches,
                                    size_t cache_rank) {
  const rotary_params *params = call->params;
  ln_tensor *x = call->in[0];
  if (!ln_expect_rank(caches[0], "cos_cache", cache_rank, cache_rank)) return NULL;
  size_t heads = params->heads;
  if (call->variant == LN_MICROSOFT && x->shape.rank == 3 && !heads)
    heads = x->shape.dims[2] / ln_max(2 * row_size(caches[0]), 1);
  ln_tensor *split = ln_split_heads(call, x, "the input", heads);
  if (!split) return NULL;
  *rotation =
      (ln_rotation){.cosines = caches[0],
                    .sines = caches[1],
                    .pairs = (params->rotary_dim ? params->rotary_dim : split->shape.dims[3]) / 2,
                    .interleaved = params->interleaved};
  return split;
}

static bool output_rotated(ln_call *call, ln_tensor *split, ln_rotation *rotation,
                           const ln_tensor *positions) {
  if (!ln_locate_tokens(call, rotation, split, positions, NULL)) return false;
  const ln_shape *shape = &call->in[0]->shape;
  ln_tensor *y = ln_rotated(call, split, rotation, shape->rank == 3);
  return y && ln_output_take(call, 0, ln_tensor_view(y, shape, NULL, 0));
}

static bool rotary_embedding(ln_call *call) {
  bool microsoft = call->variant == LN_MICROSOFT;
  ln_tensor **caches = call->in + (microsoft ? 2 : 1);
  const ln_tensor *positions = call->in[microsoft ? 1 : 3];
  ln_rotation rotation;
  ln_tensor *split = describe_rotation(call, &rotation, caches, positions ? 2 : 3);
  if (!split) return false;
  const size_t *dims = split->shape.dims;
  if (!positions) {
    size_t batch = caches[0]->shape.dims[0] == 1 ? 1 : dims[0];
    if (!ln_expect_shape(caches[0], "cos_cache", LN_SHAPE(batch, dims[2], row_size(caches[0])))) {
      return false;
    }
  }
  return output_rotated(call, split, &rotation, positions);
}

// ---- M-RoPE: a token has a position in time, height and width, and each pair follows one of them.

enum { POSITION_AXES = 3 };

typedef struct {
  rotary_params rotary;
  size_t sections[POSITION_AXES]; // how many pairs follow each position
  bool sections_interleaved;
  float scale;
} multimodal_params;

static bool configure_multimodal(ln_config *config, void *data) {
  multimodal_params *params = data;
  params->sections_interleaved = ln_attr_size(config, "mrope_layout", 0, 0, 1);
  params->scale = ln_attr_float(config, "scale", 1);
  const ln_tensor *sections = ln_attr_ints(config, "mrope_section");
  for (size_t i = 0; i < POSITION_AXES; i++) {
    int64_t pairs = sections && sections->count == POSITION_AXES ? ln_int_at(sections, i) : -1;
    if (pairs < 0 || pairs > INT32_MAX / POSITION_AXES)
      return ln_invalid("attribute 'mrope_section' must hold three sizes");
    params->sections[i] = (size_t)pairs;
  }
  return configure_rotary(config, &params->rotary);
}

static size_t position_axis_of(const multimodal_params *params, size_t pair) {
  const size_t *sections = params->sections;
  if (!params->sections_interleaved)
    return (size_t)(pair >= sections[0]) + (pair >= sections[0] + sections[1]);
  size_t axis = pair % POSITION_AXES;
  return pair / POSITION_AXES < sections[axis] ? axis : 0;
}

// Replaces the rotation's caches with scaled ones that have a row for each token.
static bool gather_token_rows(ln_call *call, ln_rotation *rotation, const ln_tensor *positions) {
  const multimodal_params *params = call->params;
  size_t tokens = positions->count / POSITION_AXES, pairs = rotation->pairs;
  ln_tensor *rows = ln_hold(call, ln_tensor_new(LN_INT32, LN_SHAPE(tokens, pairs)));
  if (!rows) return false;
  for (size_t i = 0; i < rows->count; i++) {
    int64_t row = ln_int_at(positions, position_axis_of(params, i % pairs) * tokens + i / pairs);
    if (!check_position(row, rotation->cosines->shape.dims[0], rotation)) return false;
    ((int32_t *)rows->data)[i] = (int32_t)row;
  }
  const ln_stage scale = {.kind = LN_STAGE_AFFINE, .alpha = params->scale, .beta = -0.0F};
  for (size_t i = 0; i < 2; i++) {
    ln_tensor *cache = call->in[2 + i], *gathered = ln_temporary(call, cache->type, &rows->shape);
    ln_gather_job job = {.selection = {.kind = LN_SELECT_ELEMENTS, .indices = rows},
                         .data = cache,
                         .output = gathered};
    if (!gathered || !ln_run_gather(call, &job)) return false;
    if (params->scale != 1 && (gathered = ln_as_type(call, gathered, LN_FLOAT32)))
      gathered = ln_apply_stages(call, &gathered, LN_STAGES(scale));
    *(i ? &rotation->sines : &rotation->cosines) = gathered;
  }
  return !ln_failed();
}

static bool multimodal_rotary_embedding(ln_call *call) {
  const multimodal_params *params = call->params;
  ln_tensor *positions = call->in[1];
  ln_rotation rotation;
  ln_tensor *x = describe_rotation(call, &rotation, call->in + 2, 2);
  if (!x || !check_rotation(&rotation, x->shape.dims, NULL)) return false;
  size_t batch = x->shape.dims[0], length = x->shape.dims[2], tokens = batch * length;
  if (!ln_expect_shape(positions, "position_ids", LN_SHAPE(POSITION_AXES, batch, length)))
    return false;
  size_t pairs = params->sections[0] + params->sections[1] + params->sections[2];
  if (pairs != rotation.pairs)
    return ln_reject("mrope_section adds up to %zu, expected %zu", pairs, rotation.pairs);
  // The three positions of a text token are equal, which makes this plain RoPE.
  bool is_plain = params->scale == 1;
  for (size_t i = tokens; i < positions->count; i++)
    is_plain &= ln_int_at(positions, i) == ln_int_at(positions, i - tokens);
  if (!is_plain && pairs && x->count)
    return gather_token_rows(call, &rotation, positions) &&
           output_rotated(call, x, &rotation, NULL);
  positions = ln_hold(call, ln_tensor_view(positions, LN_SHAPE(batch, length), NULL, 0));
  return positions && output_rotated(call, x, &rotation, positions);
}

#define ROTARY(in_domain, positions)                                                               \
  .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .on_host = LN_INPUT(positions),                \
  .as_found = ~LN_FIRST_INPUT, .domain = (in_domain), .variant = (in_domain),                      \
  .types = LN_NARROW_FLOATS, .strided = LN_FIRST_INPUT

LN_FAMILY(rotary,
          LN_OP(RotaryEmbedding, 23, LN_LATEST, "TTT|l", rotary_embedding, ROTARY(LN_ONNX, 3),
                LN_PARAMS(rotary_params, configure_rotary)),
          LN_OP(RotaryEmbedding, 1, LN_LATEST, "TlTT", rotary_embedding, ROTARY(LN_MICROSOFT, 1),
                LN_PARAMS(rotary_params, configure_rotary)),
          LN_OP(MRotaryEmbedding, 1, LN_LATEST, "TlTT", multimodal_rotary_embedding,
                ROTARY(LN_MICROSOFT, 1), LN_PARAMS(multimodal_params, configure_multimodal)));
