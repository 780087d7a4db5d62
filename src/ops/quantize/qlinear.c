// The operators that static quantisation puts between its products. Each stands for
// DequantizeLinear, a float operator and QuantizeLinear, and most borrow that float operator.
#include "core/threads.h"
#include "device/cpu/broadcast.h"
#include "ops/axes.h"
#include "ops/borrow.h"
#include "ops/epilogue.h"
#include "ops/quantize/quantize.h"

// ---- One input: a table of the 256 results

typedef struct {
  const uint8_t *x;
  uint8_t *y;
  const uint8_t *table;
} table_job;

static void look_up_part(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const table_job *job = context;
  ln_look_up_bytes(job->table, job->x + begin, job->y + begin, end - begin);
}

// A temporary: the table's entry for each element.
static ln_tensor *looked_up(ln_call *call, ln_tensor *input, const uint8_t *table, ln_type type) {
  const ln_tensor *x = ln_as_gapless(call, input);
  ln_tensor *y = x ? ln_hold(call, ln_tensor_new_retyped(x, type)) : NULL;
  call->kernel = "table";
  if (y) ln_parallel(x->count, 1, look_up_part, &(table_job){x->data, y->data, table});
  return y;
}

static bool look_up(ln_call *call) {
  const ln_look_up_params *params = call->params;
  const ln_tensor *table = call->in[1];
  if (!ln_expect_type(call->in[0], "x", (ln_types)1 << params->type) ||
      !ln_expect_count(table, "the table", LN_LEVELS))
    return false;
  return ln_output_share(call, 0, looked_up(call, call->in[0], table->data, table->type)) &&
         ln_raise_output_rank(call, params->least_rank);
}

// A temporary: inputs[0], whose scale and zero point follow it, through the stages and into `to`.
static ln_tensor *map_levels(ln_call *call, ln_tensor *const *inputs, ln_stages stages,
                             const ln_quantization *to) {
  ln_quantization from;
  if (!ln_read_quantization(inputs + 1, inputs[0]->type, &from)) return NULL;
  if (!stages.count && from.scale == to->scale && from.zero == to->zero) return inputs[0];
  uint8_t table[LN_LEVELS];
  float values[LN_LEVELS];
  for (size_t i = 0; i < LN_LEVELS; i++) table[i] = (uint8_t)i;
  ln_dequantize(&from, table, values, LN_LEVELS);
  ln_stages_apply(stages, &(ln_tile){values, 0, 1, LN_LEVELS});
  ln_quantize(to, values, table, LN_LEVELS);
  return looked_up(call, inputs[0], table, inputs[0]->type);
}

static bool configure_stage(ln_config *config, void *stage) {
  *(ln_stage *)stage = (ln_stage){config->variant, ln_attr_float(config, "alpha", 0.01F)};
  return true;
}

static bool activate(ln_call *call) {
  ln_quantization to;
  return ln_read_quantization(call->in + 3, call->in[0]->type, &to) &&
         ln_output_share(call, 0, map_levels(call, call->in, (ln_stages){call->params, 1}, &to));
}

// ---- Two inputs: a few floats at a time

typedef struct {
  ln_stage_kind kind;
  ln_quantization inputs[2], output;
} binary_job;

enum { TILE_ELEMENTS = 2048 };

// An input's part of a tile, as floats in `room`.
static ln_operand dequantize_part(const binary_job *job, const ln_block *block, size_t input,
                                  const ln_tile *tile, float *room) {
  ptrdiff_t stride = block->in[input].row_stride;
  size_t step = block->in[input].step, width = step ? tile->columns : 1;
  size_t rows = stride ? tile->rows : 1, run = stride == (ptrdiff_t)width ? rows : 1;
  const char *from =
      (const char *)block->in[input].data + (ptrdiff_t)tile->row * stride + tile->column * step;
  for (size_t row = 0; row < rows; row += run) {
    ln_dequantize(&job->inputs[input], from + (ptrdiff_t)row * stride, room + row * width,
                  run * width);
  }
  return (ln_operand){room, stride ? (ptrdiff_t)width : 0, step};
}

