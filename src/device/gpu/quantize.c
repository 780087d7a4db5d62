// Elementwise jobs on quantised tensors, on the GPU. Dynamic quantisation of a large tensor takes
// two dispatches: one finds the range of each part, and the other merges those and quantises.
#include "device/gpu/quantize.h"

#include "device/cpu/elementwise/quantized_maps.h"
#include "device/cpu/move/kernels/convert.h"

enum { WORKGROUP_SIZE = 64 };

void ln_dispatch_numbers(ln_dispatch *dispatch, const char *name, const ln_tensor *numbers,
                         float absent) {
  if (ln_if_bound(numbers)) {
    ln_dispatch_bind(dispatch, name, numbers, LN_READ);
    ln_dispatch_int(dispatch, name, numbers->count > 1);
    return;
  }
  if (numbers) ln_convert(&absent, LN_FLOAT32, numbers->data, numbers->type, 1);
  ln_dispatch_float(dispatch, name, absent);
}

// A buffer is whole vectors, so the last of a new tensor may be written whole.
static void begin_map(ln_dispatch *dispatch, const char *shader, const ln_tensor *x,
                      const ln_tensor *y, unsigned how) {
  ln_dispatch_begin(dispatch, shader);
  ln_dispatch_int(dispatch, "count", (int64_t)x->count);
  ln_dispatch_bind(dispatch, "x", x, how | LN_VECTORS);
  ln_dispatch_bind(dispatch, "y", y, how | LN_WRITE | LN_VECTORS);
}

bool ln_gpu_supports_quantize(const ln_quantize_job *job) {
  return (job->precision == LN_FLOAT32 || job->precision == LN_FLOAT16) &&
         (!job->scales || ln_type_in(job->scales->type, LN_FLOATS)) &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {job->y},
                            .read = {job->x, ln_if_bound(job->scales), ln_if_bound(job->zeros)}});
}

bool ln_gpu_quantize(ln_call *call, const ln_quantize_job *job) {
  (void)call;
  ln_dispatch dispatch;
  begin_map(&dispatch, "quantize", job->x, job->y, 0);
  ln_dispatch_constant(&dispatch, "SEVERAL", job->length != 0);
  ln_dispatch_constant(&dispatch, "IN_FLOAT16", job->precision == LN_FLOAT16);
  ln_dispatch_numbers(&dispatch, "scales", job->scales, job->uniform.scale);
  ln_dispatch_numbers(&dispatch, "zeros", job->zeros, (float)job->uniform.zero_point);
  ln_dispatch_int(&dispatch, "low", job->uniform.low);
  ln_dispatch_int(&dispatch, "high", job->uniform.high);
  ln_dispatch_int(&dispatch, "length", (int64_t)job->length);
  ln_dispatch_int(&dispatch, "inner", (int64_t)job->inner);
  ln_dispatch_int(&dispatch, "block_size", (int64_t)job->block_size);
  return ln_dispatch_run(&dispatch, ln_ceil_div(job->x->count, (size_t)4 * WORKGROUP_SIZE));
}

static bool run_fitting(ln_dispatch *dispatch, const ln_tensor *seen, size_t workgroups) {
  ln_dispatch_bind(dispatch, "seen", seen, LN_AS_BITS | LN_VECTORS);
  ln_dispatch_int(dispatch, "seen_count", (int64_t)seen->count);
  ln_dispatch_int(dispatch, "workgroups", (int64_t)workgroups);
  return ln_dispatch_run(dispatch, workgroups);
}

bool ln_gpu_supports_dynamic_quantize(const ln_dynamic_quantize_job *job) {
  return job->x->count && ln_gpu_can_bind(&(ln_bindings){.written = {job->y}, .read = {job->x}});
}

bool ln_gpu_dynamic_quantize(ln_call *call, const ln_dynamic_quantize_job *job) {
  // Up to FEW_ELEMENTS, every workgroup measures them all sooner than another dispatch would.
  enum { FEW_ELEMENTS = 32 * 1024, LEAST_PART = 2048, MOST_PARTS = 512 };
  const ln_tensor *seen = job->x;

  size_t parts = ln_min(ln_ceil_div(seen->count, LEAST_PART), MOST_PARTS);
  ln_dispatch dispatch;
  if (seen->count > FEW_ELEMENTS) {
    if (!(seen = ln_temporary(call, LN_FLOAT32, LN_SHAPE(2 * parts)))) return false;
    ln_dispatch_begin(&dispatch, "dynamic_quantize");
    ln_dispatch_constant(&dispatch, "MEASURES", true);
    ln_dispatch_bind(&dispatch, "y", seen, LN_WRITE);
    if (!run_fitting(&dispatch, job->x, parts)) return false;
  }
  begin_map(&dispatch, "dynamic_quantize", job->x, job->y, 0);
  ln_dispatch_bind(&dispatch, "scale", job->scale, LN_WRITE);
  ln_dispatch_bind(&dispatch, "zero", job->zero, LN_WRITE | LN_VECTORS);
  return run_fitting(&dispatch, seen, parts);
}

bool ln_gpu_supports_look_up(const ln_look_up_job *job) {
  return ln_gpu_can_bind(
      &(ln_bindings){.written = {job->y}, .read = {job->x, job->table}, .as_bits = true});
}

bool ln_gpu_look_up(ln_call *call, const ln_look_up_job *job) {
  const ln_tensor *table = job->table;
  if (!table) {
    if (!(table = ln_hold(call, ln_tensor_new(LN_UINT8, LN_SHAPE(LN_BYTE_VALUES))))) return false;
    ln_tabulate_look_up(job, table->data);
  }
  ln_name_kernel(call, "table");
  ln_dispatch dispatch;
  begin_map(&dispatch, "look_up", job->x, job->y, LN_AS_BITS);
  ln_dispatch_bind(&dispatch, "table", table, LN_AS_BITS);
  return ln_dispatch_run(&dispatch, ln_ceil_div(job->x->count, (size_t)4 * WORKGROUP_SIZE));
}

bool ln_gpu_supports_quantized_binary(const ln_quantized_binary_job *job) {
  return ln_gpu_can_walk((const ln_tensor *[]){job->result, job->inputs[0], job->inputs[1]}, 3, 0);
}

bool ln_gpu_quantized_binary(ln_call *call, const ln_quantized_binary_job *job) {
  (void)call;
  const ln_tensor *a = job->inputs[0], *b = job->inputs[1], *y = job->result;
  ln_walk walk;
  if (!ln_walk_plan(&walk, (const ln_tensor *[]){y, a, b}, 3)) return false;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "quantized_binary");
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_bind_strided(&dispatch, "y", y, ln_walk_writes(&walk), walk.strides[0]);
  ln_dispatch_bind_strided(&dispatch, "a", a, LN_VECTORS, walk.strides[1]);
  ln_dispatch_bind_strided(&dispatch, "b", b, LN_VECTORS, walk.strides[2]);
  ln_dispatch_bits(&dispatch, "a_quantization", &job->from[0], sizeof job->to);
  ln_dispatch_bits(&dispatch, "b_quantization", &job->from[1], sizeof job->to);
  ln_dispatch_bits(&dispatch, "y_quantization", &job->to, sizeof job->to);
  ln_dispatch_int(&dispatch, "adds", job->kind == LN_STAGE_ADD);
  return ln_dispatch_run(&dispatch, ln_ceil_div(walk.quads, WORKGROUP_SIZE));
}
