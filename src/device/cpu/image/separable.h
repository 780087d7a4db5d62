// Applies a filter along any of a tensor's axes, whatever their order in memory.
#ifndef LN_CPU_IMAGE_SEPARABLE_H
#define LN_CPU_IMAGE_SEPARABLE_H

#include "device/cpu/image/kernels/filter.h"

// `axes` has an entry for each axis of `x`; those without spans stay as they are. The result is
// not empty, keeps the order in memory of `x` and lasts until the operator returns. To compute
// with, `x` is float32, float64 or complex, or for a maximum 8-bit. The last pass writes into
// `result` if that is given and has the right type and order; see ln_store.
ln_tensor *ln_filter_separably(ln_call *call, ln_tensor *x, ln_filter_kind kind,
                               const ln_filter_axis *axes, ln_tensor *result);

#endif
