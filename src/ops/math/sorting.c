// TopK and Unique. NaN sorts above every number, and equal items keep their order.
#include <math.h>
#include <string.h>

#include "core/radix_sort.h"
#include "device/jobs/reduce.h"
#include "ops/math/wide.h"
#include "ops/movement/parts.h"

// An integer that sorts as the number does.
static uint64_t sort_key(ln_number x, ln_type wide) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (wide != LN_FLOAT64) return wide == LN_INT64 ? x.u ^ sign : x.u;
  if (isnan(x.f)) return UINT64_MAX;
  return x.f < 0 ? ~x.u : x.u | sign;
}

typedef ln_keyed item;

// The slices of a dense tensor across the middle axis of `lines`.
typedef struct {
  ln_lines lines;
  const void *elements; // strings, or else wide numbers
  ln_type type;         // of those
} slices;

static int compare_strings(const ln_string *a, const ln_string *b) {
  size_t a_size = ln_string_size(a), b_size = ln_string_size(b);
  int order = memcmp(ln_string_text(a), ln_string_text(b), ln_min(a_size, b_size));
  return order ? order : (a_size > b_size) - (a_size < b_size);
}

static int compare_slices(const slices *all, size_t a, size_t b) {
  ln_string *const *strings = all->elements;
  const ln_number *numbers = all->elements;
  int order = 0;
  for (size_t i = 0; !order && i < all->lines.outer * all->lines.inner; i++) {
    size_t start = ln_line_start(all->lines, i);
    size_t in_a = start + a * all->lines.inner, in_b = start + b * all->lines.inner;
    if (all->type == LN_STRING) {
      order = compare_strings(strings[in_a], strings[in_b]);
    } else {
      uint64_t x = sort_key(numbers[in_a], all->type), y = sort_key(numbers[in_b], all->type);
      order = (x > y) - (x < y);
    }
  }
  return order;
}

// Items go by key, then by their slices unless `ties` is NULL, then by index.
static bool comes_after(const item *a, const item *b, const slices *ties) {
  if (a->key != b->key) return a->key > b->key;
  int order = ties ? compare_slices(ties, a->index, b->index) : 0;
  return order ? order > 0 : a->index > b->index;
}

// Restores, below `at`, a heap that has its last item on top.
static void sift_down(item *heap, size_t count, size_t at, const slices *ties) {
  item moving = heap[at];
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && comes_after(&heap[child + 1], &heap[child], ties);
    if (!comes_after(&heap[child], &moving, ties)) break;
    heap[at] = heap[child];
  }
  heap[at] = moving;
}

static void make_heap(item *items, size_t count, const slices *ties) {
  for (size_t at = count / 2; at--;) sift_down(items, count, at, ties);
}

static void sort_heap(item *heap, size_t count, const slices *ties) {
  while (count > 1) {
    item last = heap[0];
    heap[0] = heap[--count];
    heap[count] = last;
    sift_down(heap, count, 0, ties);
  }
}

// Copies the items' elements of one line of `input` to the same line of `output`.
static void gather_line(ln_tensor *output, const ln_tensor *input, ln_lines lines, size_t line,
                        const item *items, size_t count) {
  size_t from = ln_line_start(lines, line);
  size_t to = ln_line_start((ln_lines){lines.outer, count, lines.inner}, line);
  for (size_t i = 0; i < count; i++) {
    ln_copy_element(output, to + i * lines.inner, input, from + items[i].index * lines.inner);
  }
}

// ---- TopK

typedef struct {
  int64_t axis;
  bool largest;
} top_params;

static bool configure_top(ln_config *config, void *params) {
  *(top_params *)params =
      (top_params){ln_attr_int(config, "axis", -1), ln_attr_int(config, "largest", 1)};
  return true;
}

// The first position from `at` on whose number may come before the one at `worst`.
static size_t skip_losers(const float *line, ln_lines lines, size_t at, size_t worst,
                          bool largest) {
  float sign = largest ? 1 : -1, bound = sign * line[worst * lines.inner];
  while (at < lines.length && sign * line[at * lines.inner] <= bound) at++;
  return at;
}

// Item `index` of a line of float32 or of wide numbers.
static item item_of(const void *line, ln_lines lines, size_t index, ln_type type, bool largest) {
  enum { BITS_THAT_FLOAT32_LACKS = 29 };
  size_t at = index * lines.inner;
  uint64_t key =
      type == LN_FLOAT32
          ? sort_key((ln_number){((const float *)line)[at]}, LN_FLOAT64) >> BITS_THAT_FLOAT32_LACKS
          : sort_key(((const ln_number *)line)[at], type);
  return (item){largest ? ~key : key, index};
}

static void keep_first(item *room, size_t count, size_t k) {
  memmove(room, ln_radix_sort(room, count), k * sizeof *room);
}

