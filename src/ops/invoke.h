// Calling an operator: what is done around every one, so that none repeats it.
#ifndef LN_OPS_INVOKE_H
#define LN_OPS_INVOKE_H

#include "ops/op.h"

// How many entries of `in` the operator may read, however few inputs its node has.
size_t ln_signature_length(const ln_op *op);
// Whether a node may have this many inputs, and whether it may then leave one of them out.
bool ln_signature_accepts(const ln_op *op, size_t input_count);
bool ln_signature_may_omit(const ln_op *op, size_t input);

static inline bool ln_takes_strided(const ln_op *op, size_t input) {
  return input < 32 ? op->strided >> input & 1 : op->strided == LN_ALL_INPUTS;
}

// The form in which an operator is given a half; see ops/half_precision.h.
typedef enum { LN_NARROW, LN_WIDE, LN_AS_FOUND, LN_AS_OTHERS } ln_half_form;
ln_half_form ln_half_form_of(const ln_op *op, size_t input);

// Whether an input may lie on the GPU.
static inline bool ln_takes_on_gpu(const ln_op *op, size_t input) {
  return op->flags & (LN_ON_ANY_DEVICE | LN_READS_SHAPE_ONLY) &&
         !(input < 32 && op->on_host >> input & 1);
}

// Checks the inputs' types, widens them if the operator asks, runs it and frees its temporaries.
// The entries of `in` are references, and may be replaced by others.
bool ln_invoke(const ln_op *op, ln_call *call);
// The same for the operator's `pack`, which is not called if the types are wrong.
bool ln_invoke_pack(const ln_op *op, ln_call *call);

#endif
