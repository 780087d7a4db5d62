// What an operator's row tells the passes. They never look at its name, which another domain may
// use for something else.
#ifndef LN_OPS_TRAITS_H
#define LN_OPS_TRAITS_H

#include <stdint.h>

// A row's `traits`. A row with none is left as it is, which is always right.
enum {
  // Its time is linear in its sizes, so it may run at load. A node cannot be interrupted, and a few
  // bytes of attributes can give a convolution or a regular expression hours of work.
  LN_FOLDS = 1 << 0,
  LN_FOLDS_WHILE_SMALL = 1 << 1,
  // The same for a matmul of inputs 0 and 1, whose multiplications are counted.
  LN_FOLDS_AS_MATMUL = 1 << 2,
  // Each element of the result is a function of that of input 0. Other inputs are single numbers.
  LN_MAPS = 1 << 3,
  // On float32 it adds input 1, if there is one, and then applies the ln_stage in its params.
  LN_IS_STAGE = 1 << 4,
  // Each element of the result is one of input 0, and the same one after any increasing map.
  LN_CHOOSES = 1 << 5,
  // Its result is int32 sums of products. It applies an epilogue that converts them to float32.
  LN_SUMS_INTEGERS = 1 << 6,
  // Its result is bools, which the last bit of an input can change.
  LN_COMPARES = 1 << 7,
};

// A row's `id`, for the operators that a pattern names. Rows share one only if they mean the same.
typedef enum {
  LN_ID_NONE,
  LN_ID_ADD,
  LN_ID_BATCH_NORM,
  LN_ID_CAST,
  LN_ID_CAST_LIKE,
  LN_ID_CLIP,
  LN_ID_CONCAT,
  LN_ID_CONV,
  LN_ID_CONV_INTEGER,
  LN_ID_CONV_TRANSPOSE,
  LN_ID_DEQUANTIZE,
  LN_ID_DEQUANTIZE_PACKED,
  LN_ID_DIV,
  LN_ID_DROPOUT,
  LN_ID_DYNAMIC_QUANTIZE,
  LN_ID_ELEMENTWISE,
  LN_ID_EXPAND,
  LN_ID_FLOOR,
  LN_ID_FUSED_CONV,
  LN_ID_GATHER,
  LN_ID_GEMM,
  LN_ID_IDENTITY,
  LN_ID_IF,
  LN_ID_IS_NAN,
  LN_ID_LOOK_UP,
  LN_ID_MATMUL,
  LN_ID_MATMUL_NBITS,
  LN_ID_MUL,
  LN_ID_PAD,
  LN_ID_POW,
  LN_ID_PRELU,
  LN_ID_QUANTIZE,
  LN_ID_RECIPROCAL,
  LN_ID_REDUCE_MEAN,
  LN_ID_RELU,
  LN_ID_RESHAPE,
  LN_ID_RESIZE,
  LN_ID_SHAPE,
  LN_ID_SIZE,
  LN_ID_SOFTMAX,
  LN_ID_SQRT,
  LN_ID_SUB,
  LN_ID_TRANSPOSE,
  LN_ID_WHERE,
  LN_ID_COUNT,
} ln_op_id;

// A set of them, such as LN_ID(ADD) | LN_ID(MUL).
typedef uint64_t ln_op_ids;
#define LN_ID(name) ((ln_op_ids)1 << LN_ID_##name)
_Static_assert(LN_ID_COUNT <= 64, "each id needs a bit");

#endif
