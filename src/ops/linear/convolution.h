// What the convolutions of every type share. They take any order in memory and give channels-last.
#ifndef LN_OPS_LINEAR_CONVOLUTION_H
#define LN_OPS_LINEAR_CONVOLUTION_H

#include "device/jobs/conv.h"
#include "ops/epilogue.h"
#include "ops/window.h"

typedef struct {
  ln_window_attributes window;
  size_t groups;
} ln_conv_params;

bool ln_conv_configure(ln_config *config, void *params);

bool ln_convolution_plan(ln_convolution *conv, const ln_conv_params *params, const ln_shape *input,
                         const ln_shape *weights);

// Whether weights [M, C / groups, ...] can be divided into that many groups, and so be packed.
bool ln_conv_weights_fit(const ln_tensor *weights, size_t groups);
// The `pack` of a float convolution, whose weights are input 1.
bool ln_conv_pack(ln_call *call, bool is_transposed);

#endif
