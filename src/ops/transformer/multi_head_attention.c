// com.microsoft's MultiHeadAttention and DecoderMaskedMultiHeadAttention, and its Attention and
// QAttention, which also project the input to Q, K and V. Each unpacks its inputs into views by
// head, and runs one attention job.
#include "ops/linear/integer.h"
#include "ops/linear/plain_matmul.h"
#include "ops/movement/views.h"
#include "ops/transformer/attend.h"
#include "ops/transformer/precision.h"

typedef struct {
  size_t heads;
  float scale, masked_score;
  bool causal, shares_buffer;
  const ln_tensor *hidden_sizes;
} multi_head_params;

static bool configure_multi_head(ln_config *config, void *data) {
  multi_head_params *params = data;
  params->heads = ln_require_head_count(config, "num_heads");
  params->scale = ln_attr_nonzero_scale(config);
  params->masked_score = ln_attr_float(config, "mask_filter_value", -10000);
  params->causal = ln_attr_int(config, "unidirectional", 0) == 1;
  params->shares_buffer = ln_attr_int(config, "past_present_share_buffer", 0) != 0;
  params->hidden_sizes = ln_attr_ints(config, "qkv_hidden_sizes");
  return true;
}

static bool configure_projecting(ln_config *config, void *data) {
  return configure_multi_head(config, data) && ln_refuse_attribute(config, "do_rotary", 0) &&
         ln_refuse_attribute(config, "past_present_share_buffer", 0);
}

// The mask has a flag for each key or for each query and key. Or it lists the end of each sample's
// keys, and then perhaps their starts.
static bool add_padding_mask(ln_call *call, ln_attention_job *job, const ln_tensor *mask) {
  // A flag that is the same for all keys changes no weight. Exporters write one for "no mask".
  if (!mask || (mask->shape.rank == 2 && mask->shape.dims[1] == 1)) return true;
  const size_t *dims = job->scores_shape.dims;
  size_t batch = dims[0], keys = dims[3], rank = mask->shape.rank, rows = rank == 3 ? dims[2] : 1;
  bool has_starts = mask->count == 2 * batch;
  if (rank == 1
          ? !has_starts && mask->count != 3 * batch + 2 && !ln_expect_count(mask, "the mask", batch)
          : !ln_expect_shape(mask, "the mask",
                             rank == 3 ? LN_SHAPE(batch, rows, keys) : LN_SHAPE(batch, keys))) {
    return false;
  }
  ln_tensor *added = ln_hold(call, ln_tensor_new(LN_FLOAT32, LN_SHAPE(batch, 1, rows, keys)));
  if (!added) return false;
  float masked_score = ((const multi_head_params *)call->params)->masked_score;
  for (size_t i = 0; i < added->count; i++) {
    int64_t key = (int64_t)(i % keys);
    bool kept = rank > 1 ? ln_int_at(mask, i) > 0
                         : key < ln_int_at(mask, i / keys) &&
                               (!has_starts || key >= ln_int_at(mask, batch + i / keys));
    ((float *)added->data)[i] = kept ? 0 : masked_score;
  }
  return ln_attend_mask(job, added, "the mask");
}

static bool finish(ln_call *call, ln_attention_job *job, const ln_tensor *padding, ln_tensor *bias,
                   size_t scores_output) {
  const multi_head_params *params = call->params;
  job->settings.after.limited = params->causal && job->scores_shape.dims[2] > 1;
  job->settings.scores_stage = LN_SCORES_MASKED;
  return ln_attend_mask(job, bias, "attention_bias") && add_padding_mask(call, job, padding) &&
         ln_attend_to_outputs(call, job, true, scores_output);
}

// ---- MultiHeadAttention

// Part `index` of [batch, length, heads, parts, size], as [batch, heads, length, size].
static ln_tensor *unpack(ln_call *call, ln_tensor *packed, size_t parts, size_t index) {
  if (!ln_expect_rank(packed, "a packed input", 5, 5)) return NULL;
  const size_t *dims = packed->shape.dims;
  if (!ln_expect_shape(packed, "a packed input",
                       LN_SHAPE(dims[0], dims[1], dims[2], parts, dims[4]))) {
    return NULL;
  }
  ptrdiff_t from[5];
  ln_tensor_strides(packed, from);
  ptrdiff_t strides[] = {from[0], from[2], from[1], from[4]};
  return ln_hold(call, ln_tensor_view(packed, LN_SHAPE(dims[0], dims[2], dims[1], dims[4]), strides,
                                      (ptrdiff_t)index * from[3]));
}

