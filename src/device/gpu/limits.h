// What every shader is limited by: the types of WGSL, the size and number of bindings, and the axes
// that it can index. Each job's ln_gpu_supports_NAME is made of these tests and its shader's own.
#ifndef LN_GPU_LIMITS_H
#define LN_GPU_LIMITS_H

#include "device/gpu/gpu.h"
#include "device/jobs/stages.h"

enum { LN_MOST_BINDINGS = 8, LN_WALK_RANK = 8, LN_MOST_WRITTEN = 4 };

// The types that shaders compute with. Any other that a buffer holds can be moved, as bits.
#define LN_SHADER_TYPES ((LN_NUMBERS | LN_SUBBYTE_INTEGERS | LN_TYPE(BOOL)) & ~LN_TYPE(FLOAT64))

// The tensors of one dispatch. Those that are NULL do not count.
typedef struct {
  const ln_tensor *written[LN_MOST_WRITTEN], *read[LN_MOST_BINDINGS];
  const ln_chain *chain;    // the operands of its bound stages are read too
  size_t others;            // how many more bindings there are
  uint64_t temporary_bytes; // of the largest tensor that the job makes for itself
  bool as_bits;             // the elements are only moved
} ln_bindings;

// Whether they are few enough, each has a shader's type and fits one binding, and none that is
// written shares its buffer with another.
bool ln_gpu_can_bind(const ln_bindings *bindings);
// For a tensor that is bound a range at a time, or as words: whether it can have a buffer, and
// starts there at a multiple of `alignment` bytes.
bool ln_gpu_can_reach(const ln_tensor *tensor, size_t alignment);
// The bytes of its buffer that a binding of this tensor alone would cover.
ln_reach ln_binding_range(const ln_tensor *tensor);

// How many axes are longer than 1, which bounds those of a walk.
size_t ln_long_axis_count(const ln_shape *shape);

static inline uint64_t ln_larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

#endif
