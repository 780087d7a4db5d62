// The CPU's padding and triangle jobs. Padding copies the input into the middle of the output, and
// then extends it one axis at a time by strided copies of what is already there. The triangle job
// copies a matrix and clears one side of each row.
#include <string.h>

#include "device/box.h"
#include "device/jobs/movement.h"

// Fills `amount` positions of `region` along `axis`, from `edge` on in `direction` (1 or -1).
// The `filled` positions up to and including `edge` hold data.
static void extend(const ln_tensor *region, size_t axis, size_t edge, ptrdiff_t direction,
                   size_t filled, size_t amount, const ln_pad_job *job) {
  bool repeats_edge = job->mode == LN_PAD_EDGE || filled == 1;
  while (amount) {
    // Each pass doubles what is filled, and keeps that a whole number of periods.
    size_t length = amount;
    if (job->mode != LN_PAD_CONSTANT && !repeats_edge) {
      length = ln_min(amount, filled - (job->mode == LN_PAD_REFLECT));
    }
    size_t start = direction > 0 ? edge + 1 : edge - length;
    ln_tensor target = *region, source = *region;
    ln_box_narrow(&target, axis, start, length);
    if (job->mode == LN_PAD_CONSTANT) {
      ln_tensor_fill(&target, job->value);
      return;
    }
    if (repeats_edge) {
      ln_box_narrow(&source, axis, edge, 1);
    } else if (job->mode == LN_PAD_WRAP) {
      ln_box_narrow(&source, axis, direction > 0 ? start - filled : start + filled, length);
    } else {
      ln_box_narrow(&source, axis, 2 * edge - start, length);
      source.strides[axis] = -source.strides[axis];
    }
    ln_tensor_copy(&target, &source);
    edge = direction > 0 ? edge + length : start;
    filled += length;
    amount -= length;
  }
}

bool ln_cpu_pad(ln_call *call, const ln_pad_job *job) {
  (void)call;
  const ln_tensor *output = job->output;
  const size_t *starts = job->starts, *lengths = job->input->shape.dims, rank = output->shape.rank;
  // Inner axes go first, so that outer ones copy long runs. Each takes in the padding of the last.
  size_t order[LN_MAX_RANK];
  ln_tensor_order(output, order);
  for (size_t done = rank + 1; done--;) {
    ln_tensor region;
    ln_box_whole(&region, output);
    for (size_t i = 0; i < done; i++) {
      ln_box_narrow(&region, order[i], starts[order[i]], lengths[order[i]]);
    }
    if (done == rank) {
      ln_tensor_copy(&region, job->input);
      continue;
    }
    size_t axis = order[done], start = starts[axis], length = lengths[axis];
    extend(&region, axis, start, -1, length, start, job);
    extend(&region, axis, start + length - 1, 1, length, output->shape.dims[axis] - start - length,
           job);
  }
  return true;
}

bool ln_cpu_triangle(ln_call *call, const ln_triangle_job *job) {
  ln_tensor *output = job->result;
  bool right = job->keeps_right;
  if (!ln_store(call, output, job->input)) return false;
  const size_t *matrix = output->shape.dims + output->shape.rank - 2, columns = matrix[1];
  for (size_t row = 0; row * columns < output->count; row++) {
    size_t left = ln_clamp_size(job->diagonal + (int64_t)(row % matrix[0]), columns);
    memset(ln_element(output, row * columns + (right ? 0 : left)), 0,
           (right ? left : columns - left) * ln_type_size(output->type));
  }
  return true;
}
