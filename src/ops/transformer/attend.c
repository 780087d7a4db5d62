#include "ops/transformer/attend.h"

#include <math.h>

#include "ops/transformer/precision.h"

bool ln_attend_heads(ln_attending *attending, ln_tensor *q, ln_tensor *k, ln_tensor *v,
                     float scale) {
  if (!q || !k || !v) return false;
  const size_t *dims = q->shape.dims;
  size_t heads = k->shape.dims[1], keys = k->shape.dims[2];
  if (!ln_expect_shape(k, "the key", LN_SHAPE(dims[0], heads, keys, dims[3])) ||
      !ln_expect_shape(v, "the value", LN_SHAPE(dims[0], heads, keys, v->shape.dims[3]))) {
    return false;
  }
  if (heads ? dims[1] % heads : dims[1]) {
    return ln_reject("%zu query heads cannot share %zu key heads", dims[1], heads);
  }
  attending->stacks[LN_QUERIES].tensor = q;
  attending->stacks[LN_KEYS].tensor = k;
  attending->stacks[LN_VALUES].tensor = v;
  attending->scores_shape = *LN_SHAPE(dims[0], dims[1], dims[2], keys);
  attending->job.scale = !isnan(scale) ? scale : 1 / sqrt((double)ln_max(dims[3], 1));
  attending->job.zero_rows = LN_ZERO_MASKED_ROWS;
  attending->span = (ln_attention_span){keys, keys};
  return true;
}

bool ln_attend_with_past(ln_call *call, ln_attending *attending, ln_tensor *q, ln_tensor *k,
                         ln_tensor *v, ln_tensor *const past[2], float scale) {
  if (!past[0] != !past[1]) return ln_reject("past_key and past_value must come together");
  k = ln_output_share(call, 1, ln_append_to_past(call, past[0], k, 2));
  v = ln_output_share(call, 2, ln_append_to_past(call, past[1], v, 2));
  if (!ln_attend_heads(attending, q, k, v, scale)) return false;
  attending->span.position = (past[0] ? past[0]->shape.dims[2] : 0) + q->shape.dims[2];
  return true;
}

bool ln_attend_mask(ln_attending *attending, ln_tensor *mask, const char *name) {
  if (!mask) return true;
  // Padding needs no mask.
  ln_shape shape = attending->scores_shape;
  if (mask->shape.rank && mask->shape.dims[mask->shape.rank - 1] == attending->span.keys) {
    shape.dims[3] = attending->span.keys;
  }
  if (!ln_shape_broadcasts_to(&mask->shape, &shape)) {
    return ln_reject("%s has shape %s, which does not broadcast to %s", name, LN_SHOW(&mask->shape),
                     LN_SHOW(&shape));
  }
  size_t index = attending->job.mask_count++;
  attending->stacks[LN_MASKS + index] = (ln_stack){mask, &attending->scores_shape};
  attending->job.masks[index] =
      (ln_mask){mask->type == LN_BOOL ? LN_MASK_FILL_FALSE : LN_MASK_ADD, -INFINITY};
  return true;
}

static const ln_shape *shape_of(ln_stack stack) {
  return stack.shape ? stack.shape : &stack.tensor->shape;
}

static size_t matrix_count(const ln_shape *shape) {
  return ln_shape_product(shape, 0, shape->rank - 2);
}

// Sets the strides of one of the kernel's matrices, and where it lies for each head.
static void locate(ln_attention *job, ln_attention_head *heads, size_t matrix, ln_stack stack) {
  const ln_shape *shape = shape_of(stack);
  size_t batch_rank = shape->rank - 2, sharing = job->head_count / matrix_count(shape);
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_broadcast_strides(stack.tensor, shape->rank, strides);
  job->strides[matrix].row = strides[batch_rank];
  job->strides[matrix].column = strides[batch_rank + 1];
  for (size_t head = 0; head < job->head_count; head++) {
    ptrdiff_t offset = 0;
    for (size_t axis = batch_rank, rest = head / sharing; axis--; rest /= shape->dims[axis]) {
      offset += (ptrdiff_t)(rest % shape->dims[axis]) * strides[axis];
    }
    ptrdiff_t size = stack.tensor->count ? (ptrdiff_t)ln_type_size(stack.tensor->type) : 0;
    heads[head].data[matrix] = (char *)stack.tensor->data + offset * size;
  }
}

