// com.microsoft's GroupQueryAttention: a decoder's attention, with its KV cache and rotary
// embedding. It reads the lengths on the host. In the usual case one attention job then rotates,
// appends to the cache and attends.
#include "device/jobs/norm.h"
#include "ops/transformer/attend.h"
#include "ops/transformer/kv_cache.h"
#include "ops/transformer/precision.h"
#include "ops/transformer/rotary.h"

enum {
  Q,
  K,
  V,
  PAST_KEY,
  PAST_VALUE,
  LAST_KEYS,
  TOTAL,
  COSINES,
  SINES,
  POSITIONS,
  BIAS,
  SINKS,
  KEY_SCALE,
  VALUE_SCALE,
  QUERY_NORM,
  KEY_NORM,
  QUERY_LENGTHS,
};
LN_SIGNATURE(
    group_query_inputs, [Q] = 'T', [K] = LN_OPTIONAL('T'), [V] = LN_OPTIONAL('T'),
    [PAST_KEY] = LN_OPTIONAL('U'), [PAST_VALUE] = LN_OPTIONAL('U'), [LAST_KEYS] = LN_OPTIONAL('i'),
    [TOTAL] = LN_OPTIONAL('i'), [COSINES] = LN_OPTIONAL('T'), [SINES] = LN_OPTIONAL('T'),
    [POSITIONS] = LN_OPTIONAL('l'), [BIAS] = LN_OPTIONAL('T'), [SINKS] = LN_OPTIONAL('T'),
    [KEY_SCALE] = LN_OPTIONAL('f'), [VALUE_SCALE] = LN_OPTIONAL('f'),
    [QUERY_NORM] = LN_OPTIONAL('T'), [KEY_NORM] = LN_OPTIONAL('T'),
    [QUERY_LENGTHS] = LN_OPTIONAL('i'));

typedef struct {
  size_t heads, key_heads;
  float scale;
  float epsilons[2]; // of the queries' norm, and the keys'
  ln_cache_format cache;
  bool rotates, interleaved, smooth;
  ln_attention_settings settings;
} group_query_params;

static bool configure_group_query(ln_config *config, void *data) {
  group_query_params *params = data;
  params->scale = ln_attr_nonzero_scale(config);
  params->rotates = ln_attr_int(config, "do_rotary", 0) == 1;
  params->interleaved = ln_attr_int(config, "rotary_interleaved", 0) == 1;
  params->smooth = ln_attr_int(config, "smooth_softmax", 0) == 1;
  ln_attention_settings *settings = &params->settings;
  settings->softcap = ln_attr_float(config, "softcap", 0);
  bool normalized = ln_attr_size(config, "qk_output", 0, 0, 2) == 2;
  settings->scores_stage = normalized ? LN_SCORES_NORMALIZED : LN_SCORES_MASKED;
  // The window counts the query's own position.
  int64_t window = ln_attr_int(config, "local_window_size", -1);
  settings->before = ln_attention_window_of(window > 0 ? window - 1 : -1);
  settings->after.limited = ln_attr_int(config, "causal", 1) != 0;
  float epsilon = ln_attr_float(config, "qk_norm_epsilon", 1e-6F);
  params->epsilons[Q] = ln_attr_float(config, "q_norm_epsilon", epsilon);
  params->epsilons[K] = ln_attr_float(config, "k_norm_epsilon", epsilon);
  params->heads = ln_require_head_count(config, "num_heads");
  params->key_heads = ln_require_head_count(config, "kv_num_heads");
  if (params->heads % params->key_heads) {
    return ln_invalid("%zu query heads cannot share %zu key heads", params->heads,
                      params->key_heads);
  }
  return ln_configure_cache(config, &params->cache);
}

static bool split_inputs(ln_call *call, ln_tensor *qkv[3]) {
  const group_query_params *params = call->params;
  ln_tensor **in = call->in;
  size_t counts[] = {params->heads, params->key_heads, params->key_heads};
  if (!in[K] != !in[V]) return ln_reject("key and value must come together");
  size_t all_heads = ln_size_add(counts[Q], 2 * counts[K]);
  ln_tensor *packed = in[K] ? NULL : ln_split_heads(call, in[Q], "query", all_heads);
  for (size_t i = Q, first = 0; i <= V; first += counts[i++]) {
    const char *name = i == Q ? "query" : i == K ? "key" : "value";
    if (!ln_expect_rank(in[i], name, 3, 3)) return false;
    qkv[i] = in[K] ? ln_split_heads(call, in[i], name, counts[i])
                   : ln_slice_axis(call, packed, 1, first, counts[i]);
    if (!qkv[i]) return false;
  }
  const size_t *dims = qkv[K]->shape.dims;
  return ln_expect_shape(qkv[K], "the key",
                         LN_SHAPE(qkv[Q]->shape.dims[0], dims[1], dims[2], dims[3])) &&
         ln_expect_shape(qkv[V], "the value",
                         LN_SHAPE(dims[0], dims[1], dims[2], qkv[V]->shape.dims[3]));
}

