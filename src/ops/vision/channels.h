// Images, [N, C, ...]: the two orders in which they lie in memory, and their channels' statistics.
#ifndef LN_OPS_VISION_CHANNELS_H
#define LN_OPS_VISION_CHANNELS_H

#include "device/jobs/conv.h"
#include "ops/op.h"

// Output 0, of zeros, with its channels last in memory.
ln_tensor *ln_output_channels_last(ln_call *call, ln_type type, const ln_shape *shape);
// `x` itself if it is dense or channels-last, or else a temporary copy that is.
ln_tensor *ln_as_image(ln_call *call, ln_tensor *x);

// A temporary [N, C, 1, ...] of the channels' means or, given those, their variances. `image`
// comes from ln_as_image, and is float32 or float64.
ln_tensor *ln_channel_moments(ln_call *call, const ln_tensor *image, const ln_tensor *means);

#endif
