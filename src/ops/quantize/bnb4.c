// MatMulBnb4: a matmul with bitsandbytes' 4-bit weights (FP4 or NF4). It runs as MatMulNBits' job,
// with a codebook of the 16 values.
#include <string.h>

#include "device/jobs/matmul.h"
#include "ops/op.h"

enum { A, CODES, SCALES };
enum { SMALLEST_BLOCK = 16 };

// By quant_type: FP4 and NF4.
static const float codebooks[][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

typedef struct {
  size_t k, n, block_size;
  const float *codebook;
} bnb4_params;

static bool configure(ln_config *config, void *into) {
  bnb4_params *params = into;
  *params = (bnb4_params){
      .k = ln_attr_size(config, "K", 1, 1, LN_MAX_ELEMENTS),
      .n = ln_attr_size(config, "N", 1, 1, LN_MAX_ELEMENTS),
      .block_size = ln_attr_size(config, "block_size", 0, SMALLEST_BLOCK, LN_MAX_ELEMENTS),
      .codebook = codebooks[ln_attr_size(config, "quant_type", 0, 0, 1)]};
  if (params->block_size & (params->block_size - 1))
    return ln_invalid("attribute 'block_size' is not a power of 2");
  if (ln_size_mul(params->k, params->n) > LN_MAX_ELEMENTS)
    return ln_fail(LN_LIMIT, "the weights are over the limit of %zu elements", LN_MAX_ELEMENTS);
  return ln_attr_require(config, "K") && ln_attr_require(config, "N") &&
         ln_attr_require(config, "block_size") && ln_attr_require(config, "quant_type") &&
         (ln_attr_int(config, "transB", 1) ||
          ln_fail(LN_UNSUPPORTED, "transB = 0 is not supported"));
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
  ln_tensor *codebook = ln_hold(call, ln_tensor_new(LN_FLOAT32, LN_SHAPE(LN_COUNT_OF(*codebooks))));
  if (!y || !codebook) return false;
  memcpy(codebook->data, params->codebook, sizeof *codebooks);
  ln_chain chain;
  chain.count = chain.bound = 0;
  return ln_run_nbits(call, &(ln_nbits_job){.k = k,
                                            .n = n,
                                            .bits = 4,
                                            .block_size = params->block_size,
                                            .a = in[A],
                                            .weights = in[CODES],
                                            .scales = in[SCALES],
                                            .codebook = codebook,
                                            .result = y,
                                            .chain = &chain});
}

LN_FAMILY(bnb4, LN_OP(MatMulBnb4, 1, LN_LATEST, "TUT", matmul_bnb4, .domain = LN_MICROSOFT,
                      .types = LN_HALF_FLOATS | LN_TYPE(FLOAT32), .second_types = LN_TYPE(UINT8),
                      .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,
                      LN_PARAMS(bnb4_params, configure)));
