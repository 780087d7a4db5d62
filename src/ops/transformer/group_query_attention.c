// com.microsoft's GroupQueryAttention: a decoder's attention, with its cache and rotary embedding.
#include <string.h>

#include "ops/transformer/attend.h"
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
  FIRST_UNSUPPORTED = KEY_SCALE
};
LN_SIGNATURE(
    group_query_inputs, [Q] = 'T', [K] = LN_OPTIONAL('T'), [V] = LN_OPTIONAL('T'),
    [PAST_KEY] = LN_OPTIONAL('T'), [PAST_VALUE] = LN_OPTIONAL('T'), [LAST_KEYS] = LN_OPTIONAL('i'),
    [TOTAL] = LN_OPTIONAL('i'), [COSINES] = LN_OPTIONAL('T'), [SINES] = LN_OPTIONAL('T'),
    [POSITIONS] = LN_OPTIONAL('l'), [BIAS] = LN_OPTIONAL('T'), [SINKS] = LN_OPTIONAL('T'),
    [KEY_SCALE] = LN_OPTIONAL('a'), [VALUE_SCALE] = LN_OPTIONAL('a'),
    [QUERY_NORM] = LN_OPTIONAL('a'), [KEY_NORM] = LN_OPTIONAL('a'),
    [QUERY_LENGTHS] = LN_OPTIONAL('a'));

typedef struct {
  size_t heads, key_heads;
  float scale;
  bool rotates, interleaved, smooth;
  ln_attention settings;
} group_query_params;

