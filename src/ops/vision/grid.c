// GridSample, as one sample job with a channels-last result, and AffineGrid, which makes grids for
// it.
#include "device/cpu/move/kernels/convert.h"
#include "device/jobs/image.h"
#include "ops/op.h"

static bool configure_grid(ln_config *config, void *data) {
  ln_sampling *params = data;
  int mode = ln_attr_choice(config, "mode", "linear nearest cubic bilinear nearest bicubic");
  params->mode = mode % 3 == 0 ? LN_LINEAR : mode % 3 == 1 ? LN_NEAREST : LN_CUBIC;
  params->outside = (ln_outside)ln_attr_choice(config, "padding_mode", "zeros border reflection");
  params->align_corners = ln_attr_int(config, "align_corners", 0) != 0;
  return true;
}

static bool grid_sample(ln_call *call) {
  const ln_sampling *params = call->params;
  ln_tensor *x = call->in[0], *grid = call->in[1];
  size_t rank = x->shape.rank;
  if (!ln_expect_rank(x, "X", 3, LN_MAX_RANK) || !ln_expect_rank(grid, "grid", rank, rank)) {
    return false;
  }
  ln_shape shape = x->shape, expected = grid->shape;
  expected.dims[0] = shape.dims[0];
  expected.dims[rank - 1] = rank - 2;
  if (!ln_expect_shape(grid, "grid", &expected)) return false;
  for (size_t i = 2; i < rank; i++) shape.dims[i] = expected.dims[i - 1];
  if (params->mode != LN_NEAREST && !ln_type_in(x->type, LN_COMPLEX) &&
      !ln_expect_type(x, "X", LN_CONVERTIBLE)) {
    return false;
  }
  size_t order[LN_MAX_RANK];
  ln_channels_last_order(rank, order);
  const ln_grid_sample_job job = {.how = *params,
                                  .x = x,
                                  .grid = grid,
                                  .result = ln_temporary_ordered(call, x->type, &shape, order)};
  return ln_output_share(call, 0, job.result) &&
         (!job.result->count || ln_run_grid_sample(call, &job));
}

// In [-1, 1].
static double coordinate(size_t index, size_t size, bool align_corners) {
  double at = (double)index, length = (double)size;
  return 2 * (!align_corners ? (at + 0.5) / length : length > 1 ? at / (length - 1) : 0) - 1;
}

static bool affine_grid(ln_call *call) {
  bool align_corners = ((const ln_sampling *)call->params)->align_corners;
  ln_shape image;
  if (!ln_read_shape(call->in[1], "size", &image)) return false;
  if (image.rank != 4 && image.rank != 5) {
    return ln_reject("size is %s, expected 4 or 5 dimensions", LN_SHOW(&image));
  }
  size_t rank = image.rank - 2, position[LN_MAX_RANK] = {0};
  if (!ln_expect_shape(call->in[0], "theta", LN_SHAPE(image.dims[0], rank, rank + 1))) return false;
  ln_shape shape = image;
  for (size_t i = 0; i < rank; i++) shape.dims[i + 1] = image.dims[i + 2];
  shape.dims[rank + 1] = rank;
  ln_tensor *grid = ln_output(call, 0, call->in[0]->type, &shape);
  if (!grid || !grid->count) return grid;
  const ln_tensor *theta = ln_as_type(call, call->in[0], LN_FLOAT64);
  size_t width = shape.dims[rank], length = width * rank;
  double *xs = ln_scratch(call, width + length, sizeof *xs);
  if (!theta || !xs) return false;
  double *line = xs + width;
  for (size_t i = 0; i < width; i++) xs[i] = coordinate(i, width, align_corners);
  for (size_t first = 0; first < grid->count; first += length) {
    const double *row = (const double *)theta->data + position[0] * rank * (rank + 1);
    for (size_t part = 0; part < rank; part++, row += rank + 1) {
      double start = row[rank], slope = row[0], *to = line + part;
      for (size_t axis = 1; axis < rank; axis++)
        start += row[rank - axis] * coordinate(position[axis], shape.dims[axis], align_corners);
      for (const double *x = xs; x < line; x++, to += rank) *to = start + slope * *x;
    }
    ln_convert((char *)grid->data + first * ln_type_size(grid->type), grid->type, line, LN_FLOAT64,
               length);
    ln_index_next(position, shape.dims, rank);
  }
  return true;
}

LN_FAMILY(grid,
          LN_OP(GridSample, 16, LN_LATEST, "ax", grid_sample,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,
                LN_PARAMS(ln_sampling, configure_grid)),
          LN_OP(GridSample, 1, LN_LATEST, "ax", grid_sample,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .domain = LN_MICROSOFT,
                .strided = LN_FIRST_INPUT, LN_PARAMS(ln_sampling, configure_grid)),
          LN_OP(AffineGrid, 20, LN_LATEST, "xl", affine_grid, .flags = LN_WIDEN_HALF_FLOATS,
                LN_PARAMS(ln_sampling, configure_grid)));
