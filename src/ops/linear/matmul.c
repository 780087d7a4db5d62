// MatMul, Gemm and com.microsoft's FusedMatMul and FusedGemm: Y = alpha * A * B + beta * C.
#include <string.h>

#include "core/threads.h"
#include "device/cpu/gemm/gemm.h"
#include "device/cpu/gemm/gemm_wide.h"
#include "device/cpu/move/convert.h"
#include "ops/axes.h"
#include "ops/borrow.h"
#include "ops/linear/product.h"

enum { MATMUL, GEMM };
enum { FEW_ROWS = 3 }; // up to which packing B costs more than it saves

typedef struct {
  float alpha, beta;
  bool transpose_a, transpose_b;
  bool rows_first_a, rows_first_b; // the factor is [rows, batch..., columns]
  ln_borrowed activation;          // of FusedGemm
} matmul_params;

static bool configure(ln_config *config, void *memory) {
  matmul_params *params = memory;
  params->alpha = ln_attr_float(config, "alpha", 1);
  params->beta = ln_attr_float(config, "beta", 1);
  params->transpose_a = ln_attr_int(config, "transA", 0) != 0;
  params->transpose_b = ln_attr_int(config, "transB", 0) != 0;
  params->rows_first_a = ln_attr_int(config, "transBatchA", 0) != 0;
  params->rows_first_b = ln_attr_int(config, "transBatchB", 0) != 0;
  return true;
}

static bool pack(ln_call *call) {
  bool transposed = ((const matmul_params *)call->params)->transpose_b;
  ln_tensor *b = call->in[1];
  if (!b || b->shape.rank != 2 || !b->count || !ln_type_in(b->type, LN_HALVES | LN_TYPE(FLOAT32)))
    return true;
  size_t k = b->shape.dims[transposed], n = b->shape.dims[!transposed];
  const ln_tensor *floats = b->type == LN_FLOAT32 ? b : ln_as_type(call, b, LN_FLOAT32);
  ln_tensor *packed = ln_output_take(
      call, 1, ln_tensor_new_packed(b, ln_size_mul(ln_gemm_packed_size(k, n), sizeof(float))));
  if (!floats || !packed) return false;
  ptrdiff_t strides[2];
  ln_tensor_strides(floats, strides);
  ln_gemm_pack(packed->data, floats->data, k, n, strides[transposed], strides[!transposed]);
  return true;
}

typedef struct {
  const ln_product *product;
  const ln_chain *chain;
  float *result;
  size_t width, across; // a task's columns, and the tasks for one matrix
} batch_job;

// The scratch is for a task's packed B. With none, B is read where it lies.
static void multiply_parts(const void *context, size_t begin, size_t end, void *scratch) {
  const batch_job *job = context;
  const ln_product *p = job->product;
  for (size_t task = begin; task < end; task++) {
    size_t batch = task / job->across, column = task % job->across * job->width;
    ln_stage room[LN_MAX_STAGES];
    ln_gemm gemm = {
        .m = p->m,
        .n = ln_min(job->width, p->n - column),
        .k = p->k,
        .a = (const float *)p->a.data + ln_batch_offset(&p->batch, p->a.batch_strides, batch),
        .a_stride = (size_t)p->a.row_stride,
        .b = (const float *)p->b.data + ln_batch_offset(&p->batch, p->b.batch_strides, batch) +
             (ptrdiff_t)column * p->b.column_stride,
        .c = job->result + batch * p->m * p->n + column,
        .c_stride = p->n,
        .epilogue = ln_chain_stages(job->chain, batch * p->m, column, room),
    };
    if (scratch) {
      float *packed = scratch;
      ln_gemm_pack(packed, gemm.b, p->k, gemm.n, p->b.row_stride, p->b.column_stride);
      gemm.b = packed;
      ln_gemm_serial(&gemm);
      continue;
    }
    if (p->b.column_stride == 1) {
      ln_gemm_unpacked(&gemm, (size_t)p->b.row_stride);
    } else {
      ln_gemm_unpacked_transposed(&gemm, (size_t)p->b.column_stride);
    }
    ln_stages_apply(gemm.epilogue, &(ln_tile){gemm.c, p->n, p->m, gemm.n});
  }
}

