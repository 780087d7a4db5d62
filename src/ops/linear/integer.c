// Matmuls and convolutions of 8-bit tensors: MatMulInteger, ConvInteger, and the helpers that the
// QLinear operators share. Each is one job that sums exactly in int32, and then scales the sums.
#include "ops/linear/integer.h"

#include "ops/linear/plain_matmul.h"

static bool pack(ln_call *call, size_t input, size_t groups, bool transposed) {
  ln_pack_integers_job job = {
      .weights = call->in[input], .groups = groups, .transposed = transposed};
  return ln_output_take(call, input, ln_run_pack_integers(call, &job)) || !ln_failed();
}

bool ln_integer_pack_matrix(ln_call *call, size_t input, bool transposed) {
  const ln_tensor *b = call->in[input];
  return !b || b->shape.rank != 2 || !b->count || pack(call, input, 0, transposed);
}

bool ln_integer_pack_filters(ln_call *call, size_t input, size_t groups) {
  return !ln_conv_weights_fit(call->in[input], groups) || pack(call, input, groups, false);
}

// `order` is NULL for a matmul.
static bool make_output(ln_call *call, ln_integer_matmul_job *p, ln_type type,
                        const ln_shape *shape, const size_t *order, size_t columns) {
  if (!ln_expect_type(p->a_zero, "the input's zero point", 1U << p->a->type) ||
      !ln_expect_type(p->b_zero, "the weights' zero point", 1U << p->b->type) ||
      !ln_expect_count(p->bias, "the bias", columns)) {
    return false;
  }
  ln_tensor *result =
      order ? ln_temporary_ordered(call, type, shape, order) : ln_temporary(call, type, shape);
  // Without a column axis, the result's last axis is not the kernel's columns.
  bool bindable = order || p->b->shape.rank > 1;
  ln_tensor matrix = {.shape = *shape};
  if (!bindable) matrix.shape = *LN_SHAPE(ln_shape_product(shape, 0, shape->rank), 1);
  if (!result ||
      !ln_epilogue_bind(call, &p->chain, bindable || type != LN_FLOAT32 ? &matrix : NULL, order))
    return false;
  if (type != LN_FLOAT32 && p->chain.bound < p->chain.count) {
    return ln_reject("a scale of shape %s does not fit the result %s",
                     LN_SHOW(&p->chain.operands[p->chain.bound]->shape), LN_SHOW(shape));
  }
  p->result = result;
  // Stages that are left over can only follow floats.
  while (type == LN_FLOAT32 && p->chain.bound && !ln_supports_integer_matmul(call, p))
    p->chain.bound--;
  return (!result->count || ln_run_integer_matmul(call, p)) &&
         ln_epilogue_complete(call, &p->chain, result);
}

// Zero points that are not one number, laid out as `shape`. A list has one for each row of A.
static bool spread_zeros(ln_call *call, ln_tensor **zeros, const ln_shape *shape, bool for_rows) {
  if (!*zeros || (*zeros)->count == 1) return true;
  ln_tensor source = **zeros;
  if (for_rows && source.shape.rank == 1) source.shape = *LN_SHAPE(source.count, 1);
  if (!ln_shape_broadcasts_to(&source.shape, shape)) {
    return ln_reject("a zero point has shape %s, expected one number or %s",
                     LN_SHOW(&(*zeros)->shape), LN_SHOW(shape));
  }
  if ((*zeros)->count == ln_shape_product(shape, 0, shape->rank)) return true;
  *zeros = ln_temporary(call, source.type, shape);
  return *zeros && ln_tensor_copy(*zeros, &source);
}

static bool spread_matmul_zeros(ln_call *call, ln_integer_matmul_job *p,
                                const ln_matmul_plan *plan) {
  ln_shape rows = plan->batch, columns = plan->batch;
  size_t rank = rows.rank;
  rows.rank = columns.rank = rank + 2;
  rows.dims[rank] = p->a->shape.rank > 1 ? p->a->shape.dims[p->a->shape.rank - 2] : 1;
  rows.dims[rank + 1] = columns.dims[rank] = 1;
  columns.dims[rank + 1] = plan->n;
  for (size_t i = 0; plan->batch_count == 1 && i < rank; i++) columns.dims[i] = 1;
  return spread_zeros(call, &p->a_zero, &rows, true) &&
         spread_zeros(call, &p->b_zero, &columns, false);
}

bool ln_integer_matmul(ln_call *call, ln_integer_matmul_job *p, ln_type type, bool b_transposed) {
  ln_matmul_plan plan;
  p->matrices = &plan;
  bool done = ln_matmul_prepare(call, &plan, p->a, p->b, b_transposed) &&
              spread_matmul_zeros(call, p, &plan) &&
              make_output(call, p, type, &plan.result, NULL, plan.n);
  p->matrices = NULL;
  return done;
}

bool ln_integer_conv(ln_call *call, ln_integer_matmul_job *p, ln_type type) {
  ln_convolution plan;
  p->convolution = &plan;
  bool done = ln_convolution_plan(&plan, call->params, &p->a->shape, &p->b->shape) &&
              (p->a = ln_as_channels_last(call, p->a)) &&
              ln_expect_count(p->a_zero, "the input's zero point", 1) &&
              ln_expect_count(p->b_zero, "the weights' zero point",
                              p->b_zero && p->b_zero->count == 1 ? 1 : plan.out_channels) &&
              make_output(call, p, type, &plan.result, plan.order, plan.out_channels);
  p->convolution = NULL;
  return done;
}

// ---- MatMulInteger and ConvInteger. An epilogue starts with the Cast to float32, or an Add before
// it.

typedef bool multiplier(ln_call *call, ln_integer_matmul_job *job, ln_type type);

