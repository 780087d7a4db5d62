// Builds the attention job for every attention operator: checks Q, K and V against each other,
// appends to the KV cache, adds masks, and allocates the outputs.
#include "ops/transformer/attend.h"

#include <math.h>

#include "device/jobs/movement.h"
#include "ops/transformer/precision.h"

bool ln_attend_heads(ln_attention_job *job, ln_tensor *q, ln_tensor *k, ln_tensor *v, float scale) {
  if (!q || !k || !v) return false;
  const size_t *dims = q->shape.dims;
  size_t heads = k->shape.dims[1], keys = k->shape.dims[2];
  bool in_pairs = job->kv_scales[0] && k->type == LN_UINT8; // two 4-bit values in a byte
  if (in_pairs && dims[3] % 2) return ln_reject("a quantised cache needs an even head size");
  if (!ln_expect_shape(k, "the key", LN_SHAPE(dims[0], heads, keys, dims[3] >> in_pairs)) ||
      !ln_expect_shape(v, "the value", LN_SHAPE(dims[0], heads, keys, v->shape.dims[3]))) {
    return false;
  }
  if (heads ? dims[1] % heads : dims[1]) {
    return ln_reject("%zu query heads cannot share %zu key heads", dims[1], heads);
  }
  job->stacks[LN_QUERIES].tensor = q;
  job->stacks[LN_KEYS].tensor = k;
  job->stacks[LN_VALUES].tensor = v;
  job->scores_shape = *LN_SHAPE(dims[0], dims[1], dims[2], keys);
  job->settings.scale = !isnan(scale) ? scale : 1 / sqrt((double)ln_max(dims[3], 1));
  job->settings.zero_rows = LN_ZERO_MASKED_ROWS;
  job->span = (ln_attention_span){.keys = keys, .position = keys};
  return true;
}

bool ln_attend_with_past(ln_call *call, ln_attention_job *job, ln_tensor *q, ln_tensor *k,
                         ln_tensor *v, ln_tensor *const past[2], float scale) {
  if (!past[0] != !past[1]) return ln_reject("past_key and past_value must come together");
  if (past[0]) {
    k = ln_lengthen_past(call, past[0], job->new_kv[0] = k, 2);
    v = ln_lengthen_past(call, past[1], job->new_kv[1] = v, 2);
  }
  k = ln_output_share(call, 1, k);
  v = ln_output_share(call, 2, v);
  if (!ln_attend_heads(job, q, k, v, scale)) return false;
  job->span.position = (past[0] ? past[0]->shape.dims[2] : 0) + q->shape.dims[2];
  return true;
}

// The first `keys` rows of each sample's cache, where row i of the `kept` old ones comes from the
// beam that `beams`, [batch / width, width, room], names at i.
static ln_tensor *follow_beams(ln_call *call, ln_tensor *cache, const ln_tensor *beams, size_t kept,
                               size_t keys) {
  if (!cache || !beams) return ln_slice_axis(call, cache, 2, 0, keys);
  const size_t *dims = cache->shape.dims;
  if (!ln_expect_rank(beams, "cache_indirection", 3, 3)) return NULL;
  size_t width = ln_max(beams->shape.dims[1], 1);
  if (!ln_expect_count(beams, "cache_indirection", dims[0] * dims[2]) ||
      !ln_expect_shape(beams, "cache_indirection", LN_SHAPE(dims[0] / width, width, dims[2]))) {
    return NULL;
  }
  // A sample and a row of the cache for each row of the result.
  ln_tensor *sources = ln_hold(call, ln_tensor_new(LN_INT32, LN_SHAPE(dims[0], keys, 2)));
  ln_gather_job job = {
      .selection = {LN_SELECT_SLICES, sources},
      .data = ln_move_axis(call, cache, 4, 2, 1),
      .output = ln_temporary(call, cache->type, LN_SHAPE(dims[0], keys, dims[1], dims[3]))};
  if (ln_failed()) return NULL;
  int32_t *next = sources->data;
  for (size_t at = 0; at < dims[0] * keys; at++) {
    size_t key = at % keys, sample = at / keys, beam = sample % width;
    if (key < kept &&
        !ln_read_bounded(beams, "cache_indirection", sample * dims[2] + key, 0, width - 1, &beam)) {
      return NULL;
    }
    *next++ = (int32_t)(sample - sample % width + beam);
    *next++ = (int32_t)key;
  }
  if (job.output->count && !ln_run_gather(call, &job)) return NULL;
  return ln_move_axis(call, job.output, 4, 1, 2);
}

