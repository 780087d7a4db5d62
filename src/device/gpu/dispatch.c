// Encodes one dispatch onto the tape: its shader's name, constants, uniforms and buffer bindings.
// It also merges the axes of strided tensors, so that a shader has few to index.
#include "device/gpu/dispatch.h"

#include <string.h>

static bool within_limits(bool holds) {
  return holds || ln_fail(LN_LIMIT, "its tensors are past the limits of a shader");
}

void ln_dispatch_begin(ln_dispatch *dispatch, const char *shader) {
  dispatch->shader = shader;
  dispatch->field_count = dispatch->binding_count = dispatch->uniform_count = 0;
  dispatch->written = 0;
  dispatch->multiply_adds = 0;
  ln_dispatch_int(dispatch, "first_group", 0); // ln_dispatch_run sets this first uniform
}

static void add_field(ln_dispatch *dispatch, uint32_t kind, const char *name, size_t value) {
  if (!within_limits(dispatch->field_count < LN_MOST_FIELDS)) return;
  size_t at = dispatch->field_count++;
  dispatch->fields[at].kind = kind;
  dispatch->fields[at].name = (uint32_t)(uintptr_t)name;
  dispatch->fields[at].value = (uint32_t)value;
}

static void add_word(ln_dispatch *dispatch, int64_t value) {
  if (!within_limits(dispatch->uniform_count < LN_MOST_UNIFORMS && value == (int32_t)value)) return;
  dispatch->uniforms[dispatch->uniform_count++] = (uint32_t)value;
}

static void add_float(ln_dispatch *dispatch, float value) {
  int32_t bits;
  memcpy(&bits, &value, sizeof bits);
  add_word(dispatch, bits);
}

// WGSL starts a vector at a multiple of four words.
static void add_axes(ln_dispatch *dispatch, const ptrdiff_t values[LN_WALK_RANK]) {
  for (size_t padding = -dispatch->uniform_count % 4; padding--;) add_word(dispatch, 0);
  for (size_t i = 0; i < LN_WALK_RANK; i++) add_word(dispatch, values[i]);
}

void ln_dispatch_constant(ln_dispatch *dispatch, const char *name, size_t value) {
  add_field(dispatch, LN_FIELD_CONSTANT, name, value);
}

void ln_dispatch_int(ln_dispatch *dispatch, const char *name, int64_t value) {
  add_field(dispatch, LN_FIELD_INT, name, 0);
  add_word(dispatch, value);
}

void ln_dispatch_float(ln_dispatch *dispatch, const char *name, float value) {
  add_field(dispatch, LN_FIELD_FLOAT, name, 0);
  add_float(dispatch, value);
}

void ln_dispatch_axes(ln_dispatch *dispatch, const char *name,
                      const ptrdiff_t values[LN_WALK_RANK]) {
  add_field(dispatch, LN_FIELD_AXES, name, 0);
  add_axes(dispatch, values);
}

void ln_dispatch_bits(ln_dispatch *dispatch, const char *name, const void *bits, size_t bytes) {
  int32_t words[4] = {0};
  memcpy(words, bits, bytes);
  ln_dispatch_axes(dispatch, name,
                   (ptrdiff_t[LN_WALK_RANK]){words[0], words[1], words[2], words[3]});
}

static ln_type type_in_shader(ln_type type, unsigned how) {
  if (how & LN_AS_WORDS) return LN_UINT32;
  if (!(how & LN_AS_BITS)) return type;
  size_t size = ln_type_size(type);
  return size == 1 ? LN_UINT8 : size == 2 ? LN_UINT16 : size == 4 ? LN_UINT32 : LN_UINT64;
}

void ln_dispatch_bind(ln_dispatch *dispatch, const char *name, const ln_tensor *tensor,
                      unsigned how) {

  size_t offset;
  if (ln_failed() || !within_limits(dispatch->binding_count < LN_MOST_BINDINGS)) return;
  const ln_gpu_buffer *buffer = ln_gpu_buffer_of(tensor, &offset);
  if (!buffer) return;
  // The whole buffer if it fits, so that the bind group serves every view of it.
  size_t begin = 0, end = buffer->bytes;
  if (end > ln_gpu.binding_bytes) {
    ln_reach range = ln_binding_range(tensor);
    begin = (size_t)range.begin;
    end = (size_t)range.end;
  }
  ln_type type = type_in_shader(tensor->type, how);
  size_t size = ln_type_size(type), first = (offset - begin) / size;
  if (first % 4 || size == sizeof(int64_t)) how &= ~LN_VECTORS;
  size_t at = dispatch->binding_count++;
  dispatch->bindings[at].buffer = buffer->id;
  dispatch->bindings[at].offset = (uint32_t)begin;
  dispatch->bindings[at].bytes = (uint32_t)(end - begin);
  enum { WORK_OF_A_STORE = 8 };
  if (how & LN_WRITE)
    ln_dispatch_work(dispatch, (uint64_t)WORK_OF_A_STORE *
                                   ln_shape_product(&tensor->shape, 0, tensor->shape.rank));
  dispatch->written |= (how & LN_WRITE) << at;
  add_field(dispatch, LN_FIELD_TENSOR, name,
            type << LN_TYPE_SHIFT | (how & (LN_WRITE | LN_VECTORS | LN_BY_PLACE)));
  add_word(dispatch, (int64_t)first);
}

