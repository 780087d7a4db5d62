// Separable filters, in which each output along an axis combines a run of inputs along that axis.
// Pooling and resizing are both made of these.
#ifndef LN_CPU_IMAGE_KERNELS_FILTER_H
#define LN_CPU_IMAGE_KERNELS_FILTER_H

#include "device/jobs/image.h"

typedef enum {
  LN_FILTER_PICK,     // the span's first element, of any type
  LN_FILTER_WEIGHTED, // the sum of the elements, each times its weight
  LN_FILTER_MEAN,     // the sum of the elements, divided by the output's one weight
  LN_FILTER_MAX,      // passes over NaN
  LN_FILTER_MAX_INT8,
  LN_FILTER_MAX_UINT8,
} ln_filter_kind;

// Takes [images, rows, columns, pixel] to the same with the axes' outputs as rows and columns.
// One of the axes may lack spans, and then its input and output are 1. Weights are floats of the
// data's size.
typedef struct {
  ln_filter_kind kind;
  ln_filter_axis rows, columns;
  size_t images, pixel_bytes;
} ln_filter;

// Floats are float32, and nothing is empty. Shares the work between threads.
bool ln_filter_run(const ln_filter *filter, const void *in, void *out);

#endif
