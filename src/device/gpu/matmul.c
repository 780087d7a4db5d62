// Matmuls on the GPU, with float, 8-bit or block-quantised weights. Up to eight rows take a GEMV
// shader, and more take tiles in workgroup memory. Weights too large for one binding go by ranges
// of columns.
#include "device/gpu/matmul.h"

static bool run_sized(ln_dispatch *dispatch, size_t batches, size_t m, size_t n, size_t k,
                      size_t rows, size_t columns) {
  ln_dispatch_int(dispatch, "batches", (int64_t)batches);
  ln_dispatch_int(dispatch, "m", (int64_t)m);
  ln_dispatch_int(dispatch, "n", (int64_t)n);
  ln_dispatch_int(dispatch, "k", (int64_t)k);
  ln_dispatch_work(dispatch, (uint64_t)batches * m * n * k);
  size_t down = ln_ceil_div(m, rows), across = ln_ceil_div(n, columns);
  ln_dispatch_int(dispatch, "down", (int64_t)down);
  ln_dispatch_int(dispatch, "across", (int64_t)across);
  return ln_dispatch_run(dispatch, (uint64_t)batches * down * across);
}

bool ln_dispatch_tiles(ln_dispatch *dispatch, size_t batches, size_t m, size_t n, size_t k) {
  // With fewer large tiles than this, much of a GPU would be idle. Small ones also split k.
  enum { ENOUGH_TILES = 96, LARGE = 64, SMALL = 32 };
  bool is_large = (uint64_t)batches * m * n >= (uint64_t)ENOUGH_TILES * LARGE * LARGE;
  bool is_deep = ln_tuning.workgroup_bytes >= LN_DEEP_SLAB_BYTES;
  // Narrow tiles load more for each multiply-add, so they must spare an eighth of the columns.
  bool is_wide = is_large && ln_round_up(n, LARGE) - ln_round_up(n, SMALL) <= n / 8;
  size_t rows = is_large ? LARGE : SMALL, columns = is_wide ? LARGE : SMALL;
  size_t step = (is_large ? 8 : 16) << is_deep;
  ln_dispatch_constant(dispatch, "TILE_ROWS", rows);
  ln_dispatch_constant(dispatch, "TILE_COLUMNS", columns);
  ln_dispatch_constant(dispatch, "ROWS_EACH", is_large ? 8 : 4);
  ln_dispatch_constant(dispatch, "STEP", step);
  ln_dispatch_constant(dispatch, "SPLITS_K", !is_large);
  ln_dispatch_constant(dispatch, "SLICES", is_large ? 1 : step / 8);
  return run_sized(dispatch, batches, m, n, k, rows, columns);
}

bool ln_dispatch_rows(ln_dispatch *dispatch, size_t batches, size_t m, size_t n, size_t k,
                      size_t unit, bool along_k) {
  enum { INVOCATIONS = 128, ENOUGH_INVOCATIONS = 32 * 1024, SEVERAL_ROWS = 4 };
  // Neighbours that read one stretch of B cover about 64 along k, or 32 along its rows.
  size_t rows = m > 1 ? SEVERAL_ROWS : 1, units = ln_max(ln_ceil_div(k, unit), 1);
  size_t lanes = along_k ? ln_max(64 / unit, 8) : SEVERAL_ROWS, most = along_k ? 64 : 32;
  while (lanes < most && batches * n / 4 < ENOUGH_INVOCATIONS / lanes) lanes *= 2;
  // The fewest lanes that take no more turns, so that few are idle in the last.
  lanes = ln_max(ln_ceil_div(units, ln_ceil_div(units, lanes)), SEVERAL_ROWS);
  ln_dispatch_constant(dispatch, "ROWS", rows);
  ln_dispatch_int(dispatch, "lanes", (int64_t)lanes);
  ln_dispatch_int(dispatch, "vec4s", (int64_t)(INVOCATIONS / lanes));
  return run_sized(dispatch, batches, m, n, k, rows, INVOCATIONS / lanes * 4);
}

// ---- The jobs

typedef struct {
  const ln_matmul_plan *plan;
  const ln_tensor *result;
  const ln_chain *chain;
  const ln_tensor *scales, *zeros;
  const ln_nbits_job *nbits; // or NULL
  const ln_tensor *a_scales; // if A has been rounded to int8
  ln_type b_type;            // as it is bound
  size_t pair_bytes;         // of two of B's columns, if B is one column after another
} matmul_operands;

