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
  return ln_dispatch_run(dispatch,
                         (uint64_t)batches * ln_ceil_div(m, rows) * ln_ceil_div(n, columns));
}

bool ln_dispatch_tiles(ln_dispatch *dispatch, size_t batches, size_t m, size_t n, size_t k) {
  // With fewer large tiles than this, much of a GPU would be idle. Small ones also share out k.
  enum { ENOUGH_TILES = 96, LARGE = 64, SMALL = 32 };
  bool is_large = batches * m * n >= (size_t)ENOUGH_TILES * LARGE * LARGE;
  size_t columns = is_large && n > SMALL ? LARGE : SMALL;
  size_t rows = is_large ? (size_t)LARGE * LARGE / columns : SMALL;
  ln_dispatch_constant(dispatch, "TILE_ROWS", rows);
  ln_dispatch_constant(dispatch, "TILE_COLUMNS", columns);
  ln_dispatch_constant(dispatch, "ROW_BLOCKS", is_large ? 2 : 1);
  ln_dispatch_constant(dispatch, "SLICES", is_large ? 1 : 4);
  return run_sized(dispatch, batches, m, n, k, rows, columns);
}

bool ln_dispatch_rows(ln_dispatch *dispatch, size_t batches, size_t m, size_t n, size_t k,
                      size_t unit, bool along_k) {
  enum { INVOCATIONS = 128, ENOUGH_INVOCATIONS = 32 * 1024, SEVERAL_ROWS = 4 };
  // Neighbours that read one stretch of B are at least 16 along k, or 8 along its rows.
  size_t rows = m > 1 ? SEVERAL_ROWS : 1, lanes = along_k ? 16 : SEVERAL_ROWS;
  size_t most = along_k ? INVOCATIONS : INVOCATIONS / 8;
  while (lanes < most && lanes * unit < k && batches * n / 4 < ENOUGH_INVOCATIONS / lanes)
    lanes *= 2;
  ln_dispatch_constant(dispatch, "ROWS", rows);
  ln_dispatch_constant(dispatch, "SUBGROUPS", ln_tuning.uses_subgroups);
  ln_dispatch_int(dispatch, "lanes", (int64_t)lanes);
  return run_sized(dispatch, batches, m, n, k, rows, INVOCATIONS / lanes * 4);
}

// ---- The jobs

typedef struct {
  const ln_matmul_plan *plan;
  const ln_tensor *result;
  const ln_chain *chain;
  const ln_tensor *scales, *zeros;
  const ln_nbits_job *nbits; // or NULL
  ln_type b_type;            // as it is bound
  size_t pair_bytes;         // of two of B's columns, if B is one column after another
} matmul_operands;

static void describe_nbits(ln_dispatch *dispatch, const ln_nbits_job *job) {
  ln_dispatch_constant(dispatch, "BITS", job->bits);
  ln_dispatch_constant(dispatch, "WIDE_FIELDS", job->bits == 8);
  ln_dispatch_constant(dispatch, "CODEBOOK", job->codebook != NULL);
  ln_dispatch_constant(dispatch, "WHOLE_WORDS", !job->codebook && !job->block_of);
  ln_dispatch_int(dispatch, "blocks", (int64_t)ln_ceil_div(job->k, job->block_size));
  ln_dispatch_int(dispatch, "block_log", __builtin_ctzl(job->block_size));
  if (job->codebook) ln_dispatch_bind(dispatch, "codebook", job->codebook, LN_READ);
  if (job->block_of) ln_dispatch_bind(dispatch, "block_of", job->block_of, LN_READ);
}

// `b` starts at the first of these columns.
static bool multiply_columns(ln_call *call, const matmul_operands *job, const ln_tensor *b,
                             size_t first, size_t count) {
  enum { FEW_ROWS = 8 };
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
  ln_dispatch_bind(&dispatch, "y", job->result, p->n % 4 ? LN_WRITE : LN_WRITE | LN_VECTORS);
  ln_dispatch_bind_strided(&dispatch, "a", p->a.tensor, LN_VECTORS, walk.strides[0]);
  if (job->scales) ln_dispatch_bind(&dispatch, "scales", job->scales, LN_READ);
  if (job->zeros) ln_dispatch_bind(&dispatch, "zeros", job->zeros, LN_READ);
  if (job->nbits) {
    ln_dispatch_bind(&dispatch, "b", b, job->nbits->bits == 8 ? LN_VECTORS : LN_READ);
    describe_nbits(&dispatch, job->nbits);
  } else {
    ln_dispatch_bind_strided(&dispatch, "b", b, LN_VECTORS, walk.strides[1]);
    ln_dispatch_int(&dispatch, "scale_step", job->scales && job->scales->count > 1);
    ln_dispatch_int(&dispatch, "zero_step", job->zeros && job->zeros->count > 1);
  }
  ln_dispatch_chain(&dispatch, job->chain);
  ln_name_kernel(call, p->m > FEW_ROWS ? "tiles" : "rows");
  return p->m > FEW_ROWS ? ln_dispatch_tiles(&dispatch, p->batch_count, p->m, count, p->k)
                         : ln_dispatch_rows(&dispatch, p->batch_count, p->m, count, p->k,
                                            job->nbits ? 16 : 4, along_k);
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

// The type that the weights are bound as, so that sixteen are one load.
static ln_type word_type(const ln_nbits_job *job) {
  return job->codebook ? LN_UINT8 : job->bits == 4 ? LN_UINT64 : LN_UINT32;
}

static size_t packed_pair_bytes(const ln_nbits_job *job) {
  return job->codebook ? job->k : job->weights->count / job->n * 2;
}

bool ln_gpu_supports_nbits(const ln_nbits_job *job) {
  if (!job->result->count) return true;
  return job->k && can_bind_columns(job->weights, word_type(job), packed_pair_bytes(job)) &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {job->result},
                            .read = {job->a, job->scales, job->zeros, job->codebook, job->block_of},
                            .chain = job->chain,
                            .others = 1,
                            .temporary_bytes = job->zeros && job->zeros->type != LN_UINT8
                                                   ? (uint64_t)job->zeros->count * sizeof(float)
                                                   : 0});
}

bool ln_gpu_nbits(ln_call *call, const ln_nbits_job *job) {
  if (!job->result->count) return true;
  ln_tensor *zeros = job->zeros;
  if (zeros && !ln_type_in(zeros->type, LN_FLOATS | LN_TYPE(UINT8)) &&
      !(zeros = ln_as_type(call, zeros, LN_FLOAT32)))
    return false;
  ln_matmul_plan plan = {.m = job->result->count / job->n,
                         .n = job->n,
                         .k = job->k,
                         .batch_count = 1,
                         .a = {job->a, .row_stride = (ptrdiff_t)job->k, .column_stride = 1},
                         .b = {job->weights}};
  return multiply(call, &(matmul_operands){.plan = &plan,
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
