// Turns one row of attention scores into weights: soft cap, masks, and then a softmax that
// subtracts the row's maximum and may include an attention sink. It also works out which keys a
// query sees, and reads them from the cache.
#include "device/cpu/attention/kernels/attention_rows.h"

#include "device/cpu/attention/kernels/quantized_cache.h"
#include "device/cpu/reduce/kernels/softmax.h"
#include "device/cpu/vector/math.h"

LN_NOINLINE ln_key_range ln_attention_visible(const ln_attention *work, ln_attention_span span,
                                              size_t query) {
  int64_t own = (int64_t)span.position - (int64_t)(work->sizes.queries - query);
  return (ln_key_range){
      .begin = work->settings.before.limited
                   ? ln_clamp_size(own - (int64_t)work->settings.before.keys, span.keys)
                   : 0,
      .end = work->settings.after.limited
                 ? ln_clamp_size(own + (int64_t)work->settings.after.keys + 1, span.keys)
                 : span.keys};
}

ln_key_range ln_keys_used(const ln_attention *work, const ln_attention_head *group, size_t first,
                          size_t count) {
  return (ln_key_range){
      .begin = ln_attention_visible(work, group->span, first / work->sizes.group).begin,
      .end = ln_attention_visible(work, group->span, (first + count - 1) / work->sizes.group).end};
}

ln_cache_rows ln_read_cache(const ln_attention *work, const ln_attention_head *group, size_t matrix,
                            size_t first, size_t count, float *room) {
  const ln_cache_form form = work->caches[matrix - LN_KEYS];
  const size_t size = matrix == LN_KEYS ? work->sizes.head_size : work->sizes.value_size;
  const ptrdiff_t row = work->strides[matrix].row;
  uint8_t *data = group->data[matrix];
  if (count) data += (ptrdiff_t)(first * ln_type_size(form.type)) * row;
  if (form.type == LN_FLOAT32 || !count || !size) {
    return (ln_cache_rows){
        .data = (const float *)data, .row = row, .column = work->strides[matrix].column};
  }
  ln_kv_dequantize_head(&(ln_kv_quantize){.batch = 1,
                                          .heads = form.heads,
                                          .length = count,
                                          .size = size,
                                          .type = form.type,
                                          .scales = form.scales,
                                          .by_channel = form.by_channel},
                        (size_t)(group - work->heads) / work->sizes.group, data, room);
  return (ln_cache_rows){.data = room, .row = (ptrdiff_t)size, .column = 1};
}

void ln_scale_queries(const ln_attention *work, const ln_attention_head *group, size_t first,
                      size_t count, float *to) {
  const size_t head_size = work->sizes.head_size, heads = work->sizes.group;
  const ptrdiff_t step = work->strides[LN_QUERIES].column;
  const float scale = (float)work->settings.scale;
  for (size_t row = first; row < first + count; row++, to += head_size) {
    const float *from = float_at(work, group + row % heads, LN_QUERIES, row / heads, 0);
    if (step == 1) {
      ln_row_scale(from, to, head_size, scale);
    } else {
      LN_SCALAR for (size_t i = 0; i < head_size; i++) to[i] = from[(ptrdiff_t)i * step] * scale;
    }
  }
}

// ---- From one row of scores to weights

static LN_NOINLINE void cap_scores(float *scores, size_t count, float cap) {
  for (size_t i = 0; i < count; i += 4) {
    f32x4 capped = f32x4_tanh(f32x4_load_part(scores + i, count - i) / cap) * cap;
    f32x4_store_part(scores + i, capped, count - i);
  }
}

static LN_NOINLINE void add_mask(float *scores, size_t count, const float *mask, ptrdiff_t step) {
  size_t i = 0;
  for (; step == 1 && i + 4 <= count; i += 4) {
    f32x4_store(scores + i, f32x4_load(scores + i) + f32x4_load(mask + i));
  }
  LN_SCALAR for (; i < count; i++) scores[i] += mask[(ptrdiff_t)i * step];
}