enum { FEW_ROWS = 8, VEC4_BITS = 128, INT8_BLOCK = 32, INT8_TILE = 64 };

// How many weights an invocation of the GEMV takes at a time: a vec4 of words, or a smaller block.
static size_t unit_of(const ln_nbits_job *job) {
  return job->codebook || job->block_of ? 4 : ln_min(job->block_size, VEC4_BITS / job->bits);
}

static void describe_nbits(ln_dispatch *dispatch, const ln_nbits_job *job) {
  ln_dispatch_constant(dispatch, "BITS", job->bits);
  ln_dispatch_constant(dispatch, "GATED", job->is_gated);
  ln_dispatch_constant(dispatch, "UNIT_WORDS", ln_ceil_div(unit_of(job) * job->bits, 32));
  ln_dispatch_constant(dispatch, "ENDS_WITHIN_UNIT", job->k % unit_of(job) != 0);
  ln_dispatch_constant(dispatch, "CODEBOOK", job->codebook != NULL);
  ln_dispatch_constant(dispatch, "WHOLE_WORDS", !job->codebook && !job->block_of);
  ln_dispatch_int(dispatch, "blocks", (int64_t)ln_ceil_div(job->k, job->block_size));
  ln_dispatch_int(dispatch, "block_log", __builtin_ctzl(job->block_size));
  ln_dispatch_int(dispatch, "column_words", (int64_t)(job->weights->count / job->n / 4));
  if (job->codebook) ln_dispatch_bind(dispatch, "codebook", job->codebook, LN_READ);
  if (job->block_of) ln_dispatch_bind(dispatch, "block_of", job->block_of, LN_READ);
}

// `b` starts at the first of these columns.
static bool multiply_columns(ln_call *call, const matmul_operands *job, const ln_tensor *b,
                             size_t first, size_t count) {
  const ln_matmul_plan *p = job->plan;
  bool along_k = p->b.column_stride != 1 || p->b.row_stride == 1 || job->scales;
  ln_walk walk = {
      2,
      {1, 1},
      {{p->a.column_stride, p->a.row_stride},
       {along_k ? p->b.row_stride : 1, along_k ? p->b.column_stride : p->b.row_stride}}};
  for (size_t i = p->batch.rank; p->batch_count > 1 && i--;) {
    if (p->batch.dims[i] == 1) continue;

    walk.strides[0][walk.rank] = p->a.batch_strides[i];
    walk.strides[1][walk.rank] = p->b.batch_strides[i];
    walk.dims[walk.rank++] = p->batch.dims[i];
  }
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "matmul");
  ln_dispatch_constant(&dispatch, "B_ALONG_K", along_k);
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_int(&dispatch, "first_column", (int64_t)first);
  ln_dispatch_int(&dispatch, "width", (int64_t)p->n);
  bool writes_vec4s = p->n % 4 == 0 && !(job->nbits && job->nbits->is_gated);
  ln_dispatch_bind(&dispatch, "y", job->result, writes_vec4s ? LN_WRITE | LN_VECTORS : LN_WRITE);
  ln_dispatch_bind_strided(&dispatch, "a", p->a.tensor, LN_VECTORS, walk.strides[0]);
  if (job->scales) ln_dispatch_bind(&dispatch, "scales", job->scales, LN_READ);
  if (job->zeros) ln_dispatch_bind(&dispatch, "zeros", job->zeros, LN_READ);
  if (job->nbits) {
    bool reads_units = p->m <= FEW_ROWS || job->a_scales;
    bool reads_vec4s = reads_units && unit_of(job->nbits) * job->nbits->bits == VEC4_BITS;
    ln_dispatch_bind(&dispatch, "b", b, reads_vec4s ? LN_VECTORS : LN_READ);
    describe_nbits(&dispatch, job->nbits);
  } else {
    ln_dispatch_bind_strided(&dispatch, "b", b, LN_VECTORS, walk.strides[1]);
    ln_dispatch_int(&dispatch, "scale_step", job->scales && job->scales->count > 1);
    ln_dispatch_int(&dispatch, "zero_step", job->zeros && job->zeros->count > 1);
  }
  ln_dispatch_chain(&dispatch, job->chain);
  if (job->a_scales) {
    ln_name_kernel(call, "int8 tiles");
    ln_dispatch_constant(&dispatch, "INT8_ACTIVATIONS", true);
    ln_dispatch_constant(&dispatch, "BYTE_DOTS", true);
    ln_dispatch_bind(&dispatch, "a_scales", job->a_scales, LN_READ);
    return run_sized(&dispatch, 1, p->m, count, p->k, INT8_TILE, INT8_TILE);
  }
  ln_name_kernel(call, p->m > FEW_ROWS ? "tiles" : "rows");
  return p->m > FEW_ROWS ? ln_dispatch_tiles(&dispatch, p->batch_count, p->m, count, p->k)
                         : ln_dispatch_rows(&dispatch, p->batch_count, p->m, count, p->k,
                                            job->nbits ? unit_of(job->nbits) : 4, along_k);
}