bool ln_attend_with_buffer(ln_call *call, ln_attention_job *job, ln_tensor *qkv[3],
                           ln_tensor *const past[2], const ln_tensor *past_length,
                           const ln_tensor *beams, float scale) {
  if (!ln_expect_rank(past[0], "past_key", 4, 4) ||
      !ln_expect_count(past_length, "past_sequence_length", 1)) {
    return false;
  }
  size_t room = past[0]->shape.dims[2], kept;
  if (!ln_read_bounded(past_length, "past_sequence_length", 0, 0, room, &kept)) return false;
  size_t batch = qkv[1]->shape.dims[0], keys = kept + qkv[1]->shape.dims[2];
  if (keys > room) return ln_reject("past_key has room for %zu keys, not for %zu", room, keys);
  ln_shape shape = qkv[1]->shape;
  shape.dims[3] = qkv[2]->shape.dims[3];
  if (!ln_expect_shape(qkv[2], "the value", &shape)) return false;
  shape.dims[2] = room;
  ln_cache_step *steps = ln_scratch(call, batch, sizeof *steps);
  if (!steps || !ln_expect_shape(past[1], "past_value", &shape)) return false;
  for (size_t i = 0; i < batch; i++) steps[i] = (ln_cache_step){.kept = kept};
  for (size_t i = 1; i <= 2; i++) {
    ln_tensor *present = ln_update_cache(call, past[i - 1], qkv[i], steps, room, true);
    if (!ln_output_share(call, i, present)) return false;
    qkv[i] = follow_beams(call, present, beams, kept, keys);
  }
  if (!ln_attend_heads(job, qkv[0], qkv[1], qkv[2], scale)) {
    return false;
  }
  job->span.position = kept + qkv[0]->shape.dims[2];
  return true;
}

bool ln_attend_mask(ln_attention_job *job, ln_tensor *mask, const char *name) {
  if (!mask) return true;
  // Padding needs no mask.
  ln_shape shape = job->scores_shape;
  if (mask->shape.rank && mask->shape.dims[mask->shape.rank - 1] == job->span.keys) {
    shape.dims[3] = job->span.keys;
  }
  if (!ln_shape_broadcasts_to(&mask->shape, &shape)) {
    return ln_reject("%s has shape %s, which does not broadcast to %s", name, LN_SHOW(&mask->shape),
                     LN_SHOW(&shape));
  }
  size_t index = job->settings.mask_count++;
  job->stacks[LN_MASKS + index] = (ln_stack){mask, &job->scores_shape};
  job->settings.masks[index] = (ln_mask){
      .kind = mask->type == LN_BOOL ? LN_MASK_FILL_FALSE : LN_MASK_ADD, .fill = -INFINITY};
  return true;
}

static ln_tensor *new_results(ln_call *call, ln_type type, ln_shape shape, size_t width) {
  size_t order[LN_MAX_RANK], rank = shape.rank;
  for (size_t i = 0; i < rank; i++) order[i] = i;
  if (rank > 2) {
    order[rank - 3] = rank - 2;
    order[rank - 2] = rank - 3;
  }
  shape.dims[rank - 1] = width;
  return ln_temporary_ordered(call, type, &shape, order);
}

bool ln_attend(ln_call *call, ln_attention_job *job, bool wants_scores) {
  ln_stack *stacks = job->stacks;
  const ln_shape *shape = &job->scores_shape;
  ln_type type = ln_working_type(stacks[LN_QUERIES].tensor);
  size_t width = ln_attention_row_size(job, LN_VALUES), heads = ln_matrix_count(shape);
  ln_tensor *results = stacks[LN_RESULTS].tensor = new_results(call, type, *shape, width);
  ln_tensor *scores = wants_scores ? ln_temporary(call, type, shape) : NULL;
  stacks[LN_SCORES].tensor = scores;
  if (ln_failed()) return false;
  if (!results->count && !(scores && scores->count))
    return !job->new_kv[0] || ln_attention_append(call, job);
  job->sizes = (ln_attention_sizes){
      .heads = heads,
      .group = heads / ln_matrix_count(ln_stack_shape(stacks[LN_KEYS])),
      .queries = shape->dims[shape->rank - 2],
      .keys = shape->dims[shape->rank - 1],
      .head_size = ln_attention_row_size(job, LN_QUERIES),
      .value_size = width,
  };
  return ln_run_attention(call, job);
}

bool ln_attend_to_outputs(ln_call *call, ln_attention_job *job, bool merged, size_t scores_output) {
  if (!ln_attend(call, job, scores_output && ln_wants(call, scores_output))) return false;
  ln_tensor *results = job->stacks[LN_RESULTS].tensor, *scores = job->stacks[LN_SCORES].tensor;
  if (scores && !ln_output_share(call, scores_output, scores)) return false;
  if (merged) {
    const size_t *dims = results->shape.dims;
    results = ln_hold(
        call, ln_tensor_view(results, LN_SHAPE(dims[0], dims[2], dims[1] * dims[3]), NULL, 0));
  }
  return ln_output_share(call, 0, results);
}
