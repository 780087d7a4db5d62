// Between nodes, a float16 or bfloat16 value has one of two forms: its own type, or float32 with
// `stands_for` set. Arithmetic gives the second, which neither rounds nor overflows.
#ifndef LN_OPS_HALF_PRECISION_H
#define LN_OPS_HALF_PRECISION_H

#include "ops/op.h"

// An attribute that passes/simplify/defer_half_casts.c gives to a Cast or CastLike. If its result
// is a half, that then has the second form.
#define LN_DEFERS_ROUNDING "linnet.defers_rounding"

// The type, to the model, of the first input that is one of LN_FLOATS, or else float32.
ln_type ln_first_float_type(const ln_call *call);

// Each of these may replace the reference in `slot`, and leaves it valid if it fails.

// Says which type a tensor is to the model: its own or, if it is float32, a half.
bool ln_restate(ln_tensor **slot, ln_type type);
// Turns a half into float32 that stands for it. Anything else stays.
bool ln_widen(ln_tensor **slot);
// Rounds float32 that stands for a half to that type, in a sequence too. Anything else stays.
bool ln_narrow(ln_tensor **slot);

#endif