// The most bytes of B that a dispatch binds, wherever they start.
static size_t range_bytes(void) { return ln_gpu.binding_bytes - LN_BINDING_ALIGNMENT; }

// Whether B can be bound whole, or else at least four columns at a time.
static bool can_bind_columns(const ln_tensor *b, ln_type type, size_t pair_bytes) {
  return ln_gpu_can_reach(b, ln_type_size(type)) &&
         (ln_reach_of_tensor(b).end <= (int64_t)range_bytes() || pair_bytes <= range_bytes() / 2);
}

// One dispatch, or one for each range of columns if B is more than can be bound at once.
static bool multiply(ln_call *call, const matmul_operands *job) {

  const ln_matmul_plan *p = job->plan;
  const ln_tensor *b = p->b.tensor;
  if (!job->result->count) return true;

  if (!job->pair_bytes) return multiply_columns(call, job, b, 0, p->n);
  size_t bytes = (size_t)ln_reach_of_tensor(b).end, room = range_bytes();
  size_t width = bytes <= room ? p->n : room / job->pair_bytes / 2 * 4;
  for (size_t first = 0; first < p->n; first += width) {
    size_t start = first / 2 * job->pair_bytes;
    ln_tensor part = *b;
    part.type = job->b_type;
    part.layout = LN_DENSE;
    part.shape.rank = 1;
    part.shape.dims[0] = ln_min(bytes - start, room) / ln_type_size(part.type);
    ln_tensor_advance(&part, (ptrdiff_t)(start / ln_type_size(part.type)));
    if (!multiply_columns(call, job, &part, first, ln_min(width, p->n - first))) return false;
  }
  return true;
}

static size_t pair_bytes_of(const ln_matmul_plan *p) {
  bool by_column =
      p->k && p->batch_count == 1 && p->b.row_stride == 1 && p->b.column_stride >= (ptrdiff_t)p->k;
  return by_column ? ln_size_mul((size_t)p->b.column_stride, 2 * ln_type_size(p->b.tensor->type))
                   : 0;
}

bool ln_gpu_supports_matmul(const ln_matmul_job *job) {
  const ln_matmul_plan *p = job->plan;
  const ln_tensor *b = p->b.tensor;
  if (!job->result->count) return true;
  size_t pair_bytes = pair_bytes_of(p);
  return job->result->type == LN_FLOAT32 && ln_gpu_can_batch(p) &&
         (!pair_bytes || can_bind_columns(b, b->type, pair_bytes)) &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {job->result},
                            .read = {p->a.tensor, pair_bytes ? NULL : b, job->scales, job->zeros},
                            .chain = job->chain,
                            .others = pair_bytes > 0});
}

bool ln_gpu_matmul(ln_call *call, const ln_matmul_job *job) {
  const ln_matmul_plan *p = job->plan;

  return multiply(call, &(matmul_operands){.plan = p,
                                           .result = job->result,
                                           .chain = job->chain,
                                           .scales = job->scales,
                                           .zeros = job->zeros,
                                           .b_type = p->b.tensor->type,
                                           .pair_bytes = pair_bytes_of(p)});
}

// The type that the weights are bound as.
static ln_type word_type(const ln_nbits_job *job) { return job->codebook ? LN_UINT8 : LN_UINT32; }

static size_t packed_pair_bytes(const ln_nbits_job *job) {
  return job->codebook ? job->k : job->weights->count / job->n * 2;
}

