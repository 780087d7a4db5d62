// The CPU's top-k job, and a heap sort. Top-k makes one pass over each line, and skips what is
// worse than the k best so far. A small k keeps those in order by insertion. A large one collects
// 2k candidates at a time and radix sorts them.
#include "device/cpu/reduce/sorting.h"

#include <string.h>

typedef ln_sort_item item;

static int compare_strings(const ln_string *a, const ln_string *b) {
  size_t a_size = ln_string_size(a), b_size = ln_string_size(b);
  int order = memcmp(ln_string_text(a), ln_string_text(b), ln_min(a_size, b_size));
  return order ? order : (a_size > b_size) - (a_size < b_size);
}

int ln_compare_slices(const ln_slices *all, size_t a, size_t b) {
  ln_string *const *strings = all->elements;
  const ln_number *numbers = all->elements;
  int order = 0;
  for (size_t i = 0; !order && i < all->lines.outer * all->lines.inner; i++) {
    size_t start = ln_line_start(all->lines, i);
    size_t in_a = start + a * all->lines.inner, in_b = start + b * all->lines.inner;
    if (all->type == LN_STRING) {
      order = compare_strings(strings[in_a], strings[in_b]);
    } else {
      uint64_t x = ln_sort_key(numbers[in_a], all->type), y = ln_sort_key(numbers[in_b], all->type);
      order = (x > y) - (x < y);
    }
  }
  return order;
}

static bool comes_after(const item *a, const item *b, const ln_slices *ties) {
  if (a->key != b->key) return a->key > b->key;
  int order = ties ? ln_compare_slices(ties, a->index, b->index) : 0;
  return order ? order > 0 : a->index > b->index;
}

// Restores, below `at`, a heap that has its last item on top.
static void sift_down(item *heap, size_t count, size_t at, const ln_slices *ties) {
  item moving = heap[at];
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && comes_after(&heap[child + 1], &heap[child], ties);
    if (!comes_after(&heap[child], &moving, ties)) break;
    heap[at] = heap[child];
  }
  heap[at] = moving;
}

void ln_heap_sort(item *items, size_t count, const ln_slices *ties) {
  for (size_t at = count / 2; at--;) sift_down(items, count, at, ties);
  while (count > 1) {
    item last = items[0];
    items[0] = items[--count];
    items[count] = last;
    sift_down(items, count, 0, ties);
  }
}

// The first position from `at` on whose number may come before the one at `worst`.
static size_t skip_worse(const float *line, ln_lines lines, size_t at, size_t worst, bool largest) {
  float sign = largest ? 1 : -1, bound = sign * line[worst * lines.inner];
  while (at < lines.length && sign * line[at * lines.inner] <= bound) at++;
  return at;
}

// Item `index` of a line of float32 or of wide numbers.
static item item_of(const void *line, ln_lines lines, size_t index, ln_type type, bool largest) {
  enum { BITS_THAT_FLOAT32_LACKS = 29 };
  size_t at = index * lines.inner;
  uint64_t key = type == LN_FLOAT32
                     ? ln_sort_key((ln_number){((const float *)line)[at]}, LN_FLOAT64) >>
                           BITS_THAT_FLOAT32_LACKS
                     : ln_sort_key(((const ln_number *)line)[at], type);
  return (item){.key = largest ? ~key : key, .index = index};
}

static void keep_first(item *buffer, size_t count, size_t k) {
  memmove(buffer, ln_radix_sort(buffer, count), k * sizeof *buffer);
}

// As select_first, for a k at which insertion is slow. There is room to sort 2k items, or the line.
static void select_many(item *buffer, size_t k, const void *line, ln_lines lines, ln_type type,
                        bool largest) {
  const item *worst = NULL;
  size_t count = 0;
  for (size_t i = 0; i < lines.length; i++) {
    if (type == LN_FLOAT32 && worst) i = skip_worse(line, lines, i, worst->index, largest);
    if (i == lines.length) break;
    item next = item_of(line, lines, i, type, largest);
    if (worst && next.key >= worst->key) continue;
    if (count == 2 * k) {
      keep_first(buffer, count, k);
      count = k;
      worst = &buffer[k - 1];
    }
    buffer[count++] = next;
  }
  keep_first(buffer, count, k);
}

// The first k of a line, sorted.
static void select_first(item *best, size_t k, const void *line, ln_lines lines, ln_type type,
                         bool largest) {
  for (size_t i = 0; i < lines.length; i++) {
    if (type == LN_FLOAT32 && i >= k) i = skip_worse(line, lines, i, best[k - 1].index, largest);
    if (i == lines.length) break;
    item next = item_of(line, lines, i, type, largest);
    if (i >= k && next.key >= best[k - 1].key) continue;
    item *place = best + ln_min(i, k - 1);
    for (; place > best && place[-1].key > next.key; place--) *place = place[-1];
    *place = next;
  }
}

bool ln_cpu_top_k(ln_call *call, const ln_top_k_job *job) {
  ln_tensor *x = ln_as_dense(call, job->x);
  if (!x) return false;
  ln_lines lines = ln_lines_of(&x->shape, job->axis, job->axis + 1);
  size_t k = job->values->shape.dims[job->axis], size = ln_type_size(x->type);
  ln_type type = x->type == LN_FLOAT32 ? LN_FLOAT32 : ln_wide_type(x->type);
  const ln_tensor *numbers = ln_as_type(call, x, type);
  bool many = k >= 128;
  item *best = ln_scratch(call, many ? 2 * ln_min(2 * k, lines.length) : k, sizeof *best);
  if (!numbers || !best) return false;
  for (size_t line = 0; line < lines.outer * lines.inner; line++) {
    size_t start = ln_line_start(lines, line),
           to = ln_line_start((ln_lines){.outer = 0, .length = k, .inner = lines.inner}, line);
    const char *first = (const char *)numbers->data + start * ln_type_size(type);
    (many ? select_many : select_first)(best, k, first, lines, type, job->largest);
    for (size_t i = 0; i < k; i++, to += lines.inner) {
      size_t from = start + best[i].index * lines.inner;
      if (type == LN_FLOAT32) {
        ((float *)job->values->data)[to] = ((const float *)x->data)[from];
      } else {
        memcpy((char *)job->values->data + to * size, (const char *)x->data + from * size, size);
      }
      ((int64_t *)job->indices->data)[to] = (int64_t)best[i].index;
    }
  }
  return true;
}
