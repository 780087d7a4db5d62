// The CPU's gather and one-hot jobs. Every kind of gather is first turned into a list of rows of
// the data, with each index checked, and those rows are then copied.
#include "device/cpu/move/gather.h"

#include <string.h>

#include "device/box.h"
#include "device/cpu/move/kernels/gather.h"

// Turns positions along the axis into places in the data.
static void locate_elements(const ln_shape *data, const ln_selection *selection, size_t *rows) {
  size_t rank = data->rank, along = selection->axis, at[LN_MAX_RANK] = {0};
  size_t stride = ln_shape_product(data, along + 1, rank), step = along != rank - 1;
  const size_t *dims = selection->indices->shape.dims;
  for (size_t i = 0; i < selection->indices->count; i += dims[rank - 1]) {
    size_t offset = 0;
    for (size_t d = 0; d < rank; d++) offset = offset * data->dims[d] + (d == along ? 0 : at[d]);
    ln_place_elements(rows + i, dims[rank - 1], offset, step, stride);
    ln_index_next(at, dims, rank - 1);
  }
}

static bool locate_slices(const ln_shape *data, const ln_selection *selection, ln_row_list *list) {
  const ln_tensor *indices = selection->indices;
  size_t first = selection->axis, end = first + ln_selection_depth(selection);
  size_t per_batch = ln_shape_product(&indices->shape, first, indices->shape.rank - 1);
  for (size_t i = 0, next = 0; i < list->count; i++) {
    size_t row = i / per_batch, position;
    for (size_t d = first; d < end; d++) {
      if (!ln_resolve_at(indices, next++, data->dims[d], &position)) return false;
      row = row * data->dims[d] + position;
    }
    list->rows[i] = row;
  }
  return true;
}

bool ln_list_rows(ln_call *call, const ln_shape *data, const ln_selection *selection,
                  ln_row_list *list) {
  const ln_tensor *indices = selection->indices;
  size_t depth = ln_selection_depth(selection), count = indices->count;
  bool by_element = selection->kind == LN_SELECT_ELEMENTS;
  bool by_slice = selection->kind == LN_SELECT_SLICES;
  list->row_length = by_element ? 1 : ln_shape_product(data, selection->axis + depth, data->rank);
  if (by_slice && (depth || list->row_length))
    count = ln_shape_product(&indices->shape, 0, indices->shape.rank - 1);
  list->count = count;
  size_t *rows = list->rows =
      count <= LN_COUNT_OF(list->few) ? list->few : ln_scratch(call, count, sizeof *rows);
  if (!rows) return false;
  if (by_slice) return locate_slices(data, selection, list);
  size_t size = data->dims[selection->axis];
  if (indices->type != LN_INT64 || !ln_narrow_indices(rows, indices->data, count, size)) {
    for (size_t i = 0; i < count; i++) {
      if (!ln_resolve_at(indices, i, size, &rows[i])) return false;
    }
  }
  if (by_element) locate_elements(data, selection, rows);
  return true;
}

bool ln_cpu_gather(ln_call *call, const ln_gather_job *job) {
  const ln_selection *selection = &job->selection;
  ln_row_list list;
  if (!ln_list_rows(call, &job->data->shape, selection, &list)) return false;
  if (!job->output->count) return true;
  const ln_tensor *data = ln_as_dense(call, job->data);
  if (!data) return false;
  ln_row_gather rows = {.to = job->output->data,
                        .from = data->data,
                        .tables = 1,
                        .table_rows = 0,
                        .row_bytes = list.row_length * ln_type_size(data->type),
                        .rows = list.rows,
                        .row_count = list.count};
  if (selection->kind == LN_SELECT_ROWS) {
    for (size_t d = 0; d < selection->axis; d++) rows.tables *= data->shape.dims[d];
    rows.table_rows = data->shape.dims[selection->axis];
  }
  ln_gather(&rows);
  return true;
}

bool ln_cpu_one_hot(ln_call *call, const ln_one_hot_job *job) {
  const ln_tensor *indices = ln_as_type(call, job->indices, LN_INT64);
  if (!indices) return false;
  const ln_shape *shape = &job->output->shape;
  size_t depth = shape->dims[job->axis],
         inner = ln_shape_product(shape, job->axis + 1, shape->rank);
  ln_tensor_fill(job->output, job->values->data);
  for (size_t i = 0; i < indices->count; i++) {
    int64_t hot = ((const int64_t *)indices->data)[i];
    if (hot < 0 && job->indices->type != LN_UINT64) hot += (int64_t)depth;
    if (hot < 0 || hot >= (int64_t)depth) continue;
    size_t row = i / inner * depth + (size_t)hot;
    memcpy(ln_element(job->output, row * inner + i % inner), ln_element(job->values, 1),
           ln_type_size(job->values->type));
  }
  return true;
}
