// The CPU's recurrent layer job. For each direction, one matmul multiplies the inputs of all the
// time steps by W. Each step then multiplies the hidden states by R and applies the gates. The
// states are kept in the job's results from the start.
#include <string.h>

#include "device/cpu/recurrent/gates.h"
#include "device/cpu/recurrent/weights.h"

// Weights that come at run time are packed only for more rows than this, over all steps.
enum { FEW_ROWS = 4 };

typedef struct {
  ln_recurrent_job *job; // a copy, whose weights are replaced with packed ones
  // The results of the two matmuls, and a GRU's state after its reset gate.
  void *from_input, *from_state, *reset_state;
  // Holds the scratch memory of quantised matmuls.
  ln_recurrent_matmul matmul;
} walk;

static size_t length_of(const ln_recurrent_job *job, size_t row) {
  return job->lengths ? (size_t)((const int32_t *)job->lengths->data)[row] : job->steps;
}

static bool make_usable(ln_call *call, const ln_recurrent_job *job, ln_recurrent_weights *weights) {
  bool needs_no_packing = weights->tensor->layout == LN_PACKED || job->x->type == LN_FLOAT64 ||
                          (!weights->scales && job->steps * job->batch <= FEW_ROWS);
  return (weights->tensor = needs_no_packing ? ln_as_dense(call, weights->tensor)
                                             : ln_hold(call, ln_recurrent_pack(weights)));
}

// Where row `index` starts, in a matrix of rows as long as the hidden state. NULL stays NULL.
static void *row_at(const ln_recurrent_job *job, const void *matrix, size_t index) {
  return matrix ? (char *)matrix + index * job->size * ln_type_size(job->x->type) : NULL;
}

static bool make_scratch(ln_call *call, walk *net) {
  ln_recurrent_job *job = net->job;
  size_t gates = job->layer->cells->kind, rows = job->steps * job->batch;
  size_t input_rows = ln_size_mul(rows, gates), state_rows = ln_size_mul(job->batch, gates + 1);
  net->from_input = ln_scratch(call, ln_size_add(input_rows, state_rows),
                               ln_size_mul(job->size, ln_type_size(job->x->type)));
  if (!net->from_input) return false;
  net->from_state = row_at(job, net->from_input, input_rows);
  net->reset_state = row_at(job, net->from_state, job->batch * gates);
  if (job->w.scales) {
    net->matmul.quantized = ln_scratch(call, ln_max(job->x->count, job->hidden->count), 1);
    net->matmul.factors = ln_scratch(call, gates * job->size, sizeof(float));
    if (!net->matmul.quantized || !net->matmul.factors) return false;
  }
  return make_usable(call, job, &job->w) && make_usable(call, job, &job->r);
}

static ln_cell_row cell_row(const walk *net, size_t direction, size_t step, size_t row) {
  ln_recurrent_job *job = net->job;
  const ln_recurrent_layer *layer = job->layer;
  size_t gates = layer->cells->kind;
  size_t input = layer->is_batch_first ? row * job->steps + step : step * job->batch + row;
  size_t state =
      layer->is_batch_first ? row * layer->directions + direction : direction * job->batch + row;
  return (ln_cell_row){.type = job->x->type,
                       .size = job->size,
                       .from_input = row_at(job, net->from_input, input * gates),
                       .from_state = row_at(job, net->from_state, row * gates),
                       .peepholes =
                           job->peepholes ? row_at(job, job->peepholes->data, direction * 3) : NULL,
                       .hidden = row_at(job, job->hidden->data, state),
                       .cell = row_at(job, (job->cell ? job->cell : job->hidden)->data, state)};
}

static bool run_step(const walk *net, ln_recurrent_matmul matmul, size_t step) {
  ln_recurrent_job *job = net->job;
  const ln_recurrent_layer *layer = job->layer;
  const ln_cell *cell = &layer->cells[matmul.direction];
  size_t direction = matmul.direction, batch = job->batch;
  if (!ln_recurrent_multiply(&job->r, &matmul)) return false;
  if (cell->resets_state) {
    for (size_t row = 0; row < batch; row++) {
      ln_cell_row data = cell_row(net, direction, step, row);
      ln_cell_reset(cell, &data, row_at(job, net->reset_state, row));
    }
    matmul.is_tail = true;
    matmul.a = net->reset_state;
    matmul.a_stride = job->size;
    if (!ln_recurrent_multiply(&job->r, &matmul)) return false;
  }
  for (size_t row = 0; row < batch; row++) {
    if (step >= length_of(job, row)) continue;
    ln_cell_row data = cell_row(net, direction, step, row);
    ln_cell_step(cell, &data);
    if (!job->y) continue;
    size_t index = layer->is_batch_first ? (row * job->steps + step) * layer->directions + direction
                                         : (step * layer->directions + direction) * batch + row;
    memcpy(row_at(job, job->y->data, index), data.hidden, job->size * ln_type_size(job->x->type));
  }
  return true;
}

static bool run_direction(const walk *net, size_t direction) {
  ln_recurrent_job *job = net->job;
  const ln_recurrent_layer *layer = job->layer;
  const void *biases = job->bias ? job->bias->data : NULL;
  size_t gates = layer->cells->kind;
  ln_recurrent_matmul matmul = net->matmul;
  matmul.direction = direction;
  matmul.rows = job->steps * job->batch;
  matmul.a = job->x->data;
  matmul.a_stride = job->x->shape.dims[2];
  matmul.bias = row_at(job, biases, 2 * direction * gates);
  matmul.c = net->from_input;
  if (!ln_recurrent_multiply(&job->w, &matmul)) return false;

  matmul.rows = job->batch;
  matmul.a = cell_row(net, direction, 0, 0).hidden;
  matmul.a_stride = job->size * (layer->is_batch_first ? layer->directions : 1);
  matmul.bias = row_at(job, biases, (2 * direction + 1) * gates);
  matmul.c = net->from_state;
  bool backwards = direction || layer->is_reversed;
  for (size_t i = 0; i < job->steps; i++) {
    if (!run_step(net, matmul, backwards ? job->steps - 1 - i : i)) return false;
  }
  // The specification is silent on a sequence of no steps; onnxruntime ends it in zeros.
  for (size_t row = 0; row < job->batch; row++) {
    if (length_of(job, row)) continue;
    ln_cell_row data = cell_row(net, direction, 0, row);
    memset(data.hidden, 0, job->size * ln_type_size(job->x->type));
    memset(data.cell, 0, job->size * ln_type_size(job->x->type));
  }
  return true;
}

static void start_state(const ln_tensor *state, const ln_tensor *initial) {
  if (initial) memcpy(state->data, initial->data, ln_tensor_bytes(state));
  if (state && !initial) memset(state->data, 0, ln_tensor_bytes(state));
}

bool ln_cpu_recurrent(ln_call *call, const ln_recurrent_job *job) {
  ln_recurrent_job dense = *job;
  walk net = {&dense};
  if (!(dense.x = ln_as_dense(call, job->x)) || !make_scratch(call, &net)) return false;
  start_state(job->hidden, job->initial_hidden);
  start_state(job->cell, job->initial_cell);
  if (job->y && job->lengths) memset(job->y->data, 0, ln_tensor_bytes(job->y));
  if (job->x->type == LN_FLOAT32) ln_name_kernel(call, job->w.scales ? "qgemm" : "gemm");
  return run_direction(&net, 0) && (job->layer->directions == 1 || run_direction(&net, 1));
}

ln_tensor *ln_cpu_pack_recurrent(ln_call *call, const ln_pack_recurrent_job *job) {
  (void)call;
  return ln_recurrent_pack(&job->weights);
}