// Without query_seqlens, a sample that has fewer keys than there are queries is a first prompt,
// padded at its end.
static bool read_lengths(ln_call *call, ln_cache *cache, size_t queries, size_t added) {
  const ln_tensor *last_keys = call->in[LAST_KEYS], *lengths = call->in[QUERY_LENGTHS];
  if (!ln_expect_count(last_keys, "seqlens_k", cache->batch) ||
      !ln_expect_count(lengths, "query_seqlens", cache->batch)) {
    return false;
  }
  if (added != queries && (lengths || (cache->format->window && queries > 1))) {
    return ln_reject("key has %zu tokens, expected %zu", added, queries);
  }
  cache->spans = ln_scratch(call, cache->batch, sizeof *cache->spans);
  cache->steps = ln_scratch(call, cache->batch, sizeof *cache->steps);
  for (size_t i = 0; !ln_failed() && i < cache->batch; i++) {
    size_t keys;
    if (!ln_read_bounded(last_keys, "seqlens_k", i, 1, cache->total, &keys)) return false;
    size_t valid = ln_min(added, keys);
    if (lengths && !ln_read_bounded(lengths, "query_seqlens", i, 0, valid, &valid)) return false;
    cache->steps[i] = (ln_cache_step){.kept = keys - valid};
    cache->spans[i] = (ln_attention_span){
        .keys = keys, .position = lengths ? keys - valid + queries : ln_max(keys, queries)};
  }
  return !ln_failed();
}

// Divides each head of the queries and the keys by its root mean square, and weights it.
static bool normalize(ln_call *call, ln_tensor *qkv[3]) {
  ln_tensor **weights = call->in + QUERY_NORM;
  if (!weights[Q] != !weights[K])
    return ln_reject("q_norm_weight and k_norm_weight must come together");
  for (size_t i = Q; weights[Q] && i <= K; i++) {
    size_t size = qkv[i]->shape.dims[3];
    if (!ln_expect_count(weights[i], i == Q ? "q_norm_weight" : "k_norm_weight", size))
      return false;
    if (!qkv[i]->count) continue;
    ln_layer_norm_job job = {.x = ln_move_axis(call, qkv[i], 4, 1, 2),
                             .scale =
                                 ln_hold(call, ln_tensor_view(weights[i], LN_SHAPE(size), NULL, 0)),
                             .first_axis = 3,
                             .epsilon = ((const group_query_params *)call->params)->epsilons[i]};
    if (ln_failed() || !(job.result = ln_dense_result_like(call, job.x))) return false;
    if (!ln_run_layer_norm(call, &job) || !(qkv[i] = ln_move_axis(call, job.result, 4, 2, 1)))
      return false;
  }
  return true;
}

static bool plan_rotation(ln_call *call, ln_rotation *rotation, const ln_tensor *x,
                          const ln_cache *cache) {
  ln_tensor **in = call->in, *positions = in[POSITIONS];
  if (!in[COSINES] || !in[SINES]) return ln_reject("do_rotary needs cos_cache and sin_cache");
  if (!ln_expect_rank(in[COSINES], "cos_cache", 2, 2)) return false;
  // A first prompt counts up from the first position, whatever the others are.
  if (positions && positions->count && !in[QUERY_LENGTHS] && cache->total == in[Q]->shape.dims[1]) {
    if (!(positions = ln_hold(call, ln_tensor_view(positions, LN_SHAPE(1), NULL, 0)))) return false;
  }
  *rotation = (ln_rotation){.cosines = in[COSINES],
                            .sines = in[SINES],
                            .pairs = in[COSINES]->shape.dims[1],
                            .interleaved = ((const group_query_params *)call->params)->interleaved};
  return ln_locate_tokens(call, rotation, x, positions, cache->spans);
}