static LN_NOINLINE void fill_masked(float *scores, size_t count, const uint8_t *mask,
                                    ptrdiff_t step, uint8_t filled, float fill) {
  // Each lane tests its own byte of four.
  i32x4 lane_bits = {1, 1 << 8, 1 << 16, 1 << 24}, filled_bits = lane_bits * filled;
  size_t i = 0;
  for (; step == 1 && i + 4 <= count; i += 4) {
    i32x4 chosen = (i32x4_load_splat(mask + i) & lane_bits) == filled_bits;
    f32x4_store(scores + i, f32x4_select(chosen, f32x4_splat(fill), f32x4_load(scores + i)));
  }
  LN_SCALAR for (; i < count; i++) {
    if (mask[(ptrdiff_t)i * step] == filled) scores[i] = fill;
  }
}

static void apply_masks(const ln_attention *work, const ln_attention_head *head, size_t query,
                        ln_key_range seen, float *row) {
  size_t count = seen.end - seen.begin;
  for (size_t i = 0; count && i < work->settings.mask_count; i++) {
    ptrdiff_t offset = offset_of(work, LN_MASKS + i, query, seen.begin);
    ptrdiff_t step = work->strides[LN_MASKS + i].column;
    const void *mask = head->data[LN_MASKS + i];
    if (work->settings.masks[i].kind == LN_MASK_ADD) {
      add_mask(row + seen.begin, count, (const float *)mask + offset, step);
    } else {
      fill_masked(row + seen.begin, count, (const uint8_t *)mask + offset, step,
                  work->settings.masks[i].kind == LN_MASK_FILL_TRUE, work->settings.masks[i].fill);
    }
  }
}

// Copies the part of a row that is `known`, if the scores are wanted at this stage.
static LN_NOINLINE void report(const ln_attention *work, ln_scores_stage stage, float *scores,
                               const float *row, ln_key_range known, float factor) {
  if (stage != work->settings.scores_stage) return;
  float unseen = stage == LN_SCORES_MASKED ? -INFINITY : 0;
  LN_SCALAR for (size_t key = 0; key < known.begin; key++) scores[key] = unseen;
  ln_row_scale(row + known.begin, scores + known.begin, known.end - known.begin, factor);
  LN_SCALAR for (size_t key = known.end; key < work->sizes.keys; key++) scores[key] = unseen;
}

LN_NOINLINE float ln_attention_softmax(const ln_attention *work, const ln_attention_head *head,
                                       size_t query, ln_key_range scored, float *row) {
  ln_key_range seen = ln_attention_visible(work, head->span, query);
  float *scores = head->data[LN_SCORES] ? float_at(work, head, LN_SCORES, query, 0) : NULL;
  if (scores) report(work, LN_SCORES_SCALED, scores, row, scored, 1);
  if (work->settings.softcap > 0)
    cap_scores(row + scored.begin, scored.end - scored.begin, work->settings.softcap);
  if (scores) report(work, LN_SCORES_CAPPED, scores, row, scored, 1);
  apply_masks(work, head, query, seen, row);
  if (scores) report(work, LN_SCORES_MASKED, scores, row, seen, 1);

  float *weights = row + seen.begin;
  size_t count = seen.end - seen.begin;
  float largest = ln_row_largest(weights, count);
  if (head->sink > largest) largest = head->sink;
  if (largest == -INFINITY) largest = 0; // so a row that is all masked sums to 0, and NaN stays NaN
  float sum = ln_row_exp(weights, weights, count, largest);
  if (head->sink != -INFINITY) sum += f32x4_exp_nonpositive(f32x4_splat(head->sink - largest))[0];
  if (!count || (work->settings.zero_rows == LN_ZERO_MASKED_ROWS && sum == 0) ||
      (work->settings.zero_rows == LN_ZERO_NAN_ROWS && !(sum > 0))) {
    seen.end = seen.begin;
    sum = 1;
  }
  if (seen.begin > scored.begin) {
    memset(row + scored.begin, 0, (seen.begin - scored.begin) * sizeof *row);
  }
  if (seen.end < scored.end) memset(row + seen.end, 0, (scored.end - seen.end) * sizeof *row);
  if (scores) report(work, LN_SCORES_NORMALIZED, scores, row, seen, 1 / sum);
  return 1 / sum;
}
