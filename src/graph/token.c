// Turns an output of logits into one token where it lies, so that only the token leaves.
#include "device/jobs/token.h"

#include "graph/model.h"

bool ln_run_want_token(ln_model *model, size_t output, const ln_token_choice *sampling,
                       ln_tensor *seen) {
  ln_tensor_release(model->seen_tokens);
  model->sampled_output = output;
  model->sampling = *sampling;
  model->seen_tokens = seen;
  return LN_LINKED(tokens) ||
         ln_fail(LN_UNSUPPORTED, "this binary was built for models without logits");
}

// The logits at the last position of the last sample.
static ln_tensor *last_row(ln_call *call, ln_tensor *logits) {
  if (!ln_expect_type(logits, "the output of logits", LN_FLOATS) ||
      !ln_expect_rank(logits, "the output of logits", 1, LN_MAX_RANK)) {
    return NULL;
  }
  if (!logits->count) {
    ln_error_set(LN_RUN_FAILED, "the output of logits is empty");
    return NULL;
  }
  size_t last = logits->shape.rank - 1;
  ptrdiff_t strides[LN_MAX_RANK], offset = 0;
  ln_tensor_strides(logits, strides);
  for (size_t i = 0; i < last; i++) offset += (ptrdiff_t)(logits->shape.dims[i] - 1) * strides[i];
  ln_tensor *row = ln_hold(
      call, ln_tensor_view(logits, LN_SHAPE(logits->shape.dims[last]), strides + last, offset));
  return row ? ln_as_type(call, row, LN_FLOAT32) : NULL;
}

bool ln_sample_result(ln_model *model) {
  ln_tensor **slot = &ln_tensor_items(model->results)[model->sampled_output];
  ln_call call = {.workspace = {.device = ln_device_of(*slot), .temporaries = &model->temporaries}};
  ln_choose_token_job job = {last_row(&call, *slot), model->seen_tokens, model->sampling,
                             ln_temporary(&call, LN_INT32, LN_SHAPE(1))};
  if (ln_failed() || !ln_run_choose_token(&call, &job)) return false;
  ln_tensor_release(*slot);
  *slot = ln_tensor_retain(job.result);
  ln_tensor_release(model->seen_tokens);
  model->seen_tokens = NULL;
  return true;
}
