// The loop over broadcast inputs that every elementwise job shares. It calls a function on blocks
// of the output, and gives it the matching elements of each input.
#ifndef LN_CPU_ELEMENTWISE_BROADCAST_H
#define LN_CPU_ELEMENTWISE_BROADCAST_H

#include "device/cpu/elementwise/kernels/stages.h"

// A few thousand elements of the output, which are contiguous, and the inputs' elements for them.
// Element (r, c) of an input is r * row_stride + c * step elements after `data`; a step is 0 or 1.
typedef struct {
  size_t rows, columns;
  void *out;
  struct {
    const void *data;
    ptrdiff_t row_stride;
    size_t step;
  } in[LN_MAX_OPERANDS];
} ln_block;

// May run on any thread, so it neither allocates nor fails.
typedef void ln_block_function(const void *context, const ln_block *block);

typedef struct {
  ln_tensor *const *inputs; // dense or strided
  size_t input_count;
  const ln_tensor *result; // of their broadcast shape, without gaps, and not empty
  size_t cost;             // about how many cycles four elements take
  ln_block_function *function;
  const void *context;
} ln_elementwise;

bool ln_elementwise_run(ln_call *call, const ln_elementwise *work);

#endif