static bool configure_group_query(ln_config *config, void *data) {
  group_query_params *params = data;
  params->scale = ln_attr_nonzero_scale(config);
  params->rotates = ln_attr_int(config, "do_rotary", 0) == 1;
  params->interleaved = ln_attr_int(config, "rotary_interleaved", 0) == 1;
  params->smooth = ln_attr_int(config, "smooth_softmax", 0) == 1;
  ln_attention *settings = &params->settings;
  settings->softcap = ln_attr_float(config, "softcap", 0);
  bool normalized = ln_attr_size(config, "qk_output", 0, 0, 2) == 2;
  settings->scores_stage = normalized ? LN_SCORES_NORMALIZED : LN_SCORES_MASKED;
  // The window counts the query's own position.
  int64_t window = ln_attr_int(config, "local_window_size", -1);
  settings->before = ln_reach_of(window > 0 ? window - 1 : -1);
  settings->after.limited = ln_attr_int(config, "causal", 1) != 0;
  return ln_require_head_counts(config, "num_heads", &params->heads, &params->key_heads) &&
         ln_refuse_attribute(config, "sliding_window_cache", 0) &&
         ln_refuse_attribute(config, "kv_cache_bit_width", 0);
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

// A sample that has fewer keys than there are queries is a first prompt, padded at its end.
static const ln_attention_span *read_spans(ln_call *call, size_t batch, size_t queries,
                                           size_t total) {
  if (!ln_expect_count(call->in[LAST_KEYS], "seqlens_k", batch)) return NULL;
  ln_attention_span *spans = ln_scratch(call, batch, sizeof *spans);
  for (size_t i = 0; spans && i < batch; i++) {
    if (!ln_read_bounded(call->in[LAST_KEYS], "seqlens_k", i, 1, total, &spans[i].keys))
      return NULL;
    spans[i].position = ln_max(spans[i].keys, queries);
  }
  return spans;
}

// Makes the present keys or values: for each sample its past, then `added`, then zeros. Returns the
// first `total` of them.
static ln_tensor *update_cache(ln_call *call, size_t which, ln_tensor *added,
                               const ln_attention_span *spans, size_t total) {
  const ln_tensor *past = call->in[which == K ? PAST_KEY : PAST_VALUE];
  ln_type type = (past ? past : call->in[Q])->type;
  if (!added || !(added = ln_as_type(call, added, type))) return NULL;
  ln_shape shape = added->shape;
  size_t length = shape.dims[2], held = past && past->shape.rank == 4 ? past->shape.dims[2] : 0;
  shape.dims[2] = held;
  if (!ln_expect_shape(past, "the past", &shape)) return NULL;
  size_t room = shape.dims[2] = ln_max(ln_max(held, total), length);
  ln_tensor *present = ln_output(call, which, type, &shape);
  size_t row = shape.dims[3] * ln_type_size(type);
  for (size_t head = 0; present && head * room * shape.dims[3] < present->count; head++) {
    size_t kept = ln_max(spans[head / shape.dims[1]].keys, length) - length;
    if (kept > held) {
      ln_error_set(LN_RUN_FAILED, "seqlens_k needs a past of %zu, which has only %zu", kept, held);
      return NULL;
    }
    char *to = (char *)present->data + head * room * row;
    if (kept) memcpy(to, (char *)past->data + head * held * row, kept * row);
    memcpy(to + kept * row, (char *)added->data + head * length * row, length * row);
    memset(to + (kept + length) * row, 0, (room - kept - length) * row);
  }
  return ln_slice_axis(call, present, 2, 0, total);
}

static bool rotate(ln_call *call, ln_tensor *qkv[3], const ln_attention_span *spans) {
  ln_tensor **in = call->in;
  if (!in[COSINES] || !in[SINES]) return ln_reject("do_rotary needs cos_cache and sin_cache");
  if (!ln_expect_rank(in[COSINES], "cos_cache", 2, 2)) return false;
  ln_rotation rotation = {in[COSINES],
                          in[SINES],
                          in[COSINES]->shape.dims[1],
                          ((const group_query_params *)call->params)->interleaved,
                          in[POSITIONS],
                          spans};
  qkv[Q] = ln_rotated(call, qkv[Q], &rotation, false);
  if (qkv[K]->count) qkv[K] = ln_rotated(call, qkv[K], &rotation, false);
  return qkv[Q] && qkv[K];
}

static bool group_query_attention(ln_call *call) {
  const group_query_params *params = call->params;
  ln_tensor **in = call->in, *qkv[3];
  if (!ln_refuse_inputs(call, FIRST_UNSUPPORTED)) return false;
  if (!in[LAST_KEYS] || !in[TOTAL])
    return ln_reject("seqlens_k or total_sequence_length is missing");
  size_t total;
  if (!split_inputs(call, qkv) || !ln_expect_count(in[TOTAL], "total_sequence_length", 1) ||
      !ln_read_bounded(in[TOTAL], "total_sequence_length", 0, 0, INT32_MAX, &total) ||
      !ln_expect_count(in[SINKS], "head_sink", params->heads)) {
    return false;
  }
  const size_t *dims = qkv[Q]->shape.dims;
  ln_attending attending = {.job = params->settings,
                            .spans = read_spans(call, dims[0], dims[2], total),
                            .sinks = in[SINKS]};
  if (!attending.spans || (params->rotates && !rotate(call, qkv, attending.spans))) return false;
  float zero = 0;
  const ln_tensor smoothing = {.type = LN_FLOAT32, .count = 1, .data = &zero};
  if (params->smooth && !in[SINKS]) attending.sinks = &smoothing;
  ln_tensor *k = update_cache(call, K, qkv[K], attending.spans, total);
  ln_tensor *v = update_cache(call, V, qkv[V], attending.spans, total);
  return ln_attend_heads(&attending, qkv[Q], k, v, params->scale) &&
         ln_attend_mask(&attending, in[BIAS], "attention_bias") &&
         ln_attend_to_outputs(call, &attending, true, 3);
}

LN_FAMILY(group_query_attention,
          LN_OP(GroupQueryAttention, 1, LN_LATEST, group_query_inputs, group_query_attention,
                .flags = LN_WIDEN_HALVES,
                .as_found = LN_INPUT(PAST_KEY) | LN_INPUT(PAST_VALUE) | LN_INPUT(COSINES) |
                            LN_INPUT(SINES),
                .domain = LN_MICROSOFT, .outputs = 4, .types = LN_NARROW_FLOATS,
                .strided = LN_INPUT(Q) | LN_INPUT(K) | LN_INPUT(V) | LN_INPUT(BIAS),
                LN_PARAMS(group_query_params, configure_group_query)));
