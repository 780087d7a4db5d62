// Taking tensors apart along an axis, and putting them together.
#ifndef LN_OPS_MOVEMENT_PARTS_H
#define LN_OPS_MOVEMENT_PARTS_H

#include "ops/op.h"

// Reads the attribute `axis`, by default 0, into an int64_t.
bool ln_configure_axis(ln_config *config, void *axis);
// Turns an index in [-size, size) into one in [0, size).
bool ln_resolve_index(int64_t index, size_t size, size_t *resolved);
// A dense output of zeros, or of empty strings.
ln_tensor *ln_output_zeros(ln_call *call, ln_type type, const ln_shape *shape);
// A new tensor whose axes lie in memory as those of `pattern` do, which has the same rank.
ln_tensor *ln_tensor_new_like(const ln_tensor *pattern, const ln_shape *shape);

// A box is a view on the stack, for ln_tensor_copy. It holds no reference.
void ln_box_whole(ln_tensor *box, const ln_tensor *tensor);
void ln_box_narrow(ln_tensor *box, size_t axis, size_t start, size_t length);

// These return new references.

// A view of [start, start + length) along an axis.
ln_tensor *ln_tensor_range(ln_tensor *tensor, size_t axis, size_t start, size_t length);
// A view of one position of an axis, without that axis.
ln_tensor *ln_tensor_pick(ln_tensor *tensor, size_t axis, size_t position);
// Joins one or more tensors along an axis: one of theirs, or a new one.
ln_tensor *ln_concatenate(ln_tensor *const *parts, size_t count, int64_t axis, bool new_axis);

// Lengthens the first axis of a dense tensor or a sequence by one, in amortised constant time.
// `*tensor` is replaced if it is full or shared. Returns the new, unset elements.
void *ln_tensor_grow(ln_tensor **tensor);

#endif
