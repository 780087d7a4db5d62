// DepthToSpace, SpaceToDepth and ReverseSequence, which are copies between strided views, and
// NonZero.
#include "ops/movement/parts.h"

enum { TO_SPACE, TO_DEPTH };

typedef struct {
  size_t size;
  bool channel_major; // mode CRD
} block_params;

static bool configure_blocks(ln_config *config, void *params) {
  *(block_params *)params =
      (block_params){.size = ln_attr_size(config, "blocksize", 1, 1, 32767),
                     .channel_major = ln_attr_choice(config, "mode", "DCR CRD")};
  return ln_attr_require(config, "blocksize");
}

// Sees both tensors as [batch, channel, y, y in block, x, x in block], and copies one to the other.
static bool copy_blocks(const block_params *block, const ln_tensor *deep, const ln_tensor *wide,
                        int direction) {
  ptrdiff_t size = (ptrdiff_t)block->size, d[LN_MAX_RANK], w[LN_MAX_RANK];
  ln_tensor_strides(deep, d);
  ln_tensor_strides(wide, w);
  const size_t *dims = deep->shape.dims, channels = wide->shape.dims[1];
  const ln_shape shape = {6, {dims[0], channels, dims[2], block->size, dims[3], block->size}};
  ptrdiff_t channel = block->channel_major ? d[1] * size * size : d[1];
  ptrdiff_t within = block->channel_major ? d[1] : d[1] * (ptrdiff_t)channels;
  ln_tensor views[] = {
      {.strides = {w[0], w[1], w[2] * size, w[2], w[3] * size, w[3]}},
      {.strides = {d[0], channel, d[2], within * size, d[3], within}},
  };
  for (size_t i = 0; i < 2; i++) {
    const ln_tensor *whole = i ? deep : wide;
    views[i].storage = whole->storage;
    views[i].data = whole->data;
    views[i].offset = whole->offset;
    views[i].type = whole->type;
    views[i].layout = LN_STRIDED;
    views[i].shape = shape;
  }
  return ln_tensor_copy(&views[direction], &views[!direction]);
}

static bool move_blocks(ln_call *call) {
  const block_params *block = call->params;
  const ln_tensor *input = call->in[0];
  if (!ln_expect_rank(input, "input", 4, 4)) return false;
  bool to_depth = call->variant == TO_DEPTH;
  ln_shape shape = {1, {input->shape.dims[0]}};
  for (size_t axis = 1; axis < 4; axis++) {
    int64_t factor = (int64_t)(axis == 1 ? block->size * block->size : block->size);
    int64_t dim = (int64_t)input->shape.dims[axis];
    bool grows = to_depth == (axis == 1);
    if (!grows && dim % factor) {
      return ln_reject("axis %zu of %s is not a multiple of %lld", axis, LN_SHOW(&input->shape),
                       (long long)factor);
    }
    if (!ln_shape_push(&shape, grows ? dim * factor : dim / factor)) return false;
  }
  const ln_tensor *output =
      ln_output_take(call, 0, ln_tensor_new_like(call->workspace.device, input, &shape));
  if (!output || !output->count) return output;
  return copy_blocks(block, to_depth ? output : input, to_depth ? input : output, call->variant);
}

static bool configure_reverse_sequence(ln_config *config, void *time_axis) {
  *(size_t *)time_axis = ln_attr_size(config, "time_axis", 0, 0, 1);
  return ln_attr_size(config, "batch_axis", 1, 0, 1) != *(size_t *)time_axis ||
         ln_invalid("batch_axis and time_axis are the same");
}

static bool reverse_sequence(ln_call *call) {
  const ln_tensor *input = call->in[0], *lengths = call->in[1];
  size_t time = *(size_t *)call->params, batch = 1 - time;
  if (!ln_expect_rank(input, "input", 2, LN_MAX_RANK)) return false;
  if (!ln_expect_count(lengths, "sequence_lens", input->shape.dims[batch])) return false;
  ln_tensor *output = ln_output(call, 0, input->type, &input->shape);
  if (!output) return false;
  ln_tensor_copy(output, input);
  for (size_t i = 0; i < lengths->count; i++) {
    size_t length;
    if (!ln_read_length(lengths, i, input->shape.dims[time], &length)) return false;
    if (!length) continue;
    ln_tensor target, source;
    ln_box_whole(&target, output);
    ln_box_narrow(&target, batch, i, 1);
    ln_box_narrow(&target, time, 0, length);
    ln_box_whole(&source, input);
    ln_box_narrow(&source, batch, i, 1);
    ln_box_narrow(&source, time, length - 1, length);
    source.strides[time] = -source.strides[time];
    ln_tensor_copy(&target, &source);
  }
  return true;
}

static const uint8_t *nonzero_flags(ln_call *call, ln_tensor *input) {
  if (ln_type_in(input->type, LN_CONVERTIBLE)) {
    const ln_tensor *flags = ln_as_type(call, input, LN_BOOL);
    return flags ? flags->data : NULL;
  }
  uint8_t *flags = ln_scratch(call, input->count, 1);
  for (size_t i = 0; flags && i < input->count; i++) {
    const void *element = ln_element(input, i);
    const float *singles = element;
    const double *doubles = element;
    flags[i] = input->type == LN_STRING      ? ln_string_size(*(ln_string *const *)element) != 0
               : input->type == LN_COMPLEX64 ? singles[0] != 0 || singles[1] != 0
                                             : doubles[0] != 0 || doubles[1] != 0;
  }
  return flags;
}

static bool non_zero(ln_call *call) {
  const ln_tensor *input = call->in[0];
  const uint8_t *flags = nonzero_flags(call, call->in[0]);
  if (!flags) return false;
  size_t count = 0, rank = input->shape.rank;
  for (size_t i = 0; i < input->count; i++) count += flags[i];
  ln_tensor *output = ln_output(call, 0, LN_INT64, LN_SHAPE(rank, count));
  if (!output) return false;
  int64_t *next = output->data;
  for (size_t i = 0; rank && i < input->count; i++) {
    if (!flags[i]) continue;
    for (size_t axis = rank, rest = i; axis--; rest /= input->shape.dims[axis]) {
      next[axis * count] = (int64_t)(rest % input->shape.dims[axis]);
    }
    next++;
  }
  return true;
}

LN_FAMILY(rearrange,
          LN_OP(DepthToSpace, 1, LN_LATEST, "a", move_blocks, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .variant = TO_SPACE, .strided = LN_FIRST_INPUT,
                LN_PARAMS(block_params, configure_blocks), .traits = LN_CHOOSES),
          LN_OP(SpaceToDepth, 1, LN_LATEST, "a", move_blocks, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .variant = TO_DEPTH, .strided = LN_FIRST_INPUT,
                LN_PARAMS(block_params, configure_blocks), .traits = LN_CHOOSES),
          LN_OP(ReverseSequence, 10, LN_LATEST, "al", reverse_sequence, .flags = LN_MOVES,
                .strided = LN_FIRST_INPUT, LN_PARAMS(size_t, configure_reverse_sequence)),
          LN_OP(NonZero, 9, LN_LATEST, "a", non_zero, .traits = LN_FOLDS));
