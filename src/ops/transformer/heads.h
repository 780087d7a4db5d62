// Views, caches and checks that the operators of sequence models share.
#ifndef LN_OPS_TRANSFORMER_HEADS_H
#define LN_OPS_TRANSFORMER_HEADS_H

#include "ops/axes.h"

// ---- Each of these returns a temporary, or NULL after a failure, and passes on a NULL `tensor`.

// [batch, length, heads * size] as [batch, heads, length, size]. A tensor of rank 4 is that
// already.
ln_tensor *ln_split_heads(ln_call *call, ln_tensor *tensor, const char *name, size_t heads);
// `past`, which may be NULL, followed by `tensor` along an axis.
ln_tensor *ln_append_to_past(ln_call *call, ln_tensor *past, ln_tensor *tensor, size_t axis);

// ---- Attributes and small inputs

// Element `index` of a dense tensor plus `extra`, which must come to between 0 and `most`.
bool ln_read_bounded(const ln_tensor *tensor, const char *name, size_t index, int extra,
                     size_t most, size_t *length);

// com.microsoft's scale, where 0 too asks for the default.
float ln_attr_nonzero_scale(const ln_config *config);
// Reads the attribute `name` and kv_num_heads, which must divide it.
bool ln_require_head_counts(ln_config *config, const char *name, size_t *heads, size_t *key_heads);
// These fail as unsupported: on any other value of an attribute, and on an input from `first` on.
bool ln_refuse_attribute(const ln_config *config, const char *name, int64_t supported);
bool ln_refuse_inputs(const ln_call *call, size_t first);

#endif
