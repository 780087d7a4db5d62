// The map job: one elementwise function of up to three broadcast inputs. It covers what the stages
// job does not: the rarer functions, comparisons, and types other than float32.
#ifndef LN_JOBS_MAP_H
#define LN_JOBS_MAP_H

#include "device/jobs/numbers.h"
#include "device/jobs/stages.h"

// clang-format off
// Of two inputs of one type, but for POW. Integers wrap, and dividing one by zero is an error.
#define LN_MAP_ARITHMETIC(X)                                                                       \
  X(ADD) X(SUB) X(MUL) X(DIV) X(PRELU) X(MIN) X(MAX) X(POW)                                        \
  X(MOD)  /* has the sign of the divisor */                                                        \
  X(FMOD) /* has that of the dividend */                                                           \
  X(AND) X(OR) X(XOR) X(SHIFT_LEFT) X(SHIFT_RIGHT)

#define LN_MAP_CHOICES(X)                                                                          \
  X(COMPARE)  /* whether two inputs compare with one of the outcomes in `cases` */                 \
  X(LOGIC)    /* of two bools: bit n of `cases` is the result where n are true */                  \
  X(CLASSIFY) /* whether a float is in one of the classes in `cases` */                            \
  X(SELECT)   /* inputs[0] ? inputs[1] : inputs[2] */

// Of one input; p and q are its `parameters`.
#define LN_MAP_FUNCTIONS(X)                                                                        \
  X(FLOOR) X(CEIL) X(ROUND) X(LOG) X(LOG1P) X(EXPM1) X(SIN) X(COS) X(TAN) X(ASIN) X(ACOS) X(ATAN)  \
  X(SINH) X(COSH) X(ASINH) X(ACOSH) X(ATANH) X(SIGN) X(RECIPROCAL) X(SOFTSIGN) X(SOFTPLUS) X(MISH) \
  X(SELU)            /* q * (x < 0 ? p * (e^x - 1) : x) */                                         \
  X(CELU)            /* x < 0 ? p * (e^(x / p) - 1) : x */                                         \
  X(THRESHOLDED)     /* x > p ? x : 0 */                                                           \
  X(SCALED_TANH)     /* p * tanh(q * x) */                                                         \
  X(SCALED_SOFTPLUS) /* p * softplus(q * x) */                                                     \
  X(SHRINK)          /* x < -p ? x + q : x > p ? x - q : 0 */

// Of one input that is not float32.
#define LN_MAP_NON_FLOAT32(X)                                                                         \
  X(NEGATE) X(ABS) X(INVERT) /* of integers */                                                     \
  X(CLIP)                    /* to `bounds` */                                                     \
  X(STAGES)                  /* in float64; a second input is the operand of an ADD or a MUL */
// clang-format on

#define LN_MAP_KINDS(X)                                                                            \
  LN_MAP_ARITHMETIC(X) LN_MAP_CHOICES(X) LN_MAP_FUNCTIONS(X) LN_MAP_NON_FLOAT32(X)
#define LN_MAP_ENUMERATOR(kind) LN_MAP_##kind,
typedef enum { LN_MAP_KINDS(LN_MAP_ENUMERATOR) } ln_map_kind;

enum { LN_NOT_A_NUMBER = 1, LN_PLUS_INFINITY = 2, LN_MINUS_INFINITY = 4 };

// The inputs broadcast, and may be strided. float32 arithmetic up to PRELU is for stages.
struct ln_map_job {
  ln_map_kind kind;
  ln_tensor *const *inputs;
  size_t input_count;
  union {
    unsigned cases;
    const float *parameters; // two, or NULL
    const ln_number *bounds; // the lowest and the highest, in the input's wide type
    const ln_stages *stages;
  };
  ln_tensor *result; // from ln_broadcast_result, and not empty; it may be any of the inputs
};

static inline ln_type ln_map_result_type(const ln_map_job *job) {
  if (job->kind >= LN_MAP_COMPARE && job->kind <= LN_MAP_CLASSIFY) return LN_BOOL;
  return job->inputs[job->kind == LN_MAP_SELECT]->type;
}

// A map whose kind is one of LN_MAP_FUNCTIONS, which the map job does not take. These need most of
// the C maths library, which a job of their own keeps out of reach of the other maps.
struct ln_unary_job {
  ln_map_job map;
};

// Each allocates the job's result, runs it, and returns that temporary. NULL after a failure.
ln_tensor *ln_apply_map(ln_call *call, ln_map_job *job);
ln_tensor *ln_apply_unary(ln_call *call, ln_map_job *job);

#define LN_ZERO_DIVISOR "integer division by zero"

#endif
