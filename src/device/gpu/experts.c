// A mixture of experts on the GPU. One dispatch routes the tokens, each (token, expert) pair is
// then a row of a grouped matmul, and a last dispatch sums the weighted results. With many tokens
// the pairs are first sorted by expert, so that tiles share weights.
#include "device/jobs/experts.h"

#include "device/gpu/matmul.h"

// What the memory of a workgroup holds in those shaders.
enum { MOST_EXPERTS = 2048 };

// Lists the choices by expert, in batches of `rows` that are filled up with -1.
static ln_tensor *sort_choices(ln_call *call, const ln_grouped_matmul_job *job, size_t rows) {
  size_t count = job->choices->count, experts = job->layer.experts;
  ln_tensor *sorted = ln_temporary(call, LN_INT32, LN_SHAPE(count / rows + experts, rows));
  if (!sorted) return NULL;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "sort_choices");
  ln_dispatch_int(&dispatch, "count", (int64_t)count);
  ln_dispatch_int(&dispatch, "experts", (int64_t)experts);
  ln_dispatch_int(&dispatch, "rows", (int64_t)rows);
  ln_dispatch_int(&dispatch, "places", (int64_t)sorted->count);
  ln_dispatch_bind(&dispatch, "choices", job->choices, LN_READ);
  ln_dispatch_bind(&dispatch, "sorted", sorted, LN_WRITE);
  return ln_dispatch_run(&dispatch, 1) ? sorted : NULL;
}

// How many weights of a column the n-bit matmul kernels can take at a time, or 0 if they cannot
// read this layer.
static size_t unit_of(const ln_expert_layer *layer) {
  enum { WORD_BITS = 32, VEC4_BITS = 128 };
  if (!layer->bits || 8 % layer->bits || (layer->zeros && layer->zeros->shape.rank == 2)) return 0;
  size_t unit = VEC4_BITS / layer->bits;
  if (layer->blocks > 1) unit = ln_min(unit, layer->block_size);
  return layer->k % unit == 0 && unit * layer->bits >= WORD_BITS ? unit : 0;
}

static void bind_weights(ln_dispatch *dispatch, const ln_expert_layer *layer, bool along_k,
                         bool is_tiled) {
  size_t unit_words = unit_of(layer) * layer->bits / 32;
  bool has_vec4s =
      layer->bits ? unit_words == 4 && !is_tiled : (along_k ? layer->k : layer->n) % 4 == 0;
  ln_dispatch_constant(dispatch, "B_ALONG_K", along_k);
  ln_dispatch_constant(dispatch, "BITS", layer->bits);
  ln_dispatch_constant(dispatch, "WHOLE_WORDS", unit_words != 0);
  ln_dispatch_constant(dispatch, "UNIT_WORDS", unit_words);
  ln_dispatch_int(dispatch, "column_words", (int64_t)((uint64_t)layer->k * layer->bits / 32));
  ln_dispatch_bind(dispatch, "b", layer->weights,
                   (layer->bits ? LN_AS_WORDS : LN_READ) | (has_vec4s ? LN_VECTORS : LN_READ));
  if (layer->bias) ln_dispatch_bind(dispatch, "bias", layer->bias, LN_READ);
  if (!layer->bits) return;
  ln_dispatch_int(dispatch, "blocks", (int64_t)layer->blocks);
  ln_dispatch_int(dispatch, "block_log",
                  layer->blocks > 1 ? __builtin_ctzl(layer->block_size) : 31);
  ln_dispatch_bind(dispatch, "scales", layer->scales, LN_READ);
  if (!layer->zeros) return;
  ln_dispatch_int(dispatch, "zeros_by_column", layer->zeros->shape.rank == 2);
  ln_dispatch_bind(dispatch, "zeros", layer->zeros, LN_READ);
}

// With so many rows for each expert, reading its weights once pays for tiles that are part empty.
enum { MANY_ROWS = 12, BATCH_ROWS = 64 };

