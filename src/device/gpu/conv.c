// Convolutions on the GPU. It chooses among the shaders in shaders/conv: depthwise, direct for few
// channels, and otherwise an implicit GEMM in tiles. All read weights as [taps, input channels,
// outputs].
#include "device/jobs/conv.h"

#include "device/gpu/matmul.h"
#include "device/gpu/window.h"

enum { WORKGROUP_SIZE = 64, PIXELS = 4 }; // the pixels of one invocation

static void filter_order(size_t rank, bool is_transposed, size_t *order) {
  for (size_t i = 2; i < rank; i++) order[i - 2] = i;
  order[rank - 2] = !is_transposed;
  order[rank - 1] = is_transposed;
}

ln_tensor *ln_gpu_pack_conv(ln_call *call, const ln_pack_conv_job *job) {
  (void)call;
  const ln_tensor *weights = job->weights;
  size_t order[LN_MAX_RANK];
  filter_order(weights->shape.rank, job->is_transposed, order);
  return ln_copy_in_order(job->weights, order);
}

// Every shader reads its input several times over, so a large one is worth putting in order first.
static ln_tensor *readable(ln_call *call, ln_tensor *input) {
  enum { WORTH_A_DISPATCH = 64 * 1024 };
  bool is_in_order = input->layout == LN_STRIDED && input->strides[1] == 1;
  return is_in_order || input->shape.dims[1] <= 4 || input->count < WORTH_A_DISPATCH
             ? input
             : ln_as_channels_last(call, input);
}

typedef struct {
  const ln_conv_transpose_job *job;
  bool is_transposed;
  const ln_tensor *x, *w;
  size_t n, depth;     // a group's outputs and inputs
  size_t phases, rows; // see shaders/conv/phase.wgsl
  size_t vec4s;        // of a pixel of the result
  bool is_depthwise, mixes_groups;
} plan;

static void begin(ln_call *call, ln_dispatch *dispatch, const char *shader, const plan *plan) {
  const ln_tensor *y = plan->job->result;
  size_t channels = y->shape.dims[1];
  unsigned vectors = channels % 4 ? 0 : LN_VECTORS;
  ln_name_kernel(call, shader);
  ln_dispatch_begin(dispatch, shader);
  ln_dispatch_constant(dispatch, "TRANSPOSED", plan->is_transposed);
  ln_dispatch_int(dispatch, "images", (int64_t)y->shape.dims[0]);
  ln_dispatch_int(dispatch, "channels", (int64_t)channels);
  ln_dispatch_int(dispatch, "depth", (int64_t)plan->depth);
  ln_dispatch_window(dispatch, plan->job->window);
  ln_dispatch_bind(dispatch, "y", y, LN_WRITE | vectors);
  ln_dispatch_bind(dispatch, "w", plan->w, vectors);
  ln_dispatch_bind_image(dispatch, "x", plan->x);
  ln_dispatch_chain(dispatch, plan->job->chain);
}

static uint64_t multiply_adds_of(const plan *plan) { return (uint64_t)plan->rows * plan->w->count; }

static bool run_depthwise(ln_call *call, const plan *plan, const ln_window_axis *across) {
  size_t items = plan->rows / across->output * ln_ceil_div(across->output, PIXELS) * plan->vec4s;
  ln_dispatch dispatch;
  begin(call, &dispatch, "depthwise", plan);
  ln_dispatch_constant(&dispatch, "TAPS", across->kernel);
  ln_dispatch_constant(&dispatch, "STRIDE", across->stride);
  ln_dispatch_constant(&dispatch, "REACH", across->stride * (PIXELS - 1) + across->kernel);
  ln_dispatch_int(&dispatch, "items", (int64_t)items);
  ln_dispatch_work(&dispatch, multiply_adds_of(plan));
  return ln_dispatch_run(&dispatch, ln_ceil_div(items, WORKGROUP_SIZE));
}

static bool run_direct(ln_call *call, const plan *plan) {
  size_t items = ln_ceil_div(plan->rows, PIXELS) * plan->phases * plan->vec4s;
  bool has_vec4s = plan->depth % 4 == 0 && !plan->mixes_groups;
  size_t step = has_vec4s ? 4 : plan->depth < 4 ? plan->depth : 1;
  size_t sharers = ln_sharers(items, plan->depth / step, WORKGROUP_SIZE / 2);
  ln_dispatch dispatch;
  begin(call, &dispatch, "direct_conv", plan);
  ln_dispatch_constant(&dispatch, "DEPTHWISE", plan->is_depthwise);
  ln_dispatch_constant(&dispatch, "MIXES_GROUPS", plan->mixes_groups);
  ln_dispatch_constant(&dispatch, "FOUR_DEEP", has_vec4s);
  ln_dispatch_constant(&dispatch, "DEEP", step);
  ln_dispatch_constant(&dispatch, "LOADS", has_vec4s ? 1 : step);
  ln_dispatch_constant(&dispatch, "SHARED", sharers > 1);
  ln_dispatch_int(&dispatch, "sharers", (int64_t)sharers);
  ln_dispatch_int(&dispatch, "n", (int64_t)plan->n);
  ln_dispatch_work(&dispatch, multiply_adds_of(plan));
  return ln_dispatch_run(&dispatch, ln_ceil_div(items, WORKGROUP_SIZE / sharers));
}

