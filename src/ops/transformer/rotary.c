// RotaryEmbedding, of the standard and of com.microsoft.
#include "ops/transformer/rotary.h"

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

bool ln_locate_tokens(ln_call *call, ln_rotation *rotation, const ln_tensor *x,
                      const ln_tensor *positions, const ln_attention_span *spans) {
  if (!check_rotation(rotation, x->shape.dims, positions)) return false;
  if (!rotation->pairs || !x->count) return true;
  size_t length = x->shape.dims[2], tokens = x->shape.dims[0] * length;
  size_t rows = rotation->cosines->count / row_size(rotation->cosines);
  bool counts_up = true;
  for (size_t token = 0; token < tokens; token++) {
    int64_t position = position_of(token, length, positions, spans, rows);
    if (position < 0 || position >= (int64_t)rows) {
      return ln_reject("position %lld is outside cos_cache %s", (long long)position,
                       LN_SHOW(&rotation->cosines->shape));
    }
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
  size_t heads, turned;
  bool interleaved;
} rotary_params;

static bool configure_rotary(ln_config *config, void *params) {
  *(rotary_params *)params =
      (rotary_params){ln_attr_size(config, "num_heads", 0, 0, INT32_MAX),
                      ln_attr_size(config, "rotary_embedding_dim", 0, 0, INT32_MAX),
                      ln_attr_int(config, "interleaved", 0) != 0};
  return true;
}

static bool rotary_embedding(ln_call *call) {
  const rotary_params *params = call->params;
  bool microsoft = call->variant == LN_MICROSOFT;
  ln_tensor *x = call->in[0], **caches = call->in + (microsoft ? 2 : 1);
  ln_rotation rotation = {caches[0], caches[1], .interleaved = params->interleaved};
  const ln_tensor *positions = call->in[microsoft ? 1 : 3];
  size_t cache_rank = positions ? 2 : 3, heads = params->heads;
  if (!ln_expect_rank(caches[0], "cos_cache", cache_rank, cache_rank)) return false;
  bool merged = x->shape.rank == 3;
  if (microsoft && merged && !heads) heads = x->shape.dims[2] / ln_max(2 * row_size(caches[0]), 1);
  ln_tensor *split = ln_split_heads(call, x, "the input", heads);
  if (!split) return false;
  const size_t *dims = split->shape.dims;
  rotation.pairs = (params->turned ? params->turned : dims[3]) / 2;
  if (!positions) {
    size_t batch = caches[0]->shape.dims[0] == 1 ? 1 : dims[0];
    if (!ln_expect_shape(caches[0], "cos_cache", LN_SHAPE(batch, dims[2], row_size(caches[0])))) {
      return false;
    }
  }
  if (!ln_locate_tokens(call, &rotation, split, positions, NULL)) return false;
  ln_tensor *y = ln_rotated(call, split, &rotation, merged);
  return y && ln_output_take(call, 0, ln_tensor_view(y, &x->shape, NULL, 0));
}

#define ROTARY(in_domain, first, signature, positions)                                             \
  LN_OP(RotaryEmbedding, first, LN_LATEST, signature, rotary_embedding,                            \
        .flags = LN_WIDEN_HALVES | LN_ON_ANY_DEVICE, .on_host = LN_INPUT(positions),               \
        .as_found = ~LN_FIRST_INPUT, .domain = (in_domain), .variant = (in_domain),                \
        .types = LN_NARROW_FLOATS, .strided = LN_FIRST_INPUT,                                      \
        LN_PARAMS(rotary_params, configure_rotary))

LN_FAMILY(rotary, ROTARY(LN_ONNX, 23, "TTT|l", 3), ROTARY(LN_MICROSOFT, 1, "TlTT", 1));