// Whether `addend` has one number for each of the `columns` along the result's axis `from_end`,
// where the last is 1, and none that could overflow. Only the CPU, which may add it as floats,
// minds that.
static bool is_bias(const ln_call *call, const ln_tensor *addend, size_t columns, size_t from_end) {
  const ln_shape *shape = &addend->shape;
  if (!from_end || shape->rank < from_end || shape->rank > call->in[0]->shape.rank ||
      addend->count != columns || shape->dims[shape->rank - from_end] != columns) {
    return false;
  }
  const int32_t *numbers = addend->data;
  for (size_t i = 0; call->workspace.device == LN_CPU && i < columns; i++) {
    if (numbers[i] < INT32_MIN / 2 || numbers[i] > INT32_MAX / 2) return false;
  }
  return true;
}

// Each step over the whole result in turn.
static bool multiply_then_add(ln_call *call, multiplier *multiply, ln_integer_matmul_job *job,
                              const ln_tensor *addend) {
  if (!ln_require_cpu(call)) return false;
  const ln_epilogue *epilogue = call->epilogue;
  call->epilogue = NULL;
  bool multiplied = multiply(call, job, LN_INT32);
  call->epilogue = epilogue;
  ln_shape shape = addend->shape;
  if (!multiplied || !ln_shape_broadcast(&shape, &call->out[0]->shape)) return false;
  ln_tensor *sums = ln_temporary(call, LN_INT32, &shape),
            *added = ln_temporary(call, LN_INT32, &shape);
  if (!sums || !added) return false;
  ln_tensor_copy(sums, call->out[0]);
  ln_tensor_copy(added, addend);
  for (size_t i = 0; i < sums->count; i++)
    ((uint32_t *)sums->data)[i] += ((uint32_t *)added->data)[i];
  ln_tensor *floats = ln_as_type(call, sums, LN_FLOAT32);
  return floats && ln_epilogue_bind(call, &job->chain, NULL, NULL) &&
         ln_epilogue_complete(call, &job->chain, floats);
}

static bool sum_integers(ln_call *call, multiplier *multiply, size_t columns, size_t from_end) {
  ln_tensor **in = call->in;
  ln_integer_matmul_job job = {.a = in[0], .b = in[1], .a_zero = in[2], .b_zero = in[3]};
  if (!call->epilogue) return multiply(call, &job, LN_INT32);
  if (!call->epilogue->adds_integers) return multiply(call, &job, LN_FLOAT32);
  ln_tensor *addend = in[call->input_count];
  if (!ln_expect_type(addend, "an operand fused into it", LN_TYPE(INT32)) ||
      !(addend = ln_as_dense(call, addend))) {
    return false;
  }
  if (!is_bias(call, addend, columns, from_end))
    return multiply_then_add(call, multiply, &job, addend);
  job.bias = addend;
  return multiply(call, &job, LN_FLOAT32);
}

static bool multiply_matrices(ln_call *call, ln_integer_matmul_job *job, ln_type type) {
  return ln_integer_matmul(call, job, type, false);
}

static bool matmul_integer(ln_call *call) {
  const ln_shape *b = &call->in[1]->shape;
  return sum_integers(call, multiply_matrices, b->rank ? b->dims[b->rank - 1] : 0, b->rank > 1);
}

static bool conv_integer(ln_call *call) {
  const ln_shape *weights = &call->in[1]->shape;
  return sum_integers(call, ln_integer_conv, weights->dims[0],
                      weights->rank ? weights->rank - 1 : 0);
}

// A pass makes this, with the inputs of MatMulIntegerToFloat. It has checked the scales and the
// bias.
static bool conv_to_float(ln_call *call) {
  ln_tensor **in = call->in;
  ln_integer_matmul_job job = {.a = in[0],
                               .b = in[1],
                               .a_zero = in[4],
                               .b_zero = in[5],
                               .bias = in[6],
                               .a_scale = in[2],
                               .b_scale = in[3],
                               .factor = 1,
                               .divisor = 1};
  return ln_integer_conv(call, &job, LN_FLOAT32);
}

static bool pack_matmul_integer(ln_call *call) { return ln_integer_pack_matrix(call, 1, false); }

static bool pack_conv_integer(ln_call *call) {
  return ln_integer_pack_filters(call, 1, ((const ln_conv_params *)call->params)->groups);
}

LN_FAMILY(integer,
          LN_OP(MatMulInteger, 10, LN_LATEST, "TU|TU", matmul_integer, .types = LN_BYTES,
                .second_types = LN_BYTES, .strided = LN_INPUT(0) | LN_INPUT(1),
                .pack = pack_matmul_integer, .traits = LN_SUMS_INTEGERS | LN_FOLDS_AS_MATMUL,
                .flags = LN_ON_ANY_DEVICE),
          LN_OP(ConvIntegerToFloat, 1, LN_LATEST, "TUff|TUf", conv_to_float, .types = LN_BYTES,
                .second_types = LN_BYTES, .strided = LN_INPUT(0) | LN_INPUT(1),
                .pack = pack_conv_integer, .domain = LN_FUSED,
                .params_size = sizeof(ln_conv_params),
                .flags = LN_ON_ANY_DEVICE | LN_TAKES_EPILOGUE),
          LN_OP(ConvInteger, 10, LN_LATEST, "TU|TU", conv_integer, .types = LN_BYTES,
                .second_types = LN_BYTES, .strided = LN_INPUT(0) | LN_INPUT(1),
                .pack = pack_conv_integer, .id = LN_ID_CONV_INTEGER,
                LN_PARAMS(ln_conv_params, ln_conv_configure), .traits = LN_SUMS_INTEGERS,
                .flags = LN_ON_ANY_DEVICE));
