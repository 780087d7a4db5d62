// Attention that a pass has put together from MatMul, Softmax and the nodes between them. Shapes
// are known only in a run, so it checks there that one attention job computes the same as those
// nodes, and declines if not.
#include "ops/transformer/fused_attention.h"

#include <math.h>

#include "ops/movement/views.h"
#include "ops/transformer/attend.h"
#include "ops/transformer/precision.h"

// The scores, as they would be after the steps so far.
typedef struct {
  ln_attention_job job;
  ln_type type;
  ln_shape shapes[LN_MATRIX_COUNT]; // what each operand is broadcast to
  ln_tensor **operands;             // the next ones
  ln_shape kept_shape;
  ln_type kept_type;
  bool normalized, narrowed;
} score_state;

// Stands `tensor` beside the scores, with matrices of the given size.
static bool place(score_state *state, size_t matrix, ln_tensor *tensor, size_t rows,
                  size_t columns) {
  ln_shape *shape = &state->shapes[matrix];
  *shape = state->job.scores_shape;
  shape->dims[shape->rank - 2] = rows;
  shape->dims[shape->rank - 1] = columns;
  state->job.stacks[matrix] = (ln_stack){tensor, shape};
  return ln_shape_broadcasts_to(&tensor->shape, shape);
}

// Counting from the last dim, which is 1.
static size_t dim_from_end(const ln_shape *shape, size_t place) {
  return place <= shape->rank ? shape->dims[shape->rank - place] : 1;
}

static bool take_scalar(score_state *state, double *value) {
  const ln_tensor *scalar = *state->operands++;
  if (ln_stated_type(scalar) != state->type || scalar->count != 1 || ln_device_of(scalar) != LN_CPU)
    return false;
  *value = ln_float_at(scalar, 0);
  return scalar->shape.rank <= state->job.scores_shape.rank;
}

static bool take_mask(score_state *state, ln_mask mask, ln_type type) {
  ln_tensor *tensor = *state->operands++;
  ln_attention_settings *settings = &state->job.settings;
  const ln_shape *shape = &state->job.scores_shape;
  settings->masks[settings->mask_count] = mask;
  return ln_stated_type(tensor) == type && place(state, LN_MASKS + settings->mask_count++, tensor,
                                                 dim_from_end(shape, 2), dim_from_end(shape, 1));
}

static bool take_reshape(ln_call *call, score_state *state, bool allow_zero) {
  ln_tensor *requested = *state->operands++;
  ln_shape *shape = &state->job.scores_shape, before = *shape;
  return requested->type == LN_INT64 && ln_device_of(requested) == LN_CPU &&
         (requested = ln_as_dense(call, requested)) &&
         ln_reshape_target(&before, requested, allow_zero, shape) && shape->rank >= 2 &&
         ln_shape_product(shape, 0, shape->rank - 2) ==
             ln_shape_product(&before, 0, before.rank - 2) &&
         dim_from_end(shape, 1) == dim_from_end(&before, 1) &&
         dim_from_end(shape, 2) == dim_from_end(&before, 2);
}

// The kernel never rounds. That does for weights that are narrowed to meet narrow values, as the
// result is rounded as much.
static bool take_cast(score_state *state, ln_type type) {
  if (type == state->type) return true;
  if (state->narrowed) return false;
  state->type = type;
  state->narrowed = type != LN_FLOAT32;
  return state->normalized || !state->narrowed;
}

static bool take_step(ln_call *call, score_state *state, ln_score_step_kind kind, int setting) {
  ln_attention_settings *settings = &state->job.settings;
  double value;
  switch (kind) {
    case LN_SCORE_MUL:
    case LN_SCORE_DIV:
      if (!take_scalar(state, &value)) return false;
      settings->scale = kind == LN_SCORE_MUL ? settings->scale * value : settings->scale / value;
      // The kernel scales the queries once, which is the same only while nothing overflows or
      // vanishes.
      return fabs(settings->scale) > 1e-12 && fabs(settings->scale) < 1e12;
    case LN_SCORE_ADD: return take_mask(state, (ln_mask){LN_MASK_ADD}, state->type);
    case LN_SCORE_FILL_FALSE:
    case LN_SCORE_FILL_TRUE: {
      ln_mask mask = {kind == LN_SCORE_FILL_TRUE ? LN_MASK_FILL_TRUE : LN_MASK_FILL_FALSE};
      if (!take_mask(state, mask, LN_BOOL) || !take_scalar(state, &value)) return false;
      settings->masks[settings->mask_count - 1].fill = (float)value;
      return true;
    }
    case LN_SCORE_ZERO_NAN:
      settings->zero_rows = LN_ZERO_NAN_ROWS;
      return take_scalar(state, &value) && value == 0;
    case LN_SCORE_RESHAPE: return take_reshape(call, state, setting);
    case LN_SCORE_SOFTMAX:
      state->normalized = true;
      return setting == -1 || setting == (int)state->job.scores_shape.rank - 1;
    case LN_SCORE_CAST: return take_cast(state, (ln_type)setting);
  }
  return false;
}

