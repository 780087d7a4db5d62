// Attention and rotary embedding on the GPU, by an online softmax that stores no scores. Many
// queries take a tiled shader, as in FlashAttention, and a few take flash-decoding. Where that
// would leave the GPU idle, the keys are split over workgroups, and a second dispatch merges their
// parts.
#include "device/jobs/attention.h"

#include "device/gpu/dispatch.h"
#include "device/gpu/tuning.h"

enum {
  // A place has a column, a row, a head of a group and then the batch axes.
  FIRST_BATCH_AXIS = 3,
  // Of the shaders that prepare and that merge, in which an invocation takes four columns of a row.
  WORKGROUP_SIZE = 64,
  // The decoding shader's limits.
  FEW_ROWS = 16,
  DECODED_HEAD_SIZE = 256,
};

// Binds a stack if it is there. `heads_name` is for the dims of its batch axes, and may be NULL.
static void bind_stack(ln_dispatch *dispatch, const char *name, const char *heads_name,
                       ln_stack stack, size_t heads, unsigned how) {
  if (!stack.tensor) return;
  const ln_shape *shape = ln_stack_shape(stack);
  ptrdiff_t own[LN_MAX_RANK], strides[LN_WALK_RANK] = {0}, dims[LN_WALK_RANK];
  ln_tensor_broadcast_strides(stack.tensor, shape->rank, own);
  for (size_t i = 0; i < LN_WALK_RANK; i++) dims[i] = 1;
  dims[FIRST_BATCH_AXIS - 1] = (ptrdiff_t)(heads / ln_matrix_count(shape));
  for (size_t i = 0; i < shape->rank; i++) {
    size_t axis = shape->rank - 1 - i, place = i + (i >= 2);
    strides[place] = own[axis];
    dims[place] = (ptrdiff_t)shape->dims[axis];
  }
  if (dims[0] % 4) how &= ~LN_VECTORS;
  ln_dispatch_bind_strided(dispatch, name, stack.tensor, how, strides);
  if (heads_name) ln_dispatch_axes(dispatch, heads_name, dims);
}

static void begin(ln_dispatch *dispatch, const char *shader, const ln_attention_sizes *sizes) {
  ln_dispatch_begin(dispatch, shader);
  ln_dispatch_constant(dispatch, "GROUP", sizes->group);
  const size_t values[] = {sizes->heads, sizes->queries, sizes->keys, sizes->head_size,
                           sizes->value_size};
  static const char *const names[] = {"heads", "queries", "keys", "head_size", "value_size"};
  for (size_t i = 0; i < LN_COUNT_OF(names); i++) ln_dispatch_int(dispatch, names[i], values[i]);
}

// What shaders/attention/attention_inputs.wgsl takes.
static void bind_inputs(ln_dispatch *dispatch, const ln_attention_job *job) {
  size_t heads = job->sizes.heads;
  unsigned cache = job->new_kv[0] ? LN_WRITE | LN_VECTORS : LN_VECTORS;
  bind_stack(dispatch, "q", "q_heads", job->stacks[LN_QUERIES], heads, LN_VECTORS);
  bind_stack(dispatch, "k", "k_heads", job->stacks[LN_KEYS], heads, cache);
  bind_stack(dispatch, "v", "v_heads", job->stacks[LN_VALUES], heads, cache);
  bind_stack(dispatch, "new_k", NULL, (ln_stack){job->new_kv[0]}, heads, LN_VECTORS);
  bind_stack(dispatch, "new_v", NULL, (ln_stack){job->new_kv[1]}, heads, LN_VECTORS);
  ln_dispatch_int(dispatch, "added",
                  job->new_kv[0] ? job->new_kv[0]->shape.dims[2] : job->sizes.queries);
  const ln_rotation *rotation = job->rotation;
  if (!rotation) return;
  const ln_shape *table = &rotation->cosines->shape;
  ln_dispatch_bind(dispatch, "cosines", rotation->cosines, LN_READ);
  ln_dispatch_bind(dispatch, "sines", rotation->sines, LN_READ);
  if (rotation->rows) ln_dispatch_bind(dispatch, "table_rows", rotation->rows, LN_READ);
  ln_dispatch_int(dispatch, "table_stride", table->dims[table->rank - 1]);
  ln_dispatch_int(dispatch, "first_row", rotation->first_row);
  ln_dispatch_int(dispatch, "pairs", rotation->pairs);
  ln_dispatch_int(dispatch, "interleaved", rotation->interleaved);
}

