// Chooses among the shaders in shaders/conv. All read weights as [taps, input channels, outputs].
#include "device/jobs/conv.h"

#include "device/gpu/window.h"

enum { WORKGROUP_SIZE = 64, PIXELS = 4 }; // the pixels of one invocation

static void filter_order(size_t rank, bool is_transposed, size_t *order) {
  for (size_t i = 2; i < rank; i++) order[i - 2] = i;
  order[rank - 2] = !is_transposed;
  order[rank - 1] = is_transposed;
}

bool ln_gpu_pack_conv(ln_call *call, ln_pack_conv_job *job) {
  (void)call;
  const ln_tensor *weights = job->weights;
  size_t order[LN_MAX_RANK];
  filter_order(weights->shape.rank, job->is_transposed, order);
  job->packed = ln_tensor_new_ordered(weights->type, &weights->shape, order);
  return job->packed && ln_tensor_copy(job->packed, weights);
}

// Every shader reads its input several times over, so a large one is worth putting in order first.
static ln_tensor *readable(ln_call *call, ln_tensor *input) {
  enum { WORTH_A_DISPATCH = 64 * 1024 };
  bool is_in_order = input->layout == LN_STRIDED && input->strides[1] == 1;
  return is_in_order || input->shape.dims[1] <= 4 || input->count < WORTH_A_DISPATCH
             ? input
             : ln_as_channels_last(call, input);
}

static bool convolve(ln_call *call, const ln_conv_transpose_job *job, bool is_transposed) {
  enum { WIDEST_ROW = 16 }; // of the inputs that a depthwise invocation keeps in registers
  const ln_window *window = job->window;
  const ln_tensor *y = job->result;
  if (!job->input->count) return ln_leave_to_cpu();
  size_t order[LN_MAX_RANK];
  filter_order(y->shape.rank, is_transposed, order);
  const ln_tensor *x = readable(call, job->input), *w = ln_as_ordered(call, job->weights, order);
  if (!x || !w) return false;

  size_t channels = y->shape.dims[1], n = channels / job->groups;
  size_t depth = x->shape.dims[1] / job->groups, quads = ln_ceil_div(channels, 4);
  size_t phases = 1, rows = y->shape.dims[0];
  for (const ln_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++) {
    size_t step = is_transposed ? ln_min(axis->stride, axis->output) : 1;
    phases *= step;
    rows *= ln_ceil_div(axis->output, step);
  }
  const ln_window_axis *across = &window->axes[window->rank - 1];
  bool is_depthwise = n == 1 && depth == 1 && job->groups > 1;
  bool mixes_groups = job->groups > 1 && n % 4;
  uint64_t workgroups;
  ln_dispatch dispatch;
  if (is_depthwise && !is_transposed && across->dilation == 1 &&
      (uint64_t)across->stride * (PIXELS - 1) + across->kernel <= WIDEST_ROW) {
    size_t items = rows / across->output * ln_ceil_div(across->output, PIXELS) * quads;
    workgroups = ln_ceil_div(items, WORKGROUP_SIZE);
    ln_dispatch_begin(&dispatch, "depthwise");
    ln_dispatch_constant(&dispatch, "TAPS", across->kernel);
    ln_dispatch_constant(&dispatch, "STRIDE", across->stride);
    ln_dispatch_int(&dispatch, "items", (int64_t)items);
  } else {
    size_t items = ln_ceil_div(rows, PIXELS) * phases * quads,
           step = depth % 4 || mixes_groups ? 1 : 4;
    size_t sharers = ln_sharers(items, depth / step, WORKGROUP_SIZE / 2);
    workgroups = ln_ceil_div(items, WORKGROUP_SIZE / sharers);
    ln_dispatch_begin(&dispatch, "direct_conv");
    ln_dispatch_constant(&dispatch, "DEPTHWISE", is_depthwise);
    ln_dispatch_constant(&dispatch, "MIXES_GROUPS", mixes_groups);
    ln_dispatch_constant(&dispatch, "FOUR_DEEP", step == 4);
    ln_dispatch_constant(&dispatch, "SHARED", sharers > 1);
    ln_dispatch_int(&dispatch, "sharers", (int64_t)sharers);
  }
  ln_name_kernel(call, dispatch.shader);
  ln_dispatch_constant(&dispatch, "TRANSPOSED", is_transposed);
  ln_dispatch_int(&dispatch, "images", (int64_t)y->shape.dims[0]);
  ln_dispatch_int(&dispatch, "channels", (int64_t)channels);
  ln_dispatch_int(&dispatch, "n", (int64_t)n);
  ln_dispatch_int(&dispatch, "depth", (int64_t)depth);
  ln_dispatch_window(&dispatch, window);
  unsigned vectors = channels % 4 ? 0 : LN_VECTORS;
  ln_dispatch_bind(&dispatch, "y", y, LN_WRITE | vectors);
  ln_dispatch_bind(&dispatch, "w", w, vectors);
  ln_dispatch_bind_image(&dispatch, "x", x);
  ln_dispatch_chain(&dispatch, job->chain);
  return ln_dispatch_run(&dispatch, workgroups);
}

bool ln_gpu_conv(ln_call *call, ln_conv_job *job) {
  ln_conv_transpose_job same = {&job->sizes->window, job->sizes->groups, job->input,
                                job->weights,        job->result,        job->chain};
  return convolve(call, &same, false);
}

bool ln_gpu_conv_transpose(ln_call *call, ln_conv_transpose_job *job) {
  return convolve(call, job, true);
}
