// Helpers for attention operators: splits heads as strided views, appends to or rewrites a KV
// cache, and reads the attributes that they have in common.
#include "ops/transformer/heads.h"

#include <math.h>
#include <string.h>

#include "ops/growth.h"

ln_tensor *ln_split_heads(ln_call *call, ln_tensor *tensor, const char *name, size_t heads) {
  if (!tensor || !ln_expect_rank(tensor, name, 3, 4)) return NULL;
  if (tensor->shape.rank == 4) return tensor;
  const size_t *dims = tensor->shape.dims;
  if (!heads || dims[2] % heads) {
    ln_error_set(LN_RUN_FAILED, "%s has shape %s, which does not split into %zu heads", name,
                 LN_SHOW(&tensor->shape), heads);
    return NULL;
  }
  ptrdiff_t from[3];
  ln_tensor_strides(tensor, from);
  size_t size = dims[2] / heads;
  ptrdiff_t strides[] = {from[0], heads > 1 ? (ptrdiff_t)size * from[2] : 0, from[1], from[2]};
  return ln_hold(call, ln_tensor_view(tensor, LN_SHAPE(dims[0], heads, dims[1], size), strides, 0));
}

static bool may_follow(const ln_tensor *past, const ln_tensor *tensor, size_t axis) {
  ln_shape shape = tensor->shape;
  if (!ln_expect_rank(past, "the past", shape.rank, shape.rank)) return false;
  shape.dims[axis] = past->shape.dims[axis];
  return ln_expect_shape(past, "the past", &shape);
}

// A caller that does not know a size of an empty cache, such as that of a head, may give it as 0.
static ln_tensor *with_sizes_of(ln_call *call, ln_tensor *past, const ln_tensor *added,
                                size_t axis) {
  if (!past || past->shape.rank != added->shape.rank || past->shape.dims[axis]) return past;
  ln_shape shape = past->shape;
  for (size_t i = 0; i < shape.rank; i++) {
    if (i != axis && !shape.dims[i]) shape.dims[i] = added->shape.dims[i];
  }
  ln_tensor *sized = ln_hold(call, ln_tensor_view(past, &shape, NULL, 0));
  return sized ? sized : past;
}

ln_tensor *ln_lengthen_past(ln_call *call, ln_tensor *past, const ln_tensor *tensor, size_t axis) {
  if (!tensor) return NULL;
  past = with_sizes_of(call, past, tensor, axis);
  if (!may_follow(past, tensor, axis)) return NULL;
  return ln_lengthen(call, past, axis, tensor->shape.dims[axis]);
}

ln_tensor *ln_append_to_past(ln_call *call, ln_tensor *past, ln_tensor *tensor, size_t axis) {
  if (!past || !tensor) return tensor;
  past = with_sizes_of(call, past, tensor, axis);
  if (!may_follow(past, tensor, axis)) return NULL;
  if (tensor->type != past->type && !(tensor = ln_as_type(call, tensor, past->type))) return NULL;
  return ln_append(call, past, &tensor, 1, axis);
}

bool ln_fill_with_zeros(ln_call *call, ln_tensor *target) {
  ln_tensor *zero = target ? ln_hold(call, ln_tensor_new(target->type, &(ln_shape){0})) : NULL;
  if (!zero) return false;
  memset(zero->data, 0, ln_tensor_bytes(zero));
  return ln_tensor_copy(target, zero);
}

bool ln_steps_append(const ln_tensor *past, const ln_cache_step *steps, size_t batch, size_t length,
                     size_t room) {
  if (!past || past->shape.rank != 4) return false;
  size_t held = past->shape.dims[2];
  for (size_t i = 0; i < batch; i++) {
    if (steps[i].first || steps[i].kept != held) return false;
  }
  return room == held + length;
}

// Rows of one or more samples in a row.
typedef struct {
  size_t sample, samples, row, rows;
} cache_part;

