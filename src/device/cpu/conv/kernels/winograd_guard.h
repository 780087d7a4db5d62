// Finds the tiles on which Winograd's method would let one window's inputs show in another's
// output.
#ifndef LN_CPU_CONV_KERNELS_WINOGRAD_GUARD_H
#define LN_CPU_CONV_KERNELS_WINOGRAD_GUARD_H

#include "device/cpu/conv/kernels/conv.h"

// Pixels of the output, in successive rows and `step` apart in each.
typedef struct {
  size_t first, rows, columns, step;
} ln_pixel_grid;

// For each pixel of the output, how large the largest input in its window is. The stride along a
// row must be 1. The caller frees the result, which is NULL for lack of memory.
uint8_t *ln_window_exponents(const ln_conv_2d *conv);
// Whether these windows may share a tile. `width` is the output's.
bool ln_windows_are_alike(const uint8_t *exponents, size_t width, ln_pixel_grid grid);

#endif