// Each task packs a slice of B into the cache, and multiplies all the rows of A by it.
static bool multiply_unpacked(ln_call *call, const ln_product *p, const ln_chain *chain,
                              float *result) {
  enum { SLICE_ELEMENTS = 48 * 1024, COLUMN_STEP = 32, TASKS_PER_THREAD = 2 };
  uint64_t column_cost = (uint64_t)(p->m + 2) * (p->k + 4) / 8;
  unsigned threads = ln_threads_for(column_cost * p->n * p->batch_count);
  size_t slices = threads > 1 ? ln_ceil_div((size_t)threads * TASKS_PER_THREAD, p->batch_count) : 1;
  bool in_place = p->m <= FEW_ROWS && p->b.row_stride >= 0 && p->b.column_stride >= 0 &&
                  (p->b.column_stride == 1 || p->b.row_stride == 1);
  size_t widest = in_place ? p->n : ln_max(SLICE_ELEMENTS / ln_max(p->k, 1), 1);
  batch_job job = {
      p, chain, result,
      ln_min(ln_round_up(ln_min(widest, ln_ceil_div(p->n, slices)), COLUMN_STEP), p->n)};
  job.across = ln_ceil_div(p->n, job.width);
  call->kernel = in_place ? "gemv" : "gemm, packing B";
  size_t packed_size = in_place ? 0 : ln_max(ln_gemm_packed_size(p->k, job.width), 1);
  return ln_parallel_with_scratch(p->batch_count * job.across, column_cost * job.width,
                                  multiply_parts, &job, ln_size_mul(packed_size, sizeof(float)));
}

static bool multiply_floats(ln_call *call, const ln_product *p, ln_tensor *c) {
  const matmul_params *params = call->params;
  ln_chain chain;
  chain.count = chain.bound = 0;
  if (params->alpha != 1)
    ln_chain_add(&chain, (ln_stage){LN_STAGE_AFFINE, params->alpha, -0.0F}, NULL);
  if (c && params->beta != 1) {
    ln_tensor *scaled = ln_temporary(call, LN_FLOAT32, &c->shape);
    if (!scaled) return false;
    ln_stage_map_row(&(ln_stage){LN_STAGE_AFFINE, params->beta, -0.0F}, c->data, scaled->data,
                     c->count);
    c = scaled;
  }
  if (c) ln_chain_add(&chain, (ln_stage){LN_STAGE_ADD}, c);

  ln_tensor *result = ln_temporary(call, LN_FLOAT32, &p->result);
  // Without a column axis, the result's last axis is not the kernel's columns.
  bool has_columns = call->in[1]->shape.rank > 1;
  if (!result || !ln_epilogue_bind(call, &chain, has_columns ? result : NULL, NULL)) return false;
  if (result->count && call->in[1]->layout == LN_PACKED) {
    call->kernel = "gemm";
    ln_gemm gemm = {p->m,
                    p->n,
                    p->k,
                    (const float *)p->a.data,
                    (size_t)p->a.row_stride,
                    NULL,
                    (const float *)p->b.data,
                    result->data,
                    p->n,
                    {chain.stages, chain.bound}};
    if (!ln_gemm_run(&gemm)) return false;
  } else if (result->count && !multiply_unpacked(call, p, &chain, result->data)) {
    return false;
  }
  return ln_epilogue_complete(call, &chain, result);
}

// result = alpha * result + beta * c, of float64 or int64; exact for integers if both are 1.
static bool scale_and_add(ln_call *call, ln_tensor *result, ln_tensor *c) {
  const matmul_params *params = call->params;
  if (!c && params->alpha == 1) return true;
  ln_tensor *addend = c ? ln_temporary(call, result->type, &result->shape) : NULL;
  if (c && !(addend && (c = ln_as_type(call, c, result->type)))) return false;
  if (c) ln_tensor_copy(addend, c);
  for (size_t i = 0; i < result->count; i++) {
    if (result->type == LN_INT64 && params->alpha == 1 && params->beta == 1) {
      ((uint64_t *)result->data)[i] += (uint64_t)ln_int_at(addend, i);
      continue;
    }
    double sum =
        params->alpha * ln_float_at(result, i) + (c ? params->beta * ln_float_at(addend, i) : 0);
    ln_convert((uint64_t *)result->data + i, result->type, &sum, LN_FLOAT64, 1);
  }
  return true;
}

static bool multiply_plainly(ln_call *call, const ln_product *p, ln_type wide, ln_tensor *c) {
  ln_tensor *result = ln_temporary(call, wide, &p->result);
  if (!result) return false;
  for (size_t i = 0; result->count && i < p->batch_count; i++) {
    ln_wide_gemm_run(&(ln_wide_gemm){
        wide, p->m, p->n, p->k, p->a.data + 8 * ln_batch_offset(&p->batch, p->a.batch_strides, i),
        p->b.data + 8 * ln_batch_offset(&p->batch, p->b.batch_strides, i), p->a.row_stride,
        p->b.row_stride, p->b.column_stride, (uint64_t *)result->data + i * p->m * p->n, p->n});
  }
  return scale_and_add(call, result, c) &&
         ln_output_take(call, 0, ln_tensor_converted(result, call->in[0]->type));
}