void ln_dispatch_bind_strided(ln_dispatch *dispatch, const char *name, const ln_tensor *tensor,
                              unsigned how, const ptrdiff_t strides[LN_WALK_RANK]) {
  for (size_t i = 0; i < LN_WALK_RANK; i++) {
    if (i ? strides[i] % 4 != 0 : strides[i] != 1) how &= ~LN_VECTORS;
  }
  ln_dispatch_bind(dispatch, name, tensor, how | LN_BY_PLACE);
  add_axes(dispatch, strides);
}

void ln_dispatch_check(ln_dispatch *dispatch, const char *format, size_t bound) {
  const ln_tensor *fault = ln_gpu_add_check(format, bound);
  if (!fault) return;
  add_field(dispatch, LN_FIELD_INCLUDE, "check", 0);
  ln_dispatch_int(dispatch, "check", (int64_t)ln_gpu_tape.checks.count);
  // Shaders reach bytes that they write through atomics, which is what a report needs.
  ln_tensor bytes = *fault;
  bytes.type = LN_UINT8;
  ln_dispatch_bind(dispatch, "fault", &bytes, LN_WRITE);
}

// Returns whether few enough axes remain.
static bool join_axes(ln_walk *walk, const ln_tensor *lead, ptrdiff_t (*strides)[LN_MAX_RANK],
                      size_t count) {
  const ln_shape *shape = &lead->shape;
  size_t order[LN_MAX_RANK];
  ln_tensor_order(lead, order);
  *walk = (ln_walk){.dims = {1}};
  for (size_t d = shape->rank; d--;) {
    size_t axis = order[d], dim = shape->dims[axis], last = walk->rank - 1;
    if (dim == 1) continue;
    bool joins = walk->rank > 0;
    for (size_t i = 0; joins && i < count; i++) {
      joins = strides[i][axis] == (int64_t)walk->dims[last] * walk->strides[i][last];
    }
    if (joins) {
      walk->dims[last] *= dim;
      continue;
    }
    if (walk->rank == LN_WALK_RANK) return false;
    for (size_t i = 0; i < count; i++) walk->strides[i][walk->rank] = strides[i][axis];
    walk->dims[walk->rank++] = dim;
  }
  walk->quads = ln_ceil_div(walk->dims[0], 4);
  for (size_t i = 1; i < walk->rank; i++) walk->quads *= walk->dims[i];
  return true;
}

static bool join_axes_of(ln_walk *walk, const ln_tensor *const *tensors, size_t count) {
  ptrdiff_t strides[LN_MOST_BINDINGS][LN_MAX_RANK];
  for (size_t i = 0; i < count; i++)
    ln_tensor_broadcast_strides(tensors[i], tensors[0]->shape.rank, strides[i]);
  return join_axes(walk, tensors[0], strides, count);
}

bool ln_gpu_can_walk(const ln_tensor *const *tensors, size_t count, unsigned how) {
  ln_bindings bindings = {.written = {tensors[0]}, .as_bits = how & LN_AS_BITS};
  for (size_t i = 1; i < count; i++) bindings.read[i] = tensors[i];
  ln_walk walk;
  return ln_gpu_can_bind(&bindings) &&
         (tensors[0]->shape.rank <= LN_WALK_RANK || join_axes_of(&walk, tensors, count));
}

bool ln_walk_plan(ln_walk *walk, const ln_tensor *const *tensors, size_t count) {
  return within_limits(join_axes_of(walk, tensors, count));
}

bool ln_walk_strides(ln_walk *walk, const ln_tensor *lead, ptrdiff_t (*strides)[LN_MAX_RANK],
                     size_t count) {
  return within_limits(join_axes(walk, lead, strides, count));
}