// Whether the kernel computes just what the replaced nodes would.
static bool describe(ln_call *call, score_state *state, ln_tensor *k, ln_tensor *v) {
  ln_tensor *q = call->in[0];
  if (q->shape.rank < 2 || k->shape.rank < 2 || v->shape.rank < 2) return false;
  size_t queries = dim_from_end(&q->shape, 2), depth = dim_from_end(&q->shape, 1);
  size_t keys = dim_from_end(&k->shape, 1);
  if (!ln_type_in(q->type, LN_NARROW_FLOATS) || ln_stated_type(k) != state->type) return false;
  if (dim_from_end(&k->shape, 2) != depth || dim_from_end(&v->shape, 2) != keys) return false;

  ln_shape *shape = &state->job.scores_shape;
  shape->rank = ln_max(q->shape.rank, k->shape.rank);
  for (size_t i = 3; i <= shape->rank; i++) {
    size_t dim = dim_from_end(&q->shape, i);
    shape->dims[shape->rank - i] = dim == 1 ? dim_from_end(&k->shape, i) : dim;
  }
  shape->dims[shape->rank - 2] = queries;
  shape->dims[shape->rank - 1] = keys;
  k = ln_move_axis(call, k, k->shape.rank, k->shape.rank - 2, k->shape.rank - 1);
  if (!k || !place(state, LN_KEYS, k, keys, depth)) return false;
  place(state, LN_QUERIES, q, queries, depth);

  const ln_score_steps *steps = call->params;
  for (size_t i = 0; i < steps->count; i++) {
    if (!take_step(call, state, steps->steps[i].kind, steps->steps[i].setting)) return false;
    if (i + 1 != steps->kept_after) continue;
    state->kept_shape = *shape;
    state->kept_type = state->type;
  }
  state->job.span.keys = keys;
  return ln_stated_type(v) == state->type &&
         place(state, LN_VALUES, v, keys, dim_from_end(&v->shape, 1));
}

// ---- Shared heads

// A new reference to a view that has the shape which Reshape would give, but not its elements.
static ln_tensor *outline_of(ln_call *call, ln_tensor *tensor, ln_tensor *requested,
                             bool allow_zero) {
  ln_shape shape;
  if (requested->type != LN_INT64 || ln_device_of(requested) != LN_CPU ||
      !(requested = ln_as_dense(call, requested)) ||
      !ln_reshape_target(&tensor->shape, requested, allow_zero, &shape)) {
    return NULL;
  }
  return ln_tensor_view(tensor, &shape, (ptrdiff_t[LN_MAX_RANK]){0}, 0);
}

static bool outline(ln_call *call) {
  return ln_output_take(call, 0, outline_of(call, call->in[0], call->in[1], *(bool *)call->params));
}

// Whether `shape` just joins axes 1 and 2 of [batch, heads, repeats, length, size], and all the
// repeats are one.
static bool only_repeats(const ln_tensor *tensor, const ln_shape *shape) {
  const size_t *dims = tensor->shape.dims;
  return tensor->shape.rank == 5 && tensor->layout == LN_STRIDED && !tensor->strides[2] &&
         ln_shape_equal(shape, LN_SHAPE(dims[0], dims[1] * dims[2], dims[3], dims[4]));
}

