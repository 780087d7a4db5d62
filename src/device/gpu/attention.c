// Attention and rotary embedding on the GPU, by an online softmax that stores no scores, as in
// FlashAttention. A few queries take a decoding shader, and many a tiled one. A long KV cache is
// split over workgroups, and a second dispatch merges their partial results.
#include "device/jobs/attention.h"

#include "device/gpu/dispatch.h"

enum {
  // A place has a column, a row, a head of a group and then the batch axes.
  FIRST_BATCH_AXIS = 3,
  // The decoding shader's limits.
  FEW_ROWS = 16,
  DECODED_HEAD_SIZE = 256,
  // The tiled shader's.
  TILE = 32,
  MOST_PANELS = 4,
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
  const size_t values[] = {sizes->heads, sizes->group,     sizes->queries,
                           sizes->keys,  sizes->head_size, sizes->value_size};
  static const char *const names[] = {"heads", "group",     "queries",
                                      "keys",  "head_size", "value_size"};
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

// Adds the new rows of so many tokens, and rotates the queries into `rotated`, if the job has
// those.
static bool prepare(const ln_attention_job *job, size_t tokens, ln_tensor *rotated) {
  const ln_attention_sizes *sizes = &job->sizes;
  ln_dispatch dispatch;
  begin(&dispatch, "attention_prepare", sizes);
  bind_inputs(&dispatch, job);
  bind_stack(&dispatch, "y", "y_heads", (ln_stack){rotated}, sizes->heads, LN_WRITE | LN_VECTORS);
  uint64_t quads = ln_ceil_div(ln_max(sizes->head_size, sizes->value_size), 4);
  return ln_dispatch_run(&dispatch, (quads * sizes->heads * tokens + 63) / 64);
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
  size_t splits, split_keys;
} attention_plan;

static size_t keys_within(ln_attention_window reach) {
  enum { ALL = 1 << 29 };
  return reach.limited ? ln_min(reach.keys, ALL) : ALL;
}

// Begins a shader that includes shaders/attention/attention_rows.wgsl.
static void begin_rows(ln_dispatch *dispatch, const char *shader, const attention_plan *plan,
                       bool makes_results) {
  const ln_attention_job *job = plan->job;
  const ln_attention_settings *settings = &job->settings;
  begin(dispatch, shader, &job->sizes);
  const size_t values[] = {job->span.keys,
                           job->span.position,
                           keys_within(settings->before),
                           keys_within(settings->after),
                           settings->scores_stage,
                           settings->zero_rows,
                           plan->splits,
                           plan->split_keys,
                           job->scores_shape.dims[1],
                           job->sinks ? job->sinks->count : 0};
  static const char *const names[] = {"unpadded",     "position",  "before", "after",
                                      "stage",        "zero_rows", "splits", "split_keys",
                                      "sample_heads", "sink_count"};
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

// A second dispatch pays only where a few workgroups would each read a long cache.
static void plan_splits(attention_plan *plan, uint64_t workgroups) {
  enum { LONG_CACHE = 128 * 1024, ENOUGH_WORKGROUPS = 256, MOST_SPLITS = 64, KEY_MULTIPLE = 128 };
  const ln_attention_sizes *sizes = &plan->job->sizes;
  size_t splits = 1;
  if (sizes->value_size &&
      (uint64_t)sizes->keys * (sizes->head_size + sizes->value_size) > LONG_CACHE &&
      workgroups <= ENOUGH_WORKGROUPS / 4) {
    splits = ln_min(ENOUGH_WORKGROUPS / (size_t)workgroups, MOST_SPLITS);
  }
  size_t keys = ln_max(sizes->keys, 1);
  plan->split_keys = ln_round_up(ln_ceil_div(keys, splits), KEY_MULTIPLE);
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
  const ln_attention_sizes *sizes = &job->sizes;
  size_t rows = sizes->queries * sizes->group, groups = sizes->heads / sizes->group;
  bool decodes =
      rows <= FEW_ROWS && ln_max(sizes->head_size, sizes->value_size) <= DECODED_HEAD_SIZE;
  size_t row_quads = rows > 4 && sizes->head_size <= DECODED_HEAD_SIZE / 2 ? 2 : 1;
  size_t all_panels = ln_max(ln_ceil_div(sizes->value_size, TILE), 1);
  size_t slabs = decodes ? 1 : ln_ceil_div(all_panels, MOST_PANELS);
  size_t blocks = ln_ceil_div(rows, decodes ? 4 * row_quads : TILE);
  uint64_t workgroups = (uint64_t)groups * blocks * slabs;
  plan_splits(&plan, workgroups);
  bool merges = plan.splits > 1;

  // One pass binds the three inputs, the results and the two added tensors, and then these.
  size_t bindings = 6 + 2 * !!job->rotation + job->settings.mask_count + !!plan.spans +
                    !!job->stacks[LN_SCORES].tensor + (job->sinks && !merges);
  if (job->new_kv[0] && !job->new_kv[0]->shape.dims[2]) job->new_kv[0] = job->new_kv[1] = NULL;
  bool appends_itself = decodes && blocks == 1 && bindings <= LN_MOST_BINDINGS;
  if (job->new_kv[0] && !appends_itself && !prepare_apart(call, job)) return false;

  ln_name_kernel(call, decodes  ? merges ? "decode, split" : "decode"
                       : merges ? "tiles, split"
                                : "tiles");
  ln_dispatch dispatch;
  begin_rows(&dispatch, decodes ? "attention_decode" : "attention_tiles", &plan, !merges);
  ln_dispatch_constant(&dispatch, decodes ? "ROW_QUADS" : "PANELS",
                       decodes ? row_quads : ln_ceil_div(all_panels, slabs));
  ln_dispatch_int(&dispatch, "slabs", slabs);
  bind_inputs(&dispatch, job);
  bind_scoring(&dispatch, job);
  ln_dispatch_work(&dispatch,
                   (uint64_t)groups * rows * sizes->keys * (sizes->head_size + sizes->value_size));
  if (!merges) return ln_dispatch_run(&dispatch, workgroups);

  const ln_tensor *parts =
      ln_temporary(call, LN_FLOAT32,
                   LN_SHAPE(groups * rows, plan.splits, ln_round_up(sizes->value_size, 4) + 4));
  if (!parts) return false;
  ln_dispatch_bind(&dispatch, "parts", parts, LN_WRITE | LN_VECTORS);
  if (!ln_dispatch_run(&dispatch, workgroups * plan.splits)) return false;
  begin_rows(&dispatch, "attention_merge", &plan, true);
  ln_dispatch_bind(&dispatch, "parts", parts, LN_VECTORS);
  return ln_dispatch_run(&dispatch, (uint64_t)groups * ln_ceil_div(rows, 4));
}
