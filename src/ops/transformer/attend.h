// From the tensors of an attention operator to its job.
#ifndef LN_OPS_TRANSFORMER_ATTEND_H
#define LN_OPS_TRANSFORMER_ATTEND_H

#include "device/jobs/attention.h"
#include "ops/transformer/heads.h"

// Takes q, k and v as [batch, heads, length, size], after checking that they fit each other. A
// scale of NaN means 1 / sqrt(size).
bool ln_attend_heads(ln_attention_job *job, ln_tensor *q, ln_tensor *k, ln_tensor *v, float scale);
// The same, and has the job append k and v to `past[0]` and `past[1]`, if given, as outputs 1
// and 2. The queries' positions follow the past.
bool ln_attend_with_past(ln_call *call, ln_attention_job *job, ln_tensor *q, ln_tensor *k,
                         ln_tensor *v, ln_tensor *const past[2], float scale);
// The same for a past of fixed size, of which `past_length` rows are filled. `beams` is
// com.microsoft's cache_indirection, or NULL.
bool ln_attend_with_buffer(ln_call *call, ln_attention_job *job, ln_tensor *qkv[3],
                           ln_tensor *const past[2], const ln_tensor *past_length,
                           const ln_tensor *beams, float scale);
// Adds a mask, unless it is NULL: numbers to add to the scores, or bools that keep them.
bool ln_attend_mask(ln_attention_job *job, ln_tensor *mask, const char *name);
// Sets the sizes, the results and the scores, and runs the job: in float32, or in float64 if the
// queries are that. The results lie in memory with the queries outside the last batch axis, so that
// merging the heads moves nothing.
bool ln_attend(ln_call *call, ln_attention_job *job, bool wants_scores);
// Attends, and makes output 0, [batch, length, heads * size] if `merged`, and the scores if
// `scores_output` is not 0 and is wanted. They take the type of input 0, if that is a float.
bool ln_attend_to_outputs(ln_call *call, ln_attention_job *job, bool merged, size_t scores_output);

// A negative number of keys means no limit.
static inline ln_attention_window ln_attention_window_of(int64_t keys) {
  return (ln_attention_window){.limited = keys >= 0 && keys <= INT32_MAX, .keys = (size_t)keys};
}

#endif