static ln_tensor *new_results(ln_call *call, ln_type type, ln_shape shape, size_t width) {
  size_t order[LN_MAX_RANK], rank = shape.rank;
  for (size_t i = 0; i < rank; i++) order[i] = i;
  if (rank > 2) {
    order[rank - 3] = rank - 2;
    order[rank - 2] = rank - 3;
  }
  shape.dims[rank - 1] = width;
  return ln_hold(call, ln_tensor_new_ordered(type, &shape, order));
}

static size_t last_dim(ln_stack stack) { return shape_of(stack)->dims[shape_of(stack)->rank - 1]; }

bool ln_attend(ln_call *call, ln_attending *attending) {
  ln_stack *stacks = attending->stacks;
  ln_attention *job = &attending->job;
  const ln_shape *shape = &attending->scores_shape;
  ln_type type = ln_working_type(stacks[LN_QUERIES].tensor);
  job->head_count = matrix_count(shape);
  job->queries = shape->dims[shape->rank - 2];
  job->keys = shape->dims[shape->rank - 1];
  job->depth = last_dim(stacks[LN_QUERIES]);
  job->width = last_dim(stacks[LN_VALUES]);
  ln_tensor *results = stacks[LN_RESULTS].tensor = new_results(call, type, *shape, job->width);
  ln_tensor *scores = attending->wants_scores ? ln_temporary(call, type, shape) : NULL;
  stacks[LN_SCORES].tensor = scores;
  if (ln_failed()) return false;
  if (!results->count && !(scores && scores->count)) return true;

  ln_attention_head *heads = ln_scratch(call, job->head_count, sizeof *heads);
  if (!(job->heads = heads)) return false;
  job->group = job->head_count / matrix_count(shape_of(stacks[LN_KEYS]));
  const ln_tensor *sinks = attending->sinks;
  for (size_t i = 0; i < job->head_count; i++) {
    heads[i] = (ln_attention_head){
        .span = attending->spans ? attending->spans[i / shape->dims[1]] : attending->span,
        .sink = sinks ? (float)ln_float_at(sinks, i % sinks->count) : -INFINITY};
  }
  for (size_t matrix = 0; matrix < LN_MATRIX_COUNT; matrix++) {
    ln_stack stack = stacks[matrix];
    if (!stack.tensor) continue;
    if (stack.tensor->type != type && stack.tensor->type != LN_BOOL) {
      if (!(stack.tensor = ln_as_type(call, stack.tensor, type))) return false;
    }
    locate(job, heads, matrix, stack);
  }
  if (type == LN_FLOAT64) return ln_attention_f64(job);
  call->kernel = ln_attention_packs(job) ? "packed" : "few rows";
  return ln_attention_f32(job);
}

bool ln_attend_to_outputs(ln_call *call, ln_attending *attending, bool merged,
                          size_t scores_output) {
  attending->wants_scores = scores_output && ln_wants(call, scores_output);
  if (!ln_attend(call, attending)) return false;
  ln_tensor *results = attending->stacks[LN_RESULTS].tensor;
  if (attending->wants_scores &&
      !ln_output_share(call, scores_output, attending->stacks[LN_SCORES].tensor)) {
    return false;
  }
  if (merged) {
    const size_t *dims = results->shape.dims;
    results = ln_hold(
        call, ln_tensor_view(results, LN_SHAPE(dims[0], dims[2], dims[1] * dims[3]), NULL, 0));
  }
  return ln_output_share(call, 0, results);
}
