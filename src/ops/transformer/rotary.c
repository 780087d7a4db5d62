// RotaryEmbedding, of the standard and of com.microsoft.
#include "ops/transformer/rotary.h"

#include "device/cpu/move/convert.h"
#include "device/cpu/sequence/rotary.h"
#include "ops/transformer/heads.h"
#include "ops/transformer/precision.h"

static size_t row_size(const ln_tensor *cache) { return cache->shape.dims[cache->shape.rank - 1]; }

static bool check_rotation(const ln_rotation *rotation, const size_t *dims) {
  const ln_tensor *cosines = rotation->cosines, *positions = rotation->positions;
  if (!ln_expect_shape(rotation->sines, "sin_cache", &cosines->shape)) return false;
  if (rotation->pairs > row_size(cosines) || rotation->pairs > dims[3] / 2) {
    return ln_reject("cannot turn %zu pairs in heads of size %zu with cos_cache %s",
                     rotation->pairs, dims[3], LN_SHOW(&cosines->shape));
  }
  return !positions || positions->count == 1 ||
         ln_shape_equal(&positions->shape, LN_SHAPE(1, dims[2])) ||
         ln_expect_shape(positions, "position_ids", LN_SHAPE(dims[0], dims[2]));
}

// Reads the cosines, then the sines, of one token. Only these few are converted, of a long cache.
static bool read_angles(const ln_rotation *rotation, size_t token, size_t length, float *angles) {
  const ln_tensor *positions = rotation->positions;
  size_t size = row_size(rotation->cosines), rows = rotation->cosines->count / size;
  int64_t position;
  if (positions) {
    position = ln_int_at(positions, token % positions->count);
    if (positions->count == 1 && position >= 0 && position < INT32_MAX) position += token % length;
  } else if (rotation->spans) {
    position = ln_max(rotation->spans[token / length].position, length) - length + token % length;
  } else {
    position = token % rows;
  }
  if (position < 0 || position >= (int64_t)rows) {
    return ln_reject("position %lld is outside cos_cache %s", (long long)position,
                     LN_SHOW(&rotation->cosines->shape));
  }
  for (size_t i = 0; i < 2; i++) {
    const ln_tensor *cache = i ? rotation->sines : rotation->cosines;
    const char *row = (char *)cache->data + (size_t)position * size * ln_type_size(cache->type);
    ln_convert(angles + i * rotation->pairs, LN_FLOAT32, row, cache->type, rotation->pairs);
  }
  return true;
}

ln_tensor *ln_rotated(ln_call *call, ln_tensor *x, const ln_rotation *rotation, bool merged) {
  if (!x || !check_rotation(rotation, x->shape.dims)) return NULL;
  if (x->type != LN_FLOAT32 && !(x = ln_as_type(call, x, LN_FLOAT32))) return NULL;
  const size_t *dims = x->shape.dims, order[] = {0, merged ? 2 : 1, merged ? 1 : 2, 3};
  ln_tensor *y = ln_hold(call, ln_tensor_new_ordered(LN_FLOAT32, &x->shape, order));
  size_t pairs = x->count ? rotation->pairs : 0, length = dims[2];
  float *angles = ln_scratch(call, pairs, 2 * sizeof *angles);
  if (!y || !angles) return NULL;
  ln_tensor_copy(y, x);
  ptrdiff_t strides[4];
  ln_tensor_strides(y, strides);
  for (size_t token = 0; pairs && token < dims[0] * length; token++) {
    if (!read_angles(rotation, token, length, angles)) return NULL;
    float *first = (float *)y->data + token / length * (size_t)strides[0] +
                   token % length * (size_t)strides[2];
    for (size_t head = 0; head < dims[1]; head++) {
      ln_rotate_pairs(first + head * (size_t)strides[1], angles, angles + pairs, pairs,
                      rotation->interleaved);
    }
  }
  return y;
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
  ln_rotation rotation = {caches[0], caches[1], .interleaved = params->interleaved,
                          .positions = call->in[microsoft ? 1 : 3]};
  size_t cache_rank = rotation.positions ? 2 : 3, heads = params->heads;
  if (!ln_expect_rank(caches[0], "cos_cache", cache_rank, cache_rank)) return false;
  bool merged = x->shape.rank == 3;
  if (microsoft && merged && !heads) heads = x->shape.dims[2] / ln_max(2 * row_size(caches[0]), 1);
  ln_tensor *split = ln_split_heads(call, x, "the input", heads);
  if (!split) return false;
  const size_t *dims = split->shape.dims;
  rotation.pairs = (params->turned ? params->turned : dims[3]) / 2;
  if (!rotation.positions) {
    size_t batch = caches[0]->shape.dims[0] == 1 ? 1 : dims[0];
    if (!ln_expect_shape(caches[0], "cos_cache", LN_SHAPE(batch, dims[2], row_size(caches[0])))) {
      return false;
    }
  }
  ln_tensor *y = ln_rotated(call, split, &rotation, merged);
  return y && ln_output_take(call, 0, ln_tensor_view(y, &x->shape, NULL, 0));
}

#define ROTARY(in_domain, first, signature)                                                        \
  LN_OP(RotaryEmbedding, first, LN_LATEST, signature, rotary_embedding, .flags = LN_WIDEN_HALVES,  \
        .as_found = ~LN_FIRST_INPUT, .domain = (in_domain), .variant = (in_domain),                \
        .types = LN_NARROW_FLOATS, .strided = LN_FIRST_INPUT,                                      \
        LN_PARAMS(rotary_params, configure_rotary))

LN_FAMILY(rotary, ROTARY(LN_ONNX, 23, "TTT|l"), ROTARY(LN_MICROSOFT, 1, "TlTT"));
