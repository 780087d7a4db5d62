// TopK, as a job, and Unique, which sorts its slices to find the equal ones. NaN sorts above every
// number, and equal items keep their order.
#include <string.h>

#include "device/cpu/reduce/sorting.h"
#include "ops/math/wide.h"
#include "ops/movement/parts.h"

// ---- TopK

typedef struct {
  int64_t axis;
  bool largest;
} top_params;

static bool configure_top(ln_config *config, void *params) {
  *(top_params *)params = (top_params){.axis = ln_attr_int(config, "axis", -1),
                                       .largest = ln_attr_int(config, "largest", 1)};
  return true;
}

static bool top_k(ln_call *call) {
  const top_params *params = call->params;
  const ln_tensor *input = call->in[0];
  ln_shape shape = input->shape;
  int64_t wanted;
  size_t axis;
  if (!ln_read_int(call->in[1], "K", &wanted) ||
      !ln_resolve_axis(params->axis, shape.rank, &axis)) {
    return false;
  }
  if ((uint64_t)wanted > shape.dims[axis]) {
    return ln_reject("K is %lld, expected 0 to %zu", (long long)wanted, shape.dims[axis]);
  }
  shape.dims[axis] = (size_t)wanted;
  ln_top_k_job job = {.x = call->in[0],
                      .axis = axis,
                      .largest = params->largest,
                      .values = ln_output(call, 0, input->type, &shape),
                      .indices = ln_output(call, 1, LN_INT64, &shape)};
  return job.values && job.indices && (!job.values->count || ln_run_top_k(call, &job));
}

// ---- Unique

typedef ln_sort_item item;

// Copies the items' elements of one line of `input` to the same line of `output`.
static void gather_line(ln_tensor *output, const ln_tensor *input, ln_lines lines, size_t line,
                        const item *items, size_t count) {
  size_t from = ln_line_start(lines, line);
  size_t to =
      ln_line_start((ln_lines){.outer = lines.outer, .length = count, .inner = lines.inner}, line);
  for (size_t i = 0; i < count; i++) {
    ln_copy_element(output, to + i * lines.inner, input, from + items[i].index * lines.inner);
  }
}

typedef struct {
  int64_t axis;
  bool has_axis, sorted;
} unique_params;

static bool configure_unique(ln_config *config, void *params) {
  *(unique_params *)params = (unique_params){.axis = ln_attr_int(config, "axis", 0),
                                             .has_axis = ln_attr_has(config, "axis"),
                                             .sorted = ln_attr_int(config, "sorted", 1)};
  return true;
}

// Sets, for each slice, the index of the first that equals it. Leaves those first ones in `items`,
// sorted, and returns how many they are.
static size_t group_slices(const ln_slices *all, item *items, int64_t *firsts) {
  size_t length = all->lines.length, count = 0;
  bool keyed = all->type != LN_STRING && all->lines.outer && all->lines.inner;
  const ln_number *numbers = all->elements;
  for (size_t i = 0; i < length; i++) {
    items[i] = (item){.key = keyed ? ln_sort_key(numbers[i * all->lines.inner], all->type) : 0,
                      .index = i};
  }
  // The key of a slice of one number says all about it.
  const ln_slices *ties = keyed && all->lines.outer * all->lines.inner == 1 ? NULL : all;
  ln_heap_sort(items, length, ties);
  for (size_t i = 0; i < length; i++) {
    if (!count || ln_compare_slices(all, items[count - 1].index, items[i].index))
      items[count++] = items[i];
    firsts[items[i].index] = (int64_t)items[count - 1].index;
  }
  return count;
}

static int64_t *output_list(ln_call *call, size_t index, size_t count) {
  ln_tensor *list = ln_output(call, index, LN_INT64, LN_SHAPE(count));
  return list ? list->data : NULL;
}

static bool unique(ln_call *call) {
  const unique_params *params = call->params;
  const ln_tensor *input = call->in[0];
  ln_shape shape = params->has_axis ? input->shape : *LN_SHAPE(input->count);
  size_t axis;
  if (!ln_resolve_axis(params->axis, shape.rank, &axis)) return false;
  ln_lines lines = ln_lines_of(&shape, axis, axis + 1);
  ln_slices all = {.lines = lines, .elements = input->data, .type = input->type};
  if (input->type != LN_STRING) {
    // A complex number sorts as the slice of its two parts.
    ln_tensor parts = *input;
    if (ln_type_in(input->type, LN_COMPLEX)) {
      parts.type = input->type == LN_COMPLEX64 ? LN_FLOAT32 : LN_FLOAT64;
      parts.count *= 2;
      all.lines.inner *= 2;
    }
    all.type = ln_wide_type(parts.type);
    all.elements = ln_widened(call, &parts, all.type);
  }
  size_t length = all.lines.length;
  item *items = ln_scratch(call, length, sizeof *items);
  size_t *places = ln_scratch(call, length, sizeof *places);
  int64_t *inverse = output_list(call, 2, length);
  if (!all.elements || !items || !places || !inverse) return false;
  size_t count = shape.dims[axis] = group_slices(&all, items, inverse);
  for (size_t i = 0, next = 0; !params->sorted && i < length; i++) {
    if (inverse[i] == (int64_t)i) items[next++].index = i;
  }

  ln_tensor *values = ln_output(call, 0, input->type, &shape);
  int64_t *indices = output_list(call, 1, count), *counts = output_list(call, 3, count);
  if (!values || !indices || !counts) return false;
  for (size_t i = 0; i < count; i++) {
    places[items[i].index] = i;
    indices[i] = (int64_t)items[i].index;
    counts[i] = 0;
  }
  for (size_t i = 0; i < length; i++) {
    inverse[i] = (int64_t)places[inverse[i]];
    counts[inverse[i]]++;
  }
  for (size_t line = 0; count && line < lines.outer * lines.inner; line++) {
    gather_line(values, input, lines, line, items, count);
  }
  return true;
}

// com.microsoft's keeps the order of first appearance, and has no output of first indices.
static bool unique_in_order(ln_call *call) {
  ln_tensor *outputs[4] = {0};
  ln_call standard = *call;
  standard.out = outputs;
  standard.output_count = LN_COUNT_OF(outputs);
  standard.params = &(unique_params){0};
  bool succeeded = unique(&standard);
  ln_tensor_release(outputs[1]);
  for (size_t i = 0; i < 3; i++) ln_output_take(call, i, outputs[i ? i + 1 : 0]);
  return succeeded;
}

// clang-format off
LN_FAMILY(sorting,
  LN_OP(TopK, 1, LN_LATEST, "Tl", top_k, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,
        .on_host = LN_INPUT(1), .outputs = 2, .types = LN_NUMBERS, .promoted = "k",
        LN_PARAMS(top_params, configure_top), .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Unique, 1, LN_LATEST, "T", unique_in_order, .outputs = 3, .types = LN_NUMBERS,
        .domain = LN_MICROSOFT),
  LN_OP(Unique, 11, LN_LATEST, "T", unique, .outputs = 4,
        .types = LN_NUMBERS | LN_COMPLEX | LN_TYPE(BOOL) | LN_TYPE(STRING),
        LN_PARAMS(unique_params, configure_unique)));
