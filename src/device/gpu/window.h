// Images and windows for shaders; see shaders/conv/window.wgsl.
#ifndef LN_GPU_WINDOW_H
#define LN_GPU_WINDOW_H

#include "device/gpu/dispatch.h"
#include "device/jobs/window.h"

enum { LN_GPU_WINDOW_RANK = 3 };

// Declares a window, of at most that many axes.
void ln_dispatch_window(ln_dispatch *dispatch, const ln_window *window);
// Binds [N, C, ...] for reading, at places (channel, x, y, z, image).
void ln_dispatch_bind_image(ln_dispatch *dispatch, const char *name, const ln_tensor *image);

// How many invocations should share each of `items` sums of `terms`, so that a small job with long
// sums still fills the GPU. It is a power of two.
size_t ln_sharers(uint64_t items, uint64_t terms, size_t most);

#endif
