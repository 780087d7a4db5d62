// The CPU's scatter job. The indices become a list of rows, as for a gather. The updates then
// replace those rows, or are combined with them, in order and on one thread, so repeated indices
// give the same result on every run.
#include <math.h>
#include <string.h>

#include "device/box.h"
#include "device/cpu/move/gather.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/jobs/numbers.h"

static ln_number number_at(const ln_tensor *tensor, size_t index) {
  if (ln_type_size(tensor->type) == sizeof(ln_number)) return ((ln_number *)tensor->data)[index];
  if (tensor->type == LN_INT32) return (ln_number){.i = ((int32_t *)tensor->data)[index]};
  ln_number number;
  ln_convert(&number, ln_wide_type(tensor->type), ln_element(tensor, index), tensor->type, 1);
  return number;
}

static double reduce_reals(ln_scatter_kind how, double a, double b) {
  if (how == LN_SCATTER_ADD) return a + b;
  if (how == LN_SCATTER_MULTIPLY) return a * b;
  return isnan(b) || (how == LN_SCATTER_MAXIMUM ? b > a : b < a) ? b : a;
}

static void reduce_complex(ln_scatter_kind how, ln_type type, void *target, const void *update) {
  ln_type part = type == LN_COMPLEX64 ? LN_FLOAT32 : LN_FLOAT64;
  double a[2], b[2];
  ln_convert(a, LN_FLOAT64, target, part, 2);
  ln_convert(b, LN_FLOAT64, update, part, 2);
  double result[2] = {how == LN_SCATTER_ADD ? a[0] + b[0] : a[0] * b[0] - a[1] * b[1],
                      how == LN_SCATTER_ADD ? a[1] + b[1] : a[0] * b[1] + a[1] * b[0]};
  ln_convert(target, part, result, LN_FLOAT64, 2);
}

static void reduce(ln_scatter_kind how, ln_tensor *output, size_t to, const ln_tensor *updates,
                   size_t from) {
  ln_type type = output->type;
  void *target = ln_element(output, to);
  if (type == LN_FLOAT32) {
    *(float *)target = (float)reduce_reals(how, *(float *)target, ((float *)updates->data)[from]);
  } else if (ln_type_in(type, LN_COMPLEX)) {
    reduce_complex(how, type, target, ln_element(updates, from));
  } else if (ln_type_in(type, LN_FLOATS)) {
    double result = reduce_reals(how, number_at(output, to).f, number_at(updates, from).f);
    ln_convert(target, type, &result, LN_FLOAT64, 1);
  } else {
    uint64_t a = number_at(output, to).u, b = number_at(updates, from).u;
    bool greater = type == LN_UINT64 ? b > a : (int64_t)b > (int64_t)a;
    uint64_t chosen = greater == (how == LN_SCATTER_MAXIMUM) ? b : a;
    uint64_t result = how == LN_SCATTER_ADD ? a + b : how == LN_SCATTER_MULTIPLY ? a * b : chosen;
    ln_convert(target, type, &result, LN_INT64, 1);
  }
}

// The commonest cases, which are worth loops without calls.
static void replace_words(uint32_t *output, const uint32_t *updates, const size_t *rows,
                          size_t count) {
  for (size_t i = 0; i < count; i++) output[rows[i]] = updates[i];
}

static void add_floats(float *output, const float *updates, const ln_row_list *list) {
  for (size_t i = 0, length = list->row_length; i < list->count; i++) {
    float *row = output + list->rows[i] * length;
    for (size_t j = 0; j < length; j++) row[j] += *updates++;
  }
}

// A mean is summed from shares that are already divided, so that no sum overflows.
typedef struct {
  ln_number quotient;
  uint64_t remainder; // of integers, whose shares are rounded down
} partial_mean;

static void add_share(partial_mean *mean, const ln_tensor *from, size_t index, int64_t shares) {
  if (ln_type_in(from->type, LN_FLOATS)) {
    mean->quotient.f += number_at(from, index).f / (double)shares;
    return;
  }
  int64_t x = number_at(from, index).i;
  uint64_t share = from->type == LN_UINT64 ? (uint64_t)x / (uint64_t)shares
                                           : (uint64_t)(x / shares - (x % shares < 0));
  mean->remainder += (uint64_t)x - share * (uint64_t)shares;
  mean->quotient.u += share + mean->remainder / (uint64_t)shares;
  mean->remainder %= (uint64_t)shares;
}

static bool average(ln_call *call, ln_tensor *output, const ln_tensor *updates,
                    const ln_row_list *list) {
  size_t length = list->row_length, rows = output->count / length;
  uint32_t *counts = ln_scratch(call, rows, sizeof *counts);
  partial_mean *means = ln_scratch(call, output->count, sizeof *means);
  if (!counts || !means) return false;
  memset(counts, 0, rows * sizeof *counts);
  memset(means, 0, output->count * sizeof *means);
  for (size_t i = 0; i < list->count; i++) counts[list->rows[i]]++;
  for (size_t i = 0; i < updates->count; i++) {
    size_t row = list->rows[i / length];
    add_share(&means[row * length + i % length], updates, i, counts[row] + 1);
  }
  for (size_t i = 0; i < output->count; i++) {
    if (!counts[i / length]) continue;
    add_share(&means[i], output, i, counts[i / length] + 1);
    ln_convert(ln_element(output, i), output->type, &means[i].quotient, ln_wide_type(output->type),
               1);
  }
  return true;
}

bool ln_cpu_scatter(ln_call *call, const ln_scatter_job *job) {
  ln_tensor *output = job->data;
  const ln_tensor *updates = job->updates;
  ln_scatter_kind how = job->kind;
  ln_row_list list;
  if (!ln_list_rows(call, &output->shape, &job->selection, &list)) return false;
  if (how == LN_SCATTER_MEAN) return !updates->count || average(call, output, updates, &list);
  size_t length = list.row_length, bytes = length * ln_type_size(output->type);
  if (how == LN_SCATTER_REPLACE && length == 1 && bytes == sizeof(uint32_t)) {
    replace_words(output->data, updates->data, list.rows, list.count);
    return true;
  }
  if (how == LN_SCATTER_ADD && output->type == LN_FLOAT32) {
    add_floats(output->data, updates->data, &list);
    return true;
  }
  for (size_t i = 0; i < list.count; i++) {
    size_t to = list.rows[i] * length, from = i * length;
    if (how == LN_SCATTER_REPLACE) {
      memcpy(ln_element(output, to), ln_element(updates, from), bytes);
    } else {
      for (size_t j = 0; j < length; j++) reduce(how, output, to + j, updates, from + j);
    }
  }
  return true;
}
