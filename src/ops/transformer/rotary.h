#ifndef LN_OPS_TRANSFORMER_ROTARY_H
#define LN_OPS_TRANSFORMER_ROTARY_H

#include "device/cpu/sequence/attention.h"
#include "ops/op.h"

typedef struct {
  const ln_tensor *cosines, *sines; // dense, with a row for each position
  size_t pairs;                     // how much of each row is used
  bool interleaved;
  // A position for each token, or one from which they count up. Without them, each sample's tokens
  // end at its span's position, and without spans token i of the whole batch takes row i.
  const ln_tensor *positions;
  const ln_attention_span *spans;
} ln_rotation;

// A float32 temporary: [batch, heads, length, size], turned. In memory the heads lie inside the
// tokens if `merged`. Passes on a NULL `x`.
ln_tensor *ln_rotated(ln_call *call, ln_tensor *x, const ln_rotation *rotation, bool merged);

#endif