static bool is_worth_sorting(size_t choices, size_t experts) {
  return choices / MANY_ROWS >= experts && experts <= MOST_EXPERTS;
}

// The temporaries are a row of results for each choice, and the sorted choices.
static bool supports_layer(const ln_expert_layer *layer, size_t choices) {
  if (!layer->k || !layer->experts) return false;
  uint64_t sorted =
      is_worth_sorting(choices, layer->experts) ? choices + layer->experts * BATCH_ROWS : 0;
  return (!layer->bits || ln_gpu_can_reach(layer->weights, sizeof(uint32_t))) &&
         ln_gpu_can_bind(&(ln_bindings){
             .read = {layer->weights, layer->scales, layer->zeros, layer->bias},
             .temporary_bytes = ln_larger((uint64_t)choices * layer->n, sorted) * sizeof(float)});
}

bool ln_gpu_supports_grouped_matmul(const ln_grouped_matmul_job *job) {
  return job->y->type == LN_FLOAT32 && supports_layer(&job->layer, job->choices->count) &&
         ln_gpu_can_bind(&(ln_bindings){.written = {job->y}, .read = {job->x, job->choices}});
}

bool ln_gpu_grouped_matmul(ln_call *call, const ln_grouped_matmul_job *job) {

  const ln_expert_layer *layer = &job->layer;
  size_t count = job->choices->count, n = layer->n, k = layer->k;

  bool sorts = is_worth_sorting(count, layer->experts);
  const ln_tensor *sorted = sorts ? sort_choices(call, job, BATCH_ROWS) : NULL;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "grouped_matmul");
  ln_dispatch_constant(&dispatch, "BATCHES_DIFFER", sorts);
  ln_dispatch_int(&dispatch, "experts", (int64_t)layer->experts);
  ln_dispatch_int(&dispatch, "choices_per_row", (int64_t)(count / (job->x->count / k)));
  ln_dispatch_bind(&dispatch, "y", job->y, n % 4 ? LN_WRITE : LN_WRITE | LN_VECTORS);
  ln_dispatch_bind(&dispatch, "a", job->x, k % 4 ? LN_READ : LN_VECTORS);
  ln_dispatch_bind(&dispatch, "choices", job->choices, LN_READ);
  bind_weights(&dispatch, layer, !job->is_by_rows, sorts);
  if (!layer->bits) ln_dispatch_check(&dispatch, LN_NO_SUCH_GROUP, layer->experts);
  ln_name_kernel(call, sorts ? "tiles" : "rows");
  if (!sorted)
    return ln_dispatch_rows(&dispatch, count, 1, n, k, ln_max(unit_of(layer), 4), !job->is_by_rows);
  ln_dispatch_bind(&dispatch, "sorted", sorted, LN_READ);
  return ln_dispatch_tiles(&dispatch, sorted->shape.dims[0], BATCH_ROWS, n, k);
}

// A row for each choice, from one for each choice or for each token.
static ln_tensor *through(ln_call *call, const ln_expert_layer *layer, ln_tensor *x,
                          ln_tensor *choices) {
  ln_grouped_matmul_job job = {
      .layer = *layer,
      .x = x,
      .choices = choices,
      .y = ln_temporary(call, LN_FLOAT32, LN_SHAPE(choices->count, layer->n))};
  return !ln_failed() && ln_gpu_grouped_matmul(call, &job) ? job.y : NULL;
}

// x after the stages, times the factor if there is one.
static ln_tensor *staged(ln_call *call, ln_tensor *x, ln_stages stages, ln_tensor *factor) {
  ln_stage list[3] = {0};
  for (size_t i = 0; i < stages.count; i++) list[i] = stages.stages[i];
  list[stages.count].kind = LN_STAGE_MUL;
  stages = (ln_stages){list, stages.count + (factor != NULL)};
  if (ln_failed() || !stages.count) return x;
  x = ln_apply_stages(call, (ln_tensor *[]){x, factor}, stages);
  return x ? ln_as_dense(call, x) : NULL;
}

