// com.microsoft's QLinear operators other than matmuls, such as QLinearAdd and QLinearSigmoid. Each
// stands for DequantizeLinear, a float operator and QuantizeLinear. A function of one input becomes
// a lookup table of 256 entries, Add and Mul have a job, and the rest run the standard operator.
#include "ops/axes.h"
#include "ops/borrow.h"
#include "ops/epilogue.h"
#include "ops/quantize/quantize.h"

// ---- One input: a table of the 256 results

// A temporary: the job's entry for each element.
static ln_tensor *looked_up(ln_call *call, ln_tensor *input, ln_look_up_job *job, ln_type type) {
  job->x = ln_as_gapless(call, input);
  ln_tensor *y = ln_temporary_of_type(call, job->x, type);
  job->y = y;
  return y && (!y->count || ln_run_look_up(call, job)) ? y : NULL;
}

static bool look_up(ln_call *call) {
  const ln_look_up_params *params = call->params;
  const ln_tensor *table = call->in[1];
  if (!ln_expect_type(call->in[0], "x", (ln_types)1 << params->type) ||
      !ln_expect_count(table, "the table", LN_BYTE_VALUES))
    return false;
  return ln_output_share(
             call, 0,
             looked_up(call, call->in[0], &(ln_look_up_job){.table = table}, table->type)) &&
         ln_raise_output_rank(call, params->least_rank);
}

// A temporary: inputs[0], whose scale and zero point follow it, through the stages and into `to`.
static ln_tensor *requantized(ln_call *call, ln_tensor *const *inputs, ln_stages stages,
                              const ln_quantization *to) {
  ln_quantization from;
  if (!ln_read_quantization(inputs + 1, inputs[0]->type, &from)) return NULL;
  if (!stages.count && from.scale == to->scale && from.zero_point == to->zero_point)
    return inputs[0];
  ln_look_up_job job = {.from = &from, .to = to, .stages = stages};
  return looked_up(call, inputs[0], &job, inputs[0]->type);
}

static bool configure_stage(ln_config *config, void *stage) {
  *(ln_stage *)stage =
      (ln_stage){.kind = config->variant, .alpha = ln_attr_float(config, "alpha", 0.01F)};
  return true;
}

static bool activate(ln_call *call) {
  ln_quantization to;
  return ln_read_quantization(call->in + 3, call->in[0]->type, &to) &&
         ln_output_share(call, 0, requantized(call, call->in, (ln_stages){call->params, 1}, &to));
}

// ---- Two inputs

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C_SCALE, C_ZERO };
LN_SIGNATURE(binary_inputs, [A] = 'T', [A_SCALE] = 'f', [A_ZERO] = LN_OPTIONAL('T'),
             [B] = LN_OPTIONAL('T'), [B_SCALE] = LN_OPTIONAL('f'), [B_ZERO] = LN_OPTIONAL('T'),
             [C_SCALE] = LN_OPTIONAL('f'), [C_ZERO] = LN_OPTIONAL('T'));

static bool binary(ln_call *call) {
  if (!call->in[B]) return ln_reject("B is missing");
  ln_type type = call->in[0]->type;
  ln_quantized_binary_job job = {.inputs = {call->in[A], call->in[B]}, .kind = call->variant};
  return ln_read_quantization(call->in + A_SCALE, type, &job.from[0]) &&
         ln_read_quantization(call->in + B_SCALE, type, &job.from[1]) &&
         ln_read_quantization(call->in + C_SCALE, type, &job.to) &&
         (job.result =
              ln_output_share(call, 0, ln_broadcast_result(call, job.inputs, 2, type, 0))) &&
         (!job.result->count || ln_run_quantized_binary(call, &job));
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
    if (!(results[i] = requantized(call, given, (ln_stages){0}, &to))) return false;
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
  if (!y) return false;
  return ln_output_share(call, 0, turns ? ln_move_axis(call, y, rank, 1, rank - 1) : y);
}

// `data` is the inputs that are not scales or zero points.
#define QLINEAR(name, signature, function, kind, data, ...)                                        \
  LN_OP(QLinear##name, 1, LN_LATEST, signature, function, .domain = LN_MICROSOFT,                  \
        .types = LN_BYTES, .strided = LN_ALL_INPUTS, .variant = (kind), .flags = LN_ON_ANY_DEVICE, \
        .on_host = ~(uint32_t)(data), __VA_ARGS__)
#define EVERY_THIRD_INPUT UINT32_C(0x49249249)
#define STAGE LN_PARAMS(ln_stage, configure_stage)
#define BORROWED LN_PARAMS(borrowing, configure_borrowing)

LN_FAMILY(qlinear,
          LN_OP(LookUp, 1, LN_LATEST, "qq", look_up, .domain = LN_FUSED, .strided = LN_FIRST_INPUT,
                .params_size = sizeof(ln_look_up_params), .id = LN_ID_LOOK_UP, .traits = LN_FOLDS,
                .flags = LN_ON_ANY_DEVICE),
          QLINEAR(Sigmoid, "Tf|TfT", activate, LN_STAGE_SIGMOID, LN_FIRST_INPUT, STAGE),
          QLINEAR(LeakyRelu, "Tf|TfT", activate, LN_STAGE_LEAKY_RELU, LN_FIRST_INPUT, STAGE),
          QLINEAR(Add, binary_inputs, binary, LN_STAGE_ADD, LN_INPUT(A) | LN_INPUT(B),
                  .params_size = 0),
          QLINEAR(Mul, binary_inputs, binary, LN_STAGE_MUL, LN_INPUT(A) | LN_INPUT(B),
                  .params_size = 0),
          QLINEAR(Concat, "fTTfn+", concat, CONCAT, EVERY_THIRD_INPUT << 2, BORROWED),
          QLINEAR(Where, where_inputs, where, WHERE,
                  LN_INPUT(CONDITION) | LN_INPUT(X) | LN_INPUT(Y), BORROWED),
          QLINEAR(AveragePool, "Tf|TfT", through_floats, AVERAGE_POOL, LN_FIRST_INPUT, BORROWED),
          QLINEAR(GlobalAveragePool, "Tf|TfT", through_floats, GLOBAL_AVERAGE_POOL, LN_FIRST_INPUT,
                  BORROWED),
          QLINEAR(Softmax, "Tf|TfT", through_floats, SOFTMAX, LN_FIRST_INPUT, BORROWED));