// Appends so many tokens to the KV cache and rotates the queries into `rotated`, as far as the job
// asks for those.
static bool prepare(const ln_attention_job *job, size_t tokens, ln_tensor *rotated) {
  const ln_attention_sizes *sizes = &job->sizes;
  ln_dispatch dispatch;
  begin(&dispatch, "attention_prepare", sizes);
  bind_inputs(&dispatch, job);
  bind_stack(&dispatch, "y", "y_heads", (ln_stack){rotated}, sizes->heads, LN_WRITE | LN_VECTORS);
  uint64_t vec4s = ln_ceil_div(ln_max(sizes->head_size, sizes->value_size), 4);
  return ln_dispatch_run(&dispatch,
                         (vec4s * sizes->heads * tokens + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE);
}

bool ln_gpu_supports_rotate(const ln_rotate_job *job) {
  const ln_rotation *rotation = job->rotation;
  return ln_gpu_can_bind(&(ln_bindings){
      .written = {job->y}, .read = {job->x, rotation->cosines, rotation->sines, rotation->rows}});
}

bool ln_gpu_rotate(ln_call *call, const ln_rotate_job *job) {
  const size_t *dims = job->x->shape.dims;
  const ln_attention_job rotating = {.stacks[LN_QUERIES] = {job->x},
                                     .sizes = {.heads = dims[0] * dims[1],
                                               .group = 1,
                                               .queries = dims[2],
                                               .keys = 0,
                                               .head_size = dims[3]},
                                     .rotation = job->rotation};
  ln_name_kernel(call, "rotate");
  return prepare(&rotating, dims[2], job->y);
}

// Takes the appending and the rotary embedding out of the job, into a dispatch of their own.
static bool prepare_apart(ln_call *call, ln_attention_job *job) {
  ln_tensor **queries = &job->stacks[LN_QUERIES].tensor, *given = *queries;
  ln_tensor *rotated = job->rotation ? ln_temporary(call, LN_FLOAT32, &given->shape) : NULL;
  if (!rotated) *queries = NULL;
  if (ln_failed() || !prepare(job, job->new_kv[0]->shape.dims[2], rotated)) return false;
  *queries = rotated ? rotated : given;
  job->new_kv[0] = job->new_kv[1] = NULL;
  job->rotation = NULL;
  return true;
}

// The samples' spans as a tensor. If they are all the same, they become the job's one span instead.
static ln_tensor *list_spans(ln_call *call, ln_attention_job *job) {
  if (!job->spans) return NULL;
  size_t batch = job->scores_shape.dims[0];
  ln_tensor *list = ln_hold(call, ln_tensor_new(LN_INT32, LN_SHAPE(batch, 2)));
  bool differ = false;
  job->span = job->spans[0];
  for (size_t i = 0; list && i < batch; i++) {
    ln_attention_span span = job->spans[i];
    differ |= span.keys != job->span.keys || span.position != job->span.position;
    ((uint32_t *)list->data)[2 * i] = (uint32_t)span.keys;
    ((uint32_t *)list->data)[2 * i + 1] = (uint32_t)span.position;
  }
  return differ ? list : NULL;
}

typedef struct {
  const ln_attention_job *job;
  const ln_tensor *spans;
  // The rows that share a KV head are cut into blocks, and the results' columns into slabs.
  size_t blocks, slabs;
  size_t tile_keys;    // how many keys a workgroup takes at a time
  size_t skipped_keys; // those before the first split, which a sliding window has left behind
  size_t splits, split_keys;
} attention_plan;

static size_t keys_within(ln_attention_window reach) {
  enum { ALL = 1 << 29 };
  return reach.limited ? ln_min(reach.keys, ALL) : ALL;
}

// What shaders/attention/attention_softmax.wgsl takes, but for what bind_scoring gives.
static void bind_softmax(ln_dispatch *dispatch, const attention_plan *plan, bool makes_results) {
  const ln_attention_job *job = plan->job;
  const ln_attention_settings *settings = &job->settings;
  const size_t values[] = {job->span.keys,
                           job->span.position,
                           keys_within(settings->before),
                           keys_within(settings->after),
                           settings->scores_stage,
                           settings->zero_rows,
                           plan->blocks,
                           plan->skipped_keys,
                           plan->splits,
                           plan->split_keys,
                           job->scores_shape.dims[1],
                           job->sinks ? job->sinks->count : 0};
  static const char *const names[] = {"unpadded", "position",   "before",       "after",
                                      "stage",    "zero_rows",  "blocks",       "skipped_keys",
                                      "splits",   "split_keys", "sample_heads", "sink_count"};
  for (size_t i = 0; i < LN_COUNT_OF(names); i++) ln_dispatch_int(dispatch, names[i], values[i]);
  const ln_tensor *scores = job->stacks[LN_SCORES].tensor;
  if (scores) ln_dispatch_bind(dispatch, "scores", scores, LN_WRITE);
  if (plan->spans) ln_dispatch_bind(dispatch, "spans", plan->spans, LN_READ);
  if (!makes_results) return;
  if (job->sinks) ln_dispatch_bind(dispatch, "sinks", job->sinks, LN_READ);
  bind_stack(dispatch, "y", "y_heads", job->stacks[LN_RESULTS], job->sizes.heads,
             LN_WRITE | LN_VECTORS);
}

static void bind_scoring(ln_dispatch *dispatch, const ln_attention_job *job) {
  static const char *const names[LN_MAX_MASKS][4] = {{"mask0", "mask0_heads", "kind0", "fill0"},
                                                     {"mask1", "mask1_heads", "kind1", "fill1"},
                                                     {"mask2", "mask2_heads", "kind2", "fill2"}};
  const ln_attention_settings *settings = &job->settings;
  for (size_t i = 0; i < settings->mask_count; i++) {
    bind_stack(dispatch, names[i][0], names[i][1], job->stacks[LN_MASKS + i], job->sizes.heads,
               LN_READ);
    ln_dispatch_int(dispatch, names[i][2], settings->masks[i].kind);
    ln_dispatch_float(dispatch, names[i][3], settings->masks[i].fill);
  }
  ln_dispatch_constant(dispatch, "CAPS", settings->softcap > 0);
  ln_dispatch_float(dispatch, "softcap", settings->softcap);
  ln_dispatch_float(dispatch, "scale", (float)settings->scale);
}

static void begin_decode(ln_dispatch *dispatch, attention_plan *plan) {
  enum { STEP_COLUMNS = 16, FEWEST_VALUE_LANES = 16, QUAD_KEYS = 64 };
  const ln_attention_sizes *sizes = &plan->job->sizes;
  size_t rows = sizes->queries * sizes->group, value_lanes = FEWEST_VALUE_LANES;
  size_t key_steps = ln_max(ln_ceil_div(sizes->head_size, STEP_COLUMNS), 1);
  while (4 * value_lanes < sizes->value_size) value_lanes *= 2;
  bool is_narrow = ln_max(sizes->head_size, sizes->value_size) <= DECODED_HEAD_SIZE / 2;
  size_t row_quads = rows > 4 && is_narrow ? 2 : 1;
  begin(dispatch, "attention_decode", sizes);
  ln_dispatch_constant(dispatch, "ROW_QUADS", row_quads);
  ln_dispatch_constant(dispatch, "KEY_STEPS", key_steps);
  ln_dispatch_constant(dispatch, "VALUE_LANES", value_lanes);
  ln_dispatch_constant(dispatch, "PADS_HEADS", key_steps * STEP_COLUMNS != sizes->head_size);
  plan->blocks = ln_ceil_div(rows, 4 * row_quads);
  plan->slabs = 1;
  plan->tile_keys = QUAD_KEYS / row_quads;
}

static void begin_tiles(ln_dispatch *dispatch, attention_plan *plan) {
  enum { BLOCK_ROWS = 32, MOST_PANELS = 4, DEEP = 32, DEEP_BYTES = 13 * 1024 };
  const ln_attention_sizes *sizes = &plan->job->sizes;
  // A tile has as many keys as a panel has columns, so narrow values take small tiles.
  size_t tile = sizes->value_size <= 32 ? 32 : 64;
  size_t panels = ln_max(ln_ceil_div(sizes->value_size, tile), 1);
  // Deep steps need half the barriers, unless they would end in as many zeros as a shallow one has.
  bool is_deep = ln_tuning.workgroup_bytes >= DEEP_BYTES && -sizes->head_size % DEEP < DEEP / 2;
  size_t depth = is_deep ? DEEP : DEEP / 2;
  plan->blocks = ln_ceil_div(sizes->queries * sizes->group, BLOCK_ROWS);
  plan->slabs = ln_ceil_div(panels, MOST_PANELS);
  plan->tile_keys = tile;
  begin(dispatch, "attention_tiles", sizes);
  ln_dispatch_constant(dispatch, "LANES", tile / 4);
  ln_dispatch_constant(dispatch, "DEPTH", depth);
  ln_dispatch_constant(dispatch, "PANELS", ln_ceil_div(panels, plan->slabs));
  ln_dispatch_constant(dispatch, "PADS_HEADS", sizes->head_size % depth != 0);
  ln_dispatch_int(dispatch, "slabs", plan->slabs);
}

// How many of the first keys no query sees. New ones do not count, since a split must append them.
static size_t keys_before_window(const attention_plan *plan) {
  const ln_attention_job *job = plan->job;
  size_t reach = job->sizes.queries + keys_within(job->settings.before);
  if (plan->spans || job->stacks[LN_SCORES].tensor || job->span.position <= reach) return 0;
  size_t added = job->new_kv[0] ? job->new_kv[0]->shape.dims[2] : 0;
  return ln_min(job->span.position - reach, job->sizes.keys - added);
}

// The dispatch that merges pays only where few workgroups would each read more than `short_cache`
// numbers. A merge waits for memory once for every few splits, so there are not too many of those.
static void plan_splits(attention_plan *plan, uint64_t workgroups, size_t short_cache) {
  enum { ENOUGH_WORKGROUPS = 256, MOST_SPLITS = 32 };
  const ln_attention_sizes *sizes = &plan->job->sizes;
  plan->skipped_keys = keys_before_window(plan);
  size_t keys = ln_max(sizes->keys - plan->skipped_keys, 1), splits = 1;
  if (sizes->value_size && workgroups <= ENOUGH_WORKGROUPS / 4 &&
      (uint64_t)keys * (sizes->head_size + sizes->value_size) > short_cache)
    splits = ln_min(ENOUGH_WORKGROUPS / (size_t)workgroups, MOST_SPLITS);
  plan->split_keys = ln_round_up(ln_ceil_div(keys, splits), plan->tile_keys);
  plan->splits = ln_ceil_div(keys, plan->split_keys);
}

// The shaders read floats and bools.
static bool needs_conversion(const ln_tensor *tensor) {
  return tensor && !ln_type_in(tensor->type, LN_FLOATS | LN_TYPE(BOOL));
}

static bool supports_appending(const ln_attention_job *job) {
  const ln_tensor *queries = job->stacks[LN_QUERIES].tensor;
  const ln_rotation *rotation = job->rotation;
  return ln_gpu_can_bind(&(ln_bindings){
      .written = {job->stacks[LN_KEYS].tensor, job->stacks[LN_VALUES].tensor},
      .read = {queries, job->new_kv[0], job->new_kv[1], rotation ? rotation->cosines : NULL,
               rotation ? rotation->sines : NULL},
      .temporary_bytes = rotation ? (uint64_t)queries->count * sizeof(float) : 0});
}

bool ln_gpu_supports_attention(const ln_attention_job *job) {
  if (job->kv_scales[0] || job->kv_scales[1] || (job->new_kv[0] && !supports_appending(job)))
    return false;
  // The results and the scores are new tensors, so they may be listed with those that are read.
  ln_bindings bindings = {.others = (job->spans != NULL) + (job->sinks != NULL)};
  for (size_t i = 0; i < LN_MATRIX_COUNT; i++) {
    const ln_tensor *tensor = bindings.read[i] = job->stacks[i].tensor;
    if (tensor && ln_stack_shape(job->stacks[i])->rank >= LN_WALK_RANK) return false;
    if (needs_conversion(tensor))
      bindings.temporary_bytes =
          ln_larger(bindings.temporary_bytes, (uint64_t)tensor->count * sizeof(float));
  }
  return ln_gpu_can_bind(&bindings);
}

bool ln_gpu_attention(ln_call *call, const ln_attention_job *given) {
  ln_attention_job own = *given, *job = &own;
  attention_plan plan = {job, list_spans(call, job)};
  for (ln_stack *stack = job->stacks; stack < job->stacks + LN_MATRIX_COUNT; stack++) {
    if (needs_conversion(stack->tensor))
      stack->tensor = ln_as_type(call, stack->tensor, LN_FLOAT32);
  }
  if (ln_failed()) return false;
  enum { SHORT_DECODED_CACHE = 24 * 1024, SHORT_TILED_CACHE = 128 * 1024 };
  const ln_attention_sizes *sizes = &job->sizes;
  bool decodes = sizes->queries * sizes->group <= FEW_ROWS &&
                 ln_max(sizes->head_size, sizes->value_size) <= DECODED_HEAD_SIZE;
  ln_dispatch dispatch;
  (decodes ? begin_decode : begin_tiles)(&dispatch, &plan);
  uint64_t workgroups = (uint64_t)(sizes->heads / sizes->group) * plan.blocks * plan.slabs;
  plan_splits(&plan, workgroups, decodes ? SHORT_DECODED_CACHE : SHORT_TILED_CACHE);
  bool merges = plan.splits > 1;

  // One pass binds the three inputs, the results and the two added tensors, and then these.
  size_t bindings = 6 + 2 * !!job->rotation + job->settings.mask_count + !!plan.spans +
                    !!job->stacks[LN_SCORES].tensor + (job->sinks && !merges);
  if (job->new_kv[0] && !job->new_kv[0]->shape.dims[2]) job->new_kv[0] = job->new_kv[1] = NULL;
  bool appends_itself = decodes && plan.blocks == 1 && bindings <= LN_MOST_BINDINGS;
  if (job->new_kv[0] && !appends_itself && !prepare_apart(call, job)) return false;

  ln_name_kernel(call, decodes  ? merges ? "decode, split" : "decode"
                       : merges ? "tiles, split"
                                : "tiles");
  bind_softmax(&dispatch, &plan, !merges);
  bind_inputs(&dispatch, job);
  bind_scoring(&dispatch, job);
  size_t rows = sizes->heads * sizes->queries;
  ln_dispatch_work(&dispatch, (uint64_t)rows * (sizes->keys - plan.skipped_keys) *
                                  (sizes->head_size + sizes->value_size));
  if (!merges) return ln_dispatch_run(&dispatch, workgroups);

  size_t vec4s = ln_ceil_div(sizes->value_size, 4);
  const ln_tensor *parts =
      ln_temporary(call, LN_FLOAT32, LN_SHAPE(rows, plan.splits, vec4s + 1, 4));
  if (!parts) return false;
  ln_dispatch_bind(&dispatch, "parts", parts, LN_WRITE | LN_VECTORS);
  if (!ln_dispatch_run(&dispatch, workgroups * plan.splits)) return false;
  begin(&dispatch, "attention_merge", sizes);
  bind_softmax(&dispatch, &plan, true);
  ln_dispatch_bind(&dispatch, "parts", parts, LN_VECTORS);
  return ln_dispatch_run(&dispatch, ln_ceil_div(rows * vec4s, WORKGROUP_SIZE));
}