static ln_tensor *activate(ln_call *call, const ln_experts_job *job, ln_tensor *choices) {
  ln_tensor *inner = through(call, &job->fc1, job->x, choices), *factor = NULL;
  if (job->gating == LN_GATED_SEPARATE) {
    factor = through(call, &job->fc3, job->x, choices);
  } else if (inner && job->gating != LN_UNGATED) {
    ptrdiff_t width = (ptrdiff_t)job->fc2.k, step = job->gating == LN_GATED_CONCATENATED ? 1 : 2;
    const ln_shape *shape = LN_SHAPE(choices->count, job->fc2.k);
    const ptrdiff_t strides[] = {2 * width, step};
    factor = ln_hold(call, ln_tensor_view(inner, shape, strides, step == 1 ? width : 1));
    inner = ln_hold(call, ln_tensor_view(inner, shape, strides, 0));
  }
  if (factor) factor = staged(call, factor, job->factor_stages, NULL);
  return staged(call, inner, job->activation, factor);
}

static void begin_routing(ln_dispatch *dispatch, const char *shader, const ln_experts_job *job) {
  ln_dispatch_begin(dispatch, shader);
  ln_dispatch_int(dispatch, "tokens", (int64_t)job->tokens);
  ln_dispatch_int(dispatch, "experts", (int64_t)job->experts);
  ln_dispatch_int(dispatch, "chosen", (int64_t)job->top_k);
  ln_dispatch_int(dispatch, "size", (int64_t)job->fc2.n);
}

bool ln_gpu_supports_experts(const ln_experts_job *job) {
  size_t choices = job->tokens * job->top_k;
  return job->experts <= MOST_EXPERTS && supports_layer(&job->fc1, choices) &&
         supports_layer(&job->fc2, choices) &&
         (job->gating != LN_GATED_SEPARATE || supports_layer(&job->fc3, choices)) &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {job->y}, .read = {job->x, job->scores, job->weights}});
}

bool ln_gpu_experts(ln_call *call, const ln_experts_job *job) {
  enum { WORKGROUP_SIZE = 64 };

  ln_tensor *choices = ln_temporary(call, LN_INT32, LN_SHAPE(job->tokens, job->top_k));
  ln_tensor *shares = ln_temporary(call, LN_FLOAT32, LN_SHAPE(job->tokens, job->top_k));
  if (!choices || !shares) return false;
  ln_dispatch dispatch;
  begin_routing(&dispatch, "route", job);
  ln_dispatch_constant(&dispatch, "EXPERT_VEC4S", ln_ceil_div(job->experts, 4));
  ln_dispatch_constant(&dispatch, "SPARSE_MIXER", job->routing == LN_ROUTE_SPARSE_MIXER);
  ln_dispatch_int(&dispatch, "normalizes", job->normalizes);
  ln_dispatch_bind(&dispatch, "scores", job->scores, LN_READ);
  if (job->weights) ln_dispatch_bind(&dispatch, "given", job->weights, LN_READ);
  ln_dispatch_bind(&dispatch, "choices", choices, LN_WRITE);
  ln_dispatch_bind(&dispatch, "shares", shares, LN_WRITE);
  if (!ln_dispatch_run(&dispatch, job->tokens)) return false;

  const ln_tensor *results = through(call, &job->fc2, activate(call, job, choices), choices);
  if (!results) return false;
  begin_routing(&dispatch, "mix_results", job);
  ln_dispatch_bind(&dispatch, "results", results, LN_READ);
  ln_dispatch_bind(&dispatch, "shares", shares, LN_READ);
  ln_dispatch_bind(&dispatch, "y", job->y, LN_WRITE);
  return ln_dispatch_run(&dispatch, ln_ceil_div(job->y->count, WORKGROUP_SIZE));
}

// The shaders read a layer as models store it.
ln_tensor *ln_gpu_pack_experts(ln_call *call, const ln_pack_experts_job *job) {
  (void)call;
  (void)job;
  return NULL;
}
