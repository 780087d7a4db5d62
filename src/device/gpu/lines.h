// Shaders that work along lines: the sets of elements that differ only in some chosen axes.
// See shaders/lines/lines.wgsl.
#ifndef LN_GPU_LINES_H
#define LN_GPU_LINES_H

#include "device/gpu/dispatch.h"

// A tensor to bind by Place. One that is NULL is left out.
typedef struct {
  const char *name;
  const ln_tensor *tensor;
  bool is_written;
} ln_line_tensor;

// What the shader writes.
typedef enum {
  LN_FOR_EACH_ELEMENT, // four at a time
  LN_FOR_EACH_LINE,
  LN_FROM_WHOLE_LINES, // one at a time; its lines are never split
} ln_line_results;

// Whether ln_dispatch_lines can take these tensors. Its first is the first that is read.
bool ln_gpu_supports_lines(uint32_t axes, const ln_bindings *bindings);
// Completes and runs a dispatch, twice if a few long lines have to be split over workgroups. `axes`
// has a bit for each axis along the lines. The first tensor is not empty, and the others broadcast
// to it. Lines are numbered in its order in memory.
bool ln_dispatch_lines(ln_call *call, ln_dispatch *dispatch, uint32_t axes, ln_line_results results,
                       const ln_line_tensor *tensors, size_t count);

#endif
