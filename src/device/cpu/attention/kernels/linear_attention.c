// Linear attention, by its recurrence.
//
// Each head keeps a state matrix [head_size, value_size] and takes the tokens in order. For each,
// it decays the state, adds the outer product of the key and the value, and multiplies the state by
// the query. Under the delta rule, the value is first reduced by what the state already gives for
// that key.
//
// The state's columns do not depend on each other. So a task takes a strip of them through all the
// tokens, with the strip in the L1 cache and a row's worth of it in registers.
#include "device/cpu/attention/kernels/linear_attention.h"

#include "core/threads.h"
#include "device/cpu/move/kernels/copy.h"
#include "device/cpu/vector/simd.h"

enum { VECTORS = 8, STRIP = 4 * VECTORS };

typedef f32x4 strip_row[VECTORS];

// A number for each row of the state, or with a step of 0 one for all.
typedef struct {
  const float *data;
  size_t step;
} row_factors;

// result = (x * factors)^T * strip
static LN_NOINLINE void read_strip(const strip_row *strip, size_t rows, const float *x,
                                   row_factors factors, strip_row result) {
  strip_row sums = {0};
  for (size_t i = 0; i < rows; i++, strip++, factors.data += factors.step) {
    const f32x4 weight = f32x4_splat(x[i]) * f32x4_splat(*factors.data);
    LN_OPAQUE(strip);
    LN_EACH (v, VECTORS) sums[v] = f32x4_madd((*strip)[v], weight, sums[v]);
  }
  LN_EACH (v, VECTORS) result[v] = sums[v];
}

// strip = decay * strip + key * value^T
static LN_NOINLINE void update_strip(strip_row *strip, size_t rows, const float *key,
                                     row_factors decay, const strip_row value) {
  strip_row held;
  LN_EACH (v, VECTORS) held[v] = value[v];
  for (size_t i = 0; i < rows; i++, strip++, decay.data += decay.step) {
    const f32x4 weight = f32x4_splat(key[i]), kept = f32x4_splat(*decay.data);
    LN_OPAQUE(strip);
    LN_EACH_PAIR (v, VECTORS) {
      f32x4_store_pair(*strip + v, f32x4_madd(held[v], weight, (*strip)[v] * kept),
                       f32x4_madd(held[v + 1], weight, (*strip)[v + 1] * kept));
    }
  }
}

typedef struct {
  const ln_linear_attention_job *job;
  const float *decay;
  size_t strips; // of a head
} linear_work;

static float *floats_of(const ln_tensor *tensor) { return tensor->data; }

// One token. `at` counts heads through the batch and the tokens.
static LN_NOINLINE void advance(const linear_work *work, strip_row *strip, size_t at, size_t column,
                                size_t bytes) {
  static const float one = 1;
  const ln_linear_attention_job *job = work->job;
  const size_t rows = job->head_size;
  const float *key = floats_of(job->k) + at / job->heads_per_key * rows;
  row_factors decay = {.data = &one};
  if (work->decay) {
    decay = (row_factors){.data = work->decay + at * (job->decay_by_channel ? rows : 1),
                          .step = job->decay_by_channel};
  }
  strip_row value = {0}, result;
  memcpy(value, floats_of(job->v) + at * job->value_size + column, bytes);
  if (job->beta) {
    const float beta = floats_of(job->beta)[job->beta_by_head ? at : at / job->heads];
    read_strip(strip, rows, key, decay, result);
    LN_EACH (v, VECTORS) value[v] = (value[v] - result[v]) * beta;
  }
  update_strip(strip, rows, key, decay, value);
  const float *query = floats_of(job->q) + at / job->heads_per_query * job->group * rows;
  for (size_t head = 0; head < job->group; head++, query += rows) {
    read_strip(strip, rows, query, (row_factors){.data = &job->scale}, result);
    memcpy(floats_of(job->results) + (at * job->group + head) * job->value_size + column, result,
           bytes);
  }
}

static void advance_strips(const void *context, size_t begin, size_t end, void *scratch) {
  const linear_work *work = context;
  const ln_linear_attention_job *job = work->job;
  const size_t rows = job->head_size, size = rows * job->value_size;
  const ptrdiff_t stride = (ptrdiff_t)(job->value_size * sizeof(float));
  strip_row *strip = scratch;
  for (size_t item = begin; item < end; item++) {
    const size_t head = item / work->strips, column = item % work->strips * STRIP;
    const size_t bytes = ln_min(STRIP, job->value_size - column) * sizeof(float);
    if (!job->past || bytes < sizeof *strip) memset(strip, 0, rows * sizeof *strip);
    if (job->past) {
      // Memory serves a head's state faster in order than strip by strip.
      if (!column) {
        ln_prefetch(floats_of(job->past) + head * size, size * sizeof(float));
        ln_prefetch(floats_of(job->state) + head * size, size * sizeof(float));
      }
      ln_copy_runs(strip, sizeof *strip, floats_of(job->past) + head * size + column, stride, rows,
                   bytes);
    }
    size_t at = head / job->heads * job->length * job->heads + head % job->heads;
    for (size_t token = 0; token < job->length; token++, at += job->heads) {
      advance(work, strip, at, column, bytes);
      if (!job->states) continue;
      ln_copy_runs(floats_of(job->states) + at * size + column, stride, strip, sizeof *strip, rows,
                   bytes);
    }
    ln_copy_runs(floats_of(job->state) + head * size + column, stride, strip, sizeof *strip, rows,
                 bytes);
  }
}

bool ln_linear_attention_run(const ln_linear_attention_job *job, const float *decay) {
  const linear_work work = {
      .job = job, .decay = decay, .strips = ln_ceil_div(job->value_size, STRIP)};
  return ln_parallel_with_scratch(job->batch * job->heads * work.strips,
                                  ((uint64_t)job->length + 1) * job->head_size * 2 * VECTORS,
                                  advance_strips, &work,
                                  ln_size_mul(ln_max(job->head_size, 1), sizeof(strip_row)));
}
