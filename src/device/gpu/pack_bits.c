// Packs a weight's quantised values, which lie one to a byte, into bit fields. It runs once, at
// load.
#include "device/box.h"
#include "device/gpu/dispatch.h"

enum { WORKGROUP_SIZE = 64 };

bool ln_gpu_pack_bits(ln_tensor *packed, const ln_tensor *values, int32_t lowest) {
  size_t rows = values->shape.dims[0], length = values->shape.dims[1];
  size_t bytes = packed->shape.dims[1];
  // Each dispatch takes as many rows as can be bound, in fours so that it starts at a word.
  size_t step =
      (ln_gpu.binding_bytes - 2 * (size_t)LN_BINDING_ALIGNMENT) / ln_max(length, bytes) / 4 * 4;
  if (!ln_require_support(step > 0)) return false;
  for (size_t first = 0; first < rows; first += step) {
    size_t count = ln_min(step, rows - first);
    ln_tensor from, to;
    ln_box_whole(&from, values);
    ln_box_whole(&to, packed);
    ln_box_narrow(&from, 0, first, count);
    ln_box_narrow(&to, 0, first, count);
    ln_dispatch dispatch;
    ln_dispatch_begin(&dispatch, "pack_bits");
    ln_dispatch_constant(&dispatch, "BITS", ln_type_bits(values->type));
    ln_dispatch_int(&dispatch, "rows", (int64_t)count);
    ln_dispatch_int(&dispatch, "length", (int64_t)length);
    ln_dispatch_int(&dispatch, "bytes", (int64_t)bytes);
    ln_dispatch_int(&dispatch, "lowest", lowest);
    ln_dispatch_bind(&dispatch, "x", &from, LN_READ);
    ln_dispatch_bind(&dispatch, "y", &to, LN_WRITE | LN_VECTORS);
    if (!ln_dispatch_run(&dispatch, ln_ceil_div(count * bytes, (size_t)4 * WORKGROUP_SIZE)))
      return false;
  }
  return true;
}
