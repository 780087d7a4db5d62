// RNN, GRU, LSTM and DynamicQuantizeLSTM. It checks the shapes, has the weights packed at load, and
// runs all the time steps of a layer as one job.
#include "ops/recurrent/cell.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct {
  ln_recurrent_layer layer;
  size_t hidden_size;
} recurrent_params;

static bool configure(ln_config *config, void *into) {
  recurrent_params *params = into;
  ln_recurrent_layer *layer = &params->layer;
  int direction = ln_attr_choice(config, "direction", "forward reverse bidirectional");
  layer->directions = direction == BIDIRECTIONAL ? 2 : 1;
  layer->is_reversed = direction == REVERSE;
  layer->is_batch_first = ln_attr_size(config, "layout", 0, 0, 1);
  params->hidden_size = ln_attr_size(config, "hidden_size", 0, 0, LN_MAX_ELEMENTS);
  return ln_cell_configure(config, (ln_cell_kind)config->variant, layer->cells, layer->directions);
}

static ln_recurrent_weights weights_of(const ln_call *call, size_t input) {
  const recurrent_params *params = call->params;
  ln_recurrent_weights weights = {call->in[input]};
  if (input == R && params->layer.cells->resets_state)
    weights.tail = weights.tensor->shape.dims[1] / 3;
  if (ln_type_in(weights.tensor->type, LN_BYTES)) {
    weights.scales = call->in[input == W ? W_SCALE : R_SCALE];
    weights.zeros = call->in[input == W ? W_ZERO : R_ZERO];
  }
  return weights;
}

static bool pack(ln_call *call) {
  for (size_t input = W; input <= R; input++) {
    const ln_tensor *tensor = call->in[input];
    if (!tensor || tensor->shape.rank != 3 || !tensor->count || tensor->type == LN_FLOAT64)
      continue;
    ln_pack_recurrent_job job = {.weights = weights_of(call, input), .is_of_state = input == R};
    ln_output_take(call, input, ln_run_pack_recurrent(call, &job));
  }
  return !ln_failed();
}

static bool expect_per_direction(const ln_tensor *tensor, const char *name, size_t directions,
                                 size_t columns) {
  if (!tensor) return ln_reject("%s is missing", name);
  return tensor->count == directions ||
         ln_expect_shape(tensor, name, LN_SHAPE(directions, columns));
}

static bool check_weights(const ln_recurrent_job *job, const ln_recurrent_weights *weights,
                          const char *name, size_t depth) {
  size_t directions = job->layer->directions;
  size_t columns = ln_size_mul(job->layer->cells->kind, job->size);
  if (!ln_type_in(weights->tensor->type, LN_BYTES)) {
    return ln_expect_shape(weights->tensor, name, LN_SHAPE(directions, columns, depth));
  }
  return ln_expect_shape(weights->tensor, name, LN_SHAPE(directions, depth, columns)) &&
         expect_per_direction(weights->scales, "a scale", directions, columns) &&
         expect_per_direction(weights->zeros, "a zero point", directions, columns) &&
         ln_expect_type(weights->zeros, "a zero point", (ln_types)1 << weights->tensor->type);
}

static bool read_lengths(ln_call *call, ln_recurrent_job *job) {
  ln_tensor *lengths = call->in[LENGTHS];
  if (!lengths) return true;
  if (!ln_expect_count(lengths, "sequence_lens", job->batch)) return false;
  for (size_t row = 0; row < job->batch; row++) {
    int64_t length = ln_int_at(lengths, row);
    if (length < 0 || length > (int64_t)job->steps) {
      return ln_reject("sequence_lens has %lld, expected 0 to %zu", (long long)length, job->steps);
    }
  }
  return (job->lengths = ln_as_type(call, lengths, LN_INT32));
}

