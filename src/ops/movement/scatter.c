// Operators that give their first input with some elements changed, in place if it is unshared.
#include <math.h>
#include <string.h>

#include "device/cpu/move/convert.h"
#include "ops/halves.h"
#include "ops/math/wide.h"
#include "ops/movement/indexing.h"
#include "ops/movement/parts.h"

typedef enum { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN } reduction;

typedef struct {
  int64_t axis;
  reduction how;
} scatter_params;

static ln_tensor *output_copy(ln_call *call) {
  ln_tensor *data = call->in[0];
  ln_tensor *output = ln_output_in_place(call, 0, data);
  if (output && output != data) ln_tensor_copy(output, data);
  return output;
}

static double reduce_reals(reduction how, double a, double b) {
  if (how == ADD) return a + b;
  if (how == MULTIPLY) return a * b;
  return isnan(b) || (how == MAXIMUM ? b > a : b < a) ? b : a;
}

static void reduce_complex(reduction how, ln_type type, void *target, const void *update) {
  ln_type part = type == LN_COMPLEX64 ? LN_FLOAT32 : LN_FLOAT64;
  double a[2], b[2];
  ln_convert(a, LN_FLOAT64, target, part, 2);
  ln_convert(b, LN_FLOAT64, update, part, 2);
  double result[2] = {how == ADD ? a[0] + b[0] : a[0] * b[0] - a[1] * b[1],
                      how == ADD ? a[1] + b[1] : a[0] * b[1] + a[1] * b[0]};
  ln_convert(target, part, result, LN_FLOAT64, 2);
}

static void reduce(reduction how, ln_tensor *output, size_t to, const ln_tensor *updates,
                   size_t from) {
  ln_type type = output->type;
  void *target = ln_element(output, to);
  if (type == LN_FLOAT32) {
    *(float *)target = (float)reduce_reals(how, *(float *)target, ((float *)updates->data)[from]);
  } else if (ln_type_in(type, LN_COMPLEX)) {
    reduce_complex(how, type, target, ln_element(updates, from));
  } else if (ln_type_in(type, LN_FLOATS)) {
    double result = reduce_reals(how, ln_float_at(output, to), ln_float_at(updates, from));
    ln_convert(target, type, &result, LN_FLOAT64, 1);
  } else {
    uint64_t a = (uint64_t)ln_int_at(output, to), b = (uint64_t)ln_int_at(updates, from);
    bool greater = type == LN_UINT64 ? b > a : (int64_t)b > (int64_t)a;
    uint64_t chosen = greater == (how == MAXIMUM) ? b : a;
    uint64_t result = how == ADD ? a + b : how == MULTIPLY ? a * b : chosen;
    ln_convert(target, type, &result, LN_INT64, 1);
  }
}

// The commonest cases, which are worth loops without calls.
static void replace_words(uint32_t *output, const uint32_t *updates, const size_t *rows,
                          size_t count) {
  for (size_t i = 0; i < count; i++) output[rows[i]] = updates[i];
}

static void add_floats(float *output, const float *updates, const ln_selection *selection) {
  for (size_t i = 0, length = selection->row_length; i < selection->count; i++) {
    float *row = output + selection->rows[i] * length;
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
    mean->quotient.f += ln_float_at(from, index) / (double)shares;
    return;
  }
  int64_t x = ln_int_at(from, index);
  uint64_t share = from->type == LN_UINT64 ? (uint64_t)x / (uint64_t)shares
                                           : (uint64_t)(x / shares - (x % shares < 0));
  mean->remainder += (uint64_t)x - share * (uint64_t)shares;
  mean->quotient.u += share + mean->remainder / (uint64_t)shares;
  mean->remainder %= (uint64_t)shares;
}

static bool average(ln_call *call, ln_tensor *output, const ln_selection *selection) {
  size_t length = selection->row_length, rows = output->count / length;
  uint32_t *counts = ln_scratch(call, rows, sizeof *counts);
  partial_mean *means = ln_scratch(call, output->count, sizeof *means);
  if (!counts || !means) return false;
  memset(counts, 0, rows * sizeof *counts);
  memset(means, 0, output->count * sizeof *means);
  for (size_t i = 0; i < selection->count; i++) counts[selection->rows[i]]++;
  for (size_t i = 0; i < call->in[2]->count; i++) {
    size_t row = selection->rows[i / length];
    add_share(&means[row * length + i % length], call->in[2], i, counts[row] + 1);
  }
  for (size_t i = 0; i < output->count; i++) {
    if (!counts[i / length]) continue;
    add_share(&means[i], output, i, counts[i / length] + 1);
    ln_convert(ln_element(output, i), output->type, &means[i].quotient, ln_wide_type(output->type),
               1);
  }
  return true;
}

static bool scatter(ln_call *call, const ln_selection *selection) {
  reduction how = ((const scatter_params *)call->params)->how;
  // A reduction is arithmetic, which halves get in float32.
  if (how != REPLACE && !(ln_widen(&call->in[0]) && ln_widen(&call->in[2]))) return false;
  const ln_tensor *updates = call->in[2];
  ln_types reducible =
      LN_NUMBERS | (how < MEAN ? LN_TYPE(BOOL) : 0) | (how < MAXIMUM ? LN_COMPLEX : 0);
  if (how != REPLACE && !ln_type_in(updates->type, reducible)) {
    return ln_reject("this reduction has no meaning for %s", ln_type_name(updates->type));
  }
  if (!ln_expect_shape(updates, "updates", &selection->shape)) return false;
  ln_tensor *output = output_copy(call);
  if (!output) return false;
  if (how == MEAN) return !updates->count || average(call, output, selection);
  size_t length = selection->row_length, bytes = length * ln_type_size(output->type);
  if (how == REPLACE && length == 1 && bytes == sizeof(uint32_t)) {
    replace_words(output->data, updates->data, selection->rows, selection->count);
    return true;
  }
  if (how == ADD && output->type == LN_FLOAT32) {
    add_floats(output->data, updates->data, selection);
    return true;
  }
  for (size_t i = 0; i < selection->count; i++) {
    size_t to = selection->rows[i] * length, from = i * length;
    if (how == REPLACE) {
      memcpy(ln_element(output, to), ln_element(updates, from), bytes);
    } else {
      for (size_t j = 0; j < length; j++) reduce(how, output, to + j, updates, from + j);
    }
  }
  return true;
}

