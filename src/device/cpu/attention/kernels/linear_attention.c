// Linear attention and the causal convolution, by direct loops.
//
// Each head keeps a state matrix [head_size, value_size] and takes the tokens in order. For each,
// it decays the state, adds the outer product of the key and the value, and multiplies the state by
// the query. Under the delta rule, the value is first reduced by what the state already gives for
// that key. Threads take different heads.
#include "device/cpu/attention/kernels/linear_attention.h"

#include "core/threads.h"
#include "device/cpu/vector/simd.h"

// y = decay_factor * y + weight * x
static LN_NOINLINE void scale_and_add(float *y, float decay_factor, const float *x, float weight,
                                      size_t count) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    f32x4_store(y + i, f32x4_madd(f32x4_load(x + i), f32x4_splat(weight),
                                  f32x4_load(y + i) * decay_factor));
  }
  LN_SCALAR for (; i < count; i++) y[i] = x[i] * weight + y[i] * decay_factor;
}

typedef struct {
  const ln_linear_attention_job *job;
  const float *decay;
} linear_work;

static float *floats_of(const ln_tensor *tensor) { return tensor->data; }

// `at` counts heads through the batch and the tokens.
static LN_NOINLINE void advance(const linear_work *work, float *state, size_t at) {
  const ln_linear_attention_job *job = work->job;
  size_t head_size = job->head_size, value_size = job->value_size, step = job->decay_by_channel;
  const float *k = floats_of(job->k) + at / job->heads_per_key * head_size;
  const float *decay = work->decay ? work->decay + at * (step ? head_size : 1) : NULL;
  float *results = floats_of(job->results) + at * job->group * value_size;
  // The first result's place holds the value to be written, until the state has taken it in.
  float *value = memcpy(results, floats_of(job->v) + at * value_size, value_size * sizeof *value),
        beta = 1;
  if (job->beta) {
    beta = floats_of(job->beta)[job->beta_by_head ? at : at / job->heads];
    for (size_t i = 0; i < head_size; i++) {
      scale_and_add(value, 1, state + i * value_size, -k[i] * (decay ? decay[i * step] : 1),
                    value_size);
    }
  }
  for (size_t i = 0; i < head_size; i++) {
    scale_and_add(state + i * value_size, decay ? decay[i * step] : 1, value, k[i] * beta,
                  value_size);
  }
  memset(results, 0, job->group * value_size * sizeof *results);
  const float *q = floats_of(job->q) + at / job->heads_per_query * job->group * head_size;
  for (size_t head = 0; head < job->group; head++, results += value_size) {
    for (size_t i = 0; i < head_size; i++)
      scale_and_add(results, 1, state + i * value_size, *q++ * job->scale, value_size);
  }
}

static void advance_heads(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const linear_work *work = context;
  const ln_linear_attention_job *job = work->job;
  for (size_t item = begin; item < end; item++) {
    size_t first = item / job->heads * job->length * job->heads + item % job->heads;
    size_t size = job->head_size * job->value_size;
    float *state = floats_of(job->state) + item * size;
    for (size_t token = 0, at = first; token < job->length; token++, at += job->heads) {
      advance(work, state, at);
      if (job->states) memcpy(floats_of(job->states) + at * size, state, size * sizeof *state);
    }
  }
}

void ln_linear_attention_run(const ln_linear_attention_job *job, const float *decay) {
  ln_parallel(job->batch * job->heads, (uint64_t)job->length * job->head_size * job->value_size,
              advance_heads, &(linear_work){.job = job, .decay = decay});
}

static void convolve_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_causal_conv *job = context;
  size_t length = job->length, taps = job->taps;
  for (size_t row = begin; row < end; row++) {
    size_t channel = row % job->channels;
    const float *x = job->x + row * (length + (taps - 1) * job->dilation);
    float *y = job->y + row * length, bias = job->bias ? job->bias[channel] : 0;
    LN_SCALAR for (size_t i = 0; i < length; i++) y[i] = bias;
    for (size_t tap = 0; tap < taps; tap++) {
      scale_and_add(y, 1, x + tap * job->dilation, job->weights[channel * taps + tap], length);
    }
  }
}

void ln_causal_conv_run(const ln_causal_conv *job) {
  ln_parallel(job->rows, (uint64_t)(job->length / 2 + 10) * job->taps, convolve_rows, job);
}
