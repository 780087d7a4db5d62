// For the operators on images, [N, C, ...], that run on the CPU alone.
#ifndef LN_OPS_VISION_CHANNELS_H
#define LN_OPS_VISION_CHANNELS_H

#include "device/jobs/conv.h"
#include "ops/op.h"

// Output 0, of zeros, with its channels last in memory.
ln_tensor *ln_output_channels_last(ln_call *call, ln_type type, const ln_shape *shape);

#endif
