// ConvBlock, a fused operator: a depthwise convolution with the pointwise ones around it, as in
// MobileNet's inverted residual block. On an image too large for the cache it is one job that works
// in bands of rows. Otherwise it declines, and the original nodes run.
#include "ops/linear/conv_block.h"

// Whether the job computes just what this layer's node would. `call` has that node's epilogue.
static bool describe_layer(ln_call *call, ln_conv_block_job *job, size_t layer, ln_shape *shape) {
  const ln_block_layer *node = (const ln_block_layer *)call->params + layer;
  ln_tensor *weights = call->in[LN_BLOCK_WEIGHTS + layer],
            *bias = call->in[LN_BLOCK_BIASES + layer];
  ln_convolution *sizes = &job->layers[layer].sizes;
  ln_chain *chain = &job->layers[layer].chain;
  if (!ln_expect_same_type(weights, "", job->input) ||
      (bias && !ln_expect_same_type(bias, "", job->input)) ||
      !ln_convolution_plan(sizes, node->params, shape, &weights->shape) ||
      !ln_expect_count(bias, "", sizes->out_channels) || !sizes->pixels ||
      (layer != LN_DEPTHWISE && !sizes->is_pointwise)) {
    return false;
  }
  job->layers[layer].weights = weights;
  *shape = sizes->result;
  if (bias) ln_chain_add_bias(chain, bias);
  return ln_epilogue_bind(call, chain, &(ln_tensor){.shape = *shape}, sizes->order) &&
         chain->bound == chain->count;
}

static bool conv_block(ln_call *call) {
  enum { CACHED_FLOATS = 1 << 18 };
  ln_tensor *x = call->in[0];
  size_t channels = call->in[LN_BLOCK_WEIGHTS + LN_DEPTHWISE]->shape.dims[0];
  if (x->type != LN_FLOAT32 || x->shape.rank != 4 || !x->count ||
      (uint64_t)(x->count / x->shape.dims[1]) * channels < CACHED_FLOATS) {
    return ln_decline(call);
  }
  ln_conv_block_job job = {.input = x};
  ln_shape shape = x->shape;
  ln_call part = *call;
  part.input_count = LN_BLOCK_OPERANDS;
  for (size_t layer = 0; layer < LN_BLOCK_LAYERS; layer++) {
    const ln_block_layer *node = (const ln_block_layer *)call->params + layer;
    part.epilogue = node->epilogue;
    part.operand_count = node->operand_count;
    if (node->params && !describe_layer(&part, &job, layer, &shape)) {
      // The replaced nodes report a fault in their inputs themselves, under their own names.
      ln_error_forgive();
      return !ln_failed() && ln_decline(call);
    }
    part.input_count += node->operand_count;
  }
  if (!ln_conv_block_pays(&job)) return ln_decline(call);
  job.result = ln_temporary_ordered(call, LN_FLOAT32, &shape, job.layers[LN_DEPTHWISE].sizes.order);
  return ln_output_share(call, 0, job.result) && ln_run_conv_block(call, &job);
}

LN_FAMILY(conv_block,
          LN_OP(ConvBlock, 1, LN_LATEST, "*+", conv_block, .flags = LN_WIDEN_HALF_FLOATS,
                .domain = LN_FUSED, .strided = LN_ALL_INPUTS,
                .params_size = LN_BLOCK_LAYERS * sizeof(ln_block_layer)));