// Whether the Reshapes around the transpose of `keys` only join its first two axes and part them.
// A zero in their shapes has two meanings, so none may be there.
static bool only_flattens(ln_call *call, ln_tensor *keys, ln_tensor *const requested[2]) {
  const size_t *dims = keys->shape.dims;
  const ln_shape *wanted[] = {LN_SHAPE(dims[0] * dims[1], dims[2], dims[3]),
                              LN_SHAPE(dims[0], dims[1], dims[3], dims[2])};
  for (size_t i = 0; i < 2; i++) {
    const ln_tensor *reshaped = ln_hold(call, outline_of(call, keys, requested[i], true));
    if (!reshaped || !reshaped->count || !ln_shape_equal(&reshaped->shape, wanted[i])) return false;
  }
  return true;
}

// As `describe`, but the repeated heads are not copied, and each is read once for all its queries.
static bool describe_sharing(ln_call *call, score_state *state) {
  const ln_score_steps *steps = call->params;
  ln_tensor *const *given = call->in + 1, *const *requested = call->in + call->input_count - 2;
  ln_tensor *outlines[2];
  bool shares = true;
  for (size_t i = 0; i < 2; i++) {
    outlines[i] = ln_hold(call, outline_of(call, given[i], requested[i], steps->allow_zero));
    if (!outlines[i] || outlines[i]->shape.rank != 4) return false;
  }
  if (steps->flattens_keys && !only_flattens(call, outlines[0], requested - 2)) return false;
  ln_tensor *transposed = ln_move_axis(call, outlines[0], 4, 2, 3);
  if (!transposed || !describe(call, state, transposed, outlines[1])) return false;
  for (size_t i = 0; i < 2; i++) {
    shares &= only_repeats(given[i], &state->shapes[LN_KEYS + i]) &&
              ln_shape_equal(&outlines[i]->shape, &state->shapes[LN_KEYS + i]);
  }
  shares = shares && given[0]->shape.dims[2] == given[1]->shape.dims[2];
  for (size_t i = 0; i < 2; i++) {
    ln_stack *stack = &state->job.stacks[LN_KEYS + i];
    const ptrdiff_t *strides = given[i]->strides;
    ln_shape *shape = shares ? &state->shapes[LN_KEYS + i] : &outlines[i]->shape;
    if (shares) shape->dims[1] = given[i]->shape.dims[1];
    stack->tensor = ln_hold(
        call, shares
                  ? ln_tensor_view(given[i], shape,
                                   (ptrdiff_t[]){strides[0], strides[1], strides[3], strides[4]}, 0)
                  : ln_tensor_reshaped(given[i], shape));
  }
  return !ln_failed();
}

// ---- The operator

static bool fused_attention(ln_call *call) {
  score_state state = {
      .job.settings.scale = 1, .type = ln_stated_type(call->in[0]), .operands = call->in + 3};
  const ln_score_steps *steps = call->params;
  if (!(steps->reshapes_heads ? describe_sharing(call, &state)
                              : describe(call, &state, call->in[1], call->in[2]))) {
    // The replaced nodes report a fault in their inputs themselves, under their own names.
    ln_error_forgive();
    return !ln_failed() && ln_decline(call);
  }
  state.job.settings.scores_stage = LN_SCORES_NORMALIZED;
  if (!ln_attend(call, &state.job, ln_wants(call, 1))) return false;
  ln_tensor *weights = state.job.stacks[LN_SCORES].tensor;
  if (weights && !ln_output_take(call, 1, ln_tensor_reshaped(weights, &state.kept_shape)))
    return false;
  return ln_output_share(call, 0, state.job.stacks[LN_RESULTS].tensor) &&
         ln_convert_output(call, 0, state.type) && ln_convert_output(call, 1, state.kept_type);
}

LN_FAMILY(fused_attention,
          LN_OP(Attention, 1, LN_LATEST, "***+", fused_attention, .flags = LN_ON_ANY_DEVICE,
                .as_found = LN_ALL_INPUTS, .domain = LN_FUSED, .outputs = 2,
                .strided = LN_ALL_INPUTS, .params_size = sizeof(ln_score_steps)),
          LN_OP(Outline, 1, LN_LATEST, "al", outline, .flags = LN_ON_ANY_DEVICE,
                .as_found = LN_ALL_INPUTS, .domain = LN_FUSED, .strided = LN_FIRST_INPUT,
                .on_host = LN_INPUT(1), .params_size = sizeof(bool)));
