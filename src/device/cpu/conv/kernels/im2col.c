// Copies im2col rows out of a channels-last image. Windows that lie wholly inside the image are
// copied as strided runs of bytes, and the others tap by tap.
#include "device/cpu/conv/kernels/im2col.h"

#include <assert.h>
#include <string.h>

#include "core/memory.h"
#include "device/cpu/move/kernels/copy.h"

typedef struct {
  ln_window_axis axis;
  size_t tap_bytes, pixel_bytes, row_bytes;
  uint8_t fill;
} line_work;

// The taps along the last axis, for outputs [x, x + count) of one line of the image.
static void gather_line(const line_work *work, const char *line, size_t x, size_t count, char *to) {
  const ln_window_axis *axis = &work->axis;
  ptrdiff_t span = (ptrdiff_t)((axis->kernel - 1) * axis->dilation + 1),
            input = (ptrdiff_t)axis->input;
  bool contiguous = axis->dilation == 1 && work->tap_bytes == work->pixel_bytes;
  for (size_t done = 0; done < count;) {
    ptrdiff_t start = (ptrdiff_t)((x + done) * axis->stride) - axis->pad;
    bool inside = start >= 0 && start + span <= input;
    size_t run =
        inside ? ln_min(count - done, (size_t)(input - span - start) / axis->stride + 1) : 1;
    size_t taps = inside && contiguous ? axis->kernel : 1;
    for (size_t tap = 0; tap < axis->kernel; tap += taps) {
      ptrdiff_t at = start + (ptrdiff_t)(tap * axis->dilation);
      char *target = to + done * work->row_bytes + tap * work->tap_bytes;
      if (at < 0 || at >= input) {
        memset(target, work->fill, work->tap_bytes);
      } else {
        ln_copy_runs(target, (ptrdiff_t)work->row_bytes, line + (size_t)at * work->pixel_bytes,
                     run > 1 ? (ptrdiff_t)(axis->stride * work->pixel_bytes) : 0, run,
                     taps * work->tap_bytes);
      }
    }
    done += run;
  }
}

ptrdiff_t ln_im2col_line(const ln_im2col *im2col, size_t output_line, size_t line_tap) {
  size_t line = 0, lines = 1;
  for (size_t d = im2col->rank - 1; d--;) {
    const ln_window_axis *axis = &im2col->axes[d];
    ptrdiff_t at = (ptrdiff_t)(output_line % axis->output * axis->stride +
                               line_tap % axis->kernel * axis->dilation) -
                   axis->pad;
    if (at < 0 || at >= (ptrdiff_t)axis->input) return -1;
    line += (size_t)at * lines;
    lines *= axis->input;
    output_line /= axis->output;
    line_tap /= axis->kernel;
  }
  return (ptrdiff_t)(line + output_line * lines);
}

size_t ln_im2col_line_taps(const ln_im2col *im2col) {
  size_t taps = 1;
  for (size_t d = 0; d + 1 < im2col->rank; d++) taps *= im2col->axes[d].kernel;
  return taps;
}

void ln_im2col_gather(const ln_im2col *im2col, const void *image, size_t element_size, uint8_t fill,
                      size_t first, size_t count, void *rows, size_t row_bytes) {
  assert(im2col->rank && im2col->channels <= im2col->pixel_stride);
  if (!im2col->channels) return; // however many taps the empty weights claim
  line_work work = {.axis = im2col->axes[im2col->rank - 1],
                    .tap_bytes = im2col->channels * element_size,
                    .pixel_bytes = im2col->pixel_stride * element_size,
                    .row_bytes = row_bytes,
                    .fill = fill};
  size_t line_taps = ln_im2col_line_taps(im2col), piece = work.axis.kernel * work.tap_bytes;
  for (size_t done = 0; done < count;) {
    size_t x = (first + done) % work.axis.output, run = ln_min(count - done, work.axis.output - x);
    for (size_t tap = 0; tap < line_taps; tap++) {
      ptrdiff_t line = ln_im2col_line(im2col, (first + done) / work.axis.output, tap);
      char *to = (char *)rows + done * row_bytes + tap * piece;
      if (line >= 0) {
        gather_line(&work, (const char *)image + (size_t)line * work.axis.input * work.pixel_bytes,
                    x, run, to);
      } else {
        for (size_t i = 0; i < run; i++) memset(to + i * row_bytes, fill, piece);
      }
    }
    done += run;
  }
}
