// Elementwise float32 arithmetic, as a list of stages that each number passes through. One stage is
// an addition, say, or a sigmoid. Several are a fused chain of them, or the epilogue of a matmul or
// a convolution, which its kernel applies to each tile of the result while that is in cache or in
// registers.
#ifndef LN_JOBS_STAGES_H
#define LN_JOBS_STAGES_H

#include "device/jobs.h"

#define LN_STAGE_KINDS(X)                                                                          \
  X(AFFINE)       /* alpha * x + beta */                                                           \
  X(CLAMP)        /* min(max(x, alpha), beta) */                                                   \
  X(LEAKY_RELU)   /* x < 0 ? alpha * x : x */                                                      \
  X(HARD_SIGMOID) /* clamp(alpha * x + beta, 0, 1) */                                              \
  X(HARD_SWISH)   /* x * clamp(alpha * x + beta, 0, 1) */                                          \
  X(SIGMOID)                                                                                       \
  X(SWISH) /* x * sigmoid(alpha * x) */                                                            \
  X(TANH)                                                                                          \
  X(GELU)                                                                                          \
  X(GELU_TANH)                                                                                     \
  X(ERF)                                                                                           \
  X(EXP)                                                                                           \
  X(SQRT)                                                                                          \
  X(SQUARE)                                                                                        \
  X(ABS)                                                                                           \
  /* These take an operand, y. */                                                                  \
  X(ADD)                                                                                           \
  X(SUB)                                                                                           \
  X(SUB_FROM) /* y - x */                                                                          \
  X(MUL)                                                                                           \
  X(DIV)                                                                                           \
  X(DIV_INTO) /* y / x */                                                                          \
  X(PRELU)    /* x < 0 ? y * x : x */

#define LN_STAGE_ENUMERATOR(kind) LN_STAGE_##kind,
typedef enum { LN_STAGE_KINDS(LN_STAGE_ENUMERATOR) LN_STAGE_KIND_COUNT } ln_stage_kind;

static inline bool ln_stage_has_operand(ln_stage_kind kind) { return kind >= LN_STAGE_ADD; }

// A matrix whose element (r, c) is data[r * row_stride + c * step]. The step is 0 or 1. The
// GPU has no use for `data`.
typedef struct {
  const float *data;
  ptrdiff_t row_stride;
  size_t step;
} ln_operand;

typedef struct {
  ln_stage_kind kind;
  float alpha, beta;
  ln_operand operand;
} ln_stage;

enum { LN_MAX_STAGES = 12 };

typedef struct {
  const ln_stage *stages;
  size_t count;
} ln_stages;

// A literal list, such as LN_STAGES({.kind = LN_STAGE_ADD}, activation).
#define LN_STAGES(...)                                                                             \
  ((ln_stages){(const ln_stage[]){__VA_ARGS__}, LN_COUNT_OF(((const ln_stage[]){__VA_ARGS__}))})

size_t ln_stages_operand_count(ln_stages stages);

// With its result, these are the eight tensors that every GPU can bind.
enum { LN_MAX_OPERANDS = 7 };

// Passes inputs[0] through the stages. Those that have an operand take the further inputs in turn.
// All are float32, and may be strided.
struct ln_stages_job {
  ln_tensor *const *inputs;
  ln_stages stages;
  // From ln_broadcast_result, and not empty. It may be inputs[0], or the operand of the first
  // stage.
  ln_tensor *result;
};

// Runs that job into a temporary, which is NULL after a failure. It may overwrite an input that
// nothing else refers to.
ln_tensor *ln_apply_stages(ln_call *call, ln_tensor *const *inputs, ln_stages stages);

// The result of an elementwise job: a temporary of the shape that the inputs broadcast to, in the
// order in memory that suits them. One of the first `reusable` inputs serves if it may be
// overwritten.
ln_tensor *ln_broadcast_result(ln_call *call, ln_tensor *const *inputs, size_t count, ln_type type,
                               size_t reusable);

// An epilogue: all the stages that a job's float32 result goes through. The job applies the first
// `bound` stages, whose operands are matrices with a column for each place along the result's
// innermost axis. The operator has the rest applied, and lowers `bound` if the device supports no
// more.
typedef struct {
  size_t count, bound;
  ln_stage stages[LN_MAX_STAGES];
  ln_tensor *operands[LN_MAX_STAGES];
} ln_chain;

// `operand` broadcasts against the result; it is NULL for a stage without one.
void ln_chain_add(ln_chain *chain, ln_stage stage, ln_tensor *operand);
// Adds a dense tensor with one number for each column. No earlier stage has an operand.
void ln_chain_add_bias(ln_chain *chain, ln_tensor *bias);
// Binds stages, from the first on, for as long as their operands can be read as matrices. `order`
// is that of the result in memory; NULL is row-major.
void ln_chain_bind(ln_chain *chain, const ln_shape *result, const size_t *order);

#endif