void ln_dispatch_walk(ln_dispatch *dispatch, const ln_walk *walk) {
  ptrdiff_t dims[LN_WALK_RANK] = {(ptrdiff_t)ln_ceil_div(walk->dims[0], 4)};
  for (size_t i = 1; i < walk->rank; i++) dims[i] = (ptrdiff_t)walk->dims[i];
  add_field(dispatch, LN_FIELD_INCLUDE, "walk", 0);
  ln_dispatch_axes(dispatch, "dims", dims);
  ln_dispatch_int(dispatch, "rank", (int64_t)walk->rank);
  ln_dispatch_int(dispatch, "length", (int64_t)walk->dims[0]);
  ln_dispatch_int(dispatch, "quads", (int64_t)walk->quads);
}

void ln_dispatch_stage(ln_dispatch *dispatch, const ln_stage *stage, const ln_tensor *operand,
                       const ptrdiff_t strides[LN_WALK_RANK]) {
#define NAME_OF(kind) [LN_STAGE_##kind] = #kind,
  static const char *const names[] = {LN_STAGE_KINDS(NAME_OF)};
  add_field(dispatch, LN_FIELD_STAGE, names[stage->kind],
            operand ? LN_OPERAND_BY_PLACE : LN_OPERAND_NONE);
  if (operand) {
    ln_dispatch_bind_strided(dispatch, NULL, operand, LN_VECTORS, strides);
  } else {
    add_float(dispatch, stage->alpha);
    add_float(dispatch, stage->beta);
  }
}

void ln_dispatch_chain(ln_dispatch *dispatch, const ln_chain *chain) {
  for (size_t i = 0; i < chain->bound; i++) {
    const ln_stage *stage = &chain->stages[i];

    ptrdiff_t strides[LN_WALK_RANK] = {(ptrdiff_t)stage->operand.step, stage->operand.row_stride};
    size_t field = dispatch->field_count;
    ln_dispatch_stage(dispatch, stage, chain->operands[i], strides);
    if (chain->operands[i] && !strides[1] && !ln_failed())
      dispatch->fields[field].value = LN_OPERAND_BY_COLUMN;
  }
}

static uint32_t *put(uint32_t *words, const void *source, size_t bytes) {
  memcpy(words, source, bytes);
  return words + bytes / sizeof *words;
}

static bool record(const ln_dispatch *dispatch, uint64_t workgroups, uint64_t work) {
  enum { UNIFORM_ALIGNMENT = LN_BINDING_ALIGNMENT / sizeof(uint32_t) };
  ln_gpu_tape_state *tape = &ln_gpu_tape;
  const ln_command command = {
      .label = (uint32_t)(uintptr_t)tape->label,
      .workgroups = (uint32_t)workgroups,
      .work = (uint32_t)(work < LN_MOST_WORK ? work : LN_MOST_WORK),
      .uniforms = (uint32_t)(tape->uniforms.count * sizeof(uint32_t)),
      .field_count = (uint32_t)dispatch->field_count,
      .binding_count = (uint32_t)dispatch->binding_count,
      .shader = (uint32_t)(uintptr_t)dispatch->shader,
  };
  size_t field_bytes = dispatch->field_count * sizeof *dispatch->fields;
  size_t binding_bytes = dispatch->binding_count * sizeof *dispatch->bindings;
  uint32_t *uniforms = ln_vector_extend(
      &tape->uniforms, ln_round_up(dispatch->uniform_count, UNIFORM_ALIGNMENT), sizeof *uniforms);
  if (!uniforms) return false;
  put(uniforms, dispatch->uniforms, dispatch->uniform_count * sizeof *uniforms);
  uint32_t *words = ln_vector_extend(&tape->commands,
                                     (sizeof command + field_bytes + binding_bytes) / sizeof *words,
                                     sizeof *words);
  if (!words) return false;
  words = put(words, &command, sizeof command);
  put(put(words, dispatch->fields, field_bytes), dispatch->bindings, binding_bytes);
  tape->dispatches++;
  tape->work += command.work;
  return true;
}

bool ln_dispatch_run(ln_dispatch *dispatch, uint64_t workgroups) {
  enum { MOST_WORKGROUPS = 1 << 30, ROW_OF_WORKGROUPS = 32768 };
  if (!within_limits(workgroups <= MOST_WORKGROUPS) || ln_failed()) return false;
  if (!workgroups) return true;
  uint64_t each = dispatch->multiply_adds / workgroups + 1;
  uint64_t range = (uint64_t)LN_MOST_WORK * LN_WORK_UNIT / each;
  // The embedder rounds a long range up to whole rows, which would reach into the next one.
  range = range > ROW_OF_WORKGROUPS ? range - range % ROW_OF_WORKGROUPS : range ? range : 1;
  for (uint64_t first = 0; first < workgroups; first += range) {
    uint64_t count = workgroups - first < range ? workgroups - first : range;
    dispatch->uniforms[0] = (uint32_t)first;
    if (!record(dispatch, count, count * each / LN_WORK_UNIT)) return false;
  }
  return true;
}
