// Weights that are read after the graph, straight to the device that will use them.
//
// Until then such a weight is a reference to a range of a file: a tensor with a type and a shape,
// whose storage has neither memory nor a buffer. placement.c gives it one of the two, and stream.c
// fills that block by block. So the weights of a model on the GPU never gather in wasm memory.
#ifndef LN_WEIGHTS_WEIGHTS_H
#define LN_WEIGHTS_WEIGHTS_H

#include "graph/model.h"

// A smaller weight stays on the host, where it costs little and the passes can read it.
enum { LN_LEAST_STREAMED_BYTES = 128 * 1024 };

typedef struct {
  ln_external public;
  ln_tensor *tensor;
  bool is_pinned;    // to the host
  size_t bytes_read; // in the blocks that are closed
  ln_tensor *block;  // the open block of a weight on the GPU
} ln_streamed_weight;

static inline ln_streamed_weight *ln_streamed_weight_at(const ln_model *model, size_t index) {
  return &LN_ITEMS(&model->externals, ln_streamed_weight)[index];
}

// Ends the streaming, whether or not it is complete. The graph keeps the tensors that it uses.
void ln_release_streamed_weights(ln_model *model);

#endif
