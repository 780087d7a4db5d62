// Operators that read a tensor at given indices.
#include "device/cpu/move/gather.h"

#include "ops/movement/indexing.h"
#include "ops/movement/parts.h"

static bool push_dims(ln_shape *shape, const ln_shape *source, size_t first, size_t end) {
  for (size_t i = first; i < end; i++) {
    if (!ln_shape_push(shape, (int64_t)source->dims[i])) return false;
  }
  return true;
}

// Output 0 is `data` at the given positions of an axis.
static bool output_rows(ln_call *call, ln_tensor *data, size_t axis, const size_t *rows,
                        size_t count, const ln_shape *shape) {
  ln_tensor *output = ln_output(call, 0, data->type, shape);
  if (!output || !output->count) return output;
  data = ln_as_dense(call, data);
  if (!data) return false;
  size_t tables = ln_shape_product(&data->shape, 0, axis);
  size_t row_bytes = ln_tensor_bytes(output) / tables / count;
  ln_gather(&(ln_gather_job){output->data, data->data, tables, data->shape.dims[axis], row_bytes,
                             rows, count});
  return true;
}

// ln_resolve_index for one element of int32 or int64 indices, without a call.
static inline __attribute__((always_inline)) bool resolve_at(const ln_tensor *indices, size_t at,
                                                             size_t size, size_t *resolved) {
  int64_t index = indices->type == LN_INT64 ? ((const int64_t *)indices->data)[at]
                                            : ((const int32_t *)indices->data)[at];
  *resolved = (size_t)index;
  return (uint64_t)index < size || ln_resolve_index(index, size, resolved);
}

static bool resolve_all(const ln_tensor *indices, size_t size, size_t *rows) {
  for (size_t i = 0; i < indices->count; i++) {
    if (!resolve_at(indices, i, size, &rows[i])) return false;
  }
  return true;
}

static bool gather(ln_call *call) {
  ln_tensor *data = call->in[0];
  const ln_tensor *indices = call->in[1];
  size_t axis, few[32];
  if (!ln_resolve_axis(*(int64_t *)call->params, data->shape.rank, &axis)) return false;
  size_t count = indices->count;
  size_t *rows = count <= LN_COUNT_OF(few) ? few : ln_scratch(call, count, sizeof *rows);
  if (!rows || !resolve_all(indices, data->shape.dims[axis], rows)) return false;
  if (count == 1 && indices->shape.rank < 2) {
    return ln_output_take(call, 0,
                          indices->shape.rank ? ln_tensor_range(data, axis, rows[0], 1)
                                              : ln_tensor_pick(data, axis, rows[0]));
  }
  ln_shape shape = data->shape;
  shape.rank = axis;
  return push_dims(&shape, &indices->shape, 0, indices->shape.rank) &&
         push_dims(&shape, &data->shape, axis + 1, data->shape.rank) &&
         output_rows(call, data, axis, rows, count, &shape);
}

bool ln_select_elements(ln_call *call, const ln_shape *data, const ln_tensor *indices, int64_t axis,
                        ln_selection *selection) {
  size_t rank = data->rank, along;
  const size_t *dims = indices->shape.dims;
  if (!ln_resolve_axis(axis, rank, &along)) return false;
  if (!ln_expect_rank(indices, "indices", rank, rank)) return false;
  for (size_t d = 0; d < rank; d++) {
    if (d != along && dims[d] > data->dims[d]) {
      return ln_reject("indices has shape %s, which exceeds the data's %s",
                       LN_SHOW(&indices->shape), LN_SHOW(data));
    }
  }
  size_t *rows = ln_scratch(call, indices->count, sizeof *rows);
  if (!rows || !resolve_all(indices, data->dims[along], rows)) return false;
  *selection = (ln_selection){rows, indices->count, 1, indices->shape};
  size_t stride = ln_shape_product(data, along + 1, rank), at[LN_MAX_RANK] = {0};
  size_t step = along != rank - 1;
  for (size_t i = 0; i < indices->count; ln_index_next(at, dims, rank - 1)) {
    size_t offset = 0;
    for (size_t d = 0; d < rank; d++) offset = offset * data->dims[d] + (d == along ? 0 : at[d]);
    for (size_t end = i + dims[rank - 1]; i < end; i++, offset += step) {
      rows[i] = offset + rows[i] * stride;
    }
  }
  return true;
}