static bool configure_scatter(ln_config *config, void *params) {
  scatter_params *scatter = params;
  scatter->how = (reduction)ln_attr_choice(config, "reduction", "none add mul max min mean");
  return ln_configure_axis(config, &scatter->axis);
}

static bool scatter_elements(ln_call *call) {
  ln_selection selection;
  int64_t axis = ((const scatter_params *)call->params)->axis;
  return ln_select_elements(call, &call->in[0]->shape, call->in[1], axis, &selection) &&
         scatter(call, &selection);
}

static bool scatter_nd(ln_call *call) {
  ln_selection selection;
  return ln_select_slices(call, &call->in[0]->shape, call->in[1], 0, &selection) &&
         scatter(call, &selection);
}

typedef struct {
  int64_t axis;
  bool circular;
} cache_params;

static bool configure_tensor_scatter(ln_config *config, void *params) {
  *(cache_params *)params = (cache_params){ln_attr_int(config, "axis", -2),
                                           ln_attr_choice(config, "mode", "linear circular")};
  return true;
}

static bool tensor_scatter(ln_call *call) {
  const cache_params *params = call->params;
  const ln_tensor *update = call->in[1], *starts = call->in[2];
  ln_shape shape = call->in[0]->shape;
  size_t axis;
  if (!ln_resolve_axis(params->axis, shape.rank, &axis)) return false;
  if (!axis) return ln_reject("axis is 0, which is the batch");
  size_t room = shape.dims[axis];
  if (update->shape.rank == shape.rank) shape.dims[axis] = ln_min(room, update->shape.dims[axis]);
  if (!ln_expect_shape(update, "update", &shape)) return false;
  if (!ln_expect_count(starts, "write_indices", shape.dims[0])) return false;
  ln_tensor *output = output_copy(call);
  if (!output || !update->count) return output;
  size_t length = shape.dims[axis], row = ln_shape_product(&shape, axis + 1, shape.rank);
  size_t per_sample = ln_shape_product(&shape, 1, axis), bytes = row * ln_type_size(update->type);
  for (size_t outer = 0; outer < shape.dims[0] * per_sample; outer++) {
    int64_t start = starts ? ln_int_at(starts, outer / per_sample) : 0;
    if (params->circular) {
      start = start % (int64_t)room + (int64_t)room;
    } else if (start < 0 || start > (int64_t)(room - length)) {
      return ln_reject("cannot write %zu positions from %lld on in a cache of %zu", length,
                       (long long)start, room);
    }
    for (size_t i = 0; i < length; i++) {
      size_t position = ((size_t)start % room + i) % room;
      memcpy(ln_element(output, (outer * room + position) * row),
             ln_element(update, (outer * length + i) * row), bytes);
    }
  }
  return true;
}

static bool configure_trilu(ln_config *config, void *upper) {
  *(bool *)upper = ln_attr_int(config, "upper", 1) != 0;
  return true;
}

static bool trilu(ln_call *call) {
  int64_t diagonal = 0;
  if (!ln_expect_rank(call->in[0], "input", 2, LN_MAX_RANK)) return false;
  if (!ln_read_int(call->in[1], "k", &diagonal)) return false;
  ln_tensor *output = output_copy(call);
  if (!output) return false;
  bool upper = *(bool *)call->params;
  const size_t *matrix = output->shape.dims + output->shape.rank - 2;
  size_t columns = matrix[1];
  if (diagonal > INT32_MAX) diagonal = INT32_MAX;
  for (size_t row = 0; row * columns < output->count; row++) {
    size_t left = ln_clamp_size(diagonal + (int64_t)(row % matrix[0]) + !upper, columns);
    memset(ln_element(output, row * columns + (upper ? 0 : left)), 0,
           (upper ? left : columns - left) * ln_type_size(output->type));
  }
  return true;
}

#define SCATTER(name, since, function)                                                             \
  LN_OP(name, since, LN_LATEST, "TiT", function, .flags = LN_MOVES, .types = LN_TENSORS,           \
        .traits = LN_FOLDS, LN_PARAMS(scatter_params, configure_scatter))

LN_FAMILY(scatter, SCATTER(Scatter, 9, scatter_elements),
          SCATTER(ScatterElements, 11, scatter_elements), SCATTER(ScatterND, 11, scatter_nd),
          LN_OP(TensorScatter, 24, LN_LATEST, "TT|l", tensor_scatter, .flags = LN_MOVES,
                .types = LN_TENSORS, LN_PARAMS(cache_params, configure_tensor_scatter)),
          LN_OP(Trilu, 1, LN_LATEST, "a|l", trilu, .domain = LN_MICROSOFT, .flags = LN_MOVES,
                LN_PARAMS(bool, configure_trilu), .traits = LN_FOLDS),
          LN_OP(Trilu, 14, LN_LATEST, "a|l", trilu, .flags = LN_MOVES,
                LN_PARAMS(bool, configure_trilu), .traits = LN_FOLDS));
