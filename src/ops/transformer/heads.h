// Views, caches and checks that the operators of sequence models share.
#ifndef LN_OPS_TRANSFORMER_HEADS_H
#define LN_OPS_TRANSFORMER_HEADS_H

#include "ops/axes.h"

// ---- Each of these returns a temporary, or NULL after a failure, and passes on a NULL `tensor`.

// [batch, length, heads * size] as [batch, heads, length, size]. A tensor of rank 4 is that
// already.
ln_tensor *ln_split_heads(ln_call *call, ln_tensor *tensor, const char *name, size_t heads);
// `past`, followed along an axis by rows for `tensor`, which the caller must fill.
ln_tensor *ln_lengthen_past(ln_call *call, ln_tensor *past, const ln_tensor *tensor, size_t axis);
// `past`, which may be NULL, followed by `tensor` along an axis.
ln_tensor *ln_append_to_past(ln_call *call, ln_tensor *past, ln_tensor *tensor, size_t axis);

// Sets all of `target`, unless a failure has left it NULL.
bool ln_fill_with_zeros(ln_call *call, ln_tensor *target);

// What one sample's cache becomes: `kept` rows of the past from row `first` on, then the new ones.
typedef struct {
  size_t first, kept;
} ln_cache_step;

// Whether these steps only add `length` rows to a past, which may be NULL.
bool ln_steps_append(const ln_tensor *past, const ln_cache_step *steps, size_t batch, size_t length,
                     size_t room);
// A cache of [batch, heads, room, size], with a step for each sample. `past`, which may be NULL,
// gives it its type. The rows that remain are zeros, or if `keeps_rest` those of the past,
// which then has the same room. The room must hold each step.
ln_tensor *ln_update_cache(ln_call *call, ln_tensor *past, ln_tensor *added,
                           const ln_cache_step *steps, size_t room, bool keeps_rest);

// ---- Attributes and small inputs

// Element `index` of a dense tensor plus `extra`, which must come to between 0 and `most`.
bool ln_read_bounded(const ln_tensor *tensor, const char *name, size_t index, int extra,
                     size_t most, size_t *length);

// com.microsoft's scale, where 0 too asks for the default.
float ln_attr_nonzero_scale(const ln_config *config);
// At least 1, after a failure too.
size_t ln_require_head_count(const ln_config *config, const char *name);
// These fail as unsupported: on any other value of an attribute, and on an input from `first` on.
bool ln_refuse_attribute(const ln_config *config, const char *name, int64_t supported);
bool ln_refuse_inputs(const ln_config *config, size_t first);

#endif
