// A call is one execution of one operator. This is the part of it that jobs and devices see: which
// device it runs on, and the temporary tensors that last until it ends. ops/op.h adds the inputs,
// the outputs and the attributes.
#ifndef LN_DEVICE_CALL_H
#define LN_DEVICE_CALL_H

#include "device/device.h"

typedef struct {
  ln_device device;       // where outputs and temporaries lie, and jobs run
  const char *kernel;     // the name of the kernel that ran, for profiles
  ln_vector *temporaries; // of ln_tensor *
} ln_workspace;

// Defined in ops/op.h, with a workspace as its first member.
typedef struct ln_call ln_call;

static inline ln_workspace *ln_workspace_of(ln_call *call) { return (ln_workspace *)call; }
static inline ln_device ln_call_device(const ln_call *call) {
  return ((const ln_workspace *)call)->device;
}
static inline void ln_name_kernel(ln_call *call, const char *name) {
  ln_workspace_of(call)->kernel = name;
}

// The order in memory that suits a result computed from `tensor`: its own, or row-major if it is a
// broadcast or reversed view. Following it keeps a chain of operators channels-last.
void ln_order_like(const ln_tensor *tensor, size_t *order);
// Whether a job may write its result over this input, because nothing else can see it.
bool ln_may_overwrite(const ln_call *call, const ln_tensor *tensor);

// Each of these returns NULL once an error is set. What they return lasts until the operator
// returns, so one that fails has nothing to free.

// Takes over a reference, and releases it when the operator returns. NULL gives NULL.
ln_tensor *ln_hold(ln_call *call, ln_tensor *tensor);
// A tensor on the call's device: dense, or with its axes in the given order in memory.
ln_tensor *ln_temporary(ln_call *call, ln_type type, const ln_shape *shape);
ln_tensor *ln_temporary_ordered(ln_call *call, ln_type type, const ln_shape *shape,
                                const size_t *order);
// The same, in the order of ln_order_like. `shape` has the pattern's rank.
ln_tensor *ln_temporary_like(ln_call *call, const ln_tensor *pattern, ln_type type,
                             const ln_shape *shape);
// A result with the type and shape of `x`, for a job that can work in place. It is `x` itself if
// that may be overwritten, so write each element only after reading it.
ln_tensor *ln_result_like(ln_call *call, ln_tensor *x);
ln_tensor *ln_dense_result_like(ln_call *call, ln_tensor *x);
// Uninitialised memory on the host, for `count` items of `size` bytes.
void *ln_scratch(ln_call *call, size_t count, size_t size);

// Each returns `tensor` itself if it already has the form asked for, or else a temporary copy.
ln_tensor *ln_as_dense(ln_call *call, ln_tensor *tensor);
ln_tensor *ln_as_ordered(ln_call *call, ln_tensor *tensor, const size_t *order);
ln_tensor *ln_as_gapless(ln_call *call, ln_tensor *tensor);            // in any order
ln_tensor *ln_as_type(ln_call *call, ln_tensor *tensor, ln_type type); // dense too
// For a job that can work in place: `x` in the order in memory of `result`, which has its shape. If
// that takes a copy, it may be made in `result`.
ln_tensor *ln_as_laid_out_for(ln_call *call, ln_tensor *x, ln_tensor *result);

// Converts and copies `values` into a job's result, unless they were computed there. Returns false
// if `values` is NULL, from a failed call.
bool ln_store(ln_call *call, ln_tensor *result, ln_tensor *values);

#endif
