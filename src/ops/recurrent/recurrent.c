// RNN, GRU, LSTM and DynamicQuantizeLSTM: one walk over directions, steps and rows.
#include <string.h>

#include "ops/recurrent/cell.h"
#include "ops/recurrent/weights.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

// Weights that come at run time are packed only for more rows than this, over all steps.
enum { FEW_ROWS = 4 };

typedef struct {
  ln_cell cells[2];
  size_t directions, hidden_size;
  bool is_reversed, is_batch_first;
} recurrent_params;

static bool configure(ln_config *config, void *into) {
  recurrent_params *params = into;
  int direction = ln_attr_choice(config, "direction", "forward reverse bidirectional");
  params->directions = direction == BIDIRECTIONAL ? 2 : 1;
  params->is_reversed = direction == REVERSE;
  params->is_batch_first = ln_attr_size(config, "layout", 0, 0, 1);
  params->hidden_size = ln_attr_size(config, "hidden_size", 0, 0, LN_MAX_ELEMENTS);
  return ln_cell_configure(config, (ln_cell_kind)config->variant, params->cells,
                           params->directions);
}

static ln_recurrent_weights weights_of(const ln_call *call, size_t input) {
  const recurrent_params *params = call->params;
  ln_recurrent_weights weights = {call->in[input]};
  if (input == R && params->cells->resets_state) weights.tail = weights.tensor->shape.dims[1] / 3;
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
    ln_recurrent_weights weights = weights_of(call, input);
    if (!ln_output_take(call, input, ln_recurrent_pack(&weights))) return false;
  }
  return true;
}

typedef struct {
  const recurrent_params *params;
  ln_type type;
  size_t steps, batch, input_size, size;
  ln_recurrent_weights w, r;
  const ln_tensor *x, *bias, *lengths, *peepholes;
  ln_tensor *y, *hidden, *cell;
  // The two products, and a GRU's state after its reset gate.
  void *from_input, *from_state, *reset_state;
  // Holds the scratch memory of quantised products.
  ln_recurrent_product product;
} layer;

static bool expect_per_direction(const ln_tensor *tensor, const char *name, size_t directions,
                                 size_t columns) {
  if (!tensor) return ln_reject("%s is missing", name);
  return tensor->count == directions ||
         ln_expect_shape(tensor, name, LN_SHAPE(directions, columns));
}

static bool check_weights(const layer *net, const ln_recurrent_weights *weights, const char *name,
                          size_t depth) {
  size_t directions = net->params->directions;
  size_t columns = ln_size_mul(net->params->cells->kind, net->size);
  if (!ln_type_in(weights->tensor->type, LN_BYTES)) {
    return ln_expect_shape(weights->tensor, name, LN_SHAPE(directions, columns, depth));
  }
  return ln_expect_shape(weights->tensor, name, LN_SHAPE(directions, depth, columns)) &&
         expect_per_direction(weights->scales, "a scale", directions, columns) &&
         expect_per_direction(weights->zeros, "a zero point", directions, columns) &&
         ln_expect_type(weights->zeros, "a zero point", (ln_types)1 << weights->tensor->type);
}

static size_t length_of(const layer *net, size_t row) {
  return net->lengths ? (size_t)ln_int_at(net->lengths, row) : net->steps;
}

static bool read_inputs(const ln_call *call, layer *net) {
  const recurrent_params *params = net->params = call->params;
  const ln_tensor *x = net->x = call->in[X], *r = call->in[R];
  if (!ln_expect_rank(x, "X", 3, 3) || !ln_expect_rank(r, "R", 3, 3)) return false;
  size_t directions = params->directions, gates = params->cells->kind;
  net->type = x->type;
  net->steps = x->shape.dims[params->is_batch_first];
  net->batch = x->shape.dims[!params->is_batch_first];
  net->input_size = x->shape.dims[2];
  net->size = params->hidden_size;
  if (!net->size) net->size = r->shape.dims[ln_type_in(r->type, LN_BYTES) ? 1 : 2];
  net->w = weights_of(call, W);
  net->r = weights_of(call, R);
  net->bias = call->in[B];
  net->lengths = call->in[LENGTHS];
  if (gates == LN_LSTM) net->peepholes = call->in[PEEPHOLES];
  if (!check_weights(net, &net->r, "R", net->size) ||
      !check_weights(net, &net->w, "W", net->input_size) ||
      !ln_expect_shape(net->bias, "B", LN_SHAPE(directions, 2 * gates * net->size)) ||
      !ln_expect_shape(net->peepholes, "P", LN_SHAPE(directions, 3 * net->size)) ||
      !ln_expect_count(net->lengths, "sequence_lens", net->batch)) {
    return false;
  }
  for (size_t row = 0; net->lengths && row < net->batch; row++) {
    int64_t length = ln_int_at(net->lengths, row);
    if (length < 0 || length > (int64_t)net->steps) {
      return ln_reject("sequence_lens has %lld, expected 0 to %zu", (long long)length, net->steps);
    }
  }
  return true;
}

