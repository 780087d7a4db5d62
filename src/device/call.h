// What an operator, and the device that does its jobs, may ask of the call that they serve.
#ifndef LN_DEVICE_CALL_H
#define LN_DEVICE_CALL_H

#include "device/device.h"

typedef struct ln_call ln_call;

ln_device ln_call_device(const ln_call *call);
// Names the path taken, for profiles.
void ln_name_kernel(ln_call *call, const char *name);

// Each of these returns NULL once an error is set. What they return lasts until the operator
// returns, so one that fails has nothing to free.

// Holds a new reference, or NULL from a failed call.
ln_tensor *ln_hold(ln_call *call, ln_tensor *tensor);
// A tensor on the call's device: dense, or with its axes in the given order in memory.
ln_tensor *ln_temporary(ln_call *call, ln_type type, const ln_shape *shape);
ln_tensor *ln_temporary_ordered(ln_call *call, ln_type type, const ln_shape *shape,
                                const size_t *order);
// Unset memory of the host.
void *ln_scratch(ln_call *call, size_t count, size_t size);

// `tensor` itself if it is as asked, or else a temporary copy that is.
ln_tensor *ln_as_dense(ln_call *call, ln_tensor *tensor);
ln_tensor *ln_as_ordered(ln_call *call, ln_tensor *tensor, const size_t *order);
ln_tensor *ln_as_gapless(ln_call *call, ln_tensor *tensor);            // in any order
ln_tensor *ln_as_type(ln_call *call, ln_tensor *tensor, ln_type type); // dense too

#endif
