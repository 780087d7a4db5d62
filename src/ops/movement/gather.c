// Gather, GatherElements, GatherND, Compress and ArrayFeatureExtractor. Each works out its output's
// shape, and copies the selected elements with the gather job.
#include "ops/movement/indexing.h"
#include "ops/movement/parts.h"

static bool push_dims(ln_shape *shape, const ln_shape *source, size_t first, size_t end) {
  for (size_t i = first; i < end; i++) {
    if (!ln_shape_push(shape, (int64_t)source->dims[i])) return false;
  }
  return true;
}

static bool output_selected(ln_call *call, ln_tensor *data, ln_selection selection,
                            const ln_shape *shape) {
  ln_gather_job job = {
      .selection = selection, .data = data, .output = ln_output(call, 0, data->type, shape)};
  return job.output && ln_run_gather(call, &job);
}

static bool output_rows(ln_call *call, ln_tensor *data, size_t axis, const ln_tensor *indices) {
  ln_shape shape = data->shape;
  shape.rank = axis;
  return push_dims(&shape, &indices->shape, 0, indices->shape.rank) &&
         push_dims(&shape, &data->shape, axis + 1, data->shape.rank) &&
         output_selected(call, data,
                         (ln_selection){.kind = LN_SELECT_ROWS, .indices = indices, .axis = axis},
                         &shape);
}

static bool gather(ln_call *call) {
  ln_tensor *data = call->in[0];
  const ln_tensor *indices = call->in[1];
  size_t axis, row;
  if (!ln_resolve_axis(*(int64_t *)call->params, data->shape.rank, &axis)) return false;
  if (indices->count != 1 || indices->shape.rank > 1 || ln_device_of(indices) != LN_CPU)
    return output_rows(call, data, axis, indices);
  return ln_resolve_at(indices, 0, data->shape.dims[axis], &row) &&
         ln_output_take(call, 0,
                        indices->shape.rank ? ln_tensor_range(data, axis, row, 1)
                                            : ln_tensor_pick(data, axis, row));
}

bool ln_select_elements(const ln_shape *data, const ln_tensor *indices, int64_t axis,
                        ln_selection *selection) {
  *selection = (ln_selection){LN_SELECT_ELEMENTS, indices};
  if (!ln_resolve_axis(axis, data->rank, &selection->axis)) return false;
  if (!ln_expect_rank(indices, "indices", data->rank, data->rank)) return false;
  for (size_t d = 0; d < data->rank; d++) {
    if (d != selection->axis && indices->shape.dims[d] > data->dims[d]) {
      return ln_reject("indices has shape %s, which exceeds the data's %s",
                       LN_SHOW(&indices->shape), LN_SHOW(data));
    }
  }
  return true;
}

bool ln_select_slices(const ln_shape *data, const ln_tensor *indices, size_t batch_rank,
                      ln_selection *selection, ln_shape *selected) {
  if (!ln_expect_rank(indices, "indices", batch_rank + 1, LN_MAX_RANK)) return false;
  *selection = (ln_selection){.kind = LN_SELECT_SLICES, .indices = indices, .axis = batch_rank};
  const ln_shape *given = &indices->shape;
  size_t inner = batch_rank + ln_selection_depth(selection);
  bool fits = inner <= data->rank;
  for (size_t d = 0; fits && d < batch_rank; d++) fits = given->dims[d] == data->dims[d];
  if (!fits) {
    return ln_reject("indices has shape %s, which does not fit the data's %s", LN_SHOW(given),
                     LN_SHOW(data));
  }
  *selected = *given;
  selected->rank--;
  return push_dims(selected, data, inner, data->rank);
}

static bool gather_elements(ln_call *call) {
  ln_selection selection;
  int64_t axis = *(int64_t *)call->params;
  return ln_select_elements(&call->in[0]->shape, call->in[1], axis, &selection) &&
         output_selected(call, call->in[0], selection, &call->in[1]->shape);
}

static bool configure_gather_nd(ln_config *config, void *batch_rank) {
  *(size_t *)batch_rank = ln_attr_size(config, "batch_dims", 0, 0, LN_MAX_RANK - 1);
  return true;
}

static bool gather_nd(ln_call *call) {
  ln_selection selection;
  ln_shape shape;
  size_t batch_rank = *(size_t *)call->params;
  return ln_expect_rank(call->in[0], "data", 1, LN_MAX_RANK) &&
         ln_select_slices(&call->in[0]->shape, call->in[1], batch_rank, &selection, &shape) &&
         output_selected(call, call->in[0], selection, &shape);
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
  size_t axis, count = 0;
  if (!data || !ln_resolve_axis(params->axis, data->shape.rank, &axis)) return false;
  ln_tensor *rows = ln_hold(call, ln_tensor_new(LN_INT32, LN_SHAPE(condition->count)));
  if (!rows) return false;
  for (size_t i = 0; i < condition->count; i++) {
    if (((const uint8_t *)condition->data)[i]) ((int32_t *)rows->data)[count++] = (int32_t)i;
  }
  rows->count = rows->shape.dims[0] = count;
  return output_rows(call, data, axis, rows);
}

// Gathers along the last axis, and gives a list the shape of a batch of one.
static bool array_feature_extractor(ln_call *call) {
  ln_tensor *data = call->in[0];
  if (!ln_expect_rank(data, "X", 1, LN_MAX_RANK)) return false;
  if (data->shape.rank == 1)
    data = ln_hold(call, ln_tensor_view(data, LN_SHAPE(1, data->count), NULL, 0));
  const ln_tensor *list =
      ln_hold(call, ln_tensor_view(call->in[1], LN_SHAPE(call->in[1]->count), NULL, 0));
  return data && list && output_rows(call, data, data->shape.rank - 1, list);
}

LN_FAMILY(gather,
          LN_OP(ArrayFeatureExtractor, 1, LN_LATEST, "al", array_feature_extractor,
                .domain = LN_ML),
          LN_OP(Gather, 1, LN_LATEST, "ai", gather, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .strided = LN_FIRST_INPUT, LN_PARAMS(int64_t, ln_configure_axis),
                .id = LN_ID_GATHER, .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(GatherElements, 11, LN_LATEST, "ai", gather_elements,
                .flags = LN_MOVES | LN_ON_ANY_DEVICE, LN_PARAMS(int64_t, ln_configure_axis),
                .traits = LN_FOLDS),
          LN_OP(GatherND, 11, LN_LATEST, "ai", gather_nd, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                LN_PARAMS(size_t, configure_gather_nd), .traits = LN_FOLDS),
          LN_OP(GatherND, 1, LN_LATEST, "ai", gather_nd, .domain = LN_MICROSOFT,
                .flags = LN_MOVES | LN_ON_ANY_DEVICE, LN_PARAMS(size_t, configure_gather_nd),
                .traits = LN_FOLDS),
          LN_OP(Compress, 9, LN_LATEST, "ab", compress, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(1), LN_PARAMS(compress_params, configure_compress)));