// The states live in the outputs Y_h and Y_c from the start.
static ln_tensor *start_state(ln_call *call, const layer *net, size_t input, const char *name) {
  ln_shape shape = {3, {net->batch, net->batch, net->size}};
  shape.dims[net->params->is_batch_first] = net->params->directions;
  const ln_tensor *initial = call->in[input];
  if (!ln_expect_shape(initial, name, &shape)) return NULL;
  ln_tensor *state = ln_output(call, input - INITIAL_H + 1, net->type, &shape);
  if (state && initial) memcpy(state->data, initial->data, ln_tensor_bytes(state));
  if (state && !initial) memset(state->data, 0, ln_tensor_bytes(state));
  return state;
}

static bool make_outputs(ln_call *call, layer *net) {
  size_t directions = net->params->directions;
  if (ln_wants(call, 0)) {
    net->y = ln_output(call, 0, net->type,
                       net->params->is_batch_first
                           ? LN_SHAPE(net->batch, net->steps, directions, net->size)
                           : LN_SHAPE(net->steps, directions, net->batch, net->size));
    if (!net->y) return false;
    if (net->lengths) memset(net->y->data, 0, ln_tensor_bytes(net->y));
  }
  net->cell = net->hidden = start_state(call, net, INITIAL_H, "initial_h");
  if (net->params->cells->kind == LN_LSTM)
    net->cell = start_state(call, net, INITIAL_C, "initial_c");
  return net->hidden && net->cell;
}

static bool make_usable(ln_call *call, const layer *net, ln_recurrent_weights *weights) {
  bool is_usable = weights->tensor->layout == LN_PACKED || net->type == LN_FLOAT64 ||
                   (!weights->scales && net->steps * net->batch <= FEW_ROWS);
  return is_usable || (weights->tensor = ln_hold(call, ln_recurrent_pack(weights)));
}

// Where row `index` starts, in a matrix of rows as long as the hidden state. NULL stays NULL.
static void *row_at(const layer *net, const void *matrix, size_t index) {
  return matrix ? (char *)matrix + index * net->size * ln_type_size(net->type) : NULL;
}

static bool make_scratch(ln_call *call, layer *net) {
  size_t gates = net->params->cells->kind, rows = net->steps * net->batch;
  size_t input_rows = ln_size_mul(rows, gates), state_rows = ln_size_mul(net->batch, gates + 1);
  net->from_input = ln_scratch(call, ln_size_add(input_rows, state_rows),
                               ln_size_mul(net->size, ln_type_size(net->type)));
  if (!net->from_input) return false;
  net->from_state = row_at(net, net->from_input, input_rows);
  net->reset_state = row_at(net, net->from_state, net->batch * gates);
  if (net->w.scales) {
    net->product.quantized = ln_scratch(call, ln_max(net->x->count, net->hidden->count), 1);
    net->product.factors = ln_scratch(call, gates * net->size, sizeof(float));
    if (!net->product.quantized || !net->product.factors) return false;
  }
  return make_usable(call, net, &net->w) && make_usable(call, net, &net->r);
}

static ln_cell_row cell_row(const layer *net, size_t direction, size_t step, size_t row) {
  const recurrent_params *params = net->params;
  size_t gates = params->cells->kind;
  size_t input = params->is_batch_first ? row * net->steps + step : step * net->batch + row;
  size_t state =
      params->is_batch_first ? row * params->directions + direction : direction * net->batch + row;
  return (ln_cell_row){.type = net->type,
                       .size = net->size,
                       .from_input = row_at(net, net->from_input, input * gates),
                       .from_state = row_at(net, net->from_state, row * gates),
                       .peepholes =
                           net->peepholes ? row_at(net, net->peepholes->data, direction * 3) : NULL,
                       .hidden = row_at(net, net->hidden->data, state),
                       .cell = row_at(net, net->cell->data, state)};
}

