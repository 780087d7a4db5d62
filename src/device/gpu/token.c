// Samples a language model's next token on the GPU, in one workgroup, so that only the token is
// read back.
#include "device/jobs/token.h"

#include "device/gpu/dispatch.h"

bool ln_gpu_supports_choose_token(const ln_choose_token_job *job) {
  return ln_gpu_can_bind(
      &(ln_bindings){.written = {job->result}, .read = {job->logits, job->seen}});
}

bool ln_gpu_choose_token(ln_call *call, const ln_choose_token_job *job) {
  const ln_token_choice *how = &job->sampling;
  const ln_tensor *scores = ln_temporary(call, LN_FLOAT32, &job->logits->shape);
  if (!scores) return false;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "choose_token");
  ln_dispatch_int(&dispatch, "count", (int64_t)scores->count);
  ln_dispatch_int(&dispatch, "seen_count", (int64_t)job->seen->count);
  ln_dispatch_int(&dispatch, "top_k", (int64_t)ln_min(how->top_k, scores->count));
  ln_dispatch_float(&dispatch, "top_p", how->top_p);
  ln_dispatch_float(&dispatch, "temperature", how->temperature);
  ln_dispatch_float(&dispatch, "penalty", how->penalty);
  ln_dispatch_float(&dispatch, "random", how->random);
  ln_dispatch_bind(&dispatch, "logits", job->logits, LN_READ);
  ln_dispatch_bind(&dispatch, "seen", job->seen, LN_READ);
  ln_dispatch_bind(&dispatch, "scores", scores, LN_WRITE);
  ln_dispatch_bind(&dispatch, "token", job->result, LN_WRITE);
  return ln_dispatch_run(&dispatch, 1);
}
