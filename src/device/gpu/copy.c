#include "device/gpu/dispatch.h"

enum { WORKGROUP_SIZE = 64 };

bool ln_gpu_supports_copy(const ln_tensor *target, const ln_tensor *source) {
  bool converts = target->type != source->type;
  return ln_device_of(target) == LN_GPU &&
         !(converts && ln_type_in(target->type, LN_SUBBYTE_INTEGERS)) &&
         ln_gpu_can_walk((const ln_tensor *[]){target, source}, 2, converts ? 0 : LN_AS_BITS);
}

bool ln_gpu_copy(ln_tensor *target, const ln_tensor *source) {

  bool converts = target->type != source->type;

  ln_walk walk;
  if (!ln_walk_plan(&walk, (const ln_tensor *[]){target, source}, 2)) return false;
  unsigned how = converts ? 0 : LN_AS_BITS;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "copy");
  ln_dispatch_constant(&dispatch, "CONVERTS", converts);
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_bind_strided(&dispatch, "y", target, how | ln_walk_writes(&walk), walk.strides[0]);
  ln_dispatch_bind_strided(&dispatch, "x", source, how | LN_VECTORS, walk.strides[1]);
  return ln_dispatch_run(&dispatch, ln_ceil_div(walk.quads, WORKGROUP_SIZE));
}