// Whether a convolution is a plain matmul: each pixel reads only itself, and the input's pixels lie
// `stride` apart throughout the batch.
static bool is_pointwise(const plan *plan, ptrdiff_t *stride) {
  const ln_window *window = plan->job->window;
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_broadcast_strides(plan->x, plan->x->shape.rank, strides);
  ptrdiff_t pixels = 1;
  *stride = 0;
  for (size_t i = window->rank + 1; i--;) {
    const ln_window_axis *axis = &window->axes[i ? i - 1 : 0];
    if (axis->kernel > 1 || axis->stride > 1 || axis->output != axis->input) return false;
    size_t dim = i ? i + 1 : 0, length = plan->x->shape.dims[dim];
    if (pixels == 1) *stride = strides[dim];
    if (length > 1 && strides[dim] != (int64_t)*stride * pixels) return false;
    pixels *= (ptrdiff_t)length;
  }
  return !plan->is_transposed;
}

// One pixel for each of a few images, as in a squeeze-and-excitation block, is a GEMV.
static bool is_gemv(const plan *plan) {
  enum { FEW_IMAGES = 8 };
  ptrdiff_t stride;
  return plan->rows == plan->x->shape.dims[0] && plan->rows <= FEW_IMAGES &&
         plan->job->groups == 1 && is_pointwise(plan, &stride);
}

static bool run_as_matmul(ln_call *call, const plan *plan, size_t k) {
  size_t groups = plan->job->groups;
  bool has_vec4s = plan->depth % 4 == 0;
  ptrdiff_t pixel_stride;
  bool is_matmul = is_pointwise(plan, &pixel_stride) && (has_vec4s || groups == 1);
  ln_dispatch dispatch;
  begin(call, &dispatch, "tiled_conv", plan);
  ln_dispatch_constant(&dispatch, "BATCHES_DIFFER", true);
  ln_dispatch_constant(&dispatch, "B_ALONG_K", false);
  ln_dispatch_int(&dispatch, "groups", (int64_t)groups);
  if (is_matmul) {
    ln_dispatch_int(&dispatch, "pixel_stride", pixel_stride);
  } else {
    ln_dispatch_constant(&dispatch, "HAS_CURSOR", true);
    ln_dispatch_constant(&dispatch, "CURSORS", has_vec4s ? 1 : 4);
    ln_dispatch_constant(&dispatch, "CARRIES", plan->job->window->rank > 2 ? 2 : 1);
  }
  if (is_gemv(plan)) {
    ln_name_kernel(call, "rows");
    return ln_dispatch_rows(&dispatch, 1, plan->rows, plan->n, k, 4, false);
  }
  return ln_dispatch_tiles(&dispatch, plan->phases * groups, plan->rows, plan->n, k);
}

static bool convolve(ln_call *call, const ln_conv_transpose_job *job, bool is_transposed) {
  enum { WIDEST_ROW = 16 }; // of the inputs that a depthwise invocation keeps in registers
  enum { HALF_A_TILE = 16 };
  const ln_window *window = job->window;
  const ln_shape *result = &job->result->shape;

  size_t order[LN_MAX_RANK];
  filter_order(result->rank, is_transposed, order);
  plan plan = {.job = job,
               .is_transposed = is_transposed,
               .x = readable(call, job->input),
               .w = ln_as_ordered(call, job->weights, order),
               .n = result->dims[1] / job->groups,
               .depth = job->input->shape.dims[1] / job->groups,
               .phases = 1,
               .rows = result->dims[0],
               .vec4s = ln_ceil_div(result->dims[1], 4)};
  if (!plan.x || !plan.w) return false;
  bool fits_cursor = true; // which adds two distances within the window
  for (const ln_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++) {
    size_t step = is_transposed ? ln_min(axis->stride, axis->output) : 1;
    plan.phases *= step;
    fits_cursor &= (uint64_t)axis->kernel * axis->dilation <= INT32_MAX / 2;
    plan.rows *= ln_ceil_div(axis->output, step);
  }
  plan.mixes_groups = job->groups > 1 && plan.n % 4;
  plan.is_depthwise = plan.mixes_groups && plan.n == 1 && plan.depth == 1;

  const ln_window_axis *across = &window->axes[window->rank - 1];
  if (plan.is_depthwise && !is_transposed && across->dilation == 1 &&
      (uint64_t)across->stride * (PIXELS - 1) + across->kernel <= WIDEST_ROW) {
    return run_depthwise(call, &plan, across);
  }
  // Patches that are gathered a number at a time take more outputs to repay.
  size_t k = plan.w->count / result->dims[1], few_outputs = HALF_A_TILE << (plan.depth % 4 != 0);
  bool fills_tiles =
      plan.n > few_outputs && plan.rows > HALF_A_TILE && k >= HALF_A_TILE && !plan.mixes_groups;
  return (fills_tiles && fits_cursor) || is_gemv(&plan) ? run_as_matmul(call, &plan, k)
                                                        : run_direct(call, &plan);
}

static bool can_convolve(const ln_tensor *x, const ln_tensor *w, const ln_tensor *y,
                         const ln_chain *chain) {
  return x->count && x->shape.rank <= 2 + LN_GPU_WINDOW_RANK &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {y},
                            .read = {x, w},
                            .chain = chain,
                            .temporary_bytes = ln_max(ln_tensor_bytes(x), ln_tensor_bytes(w))});
}

bool ln_gpu_supports_conv(const ln_conv_job *job) {
  return can_convolve(job->input, job->weights, job->result, job->chain);
}

bool ln_gpu_conv(ln_call *call, const ln_conv_job *job) {
  ln_conv_transpose_job same = {.window = &job->sizes->window,
                                .groups = job->sizes->groups,
                                .input = job->input,
                                .weights = job->weights,
                                .result = job->result,
                                .chain = job->chain};
  return convolve(call, &same, false);
}

bool ln_gpu_supports_conv_transpose(const ln_conv_transpose_job *job) {
  return can_convolve(job->input, job->weights, job->result, job->chain);
}

bool ln_gpu_conv_transpose(ln_call *call, const ln_conv_transpose_job *job) {
  return convolve(call, job, true);
}
