// Passes sliding windows and images to the shaders of convolutions and pools, and decides how many
// invocations share one long sum.
#include "device/gpu/window.h"

void ln_dispatch_window(ln_dispatch *dispatch, const ln_window *window) {
  static const char *const names[] = {"x_axis", "y_axis", "z_axis"};

  for (size_t i = 0; i < LN_GPU_WINDOW_RANK; i++) {
    union {
      ptrdiff_t fields[LN_WALK_RANK];
      ln_window_axis axis;
    } both = {0};
    both.axis = ln_window_axis_from_end(window, i);
    ln_dispatch_axes(dispatch, names[i], both.fields);
  }
}

void ln_dispatch_bind_image(ln_dispatch *dispatch, const char *name, const ln_tensor *image) {
  size_t rank = image->shape.rank;
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_broadcast_strides(image, rank, strides);
  ptrdiff_t placed[LN_WALK_RANK] = {strides[1], [1 + LN_GPU_WINDOW_RANK] = strides[0]};
  for (size_t i = 1; i <= LN_GPU_WINDOW_RANK && i + 2 <= rank; i++) placed[i] = strides[rank - i];
  ln_dispatch_bind_strided(dispatch, name, image, LN_VECTORS, placed);
}

size_t ln_sharers(uint64_t items, uint64_t terms, size_t most) {
  enum { ENOUGH_INVOCATIONS = 16384, FEWEST_TERMS = 16 };
  size_t sharers = 1;
  while (terms >= FEWEST_TERMS && sharers < most && sharers * 4 < terms &&
         items * sharers < ENOUGH_INVOCATIONS) {
    sharers *= 2;
  }
  return sharers;
}
