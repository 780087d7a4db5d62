// Taking tensors apart along an axis, and putting them together.
#ifndef LN_OPS_MOVEMENT_PARTS_H
#define LN_OPS_MOVEMENT_PARTS_H

#include "device/box.h"
#include "device/jobs/movement.h"
#include "ops/op.h"

// Reads the attribute `axis`, by default 0, into an int64_t.
bool ln_configure_axis(ln_config *config, void *axis);
// An element of the input sequence_lens, which is 0 to `longest`; that if it is omitted.
bool ln_read_length(const ln_tensor *lengths, size_t index, size_t longest, size_t *length);
// Inserts a dim before position `axis`. Fails as ln_shape_push does.
bool ln_shape_insert(ln_shape *shape, size_t axis, int64_t dim);

// Copies one element between dense tensors of the same type.
void ln_copy_element(ln_tensor *target, size_t to, const ln_tensor *source, size_t from);

// A dense output of zeros, or of empty strings.
ln_tensor *ln_output_zeros(ln_call *call, ln_type type, const ln_shape *shape);
// A new tensor whose axes lie in memory as those of `pattern` do, which has the same rank.
ln_tensor *ln_tensor_new_like(ln_device device, const ln_tensor *pattern, const ln_shape *shape);

// Copies `item` to one position of an axis of `whole`, whose other dims and type it must have.
bool ln_tensor_place(ln_tensor *whole, size_t axis, size_t position, ln_tensor *item);

// These return new references.

// A view of [start, start + length) along an axis.
ln_tensor *ln_tensor_range(ln_tensor *tensor, size_t axis, size_t start, size_t length);
// A view of one position of an axis, without that axis.
ln_tensor *ln_tensor_pick(ln_tensor *tensor, size_t axis, size_t position);
// Joins one or more tensors along an axis: one of theirs, or on the host a new one.
ln_tensor *ln_concatenate_on(ln_device device, ln_tensor *const *parts, size_t count, int64_t axis,
                             bool new_axis);
static inline ln_tensor *ln_concatenate(ln_tensor *const *parts, size_t count, int64_t axis,
                                        bool new_axis) {
  return ln_concatenate_on(LN_CPU, parts, count, axis, new_axis);
}

#endif
