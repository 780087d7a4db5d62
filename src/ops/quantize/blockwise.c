// MatMulNBits and GatherBlockQuantized, whose weights have 2, 4 or 8 bits, and a scale and a zero
// point for each block. Each checks its shapes and runs one job that dequantises as it reads, so
// the weights are never expanded as a whole.
#include "ops/quantize/blockwise.h"

#include "device/jobs/matmul.h"
#include "ops/epilogue.h"

static size_t read_bits(const ln_config *config) {
  size_t bits = ln_attr_size(config, "bits", 4, 1, 8);
  if (bits != 2 && bits != 4 && bits != 8) {
    ln_error_set(LN_UNSUPPORTED, "attribute 'bits' is %zu, expected 2, 4 or 8", bits);
  }
  return bits;
}

// ---- MatMulNBits

enum { A, WEIGHTS, SCALES, ZEROS, BLOCK_OF, BIAS };
enum { INT8_ACCURACY = 4 };

static bool configure_matmul(ln_config *config, void *into) {
  ln_nbits_params *params = into;
  params->k = ln_attr_size(config, "K", 0, 0, LN_MAX_ELEMENTS);
  params->n = ln_attr_size(config, "N", 0, 0, LN_MAX_ELEMENTS);
  params->bits = read_bits(config);
  size_t block = params->block_size =
      ln_attr_size(config, "block_size", 0, LN_NBITS_SMALLEST_BLOCK, LN_NBITS_LARGEST_BLOCK);
  params->may_quantize = ln_attr_int(config, "accuracy_level", 0) == INT8_ACCURACY;
  if (ln_attr_int(config, "weight_prepacked", 0))
    return ln_fail(LN_UNSUPPORTED, "weights that are prepacked for CUDA are not supported");
  if (block & (block - 1)) return ln_invalid("attribute 'block_size' is not a power of 2");
  return ln_attr_require(config, "K") && ln_attr_require(config, "N") &&
         ln_attr_require(config, "block_size");
}

// How many elements of the weights, scales or zero points belong to one column.
static size_t column_size(const ln_nbits_params *params, size_t input, ln_type type) {
  size_t blocks = ln_ceil_div(params->k, params->block_size);
  if (input == WEIGHTS) return blocks * (params->block_size / 8 * params->bits);
  return type == LN_UINT8 ? ln_ceil_div(blocks, 8 / params->bits) : blocks;
}

static size_t expected_count(const ln_nbits_params *params, size_t input, ln_type type) {
  return ln_size_mul(params->n, column_size(params, input, type));
}

static bool may_pack(const ln_call *call, size_t input) {
  const ln_tensor *tensor = call->in[input];
  return tensor && tensor->count &&
         tensor->count == expected_count(call->params, input, tensor->type);
}

static bool pack_matmul(ln_call *call) {
  const ln_nbits_params *params = call->params;
  if (!may_pack(call, WEIGHTS) || !may_pack(call, SCALES)) return true;
  for (size_t input = WEIGHTS; input <= ZEROS && may_pack(call, input); input++) {
    ln_pack_nbits_job job = {.part = input - WEIGHTS,
                             .tensor = call->in[input],
                             .scales = call->in[SCALES],
                             .n = params->n,
                             .bits = params->bits,
                             .blocks = ln_ceil_div(params->k, params->block_size)};
    ln_output_take(call, input, ln_run_pack_nbits(call, &job));
  }
  return !ln_failed();
}

static bool check_blocks(const ln_tensor *block_of, const ln_nbits_params *params) {
  size_t blocks = ln_ceil_div(params->k, params->block_size);
  // Some exporters pad the list to whole blocks.
  if (block_of->count < params->k) return ln_expect_count(block_of, "g_idx", params->k);
  for (size_t i = 0; i < params->k; i++) {
    int32_t block = ((const int32_t *)block_of->data)[i];
    if ((size_t)block >= blocks)
      return ln_reject("g_idx has %d, expected 0 to %zu", (int)block, blocks - 1);
  }
  return true;
}