// Adds to [batch, heads, length, size] the part of `bias` that starts at `first`.
static ln_tensor *add_bias(ln_call *call, ln_tensor *x, ln_tensor *bias, size_t first) {
  if (!x->count) return x;
  const ln_shape *shape = LN_SHAPE(x->shape.dims[1], 1, x->shape.dims[3]);
  ln_tensor *terms[] = {x, ln_hold(call, ln_tensor_view(bias, shape, NULL, (ptrdiff_t)first))};
  return terms[1] ? ln_apply_stages(call, terms, LN_STAGES({.kind = LN_STAGE_ADD})) : NULL;
}

enum {
  Q,
  K,
  V,
  QKV_BIAS,
  KEY_PADDING,
  SCORE_BIAS,
  PAST_KEY,
  PAST_VALUE,
  PAST_LENGTH,
  CACHE_INDIRECTION
};
LN_SIGNATURE(
    multi_head_inputs, [Q] = 'T', [K] = LN_OPTIONAL('T'), [V] = LN_OPTIONAL('T'),
    [QKV_BIAS] = LN_OPTIONAL('T'), [KEY_PADDING] = LN_OPTIONAL('i'),
    [SCORE_BIAS] = LN_OPTIONAL('T'), [PAST_KEY] = LN_OPTIONAL('T'), [PAST_VALUE] = LN_OPTIONAL('T'),
    [PAST_LENGTH] = LN_OPTIONAL('i'), [CACHE_INDIRECTION] = LN_OPTIONAL('i'));

static bool attend_inputs(ln_call *call, ln_tensor *const *in) {
  const multi_head_params *params = call->params;
  ln_tensor *qkv[3];
  if (in[V] && !in[K]) return ln_reject("value needs key");
  // The last input that is given holds those after it too.
  size_t last = in[V] ? V : in[K] ? K : Q, starts[4] = {0};
  for (size_t i = Q; i <= V; i++) {
    const char *name = i == Q ? "query" : i == K ? "key" : "value";
    qkv[i] = i < last || last == V ? ln_split_heads(call, in[i], name, params->heads)
                                   : unpack(call, in[last], V + 1 - last, i - last);
    if (!qkv[i]) return false;
    starts[i + 1] = ln_size_add(starts[i], qkv[i]->shape.dims[1] * qkv[i]->shape.dims[3]);
  }
  if (!ln_expect_count(in[QKV_BIAS], "bias", starts[3])) return false;
  for (size_t i = Q; in[QKV_BIAS] && i <= V; i++) {
    // Keys and values that come split into heads are a cache, with the bias already in it.
    if (in[i] && in[i]->shape.rank == 4) continue;
    if (!(qkv[i] = add_bias(call, qkv[i], in[QKV_BIAS], starts[i]))) return false;
  }
  // Cross-attention has no past, and all beams have the same keys.
  bool has_past = in[PAST_KEY] && in[PAST_VALUE];
  if (has_past && in[CACHE_INDIRECTION] && !in[PAST_LENGTH]) {
    return ln_reject("cache_indirection needs past_sequence_length");
  }
  ln_attention_job job = {0};
  return (has_past && in[PAST_LENGTH]
              ? ln_attend_with_buffer(call, &job, qkv, in + PAST_KEY, in[PAST_LENGTH],
                                      in[CACHE_INDIRECTION], params->scale)
              : ln_attend_with_past(call, &job, qkv[Q], qkv[K], qkv[V], in + PAST_KEY,
                                    params->scale)) &&
         finish(call, &job, in[KEY_PADDING], in[SCORE_BIAS], 3);
}

static bool multi_head_attention(ln_call *call) { return attend_inputs(call, call->in); }

// ---- DecoderMaskedMultiHeadAttention: the same, with its inputs in another order

enum {
  DECODER_MASK = V + 1,
  DECODER_SCORE_BIAS,
  DECODER_PAST_KEY,
  DECODER_PAST_VALUE,
  DECODER_PAST_LENGTH,
  BEAM_WIDTH,
  BEAMS,
  DECODER_BIAS
};
LN_SIGNATURE(decoder_inputs, [Q] = 'T', [K] = LN_OPTIONAL('T'), [V] = LN_OPTIONAL('T'),
             [DECODER_MASK] = LN_OPTIONAL('i'), [DECODER_SCORE_BIAS] = LN_OPTIONAL('T'),
             [DECODER_PAST_KEY] = LN_OPTIONAL('T'), [DECODER_PAST_VALUE] = LN_OPTIONAL('T'),
             [DECODER_PAST_LENGTH] = LN_OPTIONAL('i'), [BEAM_WIDTH] = LN_OPTIONAL('i'),
             [BEAMS] = LN_OPTIONAL('i'), [DECODER_BIAS] = LN_OPTIONAL('T'));