static bool run_step(const layer *net, ln_recurrent_product product, size_t step) {
  const recurrent_params *params = net->params;
  const ln_cell *cell = &params->cells[product.direction];
  size_t direction = product.direction, batch = net->batch;
  if (!ln_recurrent_multiply(&net->r, &product)) return false;
  if (cell->resets_state) {
    for (size_t row = 0; row < batch; row++) {
      ln_cell_row data = cell_row(net, direction, step, row);
      ln_cell_reset(cell, &data, row_at(net, net->reset_state, row));
    }
    product.is_tail = true;
    product.a = net->reset_state;
    product.a_stride = net->size;
    if (!ln_recurrent_multiply(&net->r, &product)) return false;
  }
  for (size_t row = 0; row < batch; row++) {
    if (step >= length_of(net, row)) continue;
    ln_cell_row data = cell_row(net, direction, step, row);
    ln_cell_step(cell, &data);
    if (!net->y) continue;
    size_t index = params->is_batch_first
                       ? (row * net->steps + step) * params->directions + direction
                       : (step * params->directions + direction) * batch + row;
    memcpy(row_at(net, net->y->data, index), data.hidden, net->size * ln_type_size(net->type));
  }
  return true;
}

static bool run_direction(const layer *net, size_t direction) {
  const recurrent_params *params = net->params;
  const void *biases = net->bias ? net->bias->data : NULL;
  size_t gates = params->cells->kind;
  ln_recurrent_product product = net->product;
  product.direction = direction;
  product.rows = net->steps * net->batch;
  product.a = net->x->data;
  product.a_stride = net->input_size;
  product.bias = row_at(net, biases, 2 * direction * gates);
  product.c = net->from_input;
  if (!ln_recurrent_multiply(&net->w, &product)) return false;

  product.rows = net->batch;
  product.a = cell_row(net, direction, 0, 0).hidden;
  product.a_stride = net->size * (params->is_batch_first ? params->directions : 1);
  product.bias = row_at(net, biases, (2 * direction + 1) * gates);
  product.c = net->from_state;
  bool backwards = direction || params->is_reversed;
  for (size_t i = 0; i < net->steps; i++) {
    if (!run_step(net, product, backwards ? net->steps - 1 - i : i)) return false;
  }
  // The specification is silent on a sequence of no steps; onnxruntime ends it in zeros.
  for (size_t row = 0; row < net->batch; row++) {
    if (length_of(net, row)) continue;
    ln_cell_row data = cell_row(net, direction, 0, row);
    memset(data.hidden, 0, net->size * ln_type_size(net->type));
    memset(data.cell, 0, net->size * ln_type_size(net->type));
  }
  return true;
}

static bool recurrent(ln_call *call) {
  layer net = {0};
  if (!read_inputs(call, &net) || !make_outputs(call, &net)) return false;
  if (!net.hidden->count) return true;
  if (!make_scratch(call, &net)) return false;
  call->kernel = net.w.scales ? "qgemm" : net.type == LN_FLOAT32 ? "gemm" : NULL;
  return run_direction(&net, 0) && (net.params->directions == 1 || run_direction(&net, 1));
}

LN_SIGNATURE(lstm_inputs, [X] = 'T', [W] = 'T', [R] = 'T', [B] = LN_OPTIONAL('T'),
             [LENGTHS] = LN_OPTIONAL('i'), [INITIAL_H] = LN_OPTIONAL('T'),
             [INITIAL_C] = LN_OPTIONAL('T'), [PEEPHOLES] = LN_OPTIONAL('T'));
LN_SIGNATURE(
    quantized_lstm_inputs, [X] = 'f', [W] = 'q', [R] = 'q', [B] = LN_OPTIONAL('f'),
    [LENGTHS] = LN_OPTIONAL('i'), [INITIAL_H] = LN_OPTIONAL('f'), [INITIAL_C] = LN_OPTIONAL('f'),
    [PEEPHOLES] = LN_OPTIONAL('f'), [W_SCALE] = LN_OPTIONAL('f'), [W_ZERO] = LN_OPTIONAL('q'),
    [R_SCALE] = LN_OPTIONAL('f'), [R_ZERO] = LN_OPTIONAL('q'));

#define CELL(kind)                                                                                 \
  recurrent, .variant = (kind), .outputs = (kind) == LN_LSTM ? 3 : 2, .pack = pack,                \
      .types = LN_FLOATS, .flags = LN_WIDEN_HALVES, LN_PARAMS(recurrent_params, configure)

LN_FAMILY(recurrent, LN_OP(RNN, 1, LN_LATEST, "TTT|TiT", CELL(LN_RNN)),
          LN_OP(GRU, 1, LN_LATEST, "TTT|TiT", CELL(LN_GRU)),
          LN_OP(LSTM, 1, LN_LATEST, lstm_inputs, CELL(LN_LSTM)),
          LN_OP(DynamicQuantizeLSTM, 1, LN_LATEST, quantized_lstm_inputs, CELL(LN_LSTM),
                .domain = LN_MICROSOFT));