// Gives the gated result, of this shape, as a temporary. The GPU gates within the matmul, while the
// CPU computes all the columns and then combines them.
static ln_tensor *multiply_gated(ln_call *call, ln_nbits_job job, const ln_shape *shape) {
  ln_stage activation = ((const ln_nbits_params *)call->params)->activation;
  job.is_gated = call->workspace.device == LN_GPU;
  ln_chain chain = {.count = 1, .bound = job.is_gated, .stages = {activation}};
  job.chain = &chain;
  ln_shape computed = *shape;
  if (!job.is_gated) computed.dims[computed.rank - 1] = job.n;
  job.result = ln_temporary(call, LN_FLOAT32, &computed);
  if (!job.result || (job.result->count && !ln_run_nbits(call, &job))) return NULL;
  if (job.is_gated) return job.result;
  if (!job.result->count) return ln_temporary(call, LN_FLOAT32, shape);

  const ln_shape *pairs = LN_SHAPE(job.result->count / 2);
  const ptrdiff_t apart[] = {2};
  ln_tensor *terms[] = {ln_hold(call, ln_tensor_view(job.result, pairs, apart, 0)),
                        ln_hold(call, ln_tensor_view(job.result, pairs, apart, 1))};
  if (ln_failed()) return NULL;
  ln_tensor *y = ln_apply_stages(call, terms, LN_STAGES(activation, {.kind = LN_STAGE_MUL}));
  return y ? ln_hold(call, ln_tensor_view(y, shape, NULL, 0)) : NULL;
}

static bool matmul_nbits(ln_call *call) {
  static const char *const names[] = {[WEIGHTS] = "B", "scales", "zero_points"};
  const ln_nbits_params *params = call->params;
  ln_tensor *a = call->in[A], *bias = call->in[BIAS], *block_of = call->in[BLOCK_OF];
  if (!ln_expect_rank(a, "A", 1, LN_MAX_RANK) || !ln_expect_count(bias, "bias", params->n) ||
      !ln_expect_type(block_of, "g_idx", LN_TYPE(INT32))) {
    return false;
  }
  ln_shape shape = a->shape;
  shape.dims[shape.rank - 1] = params->k;
  if (!ln_expect_shape(a, "A", &shape)) return false;
  shape.dims[shape.rank - 1] = params->n;
  for (size_t input = WEIGHTS; input <= ZEROS && call->in[input]; input++) {
    const ln_tensor *tensor = call->in[input];
    if (!ln_expect_count(tensor, names[input], expected_count(params, input, tensor->type)))
      return false;
  }
  ln_nbits_job job = {.k = params->k,
                      .n = params->n,
                      .bits = params->bits,
                      .block_size = params->block_size,
                      .a = a,
                      .weights = call->in[WEIGHTS],
                      .scales = call->in[SCALES],
                      .zeros = call->in[ZEROS],
                      .block_of = block_of,
                      .may_quantize = params->may_quantize};
  ln_chain chain;
  chain.count = chain.bound = 0;
  if (params->is_gated) {
    shape.dims[shape.rank - 1] /= 2;
    ln_tensor *gated = multiply_gated(call, job, &shape);
    return gated && ln_epilogue_bind(call, &chain, NULL, NULL) &&
           ln_epilogue_complete(call, &chain, gated);
  }
  ln_tensor *y = job.result = ln_temporary(call, LN_FLOAT32, &shape);
  job.chain = &chain;
  if (bias) ln_chain_add_bias(&chain, bias);
  if (!y || !ln_epilogue_bind(call, &chain, y, NULL)) return false;
  if (block_of && y->count && !check_blocks(block_of, params)) return false;
  while (y->count && chain.bound && !ln_supports_nbits(call, &job)) chain.bound--;
  return (!y->count || ln_run_nbits(call, &job)) && ln_epilogue_complete(call, &chain, y);
}

// ---- GatherBlockQuantized

typedef struct {
  int64_t gather_axis, quantize_axis;
  size_t bits, block_size;
} gather_params;

