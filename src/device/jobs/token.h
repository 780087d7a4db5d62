// Choosing a language model's next token.
#ifndef LN_JOBS_TOKEN_H
#define LN_JOBS_TOKEN_H

#include "device/jobs.h"

typedef struct {
  float temperature; // at 0, the likeliest token is chosen
  size_t top_k;
  float top_p, penalty;
  float random; // from 0 up to 1
} ln_token_choice;

// The repetition penalty applies to the `seen` tokens, then the temperature, top-k and top-p in
// turn. Tokens that tie with the last one to be kept are kept too. The result is -1 if a logit is
// NaN, or if all are minus infinity.
struct ln_choose_token_job {
  ln_tensor *logits; // float32 [vocabulary], dense and not empty
  ln_tensor *seen;   // distinct int32s; those past the vocabulary are ignored
  ln_token_choice sampling;
  ln_tensor *result; // one int32
};

#endif