static ln_tensor *with_batch_first(ln_call *call, ln_tensor *factor, bool rows_first) {
  size_t rank = factor->shape.rank;
  return rows_first && rank > 2 ? ln_move_axis(call, factor, rank, 0, rank - 2) : factor;
}

static bool matmul(ln_call *call) {
  const matmul_params *params = call->params;
  ln_tensor *a = with_batch_first(call, call->in[0], params->rows_first_a);
  ln_tensor *b = with_batch_first(call, call->in[1], params->rows_first_b);
  ln_tensor *c = call->variant == GEMM && params->beta != 0 ? call->in[2] : NULL;
  if (!a || !b) return false;
  bool is_matrix = call->opset < 29;
  if (call->variant == GEMM &&
      !(ln_expect_rank(a, "A", 1 + is_matrix, is_matrix ? 2 : LN_MAX_RANK) &&
        ln_expect_rank(b, "B", 2, 2)))
    return false;
  if (call->epilogue && !ln_expect_type(a, "A", LN_TYPE(FLOAT32))) return false;
  ln_type wide = ln_type_in(a->type, LN_INTEGERS) ? LN_INT64 : a->type;
  if (wide != a->type && !((a = ln_as_type(call, a, wide)) && (b = ln_as_type(call, b, wide))))
    return false;
  if (params->transpose_a && !(a = ln_swap_last_axes(call, a))) return false;

  ln_product product;
  if (!ln_product_plan(call, &product, a, b, params->transpose_b)) return false;
  if (c && !ln_shape_broadcasts_to(&c->shape, &product.result)) {
    return ln_reject("C has shape %s, which does not broadcast to %s", LN_SHOW(&c->shape),
                     LN_SHOW(&product.result));
  }
  return wide == LN_FLOAT32 ? multiply_floats(call, &product, c)
                            : multiply_plainly(call, &product, wide, c);
}

// The activation is an operator, whose attributes are here with a prefix.
static bool configure_fused_gemm(ln_config *config, void *params) {
  static const char prefix[] = "activation_";
  const char *name = ln_attr_string(config, "activation", "");
  if (ln_word_index("Relu LeakyRelu ThresholdedRelu Elu Celu Selu Sigmoid HardSigmoid Tanh "
                    "ScaledTanh Softplus ParametricSoftplus Softsign",
                    name) < 0) {
    return ln_fail(LN_UNSUPPORTED, "activation '%s' is not supported", name);
  }
  ln_attribute *renamed = ln_arena_alloc(config->arena, config->attribute_count, sizeof *renamed);
  if (!renamed) return false;
  ln_config inner = {renamed, .input_count = 1, .output_count = 1, .arena = config->arena};
  for (size_t i = 0; i < config->attribute_count; i++) {
    if (strncmp(config->attributes[i].name, prefix, sizeof prefix - 1) != 0) continue;
    renamed[inner.attribute_count] = config->attributes[i];
    renamed[inner.attribute_count++].name += sizeof prefix - 1;
  }
  return configure(config, params) &&
         ln_borrow(&inner, name, 13, &((matmul_params *)params)->activation);
}

static bool fused_gemm(ln_call *call) {
  if (!matmul(call)) return false;
  ln_tensor *product = ln_hold(call, ln_tensor_retain(call->out[0]));
  return ln_borrowed_run(&((const matmul_params *)call->params)->activation, call, &product, 1);
}

#define PRODUCT                                                                                    \
  .types = LN_NUMBERS, .flags = LN_WIDEN_HALVES | LN_TAKES_EPILOGUE,                               \
  .strided = LN_INPUT(0) | LN_INPUT(1), .pack = pack, LN_PARAMS(matmul_params, configure)

LN_FAMILY(matmul,
          LN_OP(MatMul, 1, LN_LATEST, "TT", matmul, .variant = MATMUL, PRODUCT, .id = LN_ID_MATMUL,
                .traits = LN_FOLDS_WHILE_SMALL),
          LN_OP(Gemm, 1, LN_LATEST, "TT|T", matmul, .variant = GEMM, PRODUCT, .id = LN_ID_GEMM,
                .traits = LN_FOLDS_WHILE_SMALL),
          LN_OP(FusedMatMul, 1, LN_LATEST, "TT", matmul, .variant = MATMUL, .domain = LN_MICROSOFT,
                PRODUCT),
          LN_OP(TransposeMatMul, 1, LN_LATEST, "TT", matmul, .variant = MATMUL,
                .domain = LN_MICROSOFT, PRODUCT),
          LN_OP(FusedGemm, 1, LN_LATEST, "TT|T", fused_gemm, .variant = GEMM,
                .domain = LN_MICROSOFT, .types = LN_FLOATS, .flags = LN_WIDEN_HALVES,
                .strided = LN_INPUT(0) | LN_INPUT(1), .pack = pack,
                LN_PARAMS(matmul_params, configure_fused_gemm)));
