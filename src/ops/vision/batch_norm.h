// BatchNormalization's attributes, which the pass that folds it into its neighbours reads too.
#ifndef LN_OPS_VISION_BATCH_NORM_H
#define LN_OPS_VISION_BATCH_NORM_H

#include <stdbool.h>

typedef struct {
  float epsilon;
  bool training;
  bool per_element; // spatial=0, before opset 9: the statistics have the shape of one image
  float momentum;
} ln_batch_norm_params;

#endif
