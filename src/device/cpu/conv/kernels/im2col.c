#include "device/cpu/conv/kernels/im2col.h"

#include <string.h>

#include "core/memory.h"
#include "device/cpu/move/kernels/copy.h"

typedef struct {
  ln_window_axis axis;
  size_t tap_bytes, pixel_bytes, row_bytes;
  uint8_t fill;
} line_job;

// The taps along the last axis, for outputs [x, x + count) of one line of the image.
static void gather_line(const line_job *job, const char *line, size_t x, size_t count, char *to) {
  const ln_window_axis *axis = &job->axis;
  ptrdiff_t span = (ptrdiff_t)((axis->kernel - 1) * axis->dilation + 1),
            input = (ptrdiff_t)axis->input;
  bool contiguous = axis->dilation == 1 && job->tap_bytes == job->pixel_bytes;
  for (size_t done = 0; done < count;) {
    ptrdiff_t start = (ptrdiff_t)((x + done) * axis->stride) - axis->pad;
    bool inside = start >= 0 && start + span <= input;
    size_t run =
        inside ? ln_min(count - done, (size_t)(input - span - start) / axis->stride + 1) : 1;
    size_t taps = inside && contiguous ? axis->kernel : 1;
    for (size_t tap = 0; tap < axis->kernel; tap += taps) {
      ptrdiff_t at = start + (ptrdiff_t)(tap * axis->dilation);
      char *target = to + done * job->row_bytes + tap * job->tap_bytes;
      if (at < 0 || at >= input) {
        memset(target, job->fill, job->tap_bytes);
      } else {
        ln_copy_runs(target, (ptrdiff_t)job->row_bytes, line + (size_t)at * job->pixel_bytes,
                     run > 1 ? (ptrdiff_t)(axis->stride * job->pixel_bytes) : 0, run,
                     taps * job->tap_bytes);
      }
    }
    done += run;
  }
}

ptrdiff_t ln_patches_line(const ln_patches *patches, size_t output_line, size_t line_tap) {
  size_t line = 0, lines = 1;
  for (size_t d = patches->rank - 1; d--;) {
    const ln_window_axis *axis = &patches->axes[d];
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

size_t ln_patches_line_taps(const ln_patches *patches) {
  size_t taps = 1;
  for (size_t d = 0; d + 1 < patches->rank; d++) taps *= patches->axes[d].kernel;
  return taps;
}

void ln_patches_gather(const ln_patches *patches, const void *image, size_t element_size,
                       uint8_t fill, size_t first, size_t count, void *rows, size_t row_bytes) {
  if (!patches->channels) return; // however many taps the empty weights claim
  line_job job = {.axis = patches->axes[patches->rank - 1],
                  .tap_bytes = patches->channels * element_size,
                  .pixel_bytes = patches->pixel_stride * element_size,
                  .row_bytes = row_bytes,
                  .fill = fill};
  size_t line_taps = ln_patches_line_taps(patches), piece = job.axis.kernel * job.tap_bytes;
  for (size_t done = 0; done < count;) {
    size_t x = (first + done) % job.axis.output, run = ln_min(count - done, job.axis.output - x);
    for (size_t tap = 0; tap < line_taps; tap++) {
      ptrdiff_t line = ln_patches_line(patches, (first + done) / job.axis.output, tap);
      char *to = (char *)rows + done * row_bytes + tap * piece;
      if (line >= 0) {
        gather_line(&job, (const char *)image + (size_t)line * job.axis.input * job.pixel_bytes, x,
                    run, to);
      } else {
        for (size_t i = 0; i < run; i++) memset(to + i * row_bytes, fill, piece);
      }
    }
    done += run;
  }
}