// `others` counts the weights, and A's scales if it has any.
static bool can_bind_nbits(const ln_nbits_job *job, size_t others) {
  return ln_gpu_can_bind(
      &(ln_bindings){.written = {job->result},
                     .read = {job->a, job->scales, job->zeros, job->codebook, job->block_of},
                     .chain = job->chain,
                     .others = others,
                     .temporary_bytes = job->zeros && job->zeros->type != LN_UINT8
                                            ? (uint64_t)job->zeros->count * sizeof(float)
                                            : 0});
}

bool ln_gpu_supports_nbits(const ln_nbits_job *job) {
  if (!job->result->count) return true;
  return job->k && can_bind_columns(job->weights, word_type(job), packed_pair_bytes(job)) &&
         can_bind_nbits(job, 1);
}

// Rounding A takes a dispatch of its own, which a full tile of rows repays.
static bool should_round_to_int8(const ln_nbits_job *job, size_t rows) {
  return job->may_quantize && ln_tuning.uses_packed_dots && rows >= INT8_TILE && job->bits == 4 &&
         unit_of(job) == INT8_BLOCK && job->k % INT8_BLOCK == 0 &&
         (!job->zeros || job->zeros->type == LN_UINT8) && can_bind_nbits(job, 2);
}

// Replaces the plan's A with its int8 form, and returns the scales.
static ln_tensor *round_to_int8(ln_call *call, ln_matmul_plan *plan) {
  enum { WORKGROUP_SIZE = 64 };
  size_t blocks = plan->m * (plan->k / INT8_BLOCK);
  ln_tensor *rounded = ln_temporary(call, LN_UINT32, LN_SHAPE(blocks, INT8_BLOCK / 4));
  ln_tensor *scales = ln_temporary(call, LN_FLOAT32, LN_SHAPE(blocks));
  if (!rounded || !scales) return NULL;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "quantize_activations");
  ln_dispatch_int(&dispatch, "m", (int64_t)plan->m);
  ln_dispatch_int(&dispatch, "k", (int64_t)plan->k);
  ln_dispatch_bind(&dispatch, "a", plan->a.tensor, LN_VECTORS);
  ln_dispatch_bind(&dispatch, "y", rounded, LN_WRITE | LN_VECTORS);
  ln_dispatch_bind(&dispatch, "scales", scales, LN_WRITE);
  plan->a.tensor = rounded;
  return ln_dispatch_run(&dispatch, ln_ceil_div(blocks, WORKGROUP_SIZE)) ? scales : NULL;
}

bool ln_gpu_nbits(ln_call *call, const ln_nbits_job *job) {
  if (!job->result->count) return true;
  ln_tensor *zeros = job->zeros;
  if (zeros && !ln_type_in(zeros->type, LN_FLOATS | LN_TYPE(UINT8)) &&
      !(zeros = ln_as_type(call, zeros, LN_FLOAT32)))
    return false;
  ln_matmul_plan plan = {.m = job->a->count / job->k,
                         .n = job->n,
                         .k = job->k,
                         .batch_count = 1,
                         .a = {job->a, .row_stride = (ptrdiff_t)job->k, .column_stride = 1},
                         .b = {job->weights}};
  const ln_tensor *a_scales = NULL;
  if (should_round_to_int8(job, plan.m) && !(a_scales = round_to_int8(call, &plan))) return false;
  return multiply(call, &(matmul_operands){.plan = &plan,
                                           .a_scales = a_scales,
                                           .result = job->result,
                                           .chain = job->chain,
                                           .scales = job->scales,
                                           .zeros = zeros,
                                           .nbits = job,
                                           .b_type = word_type(job),
                                           .pair_bytes = packed_pair_bytes(job)});
}

// Column after column: a row kernel then has many workgroups, and a range of columns is a binding.
ln_tensor *ln_gpu_pack_matrix(ln_call *call, const ln_pack_matrix_job *job) {
  (void)call;
  return ln_copy_in_order(job->weight, (size_t[]){!job->transposed, job->transposed});
}

ln_tensor *ln_gpu_pack_nbits(ln_call *call, const ln_pack_nbits_job *job) {
  (void)call;
  return ln_type_in(job->tensor->type, LN_HALF_FLOATS) ? ln_copy_in_order(job->tensor, NULL) : NULL;
}
