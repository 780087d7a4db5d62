// Choosing a language model's next token.
#ifndef LN_JOBS_TOKEN_H
#define LN_JOBS_TOKEN_H

#include "device/jobs.h"

// The penalty applies to the `seen` tokens, then the temperature, top_k and top_p in turn. Tokens
// that tie with the last one to be kept are kept too. The result is -1 if a logit is NaN, or if
// all are minus infinity.
struct ln_choose_token_job {
  ln_tensor *logits; // float32 [vocabulary], dense and not empty
  ln_tensor *seen;   // distinct int32s; those past the vocabulary are ignored
  ln_token_choice sampling;
  ln_tensor *result; // int32 [1]
};

#endif