// As select_first, for a k at which a heap is slow. There is room to sort 2k items, or the line.
static void select_many(item *room, size_t k, const void *line, ln_lines lines, ln_type type,
                        bool largest) {
  const item *worst = NULL;
  size_t count = 0;
  for (size_t i = 0; i < lines.length; i++) {
    if (type == LN_FLOAT32 && worst) i = skip_losers(line, lines, i, worst->index, largest);
    if (i == lines.length) break;
    item next = item_of(line, lines, i, type, largest);
    if (worst && next.key >= worst->key) continue;
    if (count == 2 * k) {
      keep_first(room, count, k);
      count = k;
      worst = &room[k - 1];
    }
    room[count++] = next;
  }
  keep_first(room, count, k);
}

// The first k of a line, sorted.
static void select_first(item *best, size_t k, const void *line, ln_lines lines, ln_type type,
                         bool largest) {
  for (size_t i = 0; i < lines.length; i++) {
    if (type == LN_FLOAT32 && i >= k) i = skip_losers(line, lines, i, best->index, largest);
    if (i == lines.length) break;
    item next = item_of(line, lines, i, type, largest);
    if (i < k) {
      best[i] = next;
      if (i + 1 == k) make_heap(best, k, NULL);
    } else if (next.key < best->key) {
      *best = next;
      sift_down(best, k, 0, NULL);
    }
  }
  sort_heap(best, k, NULL);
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
  ln_lines lines = ln_lines_of(&shape, axis, axis + 1);
  if ((uint64_t)wanted > lines.length) {
    return ln_reject("K is %lld, expected 0 to %zu", (long long)wanted, lines.length);
  }
  size_t k = shape.dims[axis] = (size_t)wanted;
  ln_tensor *values = ln_output(call, 0, input->type, &shape);
  ln_tensor *indices = ln_output(call, 1, LN_INT64, &shape);
  if (!values || !indices || !values->count) return values && indices;
  ln_type type = input->type == LN_FLOAT32 ? LN_FLOAT32 : ln_wide_type(input->type);
  const ln_tensor *numbers = ln_as_type(call, call->in[0], type);
  bool many = k >= 256;
  item *best = ln_scratch(call, many ? 2 * ln_min(2 * k, lines.length) : k, sizeof *best);
  if (!numbers || !best) return false;
  for (size_t line = 0; line < lines.outer * lines.inner; line++) {
    const void *first = ln_element(numbers, ln_line_start(lines, line));
    (many ? select_many : select_first)(best, k, first, lines, type, params->largest);
    gather_line(values, input, lines, line, best, k);
    int64_t *to = (int64_t *)indices->data + ln_line_start((ln_lines){0, k, lines.inner}, line);
    for (size_t i = 0; i < k; i++) to[i * lines.inner] = (int64_t)best[i].index;
  }
  return true;
}

// ---- Unique

typedef struct {
  int64_t axis;
  bool has_axis, sorted;
} unique_params;

static bool configure_unique(ln_config *config, void *params) {
  *(unique_params *)params =
      (unique_params){ln_attr_int(config, "axis", 0), ln_attr_has(config, "axis"),
                      ln_attr_int(config, "sorted", 1)};
  return true;
}

// Sets, for each slice, the index of the first that equals it. Leaves those first ones in `items`,
// sorted, and returns how many they are.
static size_t group_slices(const slices *all, item *items, int64_t *firsts) {
  size_t length = all->lines.length, count = 0;
  bool keyed = all->type != LN_STRING && all->lines.outer && all->lines.inner;
  const ln_number *numbers = all->elements;
  for (size_t i = 0; i < length; i++) {
    items[i] = (item){keyed ? sort_key(numbers[i * all->lines.inner], all->type) : 0, i};
  }
  // The key of a slice of one number says all about it.
  const slices *ties = keyed && all->lines.outer * all->lines.inner == 1 ? NULL : all;
  make_heap(items, length, ties);
  sort_heap(items, length, ties);
  for (size_t i = 0; i < length; i++) {
    if (!count || compare_slices(all, items[count - 1].index, items[i].index))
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
  slices all = {lines, input->data, input->type};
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
  LN_OP(TopK, 1, LN_LATEST, "Tl", top_k, .flags = LN_WIDEN_HALVES, .outputs = 2, .types = LN_NUMBERS, .promoted = "k",
        LN_PARAMS(top_params, configure_top), .traits = LN_FOLDS_WHILE_SMALL),
  LN_OP(Unique, 1, LN_LATEST, "T", unique_in_order, .outputs = 3, .types = LN_NUMBERS,
        .domain = LN_MICROSOFT),
  LN_OP(Unique, 11, LN_LATEST, "T", unique, .outputs = 4,
        .types = LN_NUMBERS | LN_COMPLEX | LN_TYPE(BOOL) | LN_TYPE(STRING),
        LN_PARAMS(unique_params, configure_unique)));
