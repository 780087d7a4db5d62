// MatMulBnb4: a product with bitsandbytes' weights, each a 4-bit code for one of 16 levels. They
// are expanded a slice at a time, in the cache.
#include "core/threads.h"
#include "device/cpu/gemm/gemm.h"
#include "device/cpu/vector/simd.h"
#include "ops/op.h"

enum { A, CODES, SCALES };
enum { FEW_ROWS = 3, SLICE_ELEMENTS = 16 * 1024, SMALLEST_BLOCK = 16 };

// By quant_type: FP4 and NF4.
static const float all_levels[][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

typedef struct {
  size_t k, n, block_size;
  const float *levels;
} bnb4_params;

static bool configure(ln_config *config, void *into) {
  bnb4_params *params = into;
  *params = (bnb4_params){ln_attr_size(config, "K", 1, 1, LN_MAX_ELEMENTS),
                          ln_attr_size(config, "N", 1, 1, LN_MAX_ELEMENTS),
                          ln_attr_size(config, "block_size", 0, SMALLEST_BLOCK, LN_MAX_ELEMENTS),
                          all_levels[ln_attr_size(config, "quant_type", 0, 0, 1)]};
  if (params->block_size & (params->block_size - 1))
    return ln_invalid("attribute 'block_size' is not a power of 2");
  if (ln_size_mul(params->k, params->n) > LN_MAX_ELEMENTS)
    return ln_fail(LN_LIMIT, "the weights are over the limit of %zu elements", LN_MAX_ELEMENTS);
  return ln_attr_require(config, "K") && ln_attr_require(config, "N") &&
         ln_attr_require(config, "block_size") && ln_attr_require(config, "quant_type") &&
         (ln_attr_int(config, "transB", 1) ||
          ln_fail(LN_UNSUPPORTED, "transB = 0 is not supported"));
}

typedef struct {
  const bnb4_params *params;
  const float *a, *scales;
  const uint8_t *codes;
  float *y;
  size_t m, width; // a task takes `width` columns, whose codes start a byte
} bnb4_job;

// Weights [at, end) of the matrix [n, k], and one more if that finishes a byte. Blocks run on from
// row to row, and the first code of a byte is its high half.
static LN_NOINLINE void expand(const bnb4_job *job, size_t at, size_t end, float *to) {
  size_t block_size = job->params->block_size;
  while (at < end) {
    size_t block = at / block_size, stop = ln_min(end, (block + 1) * block_size);
    float levels[16];
    LN_EACH (v, 4) {
      f32x4_store(levels + 4 * v, f32x4_load(job->params->levels + 4 * v) * job->scales[block]);
    }
    for (const uint8_t *codes = job->codes + at / 2; at < stop; at += 2, to += 2) {
      uint8_t both = *codes++;
      to[0] = levels[both >> 4];
      to[1] = levels[both & 15];
    }
  }
}

static void multiply_slices(const void *context, size_t begin, size_t end, void *scratch) {
  const bnb4_job *job = context;
  size_t k = job->params->k, n = job->params->n;
  float *expanded = scratch, *packed = expanded + job->width * k;
  for (size_t column = begin * job->width; begin < end; begin++, column += job->width) {
    size_t columns = ln_min(job->width, n - column);
    expand(job, column * k, (column + columns) * k, expanded);
    ln_gemm slice = {job->m,       columns, k, job->a, k, .b = expanded, .c = job->y + column,
                     .c_stride = n};
    if (job->m <= FEW_ROWS) {
      ln_gemm_unpacked_transposed(&slice, k);
    } else {
      ln_gemm_pack(packed, expanded, k, columns, 1, (ptrdiff_t)k);
      slice.b = packed;
      ln_gemm_serial(&slice);
    }
  }
}

static bool matmul_bnb4(ln_call *call) {
  const bnb4_params *params = call->params;
  ln_tensor *const *in = call->in;
  size_t k = params->k, n = params->n;
  ln_shape shape = in[A]->shape;
  if (!ln_expect_rank(in[A], "A", 1, LN_MAX_RANK)) return false;
  shape.dims[shape.rank - 1] = k;
  if (!ln_expect_shape(in[A], "A", &shape) ||
      !ln_expect_count(in[CODES], "B", ln_ceil_div(k * n, 2)) ||
      !ln_expect_count(in[SCALES], "absmax", ln_ceil_div(k * n, params->block_size))) {
    return false;
  }
  shape.dims[shape.rank - 1] = n;
  ln_tensor *y = ln_output(call, 0, LN_FLOAT32, &shape);
  if (!y || !y->count) return y;
  size_t width = ln_round_up(ln_min(ln_ceil_div(SLICE_ELEMENTS, k), n), LN_GEMM_PANEL);
  bnb4_job job = {params,       in[A]->data, in[SCALES]->data, in[CODES]->data, y->data,
                  y->count / n, width};
  call->kernel = "gemm, expanding B";
  return ln_parallel_with_scratch(ln_ceil_div(n, width), (uint64_t)width * k * (job.m + 12) / 8,
                                  multiply_slices, &job, ln_size_mul(k, 2 * width * sizeof(float)));
}

LN_FAMILY(bnb4, LN_OP(MatMulBnb4, 1, LN_LATEST, "TUT", matmul_bnb4, .domain = LN_MICROSOFT,
                      .types = LN_HALVES | LN_TYPE(FLOAT32), .second_types = LN_TYPE(UINT8),
                      .flags = LN_WIDEN_HALVES, LN_PARAMS(bnb4_params, configure)));