static bool read_inputs(ln_call *call, ln_recurrent_job *job) {
  const recurrent_params *params = call->params;
  const ln_recurrent_layer *layer = job->layer = &params->layer;
  const ln_tensor *x = job->x = call->in[X], *r = call->in[R];
  if (!ln_expect_rank(x, "X", 3, 3) || !ln_expect_rank(r, "R", 3, 3)) return false;
  size_t directions = layer->directions, gates = layer->cells->kind;
  bool is_quantized = ln_type_in(r->type, LN_BYTES);
  if (is_quantized && layer->is_batch_first) return ln_reject("it has no attribute 'layout'");
  job->steps = x->shape.dims[layer->is_batch_first];
  job->batch = x->shape.dims[!layer->is_batch_first];
  job->size = params->hidden_size ? params->hidden_size : r->shape.dims[is_quantized ? 1 : 2];
  job->w = weights_of(call, W);
  job->r = weights_of(call, R);
  job->bias = call->in[B];
  job->initial_hidden = call->in[INITIAL_H];
  if (gates == LN_LSTM) {
    job->initial_cell = call->in[INITIAL_C];
    job->peepholes = call->in[PEEPHOLES];
  }
  return check_weights(job, &job->r, "R", job->size) &&
         check_weights(job, &job->w, "W", x->shape.dims[2]) &&
         ln_expect_shape(job->bias, "B", LN_SHAPE(directions, 2 * gates * job->size)) &&
         ln_expect_shape(job->peepholes, "P", LN_SHAPE(directions, 3 * job->size)) &&
         read_lengths(call, job);
}

static bool make_outputs(ln_call *call, ln_recurrent_job *job) {
  const ln_recurrent_layer *layer = job->layer;
  ln_type type = job->x->type;
  ln_shape state = {3, {job->batch, job->batch, job->size}};
  state.dims[layer->is_batch_first] = layer->directions;
  const ln_shape *sequence = layer->is_batch_first
                                 ? LN_SHAPE(job->batch, job->steps, layer->directions, job->size)
                                 : LN_SHAPE(job->steps, layer->directions, job->batch, job->size);
  return ln_expect_shape(job->initial_hidden, "initial_h", &state) &&
         ln_expect_shape(job->initial_cell, "initial_c", &state) &&
         (!ln_wants(call, 0) || (job->y = ln_output(call, 0, type, sequence))) &&
         (job->hidden = ln_output(call, 1, type, &state)) &&
         (layer->cells->kind != LN_LSTM || (job->cell = ln_output(call, 2, type, &state)));
}

static bool recurrent(ln_call *call) {
  ln_recurrent_job job = {0};
  return read_inputs(call, &job) && make_outputs(call, &job) &&
         (!job.hidden->count || ln_run_recurrent(call, &job));
}

LN_SIGNATURE(lstm_inputs, [X] = 'T', [W] = 'T', [R] = 'T', [B] = LN_OPTIONAL('T'),
             [LENGTHS] = LN_OPTIONAL('i'), [INITIAL_H] = LN_OPTIONAL('T'),
             [INITIAL_C] = LN_OPTIONAL('T'), [PEEPHOLES] = LN_OPTIONAL('T'));
LN_SIGNATURE(
    quantized_lstm_inputs, [X] = 'f', [W] = 'q', [R] = 'q', [B] = LN_OPTIONAL('f'),
    [LENGTHS] = LN_OPTIONAL('i'), [INITIAL_H] = LN_OPTIONAL('f'), [INITIAL_C] = LN_OPTIONAL('f'),
    [PEEPHOLES] = LN_OPTIONAL('f'), [W_SCALE] = LN_OPTIONAL('f'), [W_ZERO] = LN_OPTIONAL('q'),
    [R_SCALE] = LN_OPTIONAL('f'), [R_ZERO] = LN_OPTIONAL('q'));

#define FACTORS (LN_INPUT(X) | LN_INPUT(W) | LN_INPUT(R))
#define CELL(kind)                                                                                 \
  recurrent, .variant = (kind), .outputs = (kind) == LN_LSTM ? 3 : 2, .pack = pack,                \
      .types = LN_FLOATS, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .strided = FACTORS,    \
      .on_host = ~(FACTORS | LN_INPUT(INITIAL_H) | LN_INPUT(INITIAL_C)),                           \
      LN_PARAMS(recurrent_params, configure)

LN_FAMILY(recurrent, LN_OP(RNN, 1, LN_LATEST, "TTT|TiT", CELL(LN_RNN)),
          LN_OP(GRU, 1, LN_LATEST, "TTT|TiT", CELL(LN_GRU)),
          LN_OP(LSTM, 1, LN_LATEST, lstm_inputs, CELL(LN_LSTM)),
          LN_OP(DynamicQuantizeLSTM, 1, LN_LATEST, quantized_lstm_inputs, CELL(LN_LSTM),
                .domain = LN_MICROSOFT));