static ln_tensor *view_of(ln_call *call, ln_tensor *cache, cache_part part) {
  cache = ln_slice_axis(call, cache, 0, part.sample, part.samples);
  return ln_slice_axis(call, cache, 2, part.row, part.rows);
}

// Fills a part from the same samples of `source`, from `row` on, or with zeros if that is NULL.
static bool fill_part(ln_call *call, ln_tensor *cache, cache_part part, ln_tensor *source,
                      size_t row) {
  if (!part.rows) return true;
  ln_tensor *target = view_of(call, cache, part);
  if (!source) return ln_fill_with_zeros(call, target);
  part.row = row;
  source = view_of(call, source, part);
  return target && source && ln_tensor_copy(target, source);
}

ln_tensor *ln_update_cache(ln_call *call, ln_tensor *past, ln_tensor *added,
                           const ln_cache_step *steps, size_t room, bool keeps_rest) {
  if (!added) return NULL;
  past = with_sizes_of(call, past, added, 2);
  ln_shape shape = added->shape;
  size_t length = shape.dims[2], held = past && past->shape.rank == 4 ? past->shape.dims[2] : 0;
  shape.dims[2] = held;
  if (!ln_expect_shape(past, "the past", &shape)) return NULL;
  for (size_t i = 0; i < shape.dims[0]; i++) {
    size_t needed = steps[i].first + steps[i].kept;
    if (needed > held) {
      ln_error_set(LN_RUN_FAILED, "this step needs a past of %zu, which has only %zu", needed,
                   held);
      return NULL;
    }
  }
  if (ln_steps_append(past, steps, shape.dims[0], length, room))
    return ln_append_to_past(call, past, added, 2);

  shape.dims[2] = room;
  ln_type type = (past ? past : added)->type;
  ln_tensor *present = ln_temporary(call, type, &shape);
  if (!present || (added->type != type && !(added = ln_as_type(call, added, type)))) return NULL;
  for (size_t first = 0, end = 0; present->count && first < shape.dims[0]; first = end) {
    ln_cache_step step = steps[first];
    while (end < shape.dims[0] && !memcmp(steps + end, &step, sizeof step)) end++;
    size_t samples = end - first, filled = step.kept + length;
    if (!fill_part(call, present,
                   (cache_part){.sample = first, .samples = samples, .row = 0, .rows = step.kept},
                   past, step.first) ||
        !fill_part(
            call, present,
            (cache_part){.sample = first, .samples = samples, .row = step.kept, .rows = length},
            added, 0) ||
        !fill_part(
            call, present,
            (cache_part){.sample = first, .samples = samples, .row = filled, .rows = room - filled},
            keeps_rest ? past : NULL, filled)) {
      return NULL;
    }
  }
  return present;
}

float ln_attr_nonzero_scale(const ln_config *config) {
  float scale = ln_attr_float(config, "scale", 0);
  return scale != 0 ? scale : NAN;
}

size_t ln_require_head_count(const ln_config *config, const char *name) {
  ln_attr_require(config, name);
  return ln_max(ln_attr_size(config, name, 1, 1, INT32_MAX), 1);
}

bool ln_refuse_attribute(const ln_config *config, const char *name, int64_t supported) {
  int64_t value = ln_attr_int(config, name, supported);
  return value == supported ||
         ln_fail(LN_UNSUPPORTED, "%s = %lld is not supported", name, (long long)value);
}

bool ln_refuse_inputs(const ln_config *config, size_t first) {
  return config->input_count <= first ||
         ln_fail(LN_UNSUPPORTED, "input %zu is not supported", config->input_count - 1);
}

bool ln_read_bounded(const ln_tensor *tensor, const char *name, size_t index, int extra,
                     size_t most, size_t *length) {
  int64_t value = ln_int_at(tensor, index), highest = (int64_t)most - extra;
  if (value < -extra || value > highest) {
    return ln_reject("%s holds %lld, expected %d to %lld", name, (long long)value, -extra,
                     (long long)highest);
  }
  *length = (size_t)(value + extra);
  return true;
}
