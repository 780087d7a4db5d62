// RNN, GRU and LSTM layers on the GPU. One matmul projects the inputs of all the time steps. The
// steps then loop inside one dispatch if a workgroup can hold the state, and otherwise take one
// each.
#include "device/jobs/recurrent.h"

#include <string.h>

#include "device/cpu/move/kernels/convert.h"
#include "device/gpu/lines.h"
#include "device/gpu/matmul.h"

enum {
  WORKGROUP_SIZE = 256,
  MOST_UNITS = 4 * WORKGROUP_SIZE, // that one workgroup updates
  MOST_SIZE = 2048,                // that its memory holds
  FUNCTION_TERMS = 2 * 3 * 3,
};

static const size_t TRANSPOSED[] = {0, 2, 1};

// A layer has more small inputs than a shader has bindings, so they go in one float32 tensor: the
// gates' functions, and then these. A scale or zero is repeated for each column.
enum { W_SCALES, W_ZEROS, R_SCALES, R_ZEROS, BIAS, PEEPHOLES, LENGTHS, TERM_KINDS };
typedef struct {
  ln_tensor *tensor;
  int64_t starts[TERM_KINDS]; // -1 for one that is absent
} terms;

static bool is_usual(const ln_recurrent_layer *layer) {
  return layer->cells->is_default && layer->cells[layer->directions - 1].is_default;
}

static bool gather_terms(ln_call *call, const ln_recurrent_job *job, size_t columns, terms *all) {
  const ln_tensor *given[] = {job->w.scales, job->w.zeros,   job->r.scales, job->r.zeros,
                              job->bias,     job->peepholes, job->lengths};
  size_t count = FUNCTION_TERMS;
  for (size_t i = 0; i < TERM_KINDS; i++) {
    all->starts[i] = given[i] ? (int64_t)count : -1;
    if (given[i]) count += i < BIAS ? columns : given[i]->count;
  }
  // Most layers need only their bias, which as a constant is uploaded once.
  if (job->bias && count == FUNCTION_TERMS + job->bias->count && is_usual(job->layer)) {
    all->starts[BIAS] = 0;
    all->tensor = job->bias;
    return true;
  }
  if (!(all->tensor = ln_hold(call, ln_tensor_new(LN_FLOAT32, LN_SHAPE(count))))) return false;
  float *to = all->tensor->data;
  for (size_t i = 0; i < FUNCTION_TERMS / 3; i++) {
    const ln_gate_function *f = &job->layer->cells[i / 3].functions[i % 3];
    memcpy(to + 3 * i, (float[]){(float)f->function, f->alpha, f->beta}, 3 * sizeof *to);
  }
  for (size_t i = 0; i < TERM_KINDS; i++) {
    if (!given[i]) continue;
    float *values = to + all->starts[i];
    ln_convert(values, LN_FLOAT32, given[i]->data, given[i]->type, given[i]->count);
    for (size_t at = columns; i < BIAS && at--;)
      values[at] = values[at / (columns / given[i]->count)];
  }
  return true;
}

static ln_tensor *view_of(ln_call *call, ln_tensor *tensor, const ln_shape *shape, int64_t first) {
  return tensor ? ln_hold(call, ln_tensor_view(tensor, shape, NULL, (ptrdiff_t)first)) : NULL;
}

// The floats that x stands for once it is quantised.
static ln_tensor *rounded_to_bytes(ln_call *call, const ln_tensor *x) {
  ln_tensor *y = ln_temporary(call, LN_FLOAT32, &x->shape);
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "fake_quantize");
  const ln_line_tensor tensors[] = {{"x", x}, {"y", y, .is_written = true}};
  return y && ln_dispatch_lines(call, &dispatch, UINT32_MAX, LN_FOR_EACH_ELEMENT, tensors, 2)
             ? y
             : NULL;
}

