// The 8-bit matmuls and convolutions that come with their scales: QLinearMatMul, QLinearConv,
// QGemm, MatMulIntegerToFloat, DynamicQuantizeMatMul, and the forms that passes make of QDQ groups.
// Each is one integer job that requantises its sums. Scales that the job cannot take go through
// floats.
#include "ops/axes.h"
#include "ops/borrow.h"
#include "ops/linear/integer.h"
#include "ops/linear/plain_matmul.h"
#include "ops/quantize/quantize.h"

// The inputs that QLinearMatMul, QLinearConv and QGemm start with.
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };
enum { GEMM_C = B_ZERO + 1, GEMM_Y_SCALE, GEMM_Y_ZERO };

// A float32 temporary of the host, of the given shape: each number times `factor`, over `divisor`.
static ln_tensor *rescaled(ln_call *call, ln_tensor *numbers, const ln_shape *shape, float factor,
                           float divisor) {
  ln_tensor *x = ln_as_type(call, numbers, LN_FLOAT32);
  if (!x) return NULL;
  if (factor == 1 && divisor == 1) return ln_hold(call, ln_tensor_view(x, shape, NULL, 0));
  ln_tensor *y = ln_hold(call, ln_tensor_new(LN_FLOAT32, shape));
  for (size_t i = 0; y && i < y->count; i++)
    ((float *)y->data)[i] = ((const float *)x->data)[i] * factor / divisor;
  return y;
}

static bool add_stage(ln_integer_matmul_job *job, ln_stage_kind kind, ln_tensor *operand) {
  ln_chain_add(&job->chain, (ln_stage){kind}, operand);
  return operand != NULL;
}

// ---- With a quantised input and output

// What the matmul's result is to be. Passes leave the scale out for float32, as QGemm may, and
// give a bias of floats.
typedef struct {
  ln_tensor *scale, *zero, *bias;
  float alpha;
  ln_shape columns; // of a list with one number for each, as it broadcasts against the result
  ln_type type;     // set by `prepare`
} target;

static bool prepare(ln_call *call, ln_integer_matmul_job *job, target *to) {
  ln_tensor *const *in = call->in;
  ln_quantization a, y = {.scale = 1};
  to->type = !to->scale ? LN_FLOAT32 : to->zero ? to->zero->type : in[A]->type;
  if (to->scale && !ln_read_quantization((ln_tensor *[]){to->scale, to->zero}, to->type, &y))
    return false;
  size_t columns = ln_shape_product(&to->columns, 0, to->columns.rank);
  if (!ln_read_quantization(in + A_SCALE, in[A]->type, &a) ||
      !ln_expect_count(in[B_SCALE], "the weights' scale", in[B_SCALE]->count == 1 ? 1 : columns)) {
    return false;
  }
  *job = (ln_integer_matmul_job){.a = in[A],
                                 .b = in[B],
                                 .a_zero = in[A_ZERO],
                                 .b_zero = in[B_ZERO],
                                 .b_scale = ln_as_type(call, in[B_SCALE], LN_FLOAT32),
                                 .factor = to->alpha * a.scale,
                                 .divisor = y.scale,
                                 .result_zero = y.zero_point};
  if (!job->b_scale) return false;
  if (!to->bias || to->bias->type == LN_INT32) {
    job->bias = to->bias;
    return true;
  }
  return ln_expect_count(to->bias, "the bias", columns) &&
         add_stage(job, LN_STAGE_ADD, rescaled(call, to->bias, &to->columns, 1, y.scale));
}

static bool conv(ln_call *call) {
  const ln_shape *weights = &call->in[B]->shape;
  if (!ln_expect_rank(call->in[B], "w", 3, LN_MAX_RANK)) return false;
  target to = {.scale = call->in[Y_SCALE],
               .zero = call->in[Y_ZERO],
               .bias = call->in[BIAS],
               .alpha = 1,
               .columns = {weights->rank - 1}};
  for (size_t i = 0; i < to.columns.rank; i++) to.columns.dims[i] = i ? 1 : weights->dims[0];
  ln_integer_matmul_job job;
  return prepare(call, &job, &to) && ln_integer_conv(call, &job, to.type);
}

static bool configure_conv(ln_config *config, void *params) {
  // Only onnxruntime's optimiser sets this, in graphs that are meant for the machine it ran on.
  if (ln_attr_int(config, "channels_last", 0)) {
    return ln_fail(LN_UNSUPPORTED, "attribute 'channels_last' is not supported");
  }
  return ln_conv_configure(config, params);
}