static bool configure_gather(ln_config *config, void *into) {
  *(gather_params *)into =
      (gather_params){.gather_axis = ln_attr_int(config, "gather_axis", 0),
                      .quantize_axis = ln_attr_int(config, "quantize_axis", 1),
                      .bits = read_bits(config),
                      .block_size = ln_attr_size(config, "block_size", 128, 1, LN_MAX_ELEMENTS)};
  return true;
}

// Also gives the table's shape in elements.
static bool read_table(const ln_call *call, ln_gather_blocks_job *job, ln_shape *shape) {
  const gather_params *params = call->params;
  *job = (ln_gather_blocks_job){.table = call->in[0],
                                .indices = call->in[1],
                                .scales = call->in[2],
                                .zeros = call->in[3],
                                .block_size = params->block_size};
  bool is_packed = job->table->type == LN_UINT8;
  job->bits = is_packed ? params->bits : 8;
  job->default_zero = is_packed ? 1U << (job->bits - 1) : 0;
  *shape = job->table->shape;
  size_t axis, per_byte = 8 / job->bits;
  if (!ln_resolve_axis(params->quantize_axis, shape->rank, &axis)) return false;
  if (per_byte > 1 && axis != shape->rank - 1) {
    return ln_reject("uint8 data of %zu bits must be quantised along its last axis", job->bits);
  }
  // A table is never expanded, so it may stand for more elements than a tensor can hold.
  if (ln_max(job->table->count, shape->dims[axis]) > UINT32_MAX / per_byte) {
    return ln_fail(LN_LIMIT, "the table is over the limit of %u elements", UINT32_MAX);
  }
  job->length = shape->dims[axis] *= per_byte;
  job->inner = ln_shape_product(shape, axis + 1, shape->rank);
  ln_shape expected = *shape;
  size_t blocks = expected.dims[axis] = ln_ceil_div(job->length, job->block_size);
  if (!ln_expect_shape(job->scales, "scales", &expected)) return false;
  expected.dims[axis] = ln_ceil_div(blocks, per_byte);
  return ln_expect_shape(job->zeros, "zero_points", &expected);
}

static bool gather_blocks(ln_call *call) {
  const ln_tensor *indices = call->in[1];
  ln_gather_blocks_job job;
  ln_shape shape, result = {0};
  size_t axis;
  if (!read_table(call, &job, &shape) ||
      !ln_resolve_axis(((gather_params *)call->params)->gather_axis, shape.rank, &axis)) {
    return false;
  }
  for (size_t i = 0; i < shape.rank; i++) {
    const size_t *dims = i == axis ? indices->shape.dims : shape.dims + i;
    for (size_t j = 0; j < (i == axis ? indices->shape.rank : 1); j++) {
      if (!ln_shape_push(&result, (int64_t)dims[j])) return false;
    }
  }
  job.rows = shape.dims[axis];
  job.slice = ln_shape_product(&shape, axis + 1, shape.rank);
  job.result = ln_output(call, 0, job.scales->type, &result);
  return job.result && ln_run_gather_blocks(call, &job);
}

LN_FAMILY(blockwise,
          LN_OP(MatMulNBits, 1, LN_LATEST, "TUT|niT", matmul_nbits, .domain = LN_MICROSOFT,
                .types = LN_HALF_FLOATS | LN_TYPE(FLOAT32), .second_types = LN_TYPE(UINT8),
                .flags = LN_WIDEN_HALF_FLOATS | LN_TAKES_EPILOGUE | LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(BLOCK_OF), .pack = pack_matmul,
                LN_PARAMS(ln_nbits_params, configure_matmul), .id = LN_ID_MATMUL_NBITS,
                .traits = LN_FOLDS_AS_MATMUL),
          LN_OP(GatherBlockQuantized, 1, LN_LATEST, "Tix|T", gather_blocks, .domain = LN_MICROSOFT,
                .types = LN_TYPE(UINT8) | LN_SUBBYTE_INTEGERS, .flags = LN_ON_ANY_DEVICE,
                LN_PARAMS(gather_params, configure_gather)));
