// An operator of ai.onnx that runs as part of another one, configured by the same attributes.
#ifndef LN_OPS_BORROW_H
#define LN_OPS_BORROW_H

#include "ops/op.h"

typedef struct {
  const ln_op *op;
  void *params;
  int opset;
} ln_borrowed;

bool ln_borrow(const ln_config *config, const char *name, int opset, ln_borrowed *borrowed);
// Makes output 0. The inputs fill the operator's signature and have types that it takes; NULL is
// one that could not be made.
bool ln_borrowed_run(const ln_borrowed *borrowed, ln_call *call, ln_tensor **inputs, size_t count);

#endif