static bool decoder_masked_attention(ln_call *call) {
  static const uint8_t sources[] = {Q,
                                    K,
                                    V,
                                    DECODER_BIAS,
                                    DECODER_MASK,
                                    DECODER_SCORE_BIAS,
                                    DECODER_PAST_KEY,
                                    DECODER_PAST_VALUE,
                                    DECODER_PAST_LENGTH,
                                    BEAMS};
  const multi_head_params *params = call->params;
  ln_tensor *in[LN_COUNT_OF(sources)], *query = call->in[Q], *beams = call->in[BEAMS];
  for (size_t i = 0; i < LN_COUNT_OF(in); i++) in[i] = call->in[sources[i]];
  int64_t width = 1;
  if (!ln_expect_rank(query, "query", 3, 3) || !ln_expect_rank(beams, "cache_indirection", 3, 3) ||
      !ln_read_int(call->in[BEAM_WIDTH], "beam_width", &width)) {
    return false;
  }
  if (in[PAST_KEY] && width != (beams ? (int64_t)beams->shape.dims[1] : 1)) {
    return ln_reject("beam_width is %lld, and needs a cache_indirection to match",
                     (long long)width);
  }
  if (in[PAST_KEY] && params->shares_buffer != (in[PAST_LENGTH] != NULL)) {
    return ln_reject("past_present_share_buffer and past_sequence_length must come together");
  }
  if (!in[K] && !in[V]) {
    size_t size = query->shape.dims[2] / 3;
    if (!ln_split_heads(call, query, "query", ln_size_mul(3, params->heads))) return false;
    for (size_t i = Q; i <= V; i++) in[i] = ln_slice_axis(call, query, 2, i * size, size);
  }
  return !ln_failed() && attend_inputs(call, in);
}

// ---- Attention

enum { INPUT, WEIGHTS, BIAS, PADDING, PAST, ATTENTION_BIAS };

static bool pack_attention(ln_call *call) { return ln_pack_matrix(call, WEIGHTS, false); }

static bool check_projection(ln_tensor *const *in) {
  if (!ln_expect_rank(in[INPUT], "input", 3, 3) || !ln_expect_rank(in[WEIGHTS], "weights", 2, 2)) {
    return false;
  }
  size_t n = in[WEIGHTS]->shape.dims[1];
  return ln_expect_shape(in[WEIGHTS], "weights", LN_SHAPE(in[INPUT]->shape.dims[2], n)) &&
         ln_expect_shape(in[BIAS], "bias", LN_SHAPE(n));
}

// `projected` has Q, K and V side by side along its last axis.
static bool split_projection(ln_call *call, ln_tensor *projected, ln_tensor *qkv[3]) {
  const multi_head_params *params = call->params;
  if (!projected || !ln_expect_count(params->hidden_sizes, "qkv_hidden_sizes", 3)) return false;
  size_t first = 0, all = projected->shape.dims[2];
  for (size_t i = 0; i < 3; i++) {
    size_t size = all / 3;
    if (params->hidden_sizes &&
        !ln_read_bounded(params->hidden_sizes, "qkv_hidden_sizes", i, 0, all - first, &size)) {
      return false;
    }
    ln_tensor *part = ln_slice_axis(call, projected, 2, first, size);
    if (!(qkv[i] = ln_split_heads(call, part, "a projection", params->heads))) return false;
    first += size;
  }
  return first == all || ln_reject("weights has %zu columns, expected %zu", all, first);
}

// The past and the present stack the keys and the values: [2, batch, heads, length, size].
static bool update_stacked_cache(ln_call *call, ln_tensor *past, ln_tensor *qkv[3]) {
  ln_shape shape = qkv[1]->shape;
  const size_t *dims = shape.dims;
  if (!ln_expect_shape(qkv[2], "the value", &shape)) return false;
  ptrdiff_t strides[5] = {(ptrdiff_t)(dims[1] * dims[3])};
  ln_tensor_strides(qkv[1], strides + 1);
  ln_tensor *added = ln_hold(
      call, ln_tensor_view(qkv[1], LN_SHAPE(2, dims[0], dims[1], dims[2], dims[3]), strides, 0));
  ln_tensor *present = ln_output_share(call, 1, ln_append_to_past(call, past, added, 3));
  if (!present) return false;
  shape.dims[2] = present->shape.dims[3];
  for (size_t i = 0; i < 2; i++) {
    ln_tensor *half = ln_slice_axis(call, present, 0, i, 1);
    if (!half || !(qkv[1 + i] = ln_hold(call, ln_tensor_reshaped(half, &shape)))) return false;
  }
  return true;
}

static bool attend_projection(ln_call *call, ln_tensor *projected, const ln_tensor *padding,
                              ln_tensor *past, ln_tensor *bias) {
  ln_tensor *qkv[3];
  ln_attention_job job = {0};
  return split_projection(call, projected, qkv) &&
         (!(past || ln_wants(call, 1)) || update_stacked_cache(call, past, qkv)) &&
         ln_attend_heads(&job, qkv[0], qkv[1], qkv[2],
                         ((const multi_head_params *)call->params)->scale) &&
         finish(call, &job, padding, bias, 0);
}

