// The map job on the GPU: one elementwise shader, compiled for each function and each set of types.
#include "device/jobs/map.h"

#include "device/gpu/dispatch.h"

enum { WORKGROUP_SIZE = 64 };

static bool has_shader(const ln_map_job *job) {
  ln_map_kind kind = job->kind;
  if (kind == LN_MAP_SELECT || ln_type_in(job->inputs[0]->type, LN_FLOATS))
    return kind != LN_MAP_STAGES;
  // These take integers through float64.
  if (kind == LN_MAP_POW) return !ln_type_in(job->inputs[1]->type, LN_FLOATS);
  return kind != LN_MAP_SHRINK && kind != LN_MAP_STAGES;
}

static void add_settings(ln_dispatch *dispatch, const ln_map_job *job) {
  ln_map_kind kind = job->kind;
  if (kind >= LN_MAP_COMPARE && kind <= LN_MAP_CLASSIFY) {
    ln_dispatch_int(dispatch, "cases", job->cases);
  } else if (kind >= LN_MAP_SELU && kind <= LN_MAP_SHRINK) {
    ln_dispatch_float(dispatch, "p", job->parameters[0]);
    ln_dispatch_float(dispatch, "q", job->parameters[1]);
  } else if (kind == LN_MAP_CLIP) {
    ln_dispatch_bits(dispatch, "bounds", job->bounds, 2 * sizeof *job->bounds);
  } else if (!ln_type_in(job->inputs[0]->type, LN_FLOATS) &&
             (kind == LN_MAP_DIV || (kind >= LN_MAP_POW && kind <= LN_MAP_FMOD))) {
    ln_dispatch_check(dispatch, LN_ZERO_DIVISOR, 0);
  }
}

// Lists the result, then the inputs. Returns how many they are.
static size_t list_tensors(const ln_map_job *job, const ln_tensor **tensors) {
  tensors[0] = job->result;
  for (size_t i = 0; i < job->input_count; i++) tensors[1 + i] = job->inputs[i];
  return 1 + job->input_count;
}

bool ln_gpu_supports_map(const ln_map_job *job) {
  const ln_tensor *tensors[LN_MOST_BINDINGS];
  return has_shader(job) && ln_gpu_can_walk(tensors, list_tensors(job, tensors),
                                            job->kind == LN_MAP_SELECT ? LN_AS_BITS : 0);
}

bool ln_gpu_map(ln_call *call, const ln_map_job *job) {
#define NAME_OF(kind) #kind,
  static const char *const kinds[] = {LN_MAP_KINDS(NAME_OF)}, *const names[] = {"a", "b", "c"};
  const ln_tensor *tensors[1 + LN_COUNT_OF(names)], *result = job->result;
  ln_walk walk;
  if (!ln_walk_plan(&walk, tensors, list_tensors(job, tensors))) return false;
  unsigned how = job->kind == LN_MAP_SELECT ? LN_AS_BITS : 0;
  ln_name_kernel(call, "map");
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "map");
  ln_dispatch_constant(&dispatch, kinds[job->kind], true);
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_bind_strided(&dispatch, "y", result, how | ln_walk_writes(&walk), walk.strides[0]);
  for (size_t i = 0; i < job->input_count; i++) {
    ln_dispatch_bind_strided(&dispatch, names[i], tensors[1 + i], how | LN_VECTORS,
                             walk.strides[1 + i]);
  }
  add_settings(&dispatch, job);
  return ln_dispatch_run(&dispatch, ln_ceil_div(walk.quads, WORKGROUP_SIZE));
}

bool ln_gpu_supports_unary(const ln_unary_job *job) { return ln_gpu_supports_map(&job->map); }
bool ln_gpu_unary(ln_call *call, const ln_unary_job *job) { return ln_gpu_map(call, &job->map); }