bool ln_select_slices(ln_call *call, const ln_shape *data, const ln_tensor *indices,
                      size_t batch_rank, ln_selection *selection) {
  if (!ln_expect_rank(indices, "indices", batch_rank + 1, LN_MAX_RANK)) return false;
  const ln_shape *given = &indices->shape;
  size_t depth = given->dims[given->rank - 1], inner = batch_rank + depth;
  bool fits = inner <= data->rank;
  for (size_t d = 0; fits && d < batch_rank; d++) fits = given->dims[d] == data->dims[d];
  if (!fits) {
    return ln_reject("indices has shape %s, which does not fit the data's %s", LN_SHOW(given),
                     LN_SHOW(data));
  }
  selection->shape = *given;
  selection->shape.rank--;
  if (!push_dims(&selection->shape, data, inner, data->rank)) return false;
  selection->row_length = ln_shape_product(data, inner, data->rank);
  size_t count = depth || selection->row_length ? ln_shape_product(given, 0, given->rank - 1) : 0;
  size_t per_batch = ln_shape_product(given, batch_rank, given->rank - 1);
  selection->count = count;
  selection->rows = ln_scratch(call, count, sizeof(size_t));
  if (!selection->rows) return false;
  for (size_t i = 0, next = 0; i < count; i++) {
    size_t row = i / per_batch, position;
    for (size_t d = batch_rank; d < inner; d++) {
      if (!resolve_at(indices, next++, data->dims[d], &position)) return false;
      row = row * data->dims[d] + position;
    }
    selection->rows[i] = row;
  }
  return true;
}

static bool output_selection(ln_call *call, const ln_selection *selection) {
  return output_rows(call, call->in[0], 0, selection->rows, selection->count, &selection->shape);
}

static bool gather_elements(ln_call *call) {
  ln_selection selection;
  int64_t axis = *(int64_t *)call->params;
  return ln_select_elements(call, &call->in[0]->shape, call->in[1], axis, &selection) &&
         output_selection(call, &selection);
}

static bool configure_gather_nd(ln_config *config, void *batch_rank) {
  *(size_t *)batch_rank = ln_attr_size(config, "batch_dims", 0, 0, LN_MAX_RANK - 1);
  return true;
}

static bool gather_nd(ln_call *call) {
  ln_selection selection;
  size_t batch_rank = *(size_t *)call->params;
  return ln_expect_rank(call->in[0], "data", 1, LN_MAX_RANK) &&
         ln_select_slices(call, &call->in[0]->shape, call->in[1], batch_rank, &selection) &&
         output_selection(call, &selection);
}

typedef struct {
  int64_t axis;
  bool flattens;
} compress_params;

static bool configure_compress(ln_config *config, void *params) {
  compress_params *compress = params;
  compress->flattens = !ln_attr_has(config, "axis");
  return ln_configure_axis(config, &compress->axis);
}

static bool compress(ln_call *call) {
  const compress_params *params = call->params;
  ln_tensor *data = call->in[0];
  const ln_tensor *condition = call->in[1];
  if (params->flattens) data = ln_hold(call, ln_tensor_view(data, LN_SHAPE(data->count), NULL, 0));
  size_t axis, count = 0, *rows = ln_scratch(call, condition->count, sizeof *rows);
  if (!data || !rows || !ln_resolve_axis(params->axis, data->shape.rank, &axis)) return false;
  ln_shape shape = data->shape;
  for (size_t i = 0; i < condition->count; i++) {
    if (!((const uint8_t *)condition->data)[i]) continue;
    if (!ln_resolve_index((int64_t)i, shape.dims[axis], &rows[count++])) return false;
  }
  shape.dims[axis] = count;
  return output_rows(call, data, axis, rows, count, &shape);
}

// Gathers along the last axis, and gives a list the shape of a batch of one.
static bool array_feature_extractor(ln_call *call) {
  ln_tensor *data = call->in[0];
  const ln_tensor *indices = call->in[1];
  size_t *rows = ln_scratch(call, indices->count, sizeof *rows), axis = data->shape.rank - 1;
  if (!rows || !ln_expect_rank(data, "X", 1, LN_MAX_RANK)) return false;
  if (!resolve_all(indices, data->shape.dims[axis], rows)) return false;
  ln_shape shape = axis ? data->shape : *LN_SHAPE(1, 1);
  shape.dims[shape.rank - 1] = indices->count;
  return output_rows(call, data, axis, rows, indices->count, &shape);
}

LN_FAMILY(gather,
          LN_OP(ArrayFeatureExtractor, 1, LN_LATEST, "al", array_feature_extractor,
                .domain = LN_ML),
          LN_OP(Gather, 1, LN_LATEST, "ai", gather, .flags = LN_MOVES, .strided = LN_FIRST_INPUT,
                LN_PARAMS(int64_t, ln_configure_axis), .id = LN_ID_GATHER,
                .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(GatherElements, 11, LN_LATEST, "ai", gather_elements, .flags = LN_MOVES,
                LN_PARAMS(int64_t, ln_configure_axis), .traits = LN_FOLDS),
          LN_OP(GatherND, 11, LN_LATEST, "ai", gather_nd, .flags = LN_MOVES,
                LN_PARAMS(size_t, configure_gather_nd), .traits = LN_FOLDS),
          LN_OP(GatherND, 1, LN_LATEST, "ai", gather_nd, .domain = LN_MICROSOFT, .flags = LN_MOVES,
                LN_PARAMS(size_t, configure_gather_nd), .traits = LN_FOLDS),
          LN_OP(Compress, 9, LN_LATEST, "ab", compress, .flags = LN_MOVES,
                LN_PARAMS(compress_params, configure_compress)));