// Rotates the queries and the keys, and adds to the cache; the job does what it can of that. It may
// keep `rotation`.
static bool take_step(ln_call *call, ln_attention_job *job, ln_tensor *qkv[3], ln_cache *cache,
                      ln_rotation *rotation, ln_tensor **bias) {
  const group_query_params *params = call->params;
  bool slides = !*bias && ln_cache_slides(call, cache, qkv[K]);
  bool appends = slides || ln_cache_appends(cache, qkv[K]);
  if (params->rotates) {
    if (!plan_rotation(call, rotation, qkv[Q], cache)) return false;
    const size_t *dims = qkv[Q]->shape.dims;
    if (appends && rotation->pairs && !rotation->rows && qkv[K]->shape.dims[2] == dims[2]) {
      job->rotation = rotation;
    } else if (!(qkv[Q] = ln_rotated(call, qkv[Q], rotation, false)) ||
               (qkv[K]->count && !(plan_rotation(call, rotation, qkv[K], cache) &&
                                   (qkv[K] = ln_rotated(call, qkv[K], rotation, false))))) {
      return false;
    }
  }
  if (slides) job->spans = NULL; // every sample attends to all the rows that the cache holds
  if (appends) {
    return ln_attend_with_past(call, job, qkv[Q], qkv[K], qkv[V], cache->past, params->scale) &&
           (!slides || ln_evict_from_presents(call, params->cache.window));
  }
  for (size_t i = 0; i < 2; i++)
    job->kv_scales[i] = params->cache.scalings[i] ? cache->scales[i] : NULL;
  return ln_advance_cache(call, cache, qkv + K, bias) &&
         ln_attend_heads(job, qkv[Q], qkv[K], qkv[V], params->scale);
}

static bool group_query_attention(ln_call *call) {
  const group_query_params *params = call->params;
  ln_tensor **in = call->in, *qkv[3];
  if (!in[LAST_KEYS] || !in[TOTAL])
    return ln_reject("seqlens_k or total_sequence_length is missing");
  ln_cache cache = {.format = &params->cache, .past = in + PAST_KEY, .scales = in + KEY_SCALE};
  if (!split_inputs(call, qkv) || !ln_expect_count(in[TOTAL], "total_sequence_length", 1) ||
      !ln_read_bounded(in[TOTAL], "total_sequence_length", 0, 0, INT32_MAX, &cache.total) ||
      !ln_expect_count(in[SINKS], "head_sink", params->heads)) {
    return false;
  }
  cache.batch = qkv[Q]->shape.dims[0];
  if (!read_lengths(call, &cache, qkv[Q]->shape.dims[2], qkv[K]->shape.dims[2]) ||
      !normalize(call, qkv)) {
    return false;
  }
  ln_attention_job job = {.settings = params->settings, .spans = cache.spans, .sinks = in[SINKS]};
  if (params->smooth && !in[SINKS]) {
    job.sinks = ln_hold(call, ln_tensor_new(LN_FLOAT32, LN_SHAPE(1)));
    if (!ln_fill_with_zeros(call, job.sinks)) return false;
  }
  ln_rotation rotation;
  ln_tensor *bias = in[BIAS];
  return take_step(call, &job, qkv, &cache, &rotation, &bias) &&
         ln_attend_mask(&job, bias, "attention_bias") && ln_attend_to_outputs(call, &job, true, 3);
}

LN_FAMILY(group_query_attention,
          LN_OP(GroupQueryAttention, 1, LN_LATEST, group_query_inputs, group_query_attention,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(LAST_KEYS) | LN_INPUT(TOTAL) | LN_INPUT(POSITIONS) |
                           LN_INPUT(QUERY_LENGTHS),
                .as_found = LN_INPUT(PAST_KEY) | LN_INPUT(PAST_VALUE) | LN_INPUT(COSINES) |
                            LN_INPUT(SINES),
                .domain = LN_MICROSOFT, .outputs = 4, .types = LN_NARROW_FLOATS,
                .second_types = LN_NARROW_FLOATS | LN_QUANTIZED_KV_TYPES,
                .strided = LN_INPUT(Q) | LN_INPUT(K) | LN_INPUT(V) | LN_INPUT(BIAS) |
                           LN_INPUT(PAST_KEY) | LN_INPUT(PAST_VALUE),
                LN_PARAMS(group_query_params, configure_group_query)));