static bool pack_conv(ln_call *call) {
  return ln_integer_pack_filters(call, B, ((const ln_conv_params *)call->params)->groups);
}

typedef struct {
  float alpha;
  bool a_transposed, b_transposed;
} gemm_params;

static bool configure_gemm(ln_config *config, void *params) {
  *(gemm_params *)params = (gemm_params){.alpha = ln_attr_float(config, "alpha", 1),
                                         .a_transposed = ln_attr_int(config, "transA", 0) != 0,
                                         .b_transposed = ln_attr_int(config, "transB", 0) != 0};
  return true;
}

static bool gemm(ln_call *call) {
  const gemm_params *params = call->params;
  ln_tensor *const *in = call->in;
  // A may have any rank in a Gemm of opset 29, which passes turn into this.
  if (!ln_expect_rank(in[A], "A", 1, LN_MAX_RANK) || !ln_expect_rank(in[B], "B", 2, 2))
    return false;
  ln_shape result = in[A]->shape;
  size_t last = result.rank - 1, n = in[B]->shape.dims[!params->b_transposed];
  if (params->a_transposed && last) result.dims[last - 1] = result.dims[last];
  result.dims[last] = n;
  ln_tensor *c = in[GEMM_C];
  if (c && !ln_shape_broadcasts_to(&c->shape, &result)) return ln_expect_shape(c, "C", &result);
  bool is_row = c && c->shape.rank && c->count == n && c->shape.dims[c->shape.rank - 1] == c->count;
  target to = {.scale = in[GEMM_Y_SCALE],
               .zero = in[GEMM_Y_ZERO],
               .bias = is_row ? c : NULL,
               .alpha = params->alpha,
               .columns = {1, {n}}};
  ln_integer_matmul_job job;
  if (!prepare(call, &job, &to)) return false;
  if (c && !is_row) {
    if (!ln_expect_type(c, "C", LN_TYPE(INT32))) return false;
    // It is counted in the units of the sums, so it comes before their scale.
    ln_tensor *scale = job.b_scale;
    job.b_scale = NULL;
    if (!add_stage(&job, LN_STAGE_ADD, ln_as_type(call, c, LN_FLOAT32)) ||
        !add_stage(&job, LN_STAGE_MUL,
                   rescaled(call, scale, LN_SHAPE(scale->count), job.factor, job.divisor))) {
      return false;
    }
  }
  if (params->a_transposed && !(job.a = ln_swap_last_axes(call, job.a))) return false;
  return ln_integer_matmul(call, &job, to.type, params->b_transposed);
}

static bool pack_gemm(ln_call *call) {
  return ln_integer_pack_matrix(call, B, ((const gemm_params *)call->params)->b_transposed);
}

// Scales and zero points that are lists have one number for each row, except those of B.
static ln_tensor *as_operand(ln_call *call, size_t input) {
  ln_tensor *tensor = ln_as_type(call, call->in[input], LN_FLOAT32);
  if (!tensor || input == A || input == B) return tensor;
  const ln_shape *shape = tensor->count == 1 ? &ln_scalar_shape : &tensor->shape;
  bool is_column = shape->rank == 1 && input != B_SCALE && input != B_ZERO;
  return ln_hold(call,
                 ln_tensor_view(tensor, is_column ? LN_SHAPE(tensor->count, 1) : shape, NULL, 0));
}

// A temporary: x through two stages, whose operands are those inputs.
static ln_tensor *through(ln_call *call, ln_tensor *x, ln_stage_kind first, size_t first_input,
                          ln_stage_kind second, size_t second_input) {
  ln_tensor *inputs[] = {x, as_operand(call, first_input), as_operand(call, second_input)};
  const ln_stage stages[] = {{first}, {second}};
  if (!x || !inputs[1] || !inputs[2] ||
      !ln_elementwise_stages(call, inputs, (ln_stages){stages, 2}))
    return NULL;
  return ln_hold(call, ln_tensor_retain(call->out[0]));
}