// Has a row for each of x's, with the columns of both directions.
static ln_tensor *multiply_input(ln_call *call, const ln_recurrent_job *job, size_t columns,
                                 const terms *all) {
  ln_tensor *x = job->x, *w = job->w.tensor;
  ln_matmul_plan plan;
  ln_chain chain;
  chain.count = chain.bound = 0;
  ln_matmul_job matmul = {.plan = &plan, .chain = &chain};
  if (job->w.scales) {
    x = rounded_to_bytes(call, x);
    w = ln_as_ordered(call, w, TRANSPOSED);
    matmul.scales = view_of(call, all->tensor, LN_SHAPE(columns), all->starts[W_SCALES]);
    matmul.zeros = view_of(call, all->tensor, LN_SHAPE(columns), all->starts[W_ZEROS]);
  } else {
    w = ln_as_dense(call, w);
  }
  w = view_of(call, w, LN_SHAPE(columns, job->x->shape.dims[2]), 0);
  if (ln_failed() || !ln_matmul_describe(&plan, x, w, true)) return NULL;
  matmul.result = ln_temporary(call, LN_FLOAT32, &plan.result);
  return matmul.result && ln_run_matmul(call, &matmul) ? matmul.result : NULL;
}

// The multiply-adds of one time step of one sample in one direction.
static size_t work_of_step(const ln_recurrent_job *job) {
  return job->layer->cells->kind * job->size * job->size;
}

// Whether one workgroup should take all of a state, so that it needs no dispatch for each step.
static bool stays_in_workgroup(const ln_recurrent_job *job) {
  // With more weights than this, one workgroup takes longer over a step than many and a dispatch
  // do.
  enum { MOST_WEIGHTS = 256 * 1024, MANY_SAMPLES = 16 };
  if (job->layer->cells->resets_state) return true;
  // A quantised state's range is that of the whole batch.
  if (job->steps == 1 || job->size > MOST_UNITS || (job->r.scales && job->batch > 1)) return false;
  return job->batch >= MANY_SAMPLES || work_of_step(job) <= MOST_WEIGHTS;
}

static void describe_layer(ln_dispatch *dispatch, const ln_recurrent_job *job, const terms *all) {
  static const char *const names[] = {
      [R_SCALES] = "scales", "zeros", "bias", "peepholes", "lengths"};
  const ln_recurrent_layer *layer = job->layer;
  const ln_cell *cell = layer->cells;
  ln_dispatch_constant(dispatch, "GATES", cell->kind);
  ln_dispatch_constant(dispatch, "GATE_SLOTS", cell->kind == 1 ? 1 : 4);
  ln_dispatch_constant(dispatch, "SIZE", job->size);
  ln_dispatch_constant(dispatch, "GRU", cell->kind == LN_GRU);
  ln_dispatch_constant(dispatch, "RESETS_STATE", cell->resets_state);
  ln_dispatch_constant(dispatch, "USUAL", is_usual(layer));
  ln_dispatch_float(dispatch, "clip", cell->clip);
  ln_dispatch_int(dispatch, "couples_gates", cell->couples_gates);
  ln_dispatch_int(dispatch, "directions", (int64_t)layer->directions);
  ln_dispatch_int(dispatch, "is_reversed", layer->is_reversed);
  ln_dispatch_int(dispatch, "is_batch_first", layer->is_batch_first);
  ln_dispatch_int(dispatch, "steps", (int64_t)job->steps);
  ln_dispatch_int(dispatch, "batch", (int64_t)job->batch);
  for (size_t i = R_SCALES; i < TERM_KINDS; i++) {
    ln_dispatch_int(dispatch, names[i], all->starts[i]);
  }
  ln_dispatch_bind(dispatch, "terms", all->tensor, LN_READ);
  if (job->y) ln_dispatch_bind(dispatch, "y", job->y, LN_WRITE);

  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(job->r.tensor, strides);
  size_t column_axis = job->r.scales ? 2 : 1;
  ln_dispatch_bind_strided(
      dispatch, "r", job->r.tensor, job->size % 4 ? LN_READ : LN_VECTORS,
      (ptrdiff_t[LN_WALK_RANK]){strides[column_axis], strides[3 - column_axis], strides[0]});
}

