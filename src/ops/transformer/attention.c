// The standard's Attention. It splits the heads as views, and runs one attention job with the KV
// cache, the mask and the causal limit.
#include <math.h>

#include "ops/transformer/attend.h"
#include "ops/transformer/precision.h"

typedef struct {
  size_t heads, key_heads;
  float scale;
  ln_attention_settings settings;
} attention_params;

static bool configure_attention(ln_config *config, void *data) {
  attention_params *params = data;
  params->heads = ln_attr_size(config, "q_num_heads", 0, 0, INT32_MAX);
  params->key_heads = ln_attr_size(config, "kv_num_heads", 0, 0, INT32_MAX);
  params->scale = ln_attr_float(config, "scale", NAN);
  ln_attention_settings *settings = &params->settings;
  settings->softcap = ln_attr_float(config, "softcap", 0);
  settings->scores_stage = (ln_scores_stage)ln_attr_size(config, "qk_matmul_output_mode", 0, 0, 3);
  int64_t before = ln_attr_int(config, "left_window_size", -1);
  int64_t after = ln_attr_int(config, "right_window_size", -1);
  if (ln_attr_int(config, "is_causal", 0)) after = 0;
  settings->before = ln_attention_window_of(before);
  settings->after = ln_attention_window_of(after);
  return true;
}

// With a cache that is kept outside, the queries are the last of each sample's keys.
static bool read_spans(ln_call *call, ln_attention_job *job, ln_tensor *counts) {
  if (!counts) return true;
  if (!ln_expect_count(counts, "nonpad_kv_seqlen", job->scores_shape.dims[0])) return false;
  ln_attention_span *spans = ln_scratch(call, counts->count, sizeof *spans);
  if (!(job->spans = spans)) return false;
  for (size_t i = 0; i < counts->count; i++) {
    size_t count;
    if (!ln_read_bounded(counts, "nonpad_kv_seqlen", i, 0, job->scores_shape.dims[3], &count))
      return false;
    spans[i] = (ln_attention_span){.keys = ln_min(count, job->span.keys), .position = count};
  }
  return true;
}

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
LN_SIGNATURE(attention_inputs, [Q] = 'T', [K] = 'T', [V] = 'U', [MASK] = LN_OPTIONAL('n'),
             [PAST_KEY] = LN_OPTIONAL('T'), [PAST_VALUE] = LN_OPTIONAL('U'),
             [KEY_COUNTS] = LN_OPTIONAL('l'));

static bool attention(ln_call *call) {
  const attention_params *params = call->params;
  ln_tensor **in = call->in;
  ln_tensor *q = ln_split_heads(call, in[Q], "Q", params->heads);
  ln_tensor *k = ln_split_heads(call, in[K], "K", params->key_heads);
  ln_tensor *v = ln_split_heads(call, in[V], "V", params->key_heads);
  ln_attention_job job = {.settings = params->settings};
  if (!ln_attend_with_past(call, &job, q, k, v, in + PAST_KEY, params->scale)) return false;
  const ln_tensor *mask = in[MASK];
  if (mask && mask->shape.rank) {
    // From opset 24 on, keys beyond the end of the mask are padding.
    size_t covered = mask->shape.dims[mask->shape.rank - 1];
    if (call->opset >= 24 || covered != 1) job.span.keys = ln_min(job.span.keys, covered);
  }
  return ln_attend_mask(&job, in[MASK], "attn_mask") && read_spans(call, &job, in[KEY_COUNTS]) &&
         ln_attend_to_outputs(call, &job, in[Q]->shape.rank == 3, 3) &&
         ln_convert_output(call, 2, ln_stated_type(in[V]));
}

LN_FAMILY(attention,
          LN_OP(Attention, 23, LN_LATEST, attention_inputs, attention,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .on_host = LN_INPUT(KEY_COUNTS),
                .as_found = LN_INPUT(PAST_KEY) | LN_INPUT(PAST_VALUE), .outputs = 4,
                .types = LN_FLOATS, .second_types = LN_FLOATS, .strided = ~LN_INPUT(KEY_COUNTS),
                LN_PARAMS(attention_params, configure_attention)));