// For 8-bit floats, and for scales that the integer kernels do not take.
static bool matmul_in_floats(ln_call *call) {
  if (!ln_require_cpu(call)) return false;
  const ln_tensor *zero = call->in[Y_ZERO];
  if (!ln_expect_type(zero, "y_zero_point", LN_BYTES | LN_FLOAT8S)) return false;
  ln_tensor *factors[2];
  for (size_t i = 0, input = A; i < 2; i++, input = B) {
    factors[i] =
        through(call, as_operand(call, input), LN_STAGE_SUB, input + 2, LN_STAGE_MUL, input + 1);
  }
  if (!ln_borrowed_run(call->params, call, factors, 2)) return false;
  ln_tensor *y = ln_hold(call, ln_tensor_retain(call->out[0]));
  y = through(call, y, LN_STAGE_DIV, Y_SCALE, LN_STAGE_ADD, Y_ZERO);
  if (!y || !ln_type_in(zero->type, LN_BYTES)) {
    return y && ln_output_take(call, 0, ln_tensor_converted(y, zero->type));
  }
  ln_quantization range = ln_quantization_of(zero->type);
  return ln_output_share(call, 0, ln_as_mapped(call, y, zero->type, &range));
}

static bool has_one_byte_zero(ln_tensor *const *scale_and_zero) {
  return scale_and_zero[0]->count == 1 && scale_and_zero[1]->count == 1 &&
         ln_type_in(scale_and_zero[1]->type, LN_BYTES);
}

static bool suits_integers(ln_tensor *const *in) {
  return has_one_byte_zero(in + A_SCALE) && has_one_byte_zero(in + Y_SCALE) &&
         ln_type_in(in[B]->type, LN_BYTES) && (in[B_SCALE]->count == 1 || in[B]->shape.rank == 2);
}

static bool matmul_in_integers(ln_call *call) {
  const ln_shape *b = &call->in[B]->shape;
  target to = {.scale = call->in[Y_SCALE],
               .zero = call->in[Y_ZERO],
               .bias = NULL,
               .alpha = 1,
               .columns = {1, {b->rank ? b->dims[b->rank - 1] : 1}}};
  ln_integer_matmul_job job;
  return prepare(call, &job, &to) && ln_integer_matmul(call, &job, to.type, false);
}

static bool matmul(ln_call *call) {
  return suits_integers(call->in) ? matmul_in_integers(call) : matmul_in_floats(call);
}

static bool pack_matrix(ln_call *call) { return ln_integer_pack_matrix(call, B, false); }

static bool configure_matmul(ln_config *config, void *borrowed) {
  return ln_borrow(config, "MatMul", 13, borrowed);
}

static bool pack_matmul(ln_call *call) {
  for (size_t i = A_SCALE; i < call->input_count; i++) {
    if (!call->in[i]) return true;
  }
  return !suits_integers(call->in) || pack_matrix(call);
}

// ---- With a float32 output

// One number does not raise the result's rank.
static ln_tensor *as_factor(ln_call *call, ln_tensor *scale) {
  return scale->count == 1 ? ln_hold(call, ln_tensor_view(scale, &ln_scalar_shape, NULL, 0))
                           : scale;
}

// The matmul times both scales, plus the bias.
static bool scaled_matmul(ln_call *call, ln_integer_matmul_job *job, ln_tensor *a_scale,
                          ln_tensor *b_scale, ln_tensor *bias) {
  const ln_shape *b = &job->b->shape, *scales = &b_scale->shape;
  bool is_row = b->rank > 1 && scales->rank == 1 && scales->dims[0] == b->dims[b->rank - 1];
  if (a_scale->count == 1 && (b_scale->count == 1 || is_row)) {
    job->a_scale = a_scale;
    job->b_scale = b_scale;
    job->factor = job->divisor = 1;
  } else if (!add_stage(job, LN_STAGE_MUL, as_factor(call, b_scale)) ||
             !add_stage(job, LN_STAGE_MUL, as_factor(call, a_scale))) {
    return false;
  }
  if (bias) add_stage(job, LN_STAGE_ADD, bias);
  return ln_integer_matmul(call, job, LN_FLOAT32, false);
}

static bool matmul_to_float(ln_call *call) {
  ln_tensor *const *in = call->in;
  if (!ln_expect_type(in[2], "a_scale", LN_TYPE(FLOAT32)) ||
      !ln_expect_type(in[6], "bias", LN_TYPE(FLOAT32)))
    return false;
  return scaled_matmul(
      call, &(ln_integer_matmul_job){.a = in[0], .b = in[1], .a_zero = in[4], .b_zero = in[5]},
      in[2], in[3], in[6]);
}

