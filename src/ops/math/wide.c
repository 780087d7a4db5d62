#include "ops/math/wide.h"

#include "device/cpu/move/convert.h"

ln_type ln_wide_type(ln_type type) {
  if (ln_type_in(type, LN_FLOATS | LN_MINIFLOATS)) return LN_FLOAT64;
  return type == LN_UINT64 ? LN_UINT64 : LN_INT64;
}

const ln_number *ln_widened(ln_call *call, const ln_tensor *tensor, ln_type wide) {
  if (tensor->type == wide) return tensor->data;
  ln_number *numbers = ln_scratch(call, tensor->count, sizeof *numbers);
  if (numbers) ln_convert(numbers, wide, tensor->data, tensor->type, tensor->count);
  return numbers;
}

bool ln_output_converted(ln_call *call, size_t index, ln_tensor *tensor, ln_type type) {
  return tensor && ln_output_take(call, index, ln_tensor_converted(tensor, type));
}

enum { MAX_INPUTS = 3, CHUNK = 128 };

typedef struct {
  ln_elementwise job;
  ln_row_function *function;
  const void *context;
} row_map;

static void map_block(const void *context, const ln_block *block) {
  const row_map *map = context;
  for (size_t row = 0; row < block->rows; row++) {
    ln_row in[MAX_INPUTS];
    for (size_t i = 0; i < map->job.input_count; i++) {
      ptrdiff_t size = (ptrdiff_t)ln_type_size(map->job.inputs[i]->type);
      in[i].data =
          (const char *)block->in[i].data + (ptrdiff_t)row * block->in[i].row_stride * size;
      in[i].step = block->in[i].step;
    }
    char *out = (char *)block->out + row * block->columns * ln_type_size(map->job.type);
    map->function(map->context, out, in, block->columns);
  }
}

// Arithmetic on shapes is many nodes on scalars and short lists, for which planning a walk would
// cost more than the work. Returns the input that shapes the output, if one row covers it.
static const ln_tensor *as_one_row(ln_tensor *const *inputs, size_t count, ln_row *in) {
  const ln_tensor *longest = inputs[0];
  for (size_t i = 0; i < count; i++) {
    const ln_tensor *input = inputs[i];
    if (input->layout != LN_DENSE || input->shape.rank > 1 || !input->count) return NULL;
    if (input->count > 1 && longest->count > 1 && input->count != longest->count) return NULL;
    if (input->count > longest->count || !longest->shape.rank) longest = input;
    in[i] = (ln_row){input->data, input->count > 1};
  }
  return longest->count <= CHUNK ? longest : NULL;
}

bool ln_map_rows(ln_call *call, ln_tensor *const *inputs, size_t input_count, ln_type type,
                 ln_row_function *function, const void *context) {
  if (call->device == LN_GPU) return ln_leave_to_cpu();
  ln_row in[MAX_INPUTS];
  const ln_tensor *longest = as_one_row(inputs, input_count, in);
  if (longest) {
    ln_tensor *output = ln_output(call, 0, type, &longest->shape);
    if (output) function(context, output->data, in, output->count);
    return output;
  }
  row_map map = {{inputs, input_count, type, UINT32_MAX, 12, map_block, &map}, function, context};
  return ln_output_take(call, 0, ln_elementwise_run(call, &map.job));
}

static void load(ln_number *to, ln_type wide, ln_row row, ln_type type, size_t first,
                 size_t count) {
  const void *from = (const char *)row.data + first * row.step * ln_type_size(type);
  if (type == wide) {
    for (size_t i = 0; i < count; i++) to[i] = ((const ln_number *)from)[i * row.step];
    return;
  }
  ln_convert(to, wide, from, type, row.step ? count : 1);
  for (size_t i = 1; !row.step && i < count; i++) to[i] = to[0];
}

static void map_wide_row(const void *context, void *out, const ln_row *in, size_t length) {
  const ln_wide_map *map = context;
  ln_number numbers[2][CHUNK];
  for (size_t first = 0; first < length; first += CHUNK) {
    size_t count = ln_min(CHUNK, length - first);
    for (size_t i = 0; i < 2 && map->inputs[i]; i++) {
      load(numbers[i], map->wide, in[i], map->inputs[i]->type, first, count);
    }
    map->function(map, numbers[0], numbers[1], count);
    void *to = (char *)out + first * ln_type_size(map->type);
    if (map->type == LN_BOOL) {
      for (size_t i = 0; i < count; i++) ((uint8_t *)to)[i] = numbers[0][i].u != 0;
    } else if (map->type == map->wide) {
      for (size_t i = 0; i < count; i++) ((ln_number *)to)[i] = numbers[0][i];
    } else {
      ln_convert(to, map->type, numbers[0], map->wide, count);
    }
  }
}

bool ln_map_wide(ln_call *call, ln_wide_map *map) {
  const ln_tensor *second = map->inputs[1];
  if (!map->wide) map->wide = ln_wide_type(map->inputs[0]->type);
  return ln_map_rows(call, map->inputs, second ? 2 : 1, map->type, map_wide_row, map);
}