static void combine(const void *context, const ln_block *block) {
  const binary_job *job = context;
  float values[3][TILE_ELEMENTS];
  size_t rows = ln_max(TILE_ELEMENTS / block->columns, 1);
  for (size_t row = 0; row < block->rows; row += rows) {
    for (size_t column = 0; column < block->columns; column += TILE_ELEMENTS) {
      size_t columns = ln_min(TILE_ELEMENTS, block->columns - column);
      ln_tile tile = {values[2], columns, ln_min(rows, block->rows - row), columns, row, column};
      ln_operand x = dequantize_part(job, block, 0, &tile, values[0]);
      ln_stage stage = {job->kind, .operand = dequantize_part(job, block, 1, &tile, values[1])};
      ln_stages_map((ln_stages){&stage, 1}, x, &(ln_tile){tile.data, columns, tile.rows, columns});
      ln_quantize(&job->output, tile.data, (char *)block->out + row * block->columns + column,
                  tile.rows * columns);
    }
  }
}

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C_SCALE, C_ZERO };
LN_SIGNATURE(binary_inputs, [A] = 'T', [A_SCALE] = 'f', [A_ZERO] = LN_OPTIONAL('T'),
             [B] = LN_OPTIONAL('T'), [B_SCALE] = LN_OPTIONAL('f'), [B_ZERO] = LN_OPTIONAL('T'),
             [C_SCALE] = LN_OPTIONAL('f'), [C_ZERO] = LN_OPTIONAL('T'));

static bool binary(ln_call *call) {
  if (!call->in[B]) return ln_reject("B is missing");
  ln_type type = call->in[0]->type;
  binary_job job = {call->variant};
  call->kernel = "simd";
  return ln_read_quantization(call->in + A_SCALE, type, &job.inputs[0]) &&
         ln_read_quantization(call->in + B_SCALE, type, &job.inputs[1]) &&
         ln_read_quantization(call->in + C_SCALE, type, &job.output) &&
         ln_output_take(
             call, 0,
             ln_elementwise_run(call, &(ln_elementwise){(ln_tensor *[]){call->in[A], call->in[B]},
                                                        2, type, 0, 8, combine, &job}));
}

// ---- Borrowed operators

enum { CONCAT, WHERE, AVERAGE_POOL, GLOBAL_AVERAGE_POOL, SOFTMAX };

typedef struct {
  ln_borrowed inner;
  bool channels_last;
} borrowing;

static bool configure_borrowing(ln_config *config, void *into) {
  static const char *const names[] = {"Concat", "Where", "AveragePool", "GlobalAveragePool",
                                      "Softmax"};
  borrowing *params = into;
  params->channels_last = ln_attr_int(config, "channels_last", 0) != 0;
  int opset = (int)ln_attr_size(config, "opset", 19, 1, LN_LATEST);
  // Unlike an old Softmax's, QLinearSoftmax's default axis is the last.
  if (config->variant == SOFTMAX && !ln_attr_has(config, "axis")) opset = 13;
  return ln_borrow(config, names[config->variant], opset, &params->inner);
}

static bool run_borrowed(ln_call *call, ln_tensor **inputs, size_t count) {
  return ln_borrowed_run(&((borrowing *)call->params)->inner, call, inputs, count);
}

// Brings `count` tensors, each given with its scale and zero point after it, to one quantisation.
static bool requantize_all(ln_call *call, ln_tensor *const *given, size_t count,
                           ln_tensor *const *quantization, ln_tensor **results) {
  ln_type type = quantization[1]->type;
  ln_quantization to;
  if (!ln_read_quantization(quantization, type, &to)) return false;
  for (size_t i = 0; i < count; i++, given += 3) {
    if (!ln_expect_type(*given, "an input", (ln_types)1 << type)) return false;
    if (!(results[i] = map_levels(call, given, (ln_stages){0}, &to))) return false;
  }
  return true;
}

