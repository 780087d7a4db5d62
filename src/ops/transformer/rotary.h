// Finds the rows of the cosine and sine caches that rotary embedding applies to each token.
#ifndef LN_OPS_TRANSFORMER_ROTARY_H
#define LN_OPS_TRANSFORMER_ROTARY_H

#include "device/jobs/attention.h"
#include "ops/op.h"

// Checks a rotation against `x`, which is [batch, heads, length, size], and sets the rows that its
// tokens take. `positions`, on the host, has one for each token, or one from which they count up.
// Without them, each sample's tokens end at its span's position, and without spans token i of the
// whole batch takes row i.
bool ln_locate_tokens(ln_call *call, ln_rotation *rotation, const ln_tensor *x,
                      const ln_tensor *positions, const ln_attention_span *spans);

#endif