bool ln_gpu_supports_recurrent(const ln_recurrent_job *job) {
  if (job->x->type != LN_FLOAT32 || !job->x->count ||
      job->size > (stays_in_workgroup(job) ? MOST_UNITS : MOST_SIZE))
    return false;
  // The temporaries are the gates' sums for every step, the small terms, and a quantised input.
  uint64_t columns = (uint64_t)job->layer->directions * job->layer->cells->kind * job->size;
  uint64_t floats = ln_larger((uint64_t)job->steps * job->batch * columns,
                              FUNCTION_TERMS + TERM_KINDS * columns + job->batch);
  return ln_gpu_can_bind(&(ln_bindings){
      .written = {job->y, job->hidden, job->cell},
      .read = {job->x, job->w.tensor, job->r.tensor, job->initial_hidden, job->initial_cell},
      .temporary_bytes = ln_larger(floats, job->x->count) * sizeof(float)});
}

bool ln_gpu_recurrent(ln_call *call, const ln_recurrent_job *job) {
  // A system resets a GPU on which one dispatch takes seconds, and a workgroup cannot be cut short.
  // A step's barriers and gates take about as long as LEAST_STEP_WORK multiply-adds.
  enum { MOST_WORKGROUP_WORK = 1 << 25, LEAST_STEP_WORK = 1 << 15, FEW_UNITS = 32 };
  bool stays = stays_in_workgroup(job);

  size_t directions = job->layer->directions,
         columns = directions * job->layer->cells->kind * job->size;
  terms all;
  const ln_tensor *from_input =
      gather_terms(call, job, columns, &all) ? multiply_input(call, job, columns, &all) : NULL;
  if (!from_input) return false;

  size_t width = FEW_UNITS, step_work = ln_max(work_of_step(job), LEAST_STEP_WORK);
  size_t steps = stays ? MOST_WORKGROUP_WORK / step_work : 1;
  while (stays && width < ln_min(job->size, WORKGROUP_SIZE)) width *= 2;
  size_t turns = stays ? ln_ceil_div(job->size, width) : 1;
  ln_name_kernel(call, stays ? "sequences" : "steps");
  ln_dispatch common;
  ln_dispatch_begin(&common, "recurrent");
  describe_layer(&common, job, &all);
  ln_dispatch_constant(&common, "WIDTH", width);
  ln_dispatch_constant(&common, "TURNS", turns);
  ln_dispatch_bind(&common, "from_input", from_input, LN_READ);

  // The states go back and forth between the results and spares, so as to end in the results.
  static const char *const names[2][2] = {{"hidden", "old_hidden"}, {"cell", "old_cell"}};
  const ln_tensor *old[] = {job->initial_hidden, job->initial_cell};
  const ln_tensor *states[2][2] = {{job->hidden}, {job->cell}};
  for (size_t first = 0; first < job->steps; first += steps) {
    ln_dispatch dispatch = common;
    ln_dispatch_int(&dispatch, "first_step", (int64_t)first);
    size_t end = ln_min(job->steps, first + steps);
    ln_dispatch_int(&dispatch, "end_step", (int64_t)end);
    ln_dispatch_work(&dispatch, (uint64_t)directions * job->batch * (end - first) * step_work);
    for (size_t i = 0; i < 2 && states[i][0]; i++) {
      const ln_tensor **next = &states[i][(job->steps - 1 - first) / steps % 2];
      if (!*next && !(*next = ln_temporary(call, LN_FLOAT32, &job->hidden->shape))) return false;
      if (old[i]) ln_dispatch_bind(&dispatch, names[i][1], old[i], LN_READ);
      ln_dispatch_bind(&dispatch, names[i][0], old[i] = *next, LN_WRITE);
    }
    if (!ln_dispatch_run(&dispatch,
                         (uint64_t)directions * job->batch * ln_ceil_div(job->size, width * turns)))
      return false;
  }
  return true;
}

// A matmul reads W column after column, and neighbouring invocations read neighbouring columns of
// R.
ln_tensor *ln_gpu_pack_recurrent(ln_call *call, const ln_pack_recurrent_job *job) {
  (void)call;
  const ln_tensor *weights = job->weights.tensor;
  bool transposes = job->is_of_state != ln_type_in(weights->type, LN_BYTES);
  if (!transposes && !ln_type_in(weights->type, LN_HALF_FLOATS)) return NULL;
  return ln_copy_in_order(job->weights.tensor, transposes ? TRANSPOSED : NULL);
}
