// GridSample, and AffineGrid, which makes grids for it.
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
  ln_sample_job job = {*params, x, grid, &shape};
  return ln_run_sample(call, &job) && ln_output_share(call, 0, job.result);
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
  ln_tensor *grid = ln_output(call, 0, LN_FLOAT64, &shape);
  for (size_t i = 0; grid && i < grid->count;
       i++, ln_index_next(position, shape.dims, shape.rank)) {
    const double *row = call->in[0]->data;
    row += (position[0] * rank + position[rank + 1]) * (rank + 1);
    double sum = row[rank];
    for (size_t axis = 1; axis <= rank; axis++) {
      double at = (double)position[axis], length = (double)shape.dims[axis];
      double share = !align_corners ? (at + 0.5) / length : length > 1 ? at / (length - 1) : 0;
      sum += row[rank - axis] * (2 * share - 1);
    }
    ((double *)grid->data)[i] = sum;
  }
  return grid;
}

LN_FAMILY(grid,
          LN_OP(GridSample, 16, LN_LATEST, "ax", grid_sample,
                .flags = LN_WIDEN_HALVES | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,
                LN_PARAMS(ln_sampling, configure_grid)),
          LN_OP(GridSample, 1, LN_LATEST, "ax", grid_sample,
                .flags = LN_WIDEN_HALVES | LN_ON_ANY_DEVICE, .domain = LN_MICROSOFT,
                .strided = LN_FIRST_INPUT, LN_PARAMS(ln_sampling, configure_grid)),
          LN_OP(AffineGrid, 20, LN_LATEST, "xl", affine_grid, .flags = LN_WIDEN_FLOATS,
                LN_PARAMS(ln_sampling, configure_grid)));