static bool concat(ln_call *call) {
  size_t count = (call->input_count - 2) / 3;
  if (call->input_count % 3 != 2) return ln_reject("each input needs a scale and a zero point");
  ln_tensor **inputs = ln_scratch(call, count, sizeof(ln_tensor *));
  return inputs && requantize_all(call, call->in + 2, count, call->in, inputs) &&
         run_borrowed(call, inputs, count);
}

enum { CONDITION, X, X_SCALE, X_ZERO, Y, Y_SCALE, Y_ZERO, Z_SCALE, Z_ZERO };
LN_SIGNATURE(where_inputs, [CONDITION] = 'b', [X] = 'T', [X_SCALE] = 'f', [X_ZERO] = 'T', [Y] = 'T',
             [Y_SCALE] = 'f', [Y_ZERO] = 'T', [Z_SCALE] = 'f', [Z_ZERO] = 'T');

static bool where(ln_call *call) {
  ln_tensor *inputs[3] = {call->in[CONDITION]};
  return requantize_all(call, call->in + X, 2, call->in + Z_SCALE, inputs + 1) &&
         run_borrowed(call, inputs, 3);
}

static bool through_floats(ln_call *call) {
  size_t rank = call->in[0]->shape.rank;
  bool turns = ((borrowing *)call->params)->channels_last && rank > 2;
  ln_tensor *x = turns ? ln_move_axis(call, call->in[0], rank, rank - 1, 1) : call->in[0];
  ln_type type = call->in[0]->type;
  ln_quantization from, to;
  if (!x || !ln_read_quantization(call->in + 1, type, &from) ||
      !ln_read_quantization(call->in + 3, type, &to)) {
    return false;
  }
  x = ln_as_mapped(call, x, LN_FLOAT32, &from);
  if (!run_borrowed(call, &x, 1)) return false;
  ln_tensor *y = ln_as_mapped(call, call->out[0], type, &to);
  return ln_output_share(call, 0, turns ? ln_move_axis(call, y, rank, 1, rank - 1) : y);
}

#define QLINEAR(name, signature, function, kind, ...)                                              \
  LN_OP(QLinear##name, 1, LN_LATEST, signature, function, .domain = LN_MICROSOFT,                  \
        .types = LN_BYTES, .strided = LN_ALL_INPUTS, .variant = (kind), __VA_ARGS__)
#define STAGE LN_PARAMS(ln_stage, configure_stage)
#define BORROWED LN_PARAMS(borrowing, configure_borrowing)

LN_FAMILY(qlinear,
          LN_OP(LookUp, 1, LN_LATEST, "qq", look_up, .domain = LN_FUSED, .strided = LN_FIRST_INPUT,
                .params_size = sizeof(ln_look_up_params), .id = LN_ID_LOOK_UP, .traits = LN_FOLDS),
          QLINEAR(Sigmoid, "Tf|TfT", activate, LN_STAGE_SIGMOID, STAGE),
          QLINEAR(LeakyRelu, "Tf|TfT", activate, LN_STAGE_LEAKY_RELU, STAGE),
          QLINEAR(Add, binary_inputs, binary, LN_STAGE_ADD, .params_size = 0),
          QLINEAR(Mul, binary_inputs, binary, LN_STAGE_MUL, .params_size = 0),
          QLINEAR(Concat, "fTTfn+", concat, CONCAT, BORROWED),
          QLINEAR(Where, where_inputs, where, WHERE, BORROWED),
          QLINEAR(AveragePool, "Tf|TfT", through_floats, AVERAGE_POOL, BORROWED),
          QLINEAR(GlobalAveragePool, "Tf|TfT", through_floats, GLOBAL_AVERAGE_POOL, BORROWED),
          QLINEAR(Softmax, "Tf|TfT", through_floats, SOFTMAX, BORROWED));