static bool projected_attention(ln_call *call) {
  ln_tensor **in = call->in;
  return check_projection(in) &&
         attend_projection(call, ln_matmul(call, in[INPUT], in[WEIGHTS], false, in[BIAS]),
                           in[PADDING], in[PAST], in[ATTENTION_BIAS]);
}

// ---- QAttention: the same, with an 8-bit input and weights

static bool pack_quantized(ln_call *call) { return ln_integer_pack_matrix(call, WEIGHTS, false); }

enum { INPUT_SCALE = BIAS + 1, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, CACHE };
LN_SIGNATURE(quantized_inputs, [INPUT] = 'T', [WEIGHTS] = 'U', [BIAS] = 'f', [INPUT_SCALE] = 'f',
             [WEIGHT_SCALE] = 'f', [MASK] = LN_OPTIONAL('i'), [INPUT_ZERO] = LN_OPTIONAL('T'),
             [WEIGHT_ZERO] = LN_OPTIONAL('U'), [CACHE] = LN_OPTIONAL('f'));

static bool quantized_attention(ln_call *call) {
  ln_tensor **in = call->in;
  if (!check_projection(in) || !ln_expect_count(in[INPUT_SCALE], "input_scale", 1) ||
      !ln_expect_rank(in[INPUT_SCALE], "input_scale", 0, 1) ||
      !ln_expect_rank(in[WEIGHT_SCALE], "weight_scale", 0, 1)) {
    return false;
  }
  ln_integer_matmul_job projection = {
      .a = in[INPUT], .b = in[WEIGHTS], .a_zero = in[INPUT_ZERO], .b_zero = in[WEIGHT_ZERO]};
  ln_chain_add(&projection.chain, (ln_stage){LN_STAGE_MUL}, in[INPUT_SCALE]);
  ln_chain_add(&projection.chain, (ln_stage){LN_STAGE_MUL}, in[WEIGHT_SCALE]);
  ln_chain_add(&projection.chain, (ln_stage){LN_STAGE_ADD}, in[BIAS]);
  return ln_integer_matmul(call, &projection, LN_FLOAT32, false) &&
         attend_projection(call, ln_hold(call, ln_tensor_dense(call->out[0])), in[MASK], in[CACHE],
                           NULL);
}

#define MULTI_HEAD(name, signature, function, configure, ...)                                      \
  LN_OP(name, 1, LN_LATEST, signature, function, .domain = LN_MICROSOFT,                           \
        .types = LN_NARROW_FLOATS, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,               \
        LN_PARAMS(multi_head_params, configure), __VA_ARGS__)

LN_FAMILY(multi_head_attention,
          MULTI_HEAD(MultiHeadAttention, multi_head_inputs, multi_head_attention,
                     configure_multi_head, .outputs = 4,
                     .on_host = LN_INPUT(KEY_PADDING) | LN_INPUT(PAST_LENGTH) |
                                LN_INPUT(CACHE_INDIRECTION),
                     .as_found = LN_INPUT(PAST_KEY) | LN_INPUT(PAST_VALUE),
                     .strided = LN_INPUT(Q) | LN_INPUT(K) | LN_INPUT(V) | LN_INPUT(SCORE_BIAS) |
                                LN_INPUT(PAST_KEY) | LN_INPUT(PAST_VALUE)),
          MULTI_HEAD(DecoderMaskedMultiHeadAttention, decoder_inputs, decoder_masked_attention,
                     configure_multi_head, .outputs = 4,
                     .on_host = LN_INPUT(DECODER_MASK) | LN_INPUT(DECODER_PAST_LENGTH) |
                                LN_INPUT(BEAM_WIDTH) | LN_INPUT(BEAMS),
                     .as_found = LN_INPUT(DECODER_PAST_KEY) | LN_INPUT(DECODER_PAST_VALUE)),
          MULTI_HEAD(Attention, "TT|TiTTi", projected_attention, configure_projecting, .outputs = 2,
                     .on_host = LN_INPUT(PADDING), .as_found = LN_INPUT(PAST),
                     .strided = LN_INPUT(INPUT) | LN_INPUT(WEIGHTS) | LN_INPUT(PAST) |
                                LN_INPUT(ATTENTION_BIAS),
                     .pack = pack_attention),
          LN_OP(QAttention, 1, LN_LATEST, quantized_inputs, quantized_attention,
                .domain = LN_MICROSOFT, .outputs = 2, .types = LN_BYTES, .second_types = LN_BYTES,
                .flags = LN_ON_ANY_DEVICE, .on_host = LN_INPUT(MASK),
                .strided = LN_INPUT(WEIGHTS) | LN_INPUT(CACHE), .pack = pack_quantized,
                LN_PARAMS(multi_head_params, configure_projecting)));
