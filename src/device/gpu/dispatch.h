// One run of one shader. A job names what the shader is given, and the embedder declares each name
// ahead of the shader's own text, in shaders/NAME.wgsl. Names must be literals.
//
// Constants, the tensors' types and the kinds of the stages choose a pipeline. All else is a
// uniform, so keep sizes out of constants: a new length must compile nothing.
#ifndef LN_GPU_DISPATCH_H
#define LN_GPU_DISPATCH_H

#include "device/gpu/limits.h"

enum { LN_MOST_FIELDS = 96, LN_MOST_UNIFORMS = 256 };

// What the embedder declares ahead of a shader; wasm/api/gpu/shader.ts reads these.
typedef enum {
  LN_FIELD_CONSTANT,
  LN_FIELD_INT,
  LN_FIELD_FLOAT,
  LN_FIELD_AXES,
  LN_FIELD_TENSOR,
  LN_FIELD_STAGE,
  LN_FIELD_INCLUDE,
} ln_field_kind;

// The value of a stage's field. An operand that all rows share, such as a bias, is marked so that
// an invocation loads it once.
typedef enum { LN_OPERAND_NONE, LN_OPERAND_BY_PLACE, LN_OPERAND_BY_COLUMN } ln_operand_kind;

typedef struct {
  uint32_t kind, name, value;
} ln_field;

typedef struct {
  uint32_t buffer, offset, bytes;
} ln_binding;

// The functions below leave an error pending if they fail, and ln_dispatch_run then fails. They do
// so past one of these limits too, which the job's predicate has to rule out; see limits.h.
typedef struct {
  const char *shader;
  size_t field_count, binding_count, uniform_count;
  ln_field fields[LN_MOST_FIELDS];
  ln_binding bindings[LN_MOST_BINDINGS];
  uint64_t multiply_adds;
  uint32_t written; // bits of the bindings
  uint32_t uniforms[LN_MOST_UNIFORMS];
} ln_dispatch;

void ln_dispatch_begin(ln_dispatch *dispatch, const char *shader);
// Puts it on the tape, for at least so many workgroups. The shader takes its own from
// `group_number`, and returns if that is past its work.
bool ln_dispatch_run(ln_dispatch *dispatch, uint64_t workgroups);

// Adds to the estimate of its work, by which a long dispatch is cut into ranges of workgroups. Each
// element that it writes is counted already, so only matmuls and their like need to call this.
static inline void ln_dispatch_work(ln_dispatch *dispatch, uint64_t multiply_adds) {
  dispatch->multiply_adds += multiply_adds;
}

// `const NAME`, which `#if NAME` can test too.
void ln_dispatch_constant(ln_dispatch *dispatch, const char *name, size_t value);
// `u.NAME`: an i32, and an f32.
void ln_dispatch_int(ln_dispatch *dispatch, const char *name, int64_t value);
void ln_dispatch_float(ln_dispatch *dispatch, const char *name, float value);

// `u.NAME`: a Place, with a number for each axis of a walk.
void ln_dispatch_axes(ln_dispatch *dispatch, const char *name,
                      const ptrdiff_t values[LN_WALK_RANK]);

// `u.NAME`: a Place whose `near` holds up to 16 bytes, and zeros after them.
void ln_dispatch_bits(ln_dispatch *dispatch, const char *name, const void *bits, size_t bytes);

// How a tensor is bound.
typedef enum {
  LN_READ = 0,
  LN_WRITE = 1 << 0,
  // A promise to reach it only four elements at a time, from multiples of 4. Single loads work too.
  // If its first element is so aligned, those are one access each, and `NAME_VECTORS` is set.
  LN_VECTORS = 1 << 1,
  LN_AS_BITS = 1 << 2,  // as unsigned integers of the elements' size
  LN_AS_WORDS = 1 << 3, // as uint32, whatever its type
  LN_BY_PLACE = 1 << 4, // set by ln_dispatch_bind_strided
  // No flag: the value of a tensor's field holds its ln_type from this bit on, above the flags.
  LN_TYPE_SHIFT = 8,
} ln_binding_flags;

// Sets the flag `NAME`, and declares the functions of shaders/tensor.wgsl, whose indices count from
// the first element. It requires ln_gpu_can_bind.
void ln_dispatch_bind(ln_dispatch *dispatch, const char *name, const ln_tensor *tensor,
                      unsigned how);

// `report(value)` in the shader fails the run. `format` takes that int64 as %lld, then `bound` as
// %zu. It takes a binding.
void ln_dispatch_check(ln_dispatch *dispatch, const char *format, size_t bound);

// ---- Strided tensors; see shaders/place.wgsl

// The axes of a result, innermost first, with those joined that all its operands allow.
typedef struct {
  size_t rank, dims[LN_WALK_RANK];
  ptrdiff_t strides[LN_MOST_BINDINGS + 1][LN_WALK_RANK];
  size_t quads; // how many runs of up to four along the first axis cover it
} ln_walk;

// Whether a shader can write tensors[0] in a walk, and read the others. `how` may be LN_AS_BITS.
bool ln_gpu_can_walk(const ln_tensor *const *tensors, size_t count, unsigned how);
// Walks tensors[0], which is not empty, in its order in memory. The others broadcast to it.
bool ln_walk_plan(ln_walk *walk, const ln_tensor *const *tensors, size_t count);
// The same for any lists of a number for each axis of `lead`, which need not be those of tensors.
bool ln_walk_strides(ln_walk *walk, const ln_tensor *lead, ptrdiff_t (*strides)[LN_MAX_RANK],
                     size_t count);
// Declares `u.quads`, `u.length` of the first axis, and `place_of(quad)`.
void ln_dispatch_walk(ln_dispatch *dispatch, const ln_walk *walk);
// How to bind a tensor that a walk writes.
static inline unsigned ln_walk_writes(const ln_walk *walk) {
  return walk->dims[0] % 4 ? LN_WRITE : LN_WRITE | LN_VECTORS;
}
// Binds a tensor that is also read and written by Place, with these strides for the axes of one.
// LN_VECTORS holds only if the strides allow it.
void ln_dispatch_bind_strided(ln_dispatch *dispatch, const char *name, const ln_tensor *tensor,
                              unsigned how, const ptrdiff_t strides[LN_WALK_RANK]);

// ---- Stages

// Appends a stage to `stages4(x, place)` and `stages(x, place)`, which take the four numbers from a
// place on, and one. An operand is read with these strides.
void ln_dispatch_stage(ln_dispatch *dispatch, const ln_stage *stage, const ln_tensor *operand,
                       const ptrdiff_t strides[LN_WALK_RANK]);
// Declares those functions for a chain's bound stages, whose places are `cell(row, column)`;
// `stages4` takes columns that are multiples of 4.
void ln_dispatch_chain(ln_dispatch *dispatch, const ln_chain *chain);

#endif
