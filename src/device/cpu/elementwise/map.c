// Runs the map job row by row. A common type has a row function of its own. Any other is converted,
// in chunks of 128, to a wide type (float64, int64 or uint64), computed there and converted back.
// So each operation is written three times at most, whatever the number of element types.
#include "device/cpu/elementwise/map.h"

#include "device/cpu/elementwise/broadcast.h"
#include "device/cpu/move/kernels/convert.h"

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
    char *out = (char *)block->out + row * block->columns * ln_type_size(map->job.result->type);
    map->function(map->context, out, in, block->columns);
  }
}

// Arithmetic on shapes is many nodes on scalars and short lists, for which planning a walk would
// cost more than the work. Says whether one row covers the job, and describes that row.
static bool as_one_row(const ln_map_job *job, ln_row *in) {
  if (job->result->shape.rank > 1 || job->result->count > CHUNK) return false;
  for (size_t i = 0; i < job->input_count; i++) {
    const ln_tensor *input = job->inputs[i];
    if (input->layout != LN_DENSE) return false;
    in[i] = (ln_row){.data = input->data, .step = input->count > 1};
  }
  return true;
}

bool ln_map_rows(ln_call *call, const ln_map_job *job, ln_row_function *function,
                 const void *context) {
  ln_row in[MAX_INPUTS];
  if (as_one_row(job, in)) {
    function(context, job->result->data, in, job->result->count);
    return true;
  }
  row_map map = {.job = {.inputs = job->inputs,
                         .input_count = job->input_count,
                         .result = job->result,
                         .cost = 12,
                         .function = map_block,
                         .context = &map},
                 .function = function,
                 .context = context};
  return ln_elementwise_run(call, &map.job);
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
  ln_type type = map->job->result->type;
  ln_number numbers[2][CHUNK];
  for (size_t first = 0; first < length; first += CHUNK) {
    size_t count = ln_min(CHUNK, length - first);
    for (size_t i = 0; i < map->job->input_count; i++) {
      load(numbers[i], map->wide, in[i], map->job->inputs[i]->type, first, count);
    }
    map->function(map, numbers[0], numbers[1], count);
    void *to = (char *)out + first * ln_type_size(type);
    if (type == LN_BOOL) {
      for (size_t i = 0; i < count; i++) ((uint8_t *)to)[i] = numbers[0][i].u != 0;
    } else if (type == map->wide) {
      for (size_t i = 0; i < count; i++) ((ln_number *)to)[i] = numbers[0][i];
    } else {
      ln_convert(to, type, numbers[0], map->wide, count);
    }
  }
}

bool ln_map_wide(ln_call *call, ln_wide_map *map) {
  if (!map->wide) map->wide = ln_wide_type(map->job->inputs[0]->type);
  return ln_map_rows(call, map->job, map_wide_row, map);
}

bool ln_cpu_map(ln_call *call, const ln_map_job *job) {
  if (job->kind < LN_MAP_COMPARE) return ln_map_arithmetic(call, job);
  return job->kind < LN_MAP_FLOOR ? ln_map_compare_or_select(call, job)
                                  : ln_map_fallback(call, job);
}