static bool dynamic_matmul(ln_call *call) {
  ln_tensor *const *in = call->in;
  ln_tensor *a[3];
  return ln_dynamic_quantize(call, in[0], a) &&
         scaled_matmul(
             call, &(ln_integer_matmul_job){.a = a[0], .b = in[1], .a_zero = a[2], .b_zero = in[3]},
             a[1], in[2], in[4]);
}

static bool pack_second(ln_call *call) { return ln_integer_pack_matrix(call, 1, false); }

#define OPERANDS(scale)                                                                            \
  [A] = 'T', [A_SCALE] = (scale), [A_ZERO] = 'T', [B] = 'U', [B_SCALE] = (scale), [B_ZERO] = 'U'
LN_SIGNATURE(conv_inputs,
             OPERANDS('f'), [Y_SCALE] = 'f', [Y_ZERO] = 'q', [BIAS] = LN_OPTIONAL('n'));
LN_SIGNATURE(matmul_inputs, OPERANDS('x'), [Y_SCALE] = 'x', [Y_ZERO] = 'n');
LN_SIGNATURE(gemm_inputs, OPERANDS('f'), [GEMM_C] = LN_OPTIONAL('n'),
             [GEMM_Y_SCALE] = LN_OPTIONAL('f'), [GEMM_Y_ZERO] = LN_OPTIONAL('q'));
LN_SIGNATURE(scaled_conv_inputs, OPERANDS('f'), [Y_SCALE] = LN_OPTIONAL('f'),
             [Y_ZERO] = LN_OPTIONAL('q'), [BIAS] = LN_OPTIONAL('n'));
LN_SIGNATURE(scaled_matmul_inputs,
             OPERANDS('f'), [Y_SCALE] = LN_OPTIONAL('f'), [Y_ZERO] = LN_OPTIONAL('q'));

#define BYTES .types = LN_BYTES, .second_types = LN_BYTES
// The scales of these are constants of the model, as a rule.
#define STATIC .strided = LN_INPUT(A) | LN_INPUT(B), .on_host = ~(LN_INPUT(A) | LN_INPUT(B))
#define DYNAMIC                                                                                    \
  BYTES, .strided = LN_INPUT(0) | LN_INPUT(1), .domain = LN_MICROSOFT, .pack = pack_second
#define CONV conv, BYTES, STATIC, .pack = pack_conv, LN_PARAMS(ln_conv_params, configure_conv)
#define GEMM gemm, BYTES, STATIC, .pack = pack_gemm, LN_PARAMS(gemm_params, configure_gemm)
#define TO_BYTES .flags = LN_ON_ANY_DEVICE
#define TO_FLOAT .flags = LN_ON_ANY_DEVICE | LN_TAKES_EPILOGUE

LN_FAMILY(qlinear_matmul, LN_OP(QLinearConv, 10, LN_LATEST, conv_inputs, CONV, TO_BYTES),
          LN_OP(QLinearConv, 1, LN_LATEST, conv_inputs, CONV, TO_BYTES, .domain = LN_MICROSOFT),
          LN_OP(QLinearMatMul, 10, LN_LATEST, matmul_inputs, matmul, .types = LN_BYTES | LN_FLOAT8S,
                .second_types = LN_BYTES | LN_FLOAT8S, STATIC, TO_BYTES, .pack = pack_matmul,
                LN_PARAMS(ln_borrowed, configure_matmul)),
          LN_OP(QGemm, 1, LN_LATEST, gemm_inputs, GEMM, TO_BYTES, .domain = LN_MICROSOFT),
          // What a pass makes of a group that does not end in QuantizeLinear. It omits the output's
          // scale.
          LN_OP(ScaledConv, 1, LN_LATEST, scaled_conv_inputs, CONV, TO_FLOAT, .domain = LN_FUSED),
          LN_OP(ScaledGemm, 1, LN_LATEST, gemm_inputs, GEMM, TO_FLOAT, .domain = LN_FUSED),
          LN_OP(ScaledMatMul, 1, LN_LATEST, scaled_matmul_inputs, matmul_in_integers, BYTES, STATIC,
                .pack = pack_matrix, TO_FLOAT, .domain = LN_FUSED),
          LN_OP(MatMulIntegerToFloat, 1, LN_LATEST, "TUxx|TUx", matmul_to_float, DYNAMIC,
                TO_FLOAT | LN_WIDEN_HALF_FLOATS),
          LN_OP(DynamicQuantizeMatMul, 1, LN_LATEST, "fUf|Uf", dynamic_matmul, DYNAMIC, TO_FLOAT));
